"""Opening a movie and reading its packets. No other file is opened, and every error is one line."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer
from av.stream import Discard, Disposition, Stream
from av.video.stream import VideoStream

from acutance.core.errors import AcutanceError
from acutance.core.io.movies.ffmpeg import capture_errors, get_error_message
from acutance.core.io.movies.input_formats import INPUT_FORMATS, get_input_format, is_image_format
from acutance.core.system.path_status import exists, is_file

# FFmpeg identifies a format by its contents, so a file called `clip.mov` may be a playlist. No listed format refers to
# other files, and with no protocol allowed FFmpeg could not open one.
_OPEN_OPTIONS = {"format_whitelist": ",".join(INPUT_FORMATS), "protocol_whitelist": "none"}


@contextmanager
def open_movie(path: Path) -> Iterator[InputContainer]:
    """Yield the movie at `path`. FFmpeg gets a file object and never the path, which it could parse as a URL."""
    try:
        if exists(path) and not is_file(path):
            raise AcutanceError(f"{path}: is not a regular file")
        file = path.open("rb")
    except OSError as error:
        raise AcutanceError(f"{path}: cannot read: {error.strerror}") from error
    with file:
        if not file.peek(1):
            raise AcutanceError(f"{path}: the file is empty")
        with capture_errors() as records:
            try:
                container = av.open(file, "r", container_options=_OPEN_OPTIONS)
            except (av.FFmpegError, OSError) as error:
                raise AcutanceError(f"{path}: {_explain_open_error(get_error_message(error, records))}") from error
        with container:
            yield container


def _explain_open_error(message: str) -> str:
    if "whitelist" in message:
        return "is a playlist or an unsupported movie format; only a movie that contains its own frames can be read"
    if "moov atom" in message:
        return "truncated, or not a movie: the index of its frames is missing, as after an interrupted recording"
    return f"corrupt, or not a movie: {message}"


def get_video_stream(container: InputContainer, path: Path) -> VideoStream:
    """Return the first video stream in `container` that is not cover art. `path` is used in error messages."""
    for stream in container.streams.video:
        if not stream.disposition & Disposition.attached_pic:
            if stream.cctx is None:
                raise AcutanceError(f"{path}: its codec cannot be decoded; export ProRes or an image sequence")
            return stream
    raise AcutanceError(f"{path}: has no video stream")


def demux_packets(container: InputContainer, stream: Stream) -> Iterator[av.Packet[Any]]:
    """Yield the non-empty packets of `stream` from the current position. Other streams' bytes are skipped."""
    for other in container.streams:
        other.discard = Discard.default if other.index == stream.index else Discard.all
    for retries_left in reversed(range(get_input_format(container).max_error_count)):
        try:
            yield from (packet for packet in container.demux(stream) if packet.size)
            return
        except av.InvalidDataError:
            if retries_left == 0:
                raise


def has_video_stream(path: Path) -> bool:
    """Return whether FFmpeg identifies the contents of `path` as a movie, and not as a still or an animation."""
    try:
        with open_movie(path) as container:
            if is_image_format(container):
                return False
            return any(not stream.disposition & Disposition.attached_pic for stream in container.streams.video)
    except AcutanceError:
        return False
