"""The division of an edit into shots. It is found block by block, so one frame of a long movie costs little."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self


class Transition(NamedTuple):
    """`start` is the first frame that shows the next shot, and `length` frames from it also show the previous one."""

    start: int
    length: int = 0


class ShotSpan(NamedTuple):
    """The `frames` that show a shot, and those of them that are in no dissolve."""

    frames: range
    unmixed_frames: range


@dataclass(frozen=True)
class ShotList:
    """The shots of `frames`. `get_block(i)` returns the transitions from frame `block_starts[i]` to the next."""

    frames: range
    block_starts: Sequence[int]
    get_block: Callable[[int], Sequence[Transition]]

    @classmethod
    def from_transitions(cls, frames: range, transitions: Sequence[Transition] = ()) -> Self:
        """Return the shots into which `transitions` divide `frames`. Those outside `frames` are skipped."""
        ordered = sorted({each.start: each for each in transitions if each.start in frames[1:]}.values())
        return cls(frames, [frames.start], lambda _: ordered)

    def map_frames(self, frames: range, convert_frame: Callable[[int], int]) -> Self:
        """Return the same shots over `frames`, whose numbers the non-decreasing `convert_frame` gives."""

        @cache
        def get_block(index: int) -> list[Transition]:
            spans = [(convert_frame(start), convert_frame(start + length)) for start, length in self.get_block(index)]
            return [Transition(start, stop - start) for start, stop in spans if start in frames[1:]]

        return type(self)(frames, list(map(convert_frame, self.block_starts)), get_block)

    @property
    def is_single_shot(self) -> bool:
        return self.find_span(self.frames.start).frames == self.frames

    def find_span(self, frame: int) -> ShotSpan:
        """Return the last shot that starts at or before `frame`, or else the first shot."""
        block_index = max(bisect_right(self.block_starts, frame) - 1, 0)
        earlier = (each for index in range(block_index, -1, -1) for each in reversed(self.get_block(index)))
        later = (each for index in range(block_index, len(self.block_starts)) for each in self.get_block(index))
        incoming = next((each for each in earlier if each.start <= frame), Transition(self.frames.start))
        outgoing = next((each for each in later if each.start > frame), Transition(self.frames.stop))
        stop = min(outgoing.start + outgoing.length, self.frames.stop)
        # Dissolves that meet still leave one frame to measure.
        first_unmixed = min(incoming.start + incoming.length, outgoing.start - 1)
        return ShotSpan(range(incoming.start, stop), range(first_unmixed, outgoing.start))

    def find_visible_spans(self, frame: int) -> list[ShotSpan]:
        """Return the shot that `frame` shows or, in a dissolve, the outgoing and the incoming one."""
        span = self.find_span(frame)
        if span.frames.start == self.frames.start or frame >= span.unmixed_frames.start:
            return [span]
        return [self.find_span(span.frames.start - 1), span]

    def iterate_spans(self, first_frame: int | None = None) -> Iterator[ShotSpan]:
        """Yield the shots in order, from the one at `first_frame` or else from the first."""
        frame = self.frames.start if first_frame is None else first_frame
        while frame < self.frames.stop:
            span = self.find_span(frame)
            yield span
            frame = span.unmixed_frames.stop


def select_frames(frames: list[int], span: range) -> list[int]:
    """Return those of the sorted `frames` that are in `span`."""
    return frames[bisect_left(frames, span.start) : bisect_left(frames, span.stop)]
