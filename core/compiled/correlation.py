"""Correlating a few planes with large square filters, on a CPU."""

import numpy as np

from acutance.core.compiled.expressions import Expression
from acutance.core.compiled.loops import Array, Index, LoopBuilder, generate_loop
from acutance.core.compiled.simd import HAS_AVX512, LANES, Floats

# Taps smaller than this are skipped: a float32 sum could not show them, and most of a narrow kernel's are.
_MIN_TAP = 1e-8
# Reading pixels takes longer than multiplying them, so this many filters, or rows, share each read.
GROUP_SIZE = 4
# The vectors in a row that are summed at once, which fills the pipeline within the registers.
_VECTOR_COUNT = 3 if HAS_AVX512 else 1


def correlate(planes: Floats, taps: Floats, results: Floats) -> None:
    """Write `results[o, y, x] = sum(taps[o, i, j, k] * planes[i, y + j, x + k])`.

    `planes` are (inputs, h, w), `taps` are (outputs, inputs, size, size), and `results` are (outputs, h - size + 1, w
    - size + 1), at least GROUP_SIZE by LANES. Rows must be contiguous.
    """
    outputs, inputs, _, size = taps.shape
    _, height, width = results.shape
    if (
        (len(results), *planes.shape) != (outputs, inputs, height + size - 1, width + size - 1)
        or height < GROUP_SIZE
        or width < LANES
        or not planes.strides[2] == results.strides[2] == results.itemsize
    ):
        raise ValueError(f"results of shape {results.shape} do not match planes {planes.shape} and taps {taps.shape}")
    if not outputs % GROUP_SIZE:
        for first in range(0, outputs, GROUP_SIZE):
            _correlate_group(planes, taps[first : first + GROUP_SIZE], list(results[first : first + GROUP_SIZE]), 1)
        return
    # Successive rows of one output form a group, whose filters are shifted copies.
    shifted_taps = np.zeros((GROUP_SIZE, inputs, size + GROUP_SIZE - 1, size), np.float32)
    for index, output_taps in enumerate(taps):
        for row in range(GROUP_SIZE):
            shifted_taps[row, :, row : row + size] = output_taps
        _correlate_group(planes, shifted_taps, [results[index, row:] for row in range(GROUP_SIZE)], GROUP_SIZE)


def _correlate_group(planes: Floats, taps: Floats, results: list[Floats], row_step: int) -> None:
    """Correlate `planes` with GROUP_SIZE filters of `taps`, at every `row_step`th row of their `results`."""
    magnitudes = np.abs(taps).max(0)
    # The loop needs one tap, even in a filter of zeros.
    plane, row, column = np.nonzero(~(magnitudes < min(_MIN_TAP, magnitudes.max())))
    offsets = (plane * planes.strides[0] + row * planes.strides[1]) // planes.itemsize + column
    _sum_taps(planes, offsets.astype(np.int64), taps[:, plane, row, column].T.ravel(), results, row_step=row_step)


@generate_loop
def _sum_taps(
    code: LoopBuilder, planes: Array, offsets: Array, weights: Array, results: list[Array], *, row_step: int
) -> None:
    height, width = results[0].get_size(0), results[0].get_size(1)
    first_offset, first_weight, tap_count = offsets.locate(), weights.locate(), offsets.get_size(0)
    with code.iterate(height, step=row_step) as top:
        # The last rows, and the last vectors in a row, overlap the ones before them.
        y = top.minimum(height - row_step)
        source = planes.locate(0, y)
        targets = [result.locate(y) for result in results]
        with code.iterate(width, step=_VECTOR_COUNT * LANES) as left:
            columns = [(left + index * LANES).minimum(width - LANES) for index in range(_VECTOR_COUNT)]

            def add_tap(tap: Index, sums: list[Expression]) -> list[Expression]:
                offset = (first_offset + tap).load_index()
                vectors = [(source + x + offset).load() for x in columns]
                factors = ((first_weight + tap * GROUP_SIZE + index).load_repeated() for index in range(GROUP_SIZE))
                remaining_sums = iter(sums)
                return [next(remaining_sums) + vector * factor for factor in factors for vector in vectors]

            sums = iter(code.accumulate(tap_count, [code.broadcast(0)] * (GROUP_SIZE * _VECTOR_COUNT), add_tap))
            for target in targets:
                for x in columns:
                    (target + x).store(next(sums))
