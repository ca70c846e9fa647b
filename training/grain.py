"""Simulated grain and sensor noise, for one image on a CPU and for a batch on any device."""

import math

import numpy as np
import torch
from torch import Tensor

from acutance.core.arrays.array_types import Pixels
from acutance.training.distributions import draw_log_uniform
from acutance.training.examples import Sampler

# Standard deviations, in encoded values. Heavy grain is at least the third, which hides blur.
_MIN_DEVIATION = 0.001
_MAX_DEVIATION = 0.04
_MIN_HEAVY_DEVIATION = 0.01
# The fractions of filtered plates that get grain, and that get heavy grain.
_GRAINY_FRACTION = 0.32
_HEAVY_FRACTION = 0.1
_MONOCHROME_FRACTION = 0.3
# Film grain is coarser than a pixel: this fraction of grain gains its adjacent pixels, with a weight in this range.
_COARSE_FRACTION = 0.3
_ADJACENT_WEIGHT_RANGE = 0.1, 0.4
# Read noise is uniform in scene-linear values, and so strongest in encoded shadows. Film grain is stronger in the
# highlights. This fraction of grain follows a power of the brightness, with an exponent in this range.
_MODULATED_FRACTION = 0.5
_EXPONENT_RANGE = -0.8, 0.6
# The modulation is `((abs(value) + offset) / pivot) ** exponent`.
_MODULATION_OFFSET = 0.1
_MODULATION_PIVOT = 0.55


def draw_grain(image: Pixels, rng: np.random.Generator, min_deviation: float = _MIN_DEVIATION) -> Pixels:
    """Return noise to add to (h, w, channels) `image`: monochrome or not, fine or coarse, uniform or modulated."""
    shape = (*image.shape[:2], 1 if rng.random() < _MONOCHROME_FRACTION else 3)
    noise = rng.standard_normal(shape, np.float32) * np.float32(draw_log_uniform(rng, min_deviation, _MAX_DEVIATION))
    if rng.random() < _COARSE_FRACTION:
        weight = np.float32(rng.uniform(*_ADJACENT_WEIGHT_RANGE))
        for axis in 0, 1:
            noise = noise + weight * (np.roll(noise, 1, axis) + np.roll(noise, -1, axis))
    if rng.random() < _MODULATED_FRACTION:
        exponent = np.float32(rng.uniform(*_EXPONENT_RANGE))
        noise = noise * ((np.abs(image) + _MODULATION_OFFSET) / _MODULATION_PIVOT) ** exponent
    return noise


def add_random_grain(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Return (h, w, 3) `image`, with grain in _GRAINY_FRACTION of calls."""
    choice = rng.random()
    if choice >= _GRAINY_FRACTION:
        return image
    return image + draw_grain(image, rng, _MIN_HEAVY_DEVIATION if choice < _HEAVY_FRACTION else _MIN_DEVIATION)


def add_random_grain_to_batch(images: Tensor, sampler: Sampler) -> Tensor:
    """Apply `add_random_grain` to each of (n, 3, h, w) `images`, with no branch that would wait for the device."""
    count = len(images)
    choice = sampler.draw_uniform(count)
    noise = sampler.draw_normal(*images.shape)
    noise = torch.where(sampler.draw_mask(count, _MONOCHROME_FRACTION), noise[:, :1], noise)
    log_min = torch.where(choice < _HEAVY_FRACTION, math.log(_MIN_HEAVY_DEVIATION), math.log(_MIN_DEVIATION))
    deviation = (log_min + sampler.draw_uniform(count) * (math.log(_MAX_DEVIATION) - log_min)).exp()
    noise = noise * deviation.where(choice < _GRAINY_FRACTION, 0)
    weight = sampler.draw_uniform(count, *_ADJACENT_WEIGHT_RANGE).where(sampler.draw_mask(count, _COARSE_FRACTION), 0)
    for axis in -2, -1:
        noise = noise + weight * (noise.roll(1, axis) + noise.roll(-1, axis))
    exponent = sampler.draw_uniform(count, *_EXPONENT_RANGE).where(sampler.draw_mask(count, _MODULATED_FRACTION), 0)
    grainy: Tensor = images + noise * ((images.abs() + _MODULATION_OFFSET) / _MODULATION_PIVOT) ** exponent
    return grainy
