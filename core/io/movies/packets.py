"""The table of a video stream's packets, and its division into segments."""

import zlib
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple, cast

import av
from av.container import InputContainer
from av.video.codeccontext import VideoCodecContext
from av.video.stream import VideoStream

from acutance.core.io.movies.bitstream import BitstreamParser
from acutance.core.io.movies.colour_description import UNSPECIFIED
from acutance.core.io.movies.demuxer import demux_packets, get_video_stream, open_movie
from acutance.core.io.movies.ffmpeg import capture_errors, get_error_message, get_thread_count
from acutance.core.io.movies.input_formats import allows_discontinuities, get_input_format

TRUNCATION_MESSAGE = "the file ends before this frame"
# FFmpeg's own decoders for these ignore alpha.
_ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
# These decoders conceal errors and flag the frame. The others must be configured to fail.
CONCEALING_CODECS = ("h264", "mpeg1video", "mpeg2video", "mpeg4", "h263")
# A seek by byte lands this far before its packet, so that the demuxer and the parser have synchronised.
_SYNC_BYTES = 2**18


class PacketEntry(NamedTuple):
    """One video packet. Timestamps are in the stream's ticks, and `position` is a byte offset in the file.

    `checksum` covers every packet from the last key frame to this one; it is None if the packet has not been read.
    `is_key`: decoding can start here. `is_hidden`: it is only a reference, as in an edit list's pre-roll.
    `is_corrupt`: the demuxer found data missing.
    """

    pts: int | None
    dts: int | None
    duration: int
    position: int | None
    size: int
    is_key: bool
    is_hidden: bool
    checksum: int | None = None
    is_second_field: bool = False
    is_corrupt: bool = False


class Segment(NamedTuple):
    """A run of packets with one set of codec parameters, whose timestamps are comparable. It starts at a key frame.

    `parameters` is the CRC-32 of the sequence header. `extradata` replaces the stream's, if the container changed it.
    """

    first_packet: int
    parameters: int | None = None
    extradata: bytes | None = None

    @property
    def configuration(self) -> object:
        """A value that is equal for segments that one decoder can decode in turn."""
        return self.parameters, self.extradata


@dataclass
class PacketTable:
    """A movie's video packets in file order. `error` says why the rest of the file cannot be read, if it cannot."""

    path: Path
    entries: list[PacketEntry] = field(default_factory=list)
    segments: list[Segment] = field(default_factory=lambda: [Segment(0)])
    error: str = ""

    @cached_property
    def keys(self) -> list[int]:
        return [number for number, entry in enumerate(self.entries) if entry.is_key]

    def get_segment(self, packet_number: int) -> Segment:
        return self.segments[bisect_right(self.segments, packet_number, key=lambda segment: segment.first_packet) - 1]

    def get_last_packet(self, packet_number: int) -> int:
        """Return the last packet of the frame that starts at `packet_number`."""
        following = self.entries[packet_number + 1 : packet_number + 2]
        return packet_number + 1 if following and following[0].is_second_field else packet_number

    def get_frame_duration(self, packet_number: int) -> int:
        """Return the stated duration, in ticks, of the frame that starts at `packet_number`."""
        return sum(entry.duration for entry in self.entries[packet_number : self.get_last_packet(packet_number) + 1])

    @contextmanager
    def open_at(self, key: int) -> Iterator[tuple[VideoCodecContext, Iterator[av.Packet[Any]]]]:
        """Yield a new decoder and the packets from number `key` on. If seeking misses it, read from the start."""
        anchor = next((number for number in range(key, 0, -1) if self.entries[number].position is not None), 0)
        entry = self.entries[anchor]
        timestamps = [timestamp for timestamp in (entry.pts, entry.dts) if timestamp is not None]
        for target in ["position", *timestamps, None] if anchor else [None]:
            with open_movie(self.path) as container:
                stream = get_video_stream(container, self.path)
                packets = None
                with suppress(av.FFmpegError):
                    packets = (
                        demux_packets(container, stream) if target is None else _seek(container, stream, entry, target)
                    )
                if packets is not None:
                    skipped_count = key if target is None else key - anchor
                    yield self._create_decoder(container, stream, key), islice(packets, skipped_count, None)
                    return

    def _create_decoder(self, container: InputContainer, stream: VideoStream, key: int) -> VideoCodecContext:
        codec = stream.cctx
        segment = self.get_segment(key)
        if codec.name in _ALPHA_DECODERS and "1" in map(stream.metadata.get, ("alpha_mode", "ALPHA_MODE")):
            codec = cast(VideoCodecContext, av.CodecContext.create(_ALPHA_DECODERS[codec.name], "r"))
        if segment.extradata:
            codec.extradata = segment.extradata
        if len(self.segments) > 1 and allows_discontinuities(container):
            # These were probed from one segment, and a decoder keeps them if another is untagged.
            codec.color_primaries = codec.color_trc = codec.colorspace = UNSPECIFIED
            codec.color_range = 0
        # Frame threads would report an error late, and against another frame.
        codec.thread_type = "SLICE"
        codec.thread_count = get_thread_count()
        codec.options = {"err_detect": "crccheck" if codec.name in CONCEALING_CODECS else "crccheck+explode"}
        return codec


def _seek(
    container: InputContainer, stream: VideoStream, entry: PacketEntry, target: object
) -> Iterator[av.Packet[Any]] | None:
    """Seek to `target`, a timestamp or "position". Return the packets from `entry` on, or None if it was missed."""
    position = entry.position or 0
    input_format = get_input_format(container)
    if isinstance(target, int):
        container.seek(target, stream=stream)
    elif allows_discontinuities(container) and input_format.can_seek_by_byte:
        container.seek(max(0, position - _SYNC_BYTES), unsupported_byte_offset=True)
    else:
        return None
    # An edit list can play the same bytes twice, at different timestamps.
    can_repeat = input_format.is_iso_bmff
    packets = demux_packets(container, stream)
    for packet in packets:
        if packet.pos == position and (packet.dts == entry.dts if can_repeat else packet.size == entry.size):
            return chain([packet], packets)
        if (packet.pos or 0) > position:
            break
    return None


def read_packet_table(path: Path, container: InputContainer, stream: VideoStream) -> PacketTable:
    """Return the packets of the video `stream` in `container`, the open file at `path`, without decoding them."""
    if entries := _read_sample_table(container, stream):
        return PacketTable(path, entries)
    input_format = get_input_format(container)
    table = PacketTable(path)
    scanner = _PacketScanner(table, stream)
    with capture_errors() as errors:

        def get_logged_error() -> str:
            if not input_format.only_logs_errors:
                return ""
            return next((text.strip() for _, source, text in errors if input_format.name in source), "")

        try:
            for packet in demux_packets(container, stream):
                if get_logged_error():
                    break
                scanner.add_packet(packet)
            table.error = TRUNCATION_MESSAGE if "prematurely" in get_logged_error() else get_logged_error()
        except (av.FFmpegError, OSError) as error:
            table.error = get_error_message(error)
    if input_format.has_early_corruption_flags:
        _correct_corruption_flags(table.entries)
    if input_format.count_complete_frames and (complete_count := input_format.count_complete_frames(path)) is not None:
        table.entries = table.entries[:complete_count]
        table.error = TRUNCATION_MESSAGE
    return table


def _read_sample_table(container: InputContainer, stream: VideoStream) -> list[PacketEntry]:
    """Return the packets from QuickTime's sample table, if that suffices. It avoids reading all of a ProRes master."""
    if not get_input_format(container).is_iso_bmff or not stream.cctx.codec.intra_only or not stream.duration:
        return []
    rows = list(stream.index_entries)
    if not rows or len(rows) != stream.frames or rows[0].timestamp != stream.start_time:
        return []
    last_duration = max(0, rows[0].timestamp + stream.duration - rows[-1].timestamp)
    durations = [*(later.timestamp - earlier.timestamp for earlier, later in pairwise(rows)), last_duration]
    return [
        PacketEntry(row.timestamp, row.timestamp, duration, row.pos, row.size, is_key=True, is_hidden=row.is_discard)
        for row, duration in zip(rows, durations, strict=True)
    ]


class _PacketScanner:
    """Fills a table from packets, without decoding them."""

    def __init__(self, table: PacketTable, stream: VideoStream) -> None:
        self._table = table
        self._parser = BitstreamParser(stream.cctx.codec.canonical_name, stream.cctx.extradata or b"")
        self._checksum = 0
        self._extradata: bytes | None = None
        self._max_pts: int | None = None

    def add_packet(self, packet: av.Packet[Any]) -> None:
        data = bytes(packet)
        entries = self._table.entries
        segments = self._table.segments
        if packet.has_sidedata("new_extradata"):
            self._extradata = bytes(packet.get_sidedata("new_extradata"))
            self._parser.set_extradata(self._extradata)
        header = self._parser.parse_header(data)
        is_key = packet.is_keyframe and not header.is_second_field
        if header.parameters is None and segments[-1].parameters != segments[0].parameters:
            # A new decoder would apply the first segment's sequence header to this frame.
            is_key = False
        if is_key:
            self._update_segments(Segment(len(entries), header.parameters, self._extradata), packet.pts)
        if packet.pts is not None and not packet.is_discard:
            self._max_pts = packet.pts if self._max_pts is None else max(self._max_pts, packet.pts)
        self._checksum = zlib.crc32(data, 0 if is_key else self._checksum)
        entries.append(
            PacketEntry(
                pts=packet.pts,
                dts=packet.dts,
                duration=packet.duration or 0,
                position=packet.pos,
                size=packet.size,
                is_key=is_key,
                is_hidden=packet.is_discard or not header.is_shown,
                checksum=self._checksum,
                is_second_field=header.is_second_field,
                is_corrupt=packet.is_corrupt,
            )
        )

    def _update_segments(self, candidate: Segment, pts: int | None) -> None:
        """Start a segment at a key frame if its parameters are new, or if the timestamps have reset."""
        segments = self._table.segments
        if not any(entry.is_key for entry in reversed(self._table.entries)):
            segments[0] = candidate._replace(first_packet=0)
            self._max_pts = None
            return
        if candidate.parameters is None:
            candidate = candidate._replace(parameters=segments[-1].parameters)
        is_reset = pts is not None and self._max_pts is not None and pts <= self._max_pts
        if is_reset or candidate.configuration != segments[-1].configuration:
            segments.append(candidate)
            self._max_pts = None


def _correct_corruption_flags(entries: list[PacketEntry]) -> None:
    """In place, move each flag of an MPEG transport or program stream to the packet that lost the data.

    The parser emits a packet when it sees the next, and gives it that one's flag. A continuity error just before a key
    frame is what joining two streams causes, so there only the decoder judges the data.
    """
    flagged = [number for number, entry in enumerate(entries) if entry.is_corrupt]
    for number in flagged:
        entries[number] = entries[number]._replace(is_corrupt=False)
    for number in flagged:
        if not any(entry.is_key for entry in entries[number + 1 : number + 3]):
            target = min(number + 1, len(entries) - 1)
            entries[target] = entries[target]._replace(is_corrupt=True)
