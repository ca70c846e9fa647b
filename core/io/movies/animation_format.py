"""The interface of an animation format's adapter."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, ClassVar

from acutance.core.io.stills.conform import WriteOptions
from acutance.core.video.timing import Timeline

# The play count of an animation that loops without end.
INFINITE_PLAY_COUNT = 0
MAX_UINT16 = 0xFFFF


@dataclass(frozen=True)
class AnimationContents:
    """An animation's `frames`, each an encoded still. `provenance` is for formats that store it in their header."""

    frames: Iterable[bytes]
    timeline: Timeline
    play_count: int
    provenance: str

    def iter_frames(self, time_base: Fraction) -> Iterator[tuple[bytes, int]]:
        """Yield each frame and its duration in units of `time_base` seconds, rounded so that no error accumulates."""
        timeline = self.timeline
        offsets = (
            timeline.get_start_seconds(index) - timeline.get_start_seconds(0) for index in range(len(timeline) + 1)
        )
        ticks = (round(offset / time_base) for offset in offsets)
        return zip(self.frames, (end - start for start, end in pairwise(ticks)), strict=True)


class AnimationFormat(ABC):
    """An animation format. `file_type` is the name of its still format, as in `Plate.file_type`."""

    file_type: ClassVar[str]
    suffixes: ClassVar[tuple[str, ...]]
    # The format in which each frame is first encoded.
    still_suffix: ClassVar[str]
    # In frames a second.
    max_rate: ClassVar[int | None] = None

    def constrain_options(self, options: WriteOptions) -> WriteOptions:
        """Return `options` with any values that this format dictates."""
        return options

    def convert_still(self, still: bytes) -> tuple[bytes, list[str]]:
        """Return `still`, a `still_suffix` file, as a frame for `write`, and a message for any data that is lost."""
        return still, []

    @abstractmethod
    def read_play_count(self, path: Path) -> int:
        """Return how many times the animation at `path` plays, or INFINITE_PLAY_COUNT."""

    @abstractmethod
    def write(self, file: BinaryIO, contents: AnimationContents) -> None:
        """Write `contents` to `file`. Raise ValueError if this format cannot store them."""
