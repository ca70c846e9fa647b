"""The recipe of the network that fuses neighbouring frames."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.blind.physics.operators import Operators, PeriodicBlur, compute_response, crop_margin
from acutance.core.blind.temporal.filters import DenseFilters
from acutance.core.blind.temporal.fusion import Fusion, compare_with_blurred
from acutance.core.blind.temporal.gather import NeighbourSamples
from acutance.core.blind.temporal.residuals import Comparison
from acutance.training.aligned_shots import ERROR_FLOOR, FRAME_COUNT, AlignedShot, draw_aligned_shot
from acutance.training.examples import Examples, concatenate_rows, flip_or_transpose
from acutance.training.recipe import BankedRecipe, TrainingContext
from acutance.training.scenes import SceneSource

# In plate pixels.
_CROP_SIZE = 52
_CROPS_PER_BATCH = 4
_NEIGHBOUR_COUNTS = (1, 2, 2, 3, 4, 4, 4, 5, 6, 6, 6, 8)
# Simulating a shot takes as long as two steps, so a CPU adds one to a pool of the latest only every few steps. The pool
# holds uncropped shots, unlike a bank, so that each step crops them anew.
_STEPS_PER_SHOT = 6
_POOL_SIZE = 600
# One shot in this many is blurred in linear light.
_LINEAR_LIGHT_INTERVAL = 7


class NeighboursRecipe(BankedRecipe[Fusion]):
    """104-pixel crops of layered stills in motion, with 1 to 8 neighbours; log MSE; SOAP."""

    network_class = Fusion
    draws_per_step = 8

    def __init__(self, directories: Sequence[Path], device: torch.device, weights: Path | None) -> None:
        super().__init__(directories, device, weights)
        self._get_pooled_shot = lru_cache(2 * _POOL_SIZE)(self._generate_pooled_shot)

    @cached_property
    def scenes(self) -> SceneSource:
        return SceneSource(self.directories)

    def load_sources(self) -> None:
        # A draw also loads the networks and compiles the numba functions.
        self.draw_examples(np.random.default_rng(0))

    def compute_loss(self, network: Fusion, rng: np.random.Generator) -> Tensor:
        # The pool depends only on the run's seed and step, so a resumed run reproduces it.
        seed, step = cast(Sequence[int], cast(np.random.SeedSequence, rng.bit_generator.seed_seq).entropy)
        end_index = step // _STEPS_PER_SHOT + _LINEAR_LIGHT_INTERVAL
        in_linear_light = rng.random() < 1 / _LINEAR_LIGHT_INTERVAL
        pool = range(max(end_index - _POOL_SIZE, 0), end_index)
        candidates = [index for index in pool if _is_in_linear_light(index) == in_linear_light]
        shots = [self._get_pooled_shot(seed, int(index)) for index in rng.choice(candidates, _CROPS_PER_BATCH)]
        return self.score_batch(network, _crop_shots(shots, rng).to(self.device))

    def draw_examples(self, rng: np.random.Generator) -> Examples:
        in_linear_light = bool(rng.random() < 1 / _LINEAR_LIGHT_INTERVAL)
        shot = draw_aligned_shot(self.scenes, rng, self.weights, in_linear_light=in_linear_light)
        crops = [_crop_shots([shot], rng, pads_frames=True).tensors for _ in range(_CROPS_PER_BATCH)]
        return Examples(in_linear_light, concatenate_rows(crops))

    def sample_batch(self, context: TrainingContext, rng: np.random.Generator) -> Examples:
        examples = super().sample_batch(context, rng)
        for axis in -1, -2, None:
            if rng.random() < 0.5:
                examples = transform_examples(examples, axis)
        return examples

    def score_batch(self, network: Fusion, examples: Examples) -> Tensor:
        images, noise, downsampling_filters, descriptor, *comparison = examples.tensors
        # The network uses neither Wiener filter.
        no_filters = downsampling_filters[:, :0]
        blur = PeriodicBlur(Operators(downsampling_filters, no_filters, no_filters, descriptor))
        target, single_frame, blurred = images.chunk(3, 1)
        filters = DenseFilters.build(downsampling_filters, noise)
        with self.use_bfloat16():
            fused = network(
                single_frame, blurred, Comparison(*comparison), blur=blur, filters=filters, in_light=examples.key
            )
        fused_error, single_frame_error = (
            crop_margin(result - target, 3).square().mean((1, 2, 3)) + ERROR_FLOOR**2
            for result in (fused, single_frame)
        )
        loss: Tensor = (fused_error / single_frame_error).log().mean() / 10
        return loss

    def _generate_pooled_shot(self, seed: int, index: int) -> AlignedShot:
        rng = np.random.default_rng([seed, index, 1])
        return draw_aligned_shot(self.scenes, rng, self.weights, in_linear_light=_is_in_linear_light(index))


def transform_examples(examples: Examples, axis: int | None) -> Examples:
    """Return `examples` as they would be if their shots were flipped along `axis`, or transposed if that is None."""

    def transform_phases(phases: Tensor, shift: int = 0) -> Tensor:
        images = flip_or_transpose(functional.pixel_shuffle(phases, 2), axis)
        return functional.pixel_unshuffle(images.roll(shift, axis) if shift and axis else images, 2)

    images, noise, downsampling_filters, descriptor, *maps = examples.tensors
    comparison = Comparison(*(flip_or_transpose(tensor, axis) for tensor in maps))
    x, y = comparison.offsets.unbind(2)
    offsets = (y, x) if axis is None else (-x, y) if axis == -1 else (x, -y)
    comparison = comparison._replace(offsets=torch.stack(offsets, 2))
    downsampling_filters = transform_phases(downsampling_filters)
    response = compute_response(crop_margin(functional.pixel_shuffle(downsampling_filters[:, 0], 2)[:, 0], 1))
    descriptor = torch.cat([response, descriptor[:, response.shape[1] :]], 1)
    # The blurred image is sampled half a pixel after each pixel's centre, and a flip would make that half before.
    images = torch.cat([transform_phases(images[:, :8]), transform_phases(images[:, 8:], shift=-1)], 1)
    return Examples(examples.key, (images, noise, downsampling_filters, descriptor, *comparison))


def _is_in_linear_light(pool_index: int) -> bool:
    return (pool_index + 1) % _LINEAR_LIGHT_INTERVAL == 0


def _crop_shots(shots: list[AlignedShot], rng: np.random.Generator, *, pads_frames: bool = False) -> Examples:
    """Return a crop of each of `shots`, which share a blur domain, compared with a random number of neighbours.

    `pads_frames` appends invisible frames up to FRAME_COUNT, so that batches can be concatenated.
    """
    in_linear_light = shots[0].in_linear_light
    neighbour_count = int(rng.choice(_NEIGHBOUR_COUNTS))
    images, frames = map(torch.stack, zip(*(_draw_crop(shot, neighbour_count, rng) for shot in shots), strict=True))
    # A crop's outermost samples cannot be predicted from within it.
    visibility = functional.pad(crop_margin(frames[:, :, 3], 1), [1] * 4)
    samples = NeighbourSamples(frames[:, :, 0], frames[:, :, 1:3], visibility)
    comparison = compare_with_blurred(images.chunk(3, 1)[2], samples, in_light=in_linear_light)
    if pads_frames:

        def pad_frames(maps: Tensor) -> Tensor:
            return functional.pad(maps, [0, 0] * (maps.dim() - 2) + [0, FRAME_COUNT - 1 - neighbour_count])

        comparison = comparison._replace(
            residuals=pad_frames(comparison.residuals),
            offsets=pad_frames(comparison.offsets),
            cues=pad_frames(comparison.cues),
            validity=pad_frames(comparison.validity),
        )
    conditioning = concatenate_rows(
        [(shot.noise, shot.operators.downsampling, shot.operators.descriptor) for shot in shots]
    )
    return Examples(in_linear_light, (images, *conditioning, *comparison))


def _draw_crop(shot: AlignedShot, neighbour_count: int, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Return the images and frames of the more detailed of two crops, with the nearest neighbours or random ones."""
    origins = rng.integers(shot.images.shape[-1] - _CROP_SIZE + 1, size=(2, 2))
    candidates = [np.s_[..., top : top + _CROP_SIZE, left : left + _CROP_SIZE] for top, left in origins]
    crop = max(candidates, key=lambda candidate: float(shot.images[0][candidate].diff().abs().mean()))
    neighbour_indices = np.arange(1, FRAME_COUNT)
    if rng.random() >= 0.5:
        neighbour_indices = rng.permutation(neighbour_indices)
    return shot.images[crop], shot.frames[crop][[0, *neighbour_indices[:neighbour_count].tolist()]]
