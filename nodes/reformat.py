"""The Reformat node."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from acutance.core.plate.model import Plate
from acutance.core.resize.plate_resizer import Resize
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.parameters import Format, Layers
from acutance.nodes.framework.placeholders import describe_resized_plate


class Reformat(ImageNode):
    """Resizes without deblurring, by a Lanczos filter that leaves no black rings. Data layers are never blended."""

    in_hosts: ClassVar[bool] = False

    source: ImageNode
    """The image to resize."""
    scale: float = Field(1.0, ge=0.01, le=16)
    """The factor to resize by: below 1 for a proxy, or above it for a Lanczos upscale to compare with."""
    format: Format | None = None
    """The size to fit the image into, in place of `scale`: such as `1920x1080`, `HD` or `UHD`. `1920x` and
    `x1080` fix one dimension. Non-square pixels come out square."""
    layers: Layers = {}

    @model_validator(mode="after")
    def _check_scale_or_format(self) -> Self:
        if self.format and "scale" in self.model_fields_set:
            raise ValueError(f"give a scale ({self.scale:g}) or a format ({self.format}), not both")
        return self

    def describe(self, frame: int) -> Plate:
        plate = self.source.description(frame)
        return describe_resized_plate(plate, Resize.for_scale_or_format(plate, self.scale, self.format, self.layers))

    def render(self, frame: int) -> Plate:
        plate = self.source.plate(frame)
        resize = Resize.for_scale_or_format(plate, self.scale, self.format, self.layers)
        return plate if resize.placement.target == resize.display == plate.display_window else resize.apply(plate)
