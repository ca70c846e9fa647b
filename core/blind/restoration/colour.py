"""Upsampling colour, guided by the generator's 2x luma. Shapes and units are as in `postprocess`."""

import torch
from torch import Tensor

from acutance.core.blind.physics.operators import Blur, crop_like, filter_channels
from acutance.core.compiled.fused import fuse
from acutance.core.compiled.neighbourhood import compute_local_mean

# A local variance up to this multiple of the noise's, which is two standard deviations, may be noise alone.
NOISE_VARIANCE_RATIO = 4
# The maximum change in a colour difference per unit of luma. Steeper fits come from edges that have no luma contrast.
_MAX_LUMA_SLOPE = 4


def upsample_colour(encoded: Tensor, plate_luma: Tensor, luma: Tensor, blur: Blur, deviation: Tensor) -> Tensor:
    """Return encoded 2x colour from the `encoded` plate, its `plate_luma` and noise `deviation`, and the 2x `luma`.

    With W the conservative Wiener filter, a channel is `luma + W(channel - plate_luma) + slope * (luma -
    W(plate_luma))`: its difference from luma is deblurred linearly, then given the generator's detail in proportion to
    its local covariance with luma. This keeps edges aligned in every channel.
    """
    differences = encoded - plate_luma
    deblurred = filter_channels(blur, torch.cat([plate_luma, differences]), blur.operators.start[:, :4])
    slope = crop_like(fit_luma_slope(differences, plate_luma, deviation), deblurred)
    return _add_luma_detail(crop_like(luma, deblurred), deblurred[:1], deblurred[1:], slope)


@fuse
def _add_luma_detail(luma: Tensor, deblurred_luma: Tensor, deblurred_differences: Tensor, slope: Tensor) -> Tensor:
    return (luma + deblurred_differences).addcmul(slope, luma - deblurred_luma)


@fuse
def fit_luma_slope(differences: Tensor, plate_luma: Tensor, deviation: Tensor) -> Tensor:
    """Return the local ridge regression of the detail in colour `differences` on luma's, as in a guided filter."""
    luma_detail = plate_luma - compute_local_mean(plate_luma, 1)
    colour_detail = differences - compute_local_mean(differences, 1)
    variance = compute_local_mean(luma_detail.square(), 1) + NOISE_VARIANCE_RATIO * deviation.square()
    covariance = compute_local_mean(colour_detail * luma_detail, 1)
    return compute_local_mean(covariance / variance, 1).clamp(-_MAX_LUMA_SLOPE, _MAX_LUMA_SLOPE)
