"""Separable resampling of one plane. By default, its edges are replicated."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from acutance.core.compiled.expressions import Expression
from acutance.core.compiled.loops import Array, Index, LoopBuilder, Pointer, generate_loop
from acutance.core.compiled.simd import LANES, Floats, allocate_aligned
from acutance.kernels import filters

Filter = Literal["lanczos", "triangle", "box"]
# What lies beyond a plane's edge, as `np.pad` names it.
Padding = Literal["edge", "symmetric"]
# For each target row or column, the (targets, taps) source indices under a filter, and their weights.
Table = tuple[NDArray[np.int64], Floats]

_FILTERS: dict[Filter, tuple[Callable[[filters.Curve], filters.Curve], float]] = {
    "lanczos": (filters.evaluate_lanczos, 3),
    "triangle": (filters.evaluate_triangle, 1),
    "box": (filters.evaluate_box, 0.5),
}


class Resampler:
    """Samples planes of one shape at evenly spaced, increasing, fractional rows and columns.

    The filter widens when those are over a pixel apart. `spacings` gives that distance for a single row or column.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        rows: filters.Curve,
        columns: filters.Curve,
        name: Filter,
        *,
        spacings: Sequence[float] = (1.0, 1.0),
        padding: Padding = "edge",
    ) -> None:
        self._shape = shape
        self._rows = _build_table(rows, shape[0], name, spacings[0], padding)
        self._columns = _build_table(columns, shape[1], name, spacings[1], padding)

    @property
    def tables(self) -> tuple[Table, Table]:
        """The filter's table for the rows, and its table for the columns."""
        return self._rows, self._columns

    def __call__(self, plane: NDArray[Any], band: slice = slice(None)) -> Floats:
        """Return the rows of the resampled `plane` that are in `band`."""
        if plane.shape != self._shape:
            raise ValueError(f"plane has shape {plane.shape}, and the resampler expects {self._shape}")
        rows = self._rows[0][band]
        weights = self._rows[1][band]
        width = len(self._columns[0])
        top, bottom = rows.min(), rows.max() + 1
        source = np.require(plane[top:bottom], np.float32, ["C", "W"])
        filtered_rows = np.zeros((len(source), max(width, LANES)), np.float32)
        result = np.empty((len(rows), max(width, LANES)), np.float32)
        _filter_rows(source, list(self._columns), allocate_aligned(plane.shape[1] * LANES), filtered_rows)
        _filter_columns(filtered_rows, [rows - top, np.ascontiguousarray(weights)], result)
        return np.ascontiguousarray(result[:, :width])

    def compute_minimum(self, plane: NDArray[Any], band: slice = slice(None)) -> Floats:
        """Return the minimum of the source pixels under the filter, for the result's rows in `band`."""
        rows = self._rows[0][band]
        columns = self._columns[0]
        top, bottom = rows.min(), rows.max() + 1
        filtered_rows = reduce(np.minimum, (plane[top:bottom].take(tap, 1) for tap in columns.T))
        lowest: Floats = reduce(np.minimum, (filtered_rows[tap - top] for tap in rows.T)).astype(np.float32, copy=False)
        return lowest


def resample(plane: NDArray[Any], rows: filters.Curve, columns: filters.Curve, name: Filter) -> Floats:
    """Sample an (h, w) `plane` through a filter at fractional `rows` and `columns`. Pixel centres are at integers."""
    return Resampler(plane.shape, rows, columns, name)(plane)


def resample_nearest(plane: NDArray[Any], rows: filters.Curve, columns: filters.Curve) -> NDArray[Any]:
    """Return the pixels of an (h, w) `plane` that are closest to fractional `rows` and `columns`, bit for bit."""
    row_indices, column_indices = (np.floor(positions + 0.5).astype(np.intp) for positions in (rows, columns))
    return plane.take(column_indices, 1, mode="clip").take(row_indices, 0, mode="clip")


def _build_table(positions: filters.Curve, size: int, name: Filter, spacing: float, padding: Padding) -> Table:
    filter_function, radius = _FILTERS[name]
    spacing = max(1.0, round(float(positions[1] - positions[0]), 9)) if len(positions) > 1 else spacing
    tap_radius = math.ceil(radius * spacing)
    indices = np.floor(positions).astype(np.int64)[:, None] + np.arange(1 - tap_radius, tap_radius + 1)
    weights = filter_function((indices - positions[:, None]) / spacing).round(12)
    if padding == "symmetric":
        indices = np.minimum(indices % (2 * size), (-1 - indices) % (2 * size))
    return indices.clip(0, size - 1).astype(np.int64), (weights / weights.sum(1, keepdims=True)).astype(np.float32)


def _sum_taps(code: LoopBuilder, table: list[Array], target: Index, source: Pointer, stride: Index | int) -> Expression:
    """Return the filtered vector for the row `target` of `table`. The `source` vectors are `stride` floats apart."""
    indices, weights = (array.locate() + array.get_size(1) * target for array in table)

    def add_tap(tap: Index, sums: list[Expression]) -> list[Expression]:
        return [sums[0] + (weights + tap).load_repeated() * (source + (indices + tap).load_index() * stride).load()]

    return code.accumulate(table[0].get_size(1), [code.broadcast(0)], add_tap)[0]


@generate_loop
def _filter_rows(code: LoopBuilder, plane: Array, table: list[Array], transposed: Array, result: Array) -> None:
    """Filter each row. Rows are transposed into `transposed`, LANES at a time, so that each tap is one vector."""
    height = plane.get_size(0)
    vectors = transposed.locate()
    with code.iterate(height, step=LANES) as top:
        rows = [(top + lane).minimum(height - 1) for lane in range(LANES)]
        source = plane.locate()
        offsets = [row * plane.get_stride(0) for row in rows]
        with code.iterate(plane.get_size(1)) as x:
            (vectors + x * LANES).store((source + x).load_strided(offsets))
        targets = [result.locate(row) for row in rows]
        with code.iterate(table[0].get_size(0)) as column:
            total = _sum_taps(code, table, column, vectors, LANES)
            for lane, target in enumerate(targets):
                (target + column).store_lane(total, lane)


@generate_loop
def _filter_columns(code: LoopBuilder, plane: Array, table: list[Array], result: Array) -> None:
    """Filter each column."""
    source, stride = plane.locate(), plane.get_stride(0)
    with code.iterate(result.get_size(0)) as y:
        target = result.locate(y)
        with code.iterate_vectors(result.get_size(1)) as x:
            (target + x).store(_sum_taps(code, table, y, source + x, stride))
