"""The estimator's recipe."""

import math
from collections.abc import Hashable
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.luma import compute_luma
from acutance.core.arrays.srgb import decode_srgb
from acutance.core.blind.networks.estimator import CELL_SIZE, CELL_WINDOW_SIZE, Estimator, compute_lumas
from acutance.core.blind.physics.encoding import NOISE_FLOOR
from acutance.core.blind.physics.mismatch import SPECTRUM_SIZE, compute_expected_errors
from acutance.training.examples import Examples, Sampler, concatenate_rows
from acutance.training.recipe import TrainingContext
from acutance.training.simulator import RecordingCounts, draw_recordings
from acutance.training.still_recipe import StillRecipe
from acutance.training.stills import HARD_EDGED_INDEX, StillBatch, draw_still

# By crop size in plate pixels: a CPU's crops in each step, and its recordings in each chunk. Large crops teach the
# estimator to be confident when it has much evidence. Each recording is used about twice.
_BATCH_SIZES = {48: 40, 64: 24, 96: 14, 128: 8, 192: 5}
_CHUNK_COUNTS = {
    48: RecordingCounts(filtered=64, stored=36),
    64: RecordingCounts(filtered=40, stored=22),
    96: RecordingCounts(filtered=40, stored=22),
    128: RecordingCounts(filtered=24, stored=14),
    192: RecordingCounts(filtered=13, stored=7),
}
_STILLS_PER_CHUNK = 80
# The number of stills whose kernels give the principal components.
_COMPONENT_FIT_STILL_COUNT = 600
# Crops up to this size may be composites, and the smallest may show only a patch, as with mattes and `--local`.
_MAX_COMPOSITE_SIZE = 64
# The loss is the root of a kernel's error, which favours an exact estimate over a safe compromise. This offset keeps
# its gradient finite at zero.
_ROOT_OFFSET = 0.015
# Weights in the loss, relative to the kernel's. The first is for error in excess of the baseline resize's.
_EXCESS_ERROR_WEIGHT = 0.5
_RESPONSE_WEIGHT = 3.0
_NOISE_WEIGHT = 0.1
_CONFIDENCE_WEIGHT = 0.4
_DOMAIN_WEIGHT = 0.2
# A kernel whose response falls below this, up to this frequency in cycles per 2x pixel on each axis, is hard-edged.
_INVERTED_RESPONSE = -0.08
_MAX_PASSBAND_FREQUENCY = 0.2


class EstimatorRecipe(StillRecipe[Estimator]):
    """Plates of 48 pixels and up, from filters and full cameras, some with burn-ins; restoration error; SOAP."""

    network_class = Estimator
    learning_rate = 0.0012
    weight_decay = 0.03
    steps_per_round = 36

    def prepare_network(self, network: Estimator, rng: np.random.Generator) -> None:
        if not network.can_estimate_domain:
            self._fit_components(network, rng)

    def get_batch_size(self, key: Hashable) -> int:
        return _BATCH_SIZES[cast(int, key)]

    def simulate_chunk(self, context: TrainingContext, rng: np.random.Generator) -> list[Examples]:
        stills = self.sample_stills(context, rng, _STILLS_PER_CHUNK * self.size_factor)
        sampler = Sampler(rng, self.device)
        groups = []
        for size in (size for size in _CHUNK_COUNTS if size <= self.plate_size):
            counts = _CHUNK_COUNTS[size].scale(self.size_factor)
            recordings = draw_recordings(stills, sampler, counts, size, allows_overlays=True)
            # A shot is normalised by its peak, or by its average if that is far darker, which raises the gain.
            gain = sampler.draw_uniform(sum(counts), 0, 2).where(sampler.draw_mask(sum(counts), 0.3), 0).exp()
            lumas = compute_lumas(decode_srgb(recordings.plate) * gain)
            spectra = _compute_power_spectra(compute_luma(recordings.ideal)[:, 0])
            labels = recordings.taps, spectra, recordings.noise, gain.view(-1), recordings.in_linear_light.float()
            groups.append(Examples(size, (lumas, *labels)))
        return groups

    def build_batch(self, rows: Examples, indices: Tensor, sampler: Sampler) -> Examples:
        lumas, taps, spectra, *labels = (tensor[indices] for tensor in rows.tensors)
        # A spectrum with its zero frequency in the middle of an odd square flips as an image does.
        spectra = functional.pad(torch.fft.fftshift(spectra, (-2, -1)), (0, 1, 0, 1), "circular")
        lumas, taps, spectra = sampler.apply_dihedral(lumas, taps, spectra)
        spectra = torch.fft.ifftshift(spectra[:, :-1, :-1], (-2, -1))
        return Examples(rows.key, (*_draw_regions(lumas, sampler), taps, spectra, *labels))

    def score_batch(self, network: Estimator, examples: Examples) -> Tensor:
        lumas, cell_weights, taps, spectra, noise, gain, in_linear_light = examples.tensors
        # Only the cells' features may be bfloat16, since the estimate is a sum of many small terms.
        with self.use_bfloat16():
            cell_features = network.compute_evidence(lumas)
        estimate = network.estimate_kernel((cell_features.float() * cell_weights[:, 0, ..., None]).sum((1, 2)))
        errors = compute_expected_errors(estimate.taps, taps, noise.clamp(min=NOISE_FLOOR), spectra)
        kernel_loss = ((errors.assumed - errors.ground_truth).clamp(min=0) + _ROOT_OFFSET).sqrt()
        excess_error = (errors.assumed - errors.baseline).relu()
        kernel_loss = kernel_loss + _EXCESS_ERROR_WEIGHT * excess_error
        # Unless its zeros are exact, the inverse of a disc or a streak is worse than none, so the restoration error has
        # a minimum at no blur. The distance between responses has none there, and the confidence limits the harm.
        response, true_response = map(_compute_passband_response, (estimate.taps, taps))
        response_loss = _RESPONSE_WEIGHT * ((response - true_response).square().mean(1) + 1e-4).sqrt()
        kernel_loss = torch.where(true_response.amin(1) < _INVERTED_RESPONSE, response_loss, kernel_loss)
        noise_error = (estimate.noise / (noise * gain ** (1 / 2.4)).clamp(min=NOISE_FLOOR / 3)).log().abs()
        confidence_error = (estimate.confidence - errors.gain_fraction.detach()).square()
        domain_error = functional.binary_cross_entropy_with_logits(
            estimate.light_logit, in_linear_light, reduction="none"
        )
        auxiliary_loss = (
            _NOISE_WEIGHT * noise_error + _CONFIDENCE_WEIGHT * confidence_error + _DOMAIN_WEIGHT * domain_error
        )
        return (kernel_loss + auxiliary_loss).mean()

    @torch.no_grad()
    def _fit_components(self, network: Estimator, rng: np.random.Generator) -> None:
        """Set the components of `network` to the training kernels' principal ones, without changing its estimates.

        Each is scaled by its standard deviation.
        """
        rows = [draw_still(self.scenes, rng, SPECTRUM_SIZE) for _ in range(_COMPONENT_FIT_STILL_COUNT)]
        stills = StillBatch(*concatenate_rows(rows))
        soft_edged = stills.extra_taps[:, :HARD_EDGED_INDEX]
        hard_edged = stills.extra_taps[::4, HARD_EDGED_INDEX]
        taps = torch.cat([stills.taps, soft_edged.flatten(0, 1), hard_edged]).flatten(1).to(network.components)
        component_count = len(network.components)
        _, singular_values, axes = torch.linalg.svd(taps - taps.mean(0), full_matrices=False)
        components = (axes * singular_values[:, None])[:component_count] / len(taps) ** 0.5
        if network.components.any():
            inverse = torch.linalg.pinv(components)
            weight = network.answer.weight[:component_count]
            bias = network.answer.bias[:component_count]
            weight.copy_((weight.T @ network.components @ inverse).T)
            bias.copy_((network.mean_taps + bias @ network.components - taps.mean(0)) @ inverse)
        network.mean_taps.copy_(taps.mean(0))
        network.components.copy_(components)


def _draw_regions(lumas: Tensor, sampler: Sampler) -> tuple[Tensor, Tensor]:
    """Composite the adjacent row over part of some small crops in `lumas`, and return them with their cells' weights.

    Weights are (n, 1, rows, columns). As at render time, they exclude the cells that the other crop overlaps.
    """
    count, _, size, _ = lumas.shape
    if size > _MAX_COMPOSITE_SIZE:
        return lumas, lumas.new_ones(count, 1, size // CELL_SIZE - 1, size // CELL_SIZE - 1)
    offsets = torch.arange(size, device=lumas.device) - (size - 1) / 2
    angle = sampler.draw_uniform(count, 0, math.tau)
    # The edge misses the middle cell, and for half of the rows the entire crop.
    distance = sampler.draw_uniform(count, 0.8 * CELL_WINDOW_SIZE, size / 2)
    distance = torch.where(sampler.draw_mask(count, 0.5), distance + size, distance)
    matte = (angle.cos() * offsets + angle.sin() * offsets[:, None] + distance).clamp(0, 1)
    weights = functional.max_pool2d(-matte, CELL_WINDOW_SIZE, CELL_SIZE).square()
    if size == min(_BATCH_SIZES):
        tent = (1 - (torch.arange(weights.shape[-1], device=lumas.device) - weights.shape[-1] // 2).abs() / 2).relu()
        weights = torch.where(sampler.draw_mask(count, 0.6), weights * torch.outer(tent, tent), weights)
    return lumas.roll(1, 0).lerp(lumas, matte), weights


def _compute_passband_response(taps: Tensor) -> Tensor:
    """Return the (n, frequencies) real response of centred (n, SIZE, SIZE) `taps`, over the plate's passband."""
    size = taps.shape[-1]
    offsets = torch.arange(size, device=taps.device) - (size - 1) / 2
    frequencies = torch.linspace(-_MAX_PASSBAND_FREQUENCY, _MAX_PASSBAND_FREQUENCY, 13, device=taps.device)
    phases = math.tau * frequencies[:, None] * offsets
    cosines, sines = phases.cos(), phases.sin()
    return (cosines @ taps @ cosines.T - sines @ taps @ sines.T).flatten(1)


def _compute_power_spectra(lumas: Tensor) -> Tensor:
    """Return the power spectra of (n, h, w) `lumas`, each on the frequency grid of the error model.

    The same kernel error costs a soft original more PSNR than a sharp one, so each is scored with its own spectrum.
    """
    lumas = lumas.clamp(max=1) + lumas.clamp(min=1).log()
    patches = lumas.unfold(1, SPECTRUM_SIZE, SPECTRUM_SIZE * 3 // 4).unfold(2, SPECTRUM_SIZE, SPECTRUM_SIZE * 3 // 4)
    profile = torch.hann_window(SPECTRUM_SIZE + 2, periodic=False, device=lumas.device)[1:-1]
    window = torch.outer(profile, profile)
    transform = torch.fft.fft2((patches - patches.mean((-2, -1), keepdim=True)) * (window / window.norm()))
    frequency = torch.fft.fftfreq(SPECTRUM_SIZE, device=lumas.device)
    # This is the spectrum of a faint, sharp photograph. It gives even a flat crop a unique best kernel.
    power_floor = 1e-7 / (frequency[:, None] ** 2 + frequency**2 + 2e-3)
    power: Tensor = (transform.real.square() + transform.imag.square()).mean((1, 2)) + power_floor
    return power
