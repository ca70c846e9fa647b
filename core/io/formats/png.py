"""The adapter for PNG, which handles the chunks that OpenImageIO drops or corrupts: animation, colour and text."""

import os
import struct
import zlib
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path
from typing import BinaryIO

import OpenImageIO as oiio

from acutance.core.colour import conversion as colour
from acutance.core.io.colour_tags import is_conventional_colorspace
from acutance.core.io.formats.adapter import (
    INCOMPLETE_FILE_MESSAGE,
    PROVENANCE_ATTRIBUTE,
    FileFormat,
    FormatAdapter,
    ImageFile,
)
from acutance.core.plate.metadata import get_icc_profile
from acutance.core.plate.model import Part

SIGNATURE = b"\x89PNG\r\n\x1a\n"
_END_CHUNK = b"\0\0\0\0IEND\xae\x42\x60\x82"
_CHECKSUM_BYTES = 4
# gAMA and cHRM store fixed-point numbers with this scale.
_FIXED_POINT_SCALE = 100_000
# OpenImageIO's attribute names for the standard keywords.
_KEYWORD_ATTRIBUTES = {"Description": "ImageDescription", "Author": "Artist", "Title": "DocumentName"}
# OpenImageIO decodes these into separate attributes.
_STRUCTURED_KEYWORDS = ("XML:com.adobe.xmp", "Raw profile type")
_MAX_TEXT_BYTES = 2**23
_COLOUR_CHUNKS = (b"sRGB", b"gAMA", b"cHRM")
# On grain and halftone dots, zlib's higher levels take several times as long and save little.
_COMPRESSION_LEVEL = 2


class PngAdapter(FormatAdapter):
    def is_animation(self, file: ImageFile) -> bool:
        return read_frame_count(file.opened_path) > 1

    def amend_header(self, file: ImageFile, part_index: int, header: oiio.ImageSpec) -> None:
        """Add the colour chunks to `header`, and decode all text with the right encoding."""
        if header.getattribute("CICP") is None:
            # OpenImageIO reports sRGB for an untagged file, and ignores primaries.
            header.erase_attribute("oiio:ColorSpace")
        with file.opened_path.open("rb") as stream:
            for name, length in iterate_chunks(stream):
                if name not in (b"IDAT", b"fdAT"):
                    _set_chunk_attribute(header, name, stream.read(length))

    def prepare_header(self, header: oiio.ImageSpec, *, is_same_format: bool) -> None:
        header.attribute("png:compressionLevel", _COMPRESSION_LEVEL)

    def set_colour_tags(
        self, file_format: FileFormat, header: oiio.ImageSpec, source_header: oiio.ImageSpec, space: str
    ) -> None:
        super().set_colour_tags(file_format, header, source_header, space)
        if colour.is_data(space) or is_conventional_colorspace(header, space):
            return
        if colour.get_transfer_type(space) == "linear":
            # Many readers ignore the ICC profile.
            header.attribute("oiio:Gamma", 1.0)
        elif code_points := colour.get_cicp(space):
            header.attribute("CICP", "int[4]", code_points)

    def finalise_headers(self, headers: Sequence[oiio.ImageSpec], source_header: oiio.ImageSpec, space: str) -> None:
        for header in headers:
            if space == colour.DISPLAY and not (get_icc_profile(header) or header.getattribute("oiio:Gamma")):
                header.attribute("png:sRGB", 1)
            # OpenImageIO would derive tags from this, and overwrite ours.
            header.erase_attribute("oiio:ColorSpace")

    def embed_provenance(self, header: oiio.ImageSpec, record: str) -> None:
        header.attribute(PROVENANCE_ATTRIBUTE, record)

    def patch_file(self, path: Path, final_name: str, parts: Sequence[Part]) -> None:
        """Replace the colour chunks with those of the header, and store UTF-8 text in iTXt chunks."""
        if not _has_end_chunk(path):
            raise OSError(INCOMPLETE_FILE_MESSAGE)
        with path.open("rb") as file:
            header_chunk, *chunks = [(name, file.read(length)) for name, length in iterate_chunks(file)]
        other_chunks = [(name, data) for name, data in chunks if name not in _COLOUR_CHUNKS]
        with path.open("wb") as file:
            file.write(SIGNATURE)
            for name, data in [header_chunk, *_encode_colour_chunks(parts[0].header), *other_chunks]:
                if name == b"tEXt" and not data.isascii():
                    # tEXt is Latin-1. The zeros declare no compression and no language.
                    file.write(pack_chunk(b"iTXt", data.replace(b"\0", bytes(5), 1)))
                else:
                    file.write(pack_chunk(name, data))

    def has_valid_checksums(self, path: Path) -> bool:
        from PIL.PngImagePlugin import ChunkStream

        with path.open("rb") as file:
            file.seek(len(SIGNATURE))
            try:
                ChunkStream(file).verify()
            except SyntaxError, OSError:
                return False
        return _has_end_chunk(path)


def read_frame_count(path: Path) -> int:
    """Return the number of frames that `path` declares."""
    return int.from_bytes(read_animation_control(path)[:4]) or 1


def read_animation_control(path: Path) -> bytes:
    """Return the acTL chunk of `path`: the frame count and the play count, in four bytes each. A still's is empty."""
    with path.open("rb") as file:
        leading_chunks = takewhile(lambda entry: entry[0] != b"IDAT", iterate_chunks(file))
        return next((file.read(min(length, 8)) for name, length in leading_chunks if name == b"acTL"), b"")


def pack_chunk(name: bytes, data: bytes) -> bytes:
    """Return a chunk with its length and checksum."""
    return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))


def iterate_chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """Yield each chunk's name and length, with `file` positioned at its data. Stop at a truncated or invalid one."""
    from PIL.PngImagePlugin import ChunkStream

    stream = ChunkStream(file)
    file.seek(len(SIGNATURE))
    name = b""
    while name != b"IEND":
        try:
            name, data_offset, length = stream.read()
        except struct.error, SyntaxError:
            return
        yield name, length
        file.seek(data_offset + length + _CHECKSUM_BYTES)


def _has_end_chunk(path: Path) -> bool:
    """Return whether `path` ends with IEND, whose absence decoders do not report."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(_END_CHUNK)))
        return file.read() == _END_CHUNK


def _set_chunk_attribute(header: oiio.ImageSpec, name: bytes, data: bytes) -> None:
    """Set the attribute of `header` that corresponds to a colour or text chunk."""
    if name == b"sRGB":
        header.attribute("png:sRGB", 1)
    elif name == b"gAMA" and any(data):
        header.attribute("oiio:Gamma", _FIXED_POINT_SCALE / int.from_bytes(data))
    elif name == b"cHRM" and len(data) == 32:
        # The chunk has the white point first.
        values = [value / _FIXED_POINT_SCALE for value in struct.unpack(">8i", data)]
        header.attribute("chromaticities", "float[8]", (*values[2:], *values[:2]))
    elif name in (b"tEXt", b"zTXt", b"iTXt") and (entry := _decode_text(name, data)):
        keyword, text = entry
        if keyword.isascii() and not keyword.startswith(_STRUCTURED_KEYWORDS):
            header.attribute(_KEYWORD_ATTRIBUTES.get(keyword, keyword), text)


def _decode_text(name: bytes, data: bytes) -> tuple[str, str] | None:
    """Return a text chunk's keyword and text, or None if it is corrupt, which does not affect the image.

    Pillow raises for compressed text over 1 MiB, and reads every tEXt chunk as Latin-1.
    """
    keyword, _, body = data.partition(b"\0")
    is_compressed = name == b"zTXt" or (name == b"iTXt" and body[:1] == b"\1")
    if name == b"iTXt":
        body = body[2:].split(b"\0", 2)[-1]
    elif is_compressed:
        body = body[1:]
    try:
        body = zlib.decompressobj().decompress(body, _MAX_TEXT_BYTES) if is_compressed else body
    except zlib.error:
        return None
    try:
        # Many programs write UTF-8 where Latin-1 is specified, and Latin-1 is rarely valid UTF-8.
        return keyword.decode("latin-1"), body.decode()
    except UnicodeDecodeError:
        return keyword.decode("latin-1"), body.decode("latin-1")


def _encode_colour_chunks(header: oiio.ImageSpec) -> Iterator[tuple[bytes, bytes]]:
    if header.get_int_attribute("png:sRGB") and header.getattribute("ICCProfile") is None:
        yield b"sRGB", b"\0"
    if gamma := header.get_float_attribute("oiio:Gamma"):
        yield b"gAMA", struct.pack(">I", round(_FIXED_POINT_SCALE / gamma))
    if chromaticities := header.getattribute("chromaticities"):
        values = (*chromaticities[6:], *chromaticities[:6])
        yield b"cHRM", struct.pack(">8i", *(round(value * _FIXED_POINT_SCALE) for value in values))
