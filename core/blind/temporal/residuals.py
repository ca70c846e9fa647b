"""The residuals of each neighbour's samples against a 2x image's prediction, after their offsets are refined.

With r a neighbour's residuals minus their local mean, which removes changes in lighting, and g the image's gradients,
one Lucas-Kanade step moves each sample:

    step = (mean(g g') + prior * mean(r²))^-1 mean(g r),    r <- r - g' step.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from acutance.core.blind.temporal.gather import NeighbourSamples
from acutance.core.blind.temporal.sampling import MAX_OFFSET, Prediction
from acutance.core.compiled.fused import fuse, stack_results
from acutance.core.compiled.neighbourhood import compute_local_mean

# In plate pixels: the radii of the windows for the change in lighting, for motion, and for a sample's neighbourhood.
# The last also tapers the window for motion.
_LIGHTING_RADIUS = 3
_MOTION_RADIUS = 4
_NEIGHBOURHOOD_RADIUS = 1
# In plate pixels: the margin that `compare_samples` needs.
COMPARISON_RADIUS = _LIGHTING_RADIUS + _MOTION_RADIUS + 2 * _NEIGHBOURHOOD_RADIUS
CUE_COUNT = 7
SHARED_CUE_COUNT = 4
# Per squared plate pixel: 1 / (variance of the initial motion's error * number of independent samples in a window).
_MOTION_PRIOR = 0.5
# The fraction of the gradients' power that is added to the prior, so that no sample moves along a straight edge.
_RIDGE = 0.001
# In encoded units: a typical residual, and a negligible one.
_TYPICAL_RESIDUAL = 0.01
_NEGLIGIBLE_RESIDUAL = 0.001


class Comparison(NamedTuple):
    """(n, frames, h, w) `residuals` at (n, frames, 2, h, w) `offsets`, and the cues that weight the neighbours'.

    `cues` are (n, frames - 1, CUE_COUNT, h, w). Six are log powers: of the residual near the sample, at it, and over
    the motion's window; of the change in lighting; of the residual's local mean; and of the difference from the plate,
    which is zero in a duplicate frame. The last is the squared offset. `shared_cues` are (n, SHARED_CUE_COUNT, h, w)
    log powers: of the gradient at the pixel and near it, of the plate's residual, and of the best neighbour's.
    `plate` is the current frame's (n, 1, h, w) samples, and `validity` is that of the neighbours' samples.
    """

    residuals: Tensor
    offsets: Tensor
    cues: Tensor
    shared_cues: Tensor
    plate: Tensor
    validity: Tensor


def compare_samples(samples: NeighbourSamples, prediction: Prediction) -> Comparison:
    """Compare `samples` with their `prediction`, in encoded units.

    The current frame's samples are not moved, and their residuals retain their local mean.
    """
    plate = samples.values[:, :1]
    maps = samples.values, samples.validity, *prediction
    residuals, offsets, cues = _compare_neighbours(
        [each[:, 1:] for each in maps], samples.offsets[:, 1:].unbind(2), plate
    )
    plate_residual, shared_cues = _compare_plate([each[:, :1] for each in maps], cues[:, :, 0].amin(1, keepdim=True))
    return Comparison(
        residuals=torch.cat([plate_residual, residuals], 1),
        offsets=torch.cat([samples.offsets[:, :1], offsets], 1),
        cues=cues,
        shared_cues=shared_cues[:, 0],
        plate=plate,
        validity=samples.validity[:, 1:],
    )


@fuse
def _compare_neighbours(maps: Sequence[Tensor], offsets: Sequence[Tensor], plate: Tensor) -> tuple[Tensor, ...]:
    """Return the neighbours' residuals, offsets and cues. `maps` are the arguments of `_mask_invalid`."""
    residual, *gradients = _mask_invalid(*maps)
    lighting_change = compute_local_mean(residual, _LIGHTING_RADIUS)
    residual, offset_x, offset_y, window_power = _refine_offsets(residual - lighting_change, gradients, offsets)
    powers = (
        compute_local_mean(residual.square(), _NEIGHBOURHOOD_RADIUS),
        residual.square(),
        window_power,
        lighting_change.square(),
        compute_local_mean(residual, _NEIGHBOURHOOD_RADIUS).square(),
        compute_local_mean((maps[0] - plate).square(), _NEIGHBOURHOOD_RADIUS),
    )
    cues = [*map(_convert_to_log, powers), 2 * (offset_x.square() + offset_y.square())]
    return residual, stack_results([offset_x, offset_y], -3), stack_results(cues, -3)


@fuse
def _compare_plate(maps: Sequence[Tensor], best_cue: Tensor) -> tuple[Tensor, Tensor]:
    """Return the current frame's residual and the shared cues. `maps` are the arguments of `_mask_invalid`."""
    residual, gradient_x, gradient_y = _mask_invalid(*maps)
    gradient_power = gradient_x.square() + gradient_y.square()
    powers = (
        gradient_power,
        compute_local_mean(gradient_power, 2),
        compute_local_mean(residual.square(), _NEIGHBOURHOOD_RADIUS),
    )
    return residual, stack_results([*map(_convert_to_log, powers), best_cue], -3)


def _refine_offsets(residual: Tensor, gradients: Sequence[Tensor], offsets: Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Return the neighbours' `residual` and `offsets` in x and y after one step, and the residual's power before it."""
    gradient_x, gradient_y = gradients
    factor_pairs = (
        (gradient_x, gradient_x),
        (gradient_x, gradient_y),
        (gradient_y, gradient_y),
        (gradient_x, residual),
        (gradient_y, residual),
        (residual, residual),
    )
    moments = [
        compute_local_mean(compute_local_mean(first * second, _NEIGHBOURHOOD_RADIUS), _MOTION_RADIUS)
        for first, second in factor_pairs
    ]
    return *_apply_lucas_kanade(moments, residual, gradients, offsets), moments[-1]


def _mask_invalid(values: Tensor, validity: Tensor, *prediction: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the residual of `values` against `prediction`, and its gradients in x and y, all times `validity`."""
    predicted, gradient_x, gradient_y = prediction
    return (values - predicted) * validity, gradient_x * validity, gradient_y * validity


def _apply_lucas_kanade(
    moments: Sequence[Tensor], residual: Tensor, gradients: Sequence[Tensor], offsets: Sequence[Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    """Return `residual`, and `offsets` in x and y, after one step. `moments` are the means of the factor pairs."""
    xx, xy, yy, xr, yr, residual_power = moments
    prior = _MOTION_PRIOR * (residual_power + _NEGLIGIBLE_RESIDUAL**2) + _RIDGE * (xx + yy)
    xx = xx + prior
    yy = yy + prior
    determinant = xx * yy - xy * xy
    offset_x = (offsets[0] + (yy * xr - xy * yr) / determinant).clamp(-MAX_OFFSET, MAX_OFFSET)
    offset_y = (offsets[1] + (xx * yr - xy * xr) / determinant).clamp(-MAX_OFFSET, MAX_OFFSET)
    change = gradients[0] * (offset_x - offsets[0]) + gradients[1] * (offset_y - offsets[1])
    return residual - change, offset_x, offset_y


def _convert_to_log(power: Tensor) -> Tensor:
    """Return the log of `power`, scaled to between about -1 and 2."""
    return (power + _NEGLIGIBLE_RESIDUAL**2).log() * (1 / 4) - math.log(_TYPICAL_RESIDUAL) / 2
