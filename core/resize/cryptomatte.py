"""Resizing a Cryptomatte: each ID's coverage is resized as a matte, and the IDs are ranked again.

A frame can hold thousands of IDs, too many to upscale individually. So each ID is hashed to a short code, and one matte
is upscaled for each bit of the code, covering all the IDs that have that bit set. Two adjacent IDs nearly always differ
in some bit, whose matte then locates the edge between them.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.compiled.jit import compile_cached
from acutance.core.compiled.resample import Table
from acutance.core.plate.layers import Layer
from acutance.core.plate.model import Plate
from acutance.core.resize.baseline import BaselineResizer

# One pair of IDs in 32 has the same code, and its edge gets only a Lanczos resize.
_CODE_BIT_COUNT = 5
# Fibonacci hashing: the top bits of an ID times this depend on all of its bits.
_HASH_MULTIPLIER = 0x9E3779B1
# The maximum number of IDs that are considered for one pixel.
_MAX_CANDIDATES = 64
# Iterations of scaling towards the bit mattes. More fit better where three or more IDs meet, and cost time.
_FIT_ITERATION_COUNT = 3
# An ID with less than this fraction of a pixel is dropped, and its coverage is distributed among the others.
_MIN_COVERAGE = 1e-3

Ids = NDArray[np.uint32]


def resize_cryptomatte(
    plate: Plate,
    layers: Sequence[Layer],
    baseline: BaselineResizer,
    resize_matte: Callable[[Pixels], Pixels],
    *,
    refines_edges: bool,
) -> list[tuple[Layer, str, Pixels]]:
    """Return each channel of one Cryptomatte's `layers` over `baseline.target`, to which `resize_matte` resizes.

    Set `refines_edges` if `resize_matte` is more accurate than Lanczos, so that it also locates the edges between IDs.
    """
    channels = [(layer, name) for layer in sorted(layers, key=lambda layer: layer.name) for name in layer.channels]
    planes = [plate.parts[layer.part].get_plane(name, baseline.source) for layer, name in channels]
    ids = np.stack(planes[::2]).view(np.uint32)
    coverage = np.nan_to_num(np.stack(planes[1::2])).clip(0, 1)
    total_coverage = resize_matte(coverage.sum(0))
    bit_mattes = np.empty((_CODE_BIT_COUNT if refines_edges else 0, *total_coverage.shape), np.float32)
    if refines_edges:
        codes = (ids * np.uint32(_HASH_MULTIPLIER) >> np.uint32(32 - _CODE_BIT_COUNT)).astype(np.uint8)
        for bit in range(_CODE_BIT_COUNT):
            bit_mattes[bit] = resize_matte((coverage * (codes >> bit & 1)).sum(0))
    target_ids = np.zeros((len(ids), *total_coverage.shape), np.uint32)
    target_coverage = np.zeros(target_ids.shape, np.float32)
    inputs = ids, coverage, *baseline.triangle.tables, *baseline.lanczos.tables, total_coverage, bit_mattes
    baseline.process_bands(lambda band: _rank_ids(*inputs, band.start, band.stop, target_ids, target_coverage))
    results = (plane for pair in zip(target_ids.view(np.float32), target_coverage, strict=True) for plane in pair)
    return [(layer, name, plane) for (layer, name), plane in zip(channels, results, strict=True)]


@compile_cached()
def _rank_ids(  # noqa: PLR0917
    ids: Ids,
    coverage: Pixels,
    triangle_rows: Table,
    triangle_columns: Table,
    lanczos_rows: Table,
    lanczos_columns: Table,
    total_coverage: Pixels,
    bit_mattes: Pixels,
    top: int,
    bottom: int,
    target_ids: Ids,
    target_coverage: Pixels,
) -> None:
    """Fill rows `top` to `bottom` of the (ranks, h, w) `target_ids` and `target_coverage`."""
    candidates = np.zeros(_MAX_CANDIDATES, np.uint32)
    weights = np.zeros(_MAX_CANDIDATES)
    buffer = np.zeros(_MAX_CANDIDATES)
    for y in range(top, bottom):
        for x in range(total_coverage.shape[1]):
            total = total_coverage[y, x]
            if total <= 0:
                continue
            # Only adjacent IDs can appear in a pixel, so Lanczos's outer lobes leave no ghost of a matte.
            count = _sum_coverage(ids, coverage, triangle_rows, triangle_columns, y, x, candidates, weights, 0)
            if count == 0:
                count = _sum_coverage(ids, coverage, lanczos_rows, lanczos_columns, y, x, candidates, weights, 0)
            elif count > 1:
                buffer[:count] = 0
                _sum_coverage(ids, coverage, lanczos_rows, lanczos_columns, y, x, candidates, buffer, count)
                for index in range(count):
                    weights[index] = max(buffer[index], _MIN_COVERAGE * weights[index] / 2)
                _fit_to_bit_mattes(candidates[:count], weights[:count], bit_mattes[:, y, x], total, buffer[:count])
            ranked_sum = 0.0
            min_weight = _MIN_COVERAGE * weights[:count].sum()
            for rank in range(min(count, len(ids))):
                best = weights[:count].argmax()
                if weights[best] <= min_weight:
                    break
                target_ids[rank, y, x] = candidates[best]
                target_coverage[rank, y, x] = weights[best]
                ranked_sum = ranked_sum + target_coverage[rank, y, x]
                weights[best] = 0
            for rank in range(min(count, len(ids)) if ranked_sum > 0 else 0):
                target_coverage[rank, y, x] = target_coverage[rank, y, x] / ranked_sum * total


@compile_cached(inline="always")
def _sum_coverage(  # noqa: PLR0917
    ids: Ids,
    coverage: Pixels,
    rows: Table,
    columns: Table,
    y: int,
    x: int,
    candidates: Ids,
    sums: NDArray[np.float64],
    count: int,
) -> int:
    """Add each ID's filtered coverage at target pixel (`y`, `x`) to `sums`, and return the number of `candidates`.

    If the initial `count` is 0, the IDs are collected into `candidates`, and the filter's absolute weights are used.
    """
    is_collecting = count == 0
    for tap_y in range(rows[0].shape[1]):
        for tap_x in range(columns[0].shape[1]):
            row = rows[0][y, tap_y]
            column = columns[0][x, tap_x]
            weight = rows[1][y, tap_y] * columns[1][x, tap_x]
            for rank in range(len(ids) if weight else 0):
                fraction = coverage[rank, row, column]
                if fraction <= 0:
                    continue
                index = 0
                while index < count and candidates[index] != ids[rank, row, column]:
                    index += 1
                if index == count and is_collecting and count < _MAX_CANDIDATES:
                    candidates[count] = ids[rank, row, column]
                    sums[count] = 0
                    count += 1
                if index < count:
                    sums[index] += fraction * (abs(weight) if is_collecting else weight)
    return count


@compile_cached(inline="always")
def _fit_to_bit_mattes(
    candidates: Ids, weights: NDArray[np.float64], bit_coverage: Pixels, total: float, factors: NDArray[np.float64]
) -> None:
    """Scale the `weights` of one pixel's `candidates` until those with each bit set cover `bit_coverage / total`.

    `factors` is a work buffer.
    """
    for _ in range(_FIT_ITERATION_COUNT):
        factors[:] = 0
        separating_bit_count = 0
        for bit in range(len(bit_coverage)):
            set_sum = unset_sum = 0.0
            for index in range(len(candidates)):
                if _has_bit(candidates[index], bit):
                    set_sum += weights[index]
                else:
                    unset_sum += weights[index]
            if set_sum > 0 and unset_sum > 0:
                target = min(max(bit_coverage[bit] / total, 0.0), 1.0)
                separating_bit_count += 1
                for index in range(len(candidates)):
                    factors[index] += target / set_sum if _has_bit(candidates[index], bit) else (1 - target) / unset_sum
        for index in range(len(candidates) if separating_bit_count else 0):
            weights[index] *= factors[index] / separating_bit_count


@compile_cached(inline="always")
def _has_bit(object_id: np.uint32, bit: int) -> bool:
    return bool((np.int64(object_id) * _HASH_MULTIPLIER >> (32 - _CODE_BIT_COUNT + bit)) & 1)
