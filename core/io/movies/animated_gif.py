"""The adapter for animated GIF."""

import struct
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np
from av.filter import Graph
from numpy.typing import NDArray

from acutance.core.colour.conversion import DISPLAY
from acutance.core.io.movies.animation_format import (
    INFINITE_PLAY_COUNT,
    MAX_UINT16,
    AnimationContents,
    AnimationFormat,
)
from acutance.core.io.stills.conform import WriteOptions

_TIME_BASE = Fraction(1, 100)
_PALETTE_SIZE = 256
_LOOP_EXTENSION = b"\x21\xff\x0bNETSCAPE2.0\x03\x01"
# The signature and the logical screen descriptor.
_HEADER_BYTES = 13
# A bound on the offset of the first frame in any but a contrived file.
_MAX_PREAMBLE_BYTES = 2**16
# In a graphic control extension's flags: the disposal method, and its value for clearing the frame before the next.
_DISPOSAL_MASK = 0x1C
_DISPOSE_TO_BACKGROUND = 0x08


class AnimatedGif(AnimationFormat):
    file_type = "gif"
    suffixes = (".gif",)
    still_suffix = ".png"
    # Browsers show a frame for 100 ms if its delay is less than 20 ms.
    max_rate = 50

    def constrain_options(self, options: WriteOptions) -> WriteOptions:
        return replace(options, colorspace=DISPLAY, depth="uint8")

    def convert_still(self, still: bytes) -> tuple[bytes, list[str]]:
        """Return the PNG `still` as a one-frame GIF with a local palette, and a message for any data that is lost."""
        rgba = av.CodecContext.create("png", "r").decode(av.Packet(still))[0].to_ndarray(format="rgba").copy()
        is_transparent = rgba[..., 3] < 128
        has_binary_alpha = bool(np.isin(rgba[..., 3], (0, 255)).all())
        rgba[is_transparent] = 0
        rgba[~is_transparent, 3] = 255
        colours, indices = np.unique(rgba.view(np.uint32), return_inverse=True)
        fits_palette = len(colours) <= _PALETTE_SIZE
        frame = _make_indexed_frame(colours, indices.reshape(rgba.shape[:2])) if fits_palette else _quantise_frame(rgba)
        encoder = av.CodecContext.create("gif", "w")
        encoder.width, encoder.height = frame.width, frame.height
        encoder.pix_fmt = "pal8"
        encoder.time_base = _TIME_BASE
        encoder.options = {"global_palette": "0", "gifflags": "0"}
        data = bytes([*encoder.encode(frame), *encoder.encode(None)][0])
        if fits_palette and has_binary_alpha:
            return data, []
        return data, ["GIF stores 256 colours a frame and no partial alpha; PNG or WebP keeps them"]

    def read_play_count(self, path: Path) -> int:
        with path.open("rb") as file:
            _, extension, payload = file.read(_MAX_PREAMBLE_BYTES).partition(_LOOP_EXTENSION)
        if not extension:
            return 1
        # GIF counts the repeats after the first play.
        repeat_count = int.from_bytes(payload[:2], "little")
        return repeat_count + 1 if repeat_count else INFINITE_PLAY_COUNT

    def write(self, file: BinaryIO, contents: AnimationContents) -> None:
        for index, (still, delay) in enumerate(contents.iter_frames(_TIME_BASE)):
            if index == 0:
                file.write(still[:_HEADER_BYTES])
                if contents.play_count != 1:
                    repeat_count = min(max(contents.play_count - 1, 0), MAX_UINT16)
                    file.write(_LOOP_EXTENSION + struct.pack("<HB", repeat_count, 0))
            # A frame starts with a graphic control extension: three bytes of header, then the flags and the delay.
            frame = bytearray(still[_HEADER_BYTES:])
            flags = frame[3] & ~_DISPOSAL_MASK | _DISPOSE_TO_BACKGROUND
            struct.pack_into("<BH", frame, 3, flags, min(delay, MAX_UINT16))
            file.write(frame)
        file.write(b";")


def _make_indexed_frame(colours: NDArray[np.uint32], indices: NDArray[Any]) -> av.VideoFrame:
    """Return a `pal8` frame from sorted, packed RGBA `colours` and (height, width) `indices` into them."""
    # Unused entries repeat the last colour, which is opaque if any is.
    padded = np.pad(colours, (0, _PALETTE_SIZE - len(colours)), "edge")
    argb_palette = padded.view(np.uint8).reshape(_PALETTE_SIZE, 4)[:, [3, 0, 1, 2]]
    return av.VideoFrame.from_ndarray((indices.astype(np.uint8), np.ascontiguousarray(argb_palette)), "pal8")


def _quantise_frame(rgba: NDArray[Any]) -> av.VideoFrame:
    """Return `rgba` as a `pal8` frame of 255 colours and transparency. There is no dither, which would flicker."""
    frame = av.VideoFrame.from_ndarray(rgba, "rgba")
    frame.pts = 0
    frame.time_base = _TIME_BASE
    graph = Graph()
    graph.threads = 1
    split = graph.add("split")
    palette_generator = graph.add("palettegen")
    palette_mapper = graph.add("paletteuse", dither="none")
    graph.link_nodes(graph.add_buffer(frame), split, palette_mapper, graph.add("buffersink"))
    split.link_to(palette_generator, 1, 0)
    palette_generator.link_to(palette_mapper, 0, 1)
    graph.configure()
    graph.vpush(frame)
    graph.vpush(None)
    return graph.vpull()
