"""Running a halftone network over an image, tile by tile."""

from collections.abc import Callable

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.parallel import process_tiles
from acutance.core.arrays.window import Window
from acutance.core.errors import AcutanceError
from acutance.core.halftone.networks import ScanNetwork, ToneRecoverer

Indices = NDArray[np.intp]


def upscale_in_tiles(
    network: ScanNetwork | ToneRecoverer,
    shape: tuple[int, ...],
    gather_inputs: Callable[[Indices, Indices], Pixels],
    upscale_tile: Callable[[Tensor], Tensor],
) -> Pixels:
    """Upscale an image of `shape`, (channels, h, w), by 2 in tiles, mirroring it beyond its edges.

    `gather_inputs` returns the network's input at arrays of rows and columns. `upscale_tile` runs the network on a
    batch of one such input, and returns the result's channels.
    """
    channels, height, width = shape
    result = np.empty((channels, 2 * height, 2 * width), np.float32)
    padding = 2 * network.margin
    row_indices, column_indices = (
        np.pad(np.arange(size), (network.margin, network.margin + 1), "symmetric") for size in (height, width)
    )

    def process_tile(half_size_tile: Window) -> None:
        # Tiles start and end on even pixels, for the stages that run at half size.
        rows, columns = half_size_tile.scale(2).to_slices()
        crop = gather_inputs(
            row_indices[rows.start : rows.stop + padding], column_indices[columns.start : columns.stop + padding]
        )
        target = result[:, *half_size_tile.scale(4).to_slices()]
        upscaled = upscale_tile(torch.from_numpy(crop)[None].to(network.device))[0, :, padding:, padding:]
        target[:] = upscaled[:, : target.shape[1], : target.shape[2]].cpu().numpy()
        if not np.isfinite(target).all():
            raise AcutanceError(f"the upscaled image is not finite; the {network.name} weights are unusable")

    process_tiles(Window(0, 0, (width + 1) // 2, (height + 1) // 2), network.tile // 2, network.device, process_tile)
    return result


def average_over_rotation(network: nn.Module, inputs: Tensor) -> Tensor:
    """Return the mean of `network`'s results for `inputs` and its 180-degree rotation, with about 5% less error."""
    result: Tensor = network(inputs)
    return result.lerp_(network(inputs.flip(2, 3)).flip(2, 3), 0.5)
