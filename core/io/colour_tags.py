"""The colour tags that formats share: ICC profiles, code points, chromaticities, gamma and colour space names."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import OpenImageIO as oiio

from acutance.core.arrays.array_types import Pixels
from acutance.core.colour import conversion as colour
from acutance.core.colour import icc
from acutance.core.colour.conversion import DISPLAY, LINEAR, LINEAR_709, LOG
from acutance.core.colour.icc import ProfileSpace
from acutance.core.plate.metadata import get_icc_profile

# The attribute that names a colour space for which a format has no tag, such as log in a TIFF.
COLORSPACE_ATTRIBUTE = "acutance:colorspace"
# The Cineon transfer function has no standard interop ID.
LOG_INTEROP_ID = "acutance:log"
UNKNOWN_INTEROP_ID = "unknown"
_LINEAR_GAMUTS = (LINEAR_709, "lin_ap0_scene", "lin_ap1_scene", "lin_rec2020_scene", "lin_p3d65_scene")
# OpenEXR's convention for X, Y and Z stored in R, G and B. The white point sets only their scale, with no adaptation.
_XYZ_CHROMATICITIES = (1, 0, 0, 1, 0, 0, 1 / 3, 1 / 3)
# In CIE x and y: more than the rounding of a file's primaries, and less than any two gamuts differ by.
_CHROMATICITY_TOLERANCE = 2e-3
# In code values: half an 8-bit step.
_CODE_TOLERANCE = 0.5 / 255
_TRANSFER_TABLE_SIZE = 4096


def read_standard_tags(header: oiio.ImageSpec, default: str | None) -> str:
    """Return the colour space that `header` declares, else `default`, else the conventional one for its pixel type."""
    # OpenImageIO reports sRGB for untagged files of many formats, so that does not count as a tag.
    reported_space = resolve_tag_name(header.get_string_attribute("oiio:ColorSpace"))
    # PNG's order of precedence is used for all formats.
    return (
        (reported_space if header.getattribute("CICP") else None)
        or _identify_profile(get_icc_profile(header))
        or (DISPLAY if header.get_int_attribute("png:sRGB") else None)
        or resolve_tag_name(header.get_string_attribute(COLORSPACE_ATTRIBUTE))
        or identify_colorspace(header.getattribute("chromaticities"), header.get_float_attribute("oiio:Gamma") or None)
        or (default if reported_space in (None, DISPLAY) else None)
        or reported_space
        or _get_conventional_colorspace(header)
    )


def set_standard_tags(header: oiio.ImageSpec, space: str, *, has_icc_profile: bool) -> None:
    """Declare `space` in `header`, by a profile if the format `has_icc_profile`, and otherwise by name."""
    if colour.is_data(space):
        header.attribute(COLORSPACE_ATTRIBUTE, "data")
        return
    transfer_type = colour.get_transfer_type(space)
    if is_conventional_colorspace(header, space):
        if space == DISPLAY:
            header.attribute("oiio:ColorSpace", colour.SRGB)
    elif has_icc_profile and transfer_type != "log":
        transfer = 1.0 if transfer_type == "linear" else _sample_transfer_function(space)
        is_grey = header.channelnames[0] == "Y"
        set_profile(header, icc.make_profile(colour.compute_chromaticities(space), transfer, is_grey=is_grey))
    elif not isinstance(space, ProfileSpace):
        header.attribute(COLORSPACE_ATTRIBUTE, space)


def is_conventional_colorspace(header: oiio.ImageSpec, space: str) -> bool:
    """Return whether readers assume `space` for an untagged file with the pixel type of `header`."""
    return colour.is_same_space(space, _get_conventional_colorspace(header))


def resolve_tag_name(name: str) -> str | None:
    """Return the colour space that a tag calls `name`, or None if no config defines it."""
    if name in (LINEAR, LOG, DISPLAY, LOG_INTEROP_ID, colour.SRGB):
        return {LOG_INTEROP_ID: LOG, colour.SRGB: DISPLAY}.get(name, name)
    return None if name in ("", "CMYK", UNKNOWN_INTEROP_ID) else colour.find_canonical_name(name)


def identify_colorspace(chromaticities: Sequence[float] | None, gamma: float | None) -> str | None:
    """Return the colour space with `chromaticities`, by default Rec. 709's, and `gamma`, by default sRGB's transfer."""
    if chromaticities is None and gamma in (None, 1.0):
        return None
    primaries = tuple(chromaticities or icc.REC_709)
    if gamma == 1:
        gamuts = {name: colour.compute_chromaticities(name) for name in _LINEAR_GAMUTS}
        for name, gamut in (gamuts | {"lin_ciexyzd65_scene": _XYZ_CHROMATICITIES}).items():
            if np.allclose(primaries, gamut, atol=_CHROMATICITY_TOLERANCE):
                return colour.find_canonical_name(name)
    try:
        profile = icc.make_profile(primaries, gamma or _sample_transfer_function(DISPLAY))
    except RuntimeError, ValueError:
        # Degenerate primaries, such as all zeros, declare nothing.
        return None
    return ProfileSpace(profile, primaries) if gamma == 1 else _identify_profile(profile)


def has_corrupt_profile(header: oiio.ImageSpec) -> bool:
    profile = get_icc_profile(header)
    return icc.get_device_space(profile) in ("rgb", "gray") and _match_profile(profile) is None


def is_profile_applicable(header: oiio.ImageSpec) -> bool:
    """Return whether any ICC profile in `header` is valid, and is for its colour channels."""
    profile = get_icc_profile(header)
    device_space = {"C": "cmyk", "Y": "gray"}.get(header.channelnames[0], "rgb")
    return not profile or (icc.get_device_space(profile) == device_space and not has_corrupt_profile(header))


def set_profile(header: oiio.ImageSpec, profile: bytes) -> None:
    header.attribute("ICCProfile", f"uint8[{len(profile)}]", np.frombuffer(profile, np.uint8))


def _get_conventional_colorspace(header: oiio.ImageSpec) -> str:
    return LINEAR if header.format.basetype in (oiio.HALF, oiio.FLOAT, oiio.DOUBLE) else DISPLAY


def _identify_profile(profile: bytes) -> str | None:
    """Return the colour space of an RGB or grey `profile` under the active config, or None."""
    space = _match_profile(profile) if icc.get_device_space(profile) in ("rgb", "gray") else None
    return space if space is None or isinstance(space, ProfileSpace) else resolve_tag_name(space)


@lru_cache(maxsize=16)
def _match_profile(profile: bytes) -> str | None:
    """Return the standard colour space that `profile` equals, else a `ProfileSpace`, or None if it is corrupt."""
    space = ProfileSpace(profile)
    levels = np.array([0, 0.03, 0.1, 0.3, 0.6, 1], np.float32)
    encoded = np.stack(np.meshgrid(levels, levels, levels), -1).reshape(1, -1, 3)
    if icc.get_device_space(profile) == "gray":
        encoded = levels[None, :, None].repeat(3, 2)
    try:
        linear_rgb = space.to_rec709(encoded)
    except RuntimeError:
        return None
    for name in colour.SRGB, *_LINEAR_GAMUTS:
        expected = colour.convert_pixels(encoded, name, LINEAR_709)
        # Primaries are stored to few digits, and near black a transfer function would magnify their rounding.
        tolerance = _CODE_TOLERANCE * np.sqrt(np.abs(expected).max(2, keepdims=True)) + 1e-5
        if (np.abs(linear_rgb - expected) <= tolerance).all():
            return name
    return space


def _sample_transfer_function(space: str) -> Pixels:
    """Return the linear values of evenly spaced greys from 0 to 1 in `space`."""
    encoded = np.linspace(0, 1, _TRANSFER_TABLE_SIZE, dtype=np.float32)[None, :, None].repeat(3, 2)
    return colour.convert_pixels(encoded, space, LINEAR_709)[0, :, 1]
