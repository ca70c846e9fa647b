"""The worker's end of one action's private connection to the shim, and of their shared memory."""

import mmap
import os
import threading

from acutance.core.system.platform_api import map_file


class ShimConnection:
    """The owner of three descriptors: one to read from the shim, one to write to it, and the shared memory."""

    def __init__(self, read_descriptor: int, write_descriptor: int, memory_descriptor: int) -> None:
        self._read_descriptor = read_descriptor
        self._write_descriptor = write_descriptor
        self._memory_descriptor = memory_descriptor
        self._write_lock = threading.Lock()
        self._is_closed = False

    def write(self, data: bytes) -> None:
        """Send all of `data` contiguously. Thread-safe."""
        with self._write_lock:
            # The number of a closed descriptor may already belong to another connection.
            if self._is_closed:
                raise BrokenPipeError
            while data:
                data = data[os.write(self._write_descriptor, data) :]

    def read(self, size: int) -> bytes:
        """Return up to `size` bytes, or none once the shim has closed the connection."""
        return os.read(self._read_descriptor, size)

    def map_memory(self, size: int) -> mmap.mmap:
        """Map the first `size` bytes of the shared memory, extending it if necessary."""
        return map_file(self._memory_descriptor, size)

    def close(self) -> None:
        with self._write_lock:
            self._is_closed = True
        for descriptor in {self._read_descriptor, self._write_descriptor, self._memory_descriptor}:
            os.close(descriptor)
