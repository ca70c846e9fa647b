"""Upscaling scans of print, with or without their dots."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.compiled.neighbourhood import compute_local_max, compute_local_min
from acutance.core.halftone.networks import Descreener, ScanNetwork
from acutance.core.halftone.tiling import Indices, average_over_rotation, upscale_in_tiles


def upscale_scan(network: ScanNetwork, planes: Pixels, measurements: Tensor | None = None) -> Pixels:
    """Upscale the (channels, h, w) scan `planes` by 2: grey, RGB, or the transmittance of four inks.

    `measurements` is from `measure_scan`, for the network that keeps the dots.
    """
    channel_count = len(planes)
    if channel_count == 4:
        return np.concatenate([upscale_scan(network, group, measurements) for group in (planes[:3], planes[3:])])

    def gather_inputs(rows: Indices, columns: Indices) -> Pixels:
        return planes.take(rows, 1).take(columns, 2).repeat(3 // channel_count, 0)

    def upscale_tile(scans: Tensor) -> Tensor:
        # The descreener is small enough to run twice, and its errors are conspicuous in flat tints.
        result = (
            average_over_rotation(network, scans) if isinstance(network, Descreener) else network(scans, measurements)
        )
        result = _clamp_to_scan_range(result, scans)
        return result.mean(1, keepdim=True) if channel_count == 1 else result

    return upscale_in_tiles(network, planes.shape, gather_inputs, upscale_tile)


def _clamp_to_scan_range(result: Tensor, scans: Tensor) -> Tensor:
    """Return `result` clamped to 0..1, or to the local range of `scans` where that is wider."""
    lowest, highest = torch.aminmax(scans)
    if lowest >= 0 and highest <= 1:
        return result.clamp_(0, 1)
    low, high = compute_local_min(scans, 2).clamp(max=0), compute_local_max(scans, 2).clamp(min=1)
    return result.clamp(*(functional.interpolate(bound, scale_factor=2) for bound in (low, high)))
