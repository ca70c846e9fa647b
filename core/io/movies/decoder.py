"""Decoding a movie's frames in any order."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from fractions import Fraction
from typing import Any, NamedTuple

import av

from acutance.core.io.movies.bitstream import BitstreamParser
from acutance.core.io.movies.ffmpeg import capture_errors, get_error_message, to_fraction
from acutance.core.io.movies.index import FrameIndex
from acutance.core.io.movies.ordering import MAX_REORDER_DEPTH
from acutance.core.io.movies.packets import CONCEALING_CODECS

# Frames cached before the last one requested, so that reading the previous neighbour does not decode its group again.
_CACHED_FRAME_COUNT = 2


class DecodedFrame(NamedTuple):
    """`pixel_aspect` is the bitstream's own, or 0 if it states none."""

    image: av.VideoFrame
    pixel_aspect: Fraction


class CorruptFrameError(Exception):
    """A frame cannot be decoded correctly.

    `index` is that of the corrupt frame, which may be one that the requested frame is predicted from. `concealed` is
    the requested frame after the decoder's own error concealment, if it has any.
    """

    def __init__(self, index: int | None, cause: str, concealed: DecodedFrame | None = None) -> None:
        super().__init__(cause)
        self.index = index
        self.concealed = concealed


class FrameDecoder:
    """Decodes a movie's frames. It seeks only if it must, so sequential access decodes each packet once.

    Each packet's timestamp is replaced by its number, which the decoder passes on to its frame. So a frame is
    identified unambiguously, however the container seeks. It is not thread-safe.
    """

    def __init__(self, frame_index: FrameIndex) -> None:
        self.decoded_packet_count = 0
        self._index = frame_index
        self._table = frame_index.table
        self._keys = frame_index.table.keys
        # The frame index for the number of each frame's first packet, and for that of its last.
        self._indices_by_packet = {
            self._table.get_last_packet(number): index for index, number in enumerate(frame_index.order)
        }
        self._indices_by_packet.update({number: index for index, number in enumerate(frame_index.order)})
        self._exit_stack = ExitStack()
        self._packets: Iterator[av.Packet[Any]] | None = None
        self._cached_frames: dict[int, DecodedFrame] = {}
        # The packet numbers of the key frame at which decoding started, and of the next packet.
        self._start_packet = 0
        self._next_packet = 0
        # The highest frame index that has been output, and the lowest that is still cached.
        self._max_output_index = -1
        self._min_cached_index = 0
        # The packets that have failed since decoding started, in order, each with its cause.
        self._errors: list[tuple[int, str]] = []
        self._pixel_aspects: dict[int, Fraction] = {}

    def close(self) -> None:
        self._packets = None
        self._cached_frames = {}
        self._exit_stack.close()

    def decode_frame(self, index: int) -> DecodedFrame:
        """Return the frame at `index`, from 0. Raises CorruptFrameError."""
        if index >= len(self._index.order):
            raise CorruptFrameError(index, self._index.error)
        key = self._find_key(index)
        try:
            return self._decode_from(key, index)
        except CorruptFrameError:
            # A stream with periodic intra refresh is complete only some frames after a key frame.
            if self._start_packet == key != self._keys[0]:
                with suppress(CorruptFrameError):
                    return self._decode_from(self._keys[bisect_right(self._keys, key) - 2], index)
            raise

    def get_group_ends(self, index: int) -> list[int]:
        """Return the last packet that frame `index` needs from each group of pictures that it depends on."""
        last_packet = self._table.get_last_packet(self._index.order[index])
        later_keys = self._keys[bisect_right(self._keys, self._find_key(index)) : bisect_right(self._keys, last_packet)]
        return [*(key - 1 for key in later_keys), last_packet]

    def _find_key(self, index: int) -> int:
        """Return the packet at which decoding must start for frame `index`."""
        key_index = bisect_right(self._keys, self._index.order[index]) - 1
        # In an open group, frames that are displayed before its key frame also need the previous group.
        is_leading = self._indices_by_packet.get(self._keys[key_index], -1) > index
        return self._keys[max(0, key_index - 1 if is_leading else key_index)]

    def _decode_from(self, key: int, index: int) -> DecodedFrame:
        if not self._can_continue(key, index):
            self._seek(key)
        self._min_cached_index = max(self._min_cached_index, index - _CACHED_FRAME_COUNT)
        self._cached_frames = {
            cached: frame for cached, frame in self._cached_frames.items() if cached >= self._min_cached_index
        }
        last_packet = self._table.get_last_packet(self._index.order[index])
        # A reference that is displayed later reports its errors only when it is output.
        references = range(max(key, last_packet - 2 * MAX_REORDER_DEPTH), last_packet + 1)
        max_reference_index = max(self._indices_by_packet.get(number, -1) for number in references)
        while self._max_output_index < max_reference_index and self._next_packet <= len(self._table.entries):
            self._decode_next_packet()

        frame = self._cached_frames.get(index)
        for error_index in range(
            bisect_left(self._errors, (key, "")), bisect_left(self._errors, (last_packet + 1, ""))
        ):
            number, cause = self._errors[error_index]
            if self._can_affect(number, key):
                is_concealed = self._codec.name in CONCEALING_CODECS
                raise CorruptFrameError(self._indices_by_packet.get(number), cause, frame if is_concealed else None)
        if frame is None:
            raise CorruptFrameError(index, "the decoder outputs no image for it")
        return frame

    def _can_continue(self, key: int, index: int) -> bool:
        is_in_range = (
            self._start_packet <= key <= self._next_packet + _CACHED_FRAME_COUNT and index >= self._min_cached_index
        )
        configurations = [self._table.get_segment(number).configuration for number in (self._start_packet, key)]
        return self._packets is not None and is_in_range and configurations[0] == configurations[1]

    def _can_affect(self, number: int, key: int) -> bool:
        """Return whether an error in packet `number` reaches the frames that are decoded from `key`.

        No frame is predicted from one that is displayed before the key frame.
        """
        if number not in self._indices_by_packet:
            entry = self._table.entries[number]
            key_pts = self._table.entries[key].pts
            return entry.is_hidden and (entry.pts or 0) >= (key_pts or 0)
        return key == self._keys[0] or self._indices_by_packet[number] >= self._indices_by_packet.get(key, -1)

    def _decode_next_packet(self) -> None:
        """Decode one packet, or flush the decoder after the last. Errors are recorded, and decoding continues."""
        number = self._next_packet
        frames = []
        self._next_packet += 1
        try:
            frames = self._decode_packet(number) if number < len(self._table.entries) else self._codec.decode(None)
        except MemoryError:
            raise
        except (av.FFmpegError, OSError) as error:
            insort(self._errors, (number, get_error_message(error)))
        for frame in frames:
            if frame.pts is None or (index := self._indices_by_packet.get(frame.pts)) is None:
                continue
            if frame.is_corrupt or frame.decode_error_flags:
                insort(self._errors, (frame.pts, "its data does not decode"))
            pixel_aspect = self._pixel_aspects.pop(frame.pts, Fraction(0))
            if index >= self._min_cached_index:
                self._cached_frames.setdefault(index, DecodedFrame(frame, pixel_aspect))
            self._max_output_index = max(self._max_output_index, index)

    def _decode_packet(self, number: int) -> list[av.VideoFrame]:
        assert self._packets is not None
        entry = self._table.entries[number]
        packet = next(self._packets, None)
        if packet is None or entry.is_corrupt or (entry.checksum is None and packet.is_corrupt):
            insort(self._errors, (number, "its data is incomplete"))
        elif self._parser.has_zero_run(bytes(packet)):
            insort(self._errors, (number, "part of its data is zeroed"))
        if packet is None:
            return []
        packet.pts = number
        packet.dts = None
        self.decoded_packet_count += 1
        with capture_errors() as errors:
            frames = self._codec.decode(packet)
        if errors and self._codec.name == "ffv1":
            # It only logs a slice that fails its checksum, and shows the previous frame's.
            insort(self._errors, (number, errors[0][2].strip()))
        # PyAV has no pixel aspect on frames, and the context's follows the packets.
        self._pixel_aspects[number] = to_fraction(self._codec.sample_aspect_ratio or Fraction(0))
        self._pixel_aspects.pop(number - 4 * MAX_REORDER_DEPTH, None)
        return frames

    def _seek(self, key: int) -> None:
        self.close()
        self._codec, self._packets = self._exit_stack.enter_context(self._table.open_at(key))
        self._parser = BitstreamParser(self._codec.codec.canonical_name, self._codec.extradata or b"")
        self._start_packet = key
        self._next_packet = key
        self._max_output_index = -1
        self._min_cached_index = 0
        self._errors = []
        self._pixel_aspects = {}
