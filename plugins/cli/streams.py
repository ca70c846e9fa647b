"""Standard output and error, which a farm or a pipe may close or fill at any time."""

import io
import logging
import os
import re
import sys
from typing import TextIO

from acutance.core.system.platform_api import STREAM_ENCODING
from acutance.core.system.utf8 import escape_invalid_utf8

# Control characters, line and paragraph separators, and bidirectional overrides.
_CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """Return `text` with control characters as backslash escapes, which no terminal or farm acts on."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


class EscapingFormatter(logging.Formatter):
    """Formats each record as one line with no control characters."""

    def format(self, record: logging.LogRecord) -> str:
        return escape_controls(super().format(record))


def prepare_streams() -> None:
    """Redirect closed streams to the null device, or the next opened file would get their descriptor and output."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)  # noqa: FBT003
    sys.stdout = sys.stdout or os.fdopen(descriptor, "w", closefd=False)
    sys.stderr = sys.stderr or os.fdopen(descriptor, "w", errors="backslashreplace", closefd=False)
    # On standard output, a file name that is not UTF-8 is printed as the bytes that it has.
    for stream, errors in (sys.stdout, "surrogateescape"), (sys.stderr, "backslashreplace"):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=STREAM_ENCODING, errors=errors)


def print_status(line: str, stream: TextIO | None = None) -> None:
    """Print `line` to `stream`, by default standard output. Ignore write errors, so that rendering continues."""
    stream = stream or sys.stdout
    try:
        print(escape_controls(line), file=stream, flush=True)
    except OSError:
        _discard_output(stream)


def print_error(message: object) -> None:
    """Print `message` to standard error as one line."""
    print_status(f"acutance: {' '.join(escape_invalid_utf8(str(message)).splitlines())}", sys.stderr)


def write_stdout(text: str) -> None:
    """Print a command's result `text` to standard output. Raise `OSError` if the write fails."""
    try:
        print(text, flush=True)
    except OSError as error:
        _discard_output(sys.stdout)
        raise OSError(error.errno, error.strerror, "standard output") from error


def _discard_output(stream: TextIO) -> None:
    """Redirect `stream` to the null device, since Python would try to flush its buffer again at exit."""
    null_descriptor = os.open(os.devnull, os.O_WRONLY)
    os.dup2(null_descriptor, stream.fileno())
    os.close(null_descriptor)
