"""The node that restores a host's format after another node changes the size. Graph files cannot name it."""

from dataclasses import replace
from typing import Literal

from acutance.core.arrays.window import Placement, Window
from acutance.core.plate.model import Plate
from acutance.core.resize.plate_resizer import Resize
from acutance.nodes.declaration import ImageNode

# In pixels of the host's frame: the radius of the filter that scales a result back, with its ringing suppression.
_FILTER_RADIUS = 12


def compute_centring_offset(result: Window, frame: Window) -> tuple[int, int]:
    """Return the x and y offsets that centre the window `result` on the window `frame`."""
    return (
        frame.x + (frame.width - result.width) // 2 - result.x,
        frame.y + (frame.height - result.height) // 2 - result.y,
    )


class FitToHostFormat(ImageNode):
    """Fits `source` into the frame of `original`: scaled back to the same size, or centred without scaling."""

    source: ImageNode
    original: ImageNode
    framing: Literal["same size", "zoom"]

    def render(self, frame: int) -> Plate:
        return self.render_window(frame, self.original.description(frame).parts[0].data_window)

    def render_window(self, frame: int, window: Window) -> Plate:
        original = self.original.description(frame)
        source = self.source.description(frame)
        if source.display_window == original.display_window:
            return self.source.plate(frame, window)
        if self.framing == "same size":
            source_window = Placement(original.display_window, source.display_window).map_window(
                window.expand(_FILTER_RADIUS)
            )
            resize = Resize(Placement(source.display_window, original.display_window), original.display_window)
            return resize.apply(self.source.plate(frame, source_window))
        offset_x, offset_y = compute_centring_offset(source.parts[0].data_window, original.parts[0].data_window)
        result = self.source.plate(frame, window.translate(-offset_x, -offset_y))
        parts = (replace(part, data_window=part.data_window.translate(offset_x, offset_y)) for part in result.parts)
        return replace(result, parts=tuple(parts))
