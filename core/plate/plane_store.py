"""Storage for a plate's planes: in memory or, past a limit, in a temporary file."""

import os
import tempfile
import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from io import BufferedRandom
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acutance.core.errors import AcutanceError

MAX_IMAGE_SIZE = 65_536
MAX_PIXELS = 600_000_000
MAX_SAMPLES = 8_000_000_000
_MAX_BYTES_IN_MEMORY = 768 * 2**20


def check_size(name: object, width: int, height: int, channel_count: int) -> None:
    """Raise `AcutanceError` if the image `name` exceeds the limits on size, pixel count or sample count."""
    if (
        max(width, height) > MAX_IMAGE_SIZE
        or width * height > MAX_PIXELS
        or width * height * channel_count > MAX_SAMPLES
    ):
        raise AcutanceError(
            f"{name}: {width}x{height} with {channel_count} channels is past the limit of "
            f"{MAX_IMAGE_SIZE} pixels in width or height, {MAX_PIXELS // 10**6} million pixels "
            f"and {MAX_SAMPLES // 10**9} billion samples"
        )


class DiskBackedPlane:
    """A plane in a temporary file. Slicing it reads those rows."""

    def __init__(self, store: PlaneStore, plane: NDArray[Any]) -> None:
        self.dtype = plane.dtype
        self.shape = plane.shape
        self._store = store
        self._offset = store.append(plane)

    def extend(self, band: NDArray[Any]) -> None:
        """Append the rows of `band`. This plane must be the last one that was appended to its store."""
        self._store.append(band)
        self.shape = (self.shape[0] + len(band), self.shape[1])

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        top, bottom, _ = rows.indices(self.shape[0])
        band = np.empty((bottom - top, self.shape[1]), self.dtype)
        self._store.read_into(band, self._offset + top * self.shape[1] * self.dtype.itemsize)
        return band


Plane = NDArray[Any] | DiskBackedPlane


def concatenate_bands(bands: Iterator[NDArray[Any]], height: int) -> Sequence[Plane]:
    """Return planes of `height` rows from (channels, rows, width) `bands`. Large planes go directly to disk."""
    first_band = next(bands)
    band_height = first_band.shape[1]
    if band_height == height:
        return list(first_band)
    if first_band.nbytes * height <= _MAX_BYTES_IN_MEMORY * band_height:
        return list(np.concatenate([first_band, *bands], 1))
    planes = [DiskBackedPlane(PlaneStore(), plane) for plane in first_band]
    del first_band
    for band in bands:
        for plane, plane_rows in zip(planes, band, strict=True):
            plane.extend(plane_rows)
        # Release this band before the next is computed.
        del band, plane_rows
    return planes


class PlaneStore:
    """Stores the planes of one new plate, so that peak memory does not grow with the number of layers."""

    def __init__(self) -> None:
        self._byte_count = 0
        self._file: BufferedRandom | None = None
        # Threads share the file's position.
        self._file_lock = threading.Lock()

    def add_plane(self, plane: Plane) -> Plane:
        """Return `plane`, or a disk-backed copy once this store's planes exceed `_MAX_BYTES_IN_MEMORY`."""
        if isinstance(plane, DiskBackedPlane):
            return plane
        self._byte_count += plane.nbytes
        return plane if self._byte_count <= _MAX_BYTES_IN_MEMORY else DiskBackedPlane(self, plane)

    def append(self, plane: NDArray[Any]) -> int:
        """Write `plane` at the end of the temporary file, and return its offset in bytes."""
        try:
            with self._file_lock:
                if self._file is None:
                    self._file = tempfile.TemporaryFile()  # noqa: SIM115
                    weakref.finalize(self, _discard_file, self._file)
                offset = self._file.seek(0, os.SEEK_END)
                self._file.write(np.ascontiguousarray(plane).data)
                self._file.flush()
        except OSError as error:
            raise AcutanceError(
                f"{tempfile.gettempdir()}: cannot write layers to a temporary file: {error.strerror}"
            ) from error
        return offset

    def read_into(self, band: NDArray[Any], offset: int) -> None:
        """Fill `band` from the temporary file, starting at `offset` bytes."""
        assert self._file is not None
        with self._file_lock:
            self._file.seek(offset)
            self._file.readinto(band.data)


def _discard_file(file: BufferedRandom) -> None:
    """Close the temporary `file`, even if the disk is too full to flush it."""
    with suppress(OSError):
        file.close()
