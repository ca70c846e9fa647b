"""Fields of a QuickTime or MP4 track that FFmpeg does not read or write."""

import os
import re
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

# Graphics modes of a video media header, from Apple's QuickTime File Format Specification.
PREMULTIPLIED_WHITE = 0x101
PREMULTIPLIED_BLACK = 0x102
_GRAPHICS_MODE_OFFSET = 4
_VIDEO_HEADER_PATH = (b"moov", b"trak", b"mdia", b"minf", b"vmhd")
_MEDIA_HEADER_PATH = (b"moov", b"trak", b"mdia", b"mdhd")
# By the media header's version.
_LANGUAGE_OFFSETS = (20, 32)
_UNSPECIFIED_LANGUAGE = b"\x7f\xff"


def read_graphics_mode(path: Path) -> int:
    """Return the graphics mode of the first video track, or 0 if there is none."""
    with path.open("rb") as file:
        for offset in _find_boxes(file, _VIDEO_HEADER_PATH):
            file.seek(offset + _GRAPHICS_MODE_OFFSET)
            return int.from_bytes(file.read(2))
    return 0


def write_graphics_mode(file: BinaryIO, mode: int) -> None:
    file.seek(next(_find_boxes(file, _VIDEO_HEADER_PATH)) + _GRAPHICS_MODE_OFFSET)
    file.write(mode.to_bytes(2))


def write_languages(file: BinaryIO, languages: Sequence[str]) -> None:
    """Give each track that has no language its ISO 639-2 code. In MOV, FFmpeg writes only Macintosh language codes."""
    for offset, language in zip(_find_boxes(file, _MEDIA_HEADER_PATH), languages, strict=False):
        file.seek(offset)
        language_offset = file.seek(offset + _LANGUAGE_OFFSETS[file.read(1)[0]])
        if file.read(2) == _UNSPECIFIED_LANGUAGE and re.fullmatch("[a-z]{3}", language) and language != "und":
            file.seek(language_offset)
            # Three characters of five bits each.
            characters = zip(language.encode(), (10, 5, 0), strict=True)
            file.write(sum((character & 0x1F) << shift for character, shift in characters).to_bytes(2))


def _find_boxes(file: BinaryIO, path: Sequence[bytes], start: int = 0, end: int | None = None) -> Iterator[int]:
    """Yield the payload offset of each box at `path`, between the byte offsets `start` and `end`."""
    end = file.seek(0, os.SEEK_END) if end is None else end
    while start + 16 <= end:
        file.seek(start)
        size, name, large_size = struct.unpack(">I4sQ", file.read(16))
        payload_offset = start + (16 if size == 1 else 8)
        box_end = min(end, start + {0: end, 1: large_size}.get(size, size))
        if box_end < payload_offset:
            return
        if name == path[0]:
            yield from _find_boxes(file, path[1:], payload_offset, box_end) if path[1:] else [payload_offset]
        start = box_end
