"""The base of the recipes that run the generator on crops of simulated stills."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.blind.physics.operators import PeriodicBlur, crop_margin
from acutance.core.blind.physics.wiener import DOWNSAMPLING_RADIUS, WIENER_RADIUS
from acutance.core.weights import Network
from acutance.training.examples import Examples, Sampler, crop_rows
from acutance.training.recipe import TrainingContext
from acutance.training.simulator import RecordingBatch, RecordingCounts, draw_recordings
from acutance.training.still_recipe import StillRecipe

# In plate pixels: the border of a crop that padding affects, which the loss ignores.
LOSS_BORDER = 6
# A standard deviation of under two 8-bit code values. Crops with a smaller error have less weight in the loss.
ERROR_FLOOR = 0.007
# The residual is zeroed this many plate pixels from a crop's edge, where the blur lacks context.
_RESIDUAL_BORDER = 2


@dataclass(frozen=True)
class CropBlur(PeriodicBlur):
    """The blur of a batch of crops. Only the first filter has real context, so no stage loses any more margin."""

    def filter(self, images: Tensor, filters: Tensor) -> Tensor:
        if filters is self.operators.downsampling:
            images = functional.pad(images, [DOWNSAMPLING_RADIUS] * 4, "replicate")
        elif filters is self.operators.step:
            images = functional.pad(crop_margin(images, _RESIDUAL_BORDER), [WIENER_RADIUS + _RESIDUAL_BORDER] * 4)
        # A GPU's convolutions are slow with a large filter for each image, above all in the backward pass.
        height, width = (length - filters.shape[-1] + 1 for length in images.shape[-2:])
        size = height + 2 * DOWNSAMPLING_RADIUS, width + 2 * DOWNSAMPLING_RADIUS
        spectrum = (torch.fft.rfft2(images, s=size)[:, None] * torch.fft.rfft2(filters, s=size).conj()).sum(2)
        filtered: Tensor = torch.fft.irfft2(spectrum, s=size)
        return filtered[..., :height, :width]


class CropRecipe[N: Network](StillRecipe[N]):
    """A recipe whose chunks hold encoded plates, the phases of their ideal images, and then other tensors."""

    def draw_plates(
        self, context: TrainingContext, rng: np.random.Generator, cpu_counts: RecordingCounts
    ) -> RecordingBatch:
        """Return uncropped plates without overlays. `cpu_counts` is scaled up on a GPU."""
        counts = cpu_counts.scale(self.size_factor)
        stills = self.sample_stills(context, rng, sum(counts))
        return draw_recordings(stills, Sampler(rng, self.device), counts, self.plate_size, allows_overlays=False)

    def build_batch(self, rows: Examples, indices: Tensor, sampler: Sampler) -> Examples:
        """Return plates with WIENER_RADIUS of context, and ideal crops without. Each is the more detailed of two."""
        plates, ideal, *other_tensors = rows.tensors
        crop_size = self.plate_size // 2
        padded_size = crop_size + 2 * WIENER_RADIUS
        candidates = sampler.draw_integers(plates.shape[-1] - padded_size + 1, 2, len(indices), 2)
        detail = [
            crop_rows(plates, indices, origins, padded_size).diff().abs().mean((1, 2, 3)) for origins in candidates
        ]
        origins = torch.where((detail[0] > detail[1])[:, None], candidates[0], candidates[1])
        plate_crops = crop_rows(plates, indices, origins, padded_size)
        ideal_crops = crop_rows(ideal, indices, origins + WIENER_RADIUS, crop_size)
        return Examples(rows.key, (plate_crops, ideal_crops, *(tensor[indices] for tensor in other_tensors)))


def compute_crop_errors(differences: Tensor) -> Tensor:
    """Return the (n,) mean squares of (n, phases, h, w) `differences`, without LOSS_BORDER."""
    return crop_margin(differences, LOSS_BORDER).square().mean((1, 2, 3))
