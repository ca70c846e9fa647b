"""Finding the unmixed colours of flat patches. A pixel of such a patch is a seed."""

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.clipart.colours import compute_distance
from acutance.core.clipart.limits import MAX_COLOURS
from acutance.core.clipart.matching import compute_pair_distance, count_colours
from acutance.core.clipart.palette_extension import MIN_COMPRESSED_SEPARATION
from acutance.core.compiled.jit import compile_cached

Mask = NDArray[np.bool_]

# Distances are in RGBA from 0 to 1, since anti-aliasing mixes colours there. Most were tuned empirically: larger ones
# merge distinct colours, and smaller ones add spurious colours.

# The distance of one 8-bit code value in each of red, green and blue.
_QUANTISATION_STEP = 1.8 / 255
# The maximum distance between a patch's colour and the prediction. A line that is split evenly between two pixels, or
# a filter's ringing, makes a patch of a spurious colour.
_MAX_PREDICTION_ERROR = 0.025
# In a clean image, a patch of this many pixels is a distinct colour, however near it is to another.
_DISTINCT_PATCH_PIXELS = 16
# In a compressed image, a patch is large if it has this many pixels and this fraction of the seeds.
LARGE_PATCH_PIXELS = 64
LARGE_PATCH_FRACTION = 0.02
# Only a large patch adds a colour near a known one, and none within this distance.
_MIN_LARGE_PATCH_SEPARATION = 0.04


@compile_cached(fastmath=True)
def find_seeds(image: Pixels, crisp: Pixels) -> Mask:
    """Return an (h, w) mask of `image`'s pixels in a 2x2 square of one colour that the `crisp` prediction confirms."""
    height, width, _ = image.shape
    seeds = np.zeros((height, width), np.bool_)
    for y in range(height - 1):
        for x in range(width - 1):
            colour = image[y, x]
            spread = 0.0
            error = 0.0
            for offset_y, offset_x in (0, 0), (0, 1), (1, 0), (1, 1):
                spread = max(spread, compute_pair_distance(colour, image[y + offset_y, x + offset_x]))
                error = max(error, compute_pair_distance(colour, crisp[2 * y + 1 + offset_y, 2 * x + 1 + offset_x]))
            if spread < _QUANTISATION_STEP / 4 and error < _MAX_PREDICTION_ERROR:
                seeds[y, x] = seeds[y, x + 1] = seeds[y + 1, x] = seeds[y + 1, x + 1] = True
    return seeds


def find_patch_colours(seeds: Pixels, known_colours: Pixels, *, is_compressed: bool, min_pixels: int) -> Pixels:
    """Return `known_colours`, then each colour that at least `min_pixels` of (n, 4) `seeds` have, most frequent first.

    The result has at most `MAX_COLOURS`.
    """
    colours, counts = count_colours(seeds)
    palette = np.concatenate([known_colours, np.empty((MAX_COLOURS, 4), np.float32)])
    size = len(known_colours)
    for colour, count in zip(colours[: 8 * MAX_COLOURS], counts[counts >= min_pixels], strict=False):
        if is_compressed:
            min_separation = (
                _MIN_LARGE_PATCH_SEPARATION
                if count >= max(LARGE_PATCH_PIXELS, LARGE_PATCH_FRACTION * len(seeds))
                else MIN_COMPRESSED_SEPARATION
            )
        else:
            min_separation = 1e-6 if count >= _DISTINCT_PATCH_PIXELS else 2 * _QUANTISATION_STEP
        if size < MAX_COLOURS and (size == 0 or compute_distance(palette[:size], colour).min() > min_separation):
            palette[size] = colour
            size += 1
    return palette[:size]
