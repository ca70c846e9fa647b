"""Directories of images, held in memory and served as random crops."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.colour import conversion
from acutance.core.errors import AcutanceError
from acutance.core.io.stills.read import IMAGE_SUFFIXES, read_plate
from acutance.core.plate.layers import extract_beauty_rgba
from acutance.core.system.path_status import is_directory
from acutance.training.pixel_conversion import LUMA_VECTOR

# Half-float samples in memory: 2 GiB. Files are loaded in a shuffled order up to this limit.
_MAX_SAMPLE_COUNT = 2**30
# A crop is flat if pixels two apart differ by about this much or less, in encoded values.
_FLAT_THRESHOLD = 0.012


class ImageLibrary:
    """The display-encoded images under `directories`, as luma or RGB, at each of `scales`. Values may exceed 1."""

    def __init__(
        self, directories: Sequence[Path], min_size: int, *, is_rgb: bool = False, scales: Sequence[float] = (1,)
    ) -> None:
        self._images: list[NDArray[np.float16]] = []
        paths = find_image_files(directories)
        shuffled_paths = [paths[index] for index in np.random.default_rng(0).permutation(len(paths))]
        sample_count = 0
        thread_count = torch.get_num_threads()
        with ThreadPoolExecutor(thread_count) as executor:
            load_pyramid = partial(_load_pyramid, min_size=min_size, is_rgb=is_rgb, scales=scales)
            for batch in batched(shuffled_paths, 4 * thread_count, strict=False):
                for pyramid in executor.map(load_pyramid, batch):
                    if sample_count <= _MAX_SAMPLE_COUNT:
                        self._images += pyramid
                        sample_count += sum(image.size for image in pyramid)
                if sample_count > _MAX_SAMPLE_COUNT:
                    break
        if not self._images:
            raise AcutanceError(f"{', '.join(map(str, directories))}: no images of at least {min_size} pixels a side")

    def draw_crop(self, rng: np.random.Generator, size: int, scale: float = 1.0) -> Pixels:
        """Return a (size, size, channels) crop, flipped and rotated at random. Flat crops are skipped.

        The image is first resized by `scale`, but not so far that over a third of the crop would be mirrored padding.
        """
        for _ in range(8):
            image = self._images[rng.integers(len(self._images))]
            source_size = max(size, min(round(size / scale), min(image.shape[:2]) * 3 // 2))
            top, left = (rng.integers(max(length - source_size, 0) + 1) for length in image.shape[:2])
            crop = image[top : top + source_size, left : left + source_size]
            subsampled = crop[::2, ::2, :2].astype(np.float32)
            if np.abs(subsampled[1:, 1:] - subsampled[:-1, :-1]).mean() > _FLAT_THRESHOLD * rng.uniform(0.3, 3):
                break
        pixels = torch.from_numpy(crop).float().numpy()
        if source_size > size:
            pixels = _resize_image(pixels, size / source_size)[:size, :size]
        pixels = np.pad(pixels, [*((0, size - length) for length in pixels.shape[:2]), (0, 0)], "symmetric")
        return np.ascontiguousarray(np.rot90(pixels[:: rng.choice([-1, 1])], int(rng.integers(4))))


def find_image_files(directories: Sequence[Path]) -> list[Path]:
    """Return the sorted paths of the images under `directories`. Raise `AcutanceError` if one is not a directory."""
    for directory in directories:
        if not is_directory(directory):
            raise AcutanceError(f"{directory}: no such directory")
    paths = (path for directory in directories for path in directory.rglob("*"))
    return sorted(path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES)


def _load_pyramid(path: Path, *, min_size: int, is_rgb: bool, scales: Sequence[float]) -> list[NDArray[np.float16]]:
    """Return the image at `path` at each of `scales` that leaves it at least `min_size` pixels wide and high."""
    pixels = _read_display_rgb(path) if is_rgb else _read_display_rgb(path) @ LUMA_VECTOR[:, None]
    images = (pixels if scale == 1 else _resize_image(pixels, scale) for scale in scales)
    return [
        torch.from_numpy(image.clip(0, 1000)).half().numpy() for image in images if min(image.shape[:2]) >= min_size
    ]


def _resize_image(pixels: Pixels, scale: float) -> Pixels:
    """Resize (h, w, channels) `pixels` by an antialiased bicubic filter, with no negative result."""
    size = [max(round(length * scale), 1) for length in pixels.shape[:2]]
    batch = torch.from_numpy(pixels).permute(2, 0, 1)[None]
    return functional.interpolate(batch, size, mode="bicubic", antialias=True)[0].permute(1, 2, 0).clamp(min=0).numpy()


def _read_display_rgb(path: Path) -> Pixels:
    """Read `path` as RGB. Scene-linear and log footage gets a pure gamma, which `expand_batch_range` can invert."""
    plate = conversion.convert_inks_to_rgb(read_plate(path))
    rgb = np.nan_to_num(extract_beauty_rgba(plate, plate.display_window)[..., :3], posinf=0, neginf=0)
    if conversion.get_transfer_type(plate.colorspace) == "display":
        return rgb
    linear_rgb = conversion.convert_pixels(rgb, plate.colorspace, conversion.LINEAR).clip(0)
    white_level = np.quantile(linear_rgb[::4, ::4], 0.98) + 1e-9
    encoded: Pixels = (linear_rgb / white_level).astype(np.float32) ** (1 / 2.2)
    return encoded
