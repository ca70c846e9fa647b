"""Separating a plate's grain from its detail, and restoring it at 2x. Shapes and units are as in `postprocess`."""

from collections.abc import Sequence

import torch
from torch import Tensor

from acutance.core.blind.physics.interpolation import upsample_lanczos
from acutance.core.blind.restoration.colour import NOISE_VARIANCE_RATIO
from acutance.core.compiled.fused import fuse
from acutance.core.compiled.neighbourhood import compute_local_mean

# A residual counts as grain up to this many standard deviations of the noise, plus this tolerance in encoded units.
# A larger residual is an error at an edge or a highlight, and would ring if it were added back.
_MAX_GRAIN_DEVIATIONS = 4.0
_GRAIN_TOLERANCE = 0.02
# Mid-frequency power over high-frequency power, which is 1 for white grain. The detail mask rises from 0 to 1 over this
# range. Both ends are above 1 because the ratio is itself noisy.
_DETAIL_RATIO_RANGE = (1.6, 3.5)
# In plate pixels: the radius over which those powers are averaged. Larger is more stable, but flattens isolated detail.
_POWER_RADIUS = 5


def compute_grain_limit(deviation: Tensor) -> Tensor:
    """Return the largest encoded residual that counts as grain, for noise of standard deviation `deviation`."""
    return deviation * _MAX_GRAIN_DEVIATIONS + _GRAIN_TOLERANCE


def upsample_grain(residual: Tensor, limit: Tensor) -> Tensor:
    """Return the 2x phases of the plate's `residual`, clamped to ±`limit`."""
    return upsample_lanczos(_clamp_magnitude(residual, limit))


@fuse
def _clamp_magnitude(values: Tensor, limit: Tensor) -> Tensor:
    return values.clamp(-limit, limit)


def compute_detail_mask(encoded: Tensor, deviation: Tensor) -> tuple[Tensor, Tensor]:
    """Return a (1, 1, h, w) mask, 0 where `encoded` has only grain and 1 for detail, and its high-frequency power.

    Grain alone gets a Lanczos resize, so that deblurring cannot coarsen it. Grain is as strong at high frequencies as
    at mid frequencies, and blurred detail is not. It is measured locally, since it varies with brightness.
    """
    return _compare_bands(encoded.split(1), deviation)


@fuse
def _compare_bands(channels: Sequence[Tensor], deviation: Tensor) -> tuple[Tensor, Tensor]:
    def compute_power(fine: Sequence[Tensor], coarse: Sequence[Tensor]) -> Tensor:
        powers = [(first - second).square() for first, second in zip(fine, coarse, strict=True)]
        return compute_local_mean(sum(powers[1:], powers[0]) * (1 / len(powers)), _POWER_RADIUS)

    # The bands lie between the pixel, a 3x3 mean and a 7x7 mean. Each is scaled so that white noise gives its variance.
    narrow, wide = ([compute_local_mean(channel, radius) for channel in channels] for radius in (1, 3))
    high_power = compute_power(channels, narrow) * (9 / 8)
    mid_power = compute_power(narrow, wide) / (1 / 9 - 1 / 49)
    variance = high_power.clamp(deviation.square(), (_MAX_GRAIN_DEVIATIONS * deviation).square())
    low, high = _DETAIL_RATIO_RANGE
    return ((mid_power / variance - low) / (high - low)).clamp(0, 1), high_power


def denoise_plate(encoded: Tensor, deviation: Tensor, high_power: Tensor, amount: float) -> Tensor:
    """Smooth the `encoded` plate by `amount`, from 0 to 1, for use in areas that have only grain."""
    # Fine stripes also resemble grain, so no more of `high_power` is removed than the noise accounts for.
    noise_fraction = (NOISE_VARIANCE_RATIO * deviation.square() / (high_power + 1e-12)).clamp(max=1)
    return torch.lerp(encoded, compute_local_mean(compute_local_mean(encoded, 1), 1), amount * noise_fraction)
