"""Estimating the colours that no flat patch has: those of thin details, and most in a compressed image.

They are estimated from the network's crisp image, whose pixels are weighted by their uncertainty.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.luma import LUMA_WEIGHTS
from acutance.core.arrays.premultiplication import unpremultiply
from acutance.core.clipart.colours import compute_distance
from acutance.core.clipart.limits import MAX_COLOURS
from acutance.core.clipart.matching import compute_pair_distance, find_nearest_colours, project_onto_segment
from acutance.core.clipart.prediction import Prediction
from acutance.core.compiled.jit import compile_cached

# Distances are in RGBA from 0 to 1. The values were tuned on artists outside the training set: larger ones merge
# distinct colours, and smaller ones add spurious colours.

# No colour is added within this distance of a known one, in a clean image and in a compressed one.
_MIN_SEPARATION = 0.06
MIN_COMPRESSED_SEPARATION = 0.12
# A pixel's tolerance is the network's uncertainty, plus this fraction of the local contrast, since the errors along an
# edge are correlated, plus a constant for a clean image or for a compressed one.
_CONTRAST_FRACTION = 0.1
_MIN_TOLERANCE = 0.01
_MIN_COMPRESSED_TOLERANCE = 0.02
# The misfit that a new colour must remove at the default `simplify`, in a clean image and in a compressed one.
_MIN_GAIN = 1.5
_MIN_COMPRESSED_GAIN = 3.0
# Above this many unexplained pixels the required gain rises, so that a large image's outliers do not add a colour.
_REFERENCE_UNEXPLAINED_COUNT = 100
# A pixel with a larger tolerance may be a blend of two colours, or a thin line that appears paler than it is.
_MIN_BLEND_TOLERANCE = 0.04
# The weight of such a pixel's distance along the line between the two colours.
_ALONG_WEIGHT = 0.5
# A pixel is a transition between two opposite neighbours if the path through its colour is less than this multiple of
# their distance, and it is more than the fraction below of that path from each.
_MAX_PATH_RATIO = 1.1
_MIN_TRANSITION_FRACTION = 0.1
# Pixels are binned with this many bins for each channel.
_BINS_PER_CHANNEL = 48
# The maximum number of pixels that are binned, and of bins, by weight, that are searched.
_MAX_SAMPLED_PIXELS = 100_000
_MAX_BINS = 1000
# The darkest colour is estimated from this fraction of its pixels, the darkest ones, if its luma is below the limit.
_LINE_PIXEL_FRACTION = 0.5
_MAX_LINE_LUMA = 0.45
# Those pixels' mean tolerance must exceed this, as a thin line's does and a flat area's does not.
_MIN_LINE_TOLERANCE = 0.24
# An estimated alpha below the first is snapped to 0, and above the second to 1.
_TRANSPARENT_ALPHA = 0.1
_OPAQUE_ALPHA = 0.85
# An estimate is replaced by the colour of an input pixel within this distance, which then lay wholly inside the detail.
_SNAP_DISTANCE = 0.02

_compile_fast = compile_cached(fastmath=True)


class _ColourHistogram(NamedTuple):
    """Bins of similar pixels: their mean (n, 4) `colours`, their mean `tolerances`, and their pixel `counts`."""

    colours: Pixels
    tolerances: Pixels
    counts: Pixels


def extend_palette(
    known_colours: Pixels,
    image: Pixels,
    prediction: Prediction,
    *,
    is_ignored: NDArray[np.bool_] | None,
    is_compressed: bool,
    simplify: float,
) -> Pixels:
    """Return `known_colours`, followed by each colour that explains enough of `prediction` outside `is_ignored`."""
    crisp = prediction.crisp
    min_separation = MIN_COMPRESSED_SEPARATION if is_compressed else _MIN_SEPARATION
    is_unexplained = (
        find_nearest_colours(crisp, known_colours)[1] > min_separation / 2
        if len(known_colours)
        else np.ones(crisp.shape[:2], bool)
    )
    pixel_indices = np.flatnonzero(is_unexplained if is_ignored is None else is_unexplained & ~is_ignored)
    min_gain = (_MIN_COMPRESSED_GAIN if is_compressed else _MIN_GAIN) * (0.5 + simplify)
    min_gain *= max(1, len(pixel_indices) / _REFERENCE_UNEXPLAINED_COUNT) ** 0.5

    histogram = _build_histogram(
        prediction, pixel_indices, _MIN_COMPRESSED_TOLERANCE if is_compressed else _MIN_TOLERANCE
    )
    estimates = _add_colours(histogram, known_colours, min_gain, min_separation)
    estimates = _remove_blends(histogram, estimates, len(known_colours), min_gain, min_separation)
    if not is_compressed:
        _darken_line_colour(histogram, estimates, len(known_colours))
    palette = list(known_colours)
    for colour in _snap_colours(estimates[len(known_colours) :], image, is_compressed=is_compressed):
        # An overshoot may snap to an existing colour, and labelling would then choose between the two at random.
        if not palette or compute_distance(np.array(palette), colour).min() > min_separation / 2:
            palette.append(colour)
    return np.array(palette or [image[0, 0]], np.float32)


def _build_histogram(prediction: Prediction, pixel_indices: NDArray[np.intp], min_tolerance: float) -> _ColourHistogram:
    """Bin the pixels of `prediction` at flat `pixel_indices`, so that search time is independent of image size."""
    stride = len(pixel_indices) // _MAX_SAMPLED_PIXELS + 1
    height, width = prediction.uncertainty.shape
    rows, columns = np.divmod(pixel_indices[::stride], width)
    offsets = np.indices((3, 3)).reshape(2, 9, 1) - 1
    neighbourhoods = prediction.crisp[
        (rows + offsets[0]).clip(0, height - 1), (columns + offsets[1]).clip(0, width - 1)
    ]
    # A network that is uncertain between the colours on the two sides of an edge predicts a spurious blend.
    centre_distances = compute_distance(neighbourhoods, neighbourhoods[4])
    path_lengths = centre_distances[:4] + centre_distances[:4:-1]
    min_distances = np.minimum(centre_distances[:4], centre_distances[:4:-1])
    is_transition = (path_lengths < _MAX_PATH_RATIO * compute_distance(neighbourhoods[:4], neighbourhoods[:4:-1])) & (
        min_distances > _MIN_TRANSITION_FRACTION * path_lengths
    )
    is_kept = ~(is_transition & (min_distances > _SNAP_DISTANCE)).any(0)
    rows = rows[is_kept]
    columns = columns[is_kept]
    neighbourhoods = neighbourhoods[:, is_kept]
    colours = neighbourhoods[4]
    contrast = compute_distance(neighbourhoods.max(0), neighbourhoods.min(0))
    tolerances = prediction.uncertainty[rows, columns] + _CONTRAST_FRACTION * contrast + min_tolerance
    coordinates = (
        np.column_stack([colours * _BINS_PER_CHANNEL, np.log2(tolerances)]).clip(-2000, 2000).round().astype(np.int64)
    )
    _, bin_indices, counts = np.unique(coordinates @ 2 ** np.arange(0, 60, 12), return_inverse=True, return_counts=True)
    *channels, tolerances = (np.bincount(bin_indices, column) / counts for column in (*colours.T, tolerances))
    selected = np.argsort(-counts / tolerances, kind="stable")[:_MAX_BINS]
    return _ColourHistogram(
        *(values[selected].astype(np.float32) for values in (np.column_stack(channels), tolerances, stride * counts))
    )


@_compile_fast
def _compute_misfit(histogram: _ColourHistogram, bin_index: int, distance: float) -> float:
    """Return the cost of giving bin `bin_index` a colour at `distance`. It is near zero within the bin's tolerance."""
    return float(histogram.counts[bin_index] * np.log1p((distance / histogram.tolerances[bin_index]) ** 4) / 2)


@_compile_fast
def _refine_colour(histogram: _ColourHistogram, colour: Pixels, other_distances: Pixels) -> None:
    """Move `colour`, by reweighted means, to the centre of the bins that are nearer to it than `other_distances`."""
    for _ in range(4):
        total = np.zeros(4)
        weight_sum = 0.0
        for bin_index in range(len(other_distances)):
            distance = compute_pair_distance(colour, histogram.colours[bin_index])
            if distance < other_distances[bin_index]:
                weight = histogram.counts[bin_index] / (histogram.tolerances[bin_index] ** 2 + distance**2)
                weight_sum += weight
                for channel in range(4):
                    total[channel] += weight * histogram.colours[bin_index, channel]
        for channel in range(4 if weight_sum else 0):
            colour[channel] = total[channel] / weight_sum


@_compile_fast
def _compute_bin_distances(histogram: _ColourHistogram, palette: Pixels, excluded_index: int) -> Pixels:
    """Return each bin's distance to the nearest colour of `palette`, other than the one at `excluded_index`."""
    distances = np.ones(len(histogram.counts), np.float32)
    for bin_index, index in np.ndindex(len(distances), len(palette)):
        if index != excluded_index:
            distances[bin_index] = np.minimum(
                distances[bin_index], compute_pair_distance(palette[index], histogram.colours[bin_index])
            )
    return distances


@_compile_fast
def _add_colours(histogram: _ColourHistogram, known_colours: Pixels, min_gain: float, min_separation: float) -> Pixels:
    """Return `known_colours` followed by new ones, each chosen greedily to remove the most misfit."""
    colours = histogram.colours
    distances = _compute_bin_distances(histogram, known_colours, -1)
    size = len(known_colours)
    gains = np.full(len(colours), 1e30)
    palette = np.concatenate((known_colours, colours))
    while size < MAX_COLOURS and len(gains) and gains.max() > min_gain:
        # A gain only falls as colours are added, so only the largest needs updating.
        best = gains.argmax()
        gains[best] = 0
        for bin_index in range(len(colours) if distances[best] > min_separation else 0):
            distance = compute_pair_distance(colours[best], colours[bin_index])
            if distance < distances[bin_index]:
                gains[best] += _compute_misfit(histogram, bin_index, distances[bin_index]) - _compute_misfit(
                    histogram, bin_index, distance
                )
        if gains[best] > min_gain and gains[best] == gains.max():
            for channel in range(4):
                palette[size, channel] = colours[best, channel]
            _refine_colour(histogram, palette[size], distances)
            distances = np.minimum(distances, _compute_bin_distances(histogram, palette[size : size + 1], -1))
            gains[best] = 0
            size += 1
    return palette[:size]


@_compile_fast
def _remove_blends(
    histogram: _ColourHistogram, palette: Pixels, fixed_count: int, min_gain: float, min_separation: float
) -> Pixels:
    """Return `palette` without the colours after `fixed_count` that blends of the others explain nearly as well."""
    distances = np.empty(len(palette), np.float32)
    while len(palette) > max(fixed_count, 1):
        losses = np.zeros(len(palette))
        for index in range(fixed_count, len(palette)):
            _refine_colour(histogram, palette[index], _compute_bin_distances(histogram, palette, index))
        for bin_index, colour in enumerate(histogram.colours):
            for index in range(len(palette)):
                distances[index] = compute_pair_distance(colour, palette[index])
            nearest = distances[: len(palette)].argmin()
            current_distance = distances[nearest]
            distances[nearest] = 1e30
            second_nearest = distances[: len(palette)].argmin()
            fallback_distance = distances[second_nearest]
            for other in range(
                len(palette) if nearest >= fixed_count and histogram.tolerances[bin_index] > _MIN_BLEND_TOLERANCE else 0
            ):
                if other != nearest:
                    along, off_line = project_onto_segment(colour, palette[second_nearest], palette[other])
                    fallback_distance = min(fallback_distance, np.hypot(_ALONG_WEIGHT * along, off_line))
            losses[nearest] += _compute_misfit(histogram, bin_index, fallback_distance) - _compute_misfit(
                histogram, bin_index, current_distance
            )
        # Of two colours that have converged, the one with the smaller loss is removed regardless of that loss.
        for index, other in np.ndindex(len(palette), len(palette)):
            if (other < fixed_count or losses[other] > losses[index]) and compute_pair_distance(
                palette[index], palette[other]
            ) < min_separation:
                losses[index] = np.minimum(losses[index], 0)
        weakest_index = fixed_count + losses[fixed_count:].argmin()
        if losses[weakest_index] > min_gain:
            break
        palette = np.concatenate((palette[:weakest_index], palette[weakest_index + 1 :]))
    return palette


def _darken_line_colour(histogram: _ColourHistogram, palette: Pixels, fixed_count: int) -> None:
    """Re-estimate the darkest colour of `palette` in place, unless it is one of the first `fixed_count`.

    It is usually that of outlines. The network predicts a line that is thinner than a pixel as paler than it is.
    """
    if len(palette) == fixed_count:
        return
    lumas = _compute_luma_over_white(palette)
    index = lumas.argmin()
    bins = np.flatnonzero(find_nearest_colours(histogram.colours, palette)[0] == index)
    if index < fixed_count or lumas[index] > _MAX_LINE_LUMA or not len(bins):
        return
    bins = bins[np.argsort(_compute_luma_over_white(histogram.colours[bins]), kind="stable")]
    counts = histogram.counts[bins]
    if np.average(histogram.tolerances[bins], weights=counts) <= _MIN_LINE_TOLERANCE:
        return
    weights = np.diff(np.minimum(counts.cumsum(), _LINE_PIXEL_FRACTION * counts.sum()), prepend=0)
    palette[index] = np.average(histogram.colours[bins], 0, weights)


def _compute_luma_over_white(colours: Pixels) -> Pixels:
    lumas: Pixels = colours[:, :3] @ np.array(LUMA_WEIGHTS, np.float32) + 1 - colours[:, 3]
    return lumas


def _snap_colours(colours: Pixels, image: Pixels, *, is_compressed: bool) -> Pixels:
    """Return (n, 4) `colours` clipped to `image`'s range and rounded to 8 bits, with alpha near 0 or 1 snapped."""
    alpha = colours[:, 3:]
    snapped_alpha = np.where(
        alpha > _OPAQUE_ALPHA, 1, np.where(alpha < _TRANSPARENT_ALPHA, 0, np.round(alpha * 255) / 255)
    )
    straight = unpremultiply(colours[:, :3], alpha, min_alpha=_TRANSPARENT_ALPHA, fallback_alpha=_TRANSPARENT_ALPHA)
    straight = straight.clip(image.min(initial=0), image.max(initial=1))
    snapped: Pixels = np.hstack([np.round(straight * 255) / 255 * snapped_alpha, snapped_alpha]).astype(np.float32)
    if len(snapped) and not is_compressed:
        indices, distances = find_nearest_colours(image, snapped)
        near_indices = np.flatnonzero(distances < _SNAP_DISTANCE)
        # Where several pixels are near one estimate, the nearest is written last.
        near_indices = near_indices[np.argsort(-distances.ravel()[near_indices], kind="stable")]
        snapped[indices.ravel()[near_indices]] = image.reshape(-1, 4)[near_indices]
    return snapped
