"""Storing a movie's encoded frames in chunk files, in a hidden directory beside it, until they are joined.

A chunk is named after its first frame. It has a version line; then, for each `EncodedFrame`, a record with its two
sizes and its key flag, followed by its bytes; then a record of size zero, and a provenance record.
"""

import os
import struct
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from acutance.core.errors import AcutanceError
from acutance.core.io.stills import provenance
from acutance.core.system.atomic import write_atomically

_VERSION_LINE = b"acutance-chunk-1\n"
_RECORD = struct.Struct("<QQ?")
# In characters: the prefix of the movie's name that is used in the directory's, to stay within file system limits.
_MAX_NAME_LENGTH = 40


class ChunkConflictError(AcutanceError):
    """A chunk on disk does not have the digest that this run wrote or verified."""


class EncodedFrame(NamedTuple):
    """One encoded frame. `alpha` is the packet of VP9's second stream."""

    data: bytes
    is_key: bool = True
    alpha: bytes = b""


class ChunkWriter:
    """An open chunk file. Set `digest` before it is closed."""

    def __init__(self, file: BinaryIO) -> None:
        self.digest = ""
        self._file = file

    def add(self, frames: Iterable[EncodedFrame]) -> None:
        for frame in frames:
            record = _RECORD.pack(len(frame.data), len(frame.alpha), frame.is_key)
            self._file.writelines([record, frame.data, frame.alpha])


class ChunkStore:
    """The chunks of the movie at `movie_path`."""

    def __init__(self, movie_path: Path) -> None:
        name = f"{movie_path.name[:_MAX_NAME_LENGTH]}-{zlib.crc32(os.fsencode(movie_path.name)):08x}"
        self._movie_path = movie_path
        self.directory = movie_path.parent / f".acutance-{name}.chunks"

    @contextmanager
    def write_chunk(self, first_frame: int) -> Iterator[ChunkWriter]:
        """Yield a writer for the chunk at `first_frame`, which is stored atomically if the block succeeds."""
        with write_atomically(self._get_path(first_frame)) as temporary_path:
            with temporary_path.open("wb") as file:
                file.write(_VERSION_LINE)
                chunk = ChunkWriter(file)
                yield chunk
                chunk.add([EncodedFrame(b"")])
            provenance.finalise_record(temporary_path, "chunk", chunk.digest)

    def count_frames(self, first_frame: int) -> int:
        """Count the frame records in the chunk at `first_frame`. Return 0 if there is no chunk of this version."""
        frame_count = 0
        try:
            with self._get_path(first_frame).open("rb") as file:
                for data_size, alpha_size, _ in _read_records(file):
                    file.seek(data_size + alpha_size, os.SEEK_CUR)
                    frame_count += 1
        except OSError, OverflowError, ValueError, struct.error:
            return 0
        return frame_count

    def is_up_to_date(self, first_frame: int, digest: str) -> bool:
        """Return whether the chunk at `first_frame` exists, is intact and has `digest`."""
        return provenance.is_up_to_date(self._get_path(first_frame), digest)

    def read_frames(self, digests: Mapping[int, str]) -> Iterator[EncodedFrame]:
        """Yield the frames of the chunks in `digests`, which maps each chunk's first frame to its expected digest."""
        for first_frame, digest in sorted(digests.items()):
            path = self._get_path(first_frame)
            with ExitStack() as stack:
                try:
                    file = stack.enter_context(path.open("rb"))
                    # Chunks are replaced by renaming, so an unchanged inode proves that the open file was verified.
                    is_valid = self.is_up_to_date(first_frame, digest) and os.path.samestat(
                        os.fstat(file.fileno()), path.stat()
                    )
                except FileNotFoundError:
                    is_valid = False
                if not is_valid:
                    raise ChunkConflictError(
                        f"{self._movie_path}: the chunk at frame {first_frame} is corrupt, or another run with this "
                        "output has replaced or deleted it; --resume renders it again"
                    )
                for data_size, alpha_size, is_key in _read_records(file):
                    yield EncodedFrame(file.read(data_size), is_key, file.read(alpha_size))

    def remove(self, frames: Iterable[int]) -> None:
        """Delete the chunks that start at any of `frames`, and the directory if no other chunk remains."""
        with suppress(OSError):
            names = {self._get_path(frame).name for frame in frames}
            has_other_chunks = any(path.name not in names for path in self.directory.glob("*.chunk"))
            for path in self.directory.iterdir():
                if path.name in names or not has_other_chunks:
                    path.unlink()
            self.directory.rmdir()

    def _get_path(self, first_frame: int) -> Path:
        return self.directory / f"{first_frame}.chunk"


def _read_records(file: BinaryIO) -> Iterator[tuple[int, int, bool]]:
    """Yield each frame's data size, alpha size and key flag. The caller must then read or skip the frame's bytes."""
    if file.read(len(_VERSION_LINE)) == _VERSION_LINE:
        while (record := _RECORD.unpack(file.read(_RECORD.size)))[0]:
            yield record
