"""Text records after the image data, for formats that cannot store custom attributes. Other readers skip them."""

import os
import re
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

_SEARCH_BYTES = 512
_TARGA_FOOTER_BYTES = 26
# Each element's ID, and the byte that gives the size of its length field.
_MATROSKA_VOID = bytes.fromhex("ec 01")
_MXF_FILL = bytes.fromhex("060e2b34 01010102 03010210 01000000 83")


@dataclass(frozen=True, kw_only=True)
class _TrailerLayout:
    """Where and how a format tolerates a trailer."""

    # From the record's length: the header of a padding element, in a format that allows only its own elements.
    pack_header: Callable[[int], bytes] = lambda _: b""
    # From the open file: the size in bytes of a footer that must stay last.
    read_footer_size: Callable[[BinaryIO], int] = lambda _: 0


def _read_mxf_footer_size(file: BinaryIO) -> int:
    """Return the size of the random index pack, which is stored in its last four bytes."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - 4))
    return int.from_bytes(file.read())


_PLAIN_LAYOUT = _TrailerLayout()
_ISO_BMFF_LAYOUT = _TrailerLayout(pack_header=lambda length: struct.pack(">I4s", 8 + length, b"free"))
_MATROSKA_LAYOUT = _TrailerLayout(pack_header=lambda length: _MATROSKA_VOID + length.to_bytes(7))
_LAYOUTS = {
    "jpegxl": _ISO_BMFF_LAYOUT,
    "mov": _ISO_BMFF_LAYOUT,
    "mp4": _ISO_BMFF_LAYOUT,
    "matroska": _MATROSKA_LAYOUT,
    "webm": _MATROSKA_LAYOUT,
    "mxf": _TrailerLayout(
        pack_header=lambda length: _MXF_FILL + length.to_bytes(3), read_footer_size=_read_mxf_footer_size
    ),
    "targa": _TrailerLayout(read_footer_size=lambda _: _TARGA_FOOTER_BYTES),
}


def append_record(path: Path, format_name: str, text: str) -> None:
    """Append a record of `text` to the complete file `path`, before any footer."""
    layout = _LAYOUTS.get(format_name, _PLAIN_LAYOUT)
    record = f"<!-- {text} -->\n".encode()
    with path.open("r+b") as file:
        footer_offset = _seek_to_footer(file, layout)
        footer = file.read()
        file.seek(footer_offset)
        file.write(layout.pack_header(len(record)) + record + footer)


def find_record(path: Path, prefix: str, format_name: str = "") -> str:
    """Return the remainder of the record in `path` that starts with `prefix`, or an empty string."""
    with path.open("rb") as file:
        footer_offset = _seek_to_footer(file, _LAYOUTS.get(format_name, _PLAIN_LAYOUT))
        file.seek(max(0, footer_offset - _SEARCH_BYTES))
        match = re.search(b"<!-- " + re.escape(prefix.encode()) + b"(.*?) -->\n", file.read(_SEARCH_BYTES))
    return match[1].decode(errors="replace") if match else ""


def _seek_to_footer(file: BinaryIO, layout: _TrailerLayout) -> int:
    """Seek to the footer of `file`, or to its end if it has none, and return that offset."""
    footer_size = layout.read_footer_size(file)
    return file.seek(max(0, file.seek(0, os.SEEK_END) - footer_size))
