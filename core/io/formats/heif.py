"""The adapter for HEIC and AVIF, which OpenImageIO's wheel cannot read. It decodes them to PNG with the same tags."""

import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO as oiio
from numpy.typing import NDArray

from acutance.core.errors import AcutanceError
from acutance.core.io.formats import png
from acutance.core.io.formats.adapter import FormatAdapter

_AVIF_BRANDS = (b"avif", b"avis")
_HEIC_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"mif1")
# The item properties lie within this many bytes of a file's start.
_METADATA_BYTES = 2**18
_COLOUR_BOX = re.compile(rb"colrnclx\0(.)\0(.)", re.DOTALL)
_BIT_DEPTH_BOX = re.compile(rb"av1C..(.)", re.DOTALL)
_HIGH_BIT_DEPTH, _TWELVE_BIT = 0x40, 0x20
# H.273 primaries: BT.709 and unspecified. Transfers: those that are shown as sRGB, and unspecified.
_DEFAULT_PRIMARIES = (1, 2)
_DEFAULT_TRANSFERS = (1, 2, 6, 13, 14, 15)
_SRGB_TRANSFER = 13
_PNG_HEADER_BYTES = 33


class HeifAdapter(FormatAdapter):
    def needs_conversion(self, path: Path, opened_path: Path, signature: bytes) -> bool:
        return signature[4:8] == b"ftyp" and signature[8:12] in _AVIF_BRANDS + _HEIC_BRANDS

    def convert_file(self, path: Path, directory: Path) -> Path:
        png_path = directory / "decoded.png"
        _convert_to_png(path, png_path)
        return png_path

    def list_read_warnings(self, path: Path, headers: Sequence[oiio.ImageSpec]) -> list[str]:
        with path.open("rb") as file:
            metadata = file.read(_METADATA_BYTES).partition(b"mdat")[0]
        has_gain_map = b"tmap" in metadata or b"hdrgainmap" in metadata
        return ["its HDR gain map is not read, only the base image"] if has_gain_map else []


def _convert_to_png(path: Path, png_path: Path) -> None:
    """Write the primary image with its ICC profile or code points, and its Exif."""
    import imagecodecs

    content = path.read_bytes()
    metadata = content[:_METADATA_BYTES].partition(b"mdat")[0]
    is_avif = any(brand in content[8 : int.from_bytes(content[:4])] for brand in _AVIF_BRANDS)
    pixels, tags = _decode_avif(path, content, metadata) if is_avif else _decode_heic(path)
    chunks = {}
    if tags.get("icc_profile"):
        chunks[b"iCCP"] = b"profile\0\0" + zlib.compress(tags["icc_profile"])
    elif match := _COLOUR_BOX.search(metadata):
        primaries, transfer = ord(match[1]), ord(match[2])
        if primaries not in _DEFAULT_PRIMARIES or transfer not in _DEFAULT_TRANSFERS:
            primaries = 1 if primaries in _DEFAULT_PRIMARIES else primaries
            chunks[b"cICP"] = bytes([primaries, _SRGB_TRANSFER if transfer in _DEFAULT_TRANSFERS else transfer, 0, 1])
    if tags.get("exif"):
        chunks[b"eXIf"] = tags["exif"].removeprefix(b"Exif\0\0")
    encoded = bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels), level=0))
    packed_chunks = (png.pack_chunk(name, data) for name, data in chunks.items())
    png_path.write_bytes(b"".join([encoded[:_PNG_HEADER_BYTES], *packed_chunks, encoded[_PNG_HEADER_BYTES:]]))


def _decode_avif(path: Path, content: bytes, metadata: bytes) -> tuple[NDArray[Any], dict[Any, Any]]:
    """Return the pixels and the tags. Pillow reads the tags, with rotation as Exif, but decodes only eight bits."""
    import imagecodecs
    from PIL import AvifImagePlugin

    with AvifImagePlugin.AvifImageFile(path) as image:
        if image.n_frames > 1:
            raise AcutanceError(f"{path}: is an animated AVIF, which cannot be read; convert it to APNG or a movie")
        tags = dict(image.info)
    pixels = imagecodecs.avif_decode(content)
    if pixels.dtype == np.uint16:
        flags = [ord(box) for box in _BIT_DEPTH_BOX.findall(metadata)]
        bit_count = 12 if any(flag & _HIGH_BIT_DEPTH and flag & _TWELVE_BIT for flag in flags) else 10
        pixels = np.round(pixels * np.float32(65535 / (2**bit_count - 1))).astype(np.uint16)
    return pixels, tags


def _decode_heic(path: Path) -> tuple[NDArray[Any], dict[Any, Any]]:
    """Return the pixels and the tags. libheif rotates the pixels, so the Exif orientation is reset."""
    import pillow_heif

    image = pillow_heif.open_heif(path, convert_hdr_to_8bit=False)
    pillow_heif.set_orientation(image.info)
    return np.array(image), dict(image.info)
