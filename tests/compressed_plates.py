"""Shots before and after real codecs, for the tests and the benchmarks."""

import av
import numpy as np
from av.video.reformatter import Interpolation
from scipy.ndimage import gaussian_filter
from support import downsample_through_kernel

from acutance import Kernel
from acutance.training.codecs import encode_and_decode

LENS = Kernel("disk", (0.6, 0.6))
SCREEN_COLOUR = np.array([0.15, 0.7, 0.25], np.float32)
_EXACT_BICUBIC = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


def pan_over(image, frame_count, size):
    """Return `frame_count` originals of `size` square pixels, which move over `image` by (3, 1) pixels a frame."""
    return [image[index : index + size, 3 * index : 3 * index + size] for index in range(frame_count)]


def record_plates(originals):
    """Return `originals` at half size through LENS, as 8-bit frames."""
    return [np.round(downsample_through_kernel(frame, LENS).clip(0, 1) * 255).astype(np.uint8) for frame in originals]


def compress_plates(plates, codec="libx264", **options):
    """Return the 8-bit `plates` after 4:2:0 subsampling and `codec`, which may be None."""
    frames = [av.VideoFrame.from_ndarray(plate, "rgb24").reformat(format="yuv420p") for plate in plates]
    if codec:
        frames = encode_and_decode(frames, codec, {name: str(value) for name, value in options.items()})
    return [frame.reformat(format="gbrp", interpolation=_EXACT_BICUBIC).to_ndarray() for frame in frames]


def place_over_green_screen(foreground, seed=0):
    """Return `foreground`, without its own green, inside a matte with curved edges and over SCREEN_COLOUR."""
    field = gaussian_filter(np.random.default_rng(seed).normal(size=foreground.shape[:2]), 7)
    matte = (field / np.hypot(*np.gradient(field)).mean() / 1.5 + 0.5).clip(0, 1)[..., None]
    despilled = foreground.copy()
    despilled[..., 1] = np.minimum(foreground[..., 1], foreground[..., ::2].max(2))
    return (SCREEN_COLOUR + matte * (despilled - SCREEN_COLOUR)).astype(np.float32)


def pull_key(image):
    """Return the alpha that a colour-difference keyer pulls from `image`."""
    screen_difference = SCREEN_COLOUR[1] - SCREEN_COLOUR[::2].max()
    return 1 - ((image[..., 1] - image[..., ::2].max(2)) / screen_difference).clip(0, 1)


def compute_key_error(result, original):
    """Return the root mean square difference between the keys of `result` and of `original`."""
    return float(np.sqrt(np.mean((pull_key(result) - pull_key(original)) ** 2)))
