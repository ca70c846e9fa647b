"""Upsampling by 2 with separable interpolation filters, which know nothing of the plate's kernel."""

from functools import cache

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from acutance.core.blind.physics.operators import correlate
from acutance.kernels.filters import evaluate_lanczos

# In plate pixels.
LANCZOS_RADIUS = 3


def upsample_separably(plates: Tensor, phase_taps: ArrayLike) -> Tensor:
    """Return the 2x phases of (n, 1, h, w) `plates`, cropped by the filter's radius on every edge.

    `phase_taps` is (2, size): a 1D filter for each of the two phases along an axis.
    """
    filters = _get_separable_filters(tuple(map(tuple, np.asarray(phase_taps).tolist())), plates.device, plates.dtype)
    return correlate(plates, filters.expand(len(plates), -1, -1, -1, -1))


@cache
@torch.inference_mode(mode=False)
def _get_separable_filters(taps: tuple[tuple[float, ...], ...], device: torch.device, dtype: torch.dtype) -> Tensor:
    """Return the (1, 4, 1, size, size) filters for `taps`, cached so that a GPU receives them only once."""
    products = np.einsum("ay,bx->abyx", taps, taps)
    return torch.tensor(products.reshape(1, 4, 1, *products.shape[2:]), dtype=dtype, device=device)


def upsample_lanczos(plates: Tensor) -> Tensor:
    """Return the phases of a Lanczos upsampling of (n, 1, h, w) `plates`, cropped by LANCZOS_RADIUS on every edge."""
    # An output pixel lies a quarter of a plate pixel from the nearest input pixel.
    taps = evaluate_lanczos(np.arange(-LANCZOS_RADIUS, LANCZOS_RADIUS + 1) - np.array([[-0.25], [0.25]]))
    return upsample_separably(plates, taps / taps.sum(1, keepdims=True))


def upsample_lanczos_padded(plates: Tensor) -> Tensor:
    """Return the (n, 4, h, w) phases of a Lanczos upsampling of (n, 1, h, w) `plates`, replicating their edges."""
    return upsample_lanczos(functional.pad(plates, [LANCZOS_RADIUS] * 4, "replicate"))
