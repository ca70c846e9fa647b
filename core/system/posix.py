"""The implementation of `platform_api.py` for Linux and macOS."""

import mmap
import os
import platform
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

assert sys.platform != "win32"

# The signal with which a render farm stops a task.
STOP_SIGNAL = signal.SIGTERM
# The encoding of standard output and standard error. None selects the locale's.
STREAM_ENCODING: str | None = None
NAMES_IGNORE_CASE = False
# The directory that every OpenFX host searches, and the bundle subdirectory for this platform's binary.
OFX_DIRECTORY = Path("/usr/OFX/Plugins")
OFX_ARCHITECTURE = f"Linux-{platform.machine().replace('_', '-')}"
PLUGIN_INSTALL_ADVICE = (
    "install a C compiler, then install Acutance again" if sys.platform == "linux" else "it needs Linux or Windows"
)
AS_ADMINISTRATOR = "as root"


def enable_utf8_file_names() -> None:
    """Make C and C++ libraries interpret file names as UTF-8. A no-op here, where they pass the bytes through."""


@contextmanager
def preserve_thread_priority() -> Iterator[None]:
    """On exit, restore this thread's scheduling policy to it and to the threads that started inside the block.

    When run as root, SVT-AV1 makes them real-time, which starves every other process.
    """
    if sys.platform != "linux":
        yield
        return
    task_directory = Path("/proc/self/task")
    other_threads = set(task_directory.glob("*")) - {task_directory / str(threading.get_native_id())}
    policy = os.sched_getscheduler(0)
    priority = os.sched_getparam(0)
    try:
        yield
    finally:
        for thread in set(task_directory.glob("*")) - other_threads:
            # The thread may have exited.
            with suppress(OSError):
                os.sched_setscheduler(int(thread.name), policy, priority)


def can_write_in(directory: Path) -> bool:
    """Return whether this user can create entries in `directory`, which must exist."""
    return os.access(directory, os.W_OK | os.X_OK)


def get_name_error(path: Path) -> str | None:
    """Return the reason that `path` is an invalid name on this platform, or None if it is valid."""
    return None


def replace_file(source: Path, target: Path) -> None:
    """Rename `source` over `target`, which other processes may have open."""
    source.replace(target)


def map_file(descriptor: int, size: int) -> mmap.mmap:
    """Map the first `size` bytes of the file `descriptor`, extending the file if it is shorter."""
    if os.fstat(descriptor).st_size < size:
        os.ftruncate(descriptor, size)
    return mmap.mmap(descriptor, size)


def receive_descriptors(control_descriptor: int) -> Iterator[tuple[int, int, int]]:
    """Yield the (read, write, memory) descriptors of each OpenFX shim connection, until `control_descriptor` closes."""
    with socket.socket(fileno=control_descriptor) as control_socket:
        while len(descriptors := socket.recv_fds(control_socket, 1, 2)[1]) == 2:
            yield descriptors[0], descriptors[0], descriptors[1]
