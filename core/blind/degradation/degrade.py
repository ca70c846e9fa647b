"""Blurring an image with a known kernel."""

import cv2
import numpy as np
import torch
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.non_finite import fill_non_finite
from acutance.core.arrays.parallel import process_tiles
from acutance.core.arrays.premultiplication import unpremultiply
from acutance.core.arrays.srgb import decode_srgb, encode_srgb
from acutance.core.arrays.window import Window
from acutance.core.blind.physics.encoding import MIN_ALPHA
from acutance.core.blind.physics.operators import correlate, crop_like
from acutance.core.blind.physics.wiener import DOWNSAMPLING_RADIUS, build_downsampling_filters
from acutance.core.compiled.neighbourhood import compute_local_max, compute_local_min, crop_with_margin
from acutance.kernels.point_spread import PointSpread
from acutance.kernels.shape import convert_to_plate_size, scale_taps_for_proxy
from acutance.kernels.space import Taps

# In pixels of the result. It affects only memory and speed.
_TILE_SIZE = 512


def convert_domain(planes: Pixels, *, has_alpha: bool, into_curve: bool) -> Pixels:
    """Convert (channels, h, w) `planes`, premultiplied colour followed by any alpha, from linear to sRGB or back."""
    convert = encode_srgb if into_curve else decode_srgb
    result = torch.from_numpy(planes.copy())
    if not has_alpha:
        return convert(result).numpy()
    # A transfer function applies to straight colour. Emission has no alpha to divide by, and is converted as it is.
    alpha = torch.where(result[-1] > MIN_ALPHA, result[-1], 1)
    result[:-1] = convert(unpremultiply(result[:-1], alpha)) * alpha
    return result.numpy()


def degrade_plane(
    plane: Pixels, taps: Taps, *, downsample: bool, proxy_scale: float = 1, spread: PointSpread | None = None
) -> Pixels:
    """Blur the (h, w) `plane` with `taps`, and with any `spread`, which is in pixels of the result.

    With `downsample` the result is half the size, and h and w must be even. Otherwise it is the same size, and as soft
    as a plate made with `taps`. `proxy_scale` is the factor by which `plane` has been resized for a preview.
    """
    plane = fill_non_finite(plane).clip(-1e37, 1e37)
    if spread:
        plane = _apply_spread(plane, spread.scale(proxy_scale * (2 if downsample else 1)))
    source = torch.from_numpy(plane)[None, None]
    kernel = torch.from_numpy(
        scale_taps_for_proxy(taps if downsample else convert_to_plate_size(taps), proxy_scale, halves=downsample)
    ).float()[None]
    filters = build_downsampling_filters(kernel) if downsample else kernel[None, None]
    factor = 2 if downsample else 1
    result = np.empty((plane.shape[0] // factor, plane.shape[1] // factor), np.float32)

    def blur_tile(tile: Window) -> None:
        phases = functional.pixel_unshuffle(
            crop_with_margin(source, tile.scale(factor), factor * DOWNSAMPLING_RADIUS), factor
        )
        blurred = correlate(phases, filters)
        # A kernel's negative lobes would cause black rings around speculars, and alpha outside 0..1.
        floor = compute_local_min(phases.amin(1, keepdim=True), DOWNSAMPLING_RADIUS).clamp(max=0)
        ceiling = compute_local_max(phases.amax(1, keepdim=True), DOWNSAMPLING_RADIUS).clamp(min=1)
        result[tile.to_slices()] = blurred.clamp(crop_like(floor, blurred), crop_like(ceiling, blurred))[0, 0].numpy()

    process_tiles(Window.from_shape(result.shape), _TILE_SIZE, source.device, blur_tile)
    return result


def _apply_spread(plane: Pixels, spread: PointSpread) -> Pixels:
    """Blur the finite (h, w) `plane` with `spread`."""
    weights = spread.rasterise()
    # Large weights are applied by FFT, whose rounding errors would change black and other flat areas.
    blurred = cv2.filter2D(plane.astype(np.float64), -1, weights, borderType=cv2.BORDER_REFLECT)
    support = np.ones(weights.shape, np.uint8)
    return np.asarray(blurred.clip(cv2.erode(plane, support), cv2.dilate(plane, support)), np.float32)
