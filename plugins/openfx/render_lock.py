"""The lock that serialises computation. One frame at a time bounds memory, and each frame already uses every core."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from acutance.core.system.progress import raise_if_cancelled

# How often an action that waits for the lock checks for cancellation.
_LOCK_POLL_INTERVAL_SECONDS = 0.05


class RenderLock:
    """A lock whose acquisition can be cancelled, and which its holder can release temporarily."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._owner: threading.Thread | None = None

    @contextmanager
    def hold(self) -> Iterator[None]:
        """Wait until no other action is computing, and hold the lock for the block."""
        self._acquire()
        try:
            yield
        finally:
            self._release_if_owned()

    @contextmanager
    def release_temporarily(self) -> Iterator[None]:
        """Release the lock for the block if this thread holds it, so that other actions can compute.

        To reply to a request, the host may have to render another Acutance node, or handle a second click from
        inside the first. If the block raises, the lock stays released.
        """
        was_owned = self._release_if_owned()
        yield
        if was_owned:
            self._acquire()

    def _acquire(self) -> None:
        while not self._lock.acquire(timeout=_LOCK_POLL_INTERVAL_SECONDS):
            raise_if_cancelled()
        self._owner = threading.current_thread()

    def _release_if_owned(self) -> bool:
        """Release the lock if this thread holds it, and return whether it did."""
        if self._owner is not threading.current_thread():
            return False
        self._owner = None
        self._lock.release()
        return True
