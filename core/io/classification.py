"""Classification of a path as a still, a sequence, an animation, a movie or an SVG."""

from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from acutance.core.errors import AcutanceError
from acutance.core.io.formats.camera_raw import RAW_MOVIE_SUFFIXES
from acutance.core.io.formats.containers import ANIMATION_SUFFIXES, MOVIE_SUFFIXES
from acutance.core.io.formats.registry import ANIMATION_ONLY_SUFFIXES, find_format
from acutance.core.io.sequence import SequencePattern
from acutance.core.io.stills.read import has_multiple_frames
from acutance.core.system.path_status import is_file


class PathType(Enum):
    """What a path denotes."""

    STILL = auto()
    SEQUENCE = auto()
    # A PNG or WebP that has not been probed.
    STILL_OR_ANIMATION = auto()
    ANIMATION = auto()
    MOVIE = auto()
    SVG = auto()
    UNKNOWN = auto()

    @property
    def is_movie_or_animation(self) -> bool:
        """Whether one file holds all the frames."""
        return self in (PathType.MOVIE, PathType.ANIMATION)

    @property
    def is_footage(self) -> bool:
        """Whether it can be an input."""
        return self not in (PathType.SVG, PathType.UNKNOWN)


def classify_path(path: Path, *, probe: bool = True) -> PathType:
    """Return the type of `path`.

    With `probe`, the file is opened unless its suffix settles the type, and the result is never `STILL_OR_ANIMATION`.
    Without it only the suffix counts, as for an output, and the result is never `SEQUENCE`.
    """
    suffix_type = _classify_suffix(path)
    if not probe or suffix_type is PathType.MOVIE or path.suffix.lower() in RAW_MOVIE_SUFFIXES:
        return suffix_type
    if not is_file(path):
        if not suffix_type.is_footage:
            return suffix_type
        return PathType.SEQUENCE if SequencePattern.parse(path).is_sequence else PathType.STILL
    can_be_animation = path.suffix.lower() in ANIMATION_SUFFIXES
    if _has_video_content(path, can_be_animation=can_be_animation):
        return PathType.ANIMATION if can_be_animation else PathType.MOVIE
    return PathType.STILL if suffix_type.is_footage else suffix_type


def _classify_suffix(path: Path) -> PathType:
    suffix = path.suffix.lower()
    if suffix in MOVIE_SUFFIXES:
        return PathType.MOVIE
    if suffix in ANIMATION_SUFFIXES:
        return PathType.ANIMATION if suffix in ANIMATION_ONLY_SUFFIXES else PathType.STILL_OR_ANIMATION
    if file_format := find_format(path):
        return PathType.SVG if file_format.is_vector else PathType.STILL
    return PathType.UNKNOWN


def _has_video_content(path: Path, *, can_be_animation: bool) -> bool:
    """Return whether the existing file `path` is an animation, or a movie without a movie's suffix."""
    file_format = find_format(path)
    if file_format and file_format.has_layers:
        # Opening an EXR may convert it, which is too slow for a probe.
        return False
    with suppress(AcutanceError):
        return has_multiple_frames(path) and can_be_animation
    # Imported here, since PyAV takes 0.1 s to load and readable stills do not need it.
    from acutance.core.io.movies.demuxer import has_video_stream

    return has_video_stream(path)
