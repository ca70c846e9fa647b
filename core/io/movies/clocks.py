"""Putting the frames of a movie whose timestamps reset or jump on one continuous timeline."""

from bisect import bisect_right
from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from acutance.core.io.movies.packets import PacketTable

# A longer gap in a broadcast stream is a new clock, and a shorter one a held frame. FFmpeg's command line agrees.
MAX_GAP_SECONDS = 10
# Between key frames, a smaller backward step is a wrong timestamp and not a new clock.
_MAX_JITTER_SECONDS = Fraction(1, 5)


class Clock(NamedTuple):
    """From byte `position` of the file on, `offset` seconds are added to every stream's timestamps."""

    position: int
    offset: Fraction


def find_clock_index(clocks: Sequence[Clock], position: int) -> int:
    return bisect_right(clocks, position, key=lambda clock: clock.position) - 1


def assign_timestamps(
    table: PacketTable,
    order: list[int],
    timestamps: list[int | None],
    *,
    time_base: Fraction,
    default_duration: int,
    allows_jumps: bool,
) -> tuple[list[int], list[Clock]]:
    """Return each frame's start and the last one's end, in units of `time_base` seconds, and the movie's clocks.

    `order` has each frame's packet, and `timestamps` its timestamp in the file, if it has one.
    """
    ticks: list[int] = []
    clocks = [Clock(0, Fraction(0))]
    offset = 0
    position = 0
    end = timestamps[0] or 0
    previous_segment = table.segments[0]
    for number, timestamp in zip(order, timestamps, strict=True):
        segment = table.get_segment(number)
        start = end if timestamp is None else timestamp + offset
        if ticks:
            step_seconds = (start - ticks[-1]) * time_base
            is_reset = step_seconds <= 0 if segment is not previous_segment else step_seconds < -_MAX_JITTER_SECONDS
            if is_reset or (allows_jumps and step_seconds > MAX_GAP_SECONDS):
                offset += end - start
                start = end
                first_packet = number if segment is previous_segment else segment.first_packet
                position = max(position, _find_position(table, first_packet))
                clocks.append(Clock(position, offset * time_base))
            elif step_seconds <= 0:
                start = ticks[-1] + max(1, (end - ticks[-1]) // 2)
        ticks.append(start)
        duration = table.get_frame_duration(number)
        # A duration of a few ticks is a muxer's placeholder.
        end = start + (duration if 4 * duration > default_duration else default_duration)
        previous_segment = segment
    return [*ticks, end], clocks


def _find_position(table: PacketTable, first_packet: int) -> int:
    """Return the first known byte offset from `first_packet` on. Small packets share a PES packet, and have none."""
    positions = (table.entries[number].position for number in range(first_packet, len(table.entries)))
    return next(filter(None, positions), table.path.stat().st_size)
