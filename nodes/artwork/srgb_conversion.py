"""Converting between a plate's colour and the premultiplied sRGB RGBA that the clip-art and halftone methods use."""

from collections.abc import Callable

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.non_finite import fill_non_finite
from acutance.core.arrays.premultiplication import unpremultiply
from acutance.core.arrays.srgb import decode_srgb, encode_srgb
from acutance.core.colour.conversion import get_transfer_type
from acutance.core.plate.layers import Layer, extract_rgba
from acutance.core.plate.model import Part, Plate

# The square of a value up to this still fits in a float32.
_MAX_MAGNITUDE = 1e15


def extract_srgb(plate: Plate, part: Part, layer: Layer) -> Pixels:
    """Return colour `layer` as (h, w, 4) premultiplied, sRGB-encoded RGBA."""
    pixels = fill_non_finite(extract_rgba(part, layer).transpose(2, 0, 1)).transpose(1, 2, 0)
    return convert_to_srgb(plate, pixels.clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE))


def convert_to_srgb(plate: Plate, values: Pixels) -> Pixels:
    """Return the (..., 4) `values`, which are in `plate`'s colour space, sRGB-encoded."""
    return _apply_transfer_function(plate, values, encode_srgb)


def convert_from_srgb(plate: Plate, srgb: Pixels) -> Pixels:
    """Return the (..., 4) sRGB-encoded `srgb` in `plate`'s colour space."""
    return _apply_transfer_function(plate, srgb, decode_srgb)


def convert_to_layer_planes(plate: Plate, layer: Layer, srgb: Pixels) -> Pixels:
    """Return the (..., 4) `srgb` as (channels, ...) planes in `plate`'s colour space, with only `layer`'s channels."""
    return np.moveaxis(convert_from_srgb(plate, srgb), -1, 0)[
        [*range(len(layer.channels)), 3][: len(layer.all_channels)]
    ]


def _apply_transfer_function(plate: Plate, pixels: Pixels, transfer_function: Callable[[Pixels], Pixels]) -> Pixels:
    """Apply `transfer_function` to the straight colour of (..., 4) `pixels`, if `plate` is scene-linear."""
    if get_transfer_type(plate.colorspace) != "linear":
        return pixels
    # Channel by channel, since numpy is slow along an axis of three.
    *planes, alpha = np.moveaxis(pixels, -1, 0)
    coverage = np.where(alpha > 0, alpha, np.float32(1))
    results = [transfer_function(unpremultiply(plane, coverage)) * coverage for plane in planes]
    return np.moveaxis(np.stack([*results, alpha]), 0, -1)
