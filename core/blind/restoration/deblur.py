"""Removing a defocus or a motion blur, at the plate's size.

The plate is reduced until its blur fits in a kernel's taps, and `TiledUpscaler` upscales it again while inverting that
kernel. `Deconvolver` then restores the frequencies that the reduction removed, and what the result still does not
explain is the plate's grain. Images are (channels, h, w), and values are stored, working or encoded, as
`ValueTransform` defines them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from scipy.fft import next_fast_len
from torch import Tensor

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.non_finite import fill_non_finite
from acutance.core.arrays.window import Window
from acutance.core.blind.physics.encoding import NOISE_FLOOR, ValueTransform
from acutance.core.blind.physics.kernel_field import KernelField, WeightedKernel
from acutance.core.blind.physics.letterbox import find_active_area
from acutance.core.blind.physics.wide_blur import WideBlur
from acutance.core.blind.restoration.artefacts import ArtefactGuard, is_blurred_matte
from acutance.core.blind.restoration.deconvolution import Deconvolver
from acutance.core.blind.restoration.regrain import compute_grain_limit
from acutance.core.blind.restoration.upscaler import TiledUpscaler
from acutance.core.compiled.neighbourhood import compute_local_mean
from acutance.core.compiled.resample import Filter, resample
from acutance.kernels.point_spread import PointSpread, reduce_to_taps
from acutance.kernels.space import NEUTRAL

# A triangle filter that reduces each axis by f divides the deviation of white noise by this times f.
_TRIANGLE_NOISE_RATIO = 1.5
# No real blur is exactly a disc or a streak. This is the equivalent noise, in encoded units, and the uncertainty.
MODEL_ERROR = 0.002
SPREAD_UNCERTAINTY = 0.05
# The Wiener filter's regularisation, per encoded unit of noise.
_REGULARISATION_PER_NOISE = 5.0
# A wider blur amplifies coarser noise. The guided filter grows by a pixel for each this many pixels of extent.
_EXTENT_PER_FILTER_RADIUS = 12.0
# In working values. Larger ones are limited, because an FFT spreads their rounding errors over the frame.
_MAX_WORKING_VALUE = 1e4
_MATTE_TRANSFORM = ValueTransform(linear=False, in_light=False)


@dataclass(frozen=True, kw_only=True)
class Deblurrer:
    """Removes `spread` with the networks, transform and grain of `upscaler`. `noise` is in encoded units."""

    upscaler: TiledUpscaler
    spread: PointSpread
    noise: float

    def deblur_image(self, planes: Pixels, weight: Pixels, *, has_alpha: bool) -> Pixels:
        """Return stored `planes`, premultiplied colour followed by any alpha, deblurred by the (h, w) `weight`.

        Pixels of no weight are returned unchanged, and are not assumed to have this blur.
        """
        result = planes.copy()
        area = Window(*cv2.boundingRect((weight > 0).astype(np.uint8)))
        if area.is_empty:
            return result
        target = result[:, *area.to_slices()]
        source = fill_non_finite(target)
        weight = weight[area.to_slices()]
        if has_alpha and not is_blurred_matte(source[-1], self.spread):
            # This alpha was drawn after the blur, so it stays, and the black that it cuts out is no part of the scene.
            is_visible = source.any(0)
            if not is_visible.all():
                weight = weight * is_visible * (source[-1] >= source[-1].max())
            source, target, has_alpha = source[:-1], target[:-1], False
        deblurred = self._deblur_planes(source, weight > 0.5 * weight.max(), has_alpha=has_alpha)
        np.copyto(target, source + weight * (deblurred - source), where=weight > 0)
        return result

    def deblur_matte(self, plane: Pixels, weight: Pixels) -> Pixels:
        """Return the (h, w) matte `plane` deblurred by `weight`, or unchanged if it is too sharp to have this blur."""
        if not is_blurred_matte(np.where(weight > 0, plane, np.nan), self.spread):
            return plane
        deblurrer = replace(self, upscaler=replace(self.upscaler, transform=_MATTE_TRANSFORM), noise=NOISE_FLOOR)
        deblurred: Pixels = deblurrer.deblur_image(plane[None], weight, has_alpha=False)[0]
        return deblurred.clip(np.nanmin(plane), np.nanmax(plane))

    @property
    def _effective_noise(self) -> float:
        return math.hypot(self.noise, MODEL_ERROR)

    @torch.inference_mode()
    def _deblur_planes(self, planes: Pixels, is_inside: NDArray[np.bool_], *, has_alpha: bool) -> Pixels:
        """Return finite, stored `planes` deblurred. Only the pixels of the mask `is_inside` are evidence."""
        transform = self.upscaler.transform
        colour_count = len(planes) - int(has_alpha)
        stored = torch.from_numpy(np.ascontiguousarray(planes))
        working = transform.to_working(stored[:colour_count]).clamp(-_MAX_WORKING_VALUE, _MAX_WORKING_VALUE)
        guard = ArtefactGuard(self.spread, transform, self._effective_noise)
        outliers = guard.find_outliers(working)
        plate = guard.fill_outliers(transform.encode(working), outliers)

        frame = Window.from_shape(planes.shape)
        margin = 2 * guard.radius + 6
        canvas = Window(-margin, -margin, *(next_fast_len(size + 2 * margin, real=True) for size in frame[2:]))
        inner = frame.to_slices(canvas)
        padded = _pad_to_canvas(torch.cat([plate, stored[colour_count:]]), canvas)
        is_known = torch.zeros(padded.shape[1:])
        is_known[inner] = torch.from_numpy(is_inside) * (1 - outliers[0])
        # The Wiener filter would turn a step in the residual into lines along the frame's edge.
        is_known *= (2 * compute_local_mean(is_known[None], math.ceil(guard.radius / 2))[0] - 1).clamp(0, 1)
        deconvolver = Deconvolver(
            blur=WideBlur.build(self.spread.rasterise(), padded.shape, _REGULARISATION_PER_NOISE * guard.noise),
            transform=transform,
            plate=padded[:colour_count],
            is_known=is_known,
            filter_radius=1 + int(self.spread.extent / _EXTENT_PER_FILTER_RADIUS),
        )

        estimate = self._run_generator(padded, has_alpha=has_alpha)
        encoded = deconvolver.refine_image(estimate[:colour_count])
        encoded = guard.smooth_flat_areas(encoded, deconvolver.plate, self.noise)
        residual = deconvolver.compute_residual(encoded)[:, *inner]
        limit = compute_grain_limit(torch.tensor(self.noise))
        encoded = encoded[:, *inner] + self.upscaler.grain * residual.clamp(-limit, limit)
        encoded = guard.limit_highlight_ringing(encoded, plate, working)
        result = transform.to_stored(transform.decode(encoded))
        if has_alpha:
            deconvolver = replace(deconvolver, transform=_MATTE_TRANSFORM, plate=padded[-1:])
            alpha = deconvolver.refine_image(estimate[-1:])[:, *inner]
            result = torch.cat([result, alpha.clamp(0, max(1.0, float(stored[-1].max())))])
        result = result.lerp(stored, guard.compute_fallback_weight(residual, plate, outliers))
        return guard.constrain_to_plate(result, stored, has_alpha=has_alpha).numpy()

    def _run_generator(self, padded: Tensor, *, has_alpha: bool) -> Tensor:
        """Return the generator's estimate, from `padded`. Both are encoded colour followed by any alpha."""
        transform = self.upscaler.transform
        colour_count = len(padded) - int(has_alpha)
        height, width = padded.shape[1:]
        reduced_height, reduced_width = (
            np.ceil(np.divide((height, width), self.spread.reduction_factors)).astype(int).tolist()
        )
        factors = height / reduced_height, width / reduced_width
        noise = math.hypot(self.noise / _TRIANGLE_NOISE_RATIO / math.sqrt(math.prod(factors)), MODEL_ERROR)
        taps = reduce_to_taps(self.spread.rasterise(), factors)
        field = KernelField((WeightedKernel(taps, noise, uncertainty=SPREAD_UNCERTAINTY),))

        working = torch.cat([transform.decode(padded[:colour_count]), padded[colour_count:]])
        reduced = _resize_planes(working, (reduced_height, reduced_width), "triangle")
        reduced[:colour_count] = transform.to_stored(reduced[:colour_count])
        upscaler = replace(self.upscaler, grain=1.0)
        upscaled = torch.from_numpy(upscaler.upscale_image(reduced.numpy(), field, 1, has_alpha=has_alpha))
        # Encoded values do not ring around highlights when they are resized.
        upscaled[:colour_count] = transform.encode(transform.to_working(upscaled[:colour_count]))
        return upscaled if upscaled.shape == padded.shape else _resize_planes(upscaled, (height, width), "lanczos")


class RegionDeblurrer(NamedTuple):
    """A `deblurrer`, and the (h, w) `weight` by which its result replaces the plate."""

    deblurrer: Deblurrer
    weight: Pixels


def deblur_regions(planes: Pixels, regions: Sequence[RegionDeblurrer], *, has_alpha: bool) -> Pixels:
    """Return a copy of stored `planes` with each of `regions` deblurred. Letterbox bars are left as they are."""
    result = planes.copy()
    if not regions:
        return result
    colours = fill_non_finite(planes[:-1] if has_alpha else planes)
    area = find_active_area(colours, linear=regions[0].deblurrer.upscaler.transform.linear, kernels=[NEUTRAL.taps()])
    source = planes[:, *area.to_slices()]
    target = result[:, *area.to_slices()]
    for index, (deblurrer, weight) in enumerate(regions if source.size else ()):
        deblurred = deblurrer.deblur_image(source, weight[area.to_slices()], has_alpha=has_alpha)
        if index:
            np.add(target, deblurred - fill_non_finite(source), out=target, where=weight[area.to_slices()] > 0)
        else:
            target[:] = deblurred
    return result


def _pad_to_canvas(planes: Tensor, canvas: Window) -> Tensor:
    """Return `planes`, which start at the origin, with their edges replicated to cover `canvas`."""
    padding = (0, 0), (-canvas.y, canvas.bottom - planes.shape[1]), (-canvas.x, canvas.right - planes.shape[2])
    return torch.from_numpy(np.pad(planes.numpy(), padding, "edge"))


def _resize_planes(planes: Tensor, shape: tuple[int, int], name: Filter) -> Tensor:
    """Resize `planes` to `shape`, edge to edge, with the filter `name`."""
    rows, columns = (
        (np.arange(target) + 0.5) * source / target - 0.5
        for source, target in zip(planes.shape[1:], shape, strict=True)
    )
    return torch.from_numpy(np.stack([resample(plane, rows, columns, name) for plane in planes.numpy()]))
