"""Warping a neighbouring frame onto the frame that is repaired."""

import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.window import Window
from acutance.core.blind.temporal.motion import Motion


def warp_frame(image: Tensor, image_window: Window, motion: Motion, area: Window) -> Tensor:
    """Return the (1, channels, h, w) neighbour `image` resampled along `motion`, over `area` of the current frame.

    `image_window` and `area` are in the shot's pixel coordinates. Edge pixels are repeated beyond `image_window`.
    """
    rows = torch.arange(area.y, area.bottom, device=image.device, dtype=image.dtype) + 0.5
    columns = torch.arange(area.x, area.right, device=image.device, dtype=image.dtype) + 0.5
    positions = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), -1)[None]
    flow = torch.as_tensor(motion.flow).to(image).permute(2, 0, 1)[None]
    flow_window = Window(motion.origin[1], motion.origin[0], flow.shape[3] * motion.step, flow.shape[2] * motion.step)
    displacements = _sample_image(flow, flow_window, positions, "bilinear").permute(0, 2, 3, 1)
    return _sample_image(image, image_window, positions + displacements, "bicubic")


def _sample_image(image: Tensor, window: Window, positions: Tensor, mode: str) -> Tensor:
    """Sample `image`, which covers `window`, at (1, h, w, 2) `positions` given as x then y."""
    x = (positions[..., 0] - window.x) * (2 / window.width) - 1
    y = (positions[..., 1] - window.y) * (2 / window.height) - 1
    return functional.grid_sample(image, torch.stack([x, y], -1), mode, "border", align_corners=False)
