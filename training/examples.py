"""Batches of training examples, and random operations on them that stay on their device."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class Examples(NamedTuple):
    """Tensors with a row for each example. `key` is what all rows of a batch must share, such as their size."""

    key: Hashable
    tensors: tuple[Tensor, ...]

    def to(self, device: torch.device) -> Examples:
        return Examples(self.key, tuple(tensor.to(device) for tensor in self.tensors))


def concatenate_rows(batches: Sequence[Sequence[Tensor]]) -> tuple[Tensor, ...]:
    return tuple(map(torch.cat, zip(*batches, strict=True)))


class Sampler:
    """Random tensors made on `device`, since a copy from the host would wait for the GPU. `rng` seeds them."""

    def __init__(self, rng: np.random.Generator, device: torch.device) -> None:
        self.device = device
        self._generator = torch.Generator(device).manual_seed(int(rng.integers(2**62)))

    def draw_uniform(self, count: int, low: float = 0.0, high: float = 1.0) -> Tensor:
        """Return (count, 1, 1, 1) values, which broadcast over a batch of images."""
        return torch.empty(count, 1, 1, 1, device=self.device).uniform_(low, high, generator=self._generator)

    def draw_mask(self, count: int, probability: float | Tensor) -> Tensor:
        """Return (count, 1, 1, 1) booleans."""
        return self.draw_uniform(count) < probability

    def draw_normal(self, *shape: int) -> Tensor:
        return torch.randn(shape, device=self.device, generator=self._generator)

    def draw_log_normal(self, count: int, deviation: float) -> Tensor:
        """Return (count, 1, 1, 1) factors whose logs have the standard deviation `deviation`."""
        return (self.draw_normal(count, 1, 1, 1) * deviation).exp()

    def draw_integers(self, limit: int, *shape: int) -> Tensor:
        return torch.randint(limit, shape, device=self.device, generator=self._generator)

    def apply_dihedral(self, *tensors: Tensor) -> list[Tensor]:
        """Flip and transpose each row's last two axes at random, identically in all `tensors`."""
        results = list(tensors)
        for axis in -1, -2, None:
            mask = self.draw_mask(len(tensors[0]), 0.5)
            results = [
                torch.where(mask.view(-1, *[1] * (tensor.dim() - 1)), flip_or_transpose(tensor, axis), tensor)
                for tensor in results
            ]
        return [tensor.contiguous() for tensor in results]


def flip_or_transpose(images: Tensor, axis: int | None) -> Tensor:
    """Flip `images` along `axis`, or transpose their last two axes if it is None."""
    return images.mT if axis is None else images.flip(axis)


def crop_rows(images: Tensor, indices: Tensor, origins: Tensor, size: int) -> Tensor:
    """Return (n, channels, size, size) crops of `images[indices]`, at (n, 2) `origins` given as row and column."""
    return images.unfold(2, size, 1).unfold(3, size, 1)[indices, :, origins[:, 0], origins[:, 1]]
