"""A 2x image as four phases: its pixels at each offset within a plate pixel, row by row.

These are torch's `pixel_unshuffle` and `pixel_shuffle` for one channel, which on a CPU take several times as long.
"""

import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.dispatch import is_readable

_OFFSETS = (0, 0), (0, 1), (1, 0), (1, 1)


def to_phases(images: Tensor) -> Tensor:
    """Convert (n, 1, 2h, 2w) `images` to (n, 4, h, w) phases."""
    return torch.cat([images[..., y::2, x::2] for y, x in _OFFSETS], 1)


def from_phases(phases: Tensor) -> Tensor:
    """Convert (n, 4, h, w) `phases` to (n, 2h, 2w) images."""
    if not is_readable(phases):
        return functional.pixel_shuffle(phases, 2)[:, 0]
    count, _, height, width = phases.shape
    images = phases.new_empty(count, 2 * height, 2 * width)
    for (y, x), phase in zip(_OFFSETS, phases.unbind(1), strict=True):
        images[:, y::2, x::2] = phase
    return images
