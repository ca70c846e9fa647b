"""Excluding hot, dead and non-finite pixels from a shot's measurements, which apply to every other pixel."""

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.compiled.jit import compile_cached

# A frame may have this many outliers, or one in this many pixels. Any more belong to the scene, such as stars.
_MIN_OUTLIER_LIMIT = 8
_PIXELS_PER_OUTLIER = 20_000
# An outlier differs from all its neighbours by this fraction of the frame's bright level, which noise does not.
_MIN_CONTRAST = 0.1
# It also lies outside their range by this multiple of that range, which the scene's texture seldom does.
_MIN_RANGE_RATIO = 3.0
_BRIGHT_QUANTILE = 0.98
_QUANTILE_SAMPLE_COUNT = 2**14
# The peak ignores values over this multiple of the highest value that _PEAK_PIXEL_COUNT pixels reach.
_MAX_PEAK_RATIO = 1.5
_PEAK_PIXEL_COUNT = 12


def repair_outliers(planes: Pixels, is_non_finite: np.ndarray) -> Pixels:
    """Return finite (channels, h, w) `planes` with isolated outliers interpolated from their neighbours.

    Pixels in the (channels, h, w) mask `is_non_finite` hold placeholder values, and are interpolated too.
    """
    height, width = planes.shape[1:]
    if min(height, width) < 3:
        return planes
    step = max(1, int((height * width / _QUANTILE_SAMPLE_COUNT) ** 0.5))
    threshold = _MIN_CONTRAST * float(np.quantile(np.abs(planes[:, ::step, ::step]), _BRIGHT_QUANTILE))
    limit = max(_MIN_OUTLIER_LIMIT, height * width // _PIXELS_PER_OUTLIER)
    repaired = np.array(planes, order="C")
    for plane, is_missing in zip(repaired, is_non_finite, strict=True):
        excess = _measure_excess(plane, threshold).ravel()
        candidates = np.flatnonzero(excess > 0)
        strongest = candidates[np.argsort(-excess[candidates], kind="stable")[:limit]]
        _interpolate_pixels(plane, np.concatenate([strongest, np.flatnonzero(is_missing)]))
    return repaired


def find_robust_peak(planes: Pixels) -> float:
    """Return the maximum of (channels, h, w) `planes`, ignoring a few pixels far above all others."""
    values = planes.max(0).ravel()
    count = min(_PEAK_PIXEL_COUNT, values.size)
    brightest = np.partition(values, -count)[-count:]
    if brightest[0] <= 0:
        return float(brightest.max())
    return float(brightest[brightest <= _MAX_PEAK_RATIO * brightest[0]].max())


@compile_cached(inline="always")
def _reflect_index(index: int, size: int) -> int:
    return size - 1 - abs(size - 1 - abs(index))


@compile_cached()
def _measure_excess(plane: Pixels, threshold: float) -> Pixels:
    """Return each pixel's distance outside its eight neighbours' range, or 0 if it is not an outlier."""
    height, width = plane.shape
    excess = np.zeros_like(plane)
    for y in range(height):
        for x in range(width):
            value = plane[y, x]
            low = high = plane[y, _reflect_index(x - 1, width)]
            if abs(value - low) <= threshold:
                continue
            for row in range(y - 1, y + 2):
                for column in range(x - 1, x + 2):
                    if row != y or column != x:
                        neighbour = plane[_reflect_index(row, height), _reflect_index(column, width)]
                        low = min(low, neighbour)
                        high = max(high, neighbour)
            distance = max(value - high, low - value)
            if distance > max(threshold, _MIN_RANGE_RATIO * (high - low)):
                excess[y, x] = distance
    return excess


def _interpolate_pixels(plane: Pixels, flat_indices: np.ndarray) -> None:
    """Replace pixels by the mean of cubic interpolations in y and x, in place. A cruder fill would look sharp."""
    rows, columns = np.unravel_index(flat_indices, plane.shape)
    row_indices, column_indices = (np.pad(np.arange(size), 2, "reflect") for size in plane.shape)

    def get_neighbours(distance: int) -> Pixels:
        offsets = (-distance, 0), (distance, 0), (0, -distance), (0, distance)
        return np.stack([plane[row_indices[rows + 2 + y], column_indices[columns + 2 + x]] for y, x in offsets])

    # Near an edge a pixel is its own reflected neighbour, so it first needs a plausible value.
    plane[rows, columns] = get_neighbours(1).mean(0)
    near = get_neighbours(1)
    far = get_neighbours(2)
    plane[rows, columns] = ((4 * near.mean(0) - far.mean(0)) / 3).clip(near.min(0), near.max(0))
