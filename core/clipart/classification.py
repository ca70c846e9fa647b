"""Classifying an image as pixel art, flat art or shaded art."""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.luma import LUMA_WEIGHTS
from acutance.core.clipart.colours import compute_distance
from acutance.core.clipart.matching import compute_pair_distance, count_colours, find_nearest_colours
from acutance.core.compiled.jit import compile_cached

# The maximum number of colours in pixel art, as in an indexed file.
_MAX_PIXEL_ART_COLOURS = 256
# In pixel art, at least this fraction of pixels equal their left or upper neighbour. In a dithered photograph fewer do.
_MIN_REPEATED_FRACTION = 0.5
# A pixel is intermediate if the path between two neighbours' colours through its colour exceeds the direct distance by
# less than this fraction.
_MAX_PATH_EXCESS = 0.04
# A colour is anti-aliasing if at least this fraction of its pixels are intermediate.
_MIN_INTERMEDIATE_FRACTION = 0.75
# Pixel art may have such colours as the steps of a ramp: fewer than this count, or than this fraction of its colours.
_RAMP_COLOUR_COUNT = 3
_RAMP_COLOUR_FRACTION = 0.4
# An area whose probability of shading exceeds 0.5 is shaded if this many of its pixels exceed the probability below.
# The evidence must be strong, since a flat area that is classified as shaded loses its exact colour.
_MIN_CONFIDENT_PIXELS = 16
_CONFIDENT_PROBABILITY = 0.9
# In RGBA: a pixel is not on an edge if the range of its 3x3 neighbourhood is less than this.
_MAX_INTERIOR_RANGE = 0.06
# Compression seldom changes the luma of such a pixel by this much.
_LUMA_NOISE = 0.015
# Quantising a gradient to 8 bits leaves second differences below this.
_QUANTISATION_CURVATURE = 2.5 / 255
# A photograph has more than this fraction of larger second differences.
_MIN_TEXTURE_FRACTION = 0.05


def is_pixel_art(image: Pixels) -> bool:
    """Return whether the (h, w, 4) `image` has few colours and no anti-aliasing."""
    # A sample of rows rejects most images at little cost.
    for rows in image[:: max(1, len(image) // 32)], image:
        colours, counts = count_colours(rows.reshape(-1, 4))
        if len(colours) > _MAX_PIXEL_ART_COLOURS:
            return False
    intermediate_counts, repeated_count = _count_intermediate_pixels(find_nearest_colours(image, colours)[0], colours)
    blend_count = np.count_nonzero(intermediate_counts >= _MIN_INTERMEDIATE_FRACTION * counts)
    return bool(
        repeated_count >= _MIN_REPEATED_FRACTION * counts.sum()
        and blend_count < max(_RAMP_COLOUR_COUNT, _RAMP_COLOUR_FRACTION * len(colours))
    )


@compile_cached()
def _count_intermediate_pixels(labels: NDArray[np.int16], colours: Pixels) -> tuple[NDArray[np.int64], int]:
    """Return the number of intermediate pixels of each of `colours`, and the number that repeat a neighbour."""
    height, width = labels.shape
    intermediate_counts = np.zeros(len(colours), np.int64)
    repeated_count = 0
    neighbour_labels = np.empty(9, np.int16)
    for y, x in np.ndindex(height, width):
        label = labels[y, x]
        count = 0
        if label == labels[max(y - 1, 0), x] or label == labels[y, max(x - 1, 0)]:
            repeated_count += 1
        for row in range(max(y - 1, 0), min(y + 2, height)):
            for column in range(max(x - 1, 0), min(x + 2, width)):
                if labels[row, column] != label:
                    neighbour_labels[count] = labels[row, column]
                    count += 1
        is_intermediate = False
        for first in neighbour_labels[:count]:
            for second in neighbour_labels[:count]:
                path_length = compute_pair_distance(colours[first], colours[label]) + compute_pair_distance(
                    colours[label], colours[second]
                )
                is_intermediate |= first != second and path_length < (1 + _MAX_PATH_EXCESS) * compute_pair_distance(
                    colours[first], colours[second]
                )
        if is_intermediate:
            intermediate_counts[label] += 1
    return intermediate_counts, repeated_count


def has_texture(image: Pixels) -> bool:
    """Return whether a sample of rows of the (h, w, 4) `image` shows more than flat areas, gradients and edges."""
    curvatures = np.abs(np.diff(image[:: max(1, len(image) // 64)], 2, axis=1)).max(2)
    return bool(np.count_nonzero(curvatures > _QUANTISATION_CURVATURE) > _MIN_TEXTURE_FRACTION * curvatures.size)


def find_shaded_areas(probability: Pixels) -> NDArray[np.bool_]:
    """Return an (h, w) mask of gradients and soft shadows, from the network's `probability` of shading."""
    is_confident = probability > _CONFIDENT_PROBABILITY
    if np.count_nonzero(is_confident) < _MIN_CONFIDENT_PIXELS:
        return np.zeros_like(is_confident)
    areas, count = ndimage.label(probability > 0.5, np.ones((3, 3)))
    is_shaded: NDArray[np.bool_] = np.bincount(areas[is_confident], minlength=count + 1) >= _MIN_CONFIDENT_PIXELS
    # The edges of a shaded area contain its colours too.
    dilated: NDArray[np.bool_] = ndimage.maximum_filter(is_shaded[areas], 3)
    return dilated


def compute_uneven_fraction(image: Pixels, palette: Pixels, is_foreground: NDArray[np.bool_]) -> float:
    """Return the fraction of foreground pixels that are not on an edge, yet differ in luma from their label's mean."""
    local_range = compute_distance(ndimage.maximum_filter(image, (3, 3, 1)), ndimage.minimum_filter(image, (3, 3, 1)))
    interior = image[is_foreground & (local_range < _MAX_INTERIOR_RANGE)]
    labels = find_nearest_colours(interior, palette)[0]
    luma = interior[:, :3] @ np.array(LUMA_WEIGHTS)
    means = np.bincount(labels, luma)[labels] / np.bincount(labels)[labels]
    return float(np.count_nonzero(np.abs(luma - means) > _LUMA_NOISE) / max(1, int(is_foreground.sum())))
