"""Selecting, for each target pixel of a data layer, a source pixel on the same surface as the upscaled beauty.

All the layers of a view share one selection, so that depth, position and normals always describe the same point.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import Window
from acutance.core.compiled.jit import compile_cached
from acutance.core.resize.baseline import BaselineResizer

# A discontinuity is a step that exceeds this multiple of an adjacent step, and this fraction of the values.
_MIN_STEP_RATIO = 4.0
_MIN_RELATIVE_STEP = 0.004
# The cost per squared source pixel of distance, where a colour error equal to the local brightness costs 1. It breaks
# ties in favour of the nearest pixel.
_DISTANCE_COST = 0.05
# In source pixels: a surface's colour is sampled this far beyond its pixel's centre, where the edge affects it less.
_SAMPLE_OFFSET = 0.2

EdgeMask = NDArray[np.bool_]


class PixelMoves(NamedTuple):
    """The `targets` that do not take their nearest source pixel, and the `sources` that they take, as (2, n) y, x."""

    targets: NDArray[np.intp]
    sources: NDArray[np.intp]

    def apply(self, source: np.ndarray, source_window: Window, target: np.ndarray, target_window: Window) -> None:
        """Apply the moves in place to `target`, which is the nearest-neighbour resize of the plane `source`."""
        source_indices = self.sources - _get_origin(source_window)
        target_indices = self.targets - _get_origin(target_window)
        is_inside = np.ones(target_indices.shape[1], bool)
        for indices, shape in (source_indices, source.shape), (target_indices, target.shape):
            is_inside &= ((indices >= 0) & (indices < np.array(shape)[:, None])).all(0)
        target[*target_indices[:, is_inside]] = source[*source_indices[:, is_inside]]


def find_pixel_moves(
    data_layers: Iterable[Sequence[Pixels]], colours: Sequence[Pixels], alpha: Pixels | None, baseline: BaselineResizer
) -> PixelMoves:
    """Return the moves that put data on the same surfaces as an upscaled beauty.

    The planes of `data_layers` cover `baseline.source`. The beauty's `colours` and `alpha` cover `baseline.target`.
    """
    edges_y, edges_x = np.zeros((2, baseline.source.height, baseline.source.width), bool)
    for planes in data_layers:
        _mark_discontinuities(np.stack(planes), edges_y, edges_x)
    rows = _AxisCandidates.from_positions(baseline.positions[0], baseline.source.height)
    columns = _AxisCandidates.from_positions(baseline.positions[1], baseline.source.width)
    beauty = np.stack([*colours, *([] if alpha is None else [alpha])])
    choices = np.zeros(beauty.shape[1:], np.uint8)
    baseline.process_bands(
        lambda band: _choose_sources(beauty, len(colours), edges_y, edges_x, rows, columns, band.start, choices[band])
    )
    y, x = np.nonzero(choices)
    sources = np.stack([rows.indices[y, choices[y, x] // 2], columns.indices[x, choices[y, x] % 2]])
    return PixelMoves(np.stack([y, x]) + _get_origin(baseline.target), sources + _get_origin(baseline.source))


class _AxisCandidates(NamedTuple):
    """The two source rows, or columns, that each target one may take: the nearest, and the one on its other side.

    Each field is (target size, 2). `indices` are their source indices, `distances` are in source pixels, and
    `sample_positions` are where their colour is sampled, in target pixels.
    """

    indices: NDArray[np.intp]
    distances: NDArray[np.float64]
    sample_positions: NDArray[np.float64]

    @classmethod
    def from_positions(cls, positions: NDArray[np.float64], source_size: int) -> _AxisCandidates:
        nearest = np.floor(positions + 0.5).astype(np.intp).clip(0, source_size - 1)
        direction = np.sign((positions - nearest).round(6)).astype(np.intp)
        indices = np.stack([nearest, (nearest + direction).clip(0, source_size - 1)], 1)
        offset_indices = indices + _SAMPLE_OFFSET * (indices - indices[:, ::-1])
        sample_positions = np.interp(offset_indices, positions, np.arange(len(positions)))
        return cls(indices, np.abs(indices - positions[:, None]), sample_positions)


@compile_cached()
def _choose_sources(  # noqa: PLR0917
    beauty: Pixels,
    colour_count: int,
    edges_y: EdgeMask,
    edges_x: EdgeMask,
    rows: _AxisCandidates,
    columns: _AxisCandidates,
    top: int,
    choices: NDArray[np.uint8],
) -> None:
    """Fill the band `choices`, which starts at target row `top`: 2 for the other row, plus 1 for the other column."""
    samples = np.zeros((4, len(beauty)))
    for y in range(top, top + len(choices)):
        near_y, far_y = rows.indices[y, 0], rows.indices[y, 1]
        upper = min(near_y, far_y)
        has_two_rows = near_y != far_y
        for x in range(choices.shape[1]):
            near_x, far_x = columns.indices[x, 0], columns.indices[x, 1]
            left = min(near_x, far_x)
            has_two_columns = near_x != far_x
            # Only a pixel on another surface may replace the nearest.
            is_allowed = (
                True,
                has_two_columns and edges_x[near_y, left],
                has_two_rows and edges_y[upper, near_x],
                (has_two_rows and edges_y[upper, far_x]) or (has_two_columns and edges_x[far_y, left]),
            )
            if not (is_allowed[1] or is_allowed[2] or is_allowed[3]):
                continue
            max_brightness = 1e-20
            for choice in range(4):
                sample_y = rows.sample_positions[y, choice // 2]
                sample_x = columns.sample_positions[x, choice % 2]
                for channel in range(len(beauty)):
                    value = _sample_bilinear(beauty[channel], sample_y, sample_x)
                    samples[choice, channel] = value
                    max_brightness = max(max_brightness, abs(value) if channel < colour_count else 0)
            min_cost = np.inf
            for choice in range(4):
                cost = _DISTANCE_COST * (rows.distances[y, choice // 2] ** 2 + columns.distances[x, choice % 2] ** 2)
                for channel in range(len(beauty)):
                    error = samples[choice, channel] - beauty[channel, y, x]
                    cost += (error / (max_brightness if channel < colour_count else 1)) ** 2
                if is_allowed[choice] and cost < min_cost:
                    choices[y - top, x] = choice
                    min_cost = cost


@compile_cached(inline="always")
def _sample_bilinear(plane: Pixels, y: float, x: float) -> float:
    """Return the value of `plane` at the fractional row `y` and column `x`."""
    top, left = int(y), int(x)
    bottom, right = min(top + 1, len(plane) - 1), min(left + 1, plane.shape[1] - 1)
    upper = plane[top, left] * (1 - x + left) + plane[top, right] * (x - left)
    lower = plane[bottom, left] * (1 - x + left) + plane[bottom, right] * (x - left)
    return float(upper * (1 - y + top) + lower * (y - top))


def _get_origin(window: Window) -> NDArray[np.intp]:
    """Return the top left pixel of `window` as a (2, 1) array of y, x."""
    return np.array([[window.y], [window.x]])


@compile_cached()
def _mark_discontinuities(planes: Pixels, edges_y: EdgeMask, edges_x: EdgeMask) -> None:
    """Set `edges_y` and `edges_x` where (channels, h, w) `planes` change surface before the next row or column."""
    _, height, width = planes.shape
    for y in range(height):
        for x in range(width):
            for dy, dx in (1, 0), (0, 1):
                if y + dy >= height or x + dx >= width:
                    continue
                has_previous = min(y - dy, x - dx) >= 0
                has_next = y + 2 * dy < height and x + 2 * dx < width
                step = previous_step = next_step = magnitude = 0.0
                for channel in range(len(planes)):
                    first = np.float64(planes[channel, y, x])
                    second = np.float64(planes[channel, y + dy, x + dx])
                    if first == second:
                        continue
                    step += abs(second - first)
                    magnitude += min(abs(first), abs(second))
                    previous_step += abs(first - planes[channel, y - dy, x - dx]) if has_previous else np.inf
                    next_step += abs(planes[channel, y + 2 * dy, x + 2 * dx] - second) if has_next else np.inf
                # The comparisons are negated so that a step to NaN or infinity is a discontinuity.
                if not (
                    step <= _MIN_STEP_RATIO * min(previous_step, next_step) or step <= _MIN_RELATIVE_STEP * magnitude
                ):
                    (edges_y if dy else edges_x)[y, x] = True
