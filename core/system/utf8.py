"""File names that are not UTF-8, as on old Latin-1 archives, which the image and weights libraries reject."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def escape_invalid_utf8(name: str | Path) -> str:
    """Return `name` as valid text, with an escape such as `\\xe4` for each byte that is not UTF-8."""
    return str(name).encode(errors="surrogateescape").decode(errors="backslashreplace")


@contextmanager
def use_utf8_path(path: Path) -> Iterator[Path]:
    """Yield `path` if it is valid UTF-8, and otherwise a temporary symbolic link to it."""
    if escape_invalid_utf8(path) == str(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as directory:
        link = Path(directory, f"file{escape_invalid_utf8(path.suffix)}")
        link.symlink_to(path.absolute())
        yield link
