"""The spectra of square patches, in which screens and their beats are peaks."""

import torch
from torch import Tensor


def make_hann_window(size: int, device: torch.device | None = None) -> Tensor:
    """Return a (`size`, `size`) taper, without which a patch's edges would cause spectral leakage."""
    taper = torch.hann_window(size, device=device)
    return torch.outer(taper, taper)


def compute_amplitudes(patches: Tensor) -> Tensor:
    """Return the (..., size, size / 2) half spectra of (..., size, size) `patches`, with DC at (size / 2, 0)."""
    tapered = (patches - patches.mean((-2, -1), keepdim=True)) * make_hann_window(patches.shape[-1], patches.device)
    spectra: Tensor = torch.fft.fftshift(torch.fft.rfft2(tapered, norm="forward").abs(), -2)
    return spectra[..., :-1]


def compute_radial_frequencies(size: int) -> Tensor:
    """Return the frequency of each bin of `compute_amplitudes` for patches of `size`, in cycles per patch."""
    return torch.hypot(torch.arange(size)[:, None] - size / 2, torch.arange(size / 2))
