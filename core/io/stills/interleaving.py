"""Converting between a file's interleaved pixels and a plate's planes.

Both directions work in bands. With many channels, a full plane's samples are too far apart to stay in the CPU cache.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.tiles import split_into_bands

_BAND_BYTES = 2**19


def interleave_planes(planes: Sequence[NDArray[Any]], out: NDArray[Any] | None = None) -> NDArray[Any]:
    """Return `planes` as (height, width, channels), in `out` or a new array: float16 if all are, else float32."""
    is_half = all(plane.dtype == np.float16 for plane in planes)
    pixels = np.empty((*planes[0].shape, len(planes)), np.float16 if is_half else np.float32) if out is None else out
    for rows in _split_rows(pixels):
        for index, plane in enumerate(planes):
            pixels[rows, :, index] = plane[rows]
    return pixels


def split_planes(pixels: NDArray[Any]) -> list[NDArray[Any]]:
    """Return a contiguous plane for each channel of (height, width, channels) `pixels`."""
    planes = [np.empty(pixels.shape[:2], pixels.dtype) for _ in range(pixels.shape[2])]
    for rows in _split_rows(pixels):
        for index, plane in enumerate(planes):
            plane[rows] = pixels[rows, :, index]
    return planes


def _split_rows(pixels: NDArray[Any]) -> list[slice]:
    return split_into_bands(len(pixels), max(1, _BAND_BYTES // pixels[0].nbytes))
