"""Luma and colour differences."""

import torch
from torch import Tensor

# Rec. 601 weights leave less detail in the colour differences than Rec. 709's do, whatever the primaries.
LUMA_WEIGHTS = (0.299, 0.587, 0.114)


def compute_luma(colours: Tensor) -> Tensor:
    """Return the (n, 1, h, w) luma of (n, channels, h, w) `colours`. Channels other than RGB have equal weights."""
    if colours.shape[1] != len(LUMA_WEIGHTS):
        return colours.mean(1, keepdim=True)
    red, green, blue = colours.split(1, 1)
    # Written as differences from green, so that a grey image's luma is exactly that grey.
    return torch.add(green, red - green, alpha=LUMA_WEIGHTS[0]).add_(blue - green, alpha=LUMA_WEIGHTS[2])


def from_differences(red: Tensor, blue: Tensor) -> Tensor:
    """Return (n, 3, ...) colours with zero luma, from their (n, ...) `red` and `blue`."""
    return torch.stack([red, -(LUMA_WEIGHTS[0] * red + LUMA_WEIGHTS[2] * blue) / LUMA_WEIGHTS[1], blue], 1)
