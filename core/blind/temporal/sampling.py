"""Sampling a 2x image at subpixel positions, and the adjoint, which splats values onto it.

Each plate pixel p has one sample from each frame, at an offset d from its centre. With b the quadratic B-spline,

    sample_phases(image, d)[p] = sum over j of b(j - 2 d[p]) * image[2 p + j],    j from (-2, -2) to (2, 2).

Images are (n, 4, h, w) phases, offsets are (n, frames, 2, h, w) as x then y in plate pixels, and values are
(n, frames, h, w). The outermost pixel on each edge of a result is computed with zero padding.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.dispatch import can_use_compiled
from acutance.core.arrays.elementwise import sum_products
from acutance.core.compiled.expressions import Expression
from acutance.core.compiled.fused import fuse
from acutance.core.compiled.loops import Array, Index, LoopBuilder, generate_loop
from acutance.core.compiled.simd import LANES

# In plate pixels: the maximum offset whose spline has its support within the five taps.
MAX_OFFSET = 0.75
_TAP_COUNT = 5


class Prediction(NamedTuple):
    """An image's (n, frames, h, w) `values` at the samples' positions, and its gradients there, per plate pixel."""

    values: Tensor
    gradient_x: Tensor
    gradient_y: Tensor


def sample_phases(phases: Tensor, offsets: Tensor) -> Prediction:
    """Return the values and gradients of `phases` at `offsets`. Autograd does not differentiate through it."""
    padded = functional.pad(phases.detach(), [1] * 4).split(1, 1)
    height, width = phases.shape[2:]
    taps = [
        padded[row % 2 * 2 + column % 2].narrow(2, row // 2, height).narrow(3, column // 2, width)
        for row in range(_TAP_COUNT)
        for column in range(_TAP_COUNT)
    ]
    return Prediction(*_interpolate_taps(taps, *offsets.unbind(2)))


@fuse
def _interpolate_taps(taps: Sequence[Tensor], offset_x: Tensor, offset_y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the value, and its gradients in x and y, of the spline through _TAP_COUNT rows of `taps`."""
    weights_x, derivatives_x = _compute_spline_weights(offset_x)
    weights_y, derivatives_y = _compute_spline_weights(offset_y)
    rows = [taps[start : start + _TAP_COUNT] for start in range(0, len(taps), _TAP_COUNT)]
    row_values = [sum_products(weights_x, row) for row in rows]
    row_derivatives = [sum_products(derivatives_x, row) for row in rows]
    return (
        sum_products(weights_y, row_values),
        sum_products(weights_y, row_derivatives),
        sum_products(derivatives_y, row_values),
    )


def _compute_spline_weights(offset: Any) -> tuple[list[Any], list[Any]]:
    """Return b(j - 2 d) for each tap j and the `offset` d, and its derivative with respect to d."""
    weights = []
    derivatives = []
    for tap in range(_TAP_COUNT):
        position = (tap - _TAP_COUNT // 2) - 2 * offset
        distance = position.abs()
        outer = (1.5 - distance).clamp(min=0)
        inner = (0.5 - distance).clamp(min=0)
        slope = 2 * outer - 6 * inner
        weights.append(0.5 * outer.square() - 1.5 * inner.square())
        derivatives.append(slope.where(position >= 0, -slope))
    return weights, derivatives


def splat_samples(values: Tensor, offsets: Tensor) -> Tensor:
    """Apply the adjoint of `sample_phases` to `values` at `offsets`, summed over the frames."""
    if can_use_compiled(values.detach(), offsets.detach()) and values.shape[3] >= LANES:
        phases: Tensor = _SplatFunction.apply(values, offsets)
        return phases
    return splat_vectorised(values, offsets)


def splat_vectorised(values: Tensor, offsets: Tensor) -> Tensor:
    """Compute `splat_samples(values, offsets)` with a few tensor operations, which suits a GPU."""
    weights_x, weights_y = torch.stack(_compute_spline_weights(offsets)[0], 3).unbind(2)
    contributions = sum_products(
        (values[:, :, None] * weights_y)[:, :, :, None].unbind(1), weights_x[:, :, None].unbind(1)
    )
    size = 2 * values.shape[2], 2 * values.shape[3]
    image = functional.fold(contributions.flatten(1, 2).flatten(2), size, _TAP_COUNT, padding=2, stride=2)
    return functional.pixel_unshuffle(image, 2)


class _SplatFunction(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, values: Tensor, offsets: Tensor) -> Tensor:
        context.offsets = offsets
        count, _, height, width = values.shape
        padded_width = width + -width % LANES
        padded = torch.zeros(count, 4, height + 2, padded_width)
        lines = np.zeros((_TAP_COUNT**2, padded_width + 2 * LANES), np.float32)
        _splat_rows(_to_array(values), _to_array(offsets), lines, padded.numpy())
        return padded[..., 1:-1, :width]

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return sample_phases(gradient, context.offsets)[0], None


def _to_array(tensor: Tensor) -> Pixels:
    return tensor.detach().contiguous().numpy()


@generate_loop
def _splat_rows(code: LoopBuilder, values: Array, offsets: Array, lines: Array, padded: Array) -> None:
    """Add `values` at `offsets` to `padded` phases, which have a row more on each edge, and whole vectors in a row.

    `lines` are zeros. For each tap they receive a row's sum over the frames, after one vector of padding.
    """
    count, frame_count, height, width = map(values.get_size, range(4))
    value_stride, offset_stride = values.get_stride(1), offsets.get_stride(1)
    with code.iterate(count) as image, code.iterate(height) as y:
        value_row = values.locate(image, 0, y)
        offset_rows = [offsets.locate(image, 0, axis, y) for axis in range(2)]
        tap_lines = [lines.locate(tap) + LANES for tap in range(_TAP_COUNT**2)]
        with code.iterate_vectors(width) as x:

            def add_frame(frame: Index, sums: list[Expression]) -> list[Expression]:
                value = (value_row + frame * value_stride + x).load()
                weights_x, weights_y = (
                    _compute_spline_weights((row + frame * offset_stride + x).load())[0] for row in offset_rows
                )
                factors = product([value * weight for weight in weights_y], weights_x)
                return [total + first * second for total, (first, second) in zip(sums, factors, strict=True)]

            sums = code.accumulate(frame_count, [code.broadcast(0)] * len(tap_lines), add_frame)
            for line, total in zip(tap_lines, sums, strict=True):
                (line + x).store(total)
        for row, phase_x in product(range(_TAP_COUNT), range(2)):
            target = padded.locate(image, row % 2 * 2 + phase_x, y + row // 2)
            with code.iterate(width, step=LANES) as x:
                columns = range(phase_x, _TAP_COUNT, 2)
                terms = [(tap_lines[row * _TAP_COUNT + column] + x + (1 - column // 2)).load() for column in columns]
                (target + x).store(sum(terms, (target + x).load()))
