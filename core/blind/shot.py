"""The shot file: a shot's measurements, in a form that an artist can read and edit."""

import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, Self, cast

import yaml
from pydantic import Field, ValidationError, field_validator, model_validator

from acutance.core.blind.kernel_parameters import KernelParameters, parse_kernel
from acutance.core.errors import AcutanceError
from acutance.core.schema.name_matching import normalise_name
from acutance.core.schema.strict_model import StrictModel
from acutance.core.schema.yaml_file import Document, get_first_error
from acutance.core.system.atomic import write_text
from acutance.kernels.point_spread import PointSpread
from acutance.kernels.space import Kernel

VERSION = 3
BACKGROUND = "background"
# Below this confidence a kernel's inverse is regularised, as if the plate had up to this much more noise.
TRUSTED_CONFIDENCE = 0.96
MAX_KERNEL_ERROR = 0.045
# In code values from 0 to 1: the highest level of a codec's artefacts that the repair is trained for.
MAX_COMPRESSION = 0.1
# Below this confidence the result fades linearly towards a Lanczos resize.
_FULL_STRENGTH_CONFIDENCE = 0.4
_HEADER = """\
# An Acutance shot file. Sigmas are in pixels of the 2x image; raise them to sharpen more.
# The first sigma lies along the angle, in degrees clockwise. The base is impulse, disk, bicubic or lanczos.
# `sharpen` and `radius` are a camera's unsharp mask, which is removed. `blurred_in` is light or curve.
# `compression` is the level of a codec's artefacts, which are repaired. 0 leaves them.
"""
_EDIT_HEADER = "# Each of `shots` applies from its first frame to its last. Where two overlap, they dissolve.\n"

# The values that the blur acted on. `file` is `light` for a linear or log plate, and `curve` for a display-encoded one.
BlurDomain = Literal["light", "curve", "file"]


def compute_kernel_error(confidence: float) -> float:
    """Return the expected error of a kernel with `confidence`, as the standard deviation of equivalent noise."""
    return MAX_KERNEL_ERROR * max(TRUSTED_CONFIDENCE - confidence, 0) ** 2


class LocalKernel(KernelParameters):
    """A kernel for part of a region. `seen_as` is the effective sigma that a small patch of that part measures."""

    confidence: float | None = Field(None, gt=0, le=1)
    seen_as: float | None = Field(None, ge=0)


class Keyframe(KernelParameters):
    """A region's kernel at one frame."""

    confidence: float | None = Field(None, gt=0, le=1)


class Region(KernelParameters):
    """The measurements of the background, or of the area inside one matte.

    If the blur varies inside the region, `local` lists the kernels that each patch selects from. If it varies over
    time, `keyframes` has kernels by frame, whose taps are interpolated and replace the region's own. `kept_blur` is
    the text of a defocus or a motion blur that was found, and that Upscale does not remove.
    """

    noise: float | None = Field(None, ge=0, le=1)
    confidence: float | None = Field(None, ge=0, le=1)
    strength: float | None = Field(None, ge=0, le=1)
    note: str | None = None
    kept_blur: str | None = None
    local: tuple[LocalKernel, ...] = Field((), max_length=16)
    keyframes: dict[int, Keyframe] = {}

    @field_validator("kept_blur")
    @classmethod
    def _validate_kept_blur(cls, text: str) -> str:
        try:
            parse_kernel(text)
        except AcutanceError as error:
            raise ValueError(str(error)) from error
        return text

    @property
    def point_spread(self) -> PointSpread | None:
        """The region's defocus or motion blur: its kernel's, or else `kept_blur`."""
        kept_kernel = parse_kernel(self.kept_blur) if self.kept_blur else self.kernel
        return PointSpread.from_kernel(self.kernel) or PointSpread.from_kernel(kept_kernel)

    def apply_local_confidence(self, local_kernel: LocalKernel) -> Self:
        """Return a copy with the confidence of `local_kernel`, if it has one."""
        return self.model_copy(update={"confidence": local_kernel.confidence or self.confidence})

    @property
    def effective_noise(self) -> float:
        """The standard deviation of the noise combined with the kernel's expected error, in encoded units."""
        return math.hypot(self.noise or 0, compute_kernel_error(1 - self.uncertainty))

    @property
    def uncertainty(self) -> float:
        """One minus the confidence. It is 0 for a user's kernel (confidence None) and a fallback (confidence 0)."""
        return 1 - self.confidence if self.confidence else 0.0

    @property
    def mix(self) -> float:
        """From 0 for a Lanczos resize to 1 for the full effect: `strength` if set, else derived from `confidence`."""
        if self.strength is not None:
            return self.strength
        return 1.0 if self.confidence is None else min(self.confidence / _FULL_STRENGTH_CONFIDENCE, 1)


class MeasurementSource(StrictModel):
    """The plate and frames that a shot was measured from.

    `fingerprint` is a digest of the pixels of the first of `frames`, so moving or renaming the shot preserves it.
    """

    plate: str = ""
    frames: tuple[int, ...] = ()
    linear: bool = False
    local: bool = False
    fingerprint: str = ""


class Shot(StrictModel):
    """A shot's measurements: each region's kernel and noise, and the shot's exposure.

    `exposure` is the shot's log-average in stops above middle grey, and `peak` is its maximum scene-linear value.
    If `blurred_in` is None, the blur's domain has yet to be measured. `compression` is the root mean square of a
    codec's error in luma, in code values from 0 to 1; 0 or None means that there is nothing to repair. The noise,
    compression and exposure of a `fixed` shot are used unchanged with any plate.

    An edit has `shots`, each with a `first_frame` and a `last_frame`. Its other fields are those of the longest.
    """

    version: int = VERSION
    first_frame: int | None = None
    last_frame: int | None = None
    regions: dict[str, Region] = {}
    blurred_in: BlurDomain | None = None
    exposure: float = Field(0.0, ge=-140, le=140)
    peak: float | None = Field(None, gt=0)
    compression: float | None = Field(None, ge=0, le=MAX_COMPRESSION)
    measured_from: MeasurementSource = MeasurementSource()
    fixed: bool | None = None
    shots: tuple[Shot, ...] = ()

    @model_validator(mode="after")
    def _check_shots(self) -> Self:
        if not (self.regions or self.shots):
            raise ValueError("regions needs a value")
        spans = [shot.frames for shot in self.shots]
        for number, (shot, span) in enumerate(zip(self.shots, spans, strict=True), 1):
            if not span or shot.shots:
                raise ValueError(f"shot {number} needs a first_frame, a last_frame that is no earlier, and regions")
            if set(map(normalise_name, shot.regions)) != set(map(normalise_name, self.shots[0].regions)):
                raise ValueError(f"shot {number} has other regions than shot 1: {', '.join(shot.regions)}")
        for number, (previous, span) in enumerate(pairwise(spans), 2):
            if not (previous.start < span.start <= previous.stop <= span.stop):
                raise ValueError(
                    f"shot {number}, frames {span.start} to {span[-1]}, must follow shot {number - 1}, "
                    f"frames {previous.start} to {previous[-1]}, with no gap"
                )
        return self

    @field_validator("regions")
    @classmethod
    def _validate_region_names(cls, regions: dict[str, Region]) -> dict[str, Region]:
        names = ", ".join(regions) or "none"
        if len({normalise_name(name) for name in regions}) < len(regions):
            raise ValueError(f"two names differ only in letter case; the names are {names}")
        renamed = {
            BACKGROUND if normalise_name(name) == BACKGROUND else name: region for name, region in regions.items()
        }
        if BACKGROUND not in renamed:
            raise ValueError(f"one must be called {BACKGROUND}; the names are {names}")
        return renamed

    @classmethod
    def of(cls, kernel: Kernel) -> Self:
        """Return a shot whose only region has `kernel`."""
        return cls(regions={BACKGROUND: Region(**kernel._asdict())})

    @classmethod
    def from_shots(cls, shots: Sequence[Self]) -> Self:
        """Return the edit of `shots`, which are in order. A single shot applies to any frames."""
        longest = max(shots, key=lambda shot: len(shot.frames))
        return longest.model_copy(
            update={"first_frame": None, "last_frame": None, "shots": tuple(shots) if len(shots) > 1 else ()}
        )

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """Read the shot file at `path`."""
        return cls._from_document(Document.read(Path(path)))

    @classmethod
    def from_text(cls, text: str, name: str) -> Self:
        """Parse the YAML `text` of a shot file. `name` identifies it in error messages."""
        return cls._from_document(Document.parse(text, name))

    @classmethod
    def _from_document(cls, document: Document) -> Self:
        document.check_version("shot file", VERSION)
        try:
            shot = cls.model_validate(document.content)
        except ValidationError as error:
            raise document.make_error(*get_first_error(error)) from error
        if shot.shots and shot.model_fields_set != {"version", "shots"}:
            names = ", ".join(sorted(shot.model_fields_set - {"version", "shots"}))
            raise document.make_error(["shots"], f"with shots, each shot has its own {names}")
        if shot.shots:
            return cls.from_shots(cast(Sequence[Self], shot.shots))
        return shot._upgrade_version_1() if shot.version == 1 else shot.model_copy(update={"version": VERSION})

    def _upgrade_version_1(self) -> Self:
        """Upgrade a version 1 shot, whose blur is in the plate's stored values and whose confidence sets no mix."""
        regions = {
            name: region.model_copy(update={"strength": 1.0}) if region.strength is None and region.mix < 1 else region
            for name, region in self.regions.items()
        }
        return self.model_copy(update={"version": VERSION, "regions": regions, "blurred_in": self.blurred_in or "file"})

    def to_yaml(self) -> str:
        """Return the text of the shot file."""
        content = {"shots": [shot._dump_fields() for shot in self.shots]} if self.shots else self._dump_fields()
        body = yaml.safe_dump(
            {"version": VERSION} | content, sort_keys=False, default_flow_style=None, allow_unicode=True, width=120
        )
        return _HEADER + (_EDIT_HEADER if self.shots else "") + body

    def _dump_fields(self) -> dict[str, Any]:
        """Return one shot's fields as plain values, without those that are unused."""
        content = self.model_dump(mode="json", exclude_none=True, exclude={"version", "shots"})
        for region in content["regions"].values():
            region["keyframes"] = {int(frame): kernel for frame, kernel in region["keyframes"].items()}
            for kernel in region, *region["local"], *region["keyframes"].values():
                if not kernel["sharpen"]:
                    del kernel["sharpen"], kernel["radius"]
            for name in "local", "keyframes":
                if not region[name]:
                    del region[name]
        return content

    @property
    def frames(self) -> range:
        """The frames of a shot in an edit. It is empty for any other, which applies to any frames."""
        if self.first_frame is None or self.last_frame is None:
            return range(0)
        return range(self.first_frame, self.last_frame + 1)

    def save(self, path: Path | str) -> None:
        """Write the shot file to `path` atomically."""
        write_text(Path(path), self.to_yaml())

    @property
    def kernel(self) -> Kernel:
        """The background's kernel, which is the only one in a shot without mattes."""
        return self.regions[BACKGROUND].kernel

    def select_regions(self, names: list[str], source: str) -> list[Region]:
        """Return the background's region, then that of each matte in `names`. `source` names the shot in errors."""
        check_matte_names([name for name in self.regions if name != BACKGROUND], names, source)
        return [self.get_region(name) for name in (BACKGROUND, *names)]

    def get_region(self, name: str) -> Region:
        """Return the region called `name`, in any letter case. It must exist."""
        return {normalise_name(other): region for other, region in self.regions.items()}[normalise_name(name)]


def check_matte_names(region_names: list[str], matte_names: list[str], source: str) -> None:
    """Raise `AcutanceError` unless `matte_names` match the `region_names` of the shot called `source`."""
    if set(map(normalise_name, region_names)) != set(map(normalise_name, matte_names)):
        expected, actual = (", ".join(names) or "none" for names in (region_names, matte_names))
        raise AcutanceError(f"{source}: was measured with the mattes {expected}, but those given are {actual}")
