"""A kernel as users write it: the parameters in a shot file or in a host's controls, and text."""

import re
from typing import Annotated, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from acutance.core.errors import AcutanceError
from acutance.core.schema.name_matching import normalise_name, suggest_name
from acutance.core.schema.strict_model import StrictModel
from acutance.core.schema.yaml_file import get_first_error
from acutance.kernels.point_spread import MAX_DEFOCUS_RADIUS, MAX_STREAK_LENGTH
from acutance.kernels.space import (
    BASES,
    DEFAULT_RADIUS,
    MAX_RADIUS,
    MAX_SHARPEN,
    MAX_SIGMA,
    MIN_RADIUS,
    NEUTRAL,
    Base,
    Kernel,
)

Sigma = Annotated[float, Field(ge=0, le=MAX_SIGMA)]
StreakLength = Annotated[float, Field(ge=1, le=MAX_STREAK_LENGTH)]
# By term of a kernel's text.
_MAX_NUMBER_COUNTS = {"base": 3, "sharpen": 2, "defocus": 1, "motion": 2}


class KernelParameters(StrictModel):
    """A kernel's parameters in a shot file or in a host's controls. Lengths are in pixels of the 2x image."""

    base: Base
    """The filter that reduced the image: `impulse` aliases most, `disk` is like a sensor's pixel, and `bicubic` and
    `lanczos` are resizes."""
    sigmas: tuple[Sigma, Sigma] = (0.0, 0.0)
    """The blur's width in pixels of the 2x image: the first along the angle, and the second across it. Raise one
    to sharpen more in that direction."""
    angle: float = 0.0
    """The direction of the first sigma, in degrees clockwise. Turn it to follow motion blur or astigmatism."""
    sharpen: float = Field(0.0, ge=0, le=MAX_SHARPEN)
    """How much the camera sharpened the plate. Raising it takes more of that off, which removes halos."""
    radius: float = Field(DEFAULT_RADIUS, ge=MIN_RADIUS, le=MAX_RADIUS)
    """The width of the camera's sharpening, in pixels of the 2x image. Raise it if broad halos remain."""
    defocus: float | None = Field(None, ge=0.5, le=MAX_DEFOCUS_RADIUS)
    """The radius of a defocus to remove as well, in pixels of the plate."""
    motion: tuple[StreakLength, float] | None = None
    """A motion blur to remove as well: its length in pixels of the plate, and its angle in degrees clockwise."""

    @field_validator("sigmas", mode="before")
    @classmethod
    def _expand_single_sigma(cls, value: object) -> object:
        sigmas = value.split(", ") if isinstance(value, str) else value
        return sigmas * 2 if isinstance(sigmas, list) and len(sigmas) == 1 else sigmas

    @model_validator(mode="after")
    def _reject_defocus_with_motion(self) -> Self:
        if self.defocus and self.motion:
            raise ValueError("give a defocus or a motion, not both")
        return self

    @property
    def kernel(self) -> Kernel:
        return Kernel(self.base, self.sigmas, self.angle, self.sharpen, self.radius, self.defocus, self.motion)


def parse_kernel(text: str) -> Kernel:
    """Parse `text`: `base[:sigma[,sigma[,degrees]]]` and any other terms, joined by `+`.

    Those are `sharpen:amount[,radius]`, and `defocus:radius` or `motion:length[,degrees]`. With either of the last two,
    the base is optional.
    """
    hint = "write one such as bicubic:1.2,0.8,30, disk:1+sharpen:0.8,2, defocus:4 or motion:12,30"
    terms: dict[str, list[str]] = {}
    parameters: dict[str, object] = {"base": NEUTRAL.base}
    for term in re.split(r"\+(?=\s*[a-z])", text, flags=re.IGNORECASE):
        name, _, numbers = term.partition(":")
        key = normalise_name(name)
        if key in BASES:
            parameters["base"] = key
            key, numbers = "base", numbers.strip() or "0"
        elif key == "base" or key not in _MAX_NUMBER_COUNTS:
            suggestion = suggest_name(name, (*BASES, "sharpen", "defocus", "motion"))
            raise AcutanceError(f"kernel {text!r}: no such file, and no base is called {name!r}{suggestion}")
        if key in terms:
            raise AcutanceError(f"kernel {text!r}: has more than one {key}; {hint}")
        terms[key] = re.split(r"\s*,\s*", numbers.strip())
        if len(terms[key]) > _MAX_NUMBER_COUNTS[key]:
            raise AcutanceError(f"kernel {text!r}: too many numbers; {hint}")
    if set(terms) == {"sharpen"}:
        raise AcutanceError(f"kernel {text!r}: has no base; {hint}")
    if "base" in terms:
        parameters["sigmas"] = terms["base"][:2]
        parameters.update(zip(("angle",), terms["base"][2:], strict=False))
    parameters.update(zip(("sharpen", "radius"), terms.get("sharpen", ()), strict=False))
    parameters.update(zip(("defocus",), terms.get("defocus", ()), strict=False))
    if "motion" in terms:
        parameters["motion"] = (*terms["motion"], 0)[:2]
    try:
        return KernelParameters.model_validate(parameters).kernel
    except ValidationError as error:
        raise AcutanceError(f"kernel {text!r}: {get_first_error(error)[1]}; {hint}") from error
