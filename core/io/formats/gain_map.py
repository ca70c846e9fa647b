"""A JPEG's HDR gain map: a second JPEG that is scaled to the first, whatever their sizes.

The map is attached to the upscaled image unchanged. Multi-Picture Format, CIPA DC-007, gives its offset in the file.
"""

import struct
from collections.abc import Sequence

import numpy as np
import OpenImageIO as oiio

from acutance.core.resize.headers import GAIN_MAP_EXTENT

# The primary image's segments that declare the map, followed by the map's JPEG.
PAYLOAD_ATTRIBUTE = "acutance:gainMap"
LOSS_WARNING = "the HDR gain map is dropped, leaving the standard-range image; an uncropped JPEG keeps it"

START_MARKER = b"\xff\xd8"
XMP_PREFIX = b"http://ns.adobe.com/xap/1.0/\0"
_ISO_21496 = b"urn:iso:std:iso:ts:21496:-1\0"
_MPF = b"MPF\0"
_GAIN_MAP_MARKERS = (_ISO_21496, b"hdrgm:", b"HDRGainMap")
_MAP_METADATA_BYTES = 2**16
_VERSION_TAG, _IMAGE_COUNT_TAG, _ENTRIES_TAG = 0xB000, 0xB001, 0xB002
_LONG, _UNDEFINED = 4, 7
_PRIMARY_IMAGE = 0x030000
_MPF_SEGMENT_BYTES, _ENTRIES_OFFSET = 90, 50


def store_in_header(header: oiio.ImageSpec, content: bytes, segments: Sequence[bytes]) -> None:
    """Store any gain map of the JPEG `content`, whose leading `segments` are given, in `header`."""
    for image in _list_secondary_images(content):
        if any(marker in image[:_MAP_METADATA_BYTES] for marker in _GAIN_MAP_MARKERS):
            declarations = [segment for segment in segments if segment[4:].startswith((XMP_PREFIX, _ISO_21496))]
            payload = b"".join([START_MARKER, *declarations, image])
            header.attribute(PAYLOAD_ATTRIBUTE, f"uint8[{len(payload)}]", np.frombuffer(payload, np.uint8))
            header.attribute(GAIN_MAP_EXTENT, "float[2]", (header.width, header.height))
            return


def is_covering_image(header: oiio.ImageSpec) -> bool:
    """Return whether a header's gain map still spans its image, which a crop or padding would change."""
    return bool(
        np.allclose(sorted(header.getattribute(GAIN_MAP_EXTENT)), sorted([header.width, header.height]), 0.002, 1)
    )


def attach_gain_map(segments: Sequence[bytes], scan: bytes, declarations: Sequence[bytes], map_image: bytes) -> bytes:
    """Return a JPEG from its leading `segments` and the remainder, `scan`, with a gain map and its `declarations`."""
    has_new_xmp = any(segment[4:].startswith(XMP_PREFIX) for segment in declarations)
    retained_segments = [segment for segment in segments if not (has_new_xmp and segment[4:].startswith(XMP_PREFIX))]
    leading_bytes = b"".join([START_MARKER, *retained_segments, *declarations])
    primary_size = len(leading_bytes) + _MPF_SEGMENT_BYTES + len(scan)
    # Offsets count from the index's TIFF header, eight bytes into its segment.
    index = b"".join(
        [
            struct.pack(">2sH4s4sIH", b"\xff\xe2", _MPF_SEGMENT_BYTES - 2, _MPF, b"MM\0*", 8, 3),
            struct.pack(">HHI4s", _VERSION_TAG, _UNDEFINED, 4, b"0100"),
            struct.pack(">HHII", _IMAGE_COUNT_TAG, _LONG, 1, 2),
            struct.pack(">HHII4x", _ENTRIES_TAG, _UNDEFINED, 32, _ENTRIES_OFFSET),
            struct.pack(">III4x", _PRIMARY_IMAGE, primary_size, 0),
            struct.pack(">III4x", 0, len(map_image), primary_size - len(leading_bytes) - 8),
        ]
    )
    return leading_bytes + index + scan + map_image


def _list_secondary_images(content: bytes) -> list[bytes]:
    if _MPF + b"MM" not in content and _MPF + b"II" not in content:
        return []
    from io import BytesIO

    from PIL import JpegImagePlugin

    image = JpegImagePlugin.JpegImageFile(BytesIO(content))
    try:
        entries = (JpegImagePlugin._getmp(image) or {}).get(_ENTRIES_TAG, [])
    except SyntaxError, TypeError:
        # A malformed index leaves the primary image readable.
        return []
    return [content[image.info["mpoffset"] + entry["DataOffset"] :][: entry["Size"]] for entry in entries[1:]]
