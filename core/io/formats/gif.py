"""The adapter for GIF, and detection of truncation, which decoders do not report."""

import os
from pathlib import Path
from typing import BinaryIO

from acutance.core.io.formats.adapter import ImageFile, StraightAlphaAdapter

_EXTENSION_INTRODUCER = b"!"
_IMAGE_SEPARATOR = b","
# In the flags of the file and of a frame: a palette follows, whose size the low three bits give.
_PALETTE_FLAG = 0x80


class GifAdapter(StraightAlphaAdapter):
    def is_animation(self, file: ImageFile) -> bool:
        # A file that is truncated after its first frame had a second one.
        return bool(count_frames_before_truncation(file.path)) or file.reader.seek_subimage(1, 0)


def count_frames_before_truncation(path: Path) -> int | None:
    """Return the number of complete frames in `path` if it ends inside a block, and otherwise None.

    Pillow misses a truncation at some block boundaries, and has to decode every frame to find any other.
    """
    frame_count = 0
    with path.open("rb") as file:
        _skip_palette(file, file.read(13)[10:11])
        while (block_type := file.read(1)) in (_EXTENSION_INTRODUCER, _IMAGE_SEPARATOR):
            if block_type == _IMAGE_SEPARATOR:
                _skip_palette(file, file.read(9)[8:])
            # An extension's label, or a frame's LZW code size. Length-prefixed sub-blocks follow, up to an empty one.
            file.read(1)
            while (length := file.read(1)) != b"\0":
                if not length:
                    return frame_count
                file.seek(length[0], os.SEEK_CUR)
            if block_type == _IMAGE_SEPARATOR:
                frame_count += 1
    return None


def _skip_palette(file: BinaryIO, flags: bytes) -> None:
    if flags and flags[0] & _PALETTE_FLAG:
        file.seek(3 * 2 ** (1 + (flags[0] & 7)), os.SEEK_CUR)
