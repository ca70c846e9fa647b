"""Reporting the values that a file's pixel type clips."""

from collections.abc import Callable

import numpy as np
import OpenImageIO as oiio

from acutance.core.arrays.tiles import split_into_bands
from acutance.core.io.formats.adapter import FileFormat
from acutance.core.plate import straight_alpha
from acutance.core.plate.model import Part

HALF_MAX = float(np.finfo(np.float16).max)
# In code values. Half an 8-bit step is lost to rounding anyway.
ROUNDING_TOLERANCE = 0.5 / 255
# Sharpening overshoots an integer source's range by up to this much, and clipping that loses nothing.
OVERSHOOT_TOLERANCE = 0.25
# Pixels per band, which bounds the memory for a large image.
_BAND_PIXELS = 2**22


def is_integer(pixel_type: oiio.TypeDesc) -> bool:
    return pixel_type.basetype not in (oiio.HALF, oiio.FLOAT, oiio.DOUBLE)


def _get_value_range(pixel_type: oiio.TypeDesc, file_format: FileFormat) -> tuple[float, float] | None:
    if pixel_type.basetype == oiio.HALF:
        return -HALF_MAX, HALF_MAX
    if file_format.is_unsigned:
        return 0, np.inf
    if file_format.has_integer_channels or not is_integer(pixel_type):
        return None
    return -1 if pixel_type.basetype in (oiio.INT8, oiio.INT16, oiio.INT32) else 0, 1


def describe_clipped_pixels(
    part: Part, file_format: FileFormat, tolerance: float, to_reported_value: Callable[[str, float], float]
) -> str:
    """Describe what writing `part` with its final header clips by more than `tolerance`, or return an empty string.

    `to_reported_value` converts a channel's stored value to the one that the message reports.
    """
    clipped_count = 0
    # Each entry is an extreme value and the limit that it is clipped to.
    maxima: list[tuple[float, float]] = []
    minima: list[tuple[float, float]] = []
    glows: list[float] = []
    for rows in split_into_bands(part.data_window.height, max(1, _BAND_PIXELS // part.data_window.width)):
        band = part.slice_rows(rows.start, rows.stop)
        clipped_mask = np.zeros((band.data_window.height, band.data_window.width), bool)
        for index, name in enumerate(band.channels):
            pixel_type = part.header.channelformat(index)
            limits = _get_value_range(pixel_type, file_format)
            if limits is None or (pixel_type.basetype == oiio.HALF and band.channels[name].dtype == np.float16):
                continue
            plane = band.get_plane(name)
            for extremes, limit, sign in (maxima, limits[1], 1), (minima, limits[0], -1):
                out_of_range = plane > limit + tolerance if sign > 0 else plane < limit - tolerance
                if out_of_range.any() and not is_integer(pixel_type):
                    out_of_range &= np.isfinite(plane)
                if out_of_range.any():
                    clipped_mask |= out_of_range
                    extremes.append(
                        (
                            to_reported_value(name, sign * float((sign * plane[out_of_range]).max())),
                            to_reported_value(name, limit),
                        )
                    )
        if straight_alpha.has_straight_alpha(part):
            # Straight colour is weighted by alpha, so in an integer type its premultiplied value cannot exceed alpha.
            alpha = band.get_plane("A")
            ceiling = alpha if is_integer(part.header.format) else np.where(alpha > 0, np.inf, 0)
            excess = (
                np.fmax.reduce([band.get_plane(name) for name in straight_alpha.get_colour_channels(part)]) - ceiling
            )
            if (glow := (excess > tolerance) & (alpha < 1)).any():
                clipped_mask |= glow
                glows.append(excess[glow].max())
        clipped_count += int(np.count_nonzero(clipped_mask))
    losses = []
    if maxima:
        losses.append("highlights up to {:.4g} are cut to {:.4g}".format(*max(maxima)))
    if minima:
        losses.append("values down to {:.4g} are raised to {:.4g}".format(*min(minima)))
    if glows:
        losses.append(f"a glow up to {max(glows):.4g} brighter than its alpha is lost to straight alpha")
    clipped_fraction = clipped_count / (part.data_window.width * part.data_window.height)
    return f"{100 * clipped_fraction:.3g}% of its pixels are clipped: {', and '.join(losses)}" if losses else ""
