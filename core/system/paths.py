"""Parsing of user-supplied paths from any platform."""

import glob
import re
from collections.abc import Iterable
from pathlib import Path

from acutance.core.system.path_status import exists

_DRIVE_OR_SHARE = re.compile(r"[A-Za-z]:[\\/]|\\\\")


def is_windows_path(text: str) -> bool:
    """Return whether `text` starts with a drive letter or a network share."""
    return bool(_DRIVE_OR_SHARE.match(text))


def expand_wildcards(paths: Iterable[Path]) -> list[Path]:
    """Expand `*` and `?` in `paths`, which Windows shells do not. A path that exists or has no match is unchanged."""
    return [match for path in paths for match in _find_matches(path) or [path]]


def _find_matches(path: Path) -> list[Path]:
    if not {"*", "?"} & set(str(path)) or exists(path):
        return []
    # Brackets are literal. Unlike Path.glob, glob.glob skips hidden files, as a shell does.
    names = path.parts[1:] if path.anchor else path.parts
    pattern = Path(path.anchor, *(name.replace("[", "[[]") for name in names))
    return sorted(map(Path, glob.glob(str(pattern))))  # noqa: PTH207
