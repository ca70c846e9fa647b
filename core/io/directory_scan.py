"""Finding the stills, sequences and movies in a directory tree."""

import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import numpy as np

from acutance.core.arrays.index_sampling import sample_indices_evenly
from acutance.core.errors import AcutanceError
from acutance.core.io.classification import classify_path
from acutance.core.io.formats.registry import AMBIGUOUS_MOVIE_SUFFIXES, SEQUENCE_SUFFIXES, find_format
from acutance.core.io.sequence import SequencePattern, cache_directory_listings
from acutance.core.io.stills import provenance
from acutance.core.io.stills.read import read_plate
from acutance.core.video.deinterlace import compute_display_luma

log = logging.getLogger(__name__)

# The prefix before the last number in a stem, and that number, which may be negative after a dot.
_NUMBERED_STEM = re.compile(r"(.*?)((?:(?<=\.)-)?[0-9]+)", re.DOTALL)
# The fraction of its frame range that a sequence must have, if its names follow a frame convention, and if not.
_MIN_DENSITY = 0.05
_MIN_UNMARKED_DENSITY = 0.9
_UDIM_TILES = range(1001, 2000)
# A camera's default name for a photograph, as in IMG_0001 and DSC01234.
_CAMERA_STEM = re.compile(r"[A-Z_][A-Z0-9_]{3}[0-9]{4}")
# Numbered images are a shot if the thumbnails of most of the sampled adjacent pairs correlate this well.
_MIN_CORRELATION = 0.7
_SAMPLED_PAIR_COUNT = 3
_THUMBNAIL_SIZE = 8


@dataclass
class DirectoryScan:
    """A directory tree's inputs, as files and patterns, and the numbers of unreadable files and earlier outputs."""

    inputs: list[Path] = field(default_factory=list)
    other_file_count: int = 0
    output_file_count: int = 0


def scan_directory(input_directory: Path, output_directory: Path) -> DirectoryScan:
    """Scan `input_directory` recursively. If `output_directory` is in that tree, earlier outputs are skipped."""
    input_root = input_directory.resolve()
    output_root = output_directory.resolve()
    scan = DirectoryScan()
    for directory, names in _walk_tree(input_directory, set()):
        is_output = not input_root.is_relative_to(output_root) and directory.resolve().is_relative_to(output_root)
        stills = []
        for path in (directory / name for name in names):
            if not _is_footage(path):
                scan.other_file_count += 1
            elif is_output or (output_root.is_relative_to(input_root) and provenance.has_record(path)):
                scan.output_file_count += 1
            elif (file_format := find_format(path)) and not file_format.is_vector:
                stills.append(path)
            else:
                scan.inputs.append(path)
        with cache_directory_listings():
            scan.inputs += _group_sequences(stills)
    scan.inputs.sort()
    return scan


def _walk_tree(directory: Path, ancestors: set[Path]) -> Iterator[tuple[Path, list[str]]]:
    """Yield each directory that is not hidden, with its file names. Links are followed, except to `ancestors`."""
    if (resolved_path := directory.resolve()) in ancestors:
        return
    try:
        with os.scandir(directory) as listing:
            entries = sorted(
                (entry.name, entry.is_dir()) for entry in listing if not entry.name.startswith(".acutance")
            )
    except OSError as error:
        raise AcutanceError(f"{directory}: cannot read: {error.strerror}") from error
    yield directory, [name for name, is_directory in entries if not is_directory]
    for name, is_directory in entries:
        if is_directory and not name.startswith("."):
            yield from _walk_tree(directory / name, ancestors | {resolved_path})


def _is_footage(path: Path) -> bool:
    # macOS keeps a hidden `._` file beside each one, with the same suffix.
    if path.name.startswith("."):
        return False
    if path.suffix.lower() in AMBIGUOUS_MOVIE_SUFFIXES:
        from acutance.core.io.movies.demuxer import has_video_stream

        return has_video_stream(path)
    return classify_path(path, probe=False).is_footage or classify_path(path).is_footage


def _group_sequences(stills: list[Path]) -> list[Path]:
    """Return `stills`, which are in one directory, with each sequence replaced by its pattern."""
    numbered: dict[tuple[str, str], dict[Path, str]] = defaultdict(dict)
    for path in stills:
        if match := _NUMBERED_STEM.fullmatch(path.stem):
            numbered[os.path.normcase(match[1]), os.path.normcase(path.suffix)][path] = match[2]
    inputs = set(stills)
    for numbers in numbered.values():
        first, number = next(iter(numbers.items()))
        for digits in sorted({len(number) for number in numbers.values()}):
            path = first.with_stem(first.stem.removesuffix(number) + "#" * digits)
            if (frames := _find_sequence_files(path, inputs.intersection(numbers))) is not None:
                inputs.difference_update(frames)
                inputs.add(path)
    return list(inputs)


def _find_sequence_files(path: Path, candidates: set[Path]) -> list[Path] | None:
    """Return the files of the pattern `path` if all are in `candidates` and form one shot, and otherwise None."""
    try:
        pattern = SequencePattern.find(path) if len(candidates) > 1 else SequencePattern(path)
        frames = [pattern.get_frame_path(frame) for frame in pattern.names]
        if len(frames) < 2 or not candidates.issuperset(frames) or classify_path(frames[0]).is_movie_or_animation:
            return None
        is_named_as_frames = pattern.prefix.endswith(".") or path.suffix.lower() in SEQUENCE_SUFFIXES
        if _has_intended_gaps(list(pattern.names), frames[0], is_named_as_frames=is_named_as_frames):
            if is_named_as_frames:
                log.warning("%s: the numbers are tiles or sizes, not frames, so each file is a still", path)
            return None
        return frames if is_named_as_frames or _are_similar(frames) else None
    except AcutanceError:
        return None


def _has_intended_gaps(numbers: list[int], first_path: Path, *, is_named_as_frames: bool) -> bool:
    """Return whether sorted `numbers` have gaps that show they are not frames. Any other gap is a missing frame."""
    gaps = [(before, after) for before, after in pairwise(numbers) if after - before > 1]
    if not gaps:
        return False
    density = len(numbers) / (numbers[-1] - numbers[0] + 1)
    if not is_named_as_frames:
        return density < _MIN_UNMARKED_DENSITY or bool(_CAMERA_STEM.fullmatch(first_path.stem))
    # UDIM tiles lie in rows of ten, so their gaps are where rows end.
    row_ends = [(before, after) for before, after in pairwise(numbers) if (before - 1) // 10 != (after - 1) // 10]
    is_udim = numbers[0] in _UDIM_TILES and numbers[-1] in _UDIM_TILES and gaps == row_ends
    return is_udim or density < _MIN_DENSITY


def _are_similar(frames: list[Path]) -> bool:
    """Return whether files such as `IMG_0001.jpg` and `IMG_0002.jpg` are frames of a shot, and not just numbered."""
    matches = []
    for index in sample_indices_evenly(len(frames) - 1, _SAMPLED_PAIR_COUNT):
        first, second = (compute_display_luma(read_plate(path)) for path in frames[index : index + 2])
        if first.shape != second.shape:
            return False
        first_thumbnail = _make_thumbnail(first)
        second_thumbnail = _make_thumbnail(second)
        # Equivalent to a correlation, except that two flat images of the same level also match.
        matches.append(
            bool(
                np.mean((first_thumbnail - second_thumbnail) ** 2)
                <= (1 - _MIN_CORRELATION) * (first_thumbnail.var() + second_thumbnail.var())
            )
        )
    return 2 * matches.count(True) > len(matches)


def _make_thumbnail(luma: np.ndarray) -> np.ndarray:
    bands = np.array_split(luma, min(_THUMBNAIL_SIZE, len(luma)))
    columns = min(_THUMBNAIL_SIZE, luma.shape[1])
    return np.array([[block.mean() for block in np.array_split(band, columns, 1)] for band in bands])
