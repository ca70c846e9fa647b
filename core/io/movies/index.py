"""The index of a movie's frames, for exact random access."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, pairwise
from pathlib import Path
from statistics import median_high
from typing import Self

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from acutance.core.errors import AcutanceError
from acutance.core.io.movies.clocks import MAX_GAP_SECONDS, Clock, assign_timestamps
from acutance.core.io.movies.demuxer import get_video_stream, open_movie
from acutance.core.io.movies.ffmpeg import to_fraction
from acutance.core.io.movies.input_formats import allows_discontinuities, get_input_format
from acutance.core.io.movies.ordering import find_frame_order
from acutance.core.io.movies.packets import TRUNCATION_MESSAGE, PacketEntry, PacketTable, read_packet_table
from acutance.core.io.movies.truncation import DemuxResult
from acutance.core.io.sequence import MAX_FRAMES
from acutance.core.video.timing import FILM_FRAMES, VIDEO_FRAMES

# For a movie that states no rate and has too few frames to measure one.
_FALLBACK_RATE = Fraction(25)


@dataclass(frozen=True)
class FrameIndex:
    """A movie's frames: those that a sequential decode yields.

    `order` has the number of each frame's first packet in `table`. `ticks` has each frame's start and then the last
    frame's end, on one timeline through all the `clocks`. A truncated file has more frames in `ticks` than in `order`,
    and `error` says why those cannot be read.
    """

    table: PacketTable
    order: list[int]
    ticks: list[int]
    rate: Fraction
    clocks: list[Clock]
    error: str = ""

    @property
    def frame_count(self) -> int:
        """The number of frames, including any that truncation has removed."""
        return len(self.ticks) - 1

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Index the movie at `path`. Raise `AcutanceError` if it has no readable frame."""
        with open_movie(path) as container:
            stream = get_video_stream(container, path)
            input_format = get_input_format(container)
            table = read_packet_table(path, container, stream)
            if not table.keys:
                raise AcutanceError(f"{path}: {_explain_no_frames(table, container, stream)}")
            order = find_frame_order(table, container, stream)
            if not order:
                raise AcutanceError(f"{path}: has no displayable frame")
            timestamps = _get_stated_timestamps(table, order, container)
            allows_jumps = allows_discontinuities(container)
            rate = _find_rate(stream, timestamps, allows_jumps=allows_jumps)
            time_base = to_fraction(stream.time_base)
            frame_duration = max(1, round(1 / (rate * time_base)))
            ticks, clocks = assign_timestamps(
                table,
                order,
                timestamps,
                time_base=time_base,
                default_duration=frame_duration,
                allows_jumps=allows_jumps,
            )
            result = DemuxResult(
                path=path,
                container=container,
                stream=stream,
                packet_count=len(table.entries),
                end_tick=ticks[-2] + frame_duration,
                frame_duration=frame_duration,
                has_error=bool(table.error),
            )
            missing_count = input_format.count_missing_frames(result) if input_format.count_missing_frames else 0
            if not (missing_count or table.error):
                if input_format.has_empty_hold_packets:
                    ticks[-1] = max(ticks[-1], ticks[0] + (stream.duration or 0))
                return cls(table, order, ticks, rate, clocks)
            frame_count = min(len(order) + max(missing_count, 1), MAX_FRAMES)
            intact_count = len(order)
            if stream.cctx.has_b_frames:
                intact_count = _count_frames_before_gap(table.entries, ticks[:-1], frame_duration)
        last_start = ticks[intact_count - 1]
        extrapolated = (last_start + frame_duration * offset for offset in range(1, frame_count - intact_count + 2))
        ticks = [*ticks[:intact_count], *extrapolated]
        return cls(table, order[:intact_count], ticks, rate, clocks, error=table.error or TRUNCATION_MESSAGE)


def _explain_no_frames(table: PacketTable, container: InputContainer, stream: VideoStream) -> str:
    if get_input_format(container).is_iso_bmff and stream.frames and not table.entries:
        return "contains none of its frames: it is truncated, or a reference movie whose media is in other files"
    return f"truncated or corrupt: {table.error or 'it has no complete frame'}"


def _get_stated_timestamps(table: PacketTable, order: list[int], container: InputContainer) -> list[int | None]:
    """Return the timestamp that the file gives each frame in `order`, or None where it gives none."""
    entries = [table.entries[number] for number in order]
    if container.format.flags & av.format.Flags.no_timestamps.value:
        # An elementary stream has only durations. FFmpeg's timestamps from them are uneven around B-frames.
        durations = [table.get_frame_duration(number) for number in order]
        return [0, *accumulate(durations[:-1])] if all(durations) else [None] * len(order)
    if counter := get_input_format(container).counter_timestamp:
        # The timestamps may count packets in file order, so the nth frame takes the nth smallest.
        counts = [entry.dts if counter == "dts" or entry.pts is None else entry.pts for entry in entries]
        if None not in counts:
            return [*sorted(count or 0 for count in counts)]
    return [entry.pts for entry in entries]


def _find_rate(stream: VideoStream, timestamps: Sequence[int | None], *, allows_jumps: bool) -> Fraction:
    """Return the stated rate that fits the median frame duration. An interlaced stream may state its field rate."""
    stated_rates = [to_fraction(rate) for rate in (stream.guessed_rate, stream.average_rate, stream.codec_rate) if rate]
    durations = [
        end - start for start, end in pairwise(timestamps) if start is not None and end is not None and end > start
    ]
    time_base = to_fraction(stream.time_base)
    if allows_jumps:
        # A jump to a new clock is not a frame's duration, and could be the median in a short movie.
        durations = [duration for duration in durations if duration * time_base <= MAX_GAP_SECONDS]
    if not durations:
        return stated_rates[0] if stated_rates else _FALLBACK_RATE
    # Soft telecine alternates frames of three fields and of two, so durations are averaged in pairs.
    pair_durations = [first + second for first, second in pairwise(durations)] or [2 * durations[0]]
    median_duration = Fraction(median_high(pair_durations), 2)
    film_rates = [rate * FILM_FRAMES / (VIDEO_FRAMES * field_count) for rate in stated_rates for field_count in (1, 2)]
    candidates = [*stated_rates, *(rate for rate in film_rates if round(rate) == 24)]
    tolerance = max(Fraction(1), median_duration / 20)
    matches = (rate for rate in candidates if abs(1 / (rate * time_base) - median_duration) < tolerance)
    return next(matches, 1 / (median_duration * time_base))


def _count_frames_before_gap(entries: list[PacketEntry], starts: list[int], frame_duration: int) -> int:
    """Count a truncated file's frames before the first gap in `starts` that a lost packet could have filled."""
    last_dts = entries[-1].dts or 0
    gap_indices = (
        index
        for index in range(1, len(starts))
        if starts[index] > last_dts and starts[index] - starts[index - 1] > 1.5 * frame_duration
    )
    return next(gap_indices, len(starts))
