"""A kernel's filters on the full 2x grid. One frame samples a quarter of that grid, and a moving shot all of it."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.blind.physics.wiener import DOWNSAMPLING_RADIUS

# In plate pixels.
DEBLURRING_RADIUS = 4
# In 2x pixels: large enough that no filter wraps around.
_FFT_SIZE = 48
# A frequency is restored by half where the kernel's squared response is this, plus this much per unit of noise.
_MIN_DAMPING = 0.02
_DAMPING_PER_NOISE = 6.0


@dataclass(frozen=True)
class DenseFilters:
    """Filters for n kernels from four phases to four, each (n, 4, 4, size, size).

    With K the kernel's response and S the spline's, `blurring` is K / S: `sample_phases` of its output is what a camera
    would record at any position. `deblurring` is K* / (S (|K|² + damping)), which maps splatted errors to an image.
    """

    blurring: Tensor
    deblurring: Tensor

    @classmethod
    def build(cls, downsampling: Tensor, noise: Tensor) -> Self:
        """Build the filters from the `downsampling` filters of `Operators`, and (n,) `noise` in encoded units."""
        taps = functional.pixel_shuffle(downsampling[:, 0], 2)[:, 0]
        response = torch.fft.fft2(taps, s=(_FFT_SIZE, _FFT_SIZE))
        spline = 0.75 + 0.25 * torch.cos(2 * math.pi * torch.fft.fftfreq(_FFT_SIZE, device=taps.device))
        damping = _MIN_DAMPING + _DAMPING_PER_NOISE * noise[:, None, None]
        blurring = response / torch.outer(spline, spline)
        deblurring = blurring / (response.abs().square() + damping)
        positions = torch.arange(_FFT_SIZE, device=taps.device) - (2 * DOWNSAMPLING_RADIUS + 0.5)
        window = (1 - (positions / (2 * DEBLURRING_RADIUS)) ** 4).clamp(min=0)
        deblurring_taps = torch.fft.ifft2(deblurring).real * torch.outer(window, window)
        return cls(
            _build_polyphase_filters(torch.fft.ifft2(blurring).real, DOWNSAMPLING_RADIUS, direction=1),
            _build_polyphase_filters(deblurring_taps, DEBLURRING_RADIUS, direction=-1),
        )


def _build_polyphase_filters(taps: Tensor, radius: int, direction: int) -> Tensor:
    """Return normalised filters for (n, _FFT_SIZE, _FFT_SIZE) `taps`. `direction` is 1 to correlate, -1 to convolve."""
    offsets = torch.arange(-2 * radius, 2 * radius + 2, device=taps.device)
    indices = [(direction * (offsets - phase) + 2 * DOWNSAMPLING_RADIUS) % _FFT_SIZE for phase in (0, 1)]
    shifted = torch.stack([taps[:, rows[:, None], columns] for rows in indices for columns in indices], 1)
    shifted = shifted / shifted.sum((2, 3), keepdim=True)
    return functional.pixel_unshuffle(shifted[:, :, None], 2)
