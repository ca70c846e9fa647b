"""The protocol between a batch and the files of one Write node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

from acutance.core.colour.display_view import DisplayView
from acutance.core.io.sequence import SequencePattern
from acutance.core.io.stills.conform import Depth
from acutance.core.plate.model import Plate

# Writes one rendered frame, given the digest for its provenance record.
type WriteCallback = Callable[[str], None]


@dataclass(frozen=True, kw_only=True)
class SinkOptions:
    """What to write. `view` is applied first, and each other field is the Write node's parameter of the same name."""

    file: Path
    colorspace: str | None
    view: DisplayView | None
    depth: Depth | None
    compression: str | None
    fps: str | None
    alpha: bool
    only_picture: bool

    def apply_view(self, plate: Plate) -> Plate:
        """Return `plate` through `view`, if there is one."""
        return self.view.transform_plate(plate) if self.view else plate

    def describe_view(self, plate: Plate) -> Plate:
        """Return the description of `apply_view(plate)`."""
        return self.view.describe_plate(plate) if self.view else plate


@dataclass(frozen=True, kw_only=True)
class FrameSelection:
    """The sorted, non-empty `frames` that one job sends to a sink.

    Without `should_join`, a movie's frames stay as chunks for a later job. `allow_truncate` lets them replace a movie
    that has more frames.
    """

    frames: Sequence[int]
    should_join: bool
    allow_truncate: bool


class EncodedSample(NamedTuple):
    """The size in bytes of each encoded frame, and a warning for each feature that the format cannot store."""

    byte_counts: list[int]
    losses: list[str]
    has_inter_frames: bool = False


class FrameSink(Protocol):
    """The destination of one node's frames.

    A batch calls `plan` and `start`, then `is_up_to_date` and `render_frame` for each frame in order, and, if the sink
    `needs_join`, `flush` and `join`. `flush` and the write callbacks run on the writer thread. Everything else runs on
    the thread that drives the evaluator, while that is active.
    """

    pattern: SequencePattern

    @property
    def needs_join(self) -> bool:
        """Whether all frames go into one file, which exists only after `join`."""

    @property
    def accepts_sequence(self) -> bool:
        """Whether the sink can store more than one frame."""

    def list_paths(self, frames: Sequence[int]) -> list[Path]:
        """Return the files that writing `frames` creates or replaces."""

    def check_options(self) -> None:
        """Raise `AcutanceError` if the file name or the options do not suit the format."""

    def check_plate(self, plate: Plate) -> None:
        """Raise `AcutanceError` if the format cannot store a frame with the description `plate`."""

    def plan(self, selection: FrameSelection) -> None:
        """Raise `AcutanceError` if `selection` cannot be written. Write nothing, and ignore repeated calls."""

    def start(self, *, resume: bool) -> None:
        """Prepare for the first frame of a batch. With `resume`, look for the results of earlier batches."""

    def is_up_to_date(self, frame: int, frame_digest: str) -> bool:
        """Return whether an earlier batch stored `frame` intact, and with the digest `frame_digest`."""

    def render_frame(self, frame: int) -> WriteCallback:
        """Evaluate what the sink stores of `frame`, and return the callback that writes it."""

    def encode_sample(self, plates: Sequence[Plate]) -> EncodedSample:
        """Encode consecutive `plates` as a batch would after `plan`, and store nothing."""

    def flush(self) -> None:
        """Store any buffered frames, so that a later batch can resume from them."""

    def join(self) -> None:
        """Assemble the output file, if every selected frame is stored."""
