"""Removing grain from a frame, tile by tile."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.parallel import map_parallel, process_tiles
from acutance.core.arrays.window import Window
from acutance.core.blind.grain.alignment import EncodedImage, build_guides, match_guides, warp_neighbour
from acutance.core.blind.grain.model import Grain
from acutance.core.blind.grain.network import ALIGNMENT, Denoiser, GrainCondition
from acutance.core.blind.temporal.frames import select_neighbours
from acutance.core.blind.temporal.motion import Motion

# In pixels. It affects only memory and speed.
_DEFAULT_TILE_SIZE = 640
# In standard deviations of the grain: no pixel changes by more, so neither a speck nor a highlight is removed.
_MAX_CHANGE = 5.0
# In pixels: a square of this size with one colour has no grain.
_CONSTANT_SIZE = 3


class AlignedNeighbour(NamedTuple):
    """A neighbouring frame, and the motion to it."""

    image: EncodedImage
    motion: Motion


def match_neighbours(images: dict[int, EncodedImage], temporal_radius: int, deviation: float) -> dict[int, Motion]:
    """Return the motion from `images[0]` to each other image that shows the same scene, and is not a duplicate.

    Keys are offsets in frames. `deviation` is from `compute_guide_deviation`.
    """
    offsets = [offset for offset in images if offset]
    guide_list = build_guides(images[0], [images[offset] for offset in offsets], deviation)
    guides = dict(zip((0, *offsets), guide_list, strict=True))
    selected = select_neighbours(guides, temporal_radius)
    motions = map_parallel(selected, lambda offset: match_guides(guides[0], guides[offset]))
    return {offset: motion for offset, motion in zip(selected, motions, strict=True) if motion}


def estimate_grain(
    image: EncodedImage,
    neighbours: Sequence[AlignedNeighbour],
    grain: Grain,
    network: Denoiser,
    *,
    window: Window,
    tile_size: int | None = None,
) -> Pixels:
    """Return the (3, h, w) grain of `image` in code values, over `window`, which is inside the image's window."""
    result = np.zeros((3, window.height, window.width), np.float32)
    condition = GrainCondition.from_grain(grain, network.device)
    frame_window = image.window

    def estimate_tile(tile: Window) -> None:
        context = _align_window(tile.expand(network.margin), frame_window).intersect(frame_window)
        code_values = image.code_values[context.to_slices(frame_window)]
        layers = [code_values, *(warp_neighbour(*neighbour, context) for neighbour in neighbours)]
        frames = torch.stack([torch.from_numpy(layer).permute(2, 0, 1) for layer in layers])
        if context.width % ALIGNMENT or context.height % ALIGNMENT:
            frames = functional.pad(
                frames, (0, -context.width % ALIGNMENT, 0, -context.height % ALIGNMENT), "replicate"
            )
        deviations = torch.from_numpy(grain.compute_deviations(functional.avg_pool2d(frames[0], 2).numpy()))[None]
        estimate = network(frames[None].to(network.device), deviations.to(network.device), condition).cpu()
        crop = 0, slice(None), *tile.to_slices(context)
        limit = functional.interpolate(deviations * _MAX_CHANGE, scale_factor=2)[crop]
        has_grain = ~_find_constant_areas(code_values)[tile.to_slices(context)]
        result[:, *tile.to_slices(window)] = estimate[crop].clamp(-limit, limit).numpy() * has_grain

    process_tiles(window, tile_size or _DEFAULT_TILE_SIZE, network.device, estimate_tile)
    return result


def _align_window(window: Window, frame_window: Window) -> Window:
    """Expand `window` to multiples of ALIGNMENT from the corner of `frame_window`."""
    return Window.from_edges(
        window.x - (window.x - frame_window.x) % ALIGNMENT,
        window.y - (window.y - frame_window.y) % ALIGNMENT,
        window.right + (frame_window.x - window.right) % ALIGNMENT,
        window.bottom + (frame_window.y - window.bottom) % ALIGNMENT,
    )


def _find_constant_areas(code_values: Pixels) -> NDArray[np.bool_]:
    """Return the (h, w) mask of bars, titles, and transparent or clipped areas in (h, w, 3) `code_values`."""
    square = np.ones((_CONSTANT_SIZE, _CONSTANT_SIZE), np.uint8)
    ranges = cv2.morphologyEx(code_values, cv2.MORPH_GRADIENT, square)
    return np.asarray(cv2.dilate(cv2.inRange(ranges, np.zeros(3), np.zeros(3)), square) > 0)
