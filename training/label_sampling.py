"""Point sampling and filtered downsampling of a drawing's palette indices."""

from typing import NamedTuple

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.compiled.jit import compile_cached
from acutance.kernels import filters
from acutance.training.web_degradation import FILTER_RADIUS, FilterFunction


class SampleGrid(NamedTuple):
    """A square of `size` pixels, each `step` samples wide. `origin` is its first row and column, in samples."""

    origin: np.ndarray
    step: int
    size: int


def sample_labels(labels: np.ndarray, grid: SampleGrid, background_label: int) -> np.ndarray:
    """Return the first sample of each pixel of `grid`. Samples outside `labels` are `background_label`."""
    samples: np.ndarray = _sample_points(labels, *grid, background_label)
    return samples


def filter_labels(labels: np.ndarray, palette: Pixels, grid: SampleGrid, filter_function: FilterFunction) -> Pixels:
    """Return the RGBA pixels of `grid`. Samples outside `labels` have the last colour of `palette`."""
    radius = 0 if filter_function is filters.evaluate_box else FILTER_RADIUS * grid.step
    taps = filter_function((np.arange(-radius, grid.step + radius) + 0.5) / grid.step - 0.5)
    weights = (taps / taps.sum()).astype(np.float32)
    background = palette[-1]
    differences = _filter_runs(labels, palette - background, grid.origin - radius, grid.step, grid.size, weights)
    result: Pixels = differences + background
    return result


@compile_cached()
def _sample_points(labels: np.ndarray, origin: np.ndarray, step: int, size: int, background_label: int) -> np.ndarray:
    result = np.full((size, size), background_label)
    for row, column in np.ndindex(size, size):
        y = origin[0] + step * row
        x = origin[1] + step * column
        if 0 <= y < labels.shape[0] and 0 <= x < labels.shape[1]:
            result[row, column] = labels[y, x]
    return result


@compile_cached(fastmath=True)
def _filter_runs(labels: np.ndarray, palette: Pixels, origin: np.ndarray, step: int, size: int, taps: Pixels) -> Pixels:  # noqa: PLR0917
    """Return pixels whose `taps` start `step` apart from `origin`. Each run of one label in a row is summed at once."""
    result = np.zeros((size, size * 4), np.float32)
    filtered_row = np.empty(size * 4, np.float32)
    prefix_sums = np.append(np.float32(0), np.cumsum(taps))
    span = (size - 1) * step + len(taps)
    left = max(0, -origin[1])
    right = min(span, labels.shape[1] - origin[1])
    for y in range(max(0, -origin[0]), min(span, labels.shape[0] - origin[0])):
        row = labels[y + origin[0]]
        run_start = left
        filtered_row[:] = 0
        for x in range(left + 1, right + 1):
            if x == right or row[x + origin[1]] != row[run_start + origin[1]]:
                for pixel in range(max(0, (run_start - len(taps)) // step + 1), min(size, (x - 1) // step + 1)):
                    offset = pixel * step
                    weight = prefix_sums[min(len(taps), x - offset)] - prefix_sums[max(0, run_start - offset)]
                    for channel in range(4):
                        filtered_row[4 * pixel + channel] += weight * palette[row[run_start + origin[1]], channel]
                run_start = x
        for pixel in range(max(0, (y - len(taps)) // step + 1), min(size, y // step + 1)):
            for index in range(len(filtered_row)):
                result[pixel, index] += taps[y - pixel * step] * filtered_row[index]
    return result.reshape(size, size, 4)
