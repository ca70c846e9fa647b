"""Estimating colour noise by averaging over neighbouring frames. The fusion network processes only luma."""

import torch
from torch import Tensor

from acutance.core.arrays.luma import from_differences
from acutance.core.blind.temporal.gather import NeighbourSamples
from acutance.core.compiled.neighbourhood import compute_local_mean

# In plate pixels: the margin that `estimate_colour_noise` needs.
COLOUR_NOISE_RADIUS = 1
# The power of two frames' colour difference, over the variance of luma's noise. A neighbour's weight falls to 0 over
# this range. Noise that is independent in each channel gives 3 on average, and far more is a change in the scene.
_SCENE_CHANGE_RANGE = (4.0, 10.0)


def estimate_colour_noise(red: NeighbourSamples, blue: NeighbourSamples, deviation: Tensor) -> Tensor:
    """Return a plate's (1, 3, h, w) encoded chroma minus its mean over the frames that match it.

    `red` and `blue` are samples of those channels minus luma, and `deviation` is the (1, 1, h, w) noise in luma.
    """
    differences = from_differences(*(samples.values[:, :1] - samples.values[:, 1:] for samples in (red, blue)))
    power = compute_local_mean(differences.square().mean(1), COLOUR_NOISE_RADIUS) / deviation.square()
    low, high = _SCENE_CHANGE_RANGE
    weights = ((high - power) / (high - low)).clamp(0, 1) * red.validity[:, 1:]
    return torch.sum(differences * weights[:, None], 2) / (1 + weights.sum(1, keepdim=True))
