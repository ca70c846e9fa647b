"""The Crop node."""

from dataclasses import replace
from typing import Annotated, ClassVar

from pydantic import Field

from acutance.core.arrays.window import Window
from acutance.core.errors import AcutanceError
from acutance.core.plate.metadata import remove_attributes
from acutance.core.plate.model import Plate
from acutance.nodes.declaration import ImageNode, Request
from acutance.nodes.framework.fields import Unit

_MAX_SIZE = 65536
# A part of a tiling texture or of a lat-long map no longer wraps.
_WRAP_ATTRIBUTES = "wrapmodes|textureformat|envmap|oiio:sampleborder"


class Crop(ImageNode):
    """Makes a rectangle the new frame, with every layer.

    Follow it with an Upscale that has a `format`, so that a punch-in fills that format.
    """

    in_hosts: ClassVar[bool] = False

    source: ImageNode
    """The image to crop."""
    x: Annotated[int, Unit("pixels")] = Field(0, ge=0, le=_MAX_SIZE)
    """The rectangle's distance from the left of the frame."""
    y: Annotated[int, Unit("pixels")] = Field(0, ge=0, le=_MAX_SIZE)
    """The rectangle's distance from the top of the frame."""
    width: Annotated[int | None, Unit("pixels")] = Field(None, ge=1, le=_MAX_SIZE)
    """The rectangle's width. By default it extends to the right edge."""
    height: Annotated[int | None, Unit("pixels")] = Field(None, ge=1, le=_MAX_SIZE)
    """The rectangle's height. By default it extends to the bottom edge."""
    overscan: Annotated[int, Unit("pixels")] = Field(0, ge=0, le=_MAX_SIZE)
    """How much to keep around the rectangle, outside the new frame. With 16, a later Upscale sees real pixels beyond
    the edges."""

    def describe(self, frame: int) -> Plate:
        return self._crop_plate(self.source.description(frame))

    def needs(self, request: Request) -> list[Request]:
        return [Request(self.source, request.frame, self._get_source_window(request.frame))]

    def render(self, frame: int) -> Plate:
        return self._crop_plate(self.source.plate(frame, self._get_source_window(frame)))

    def _get_source_window(self, frame: int) -> Window | None:
        """Return the window of the source that `frame` reads, or None for the full frame."""
        plate = self.source.description(frame)
        window = self._locate_rectangle(plate)
        return None if window == plate.display_window else window.expand(self.overscan)

    def _locate_rectangle(self, plate: Plate) -> Window:
        """Return the rectangle in the pixels of `plate`. Raise `AcutanceError` unless it is inside the frame."""
        display = plate.display_window
        width = self.width or display.width - self.x
        height = self.height or display.height - self.y
        window = Window(display.x + self.x, display.y + self.y, width, height)
        if window.is_empty or window.intersect(display) != window:
            raise AcutanceError(
                f"{plate.name}: the crop at x {self.x}, y {self.y}, of {max(width, 1)}x{max(height, 1)} pixels, "
                f"extends beyond its {display.width}x{display.height} pixels"
            )
        return window

    def _crop_plate(self, plate: Plate) -> Plate:
        window = self._locate_rectangle(plate)
        if window == plate.display_window:
            return plate
        parts = tuple(
            replace(
                part,
                data_window=part.data_window.translate(-window.x, -window.y),
                display_window=Window(0, 0, window.width, window.height),
                header=remove_attributes(part.header, _WRAP_ATTRIBUTES),
            )
            for part in plate.crop(window.expand(self.overscan)).parts
        )
        return replace(plate, parts=parts)
