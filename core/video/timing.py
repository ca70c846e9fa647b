"""Frame rates, frame timestamps and SMPTE timecode."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import Self

import OpenImageIO as oiio

MAX_RATE = 1000
# In frames a second: the largest distance at which a decimal such as 23.98 means an integer rate times 1000/1001.
_NTSC_TOLERANCE = 0.005
# SMPTE 12M's packed form has two bits for the tens of frames.
_MAX_PACKED_FRAMES = 40
_DROP_FRAME_FLAG = 0x40
# The flags that give a frame's index among those that share one packed count. The first is the field mark.
_SUBFRAME_FLAGS = (1 << 15, 1 << 23)
# The field mark of ST 12-1 in 25 and 50 fps systems. OpenEXR always uses the 30 fps layout.
_FIELD_MARK_50 = 1 << 31
# 3:2 pulldown spreads four film frames over five video frames.
FILM_FRAMES = 4
VIDEO_FRAMES = 5


def parse_rate(text: str) -> Fraction:
    """Parse `text`, such as 24, 23.976 or 24000/1001, as frames a second. Raise ValueError if it is invalid."""
    match = re.fullmatch(r"\s*\d{1,9}(\.\d{1,20}|/[1-9]\d{0,8})?\s*", text)
    rate = Fraction(text) if match else 0
    if not 0.001 <= rate <= MAX_RATE:
        raise ValueError(f"{text!r} is not a frame rate such as 24, 23.976 or 24000/1001, up to {MAX_RATE}")
    ntsc_rate = Fraction(round(rate) * 1000, 1001)
    is_ntsc = "." in text and rate != round(rate) and abs(rate - ntsc_rate) < _NTSC_TOLERANCE
    return ntsc_rate if is_ntsc else Fraction(rate).limit_denominator(100_000)


@dataclass(frozen=True)
class Timecode:
    """A SMPTE timecode: `frame_count` frames since midnight, at the integer frame rate `rate`."""

    frame_count: int
    rate: int
    is_drop_frame: bool = False

    @classmethod
    def parse(cls, text: str, rate: Fraction) -> Self | None:
        """Parse `text`, such as `01:00:00:00`, or `01:00:00;00` for drop frame. Return None if it is invalid."""
        match = re.fullmatch(r"(\d\d):(\d\d):(\d\d)([:;.])(\d{1,3})", text.strip())
        if not match:
            return None
        hours, minutes, seconds, frames = (int(match[group]) for group in (1, 2, 3, 5))
        integer_rate = max(1, round(rate))
        total_minutes = 60 * hours + minutes
        midnight = cls(0, integer_rate, is_drop_frame=match[4] != ":" and integer_rate % 30 == 0)
        dropped_count = midnight._dropped_per_minute * (total_minutes - total_minutes // 10)
        return midnight.add_frames((60 * total_minutes + seconds) * integer_rate + frames - dropped_count)

    @classmethod
    def from_header(cls, header: oiio.ImageSpec, rate: Fraction) -> Self | None:
        """Return the timecode in the EXR or DPX `header`, counted at `rate`, or None if it has none."""
        packed = header.getattribute("smpte:TimeCode")
        if not isinstance(packed, tuple):
            return None
        # The mask removes the flags that share each byte with its two decimal digits.
        digits = f"{packed[0] & 0x3F7F7F3F:08x}"
        separator = ";" if packed[0] & _DROP_FRAME_FLAG else ":"
        packed_count = int(digits[6]) * 10 + int(digits[7], 16)
        frames_per_count = _get_frames_per_packed_count(round(rate))
        flags = packed[0] | (_SUBFRAME_FLAGS[0] if round(rate) == 50 and packed[0] & _FIELD_MARK_50 else 0)
        subframe = sum(1 << bit for bit, flag in enumerate(_SUBFRAME_FLAGS) if flags & flag)
        frames = packed_count * frames_per_count + subframe % frames_per_count
        return cls.parse(f"{digits[:2]}:{digits[2:4]}:{digits[4:6]}{separator}{frames:02d}", rate)

    @property
    def _dropped_per_minute(self) -> int:
        """The count of frame numbers that are skipped at the start of each minute, except every tenth."""
        return self.rate // 15 if self.is_drop_frame else 0

    def add_frames(self, frame_count: int) -> Self:
        """Return the timecode `frame_count` frames later."""
        return replace(self, frame_count=self.frame_count + frame_count)

    def to_rate(self, rate: Fraction) -> Timecode:
        """Return the same time of day, counted at `rate` frames a second."""
        text = str(self)
        frames = int(text[9:]) * max(1, round(rate)) // self.rate
        converted = Timecode.parse(f"{text[:9]}{frames:02d}", rate)
        assert converted is not None
        return converted

    def __str__(self) -> str:
        dropped = self._dropped_per_minute
        frames_per_minute = 60 * self.rate - dropped
        ten_minute_count, remainder = divmod(self.frame_count, 10 * frames_per_minute + dropped)
        dropped_count = dropped * (9 * ten_minute_count + max(0, remainder - dropped) // frames_per_minute)
        seconds, frames = divmod(self.frame_count + dropped_count, self.rate)
        separator = ";" if self.is_drop_frame else ":"
        return f"{seconds // 3600 % 24:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}{separator}{frames:02d}"

    def pack(self) -> int:
        """Return the 32-bit SMPTE 12M form, which EXR and DPX store."""
        text = str(self)
        packed_count, subframe = divmod(int(text[9:]), _get_frames_per_packed_count(self.rate))
        flags = sum(flag for bit, flag in enumerate(_SUBFRAME_FLAGS) if subframe >> bit & 1)
        if self.is_drop_frame:
            flags |= _DROP_FRAME_FLAG
        return int(f"{text[:8].replace(':', '')}{packed_count:02d}", 16) | flags


@dataclass(frozen=True)
class Timeline:
    """The presentation times of consecutive frames.

    `ticks` has each frame's start and then the last frame's end, in units of `time_base` seconds. `rate` is the
    nominal frame rate, from which frames may deviate. `timecode` is the first frame's.
    """

    ticks: Sequence[int]
    time_base: Fraction
    rate: Fraction
    timecode: Timecode | None = None

    @classmethod
    def from_rate(
        cls, frame_count: int, rate: Fraction, timecode: Timecode | None = None, *, start_seconds: Fraction | int = 0
    ) -> Self:
        """Return a timeline of `frame_count` frames at the constant `rate`, beginning at `start_seconds`."""
        ticks_per_second = rate.numerator * (start_seconds * rate.numerator).denominator
        first_tick = int(start_seconds * ticks_per_second)
        duration = int(ticks_per_second / rate)
        ticks = range(first_tick, first_tick + (frame_count + 1) * duration, duration)
        return cls(ticks, Fraction(1, ticks_per_second), rate, timecode)

    def __len__(self) -> int:
        return len(self.ticks) - 1

    def get_start_seconds(self, index: int) -> Fraction:
        """Return the start of frame `index` in seconds. An `index` of `len(self)` gives the last frame's end."""
        return self.ticks[index] * self.time_base

    @property
    def has_constant_rate(self) -> bool:
        """Whether every frame lasts exactly one period of `rate`."""
        duration = 1 / (self.rate * self.time_base)
        return all(end - start == duration for start, end in pairwise(self.ticks))

    def snap_to_rate(self) -> Self:
        """Return a constant-rate timeline if this one differs from it only by rounding, as Matroska's 1 ms causes."""
        duration = 1 / (self.rate * self.time_base)
        starts = self.ticks[:-1]
        tolerance = 1 if duration.denominator > 1 else 0
        if abs(self.ticks[-1] - starts[-1] - duration) > 2 * tolerance or duration < 4:
            return self
        if any(abs(start - starts[0] - index * duration) > tolerance for index, start in enumerate(starts)):
            return self
        return (
            self.from_rate(len(self), self.rate, self.timecode, start_seconds=self.get_start_seconds(0))
            if tolerance
            else self
        )

    def slice_frames(self, first_index: int, frame_count: int) -> Self:
        """Return the timeline of `frame_count` frames from `first_index`."""
        timecode = self.timecode and self.timecode.add_frames(first_index)
        return replace(self, ticks=self.ticks[first_index : first_index + frame_count + 1], timecode=timecode)

    def split_fields(self) -> Self:
        """Return the timeline at twice the rate, with each frame split in two."""
        starts = [tick for start, end in pairwise(self.ticks) for tick in (2 * start, start + end)]
        return self._retime(2 * self.rate, [*starts, 2 * self.ticks[-1]], self.time_base / 2)

    def merge_frame_pairs(self) -> Self:
        """Return the timeline at half the rate, with each pair of frames merged. An unpaired last frame is kept."""
        return self._retime(self.rate / 2, [*self.ticks[:-1:2], self.ticks[-1]], self.time_base)

    def remove_pulldown(self) -> Self:
        """Return the timeline with four frames for every five. This one must have a constant rate."""
        film_rate = self.rate * FILM_FRAMES / VIDEO_FRAMES
        film = self.from_rate(count_film_frames(len(self)), film_rate, start_seconds=self.get_start_seconds(0))
        return self._retime(film_rate, film.ticks, film.time_base)

    def _retime(self, rate: Fraction, ticks: Sequence[int], time_base: Fraction) -> Self:
        return type(self)(ticks, time_base, rate, self.timecode and self.timecode.to_rate(rate))

    def write_attributes(self, header: oiio.ImageSpec, index: int) -> None:
        """Set the frame rate and the timecode of frame `index` in `header`, in place."""
        header.attribute("FramesPerSecond", oiio.TypeRational, (self.rate.numerator, self.rate.denominator))
        if self.timecode:
            header.attribute("smpte:TimeCode", oiio.TypeTimeCode, (self.timecode.add_frames(index).pack(), 0))


def _get_frames_per_packed_count(rate: int) -> int:
    """Return how many frames share one packed count at `rate`. SMPTE 12M counts pairs at rates that do not fit."""
    return max(1, math.ceil(rate / _MAX_PACKED_FRAMES))


def count_film_frames(video_frame_count: int) -> int:
    """Return what remains of `video_frame_count` after one frame is dropped from each complete pulldown cycle."""
    return video_frame_count - video_frame_count // VIDEO_FRAMES


def read_frame_rate(header: oiio.ImageSpec) -> Fraction | None:
    """Return the frame rate in the EXR or DPX `header`, or None if it has no valid one."""
    for name in "FramesPerSecond", "dpx:FrameRate", "dpx:TemporalFrameRate":
        value = header.getattribute(name)
        try:
            return parse_rate("/".join(map(str, value)) if isinstance(value, tuple) else f"{float(value):.3f}")
        except TypeError, ValueError:
            continue
    return None
