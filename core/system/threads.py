"""Process setup for rendering: one thread count for every library, and allocator options."""

import ctypes
import os
import platform
import sys

import OpenImageIO as oiio
from threadpoolctl import threadpool_limits

# Options of glibc's mallopt.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def get_default_thread_count() -> int:
    """Return OpenCue's `$CUE_THREADS` if it is set, and otherwise the number of cores that this process can use."""
    try:
        return max(1, int(float(os.environ["CUE_THREADS"])))
    except KeyError, ValueError:
        return os.process_cpu_count() or 1


def _configure_allocator() -> None:
    """Make glibc retain freed tiles for the next layer. By default each is unmapped and page-faulted in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 512 * 2**20)
        # A tile's features take about 50 MiB. An older glibc rejects a threshold above 32.
        if not libc.mallopt(_M_MMAP_THRESHOLD, 64 * 2**20):
            libc.mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)
        libc.mallopt(_M_ARENA_MAX, 1)


def set_thread_count(count: int | None = None) -> int:
    """Set every library's thread count to `count`, by default `get_default_thread_count()`, and return it.

    Loaded libraries are configured directly, and the others through the environment variables that they read on import.
    """
    count = count or get_default_thread_count()
    _configure_allocator()
    for name in "OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM":
        os.environ[name] = str(count)
    if "numba" not in sys.modules:
        os.environ["NUMBA_NUM_THREADS"] = str(count)
    threadpool_limits(count)
    oiio.attribute("threads", count)
    oiio.attribute("exr_threads", count if count > 1 else -1)
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(count)
    if "cv2" in sys.modules:
        sys.modules["cv2"].setNumThreads(count)
    return count
