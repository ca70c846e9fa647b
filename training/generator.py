"""The generator's recipe."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.blind.networks.estimator import Estimator
from acutance.core.blind.networks.generator import Generator
from acutance.core.blind.physics.interpolation import upsample_lanczos_padded
from acutance.core.blind.physics.operators import Operators, crop_margin
from acutance.core.blind.restoration.deblur import MODEL_ERROR, SPREAD_UNCERTAINTY
from acutance.training.blurs import draw_reduced_spread_taps
from acutance.training.conditioning import Conditioning, draw_conditioning, group_by_domain
from acutance.training.crop_recipe import ERROR_FLOOR, LOSS_BORDER, CropBlur, CropRecipe, compute_crop_errors
from acutance.training.examples import Examples, Sampler, concatenate_rows
from acutance.training.recipe import TrainingContext
from acutance.training.simulator import RecordingBatch, RecordingCounts, expand_first_rows, record_batch

# On a CPU.
_CHUNK_COUNTS = RecordingCounts(filtered=50, stored=22)
_SPREAD_COUNT = 20
# The probability that a defocus or a streak acts on light, and the range of the factor by which reduction scales grain.
_SPREAD_LIGHT_PROBABILITY = 0.7
_REDUCED_GRAIN_GAINS = (0.15, 0.5)
# The additional weight in the loss of each decibel by which a crop is worse than Lanczos.
_EXCESS_ERROR_WEIGHT = 0.5


class GeneratorRecipe(CropRecipe[Generator]):
    """Crops through filters, full cameras, discs and streaks, most with estimated kernels; log MSE; SOAP."""

    network_class = Generator
    weight_decay = 0.01
    steps_per_round = 40

    def replace_taps(self, taps: Tensor) -> Tensor:
        """Return the kernels that the generator is given, for plates whose true or estimated kernels are `taps`."""
        return taps

    def simulate_chunk(self, context: TrainingContext, rng: np.random.Generator) -> list[Examples]:
        recordings = self.draw_plates(context, rng, _CHUNK_COUNTS)
        conditioning = draw_conditioning(recordings, self.get_network(context, Estimator), Sampler(rng, self.device))
        spread_recordings, spread_conditioning = self._draw_spread_plates(context, rng)
        recordings = RecordingBatch(*concatenate_rows([recordings, spread_recordings]))
        conditioning = Conditioning(*concatenate_rows([conditioning, spread_conditioning]))
        conditioning = conditioning._replace(taps=self.replace_taps(conditioning.taps))
        plates = conditioning.encode_luma(recordings.plate)
        ideal = functional.pixel_unshuffle(conditioning.encode_luma(recordings.ideal), 2)
        baseline = upsample_lanczos_padded(plates)
        targets = torch.cat([ideal, (baseline - ideal).square().mean(1, keepdim=True)], 1)
        return group_by_domain(conditioning.in_linear_light, (plates, targets, *conditioning.build_filters()))

    def _draw_spread_plates(
        self, context: TrainingContext, rng: np.random.Generator
    ) -> tuple[RecordingBatch, Conditioning]:
        """Return defocused and smeared plates as Deblur reduces them, conditioned on slightly wrong measurements."""
        sampler = Sampler(rng, self.device)
        stills = self.sample_stills(context, rng, _SPREAD_COUNT * self.size_factor)
        ideal, is_hdr = expand_first_rows(stills.ideal.float(), sampler)
        pairs = np.array([draw_reduced_spread_taps(rng) for _ in ideal])
        true_taps, measured_taps = torch.from_numpy(pairs).to(ideal).unbind(1)
        recordings = record_batch(ideal, is_hdr, true_taps, _SPREAD_LIGHT_PROBABILITY, sampler)
        grain_gain = sampler.draw_uniform(len(ideal), *_REDUCED_GRAIN_GAINS)
        recordings = recordings._replace(
            plate=recordings.clean.lerp(recordings.plate, grain_gain),
            noise=recordings.noise * grain_gain.view(-1),
            taps=measured_taps,
        )
        conditioning = draw_conditioning(recordings, None, sampler)
        return recordings, conditioning._replace(
            noise=(conditioning.noise.square() + MODEL_ERROR**2).sqrt(),
            uncertainty=conditioning.uncertainty + SPREAD_UNCERTAINTY,
        )

    def score_batch(self, network: Generator, examples: Examples) -> Tensor:
        plates, targets, *filters = examples.tensors
        with self.use_bfloat16():
            phases, _ = network(plates, CropBlur(Operators(*filters)), in_light=examples.key)
        # The log keeps the hardest crops, whose error is mostly irreducible, from dominating the loss.
        log_errors = (compute_crop_errors(phases - targets[:, :4]) + ERROR_FLOOR**2).log()
        log_baseline_errors = (crop_margin(targets[:, 4], LOSS_BORDER).mean((1, 2)) + ERROR_FLOOR**2).log()
        return (log_errors + _EXCESS_ERROR_WEIGHT * (log_errors - log_baseline_errors).relu()).mean()
