"""Output naming: the path that each input is written to."""

import logging
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from acutance.core.errors import AcutanceError
from acutance.core.io.classification import PathType, classify_path
from acutance.core.io.directory_scan import scan_directory
from acutance.core.io.formats.registry import get_writable_name, list_writable_suffixes
from acutance.core.io.sequence import SequencePattern
from acutance.core.system.path_status import exists, is_directory
from acutance.nodes.write import Write

log = logging.getLogger(__name__)


class PathPair(NamedTuple):
    """A still, sequence pattern or movie, and the file or pattern that it is written to."""

    input_path: Path
    output_path: Path


def has_trailing_separator(text: str) -> bool:
    """Return whether the path `text` is spelt as a directory. `Path` discards that."""
    return text.endswith(("/", os.sep))


def assign_output_paths(input_paths: Sequence[Path], output: str, file_type: str | None = None) -> list[PathPair]:
    """Pair each still, sequence and movie in `input_paths`, which may include directories, with its output path.

    `output` is a file, a pattern or a directory. `file_type`, such as `exr`, sets the format of files in a directory.
    """
    suffix = _parse_file_type(file_type)
    output_path = Path(output)
    has_input_directory = any(is_directory(path) for path in input_paths)
    if not (
        has_trailing_separator(output) or is_directory(output_path) or (has_input_directory and not output_path.suffix)
    ):
        if len(input_paths) > 1 or has_input_directory:
            raise AcutanceError(
                f"{output}: several inputs need a directory, ending in /; for a sequence write a pattern with ####"
            )
        if suffix and suffix != output_path.suffix.lower():
            raise AcutanceError(
                f"{output}: --file-type {file_type} is for a directory, ending in /; a file's suffix sets its format"
            )
        return [PathPair(input_paths[0], output_path)]
    if len(input_paths) > 1 and len({re.sub(r"\.\d+(\.\w+)$", r"\1", str(path)) for path in input_paths}) == 1:
        log.warning("these files are treated as unrelated stills; if they are a shot, name it with #### for the frame")
    pairs = []
    for input_path in input_paths:
        if is_directory(input_path):
            # With several inputs, each directory keeps its name, so that their trees stay separate.
            root = output_path / input_path.resolve().name if len(input_paths) > 1 else output_path
            for path in _find_inputs(input_path, output_path):
                pairs.append(PathPair(path, root / path.parent.relative_to(input_path) / get_output_name(path, suffix)))
        else:
            pairs.append(PathPair(input_path, output_path / get_output_name(input_path, suffix)))
    return pairs


def get_output_name(input_path: Path, suffix: str | None = None) -> Path:
    """Return the path for `input_path` relative to an output directory, in the format of `suffix` or else its own.

    A movie that is written as a sequence gets a subdirectory.
    """
    input_type = classify_path(input_path)
    is_movie_input = input_type.is_movie_or_animation
    is_animation = input_type is PathType.ANIMATION
    if suffix is None and is_movie_input and not is_animation:
        # Imported here, since PyAV takes 0.1 s to load and stills do not need it.
        from acutance.core.io.movies.tracks import choose_output_name

        return Path(choose_output_name(input_path))
    if suffix is None:
        return Path(input_path.name if is_animation else get_writable_name(input_path))
    output_type = classify_path(Path(f"output{suffix}"), probe=False)
    is_movie_output = output_type.is_movie_or_animation or (is_animation and output_type is PathType.STILL_OR_ANIMATION)
    if is_movie_input and not is_movie_output:
        return Path(input_path.stem, f"{input_path.stem}.####{suffix}")
    pattern = SequencePattern(input_path) if exists(input_path) else SequencePattern.parse(input_path)
    if pattern.is_sequence and is_movie_output:
        return Path((pattern.prefix.rstrip("._- ") or input_path.resolve().parent.name) + suffix)
    return Path(input_path.stem + suffix)


def get_shot_file_path(plate_path: Path, output: str) -> Path:
    """Return the path of the shot file: `output`, or a file named after `plate_path` if that ends in a separator."""
    path = Path(output)
    if has_trailing_separator(output):
        path /= f"{(SequencePattern.find(plate_path).prefix or plate_path.stem).rstrip('._-')}.yaml"
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise AcutanceError(f"{path}: a shot file's name must end in .yaml")
    return path


def get_heat_map_path(write: Write) -> Path:
    """Return the file or pattern for the moiré heat maps of the frames of `write`."""
    padding_token = ".####" if write.sink.needs_join and write.frames else ""
    return Path(f"{write.file}.moire{padding_token}.png")


def _parse_file_type(file_type: str | None) -> str | None:
    """Return `file_type` as a lower-case suffix. Raise `AcutanceError` if that format cannot be written."""
    if file_type is None:
        return None
    suffix = f".{file_type.lower().removeprefix('.')}"
    suffix_groups = list_writable_suffixes()
    if any(suffix in group for group in suffix_groups):
        return suffix
    names = ", ".join(group[0][1:] for group in suffix_groups)
    raise AcutanceError(f"--file-type {file_type} cannot be written; choose from {names}")


def _find_inputs(input_directory: Path, output_directory: Path) -> list[Path]:
    """Return the stills, sequences and movies under `input_directory`, and log the number of skipped files."""
    scan = scan_directory(input_directory, output_directory)
    skipped_counts = {
        "not an image or a movie": scan.other_file_count,
        "written by an earlier run": scan.output_file_count,
    }
    summary = " and ".join(f"{count} ({reason})" for reason, count in skipped_counts.items() if count)
    if not scan.inputs:
        details = f"; files skipped: {summary}" if summary else ""
        raise AcutanceError(f"{input_directory}: contains no image or movie{details}")
    if summary:
        log.warning("%s: files skipped: %s", input_directory, summary)
    return scan.inputs
