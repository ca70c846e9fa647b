"""Encoding of a movie in resumable chunks, and the final join."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from acutance.core.io.movies.chunks import ChunkConflictError
from acutance.core.io.stills import provenance
from acutance.core.plate.model import Plate
from acutance.core.system.path_status import exists
from acutance.nodes.framework.digests import compute_digest

if TYPE_CHECKING:
    from acutance.core.io.movies.writer import MovieWriter

log = logging.getLogger(__name__)

# The maximum number of frames that a killed process loses. Each chunk starts with a key frame, and one for each second
# also suits editing.
MAX_CHUNK_FRAMES = 24


class ChunkAssembler:
    """Encodes `frames` into the chunks of `writer`, and joins them. `compute_frame_digest` maps a frame to its digest.

    Call `add_frame` and `close_chunk` from the writer thread, and the other methods from the evaluator's thread.
    """

    def __init__(self, writer: MovieWriter, frames: Sequence[int], compute_frame_digest: Callable[[int], str]) -> None:
        self._writer = writer
        self._frames = frames
        self._compute_frame_digest = compute_frame_digest
        self._frame_indices = {frame: index for index, frame in enumerate(frames)}
        # The frame digests of each complete chunk, by its first frame.
        self._complete_chunks: dict[int, list[str]] = {}
        # The index after the last frame of the latest chunk that was reused from an earlier batch.
        self._reused_end_index = 0
        # The open chunk: its resources, its first frame, and the digests of its frames so far.
        self._chunk_resources: ExitStack | None = None
        self._first_frame = 0
        self._frame_digests: list[str] = []
        self._has_warned = False
        self._is_movie_up_to_date = False

    def check_existing_movie(self) -> None:
        """Record whether the movie already exists, is intact, and has the digest that these frames would give it."""
        path = self._writer.path
        if exists(path):
            frame_digests = list(map(self._compute_frame_digest, self._frames))
            self._is_movie_up_to_date = provenance.is_up_to_date(path, self._compute_movie_digest(frame_digests))

    def is_up_to_date(self, frame: int) -> bool:
        """Return whether an earlier batch rendered `frame`. Query frames in ascending order."""
        index = self._frame_indices[frame]
        if self._is_movie_up_to_date or index < self._reused_end_index:
            return True
        chunk_frames = self._frames[index : index + self._writer.chunks.count_frames(frame)]
        frame_digests = list(map(self._compute_frame_digest, chunk_frames))
        if not (chunk_frames and self._writer.chunks.is_up_to_date(frame, self._compute_chunk_digest(frame_digests))):
            return False
        self._complete_chunks[frame] = frame_digests
        self._reused_end_index = index + len(chunk_frames)
        return True

    def add_frame(self, plate: Plate, frame: int, frame_digest: str) -> None:
        """Encode `plate` into the open chunk, or into a new one if `frame` does not directly follow that."""
        if self._chunk_resources:
            next_index = self._frame_indices[self._first_frame] + len(self._frame_digests)
            if self._frame_indices[frame] != next_index:
                self.close_chunk()
        with self._chunk_resources or ExitStack() as resources:
            if self._chunk_resources is None:
                self._first_frame = frame
                self._frame_digests = []
                self._encoder = self._writer.create_encoder()
                resources.callback(self._encoder.close)
                self._chunk_file = resources.enter_context(self._writer.chunks.write_chunk(frame))
            # An exception unwinds the stack, which discards the chunk.
            self._chunk_resources = None
            self._chunk_file.add(self._encoder.encode(plate))
            self._frame_digests.append(frame_digest)
            self._chunk_resources = resources.pop_all()
        if self._encoder.losses and not self._has_warned:
            self._has_warned = True
            for loss in dict.fromkeys(self._encoder.losses):
                log.warning("%s: frame %d: %s", self._writer.path, frame, loss)
        if len(self._frame_digests) == MAX_CHUNK_FRAMES:
            self.close_chunk()

    def close_chunk(self) -> None:
        """Store the open chunk, however few frames it has."""
        if self._chunk_resources is None:
            return
        with self._chunk_resources:
            self._chunk_resources = None
            self._chunk_file.add(self._encoder.flush())
            self._chunk_file.digest = self._compute_chunk_digest(self._frame_digests)
        self._complete_chunks[self._first_frame] = self._frame_digests

    def join(self) -> None:
        """Write the movie and delete its chunks if every frame is in one. Otherwise keep them for `--resume`."""
        frame_digests = [item for _, digests in sorted(self._complete_chunks.items()) for item in digests]
        if len(frame_digests) == len(self._frames):
            self._join_chunks(self._compute_movie_digest(frame_digests))
        elif not self._is_movie_up_to_date:
            return
        self._writer.chunks.remove(self._frames)

    def _join_chunks(self, movie_digest: str) -> None:
        chunk_digests = {
            first_frame: self._compute_chunk_digest(frame_digests)
            for first_frame, frame_digests in self._complete_chunks.items()
        }
        try:
            self._writer.join(chunk_digests, movie_digest)
        except ChunkConflictError:
            # An identical batch that finished first has deleted the chunks, and has written the same movie.
            if not provenance.is_up_to_date(self._writer.path, movie_digest):
                raise

    def _compute_chunk_digest(self, frame_digests: list[str]) -> str:
        return compute_digest([self._writer.compute_fingerprint(), frame_digests])

    def _compute_movie_digest(self, frame_digests: list[str]) -> str:
        return compute_digest([self._compute_chunk_digest(frame_digests), self._writer.describe_timing_and_tracks()])
