"""Straight alpha, as in PNG and TGA, whose colour is significant even where alpha is low or zero.

In a cut-out, alpha is coverage and the colour under zero alpha is only a fill. In a texture, alpha may hold gloss or
height, and the colour is a complete image. Plates are premultiplied in both cases, and `Part.hidden_planes` holds the
colour that premultiplication would lose.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.premultiplication import unpremultiply
from acutance.core.arrays.tiles import split_into_bands
from acutance.core.plate.layers import Layer
from acutance.core.plate.model import Part

# Alpha below this is treated as zero. Dividing by less would only amplify rounding errors.
TRANSPARENT_ALPHA = 1e-6
# The largest float32 that is treated as zero.
_MAX_TRANSPARENT_ALPHA = float(np.nextafter(np.float32(TRANSPARENT_ALPHA), np.float32(0)))
# In pixels: the margin outside a cut-out's edge, into which paint programs leave or spread its colour.
_BLEED_RADIUS = 2
# A channel name for alpha that is classified as an independent matte.
ALPHA_MATTE_CHANNEL = "straight.mask"
# Rows that are unpremultiplied at a time, so that no temporary array is the size of a plane.
_BAND_HEIGHT = 32


def has_straight_alpha(part: Part) -> bool:
    """Return whether `part`'s source or target file has straight alpha. Inks are never premultiplied in a plate."""
    return bool(part.header.get_int_attribute("oiio:UnassociatedAlpha")) and "A" in part.channels and not part.has_inks


def get_colour_channels(part: Part) -> list[str]:
    """Return the names of the channels of `part` that its straight alpha applies to."""
    names = list(part.channels)
    return [name for name in names[: names.index("A")] if name in ("R", "G", "B", "Y")]


def premultiply_part(part: Part) -> Part:
    """Return `part`, whose colour is straight, premultiplied. Colour under zero alpha goes to `hidden_planes`."""
    alpha = part.get_plane("A")
    names = get_colour_channels(part)
    is_transparent = alpha < TRANSPARENT_ALPHA
    has_hidden_colour = is_transparent.any() and any(part.get_plane(name)[is_transparent].any() for name in names)
    colour_planes = {name: np.where(is_transparent, np.float32(0), part.get_plane(name) * alpha) for name in names}
    return replace(
        part,
        channels=part.channels | colour_planes,
        hidden_planes={name: part.channels[name] for name in names} if has_hidden_colour else {},
    )


def unpremultiply_plane(part: Part, name: str, rows: slice = slice(None)) -> Pixels:
    """Return `rows` of colour channel `name`, unpremultiplied. Emission with zero alpha is unchanged."""
    alpha = part.channels["A"][rows]
    colour = part.channels[name][rows].astype(np.float32)
    hidden = part.hidden_planes.get(name)
    if hidden is not None and hidden.shape == part.channels[name].shape:
        np.copyto(colour, hidden[rows], where=(alpha < TRANSPARENT_ALPHA) & (colour == 0))
    for band in split_into_bands(len(colour), _BAND_HEIGHT):
        band_alpha = alpha[band].astype(np.float32, copy=False)
        colour[band] = unpremultiply(colour[band], band_alpha, min_alpha=_MAX_TRANSPARENT_ALPHA)
    return colour


def has_hidden_image(part: Part) -> bool:
    """Return whether the colour under zero alpha in `part` is more than one constant fill."""
    if not (part.hidden_planes and part.hidden_planes.keys() <= part.channels.keys() and "A" in part.channels):
        return False
    is_transparent = part.get_plane("A") < TRANSPARENT_ALPHA
    is_interior = ~dilate_mask(~is_transparent, _BLEED_RADIUS)
    is_tested = is_interior if is_interior.any() else is_transparent
    return bool(is_tested.any()) and any(
        np.ptp(unpremultiply_plane(part, name)[is_tested]) > 0 for name in part.hidden_planes
    )


def is_cut_out(part: Part) -> bool:
    """Return whether `part` has transparent pixels, with only a constant fill under them."""
    return bool((part.get_plane("A") < TRANSPARENT_ALPHA).any()) and not has_hidden_image(part)


def prepare_for_estimation(part: Part, layer: Layer) -> tuple[Part, Layer]:
    """Return `part` and its beauty `layer` for blur estimation.

    A texture's alpha is detached if it is zero everywhere or nowhere.
    """
    if layer.alpha == "A" and can_unpremultiply(part) and not is_cut_out(part) and not has_alpha_edges(part):
        return convert_alpha_to_matte(part), replace(layer, alpha=None)
    return part, layer


def can_unpremultiply(part: Part) -> bool:
    """Return whether `part` has a straight alpha that is not opaque, and no emission, which needs premultiplication."""
    if not has_straight_alpha(part) or part.get_plane("A").min() >= 1:
        return False
    is_transparent = part.get_plane("A") < TRANSPARENT_ALPHA
    return not any(part.get_plane(name)[is_transparent].any() for name in get_colour_channels(part))


def has_alpha_edges(part: Part) -> bool:
    """Return whether `part` has both transparent and non-transparent pixels."""
    alpha = part.get_plane("A")
    return bool(alpha.min() < TRANSPARENT_ALPHA <= alpha.max())


def convert_alpha_to_matte(part: Part) -> Part:
    """Return `part` with straight colour, and with its alpha renamed to `ALPHA_MATTE_CHANNEL`."""
    channels = part.channels | {name: unpremultiply_plane(part, name) for name in get_colour_channels(part)}
    renamed = {ALPHA_MATTE_CHANNEL if name == "A" else name: plane for name, plane in channels.items()}
    return replace(part, channels=renamed, hidden_planes={})


def dilate_mask(mask: NDArray[np.bool_], radius: int) -> NDArray[np.bool_]:
    """Return the (height, width) `mask` dilated by a square of `radius` pixels."""
    from scipy.ndimage import maximum_filter

    return np.asarray(maximum_filter(mask, 2 * radius + 1), np.bool_)
