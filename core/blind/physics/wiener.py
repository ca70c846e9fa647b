"""The linear part of the method: downsampling through a kernel, and the optimal short filters that invert it.

A 2x image is stored as four phases at the plate's resolution, in `pixel_unshuffle` order.
"""

from functools import cache

import torch
from torch import Tensor
from torch.nn import functional

from acutance.kernels.space import SIZE

# Both radii are in plate pixels. A longer Wiener filter is closer to the ideal one, but costs time and margin.
WIENER_RADIUS = 5
DOWNSAMPLING_RADIUS = SIZE // 4
# In 2x pixels: the size of the FFT that gives the correlations. It must exceed the filter's span plus the kernel's.
_FFT_SIZE = 64


def build_downsampling_filters(taps: Tensor) -> Tensor:
    """Convert (n, SIZE, SIZE) `taps` to (n, 1, 4, size, size) filters from the four phases to the plate."""
    return functional.pixel_unshuffle(functional.pad(taps, (1, 1, 1, 1))[:, None], 2)[:, None]


def build_wiener_filters(taps: Tensor, noise: Tensor, power: Tensor, slope: float) -> Tensor:
    """Return the (n, 4, 1, size, size) filters from the plate to the four phases that minimise the expected error.

    The image spectrum is assumed to be `power / (|f|² + 1e-4)^slope`, f in cycles per 2x pixel, and the noise to be
    white with standard deviation `noise`. Solving the normal equations on a finite support, instead of dividing
    spectra, makes every output pixel depend on a known neighbourhood, so tiles agree exactly. Each phase's filter is
    constrained to sum to one, which preserves flat areas.
    """
    squared_frequency, pair_lags, phase_lags = _get_lag_tables(taps.device)
    spectrum = power.double()[:, None, None] / (squared_frequency + 1e-4) ** slope
    transfer = torch.fft.rfft2(taps.double(), s=(_FFT_SIZE, _FFT_SIZE))
    cross_spectrum = spectrum * transfer.conj()
    autocorrelation = torch.fft.irfft2(cross_spectrum * transfer).flatten(1)[:, pair_lags]
    cross_correlation = torch.fft.irfft2(cross_spectrum).flatten(1)[:, phase_lags]
    autocorrelation = autocorrelation + torch.diag_embed(noise.double()[:, None].expand(-1, len(pair_lags)) ** 2)

    targets = functional.pad(cross_correlation, (0, 1), value=1.0)
    # Unlike `cholesky_solve`, triangular solves are batched on a GPU.
    lower = torch.linalg.cholesky(autocorrelation)
    forward = torch.linalg.solve_triangular(lower, targets, upper=False)
    unconstrained, constraint = torch.linalg.solve_triangular(lower.mT, forward, upper=True).split(4, dim=2)
    weights = unconstrained + constraint * (1 - unconstrained.sum(1, keepdim=True)) / constraint.sum(1, keepdim=True)
    size = 2 * WIENER_RADIUS + 1
    filters: Tensor = weights.mT.reshape(-1, 4, 1, size, size).float()
    return filters


@cache
@torch.inference_mode(mode=False)
def _get_lag_tables(device: torch.device) -> tuple[Tensor, Tensor, Tensor]:
    """Return the squared frequencies of a half spectrum, and two index tables into a flattened correlation.

    The first table, (size², size²), has the lag between each pair of the filter's plate pixels. The second, (size², 4),
    has the lag between each of those pixels and each phase.
    """
    frequency_y = torch.fft.fftfreq(_FFT_SIZE).double()[:, None]
    frequency_x = torch.fft.rfftfreq(_FFT_SIZE).double()
    offsets = 2 * torch.arange(-WIENER_RADIUS, WIENER_RADIUS + 1)
    support = torch.cartesian_prod(offsets, offsets)[:, None]
    phases = torch.cartesian_prod(torch.arange(2), torch.arange(2))

    def to_flat_index(lag: Tensor) -> Tensor:
        return (lag[..., 0] % _FFT_SIZE * _FFT_SIZE + lag[..., 1] % _FFT_SIZE).to(device)

    return (
        (frequency_y**2 + frequency_x**2).to(device),
        to_flat_index(support - support[:, 0]),
        to_flat_index(support - (SIZE // 2 - 1) - phases),
    )
