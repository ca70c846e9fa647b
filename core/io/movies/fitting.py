"""Fitting a frame into the size and pixel aspect of another, where those change along a movie."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.window import Window
from acutance.core.compiled.resample import resample
from acutance.core.plate.model import Part

# Ratios of pixel aspects that count as equal. It covers the 2.3% between ITU and MPEG conventions for SD.
_ASPECT_TOLERANCE = 0.025


def is_same_aspect(first: float, second: float) -> bool:
    return abs(first / second - 1) <= _ASPECT_TOLERANCE


def fit_part(part: Part, source_aspect: float, display: Window, target_aspect: float) -> Part:
    """Return `part` resized to fit in `display` with its displayed shape kept, centred between black bars.

    `source_aspect` is the pixel aspect of `part`, and `target_aspect` that of the result.
    """
    source = part.display_window
    relative_width = source.width * source_aspect * display.height / (source.height * display.width * target_aspect)
    if is_same_aspect(relative_width, 1):
        relative_width = 1
    width = max(1, round(display.width * min(1, relative_width)))
    height = max(1, round(display.height / max(1, relative_width)))
    rows = (np.arange(height) + 0.5) * source.height / height - 0.5
    columns = (np.arange(width) + 0.5) * source.width / width - 0.5

    def resize_plane(plane: NDArray[Any]) -> NDArray[Any]:
        return resample(np.ascontiguousarray(plane, np.float32), rows, columns, "lanczos")

    data = Window(display.x + (display.width - width) // 2, display.y + (display.height - height) // 2, width, height)
    return replace(part.reframe(source).map_planes(resize_plane, data), display_window=display).reframe(display)
