"""Applying and inverting a blur that is too wide for `Operators`, by FFT. Images are periodic, so callers pad them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from acutance.kernels.space import Taps


@dataclass(frozen=True)
class WideBlur:
    """A symmetric blur's real `response` over the half spectrum of an image, and its `wiener_gain`."""

    response: Tensor
    wiener_gain: Tensor

    @classmethod
    def build(cls, weights: Taps, shape: tuple[int, ...], regularisation: float) -> Self:
        """Return the blur K by the centred, square `weights`, for images of `shape`, (..., h, w).

        Its inverse is `K / (K² + regularisation)`.
        """
        offsets = np.arange(len(weights)) - (len(weights) - 1) / 2
        frequencies = np.fft.fftfreq(shape[-2]), np.fft.rfftfreq(shape[-1])
        rows, columns = (2 * np.pi * np.outer(frequency, offsets) for frequency in frequencies)
        values = np.cos(rows) @ weights @ np.cos(columns).T - np.sin(rows) @ weights @ np.sin(columns).T
        response = torch.from_numpy(values).float()
        return cls(response, response / (response.square() + regularisation))

    def apply(self, images: Tensor) -> Tensor:
        """Blur (..., h, w) `images`."""
        return _apply_gain(images, self.response)

    def invert(self, images: Tensor) -> Tensor:
        """Apply the Wiener filter to (..., h, w) `images`."""
        return _apply_gain(images, self.wiener_gain)


def _apply_gain(images: Tensor, gain: Tensor) -> Tensor:
    filtered: Tensor = torch.fft.irfft2(torch.fft.rfft2(images).mul_(gain), images.shape[-2:])
    return filtered
