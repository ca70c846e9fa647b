"""The Merge node."""

from typing import ClassVar, Literal

import numpy as np
import OpenImageIO as oiio

from acutance.core.arrays.window import Window
from acutance.core.colour import conversion
from acutance.core.errors import AcutanceError
from acutance.core.plate.layers import extract_beauty_rgba, picture_layer
from acutance.core.plate.model import Plate
from acutance.core.plate.plane_store import check_size
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.placeholders import make_placeholder_part


class Merge(ImageNode):
    """Combines two images. The result has the background's format, colour space, metadata and other layers."""

    in_hosts: ClassVar[bool] = False

    background: ImageNode
    """The lower image."""
    foreground: ImageNode
    """The upper image, premultiplied. Without alpha it is opaque over its data window."""
    operation: Literal["over", "plus", "minus", "multiply", "difference"] = "over"
    """`over` lays an element on the background, `plus` adds light such as a glow, `minus` is the foreground minus
    the background, as for a plate's grain, `multiply` darkens as a shadow pass does, and `difference` shows where two
    versions differ."""

    def describe(self, frame: int) -> Plate:
        background = conversion.convert_inks_to_rgb(self.background.description(frame))
        foreground = self.foreground.description(frame)
        part_index = picture_layer(background).part
        window = background.parts[part_index].data_window.merge(
            foreground.parts[picture_layer(foreground).part].data_window
        )
        check_size(
            f"{background.name} after merging", window.width, window.height, len(background.parts[part_index].channels)
        )
        return background.with_part(part_index, make_placeholder_part(background.parts[part_index], window))

    def render(self, frame: int) -> Plate:
        background = conversion.convert_inks_to_rgb(self.background.plate(frame))
        foreground = conversion.convert_plate(self.foreground.plate(frame), background.colorspace)
        layer = picture_layer(background)
        part = background.parts[layer.part]
        window = part.data_window.merge(foreground.parts[picture_layer(foreground).part].data_window)
        algorithms = oiio.ImageBufAlgo
        operations = {
            "over": algorithms.over,
            "plus": algorithms.add,
            "minus": algorithms.sub,
            "multiply": algorithms.mul,
            "difference": algorithms.absdiff,
        }
        merged = operations[self.operation](_to_rgba_buffer(foreground, window), _to_rgba_buffer(background, window))
        if merged.has_error:
            raise AcutanceError(f"{foreground.name}: cannot merge: {merged.geterror()}")
        pixels = np.asarray(merged.get_pixels(oiio.FLOAT))
        part = part.reframe(window).with_pixels(layer.channels, pixels[..., : len(layer.channels)])
        if layer.alpha:
            part = part.with_pixels([layer.alpha], pixels[..., 3:])
        return background.with_part(layer.part, part)


def _to_rgba_buffer(plate: Plate, window: Window) -> oiio.ImageBuf:
    return oiio.ImageBuf(np.ascontiguousarray(extract_beauty_rgba(plate, window)))
