"""Where a GPU's float16 convolutions stay within a quarter of an 8-bit code of float32's: away from highlights.

In light, decoding turns a small error in a highlight into a large one in its dark neighbour. In the curve, the error
grows with the highlight. The host decides from the plate before it is uploaded, so it never waits for the GPU.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from acutance.core.arrays.window import Window
from acutance.core.blind.physics.encoding import ValueTransform
from acutance.core.compiled.layers import use_half_precision

# In working values: twice white in the curve, or 3.5 stops above middle grey in light.
_MAX_HALF_PRECISION_VALUE = 2.0
# An area is computed in both precisions only if its highlights cover at most this fraction of it.
_MAX_REPEATED_FRACTION = 0.25


def find_highlight_area(planes: Tensor, transform: ValueTransform) -> Window:
    """Return the bounding box of the stored (channels, h, w) `planes`' values that are too large for float16."""
    limit = transform.to_stored(torch.tensor(_MAX_HALF_PRECISION_VALUE))
    is_highlight = (planes.amax(0) > limit) | (planes.amin(0) < -limit)
    rows, columns = (is_highlight.any(axis).nonzero()[:, 0].tolist() for axis in (1, 0))
    return Window.from_edges(columns[0], rows[0], columns[-1] + 1, rows[-1] + 1) if rows else Window(0, 0, 0, 0)


def process_in_mixed_precision(
    area: Window, highlight_area: Window | None, margin: int, process_area: Callable[[Window], None]
) -> None:
    """Call `process_area` on `area` in float16, then again in float32 within `margin` pixels of `highlight_area`.

    It is called only once, in float32, if `highlight_area` is large or None.
    """
    if highlight_area is not None:
        repeated_area = highlight_area if highlight_area.is_empty else highlight_area.expand(margin).intersect(area)
        if repeated_area.width * repeated_area.height <= _MAX_REPEATED_FRACTION * area.width * area.height:
            with use_half_precision():
                process_area(area)
            area = repeated_area
    with use_half_precision(is_enabled=False):
        process_area(area)
