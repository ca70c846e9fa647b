"""Helpers for PyAV: FFmpeg's log, error messages, rationals and thread count."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction

import av.logging
import OpenImageIO as oiio
from av.rational import AVRational

# The level, source and text of each message.
type LogRecords = list[tuple[int, str, str]]


class _ErrorLogLevel:
    """Sets FFmpeg's process-wide log level to ERROR while any thread is inside it, and then restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entry_count = 0
        self._saved_level = av.logging.get_level()
        # Errors on threads that are not capturing go to this logger, and would be printed.
        logging.getLogger("libav").addHandler(logging.NullHandler())

    def __enter__(self) -> None:
        with self._lock:
            if self._entry_count == 0:
                self._saved_level = av.logging.get_level()
            self._entry_count += 1
            av.logging.set_skip_repeated(False)
            av.logging.set_level(av.logging.ERROR)

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._entry_count -= 1
            if self._entry_count == 0:
                av.logging.set_level(self._saved_level)


_ERROR_LOG_LEVEL = _ErrorLogLevel()


@contextmanager
def capture_errors() -> Iterator[LogRecords]:
    """Yield a list that collects the errors that FFmpeg logs on this thread."""
    with av.logging.Capture() as records, _ERROR_LOG_LEVEL:
        yield records


def get_error_message(error: Exception, records: LogRecords | None = None) -> str:
    """Return the first of `records`, or else the message of `error` without its number or file name."""
    return records[0][2].strip() if records else str(getattr(error, "strerror", None) or error)


def to_fraction(ratio: AVRational | Fraction) -> Fraction:
    return Fraction(ratio.numerator, ratio.denominator)


def get_thread_count() -> int:
    """Return the thread count that `use_threads` set."""
    return max(1, oiio.get_int_attribute("threads"))
