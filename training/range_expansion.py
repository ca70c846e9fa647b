"""Inverse tone mapping, which gives display-encoded images a random scene-linear range."""

import math

import numpy as np
import torch
from torch import Tensor

from acutance.core.arrays.array_types import Pixels
from acutance.core.blind.physics.encoding import MIDDLE_GREY
from acutance.training.examples import Sampler

# The gain that an expanded image gets before it is sRGB-encoded for a simulated camera.
ENCODING_GAIN = 0.4


def expand_batch_range(images: Tensor, sampler: Sampler) -> Tensor:
    """Return scene-linear versions of (n, channels, h, w) `images`, with random gamma, exposure and highlight gain."""
    count = len(images)
    image_axes = 1, 2, 3
    linear = images.clamp(0, 1) ** sampler.draw_uniform(count, 1.8, 3) * images.clamp(min=1) ** 2.2
    sorted_values = images[..., ::4, ::4].flatten(1).sort(1).values
    knee_indices = (sampler.draw_uniform(count, 0.85, 0.998).view(-1, 1) * sorted_values.shape[1]).long()
    peak = images.amax(image_axes, keepdim=True)
    knee = torch.minimum(sorted_values.gather(1, knee_indices).view(-1, 1, 1, 1), peak - 0.03)
    log_peak_gain = sampler.draw_uniform(count, 0, math.log(200)).where(sampler.draw_mask(count, 0.6), 0)
    linear = linear * (log_peak_gain * ((images - knee) / (peak - knee)).clamp(0, 1)).exp()
    offset = 1e-3 * linear.mean(image_axes, keepdim=True)
    log_average = (linear + offset + 1e-9).log().mean(image_axes, keepdim=True).exp()
    exposed: Tensor = linear * (MIDDLE_GREY * sampler.draw_log_normal(count, 1.1) / log_average)
    return exposed


def expand_image_range(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Apply `expand_batch_range` to one (h, w, channels) `image`."""
    batch = torch.from_numpy(image).permute(2, 0, 1)[None]
    return expand_batch_range(batch, Sampler(rng, batch.device))[0].permute(1, 2, 0).numpy()
