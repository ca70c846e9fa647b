"""The adapter for JPEG, through imagecodecs. OpenImageIO has no CMYK, and aborts the process on a full disk."""

from pathlib import Path

import numpy as np
import OpenImageIO as oiio
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.io.formats import gain_map
from acutance.core.io.formats.adapter import FormatAdapter, ImageFile
from acutance.core.io.formats.gain_map import START_MARKER
from acutance.core.plate.metadata import get_icc_profile, remove_attributes
from acutance.core.plate.model import INKS

COMPRESSIONS = ("jpeg",)
EXIF_PREFIX = b"Exif\0\0"
_DEFAULT_QUALITY = 98
_JFIF_MARKER = b"\xff\xe0"
_COMMENT_MARKER = b"\xff\xfe"
# An upper bound on the size of a one-pixel JPEG without its attributes.
_TABLES_BYTES = 4096
_EXIF_ONLY_TAGS = range(0xA000, 0xA501)


class JpegAdapter(FormatAdapter):
    def amend_header(self, file: ImageFile, part_index: int, header: oiio.ImageSpec) -> None:
        content = file.path.read_bytes()
        gain_map.store_in_header(header, content, _split_segments(content)[0])
        if _has_gain_map_applied(header):
            header.set_format(oiio.UINT8)
            header.nchannels = 3
            header.channelnames = ("R", "G", "B")
            header.alpha_channel = -1
        if _has_inks(header):
            header.nchannels = len(INKS)
            header.channelnames = INKS

    def read_pixels(self, file: ImageFile, part_index: int, header: oiio.ImageSpec) -> Pixels | None:
        if _has_inks(header):
            # The file, following Photoshop, has 0 for full ink. Plates have 0 for none.
            return 1 - _decode_pixels(file.path, "CMYK")
        return _decode_pixels(file.path, "RGB") if _has_gain_map_applied(file.reader.spec()) else None

    def choose_compression(self, requested: str, inherited: str) -> str:
        return requested or COMPRESSIONS[0]

    def write_image(self, path: Path, header: oiio.ImageSpec, pixels: NDArray[np.uint8]) -> None:
        import imagecodecs

        quality = int(header.get_string_attribute("compression").partition(":")[2] or _DEFAULT_QUALITY)
        if pixels.shape[2] == len(INKS):
            encoded = imagecodecs.jpeg8_encode(255 - pixels, quality, colorspace="CMYK", outcolorspace="CMYK")
        else:
            subsampling = header.get_string_attribute("jpeg:subsampling", "4:4:4").replace(":", "")
            encoded = imagecodecs.jpeg8_encode(pixels, quality, subsampling=subsampling)
        encoder_segments, scan = _split_segments(bytes(encoded))
        segments = encode_metadata(path, remove_attributes(header, f"{gain_map.PAYLOAD_ATTRIBUTE}.*"))
        segments += [segment for segment in encoder_segments if not segment.startswith(_JFIF_MARKER)]
        if (payload := header.getattribute(gain_map.PAYLOAD_ATTRIBUTE)) is None:
            path.write_bytes(b"".join([START_MARKER, *segments, scan]))
        else:
            path.write_bytes(gain_map.attach_gain_map(segments, scan, *_split_segments(bytes(payload))))


def _has_inks(header: oiio.ImageSpec) -> bool:
    return header.get_string_attribute("jpeg:ColorSpace") in ("CMYK", "YCbCrK")


def _has_gain_map_applied(header: oiio.ImageSpec) -> bool:
    """Return whether OpenImageIO would give Ultra HDR's linear values, under the tags of its encoded base image."""
    return header.format.basetype == oiio.HALF


def _decode_pixels(path: Path, colour_model: str) -> Pixels:
    """Return the base image of `path` as (height, width, channels) from 0 to 1, in libjpeg's `colour_model`."""
    import imagecodecs

    pixels: Pixels = imagecodecs.jpeg8_decode(path.read_bytes(), outcolorspace=colour_model) / np.float32(255)
    return pixels


def encode_metadata(path: Path, header: oiio.ImageSpec) -> list[bytes]:
    """Return the attributes of `header` as JPEG segments, by having OpenImageIO write a one-pixel image to `path`."""
    pixel_header = oiio.ImageSpec(1, 1, 3, oiio.UINT8)
    pixel_header.extra_attribs = header.extra_attribs
    # Allocating the space first turns a full disk into an error.
    text_bytes = sum(len(entry.name) + len(str(entry.value).encode()) for entry in header.extra_attribs)
    path.write_bytes(bytes(_TABLES_BYTES + 2 * text_bytes + len(get_icc_profile(header))))
    writer = oiio.ImageOutput.create("jpeg")
    assert writer is not None
    if not (
        writer.open(str(path), pixel_header) and writer.write_image(np.zeros((1, 1, 3), np.uint8)) and writer.close()
    ):
        raise OSError(writer.geterror())
    return [_move_to_exif_directory(segment) for segment in _split_segments(path.read_bytes())[0]]


def _move_to_exif_directory(segment: bytes) -> bytes:
    """Return a segment with any lens and serial number tags in the Exif directory. OpenImageIO leaves them outside."""
    if not segment[4:].startswith(EXIF_PREFIX):
        return segment
    from PIL import ExifTags, Image

    exif = Image.Exif()
    exif.load(segment[4:])
    misplaced = [tag for tag in exif if tag in _EXIF_ONLY_TAGS]
    if not misplaced:
        return segment
    exif.get_ifd(ExifTags.IFD.Exif).update({tag: exif.pop(tag) for tag in misplaced})
    payload = exif.tobytes()
    return segment[:2] + (len(payload) + 2).to_bytes(2) + payload


def _split_segments(content: bytes) -> tuple[list[bytes], bytes]:
    """Return the leading application and comment segments of the JPEG `content`, and the remainder."""
    segments = []
    start = len(START_MARKER)
    while (marker := content[start : start + 2]) == _COMMENT_MARKER or b"\xff\xe0" <= marker <= b"\xff\xef":
        end = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        segments.append(content[start:end])
        start = end
    return segments, content[start:]
