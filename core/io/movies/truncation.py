"""Counting the frames that a truncated file's header declares and its data lacks, with a function for each format."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

import av
from av.container import InputContainer
from av.video.stream import VideoStream

from acutance.core.io.formats import png


@dataclass(frozen=True, kw_only=True)
class DemuxResult:
    """A video stream that has been demuxed to its end. `end_tick` and `frame_duration` are in its time base."""

    path: Path
    container: InputContainer
    stream: VideoStream
    packet_count: int
    end_tick: int
    frame_duration: int
    has_error: bool

    def count_frames_until(self, declared_end_tick: int) -> int:
        """Return the number of frames between the last one demuxed and `declared_end_tick`."""
        return max(0, round((declared_end_tick - self.end_tick) / self.frame_duration))


def count_missing_in_mov(result: DemuxResult) -> int:
    unread_rows = result.stream.index_entries[result.packet_count :]
    return sum(1 for row in unread_rows if row.size > 0 and not row.is_discard)


def count_missing_in_mxf(result: DemuxResult) -> int:
    return result.count_frames_until(result.stream.duration or 0)


def count_missing_in_avi(result: DemuxResult) -> int:
    # The header's count includes frames that were dropped in capture, so it applies only to a truncated file.
    return result.count_frames_until(result.stream.frames if _is_truncated_riff(result.path) else 0)


def count_missing_in_matroska(result: DemuxResult) -> int:
    if not result.has_error:
        return 0
    match = re.fullmatch(r"(\d+):(\d+):([\d.]+)", result.stream.metadata.get("DURATION", ""))
    stream_seconds = 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3]) if match else None
    seconds = stream_seconds or (result.container.duration or 0) / av.time_base
    return result.count_frames_until(round(seconds / float(result.stream.time_base)))


def count_missing_in_apng(result: DemuxResult) -> int:
    return max(0, png.read_frame_count(result.path) - result.packet_count)


def count_missing_in_webp(result: DemuxResult) -> int:
    # WebP has no frame count, so this is a lower bound.
    return 1 if _is_truncated_riff(result.path) else 0


def _is_truncated_riff(path: Path) -> bool:
    """Return whether the AVI or WebP at `path` is shorter than its top-level chunks declare."""
    with path.open("rb") as file:
        while (header := file.read(8))[:4] == b"RIFF":
            file.seek(int.from_bytes(header[4:], "little"), os.SEEK_CUR)
        return file.tell() > path.stat().st_size
