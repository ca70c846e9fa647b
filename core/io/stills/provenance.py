"""The provenance record in each rendered file, which identifies its inputs and shows that it is intact.

It reads `acutance-1:<digest>:<checksum>`. As part of the file, it is replaced atomically and copied with the pixels.
The checksum is the CRC-32 of the rest of the file. It stays blank in a format that has checksums of its own.
"""

import mmap
import zlib
from pathlib import Path

from acutance.core.errors import AcutanceError
from acutance.core.io.formats import trailer
from acutance.core.io.formats.adapter import PROVENANCE_ATTRIBUTE
from acutance.core.io.formats.registry import find_format, get_format_by_name
from acutance.core.io.stills.read import describe_first_frame

_PREFIX = "acutance-1:"
_BLANK_CHECKSUM = "0" * 8
_SEARCH_BYTES = 2**16
_READ_BLOCK_BYTES = 2**22


def format_blank_record(digest: str) -> str:
    """Return a record of `digest` with a blank checksum."""
    return f"{_PREFIX}{digest}:{_BLANK_CHECKSUM}"


def finalise_record(path: Path, format_name: str, digest: str | None) -> None:
    """Complete the record of `digest` in the newly written file `path`. Do nothing if `digest` is None."""
    file_format = get_format_by_name(format_name)
    if not digest or file_format.has_checksums:
        return
    if not file_format.has_header_provenance:
        trailer.append_record(path, format_name, format_blank_record(digest))
    with path.open("r+b") as file, mmap.mmap(file.fileno(), 0) as content:
        offset = _find_checksum_offset(content, digest)
        content[offset : offset + len(_BLANK_CHECKSUM)] = _compute_checksum(path, offset)


def is_up_to_date(path: Path, digest: str) -> bool:
    """Return whether `path` exists, is intact, and has a record of `digest`."""
    file_format = find_format(path)
    try:
        if file_format and file_format.has_checksums:
            record = describe_first_frame(path).parts[0].header.get_string_attribute(PROVENANCE_ATTRIBUTE)
            return record == format_blank_record(digest) and file_format.adapter.has_valid_checksums(path)
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            offset = _find_checksum_offset(content, digest)
            return content[offset : offset + len(_BLANK_CHECKSUM)] == _compute_checksum(path, offset)
    except AcutanceError, OSError, ValueError:
        return False


def has_record(path: Path) -> bool:
    """Return whether Acutance rendered `path`, with any digest."""
    try:
        with path.open("rb") as file:
            leading_bytes = file.read(_SEARCH_BYTES)
            file.seek(max(0, path.stat().st_size - _SEARCH_BYTES))
            return _PREFIX.encode() in leading_bytes + file.read()
    except OSError:
        return False


def _find_checksum_offset(content: mmap.mmap, digest: str) -> int:
    marker = f"{_PREFIX}{digest}:".encode()
    # The record is in a header or near the end, and a movie is too large to search forwards.
    offset = content.find(marker, 0, _SEARCH_BYTES)
    if offset < 0:
        offset = content.rfind(marker)
    if offset < 0:
        raise OSError("the file does not read back")
    return offset + len(marker)


def _compute_checksum(path: Path, checksum_offset: int) -> bytes:
    """Return the hexadecimal CRC-32 of `path`, excluding the checksum field at `checksum_offset`."""
    checksum = 0
    position = 0
    with path.open("rb") as file:
        for stop in checksum_offset, path.stat().st_size:
            while position < stop:
                block = file.read(min(_READ_BLOCK_BYTES, stop - position))
                checksum = zlib.crc32(block, checksum)
                # An empty block means that the file has shrunk, and ends the loop.
                position += len(block) or stop
            position += len(file.read(len(_BLANK_CHECKSUM)))
    return b"%08x" % checksum
