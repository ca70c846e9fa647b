"""Existence and type tests for paths.

`Path`'s methods also return False for a name that is too long or a directory without search permission. These raise
the `OSError`, so that the real cause is reported.
"""

import errno
import stat
from pathlib import Path

# Windows error codes for a drive with no disk, an invalid name such as `*.exr`, and a symbolic link loop.
_WINDOWS_NOT_FOUND_ERRORS = 21, 123, 1921


def exists(path: Path) -> bool:
    return _get_mode(path) is not None


def is_file(path: Path) -> bool:
    return stat.S_ISREG(_get_mode(path) or 0)


def is_directory(path: Path) -> bool:
    return stat.S_ISDIR(_get_mode(path) or 0)


def _get_mode(path: Path) -> int | None:
    """Return the `st_mode` of `path`, or None if it does not exist."""
    try:
        return path.stat().st_mode
    except FileNotFoundError, NotADirectoryError, ValueError:
        return None
    except OSError as error:
        if error.errno == errno.ELOOP or getattr(error, "winerror", None) in _WINDOWS_NOT_FOUND_ERRORS:
            return None
        raise
