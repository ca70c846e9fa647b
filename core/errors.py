"""The user-facing exception, and the translation of system errors into it."""

from collections.abc import Iterator
from contextlib import contextmanager

# torch and Python report a lack of memory as a RuntimeError, which only its message distinguishes from a bug.
_OUT_OF_MEMORY_PHRASES = (
    "can't allocate memory",
    "out of memory",
    "bad_alloc",
    "alloc_failed",
    "can't start new thread",
)


class AcutanceError(Exception):
    """An error in the user's input or environment. The message is one line that names the file and the cause."""


class OutOfMemoryError(AcutanceError, MemoryError):
    """An allocation failed in main memory or on the GPU."""

    def __init__(self, message: str = "out of memory; try a smaller tile or scale, or fewer threads") -> None:
        super().__init__(message)


@contextmanager
def translate_system_errors() -> Iterator[None]:
    """Re-raise system, encoding and out-of-memory errors as `AcutanceError`. Also usable as a decorator."""
    try:
        yield
    except AcutanceError:
        raise
    except MemoryError as error:
        raise OutOfMemoryError from error
    except RuntimeError as error:
        if not any(phrase in str(error).lower() for phrase in _OUT_OF_MEMORY_PHRASES):
            raise
        if "cuda" in str(error).lower():
            raise OutOfMemoryError("the GPU is out of memory; try a smaller tile, or the cpu device") from error
        raise OutOfMemoryError from error
    except OSError as error:
        cause = error.strerror or str(error)
        raise AcutanceError(f"{error.filename}: {cause}" if error.filename else cause) from error
    except UnicodeEncodeError as error:
        text = error.object[error.start : error.end]
        raise AcutanceError(f"{text!a} cannot be written as {error.encoding}") from error


@contextmanager
def require_extra(extra: str) -> Iterator[None]:
    """Re-raise an `ImportError` as an `AcutanceError` that says to install the package extra `extra`."""
    try:
        yield
    except ImportError as error:
        advice = f"install Acutance with its `{extra}` extra, as in pip install '.[{extra}]'"
        raise AcutanceError(f"{error.name} is missing; {advice}") from error
