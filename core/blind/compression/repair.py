"""Repairing one frame, tile by tile."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.luma import compute_luma
from acutance.core.arrays.non_finite import fill_non_finite
from acutance.core.arrays.parallel import process_tiles
from acutance.core.arrays.window import Window
from acutance.core.blind.compression.alignment import warp_frame
from acutance.core.blind.compression.network import CELL_SIZE, CodecRepairNetwork
from acutance.core.blind.physics.encoding import ValueTransform
from acutance.core.blind.temporal.motion import Motion
from acutance.core.system.device import get_max_tile_size

# In pixels. It affects only memory and speed.
_CPU_TILE_SIZE = 512
# An upper bound on the bytes that a GPU needs for each pixel of a tile, with eight neighbours.
_GPU_BYTES_PER_PIXEL = 1500
# The encoded values that a codec can have stored, with the overshoot of limited-range video.
_ENCODED_RANGE = -0.1, 1.1


class StoredFrame(NamedTuple):
    """The grey or RGB (channels, h, w) `colours` of a frame as its file stores them, which cover `window`."""

    colours: Pixels
    window: Window


class MatchedNeighbour(NamedTuple):
    """A frame at a `distance` in frames from the one to repair, and the `motion` from that one to it."""

    frame: StoredFrame
    motion: Motion
    distance: int


@dataclass(frozen=True, kw_only=True)
class CodecRepairer:
    """Repairs the frames of a shot whose codec left an error of `level` in the working values of `transform`."""

    network: CodecRepairNetwork
    transform: ValueTransform
    level: float

    @torch.inference_mode()
    def compute_correction(self, frame: StoredFrame, neighbours: Sequence[MatchedNeighbour] = ()) -> Pixels:
        """Return what to add to the colours of `frame` to repair them."""
        device = self.network.device
        _, height, width = frame.colours.shape
        encoded = self._encode_colours(frame.colours)
        padding = 0, -width % CELL_SIZE, 0, -height % CELL_SIZE
        image = functional.pad(_to_network_input(encoded), padding, "replicate")
        others = [_to_network_input(self._encode_colours(neighbour.frame.colours)) for neighbour in neighbours]
        # A still has one neighbour that is marked as missing.
        distances = image.new_tensor([[neighbour.distance for neighbour in neighbours] or [0]])
        level = image.new_tensor([self.level])
        change = torch.empty_like(image)
        image_window = Window.from_shape(image.shape)

        def repair_tile(cells: Window) -> None:
            tile = cells.scale(CELL_SIZE)
            area = tile.expand(self.network.margin).intersect(image_window)
            current = image[..., *area.to_slices()]
            aligned = [
                warp_frame(other, neighbour.frame.window, neighbour.motion, area.translate(*frame.window[:2]))
                for other, neighbour in zip(others, neighbours, strict=True)
            ]
            result = self.network(torch.stack([current, *(aligned or [current])], 1), distances, level)
            change[..., *tile.to_slices()] = result[..., *tile.translate(-area.x, -area.y).to_slices()]

        cell_grid = Window(0, 0, image_window.width // CELL_SIZE, image_window.height // CELL_SIZE)
        tile_size = _CPU_TILE_SIZE if device.type == "cpu" else get_max_tile_size(device, _GPU_BYTES_PER_PIXEL)
        process_tiles(cell_grid, tile_size // CELL_SIZE, device, repair_tile)
        return self._decode_change(encoded, change[..., :height, :width])

    def _encode_colours(self, colours: Pixels) -> Tensor:
        stored = torch.from_numpy(np.require(fill_non_finite(colours), requirements="W"))
        return self.transform.to_working(stored[None].to(self.network.device))

    def _decode_change(self, encoded: Tensor, change: Tensor) -> Pixels:
        """Convert the RGB `change` to the (1, channels, h, w) `encoded` frame to a change in its stored values."""
        if encoded.shape[1] == 1:
            change = compute_luma(change)
        # The repair creates no negative value, and leaves alone a value that no codec stored.
        clamped = encoded.clamp(*_ENCODED_RANGE)
        repaired = torch.maximum(clamped + change, clamped.clamp(max=0))
        correction = self.transform.to_stored(repaired) - self.transform.to_stored(clamped)
        return correction.where(clamped == encoded, 0)[0].cpu().numpy()


def _to_network_input(encoded: Tensor) -> Tensor:
    return encoded.clamp(*_ENCODED_RANGE).expand(-1, 3, -1, -1)
