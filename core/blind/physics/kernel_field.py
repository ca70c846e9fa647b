"""Spatially varying blur: a few kernels, each with a weight at every pixel of the frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import Window
from acutance.core.blind.shot import Region
from acutance.kernels.point_spread import PointSpread
from acutance.kernels.shape import add_variance, compute_effective_sigma, compute_principal_sigmas, scale_taps_for_proxy
from acutance.kernels.space import Taps

# The variance that a sharpness of one adds to a kernel, in squared 2x pixels.
_VARIANCE_PER_SHARPNESS = 0.6
# In plate pixels: how far a sharp region's kernel extends into a softer region. This covers the worst ringing.
_DILATION_RADIUS = 3


@dataclass(frozen=True)
class WeightedKernel:
    """One kernel of a field, with its (height, width) `weight`, or None for all ones.

    `noise` is a standard deviation in encoded units. `uncertainty` and `mix` are as in `Region`. `spread` is a
    defocus or a motion blur that must be removed before `taps` are inverted.
    """

    taps: Taps
    noise: float
    weight: Pixels | None = None
    uncertainty: float = 0.0
    mix: float = 1.0
    spread: PointSpread | None = None

    @classmethod
    def from_region(cls, region: Region, taps: Taps, weight: Pixels | None = None) -> Self:
        """Return a kernel with `taps` and `weight`, and with the noise, uncertainty and mix of `region`."""
        return cls(
            taps, region.effective_noise, weight, region.uncertainty, region.mix, PointSpread.from_kernel(region.kernel)
        )


@dataclass(frozen=True)
class KernelField:
    """A blur that may vary over a frame, as kernels whose weights sum to one at every pixel."""

    kernels: tuple[WeightedKernel, ...]

    @classmethod
    def from_taps(cls, taps: Taps, noise: float) -> Self:
        """Return the uniform field of `taps`, with `noise` as a standard deviation in encoded units."""
        return cls((WeightedKernel(taps, noise),))

    @classmethod
    def blend(cls, regions: Sequence[tuple[KernelField, Pixels]]) -> Self:
        """Merge the fields in `regions`, each multiplied by its (height, width) weight."""
        weighted = [
            (kernel, _multiply_weights(kernel.weight, weight)) for field, weight in regions for kernel in field.kernels
        ]
        return cls(tuple(replace(kernel, weight=weight) for kernel, weight in weighted if weight.any()))

    @classmethod
    def composite(cls, regions: Sequence[tuple[KernelField, Pixels]]) -> Self:
        """Blend `regions`, after dilating each by a few pixels into any softer region.

        The edge between two regions is as sharp as the sharper one, so inverting the softer blur there makes a halo.
        """
        import torch

        from acutance.core.compiled.neighbourhood import compute_local_max, compute_local_mean

        *sharper_regions, (softest_field, softest_weight) = sorted(
            regions, key=lambda region: min(float(compute_effective_sigma(kernel.taps)) for kernel in region[0].kernels)
        )
        cumulative_weight = np.zeros_like(softest_weight)
        assigned_weight = np.zeros_like(softest_weight)
        dilated_regions = []
        for field, weight in sharper_regions:
            cumulative_weight = cumulative_weight + weight
            dilated = compute_local_max(torch.from_numpy(cumulative_weight)[None, None], _DILATION_RADIUS)
            feathered = compute_local_mean(dilated, 1)[0, 0].numpy()
            dilated_regions.append((field, np.maximum(feathered - assigned_weight, 0)))
            assigned_weight = feathered
        return cls.blend([*dilated_regions, (softest_field, np.maximum(1 - assigned_weight, 0))])

    def adjust_sharpness(self, amount: float, paint: Pixels | None = None) -> KernelField:
        """Return the field with wider kernels, so that more blur is removed, or narrower for a negative `amount`.

        `paint` is a (height, width) mask from 0 to 1 that limits the change.
        """
        if not amount:
            return self
        variance = amount * _VARIANCE_PER_SHARPNESS
        adjusted = KernelField(
            tuple(replace(kernel, taps=add_variance(kernel.taps, variance)) for kernel in self.kernels)
        )
        return adjusted if paint is None else self.blend([(self, 1 - paint), (adjusted, paint)])

    def scale_for_proxy(self, scale: float) -> KernelField:
        """Return the field's kernels and noise as they appear in a proxy: the plate resized by `scale`."""
        return KernelField(
            tuple(
                replace(
                    kernel,
                    taps=scale_taps_for_proxy(kernel.taps, scale),
                    noise=kernel.noise * scale,
                    spread=kernel.spread and kernel.spread.scale(scale),
                )
                for kernel in self.kernels
            )
        )

    def crop(self, window: Window) -> KernelField:
        """Return the field over `window`, which is relative to its top left. Weights at the edges are replicated."""

        def crop_kernel(kernel: WeightedKernel) -> WeightedKernel:
            if kernel.weight is None or window == Window.from_shape(kernel.weight.shape):
                return kernel
            rows = np.arange(window.y, window.bottom)
            columns = np.arange(window.x, window.right)
            return replace(kernel, weight=kernel.weight.take(rows, 0, mode="clip").take(columns, 1, mode="clip"))

        return KernelField(tuple(map(crop_kernel, self.kernels)))

    def compute_mix(self) -> Pixels | float:
        """Return the kernels' blended `mix` as a (height, width) map, or as one number if they all have the same."""
        if len({kernel.mix for kernel in self.kernels}) == 1:
            return self.kernels[0].mix
        maps = [kernel.mix * kernel.weight for kernel in self.kernels if kernel.weight is not None]
        return np.asarray(np.sum(maps, axis=0), np.float32)

    def compute_sigmas(self, height: int, width: int) -> Pixels:
        """Return each pixel's total blur, (height, width, 3): major sigma, minor sigma and major axis in degrees."""
        ones = np.ones((height, width), np.float32)
        weights = [_multiply_weights(kernel.weight, ones) for kernel in self.kernels]
        return compute_principal_sigmas([kernel.taps for kernel in self.kernels], weights)


def compute_region_weights(mattes: Sequence[Pixels]) -> list[Pixels]:
    """Return the (h, w) weights of the background and then of each of `mattes`, normalised where mattes overlap."""
    total = np.sum(mattes, axis=0)
    return [np.maximum(1 - total, 0), *(matte / np.maximum(total, 1) for matte in mattes)]


def _multiply_weights(weight: Pixels | None, other: Pixels) -> Pixels:
    return other if weight is None else weight * other
