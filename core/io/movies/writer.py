"""Writing a movie or an animation: encoding frames into chunks, and joining the chunks into a verified file."""

import io
import os
from abc import ABC, abstractmethod
from collections.abc import Buffer, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import av

from acutance.core.errors import AcutanceError
from acutance.core.io.colour_tags import COLORSPACE_ATTRIBUTE
from acutance.core.io.formats import trailer
from acutance.core.io.formats.containers import Container, find_container
from acutance.core.io.movies.animation import AnimationEncoder, get_animation_format, read_play_count
from acutance.core.io.movies.animation_format import INFINITE_PLAY_COUNT, AnimationContents
from acutance.core.io.movies.chunks import ChunkStore, EncodedFrame
from acutance.core.io.movies.decoder import CorruptFrameError, FrameDecoder
from acutance.core.io.movies.encoder import VideoEncoder
from acutance.core.io.movies.encoder_settings import EncoderSettings, EncodingRequest, choose_encoder_settings
from acutance.core.io.movies.ffmpeg import capture_errors, get_error_message
from acutance.core.io.movies.index import FrameIndex
from acutance.core.io.movies.muxer import mux_movie
from acutance.core.io.movies.reader import Movie
from acutance.core.io.movies.tracks import Excerpt, SourceTracks, has_timed_tracks
from acutance.core.io.stills import provenance
from acutance.core.io.stills.conform import WriteOptions, check_storable
from acutance.core.plate.layers import classify_layers, find_beauty
from acutance.core.plate.model import Plate
from acutance.core.system.atomic import write_atomically
from acutance.core.video.interlace_detection import FieldOrder
from acutance.core.video.timing import Timeline


@dataclass(frozen=True)
class MovieContents:
    """The contents of a movie to be written.

    `plate` describes its frames, and `timeline` has their times. `source` is the movie that they come from, if any,
    and `excerpt` is the interval of it whose other tracks accompany them. `is_opaque` tests whether the input's alpha
    is 1 everywhere. `is_partial`: a frame range selects only some of the input's frames.
    """

    plate: Plate
    timeline: Timeline
    source: Movie | None = None
    excerpt: Excerpt | None = None
    field_order: FieldOrder | None = None
    is_opaque: Callable[[], bool] = lambda: False
    is_partial: bool = False


@dataclass(frozen=True)
class MovieWriteOptions(WriteOptions):
    """Options for writing a movie. If `alpha` is False, frames are composited over black."""

    alpha: bool = True
    only_picture: bool = False
    allow_truncate: bool = False


class FrameEncoder(Protocol):
    """Encodes one chunk's frames. `losses` collects a message for each kind of data that it discards."""

    losses: list[str]

    def encode(self, plate: Plate) -> list[EncodedFrame]:
        """Encode `plate`, and return the frames that are ready, which may be earlier ones."""

    def flush(self) -> list[EncodedFrame]:
        """Return the remaining frames."""

    def close(self) -> None:
        """Free the encoder's resources."""


class MovieWriter(ABC):
    """The writer of one movie file. Creating it raises every foreseeable error, and renders and writes nothing.

    `warnings` has a message for each property or stream of the source that is converted or skipped.
    """

    warnings: Sequence[str]

    def __init__(self, path: Path, contents: MovieContents, options: MovieWriteOptions) -> None:
        self.path = path
        self.chunks = ChunkStore(path)
        self._contents = contents
        self._options = options

    @staticmethod
    def create(path: Path, contents: MovieContents, options: MovieWriteOptions) -> MovieWriter:
        """Return a writer for the container or the animation format that the suffix of `path` selects."""
        if container := find_container(path):
            return _ContainerWriter(path, contents, options, container)
        return _AnimationWriter(path, contents, options)

    @abstractmethod
    def create_encoder(self) -> FrameEncoder:
        """Return a new encoder, for one chunk."""

    @abstractmethod
    def compute_fingerprint(self) -> object:
        """Return plain values that are equal for any two writers whose chunks can be joined."""

    @abstractmethod
    def _write_file(self, temporary_path: Path, frames: Iterable[EncodedFrame], digest: str) -> None:
        """Write `frames` to `temporary_path`, with a provenance record for `digest`."""

    def describe_timing_and_tracks(self) -> object:
        """Return plain values that identify the timeline and the other tracks. A path stands for its contents."""
        timeline = self._contents.timeline
        excerpt = self._contents.excerpt
        return [list(timeline.ticks), timeline.time_base, timeline.rate, timeline.timecode, excerpt and excerpt.path]

    def check_not_truncating(self) -> None:
        """Raise if a partial render would replace a movie that has more frames, unless `allow_truncate` is set."""
        if self._options.allow_truncate or not self._contents.is_partial:
            return
        try:
            existing_count = FrameIndex.from_file(self.path).frame_count
        except AcutanceError:
            return
        if (new_count := len(self._contents.timeline)) < existing_count:
            raise AcutanceError(
                f"{self.path}: has {existing_count} frames, and would be replaced by only {new_count}; render all the "
                "frames, name another output, or give --allow-truncate"
            )

    def join(self, chunk_digests: Mapping[int, str], digest: str) -> None:
        """Join the chunks in `chunk_digests`, which is keyed by first frame, into a movie that records `digest`.

        The movie is written atomically, and only if every frame in it decodes.
        """
        with write_atomically(self.path) as temporary_path:
            try:
                with self._translate_errors():
                    self._write_file(temporary_path, self.chunks.read_frames(chunk_digests), digest)
            finally:
                # The audio was read just now, and must come from the same file as the frames.
                if self._contents.source:
                    self._contents.source.check_unchanged()
            _verify_movie(temporary_path, len(self._contents.timeline))
            # Another run may have finished the movie since the first check.
            self.check_not_truncating()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        with capture_errors() as records:
            try:
                yield
            except MemoryError:
                raise
            except (av.FFmpegError, ValueError) as error:
                # Closing the container after a disk error raises a second error, which hides the first.
                cause = error.__context__
                if isinstance(cause, OSError | AcutanceError) and not isinstance(cause, av.FFmpegError):
                    raise cause from None
                message = " ".join(get_error_message(error, records).split())
                raise AcutanceError(f"{self.path}: cannot write: {message}") from error


class _ContainerWriter(MovieWriter):
    def __init__(self, path: Path, contents: MovieContents, options: MovieWriteOptions, container: Container) -> None:
        super().__init__(path, contents, options)
        if not (container.has_variable_rate or contents.timeline.has_constant_rate):
            raise AcutanceError(
                f"{path}: {container.name.upper()} has one frame rate, and the source's varies; "
                "write .mov, or give --fps"
            )
        has_alpha = options.alpha and bool((find_beauty(contents.plate) or classify_layers(contents.plate)[0]).alpha)
        try:
            self._settings = self._choose_settings(container, has_alpha=has_alpha)
        except AcutanceError:
            if not (has_alpha and contents.is_opaque()):
                raise
            self._settings = self._choose_settings(container, has_alpha=False)
        with closing(self.create_encoder()) as encoder:
            trial_frames = encoder.encode_black() + encoder.flush()
            self._extradata = encoder.extradata
        self._tracks = self._plan_tracks(may_copy_audio=True)
        try:
            self._run_trial(trial_frames)
        except AcutanceError:
            # Only the muxer knows every rate, layout and packet that it rejects.
            if not (self._tracks and self._tracks.copies_audio):
                raise
            self._tracks = self._plan_tracks(may_copy_audio=False)
            self._run_trial(trial_frames)
        self.warnings = [*self._settings.warnings, *(self._tracks.warnings if self._tracks else ())]

    def create_encoder(self) -> VideoEncoder:
        return VideoEncoder(self.path, self._settings, self._options, may_drop_alpha=not self._options.alpha)

    def compute_fingerprint(self) -> object:
        settings = self._settings
        return [repr(settings.video), str(settings.codec), str(settings.colorspace), self._extradata.hex()]

    def _choose_settings(self, container: Container, *, has_alpha: bool) -> EncoderSettings:
        contents = self._contents
        request = EncodingRequest(
            path=self.path,
            container=container,
            plate=contents.plate,
            source=contents.source.video if contents.source and not contents.source.is_animation else None,
            options=self._options,
            rate=contents.timeline.rate,
            has_alpha=has_alpha,
            field_order=contents.field_order,
        )
        return choose_encoder_settings(request)

    def _plan_tracks(self, *, may_copy_audio: bool) -> SourceTracks | None:
        if self._contents.excerpt is None:
            return None
        return SourceTracks(
            self._contents.excerpt,
            self._settings.container,
            is_video_only=self._options.only_picture,
            may_copy_audio=may_copy_audio,
        )

    def _run_trial(self, frames: list[EncodedFrame]) -> None:
        """Mux the one frame in `frames` with the timecode and all of every other track, and discard the result."""
        timeline = self._contents.timeline.slice_frames(0, 1)
        with _DiscardingFile() as file, self._translate_errors():
            mux_movie(file, self._settings, frames, timeline=timeline, tracks=self._tracks, is_trial=True)

    def _write_file(self, temporary_path: Path, frames: Iterable[EncodedFrame], digest: str) -> None:
        settings = self._settings
        with temporary_path.open("w+b") as file:
            mux_movie(file, settings, frames, timeline=self._contents.timeline, tracks=self._tracks)
        if settings.needs_colorspace_note:
            trailer.append_record(
                temporary_path, settings.container.name, f"{COLORSPACE_ATTRIBUTE}={settings.colorspace}"
            )
        provenance.finalise_record(temporary_path, settings.container.name, digest)


class _AnimationWriter(MovieWriter):
    def __init__(self, path: Path, contents: MovieContents, options: MovieWriteOptions) -> None:
        super().__init__(path, contents, options)
        self._adapter = get_animation_format(path)
        still_path = path.with_suffix(self._adapter.still_suffix)
        options.check_format(still_path)
        check_storable(contents.plate, still_path)
        if contents.field_order:
            raise AcutanceError(f"{path}: an animation cannot be interlaced")
        max_rate = self._adapter.max_rate
        if max_rate and len(contents.timeline) > 1 and contents.timeline.rate > max_rate:
            raise AcutanceError(
                f"{path}: {self._adapter.file_type.upper()} plays at most {max_rate} frames a second, "
                f"not {float(contents.timeline.rate):g}; write WebP"
            )
        source = contents.source
        self._play_count = read_play_count(source.path, source.file_type) if source else INFINITE_PLAY_COUNT
        self.warnings = []
        if source and has_timed_tracks(source.path) and not options.only_picture:
            self.warnings = ["an animation has no audio, subtitles or chapters, so the source's are skipped"]

    def create_encoder(self) -> AnimationEncoder:
        options = self._adapter.constrain_options(self._options)
        return AnimationEncoder(self._adapter, options, self._contents.plate.display_window[2:])

    def compute_fingerprint(self) -> object:
        return [self._adapter.file_type, self._play_count]

    def _write_file(self, temporary_path: Path, frames: Iterable[EncodedFrame], digest: str) -> None:
        stills = (frame.data for frame in frames)
        contents = AnimationContents(
            stills, self._contents.timeline, self._play_count, provenance.format_blank_record(digest)
        )
        with temporary_path.open("wb") as file:
            self._adapter.write(file, contents)
        provenance.finalise_record(temporary_path, self._adapter.file_type, digest)


class _DiscardingFile(io.BytesIO):
    """A seekable file that stores nothing."""

    _position = 0
    _size = 0

    def write(self, data: Buffer, /) -> int:
        byte_count = memoryview(data).nbytes
        self._position += byte_count
        self._size = max(self._size, self._position)
        return byte_count

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def tell(self) -> int:
        return self._position


def _verify_movie(path: Path, expected_count: int) -> None:
    """Raise OSError unless the movie at `path` has `expected_count` frames, all of which decode."""
    try:
        frame_index = FrameIndex.from_file(path)
        if frame_index.frame_count != expected_count:
            raise OSError(f"it reads back with {frame_index.frame_count} of its {expected_count} frames")
        with closing(FrameDecoder(frame_index)) as decoder:
            for index in range(expected_count):
                decoder.decode_frame(index)
    except (AcutanceError, CorruptFrameError) as error:
        raise OSError(f"it does not read back: {str(error).removeprefix(f'{path}: ')}") from error
