"""The compact form in which a shot's frames are cached, and the selection of each frame's neighbours."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.luma import LUMA_WEIGHTS, compute_luma
from acutance.core.arrays.non_finite import fill_non_finite
from acutance.core.arrays.parallel import map_parallel
from acutance.core.arrays.tiles import split_into_tiles
from acutance.core.arrays.window import Window
from acutance.core.blind.networks.chroma import compute_colour_differences
from acutance.core.blind.physics.encoding import ValueTransform

# A position as (y, x) in plate pixels. An `origin` is that of an array's first pixel, in the shot's coordinates.
PixelOffset = tuple[int, int]

# Stored values are clamped to this, so that their squares fit in a float32 at any exposure.
_MAX_STORED_VALUE = 1e8
# In 8-bit code values: two frames are duplicates if no pixel differs by more, as after dither or light compression.
_DUPLICATE_TOLERANCE = 2
# In encoded units: the quantisation step of colour differences. It is well below the noise floor, and int16 spans ±4.
COLOUR_STEP = 2.0**-13
# In plate pixels. It affects only speed.
_TILE_SIZE = 384


@dataclass(frozen=True)
class TemporalFrame:
    """A frame's (h, w) encoded `luma`, and its 8-bit copy `guide`, from which motion is estimated.

    If the frame is RGB, `colour` is its (2, h, w) encoded colour differences, in units of COLOUR_STEP.
    """

    luma: Pixels
    guide: NDArray[np.uint8]
    origin: PixelOffset = (0, 0)
    colour: NDArray[np.int16] | None = None

    @classmethod
    def from_luma(
        cls, luma: Pixels, origin: PixelOffset = (0, 0), colour: NDArray[np.int16] | None = None
    ) -> TemporalFrame:
        """Return a frame whose guide is computed from (h, w) encoded `luma`."""
        return cls(luma, (luma.clip(0, 1) * 255 + 0.5).astype(np.uint8), origin, colour)

    def is_duplicate_of(self, other: TemporalFrame) -> bool:
        """Return whether `other` has the same window, and the same luma within _DUPLICATE_TOLERANCE."""
        if self.origin != other.origin or self.luma.shape != other.luma.shape:
            return False
        return not self.luma.size or cv2.norm(self.luma, other.luma, cv2.NORM_INF) * 255 <= _DUPLICATE_TOLERANCE + 0.5


def prepare_frame(colours: Pixels, transform: ValueTransform, origin: PixelOffset = (0, 0)) -> TemporalFrame:
    """Encode (channels, h, w) premultiplied `colours`: a frame's active area, without alpha, starting at `origin`."""
    stored = torch.from_numpy(np.require(fill_non_finite(colours), requirements="W"))[None]
    luma = np.empty(colours.shape[1:], np.float32)
    colour = np.empty((2, *luma.shape), np.int16) if len(colours) == len(LUMA_WEIGHTS) else None

    def convert_tile(tile: Window) -> None:
        working = transform.to_working(stored[..., *tile.to_slices()].clamp(-_MAX_STORED_VALUE, _MAX_STORED_VALUE))
        luma[tile.to_slices()] = transform.encode(compute_luma(working))[0, 0].numpy()
        if colour is not None:
            quantised = compute_colour_differences(transform.encode(working))[0].div_(COLOUR_STEP).round_()
            colour[:, *tile.to_slices()] = quantised.clamp_(-(2**15), 2**15 - 1).numpy()

    # `process_tiles` may split the frame differently, which can change the rounding at the ends of rows.
    map_parallel(split_into_tiles(Window.from_shape(colours.shape), _TILE_SIZE), convert_tile)
    return TemporalFrame.from_luma(luma, origin, colour)


def select_neighbours(frames: Mapping[int, TemporalFrame], temporal_radius: int) -> list[int]:
    """Return the keys of the `frames` within `temporal_radius` that frame 0 should use as neighbours.

    `frames` are keyed by their offset in frames, and some may be missing. A duplicate adds no information, so each
    distinct image is selected once. A held frame uses only frames that are within the radius of all its duplicates, so
    that they all get the same result.
    """

    def find_end_of_hold(direction: int) -> int:
        end = 0
        while abs(end) < temporal_radius and end + direction in frames:
            if not frames[end + direction].is_duplicate_of(frames[0]):
                break
            end += direction
        return end

    first = find_end_of_hold(-1)
    last = find_end_of_hold(1)
    earlier_offsets = range(first - 1, last - temporal_radius - 1, -1)
    later_offsets = range(last + 1, first + temporal_radius + 1)
    selected: list[int] = []
    for offset in (*earlier_offsets, *later_offsets):
        if offset in frames and not any(frames[offset].is_duplicate_of(frames[other]) for other in (0, *selected)):
            selected.append(offset)
    return sorted(selected)
