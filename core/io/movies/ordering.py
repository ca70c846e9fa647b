"""Predicting which packets a sequential decode turns into frames, and in what order, with little decoding."""

from bisect import bisect_left
from contextlib import suppress
from itertools import islice, pairwise

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from acutance.core.io.movies.input_formats import allows_discontinuities, get_input_format
from acutance.core.io.movies.packets import PacketEntry, PacketTable

# Apart from the intra-only codecs, those in which every packet gives a frame unless the table marks it otherwise.
_PREDICTABLE_CODECS = ("h264", "hevc", "vvc", "av1", "vp8", "vp9", "mpeg2video", "ffv1", "png", "apng", "gif", "qtrle")
# The maximum number of frames that a decoder delays, as in H.264's decoded picture buffer.
MAX_REORDER_DEPTH = 16


def find_frame_order(table: PacketTable, container: InputContainer, stream: VideoStream) -> list[int]:
    """Return the number of each frame's first packet, in display order."""
    entries = table.entries
    starts = [table.keys[0], *(segment.first_packet for segment in table.segments[1:]), len(entries)]
    segment_frames = [
        [number for number in range(start, stop) if not (entries[number].is_hidden or entries[number].is_second_field)]
        for start, stop in pairwise(starts)
    ]
    if len(table.keys) == len(entries) and not stream.cctx.has_b_frames:
        return [number for numbers in segment_frames for number in numbers]
    if not all(
        _has_reliable_pts([entries[number] for number in numbers], container, stream) for numbers in segment_frames
    ):
        return _decode_order(table, table.keys[0], len(entries))
    order = [
        number for numbers in segment_frames for number in sorted(numbers, key=lambda number: entries[number].pts or 0)
    ]
    dropped = {number for start in starts[:-1] for number in _find_dropped_frames(table, start)}
    return [number for number in order if number not in dropped]


def _has_reliable_pts(entries: list[PacketEntry], container: InputContainer, stream: VideoStream) -> bool:
    """Return whether sorting one segment's `entries` by pts gives its frames."""
    timestamps = [entry.pts for entry in entries if entry.pts is not None]
    if stream.cctx.codec.canonical_name not in _PREDICTABLE_CODECS or len(set(timestamps)) < len(entries):
        return False
    # In some formats, timestamps only count the packets, even of a codec that reorders its frames.
    unreliable_pts = get_input_format(container).unreliable_pts
    is_counter = unreliable_pts == "always" or (unreliable_pts == "if_sorted" and timestamps == sorted(timestamps))
    if stream.cctx.has_b_frames and is_counter:
        return False
    # A splice inside a group of pictures starts no segment.
    decode_timestamps = [entry.dts for entry in entries if entry.dts is not None]
    return not allows_discontinuities(container) or all(
        earlier < later for earlier, later in pairwise(decode_timestamps)
    )


def _is_leading(table: PacketTable, number: int, key: int) -> bool:
    """Return whether packet `number` is displayed before the key frame at packet `key`."""
    pts, key_pts = table.entries[number].pts, table.entries[key].pts
    return pts is not None and key_pts is not None and pts < key_pts


def _find_dropped_frames(table: PacketTable, start: int) -> set[int]:
    """Return the packets around the segment boundary at `start` for which a decoder gives no frame.

    Leading frames may have lost their references, and a decoder may discard the frames that it was delaying.
    """
    key_index = bisect_left(table.keys, start)
    stop = min(len(table.entries), start + 2 * MAX_REORDER_DEPTH, *table.keys[key_index + 1 : key_index + 2])
    suspects = {number for number in range(start + 1, stop) if _is_leading(table, number, start)}
    previous_key = table.keys[max(0, key_index - 1)]
    trailing = range(max(previous_key, start - MAX_REORDER_DEPTH), start)
    suspects.update(number for number in trailing if not _is_leading(table, number, previous_key))
    return suspects and suspects.difference(_decode_order(table, previous_key, stop))


def _decode_order(table: PacketTable, start: int, stop: int) -> list[int]:
    """Decode packets `start` to `stop`, and return those that give a frame, in output order.

    A packet that fails is included, so that its frame is reported as corrupt and does not vanish.
    """
    order: list[int | None] = []
    with table.open_at(start) as (codec, packets), suppress(av.FFmpegError):
        for number, packet in enumerate(islice(packets, stop - start), start):
            packet.pts = number
            packet.dts = None
            try:
                order += [frame.pts for frame in codec.decode(packet)]
            except av.FFmpegError:
                if not _is_leading(table, number, max(start, table.get_segment(number).first_packet)):
                    order.append(number)
        order += [frame.pts for frame in codec.decode(None)]
    entries = table.entries
    numbers = (number for number in order if number is not None and not entries[number].is_hidden)
    return list(dict.fromkeys(number - 1 if entries[number].is_second_field else number for number in numbers))
