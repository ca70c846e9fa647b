"""The kernel discriminator's recipe."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.blind.networks.discriminator import Discriminator
from acutance.core.blind.networks.estimator import Estimator
from acutance.core.blind.networks.generator import Generator
from acutance.core.blind.physics.operators import Operators
from acutance.training.conditioning import draw_conditioning, group_by_domain
from acutance.training.crop_recipe import ERROR_FLOOR, CropBlur, CropRecipe, compute_crop_errors
from acutance.training.examples import Examples, Sampler
from acutance.training.recipe import TrainingContext
from acutance.training.simulator import RecordingCounts

# On a CPU.
_CHUNK_COUNTS = RecordingCounts(filtered=8, stored=4)
# The fraction of plates that get a worse kernel than the estimator's, as when a scene biases it. With more, the
# discriminator learns to override the estimator, which sees far more of an image.
_PERTURBED_FRACTION = 0.08


class DiscriminatorRecipe(CropRecipe[Discriminator]):
    """The generator's crops, with the estimator's kernels; a frozen generator and estimator; log MSE; SOAP."""

    network_class = Discriminator
    steps_per_round = 6
    _generator: Generator

    def simulate_chunk(self, context: TrainingContext, rng: np.random.Generator) -> list[Examples]:
        self._generator = self.get_network(context, Generator)
        sampler = Sampler(rng, self.device)
        recordings = self.draw_plates(context, rng, _CHUNK_COUNTS)
        estimator = self.get_network(context, Estimator)
        candidate = draw_conditioning(recordings, estimator, sampler, is_always_estimated=True)
        # The generator compensates for the estimator's biases in an uncertain kernel, and the true one has none.
        ground_truth = candidate._replace(taps=recordings.taps, uncertainty=torch.zeros_like(candidate.uncertainty))
        count = len(recordings.taps)
        weight = sampler.draw_uniform(count).where(sampler.draw_mask(count, _PERTURBED_FRACTION), 0)
        candidate = candidate._replace(taps=candidate.taps.lerp(ground_truth.taps.roll(1, 0), weight[:, 0]))
        plates = candidate.encode_luma(recordings.plate)
        ideal = functional.pixel_unshuffle(candidate.encode_luma(recordings.ideal), 2)
        tensors = plates, ideal, *candidate.build_filters(), *ground_truth.build_filters()
        return group_by_domain(candidate.in_linear_light, tensors)

    def score_batch(self, network: Discriminator, examples: Examples) -> Tensor:
        plates, ideal, *filters = examples.tensors
        candidate_blur = CropBlur(Operators(*filters[:4]))
        true_blur = CropBlur(Operators(*filters[4:]))
        with self.use_bfloat16():
            with torch.no_grad():
                true_result, _ = self._generator(plates, true_blur, in_light=examples.key)
            correction, candidate_result = network(self._generator, plates, candidate_blur, in_light=examples.key)
        errors = compute_crop_errors(correction - (true_result - candidate_result))
        irreducible_errors = compute_crop_errors(true_result - ideal)
        # An error is weighted as it would affect the image's PSNR.
        return (errors / (irreducible_errors + ERROR_FLOOR**2)).log1p().mean()
