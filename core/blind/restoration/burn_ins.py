"""Timecode, subtitles, logos and anything else that is far sharper than a plate's kernel allows.

They were added after the blur, so inverting the kernel would give them halos.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.dispatch import may_exceed
from acutance.core.arrays.parallel import process_tiles
from acutance.core.arrays.transfer import allocate_zeros
from acutance.core.arrays.window import Window
from acutance.core.blind.physics.encoding import KNEE, SPAN, ValueTransform
from acutance.core.blind.physics.kernel_field import KernelField
from acutance.core.blind.restoration.frame_blur import FrameBlur
from acutance.core.compiled.fused import fuse
from acutance.core.compiled.neighbourhood import (
    compute_local_max,
    compute_local_mean,
    compute_local_min,
    crop_with_margin,
)
from acutance.kernels.space import NEUTRAL, Taps

# The filter whose response blur attenuates most.
_FOURTH_DIFFERENCE = np.array([1.0, -4.0, 6.0, -4.0, 1.0])
# In working values. Relative to its contrast, fine texture can be sharper than an impulse, but only at low contrast.
_MIN_CONTRAST = 0.3
# A fourth difference up to this many standard deviations of the noise's is attributed to noise.
_NOISE_DEVIATIONS = 4.0
# In plate pixels: the radius within which a pixel's contrast is measured.
_CONTRAST_RADIUS = 3
# Over this range of multiples of the kernel's maximum sharpness, a pixel fades to the neutral kernel.
_EXCESS_SHARPNESS_RANGE = (1.0, 1.3)
# In plate pixels: the radius of a Wiener filter's visible ringing, and of the feathering beyond it.
_RINGING_RADIUS = 3
_FEATHER_RADIUS = 2
_MARGIN = _CONTRAST_RADIUS + _RINGING_RADIUS + _FEATHER_RADIUS


@dataclass(frozen=True)
class BurnInGuard:
    """Gives the `neutral` kernel to pixels that are too sharp for their own.

    `limits` is (3, kernels): each kernel's impulse sharpness in y and in x, and its noise.
    """

    neutral: FrameBlur
    limits: Tensor
    transform: ValueTransform

    @classmethod
    def build(cls, field: KernelField, transform: ValueTransform) -> Self | None:
        """Return the guard for `field`, on the CPU, or None if none of its kernels is softer than the neutral one."""
        neutral_taps = NEUTRAL.taps()
        limits = np.array([[*_compute_impulse_sharpness(kernel.taps), kernel.noise] for kernel in field.kernels])
        if (limits[:, :2].astype(np.float32) >= np.array(_compute_impulse_sharpness(neutral_taps), np.float32)).all():
            return None
        neutral = KernelField((replace(field.kernels[0], taps=neutral_taps, weight=None),))
        return cls(FrameBlur.build(neutral, in_light=transform.in_light), torch.from_numpy(limits).float().T, transform)

    def protect(self, blur: FrameBlur, luma: Tensor, tile_size: int) -> FrameBlur:
        """Return `blur` with the neutral kernel wherever the (1, 1, h, w) working `luma` is too sharp for it."""
        neutral_weight = allocate_zeros(luma.shape[2:], luma.device)

        def search_tile(tile: Window) -> None:
            neutral_weight[tile.to_slices()] = self.compute_weight(blur, luma, tile)

        process_tiles(Window.from_shape(luma.shape), tile_size, luma.device, search_tile)
        return blur.overlay(self.neutral, neutral_weight) if may_exceed(neutral_weight, 0) else blur

    def compute_weight(self, blur: FrameBlur, luma: Tensor, tile: Window | None) -> Tensor:
        """Return the neutral kernel's (h, w) weight over `tile` of `luma`, or over all of it."""
        limits = self.limits[:, 0]
        if blur.weights:
            weights = torch.stack([crop_with_margin(weight, tile, _MARGIN) for weight in blur.weights])
            limits = torch.tensordot(self.limits, weights, 1)
        mask = _compute_burn_in_mask(crop_with_margin(luma, tile, _MARGIN), limits, self.transform)
        if may_exceed(mask, 0):
            mask = compute_local_mean(compute_local_max(mask, _RINGING_RADIUS), _FEATHER_RADIUS)
        return mask[0, 0, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN]


def _compute_impulse_sharpness(taps: Taps) -> list[float]:
    """Return the maximum fourth difference of an impulse's response to `taps`, over its peak, in y and in x."""
    return [
        max(np.abs(np.convolve(phase, _FOURTH_DIFFERENCE)).max() / phase.max() for phase in (line[::2], line[1::2]))
        for line in (taps.sum(1), taps.sum(0))
    ]


def _compute_burn_in_mask(plate: Tensor, limits: Tensor, transform: ValueTransform) -> Tensor:
    """Return a (1, 1, h, w) mask that rises from 0 to 1 where `plate` is sharper than an impulse could be.

    `limits` is (3,) or (3, h, w): the kernel's impulse sharpness in y and in x, and its noise.
    """
    # The pixels that this padding affects are in the tile's margin.
    padded = functional.pad(plate, [2] * 4)
    column = [padded[..., index : index - 4 or None, 2:-2] for index in range(5)]
    row = [padded[..., 2:-2, index : index - 4 or None] for index in range(5)]
    extremes = compute_local_min(plate, _CONTRAST_RADIUS), compute_local_max(plate, _CONTRAST_RADIUS)
    return _compare_sharpness(column, row, extremes, limits.unbind(), in_light=transform.in_light)


@fuse
def _compare_sharpness(
    column: Sequence[Tensor],
    row: Sequence[Tensor],
    extremes: Sequence[Tensor],
    limits: Sequence[Tensor],
    *,
    in_light: bool,
) -> Tensor:
    """Return the mask from the five pixels of each one's `column` and `row`, and its local minimum and maximum."""
    minimum, maximum = extremes
    sharpness_y, sharpness_x, noise = limits
    contrast = (maximum - minimum).clamp(min=_MIN_CONTRAST)
    if in_light:
        noise = noise * (maximum.abs() + KNEE) * SPAN
    tolerance = _NOISE_DEVIATIONS * float(np.linalg.norm(_FOURTH_DIFFERENCE)) * noise

    def compute_ratio(line: Sequence[Tensor], sharpness: Tensor) -> Tensor:
        terms = [pixel * tap for pixel, tap in zip(line, _FOURTH_DIFFERENCE.tolist(), strict=True)]
        difference: Tensor = sum(terms[1:], terms[0])
        ratio: Tensor = difference.abs() / (sharpness * contrast + tolerance)
        return ratio

    ratio = compute_ratio(column, sharpness_y).maximum(compute_ratio(row, sharpness_x))
    low, high = _EXCESS_SHARPNESS_RANGE
    return ((ratio - low) / (high - low)).clamp(0, 1)
