"""The degradations of a drawing that is published on the web: a resize, and then lossy compression."""

import io
from collections.abc import Callable
from functools import partial

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.errors import require_extra
from acutance.kernels import filters

with require_extra("train"):
    from PIL import Image

# A function from distances, in pixels of the downsampled image, to weights. It is truncated at FILTER_RADIUS.
FilterFunction = Callable[[filters.Curve], filters.Curve]
FILTER_RADIUS = 3
# The minimum, mode and maximum of the JPEG and WebP quality settings on web pages.
_QUALITY_DISTRIBUTION = 55, 82, 96
# The block size of JPEG with chroma subsampling. Its grid may have any offset in a crop.
_BLOCK_SIZE = 16


def draw_resize_filter(rng: np.random.Generator) -> FilterFunction:
    """Return one of the filters that editors and browsers downscale with, or a narrow Gaussian."""
    sigma = rng.uniform(0.3, 0.6)
    choices: list[FilterFunction] = [filters.evaluate_lanczos, filters.evaluate_cubic, filters.evaluate_triangle] * 3
    choices += [partial(filters.evaluate_cubic, b=1 / 3, c=1 / 3), partial(filters.evaluate_cubic, c=0.75)]
    choices += [lambda distance: np.exp(-0.5 * (distance / sigma) ** 2)]
    return choices[rng.integers(len(choices))]


def compress_for_web(rgb: Pixels, rng: np.random.Generator) -> Pixels:
    """Return (h, w, 3) `rgb` after JPEG, usually with chroma subsampling, or after WebP or palette quantisation."""
    top, left = rng.integers(_BLOCK_SIZE, size=2)
    padded = np.pad(np.round(rgb.clip(0, 1) * 255).astype(np.uint8), [(top, 0), (left, 0), (0, 0)], "reflect")
    image = Image.fromarray(padded)
    buffer = io.BytesIO()
    choice = rng.random()
    quality = round(rng.triangular(*_QUALITY_DISTRIBUTION))
    if choice < 0.78:
        image.save(buffer, "jpeg", quality=quality, subsampling=rng.choice(["4:2:0"] * 5 + ["4:4:4", "4:4:4", "4:2:2"]))
    elif choice < 0.96:
        image.save(buffer, "webp", quality=quality, method=1)
    else:
        image.quantize(int(rng.choice([16, 32, 64])), Image.Quantize.FASTOCTREE).save(buffer, "bmp")
    return np.asarray(Image.open(buffer).convert("RGB"), np.float32)[top:, left:] / np.float32(255)
