"""Moving audio and subtitle packets onto the timeline of the video that they accompany."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import av

from acutance.core.io.movies.clocks import Clock, find_clock_index
from acutance.core.io.movies.ffmpeg import to_fraction

type Packets = Iterator[av.Packet[Any]]

# A smaller error in an audio timestamp is rounding or jitter. It is less than one video frame at 30 fps.
JITTER_SECONDS = Fraction(1, 40)


class TimedPacket(NamedTuple):
    """`follows_cut`: the packet is the first after a clock change or an edit, so its timestamp is exact."""

    packet: av.Packet[Any]
    follows_cut: bool


def shift_packet(packet: av.Packet[Any], seconds: Fraction) -> None:
    shift = round(seconds / to_fraction(packet.time_base))
    packet.pts, packet.dts = (None if time is None else time + shift for time in (packet.pts, packet.dts))


def retime_subtitles(packets: Packets, clocks: Sequence[Clock]) -> Packets:
    """Yield `packets`, each moved by the clock in force at its position in the file."""
    position = 0
    for packet in packets:
        position = packet.pos or position
        shift_packet(packet, clocks[find_clock_index(clocks, position)].offset)
        yield packet


def retime_audio(packets: Packets, clocks: Sequence[Clock]) -> Iterator[TimedPacket]:
    """Yield `packets` on the video's timeline, with any repeated timestamp corrected.

    Audio is multiplexed ahead of its video or behind it, so it changes clock where its own timestamps jump.
    """
    clock_index = 0
    position = 0
    follows_discard = False
    # The previous packet's start and end, in seconds.
    previous: tuple[Fraction, Fraction] | None = None
    for packet in packets:
        position = packet.pos or position
        follows_cut = follows_discard and previous is not None
        follows_discard = packet.is_discard
        if packet.pts is None or packet.is_discard:
            yield TimedPacket(packet, follows_cut=False)
            continue
        time_base = to_fraction(packet.time_base)
        stated_start = packet.pts * time_base
        if previous is None:
            clock_index = find_clock_index(clocks, position)
        elif abs(stated_start + clocks[clock_index].offset - previous[1]) > JITTER_SECONDS:
            new_clock_index = _choose_clock(clocks, clock_index, position, previous[1] - stated_start)
            follows_cut |= new_clock_index != clock_index
            clock_index = new_clock_index
        start = stated_start + clocks[clock_index].offset
        if previous and start == previous[0] and not follows_cut:
            start = previous[1]
        shift_packet(packet, start - stated_start)
        previous = start, start + (packet.duration or 0) * time_base
        yield TimedPacket(packet, follows_cut)


def _choose_clock(clocks: Sequence[Clock], current_index: int, position: int, continuous_offset: Fraction) -> int:
    """Return the index of the clock for a packet at byte `position` whose timestamp has jumped.

    `continuous_offset` is the offset that would make it follow the previous packet without a gap.
    """
    video_index = max(current_index, find_clock_index(clocks, position))
    is_backward_jump = continuous_offset > clocks[current_index].offset
    if video_index > current_index and is_backward_jump:
        return video_index
    candidates = current_index, video_index, min(current_index + 1, len(clocks) - 1)
    return min(candidates, key=lambda index: abs(clocks[index].offset - continuous_offset))
