"""The adapter for WebP, and its RIFF chunks.

Pillow writes it, since OpenImageIO discards colour under zero alpha, and crashes on a full disk.
"""

import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import OpenImageIO as oiio
from numpy.typing import NDArray

from acutance.core.io.formats import jpeg
from acutance.core.io.formats.adapter import ImageFile, StraightAlphaAdapter
from acutance.core.io.formats.gain_map import XMP_PREFIX
from acutance.core.plate.metadata import get_icc_profile

COMPRESSIONS = ("lossless", "webp")
# In the flags of the VP8X chunk.
PROFILE_FLAG = 0x20
_DEFAULT_LOSSY_QUALITY = 98
# In lossless mode the quality is the encoder's effort. This is libwebp's default.
_DEFAULT_LOSSLESS_QUALITY = 75
# "RIFF", the length of the remainder, and "WEBP".
_HEADER_BYTES = 12


class WebpAdapter(StraightAlphaAdapter):
    def is_animation(self, file: ImageFile) -> bool:
        return file.reader.seek_subimage(1, 0)

    def choose_compression(self, requested: str, inherited: str) -> str:
        return requested or COMPRESSIONS[0]

    def write_image(self, path: Path, header: oiio.ImageSpec, pixels: NDArray[np.uint8]) -> None:
        from PIL import Image

        method, _, quality = header.get_string_attribute("compression").partition(":")
        is_lossless = method == "lossless"
        default_quality = _DEFAULT_LOSSLESS_QUALITY if is_lossless else _DEFAULT_LOSSY_QUALITY
        segments = jpeg.encode_metadata(path, header)
        Image.fromarray(pixels).save(
            path,
            "WEBP",
            lossless=is_lossless,
            # Retain colour under zero alpha.
            exact=is_lossless,
            quality=min(int(quality or default_quality), 100),
            icc_profile=get_icc_profile(header),
            exif=_find_payload(segments, jpeg.EXIF_PREFIX),
            xmp=_find_payload(segments, XMP_PREFIX),
        )


def _find_payload(segments: Sequence[bytes], prefix: bytes) -> bytes:
    """Return what follows `prefix` in the first of the JPEG `segments` that has it, or empty bytes."""
    return next((segment[4:].removeprefix(prefix) for segment in segments if segment[4:].startswith(prefix)), b"")


def pack_chunk(name: bytes, data: bytes) -> bytes:
    """Return a RIFF chunk, padded to an even length."""
    return name + struct.pack("<I", len(data)) + data + bytes(len(data) % 2)


def pack_size(width: int, height: int) -> bytes:
    """Return a size in pixels as the VP8X and ANMF chunks store it."""
    return (width - 1).to_bytes(3, "little") + (height - 1).to_bytes(3, "little")


def iterate_chunks(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """Yield the name and the data of each chunk in `file`."""
    end_offset = 8 + int.from_bytes(file.read(_HEADER_BYTES)[4:8], "little")
    while file.tell() < end_offset and len(chunk_header := file.read(8)) == 8:
        length = int.from_bytes(chunk_header[4:], "little")
        yield chunk_header[:4], file.read(min(length + length % 2, end_offset))[:length]
