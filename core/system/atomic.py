"""Atomic file writes."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from acutance.core.errors import AcutanceError
from acutance.core.system.path_status import is_directory
from acutance.core.system.platform_api import can_write_in, get_name_error, replace_file


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary file beside `path`, which replaces it if the block succeeds. Create missing directories."""
    _check_name(path)
    # The name is unique, so that two workers on one frame never share it, and matches no sequence pattern.
    temporary_path = path.parent / f".acutance-{uuid.uuid4().hex}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary_path.touch()
        yield temporary_path
        with temporary_path.open("r+b") as file:
            os.fsync(file.fileno())
        replace_file(temporary_path, path)
    except OSError as error:
        cause = "a file has the name of its directory" if isinstance(error, FileExistsError) else error.strerror
        raise AcutanceError(f"{path}: cannot write: {cause or error}") from error
    finally:
        with suppress(OSError):
            temporary_path.unlink()


def check_writable(directory: Path, path: Path) -> None:
    """Raise an `AcutanceError` that names `path` if `directory` can be neither created nor written to."""
    _check_name(path)
    ancestors = (directory.absolute(), *directory.absolute().parents)
    existing_ancestor = next(filter(os.path.lexists, ancestors), None)
    if existing_ancestor is None:
        raise AcutanceError(f"{path}: cannot write: there is no drive or share {ancestors[-1]}")
    if not is_directory(existing_ancestor):
        raise AcutanceError(f"{path}: cannot write: {existing_ancestor} is not a directory")
    if not can_write_in(existing_ancestor):
        raise AcutanceError(f"{path}: cannot write: {existing_ancestor} is not writable")


def _check_name(path: Path) -> None:
    if reason := get_name_error(path):
        raise AcutanceError(f"{path}: cannot write: {reason}")


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with write_atomically(path) as temporary_path:
        # Files are compared by content, so line endings are the same on every platform.
        temporary_path.write_text(text, encoding="utf-8", newline="\n")
