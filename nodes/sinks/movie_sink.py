"""The sink that writes all frames to one movie or animation."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from acutance.core.errors import AcutanceError
from acutance.core.io.sequence import SequencePattern
from acutance.core.plate.model import Plate
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.context import get_current_evaluator
from acutance.nodes.framework.request import Request
from acutance.nodes.sinks.chunk_assembler import ChunkAssembler
from acutance.nodes.sinks.frame_sink import EncodedSample, FrameSelection, SinkOptions, WriteCallback

if TYPE_CHECKING:
    from acutance.core.io.movies.writer import MovieWriter


class MovieSink:
    """A `FrameSink` that encodes the frames of `node` in chunks, and joins those into `options.file`."""

    needs_join = True
    accepts_sequence = True

    def __init__(self, node: ImageNode, pattern: SequencePattern, options: SinkOptions) -> None:
        self.pattern = pattern
        self._node = node
        self._options = options
        self._writer: MovieWriter | None = None

    def list_paths(self, frames: Sequence[int]) -> list[Path]:
        return [self._options.file]

    def check_options(self) -> None:
        if self.pattern.is_sequence:
            raise AcutanceError(
                f"{self._options.file}: this format stores all frames in one file, so its name takes no frame number"
            )

    def check_plate(self, plate: Plate) -> None:
        """Do nothing, since `plan` checks the description together with the codec."""

    def plan(self, selection: FrameSelection) -> None:
        # Imported here, since PyAV takes 0.1 s to load and stills do not need it.
        from acutance.nodes.sinks.movie_plan import plan_movie

        if self._writer is None:
            self._selection = selection
            self._writer = plan_movie(self._node, self._options, selection)

    def start(self, *, resume: bool) -> None:
        assert self._writer is not None
        self._assembler = ChunkAssembler(self._writer, self._selection.frames, self._compute_frame_digest)
        if resume and self._selection.should_join:
            self._assembler.check_existing_movie()

    def is_up_to_date(self, frame: int, frame_digest: str) -> bool:
        return self._assembler.is_up_to_date(frame)

    def render_frame(self, frame: int) -> WriteCallback:
        return partial(self._assembler.add_frame, self._options.apply_view(self._node.plate(frame)), frame)

    def encode_sample(self, plates: Sequence[Plate]) -> EncodedSample:
        assert self._writer is not None
        with closing(self._writer.create_encoder()) as encoder:
            frames = [frame for plate in plates for frame in encoder.encode(self._options.apply_view(plate))]
            frames += encoder.flush()
        byte_counts = [len(frame.data) + len(frame.alpha) for frame in frames]
        return EncodedSample(byte_counts, encoder.losses, has_inter_frames=not all(frame.is_key for frame in frames))

    def flush(self) -> None:
        self._assembler.close_chunk()

    def join(self) -> None:
        if self._selection.should_join:
            self._assembler.join()

    def _compute_frame_digest(self, frame: int) -> str:
        return get_current_evaluator().get_digest(Request(self._node, frame))
