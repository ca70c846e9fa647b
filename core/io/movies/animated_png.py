"""The adapter for animated PNG."""

import io
import struct
from fractions import Fraction
from itertools import count
from pathlib import Path
from typing import BinaryIO

from acutance.core.io.formats import png
from acutance.core.io.movies.animation_format import MAX_UINT16, AnimationContents, AnimationFormat


class AnimatedPng(AnimationFormat):
    file_type = "png"
    suffixes = (".png", ".apng")
    still_suffix = ".png"

    def read_play_count(self, path: Path) -> int:
        return int.from_bytes(png.read_animation_control(path)[4:])

    def write(self, file: BinaryIO, contents: AnimationContents) -> None:
        sequence_numbers = count()
        time_base = contents.timeline.time_base
        image_header = b""
        for index, (still, duration) in enumerate(contents.iter_frames(time_base)):
            source = io.BytesIO(still)
            chunks = [(name, source.read(length)) for name, length in png.iterate_chunks(source)]
            if index == 0:
                image_header = chunks[0][1]
                file.write(_pack_header(chunks, contents))
            elif chunks[0][1] != image_header:
                raise ValueError("its frames differ in depth or in channels")
            frame_control = image_header[:8] + _pack_frame_timing(duration * time_base)
            file.write(png.pack_chunk(b"fcTL", next(sequence_numbers).to_bytes(4) + frame_control))
            image_data = b"".join(data for name, data in chunks if name == b"IDAT")
            if index == 0:
                file.write(png.pack_chunk(b"IDAT", image_data))
            else:
                file.write(png.pack_chunk(b"fdAT", next(sequence_numbers).to_bytes(4) + image_data))
        file.write(png.pack_chunk(b"IEND", b""))


def _pack_header(still_chunks: list[tuple[bytes, bytes]], contents: AnimationContents) -> bytes:
    """Return all that precedes the first frame, with the metadata in `still_chunks`, the first still's."""
    chunks = [(name, data) for name, data in still_chunks if name not in (b"IDAT", b"IEND")]
    chunks.append((b"tEXt", f"acutance:seal\0{contents.provenance}".encode()))
    chunks.append((b"acTL", struct.pack(">2I", len(contents.timeline), contents.play_count)))
    return png.SIGNATURE + b"".join(png.pack_chunk(name, data) for name, data in chunks)


def _pack_frame_timing(seconds: Fraction) -> bytes:
    """Return the fcTL fields after the size: no offset, a delay of `seconds`, and neither disposal nor blending."""
    delay = seconds.limit_denominator(max(1, int(MAX_UINT16 / max(seconds, Fraction(1)))))
    return struct.pack(">2I2H2B", 0, 0, min(delay.numerator, MAX_UINT16), delay.denominator, 0, 0)
