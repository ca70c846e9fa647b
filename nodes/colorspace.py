"""The Colorspace node."""

from dataclasses import replace
from typing import ClassVar

from acutance.core.colour import conversion
from acutance.core.plate.model import Plate
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.parameters import ColourSpace


class Colorspace(ImageNode):
    """Converts the colour layers to another colour space."""

    in_hosts: ClassVar[bool] = False

    source: ImageNode
    """The image to convert. Its Read node knows what space it is in."""
    to: ColourSpace
    """The space to convert to: `linear`, `log`, `display`, or a name in the OpenColorIO config. The values change and
    the look does not. Convert to `linear` before a Merge that should add light."""

    def describe(self, frame: int) -> Plate:
        plate = conversion.convert_inks_to_rgb(self.source.description(frame))
        target_space = conversion.resolve_colorspace(self.to)
        conversion.check_convertible(plate.colorspace, plate.name)
        return plate if conversion.is_data(plate.colorspace) else replace(plate, colorspace=target_space)

    def render(self, frame: int) -> Plate:
        return conversion.convert_plate(self.source.plate(frame), conversion.resolve_colorspace(self.to))
