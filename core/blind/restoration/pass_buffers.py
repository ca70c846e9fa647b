"""The source and target of one 2x pass over colour, and the handling that all of its tiles share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from acutance.core.arrays.dispatch import may_vary
from acutance.core.arrays.phases import to_phases
from acutance.core.arrays.transfer import allocate_zeros
from acutance.core.arrays.window import Window
from acutance.core.blind.restoration.bounds import TileAlpha
from acutance.core.blind.restoration.excess import add_excess, split_excess
from acutance.core.compiled.neighbourhood import crop_with_margin

# Takes a tile, its (1, channels, H, W) colour with a margin, and its alpha. Returns its (channels, 2h, 2w) colour.
TileFunction = Callable[[Window, Tensor, TileAlpha | None], Tensor]


@dataclass(frozen=True)
class PassBuffers:
    """A (1, channels, h, w) `source` and a (channels, 2h, 2w) `target`, both on the networks' device.

    The first `colour_count` channels are colour. If `source` has one more it is alpha, which `target` already holds.
    `excess` is the colour that was clipped from `source`.
    """

    source: Tensor
    target: Tensor
    colour_count: int
    excess: Tensor | None

    @classmethod
    def allocate(cls, planes: Tensor, upsampled_alpha: Tensor | float | None, max_value: float) -> Self:
        """Allocate a black target for (channels, h, w) `planes`, and clip their colour to ±`max_value`.

        `upsampled_alpha` is the (2h, 2w) result for the last plane, its value if it is constant, or None without alpha.
        """
        channel_count, height, width = planes.shape
        colour_count = channel_count if upsampled_alpha is None else channel_count - 1
        target = allocate_zeros((channel_count, 2 * height, 2 * width), planes.device)
        if isinstance(upsampled_alpha, Tensor):
            target[-1] = upsampled_alpha
        elif upsampled_alpha is not None:
            target[-1].fill_(upsampled_alpha)
            # A constant alpha sets no bounds on colour.
            planes = planes[:colour_count]
        clipped, excess = split_excess(planes[:colour_count], max_value)
        if excess is not None:
            planes = torch.cat([clipped, planes[colour_count:]])
        return cls(planes[None], target, colour_count, excess)

    @property
    def colours(self) -> Tensor:
        """The (1, colour_count, h, w) source without its alpha."""
        return self.source[:, : self.colour_count]

    def fill_tile(self, tile: Window, margin: int, upsample_tile: TileFunction) -> None:
        """Write the target's colour for `tile` of the source. `upsample_tile` gets `margin` pixels of context."""
        plate = crop_with_margin(self.source, tile, margin)
        colours = plate[:, : self.colour_count]
        area = tile.scale(2).to_slices()
        if not may_vary(plate):
            self.target[: self.colour_count, *area] = colours[0, :, :1, :1]
            return
        alpha = None
        if plate.shape[1] > self.colour_count:
            alpha = TileAlpha(plate[:, -1:], to_phases(self.target[None, -1:, *area]))
        self.target[: self.colour_count, *area] = upsample_tile(tile, colours, alpha)

    def finish(self) -> Tensor:
        """Add the excess to the target, and return it. Call this once, after the last tile."""
        add_excess(self.target[: self.colour_count], self.excess)
        return self.target
