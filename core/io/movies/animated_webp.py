"""The adapter for animated WebP."""

import io
import struct
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

import av

from acutance.core.io.formats import webp
from acutance.core.io.movies.animation_format import (
    INFINITE_PLAY_COUNT,
    MAX_UINT16,
    AnimationContents,
    AnimationFormat,
)

# Flags of the VP8X chunk.
_ANIMATION_FLAG = 0x02
_ALPHA_FLAG = 0x10
# A flag of the ANMF chunk: the frame replaces the canvas.
_NO_BLEND_FLAG = 0x02
_MAX_DURATION_MILLISECONDS = 2**24 - 1


class AnimatedWebp(AnimationFormat):
    file_type = "webp"
    suffixes = (".webp",)
    still_suffix = ".webp"

    def read_play_count(self, path: Path) -> int:
        with path.open("rb") as file:
            counts = (
                int.from_bytes(data[4:6], "little") for name, data in webp.iterate_chunks(file) if name == b"ANIM"
            )
            return next(counts, INFINITE_PLAY_COUNT)

    def write(self, file: BinaryIO, contents: AnimationContents) -> None:
        for index, (still, milliseconds) in enumerate(contents.iter_frames(Fraction(1, 1000))):
            chunks = dict(webp.iterate_chunks(io.BytesIO(still)))
            with av.open(io.BytesIO(still), "r", format="webp_pipe") as image:
                size = webp.pack_size(image.streams.video[0].cctx.width, image.streams.video[0].cctx.height)
            if index == 0:
                file.write(_pack_header(size, chunks.get(b"ICCP"), contents.play_count))
            duration = min(milliseconds, _MAX_DURATION_MILLISECONDS).to_bytes(3, "little")
            frame_header = bytes(6) + size + duration + bytes([_NO_BLEND_FLAG])
            image_chunks = (
                webp.pack_chunk(name, chunks[name]) for name in (b"ALPH", b"VP8 ", b"VP8L") if name in chunks
            )
            file.write(webp.pack_chunk(b"ANMF", frame_header + b"".join(image_chunks)))
        if (riff_size := file.tell() - 8) >= 2**32:
            raise ValueError("WebP is limited to 4 GiB")
        file.seek(4)
        file.write(struct.pack("<I", riff_size))


def _pack_header(packed_size: bytes, icc_profile: bytes | None, play_count: int) -> bytes:
    """Return all that precedes the first frame, with a RIFF size of zero."""
    flags = _ANIMATION_FLAG | _ALPHA_FLAG | (webp.PROFILE_FLAG if icc_profile else 0)
    header = b"RIFF\0\0\0\0WEBP" + webp.pack_chunk(b"VP8X", struct.pack("<I", flags) + packed_size)
    if icc_profile:
        header += webp.pack_chunk(b"ICCP", icc_profile)
    return header + webp.pack_chunk(b"ANIM", struct.pack("<IH", 0, min(play_count, MAX_UINT16)))
