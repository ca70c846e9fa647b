"""Premultiplied, sRGB-encoded RGBA colours, and the distances between them."""

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.premultiplication import unpremultiply
from acutance.core.arrays.srgb import decode_srgb

# Ottosson's Oklab, from linear sRGB.
_RGB_TO_LMS = np.array(
    [
        [0.4122214708, 0.5363325363, 0.0514459929],
        [0.2119034982, 0.6806995451, 0.1073969566],
        [0.0883024619, 0.2817188376, 0.6299787005],
    ],
    np.float32,
)
_LMS_TO_LAB = np.array(
    [
        [0.2104542553, 0.793617785, -0.0040720468],
        [1.9779984951, -2.428592205, 0.4505937099],
        [0.0259040371, 0.7827717662, -0.808675766],
    ],
    np.float32,
)
# A linear offset added to every colour, like a monitor's flare. Without it, Oklab's cube root exaggerates the distances
# between the darkest code values.
_FLARE = 0.02
# The weight of a difference in alpha, relative to one in Oklab's lightness.
_ALPHA_WEIGHT = 0.7


def convert_to_oklab(colours: Pixels) -> Pixels:
    """Return (..., 4) `colours` as the Oklab of their composite over black, followed by weighted alpha."""
    lab = np.cbrt((decode_srgb(colours[..., :3]) + np.float32(_FLARE)) @ _RGB_TO_LMS.T) @ _LMS_TO_LAB.T
    return np.concatenate([lab, _ALPHA_WEIGHT * colours[..., 3:]], -1)


def compute_distance(first: Pixels, second: Pixels) -> Pixels:
    """Return the Euclidean distance between the colours `first` and `second`, over the last axis."""
    difference = first - second
    length: Pixels = np.sqrt(np.einsum("...c,...c", difference, difference))
    return length


def premultiply_rgba(colours: Pixels) -> Pixels:
    """Return straight (..., 4) `colours` multiplied by their alpha."""
    return np.concatenate([colours[..., :3] * colours[..., 3:], colours[..., 3:]], -1)


def unpremultiply_rgba(colours: Pixels) -> Pixels:
    """Return (..., 4) `colours` divided by their alpha. Emission with zero alpha is unchanged."""
    alpha = colours[..., 3:]
    return np.concatenate([unpremultiply(colours[..., :3], alpha), alpha], -1)
