"""The recipe of the network that upscales a 2x result to 4x."""

from collections.abc import Hashable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.blind.networks.detail import DetailNetwork
from acutance.core.blind.networks.generator import Generator
from acutance.core.blind.physics.encoding import decode_asinh, encode_asinh
from acutance.core.blind.physics.interpolation import upsample_lanczos_padded
from acutance.core.blind.physics.operators import Operators, downsample_phases
from acutance.core.blind.physics.wiener import WIENER_RADIUS
from acutance.kernels.space import Kernel, build_taps
from acutance.training.conditioning import draw_conditioning, group_by_domain
from acutance.training.crop_recipe import ERROR_FLOOR, CropBlur, compute_crop_errors
from acutance.training.examples import Examples, Sampler, concatenate_rows
from acutance.training.recipe import TrainingContext
from acutance.training.simulator import downsample_batch, expand_first_rows, record_batch_with_filters
from acutance.training.still_recipe import StillRecipe

# A CPU's plates in each chunk and in each step. They are half the size of the other recipes'.
_CHUNK_SIZE = 48
_BATCH_SIZE = 6
# The filters that downsample a scene from 4x to 2x. The last two alias, as a sharp lens on a coarse sensor does.
_DOWNSAMPLING_KERNELS = (
    *[Kernel("bicubic"), Kernel("lanczos")] * 2,
    Kernel("impulse", (0.6, 0.6)),
    Kernel("impulse", (0.9, 0.9)),
)
# The fraction of results that keep their grain, as by default.
_GRAIN_KEPT_FRACTION = 0.75


class DetailRecipe(StillRecipe[DetailNetwork]):
    """The generator's results for scenes downsampled by 4, with and without their grain; log MSE; SOAP."""

    network_class = DetailNetwork
    learning_rate = 0.002
    weight_decay = 0.01
    steps_per_round = 20

    def simulate_chunk(self, context: TrainingContext, rng: np.random.Generator) -> list[Examples]:
        count = _CHUNK_SIZE * self.size_factor
        sampler = Sampler(rng, self.device)
        scenes = self.sample_stills(context, rng, count).ideal
        extra_taps = self.sample_stills(context, rng, count).extra_taps
        ideal_4x, is_hdr = expand_first_rows(sampler.apply_dihedral(scenes)[0].float(), sampler)
        candidate_taps = torch.from_numpy(build_taps(_DOWNSAMPLING_KERNELS)).to(ideal_4x)
        ideal_2x = downsample_batch(ideal_4x, candidate_taps[sampler.draw_integers(len(candidate_taps), count)])
        recordings = record_batch_with_filters(ideal_2x.clamp(min=0), is_hdr, extra_taps, sampler)

        # With estimated kernels, the network would mostly learn to estimate each plate's sharpness a second time.
        conditioning = draw_conditioning(recordings, None, sampler)
        images = map(conditioning.encode_luma, (recordings.plate, recordings.clean, ideal_4x))
        tensors = *images, sampler.draw_mask(count, _GRAIN_KEPT_FRACTION), *conditioning.build_filters()
        generator = self.get_network(context, Generator)
        groups = [_build_rows(generator, group) for group in group_by_domain(conditioning.in_linear_light, tensors)]
        return [Examples(None, concatenate_rows(groups))]

    def get_batch_size(self, key: Hashable) -> int:
        return _BATCH_SIZE

    def build_batch(self, rows: Examples, indices: Tensor, sampler: Sampler) -> Examples:
        return Examples(None, tuple(images[indices] for images in rows.tensors))

    def score_batch(self, network: DetailNetwork, examples: Examples) -> Tensor:
        phases, expected = examples.tensors
        with self.use_bfloat16():
            actual = network(phases)
        return (compute_crop_errors(actual - expected) + ERROR_FLOOR**2).log().mean()


def _build_rows(generator: Generator, group: Examples) -> tuple[Tensor, Tensor]:
    """Return the (n, 4, h, w) phases of the 2x results, and the (n, 16, h, w) detail that they lack."""
    plates, clean, ideal_4x, keeps_grain, *filters = group.tensors
    blur = CropBlur(Operators(*filters))
    in_linear_light = bool(group.key)
    phases, _ = generator(functional.pad(plates, [WIENER_RADIUS] * 4, "reflect"), blur, in_light=in_linear_light)
    # A result's grain is its residual. The target has the true grain, so that the network preserves it.
    predicted = (
        encode_asinh(downsample_phases(blur, decode_asinh(phases)))
        if in_linear_light
        else downsample_phases(blur, phases)
    )
    residual = _upsample((plates - predicted).clamp(-0.1, 0.1))
    result = functional.pixel_shuffle(phases, 2) + residual.where(keeps_grain, 0)
    target = ideal_4x + _upsample(_upsample(plates - clean)).where(keeps_grain, 0)
    return functional.pixel_unshuffle(result, 2), functional.pixel_unshuffle(target - _upsample(result), 4)


def _upsample(images: Tensor) -> Tensor:
    """Upsample (n, 1, h, w) `images` by 2 with Lanczos."""
    return functional.pixel_shuffle(upsample_lanczos_padded(images), 2)
