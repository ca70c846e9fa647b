"""Reading and editing a header's attributes."""

import re

import OpenImageIO as oiio

INTEROP_ID = "colorInteropID"


def remove_attributes(header: oiio.ImageSpec, pattern: str) -> oiio.ImageSpec:
    """Return a copy of `header` without the attributes whose full names match the regular expression `pattern`.

    OpenImageIO's patterns do not support alternation.
    """
    copy = header.copy()
    for name in [attribute.name for attribute in header.extra_attribs]:
        if re.fullmatch(pattern, name, re.IGNORECASE):
            copy.extra_attribs.remove(name)
    return copy


def is_tagged_as_data(header: oiio.ImageSpec) -> bool:
    return header.get_string_attribute(INTEROP_ID) == "data"


def remove_colour_tags(header: oiio.ImageSpec) -> oiio.ImageSpec:
    """Return a copy of `header` without its colour space. A `data` tag stays, since data is never converted."""
    result = remove_attributes(
        header,
        "ICCProfile.*|chromaticities|adoptedNeutral|colorInteropID|acesImageContainerFlag|CICP|oiio:Gamma|png:sRGB|"
        ".*:ColorSpace|tiff:PhotometricInterpretation|dpx:Transfer|dpx:Colorimetric",
    )
    if is_tagged_as_data(header):
        result.attribute(INTEROP_ID, "data")
    return result


def get_icc_profile(header: oiio.ImageSpec) -> bytes:
    """Return the ICC profile in `header`, or empty bytes if there is none."""
    profile = header.getattribute("ICCProfile")
    return b"" if profile is None else bytes(profile)
