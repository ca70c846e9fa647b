"""The network that corrects a single frame's 2x luma so that it also fits its neighbours' samples.

It predicts every sample from that luma, computes a weight for each residual, splats the weighted residuals onto the 2x
grid, and converts them to a correction.
"""

import math
from collections.abc import Sequence
from typing import cast

import torch
from torch import Tensor, nn

from acutance.core.arrays.elementwise import cos, sin, sum_products
from acutance.core.blind.networks.generator import CODE_SIZE, build_kernel_coder
from acutance.core.blind.physics.encoding import KNEE, SPAN, decode_asinh, encode_asinh
from acutance.core.blind.physics.operators import Blur, crop_like, get_margin
from acutance.core.blind.physics.wiener import DOWNSAMPLING_RADIUS
from acutance.core.blind.temporal.filters import DEBLURRING_RADIUS, DenseFilters
from acutance.core.blind.temporal.gather import NeighbourSamples
from acutance.core.blind.temporal.residuals import (
    COMPARISON_RADIUS,
    CUE_COUNT,
    SHARED_CUE_COUNT,
    Comparison,
    compare_samples,
)
from acutance.core.blind.temporal.sampling import Prediction, sample_phases, splat_samples
from acutance.core.compiled.fused import fuse, stack_results
from acutance.core.compiled.layers import Convolution, Gain, MixedGain, apply_stage
from acutance.core.compiled.neighbourhood import compute_local_max, compute_local_mean
from acutance.core.compiled.pointwise import apply_pointwise_layers
from acutance.core.weights import Network

# Image detail and corrections are small numbers. These gains normalise the inputs, and scale the output back.
_DETAIL_GAIN = 8.0
_CORRECTION_GAIN = 32.0
_OUTPUT_GAIN = 0.05
_WEIGHTING_WIDTH = 16
# The channels that describe the samples' subpixel positions and their total weight.
_COVERAGE_CHANNEL_COUNT = 5
# The neighbours' total weight, relative to the current frame's, at which half of the correction is applied.
_HALF_CORRECTION_WEIGHT = 0.05
# In encoded units: the maximum correction for blur in light, a factor of 7. An overshoot grows as it is decoded.
_MAX_CORRECTION_IN_LIGHT = 2 / SPAN
# In encoded units: over this range of residuals, factors of 2 to 4 in light, a result ceases to fit its plate.
_MISFIT_RANGE = (math.log(2) / SPAN, math.log(4) / SPAN)
# In plate pixels: the margin that sampling, comparing and splatting need.
_RESIDUAL_MARGIN = 1 + COMPARISON_RADIUS + 1


class SampleWeighting(nn.Module):
    """Weights each neighbour's samples relative to the current frame's, from 0 to 2, by their cues and the kernel."""

    def __init__(self) -> None:
        super().__init__()
        self.own = nn.Linear(CUE_COUNT, _WEIGHTING_WIDTH, bias=False)
        self.shared = nn.Linear(SHARED_CUE_COUNT, _WEIGHTING_WIDTH, bias=False)
        self.kernel = nn.Linear(CODE_SIZE, _WEIGHTING_WIDTH)
        self.verdict = nn.Linear(_WEIGHTING_WIDTH, 1, bias=False)

    def forward(self, comparison: Comparison, bias: Gain) -> Tensor:
        """Return the (n, neighbours, h, w) logits of half the weights. `bias` is `self.kernel` applied to the codes."""
        cues = comparison.cues
        if isinstance(bias, MixedGain):
            bias_weights, bias_inputs = bias.rows.T[None], bias.mix
        else:
            bias_weights, bias_inputs = bias[..., 0], torch.ones_like(comparison.plate)
        cue_weights = torch.cat([self.own.weight, self.shared.weight], 1).expand(len(cues), -1, -1)
        logits = apply_pointwise_layers(
            cues.flatten(3),
            torch.cat([comparison.shared_cues, bias_inputs], 1).flatten(2),
            torch.cat([cue_weights, bias_weights], 2),
            self.verdict.weight[0],
        )
        return logits.view(cues[:, :, 0].shape)


class Fusion(Network):
    """Corrects one channel in encoded units, with `pairs` residual pairs of convolutions.

    These have no bias, so they scale with contrast. The kernel and the samples' coverage scale their channels.
    """

    name = "neighbours"

    def __init__(self, width: int = 32, pairs: int = 3) -> None:
        super().__init__(width=width, pairs=pairs)
        self.coder = build_kernel_coder()
        self.trust = SampleWeighting()
        self.head = Convolution(16, width, bias=False)
        self.firsts = nn.ModuleList(Convolution(width, width, bias=False) for _ in range(pairs))
        self.seconds = nn.ModuleList(Convolution(width, width, bias=False) for _ in range(pairs))
        self.kernel_gains = nn.ModuleList(nn.Linear(CODE_SIZE, width) for _ in range(pairs))
        self.coverage_gains = nn.ModuleList(nn.Linear(_COVERAGE_CHANNEL_COUNT, width, bias=False) for _ in range(pairs))
        self.tail = Convolution(width, 4, bias=False)
        self.step = nn.Linear(CODE_SIZE, 1)
        for parameter in self.tail.weight, *self.kernel_gains.parameters(), *self.step.parameters():
            nn.init.zeros_(parameter)
        self.radius = 2 * pairs + 2
        # In plate pixels: the margin that a tile needs on every edge.
        self.margin = DOWNSAMPLING_RADIUS + _RESIDUAL_MARGIN + DEBLURRING_RADIUS + self.radius

    def correct_tile(
        self, phases: Tensor, samples: NeighbourSamples, blur: Blur, noise: Tensor, *, in_light: bool
    ) -> Tensor:
        """Prepare the inputs of `forward` from `samples`, and call it. `noise` has a deviation for each kernel."""
        filters = DenseFilters.build(blur.operators.downsampling, noise)
        blurred = blur_phases(phases, blur, filters, in_light=in_light)
        comparison = compare_with_blurred(blurred, samples, in_light=in_light)
        corrected: Tensor = self(phases, blurred, comparison, blur=blur, filters=filters, in_light=in_light)
        return corrected

    def forward(
        self,
        phases: Tensor,
        blurred: Tensor,
        comparison: Comparison,
        *,
        blur: Blur,
        filters: DenseFilters,
        in_light: bool,
    ) -> Tensor:
        """Return the corrected `phases`, which are the (n, 4, h, w) single-frame result over the area of `blur`.

        `blurred` is from `blur_phases`, and `comparison` from `compare_with_blurred`.
        """
        code = self.coder(blur.operators.descriptor)

        def to_pixel_map(values: Tensor, reference: Tensor) -> Tensor:
            return blur.to_pixel_map(values, [get_margin(phases, reference)] * 4)

        logits = self.trust(comparison, blur.to_gain(self.trust.kernel(code), [get_margin(phases, blurred)] * 4))
        total_weight, fractions, sample_errors = _weigh_samples(
            *(maps.split(1, 1) for maps in (logits, comparison.validity, comparison.residuals))
        )
        errors = blur.trim(splat_samples(sample_errors[:, 0], comparison.offsets), _RESIDUAL_MARGIN)
        linear_update = blur.filter(errors, filters.deblurring)

        def crop(maps: Tensor) -> Tensor:
            return crop_like(maps, linear_update)

        mean = crop(compute_local_mean(comparison.plate, 2))
        inputs = _normalise_inputs(crop(phases), crop(blurred), mean, linear_update, crop(errors), in_light=in_light)
        kernel_weights = to_pixel_map(torch.eye(len(code), device=code.device), linear_update)
        kernel_weights = kernel_weights.expand(-1, -1, *linear_update.shape[2:])
        gain_weights = torch.cat(
            [*_compute_coverage(crop(fractions[:, 0]), crop(comparison.offsets)), kernel_weights], 1
        )
        gains = [
            MixedGain(torch.cat([cast(Tensor, coverage_gain.weight).T, 1 + kernel_gain(code)]), gain_weights)
            for coverage_gain, kernel_gain in zip(self.coverage_gains, self.kernel_gains, strict=True)
        ]
        pairs = list(zip(self.firsts, self.seconds, gains, strict=True))
        output, _ = apply_stage(inputs.flatten(1, 2), self.head, pairs, self.tail)
        step_size = to_pixel_map(self.step(code).sigmoid(), linear_update)
        # Where no neighbour has any weight, the single-frame result is unchanged.
        total_weight = compute_local_mean(crop(total_weight), 1)
        strength = total_weight / (total_weight + _HALF_CORRECTION_WEIGHT)
        fit_masks = [crop(_compute_fit_mask(comparison.residuals[:, :1]))] if in_light else []
        corrected = _add_correction(crop(phases), (linear_update, step_size, output), strength, fit_masks)
        return blur.trim(corrected, self.radius)


@fuse
def _weigh_samples(
    logits: Sequence[Tensor], validities: Sequence[Tensor], residuals: Sequence[Tensor]
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the neighbours' total weight, and each frame's fraction and weighted error, the current frame's first."""
    weights = [2 * logit.sigmoid() * validity for logit, validity in zip(logits, validities, strict=True)]
    total_weight = sum(weights[1:], weights[0])
    plate_fraction = 1 / (1 + total_weight)
    fractions = [plate_fraction, *(weight * plate_fraction for weight in weights)]
    # A plate pixel's error is divided among four 2x pixels.
    errors = [4 * fraction * residual for fraction, residual in zip(fractions, residuals, strict=True)]
    return total_weight, stack_results(fractions, -3), stack_results(errors, -3)


@fuse
def _normalise_inputs(
    phases: Tensor, blurred: Tensor, mean: Tensor, linear_update: Tensor, errors: Tensor, *, in_light: bool
) -> Tensor:
    details = [(image - mean) * _DETAIL_GAIN for image in (phases, encode_asinh(blurred) if in_light else blurred)]
    return stack_results([*details, linear_update * _CORRECTION_GAIN, errors * _CORRECTION_GAIN], -4)


@fuse
def _add_correction(phases: Tensor, terms: Sequence[Tensor], strength: Tensor, fit_masks: Sequence[Tensor]) -> Tensor:
    """Return `phases` plus the correction from `terms`. `fit_masks` has one mask for blur in light, and else none."""
    linear_update, step_size, output = terms
    correction = (linear_update * step_size + output * _OUTPUT_GAIN) * strength
    for fit_mask in fit_masks:
        correction = correction.clamp(-_MAX_CORRECTION_IN_LIGHT, _MAX_CORRECTION_IN_LIGHT) * fit_mask
    return phases + correction


def blur_phases(phases: Tensor, blur: Blur, filters: DenseFilters, *, in_light: bool) -> Tensor:
    """Blur encoded `phases` by the kernel, and return them in working values, prefiltered for `sample_phases`."""
    return blur.filter(decode_asinh(phases) if in_light else phases, filters.blurring)


def compare_with_blurred(blurred: Tensor, samples: NeighbourSamples, *, in_light: bool) -> Comparison:
    """Compare `samples` with the values that `blurred` predicts for them, in encoded values, which are perceptual."""
    prediction = sample_phases(blurred, samples.offsets)
    return compare_samples(samples, Prediction(*_encode_prediction(*prediction)) if in_light else prediction)


@fuse
def _encode_prediction(values: Tensor, gradient_x: Tensor, gradient_y: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    slope = 1 / (SPAN * (values.square() + KNEE**2).sqrt())
    return encode_asinh(values), gradient_x * slope, gradient_y * slope


@fuse
def _compute_fit_mask(residuals: Tensor) -> Tensor:
    """Return an (n, 1, h, w) mask of 1 that falls to 0 near large `residuals` of the frame against its plate.

    Those occur near a specular, where residuals carry no information about the scene, and deblurring them would ring.
    """
    low, high = _MISFIT_RANGE
    max_residual = compute_local_max(residuals.abs(), DOWNSAMPLING_RADIUS)
    return compute_local_mean(((high - max_residual) / (high - low)).clamp(0, 1), 1)


def _compute_coverage(fractions: Tensor, offsets: Tensor) -> list[Tensor]:
    """Return _COVERAGE_CHANNEL_COUNT channels in all: the current frame's fraction, and the mean phasors in x and y.

    The phase of aliasing rotates once per pixel of offset, so aliasing cancels where these means are zero.
    """
    phasors = _sum_phasors(fractions[:, 1:, None].unbind(1), offsets[:, 1:].unbind(1))
    return [fractions[:, :1], *phasors]


@fuse
def _sum_phasors(weights: Sequence[Tensor], offsets: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Return the sums over frames of each one's weight times the cosine, and the sine, of its offset in turns."""
    angles = [2 * math.pi * offset for offset in offsets]
    return sum_products(weights, list(map(cos, angles))), sum_products(weights, list(map(sin, angles)))
