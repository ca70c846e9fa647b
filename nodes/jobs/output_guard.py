"""Rejection of output paths that are not writable, or that would overwrite an input or another output."""

import errno
import os
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from acutance.core.errors import AcutanceError
from acutance.core.system.atomic import check_writable
from acutance.core.system.path_status import is_directory


class OutputGuard:
    """Tracks `input_paths` and the reserved output paths by file identity, so links and spellings do not matter."""

    def __init__(self, input_paths: Iterable[Path]) -> None:
        self._input_ids = {_get_file_id(path) for path in input_paths}
        self._output_ids: set[Hashable] = set()

    def reserve_paths(self, paths: Sequence[Path]) -> None:
        """Reserve `paths`. Raise `AcutanceError` if one is not writable, is an input, or is already reserved."""
        paths_by_length = sorted(paths, key=lambda path: len(os.fsencode(path.name)))
        for directory, longest_path in {path.parent: path for path in paths_by_length}.items():
            check_writable(directory, longest_path)
            _check_name_lengths(longest_path)
        for path in paths:
            file_id = _get_file_id(path)
            if file_id in self._input_ids:
                raise AcutanceError(f"{path}: the output would overwrite an input")
            if file_id in self._output_ids:
                raise AcutanceError(f"{path}: two outputs have this name")
            if is_directory(_resolve_path(path)):
                raise AcutanceError(f"{path}: cannot write: it is a directory")
            self._output_ids.add(file_id)


def _resolve_path(path: Path) -> Path:
    """Return the target of `path` once its missing directories exist. Until then, `stat` fails on `new/../a.exr`."""
    return Path(os.path.realpath(path))


def _get_file_id(path: Path) -> Hashable:
    """Return the device and inode of `path`, or its resolved form if it does not exist."""
    try:
        status = _resolve_path(path).stat()
    except OSError:
        return _resolve_path(path)
    return status.st_dev, status.st_ino


def _check_name_lengths(path: Path) -> None:
    """Test each missing component of `path` in its deepest existing directory, since file systems' limits differ."""
    resolved_path = _resolve_path(path)
    existing_directory = next(directory for directory in resolved_path.parents if os.path.lexists(directory))
    for name in resolved_path.relative_to(existing_directory).parts:
        try:
            (existing_directory / name).lstat()
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                raise AcutanceError(f"{path}: cannot write: {error.strerror}") from error
