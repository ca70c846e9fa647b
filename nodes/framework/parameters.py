"""Parameter types that several nodes share."""

from collections.abc import Callable
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from acutance.core.colour.conversion import resolve_colorspace
from acutance.core.errors import AcutanceError
from acutance.core.io.sequence import parse_frames
from acutance.core.plate.layers import Treatment
from acutance.core.resize.resolutions import parse_format
from acutance.core.video.timing import parse_rate
from acutance.nodes.framework.fields import ListedLast, NotInHosts


def make_text_validator(parse: Callable[[str], object]) -> AfterValidator:
    """Return a validator that leaves text unchanged, and rejects it if `parse` raises an error."""

    def validate_text(text: str) -> str:
        try:
            parse(text)
        except AcutanceError as error:
            raise ValueError(str(error)) from error
        return text

    return AfterValidator(validate_text)


def _to_text(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value) if isinstance(value, int) else value


# Text that may also be written as a number or a list, such as `[1001, 1005]`.
ListText = Annotated[str, BeforeValidator(_to_text)]
FrameRange = Annotated[ListText, make_text_validator(parse_frames)]
Format = Annotated[str, make_text_validator(parse_format)]
Rate = Annotated[str, BeforeValidator(str), make_text_validator(parse_rate)]
ColourSpace = Annotated[str, make_text_validator(resolve_colorspace)]

Layers = Annotated[
    dict[str, Treatment],
    NotInHosts,
    ListedLast,
    Field(
        description="How to treat layers, by name or by a pattern with `*`, where the automatic choice is wrong. "
        "`data` is never blended, and `vector` is data whose values are in pixels. `smooth` blends either, and "
        "`normal` keeps vectors at unit length."
    ),
]
