"""The recipe of the network that repairs a codec's artefacts."""

import numpy as np
import torch
from torch import Tensor

from acutance.core.blind.compression.network import CodecRepairNetwork, compute_box_mean, to_luma_and_differences
from acutance.training.compressed_clips import (
    PLATE_SIZE,
    CompressedClipRecipe,
    CompressedExamples,
    draw_compressed_examples,
)
from acutance.training.examples import Examples, Sampler, crop_rows
from acutance.training.recipe import TrainingContext

# By device type: a crop's size in pixels, and the number of crops in a step, each from another clip.
_CROP_SIZES = {"cpu": 48, "cuda": 96}
_BATCH_SIZES = {"cpu": 10, "cuda": 48}
# The fractions of crops that have no neighbours, as in a still, and that lack some, as with fewer `neighbours`.
_STILL_FRACTION = 0.12
_FEWER_NEIGHBOURS_FRACTION = 0.15
# The standard deviation of the log of the detector's error.
_LEVEL_ERROR = 0.3
# Upscale amplifies fine detail, so the error in that band is counted this many more times.
_DETAIL_WEIGHT = 1.0
_CHROMA_WEIGHT = 0.3
# As a standard deviation. Crops with a smaller error have less weight in the loss.
_ERROR_FLOOR = 0.008


class CodecRepairRecipe(CompressedClipRecipe[CodecRepairNetwork]):
    """Crops of moving shots after H.264, H.265, MPEG-2, DV and JPEG; log MSE of luma and of chroma; SOAP."""

    network_class = CodecRepairNetwork

    def draw_examples(self, rng: np.random.Generator) -> Examples:
        return Examples(None, tuple(draw_compressed_examples(self.scenes, rng)))

    def sample_batch(self, context: TrainingContext, rng: np.random.Generator) -> Examples:
        count = _BATCH_SIZES[self.device.type]
        rows = CompressedExamples(*context.bank.sample(rng, count).tensors)
        sampler = Sampler(rng, self.device)
        size = _CROP_SIZES[self.device.type]
        rows_per_clip = len(rows.frames) // count
        indices = torch.arange(count, device=self.device) * rows_per_clip + sampler.draw_integers(rows_per_clip, count)
        # A codec's blocks start on even pixels, unless the plate was cropped afterwards.
        origins = 2 * sampler.draw_integers((PLATE_SIZE - size) // 2, count, 2)
        origins += sampler.draw_mask(2 * count, 0.05).view(count, 2)
        frames, clean = sampler.apply_dihedral(
            *(crop_rows(images, indices, origins, size).float() for images in (rows.frames.flatten(1, 2), rows.clean))
        )
        choice = sampler.draw_uniform(count).view(count, 1)
        radius = torch.where(choice > 1 - _FEWER_NEIGHBOURS_FRACTION, 1 + sampler.draw_integers(2, count, 1), 3)
        distances = rows.distances[indices].float()
        distances = distances * ((choice > _STILL_FRACTION) & (distances <= radius))
        levels = rows.levels[indices] * sampler.draw_log_normal(count, _LEVEL_ERROR).view(count)
        return Examples(None, (frames.unflatten(1, (-1, 3)), distances, levels, clean))

    def score_batch(self, network: CodecRepairNetwork, examples: Examples) -> Tensor:
        frames, distances, levels, clean = examples.tensors
        errors = to_luma_and_differences(frames[:, 0] + network(frames, distances, levels) - clean)
        luma = errors[:, :1]
        luma_errors = luma.square() + _DETAIL_WEIGHT * (luma - compute_box_mean(luma, 3)).square()
        luma_loss, chroma_loss = (
            (squares.mean((1, 2, 3)) + _ERROR_FLOOR**2).log().mean()
            for squares in (luma_errors, errors[:, 1:].square())
        )
        return luma_loss + _CHROMA_WEIGHT * chroma_loss
