"""Progress reporting and cancellation."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

# Receives the completed fraction of the work, from 0 to 1.
ProgressCallback = Callable[[float], None]

_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)
_cancel_event: ContextVar[threading.Event | None] = ContextVar("cancel_event", default=None)


class CancelledError(Exception):
    """The work was cancelled."""


@contextmanager
def set_progress_callback(callback: ProgressCallback, cancel_event: threading.Event | None = None) -> Iterator[None]:
    """Send the block's progress reports to `callback`, and cancel its work once any thread sets `cancel_event`."""
    with _callback.set(callback), _cancel_event.set(cancel_event or _cancel_event.get()):
        yield


def raise_if_cancelled() -> None:
    """Raise `CancelledError` if the work has been cancelled. Cheap enough to call between a network's layers."""
    if (cancel_event := _cancel_event.get()) and cancel_event.is_set():
        raise CancelledError


def report_progress(progress_fraction: float) -> None:
    """Report `progress_fraction`, from 0 to 1. Raise `CancelledError` if the work has been cancelled."""
    raise_if_cancelled()
    if callback := _callback.get():
        callback(progress_fraction)


@contextmanager
def map_progress_range(start: float, end: float) -> Iterator[None]:
    """Map the block's progress, from 0 to 1, onto the range from `start` to `end` of the enclosing work."""
    outer_callback = _callback.get()

    def report_mapped(progress_fraction: float) -> None:
        if outer_callback:
            outer_callback(start + progress_fraction * (end - start))

    with set_progress_callback(report_mapped):
        yield


def suppress_progress() -> AbstractContextManager[None]:
    """Return a context for work that can be cancelled, but that does not count towards a frame's progress."""
    return set_progress_callback(lambda progress_fraction: None)
