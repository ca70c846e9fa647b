"""The generator's conditioning for a batch of recordings: true or estimated kernels, noise levels and exposure."""

from typing import NamedTuple

import torch
from torch import Tensor

from acutance.core.arrays.luma import compute_luma
from acutance.core.arrays.srgb import decode_srgb
from acutance.core.blind.networks.estimator import Estimator, compute_lumas
from acutance.core.blind.physics.encoding import MIDDLE_GREY, compute_encoding_slope, encode_asinh
from acutance.core.blind.physics.operators import Operators
from acutance.core.blind.shot import MAX_KERNEL_ERROR, TRUSTED_CONFIDENCE
from acutance.training.examples import Examples, Sampler
from acutance.training.simulator import RecordingBatch

# The standard deviations of the log of a measured noise level, and of a shot's exposure.
LOG_NOISE_DEVIATION = 0.15
LOG_EXPOSURE_DEVIATION = 0.9
# The fractions of filtered and of stored recordings whose kernel is estimated. The rest are given the true one.
_FILTERED_ESTIMATED_FRACTION = 0.55
_STORED_ESTIMATED_FRACTION = 0.8
# The fraction of estimates that have the wrong blur domain.
_WRONG_DOMAIN_FRACTION = 0.03


class Conditioning(NamedTuple):
    """The generator's inputs for n recordings. `taps` are (n, SIZE, SIZE), and the rest (n,).

    `noise` is in encoded units. `gain` is the exposure of the rows that are blurred `in_linear_light`.
    """

    taps: Tensor
    noise: Tensor
    in_linear_light: Tensor
    uncertainty: Tensor
    gain: Tensor

    def encode_luma(self, images: Tensor) -> Tensor:
        """Return the (n, 1, h, w) encoded luma of (n, 3, h, w) sRGB-encoded `images`."""
        exposed_luma = compute_luma(decode_srgb(images)) * self.gain.view(-1, 1, 1, 1)
        return torch.where(self.in_linear_light.view(-1, 1, 1, 1), encode_asinh(exposed_luma), compute_luma(images))

    def build_filters(self) -> tuple[Tensor, ...]:
        """Return the tensors of the blur operators."""
        return tuple(vars(Operators.build(self.taps, self.noise, self.in_linear_light, self.uncertainty)).values())


def draw_conditioning(
    recordings: RecordingBatch, estimator: Estimator | None, sampler: Sampler, *, is_always_estimated: bool = False
) -> Conditioning:
    """Condition some `recordings` on the estimates of `estimator`, if given, and the rest on their true kernels."""
    count = len(recordings.plate)
    linear_rgb = decode_srgb(recordings.plate)
    taps = recordings.taps
    in_linear_light = recordings.in_linear_light
    uncertainty = torch.zeros_like(recordings.noise)
    noise = recordings.noise * sampler.draw_log_normal(count, LOG_NOISE_DEVIATION).view(-1)
    if estimator:
        estimate = estimator.estimate_kernel(estimator.compute_evidence(compute_lumas(linear_rgb)).sum((1, 2)))
        probability = torch.where(recordings.is_stored, _STORED_ESTIMATED_FRACTION, _FILTERED_ESTIMATED_FRACTION)
        is_estimated = (sampler.draw_uniform(count).view(-1) < probability) | is_always_estimated
        taps = torch.where(is_estimated[:, None, None], estimate.taps, taps)
        noise = torch.where(is_estimated, estimate.noise, noise)
        uncertainty = torch.where(is_estimated, 1 - estimate.confidence, 0)
        has_wrong_domain = is_estimated & ~recordings.is_hdr & sampler.draw_mask(count, _WRONG_DOMAIN_FRACTION).view(-1)
        in_linear_light = in_linear_light ^ has_wrong_domain

    luma = compute_luma(linear_rgb).abs()
    log_average = compute_log_average(luma, (1, 2, 3))
    gain = MIDDLE_GREY * sampler.draw_log_normal(count, LOG_EXPOSURE_DEVIATION) / log_average
    # As at render time, noise is scaled by the encoding's slope, and includes the error of an uncertain kernel.
    slope = compute_encoding_slope(luma, gain).mean((1, 2, 3))
    kernel_error = MAX_KERNEL_ERROR * (TRUSTED_CONFIDENCE - 1 + uncertainty).clamp(min=0).square()
    noise = torch.hypot(torch.where(in_linear_light, noise * slope, noise), kernel_error).clamp(max=0.3)
    return Conditioning(taps, noise, in_linear_light, uncertainty, gain.view(-1))


def compute_log_average(luma: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Return the geometric mean of non-negative `luma` over `axes`, with an offset that limits the effect of black."""
    return (luma + 0.02 * luma.mean(axes, keepdim=True) + 1e-6).log().mean(axes, keepdim=True).exp()


def group_by_domain(in_linear_light: Tensor, tensors: tuple[Tensor, ...]) -> list[Examples]:
    """Group the rows of `tensors` by their (n,) flags `in_linear_light`, which become the groups' keys."""
    indices = {key: (in_linear_light == key).nonzero()[:, 0] for key in (False, True)}
    return [Examples(key, tuple(tensor[rows] for tensor in tensors)) for key, rows in indices.items() if len(rows)]
