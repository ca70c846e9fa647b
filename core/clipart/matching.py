"""Matching and counting colours, fast enough for every pixel of a frame."""

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.clipart.colours import compute_distance
from acutance.core.compiled.jit import compile_cached


@compile_cached(fastmath=True, forceinline=True)
def compute_pair_distance(first: Pixels, second: Pixels) -> float:
    """Return the Euclidean distance between the RGBA colours `first` and `second`, in compiled code."""
    red, green, blue, alpha = first[0] - second[0], first[1] - second[1], first[2] - second[2], first[3] - second[3]
    return np.sqrt(red * red + green * green + blue * blue + alpha * alpha)  # type: ignore[no-any-return]


@compile_cached(fastmath=True, forceinline=True)
def project_onto_segment(colour: Pixels, start: Pixels, end: Pixels) -> tuple[float, float]:
    """Project `colour` onto the segment `start` to `end`. Return that point's distances to `start` and `colour`."""
    length = compute_pair_distance(start, end) + 1e-6
    start_distance = compute_pair_distance(colour, start)
    end_distance = compute_pair_distance(colour, end)
    projection = (start_distance * start_distance + length * length - end_distance * end_distance) / (2 * length)
    along = min(max(projection, 0), length)
    return along, np.sqrt(max(start_distance * start_distance + along * (along - 2 * projection), 0))


def find_nearest_colours(colours: Pixels, palette: Pixels) -> tuple[NDArray[np.int16], Pixels]:
    """Return the index of the nearest colour in `palette` to each of (..., 4) `colours`, and the distance to it."""
    separations = compute_distance(palette[:, None], palette) + np.diag(np.full(len(palette), np.inf, np.float32))
    indices, distances = _search_palette(
        np.ascontiguousarray(colours).reshape(-1, 4), palette, separations.min(1) / np.float32(2)
    )
    return indices.reshape(colours.shape[:-1]), distances.reshape(colours.shape[:-1])


@compile_cached(fastmath=True)
def _search_palette(
    colours: Pixels, palette: Pixels, compute_radial_frequencies: Pixels
) -> tuple[NDArray[np.int16], Pixels]:
    """Return the result of `find_nearest_colours`. No other entry is nearer to a colour within an entry's radius.

    Most pixels have the previous pixel's result, so that entry is tested first.
    """
    indices = np.empty(len(colours), np.int16)
    distances = np.empty(len(colours), np.float32)
    best = 0
    for pixel in range(len(colours)):
        min_distance = compute_pair_distance(colours[pixel], palette[best])
        for index in range(len(palette) if min_distance >= compute_radial_frequencies[best] else 0):
            distance = compute_pair_distance(colours[pixel], palette[index])
            if distance < min_distance:
                min_distance = distance
                best = index
        indices[pixel] = best
        distances[pixel] = min_distance
    return indices, distances


def count_colours(colours: Pixels) -> tuple[Pixels, NDArray[np.intp]]:
    """Return the distinct colours among (n, 4) `colours` and their counts, most frequent first."""
    # Runs are collapsed first: flat art is nearly all runs, and sorting is the slow step.
    halves = np.add(colours, np.float32(0), order="C").view(np.uint64)
    is_change = (halves[1:, 0] != halves[:-1, 0]) | (halves[1:, 1] != halves[:-1, 1])
    run_starts = np.flatnonzero(np.append(True, is_change))[: len(colours)]
    # Colours that are hashed to one integer, with an odd multiplier, sort far faster than rows do.
    keys = (halves[run_starts, 0] ^ halves[run_starts, 0] >> 29) * np.uint64(0x9E3779B97F4A7C15) + halves[run_starts, 1]
    _, first_indices, inverse = np.unique(keys, return_index=True, return_inverse=True)
    counts = np.bincount(inverse, np.diff(run_starts, append=len(colours)), len(first_indices)).astype(np.intp)
    order = np.argsort(-counts, kind="stable")
    return colours[run_starts[first_indices[order]]], counts[order]
