"""Classifying frames as progressive, interlaced, or film with pulldown.

The upper field is rows 0, 2, 4 and so on. Weaving fields that were captured at different times gives a comb: detail
that alternates from row to row. Planes are (height, width) arrays of display-encoded luma.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.tiles import split_into_bands

FieldOrder = Literal["upper", "lower"]
type _FrameClass = Literal["upper", "lower", "progressive", "mismatched"]

# The ratio of comb energies at which one weave counts as more combed than another.
_MIN_ENERGY_RATIO = 1.5
# A field is repeated if its change energy is less than this fraction of the other field's.
_MAX_REPEAT_FRACTION = 0.2
# A frame is held if its change energy from one neighbour is less than this fraction of that from the other.
_MAX_HOLD_FRACTION = 0.05
# In code values: a fainter comb is invisible, and a smaller change is noise.
_MIN_COMB_AMPLITUDE = 0.008
_MIN_CHANGE = 0.002
# In rows and columns of a field: the blocks that are tested for combs, and the motion search radius.
_BLOCK_SHAPE = (8, 16)
_SEARCH_RADII = (6, 32)
# In the same units: the window around the opposite motion vector in which a periodic pattern's second match may lie.
_OPPOSITE_WINDOW_SHAPE = (3, 1)
# The most combed blocks are tested. Motion must explain at least this count and this fraction of them.
_MAX_TESTED_BLOCKS = 32
_MIN_MOVED_COUNT = 8
_MIN_MOVED_FRACTION = 0.5
# A sharp progressive image alternates equally in x and y. A combed one has at least this ratio of y energy to x.
_MIN_ANISOTROPY = 3
_MIN_SAMPLED_COLUMNS = 256
# Motion explains a block if compensating for it leaves less than this fraction of the comb's energy.
_MAX_RESIDUAL_FRACTION = 0.25
# The minimum ratio of the variance of the fields' sum to that of their difference. Unrelated fields give 1.
_MIN_COMMON_DETAIL = 0.5
# In 3:2 pulldown, two frames in five mix two film frames. Half of that allows for frames without motion.
_MIN_MISMATCHED_FRACTION = 0.2
# Print, dither and pixel art have at most this many levels, and contain stripes.
_MAX_ARTWORK_LEVELS = 32
# The rows that are filtered at a time, so that they stay in the CPU's cache.
_BAND_HEIGHT = 32


@dataclass(frozen=True)
class Scan:
    """A shot's scan type and field order. In `pulldown`, each field is half of a film frame."""

    scan_type: Literal["progressive", "interlaced", "pulldown"] = "progressive"
    order: FieldOrder = "upper"


def classify_scan(runs: Iterable[Sequence[Pixels]], flagged_order: FieldOrder | None = None) -> Scan:
    """Classify a shot that is flagged as interlaced or is combed, from `runs` of consecutive planes.

    Clear evidence in the pixels overrides `flagged_order`, the file's field order, which is often wrong.
    """
    votes = [
        vote
        for run in runs
        for index in range(1, len(run) - 1)
        if (vote := _classify_frame(*run[index - 1 : index + 2]))
    ]
    upper_count = votes.count("upper")
    lower_count = votes.count("lower")
    interlaced_count = upper_count + lower_count
    mismatched_count = votes.count("mismatched")
    default_order = flagged_order or "upper"
    if mismatched_count >= max(2, _MIN_MISMATCHED_FRACTION * len(votes), interlaced_count):
        return Scan("pulldown", default_order)
    if votes.count("progressive") > 1 and interlaced_count + mismatched_count == 0:
        return Scan()
    # A single frame does not override a flag.
    margin = 1 if flagged_order else 0
    if abs(upper_count - lower_count) <= margin:
        return Scan("interlaced", default_order)
    return Scan("interlaced", "upper" if upper_count > lower_count else "lower")


def _classify_frame(previous: Pixels, current: Pixels, following: Pixels) -> _FrameClass | None:
    """Classify `current` as progressive, mismatched, or interlaced with that field first. Return None if unclear."""
    current_energy, previous_energy, following_energy = (
        compute_comb_energy(current, other) for other in (current, previous, following)
    )
    min_change, max_change = sorted(compute_change_energy(current, other) for other in (previous, following))
    if min_change < max(_MIN_CHANGE**2, _MAX_HOLD_FRACTION * max_change):
        # A held frame matches one neighbour as well as it matches itself, so only the other is evidence.
        return "progressive" if _MIN_ENERGY_RATIO * current_energy < max(previous_energy, following_energy) else None
    has_repeat = _has_repeated_field(previous, current, following)
    neighbour_energy = min(previous_energy, following_energy)
    if current_energy > (_MIN_ENERGY_RATIO if has_repeat else _MIN_ENERGY_RATIO**2) * neighbour_energy:
        return "mismatched"
    if _MIN_ENERGY_RATIO * current_energy < neighbour_energy:
        return "progressive"
    if has_repeat:
        return None
    # The upper field is one field period from its own lower field and one neighbour's, and three from the other's.
    if following_energy > _MIN_ENERGY_RATIO * previous_energy:
        return "upper"
    return "lower" if previous_energy > _MIN_ENERGY_RATIO * following_energy else None


def _has_repeated_field(previous: Pixels, current: Pixels, following: Pixels) -> bool:
    field_changes = (
        [compute_change_energy(current[parity::2], neighbour[parity::2]) for parity in (0, 1)]
        for neighbour in (previous, following)
    )
    return any(min(changes) < _MAX_REPEAT_FRACTION * max(changes) for changes in field_changes)


def compute_change_energy(first: Pixels, second: Pixels) -> float:
    """Return the mean squared difference between `first` and `second`."""
    return float(np.mean(np.square(first - second)))


def compute_comb_energy(upper: Pixels, lower: Pixels) -> float:
    """Return the mean squared comb of the weave of the upper field of `upper` and the lower field of `lower`."""
    woven = upper.copy()
    woven[1::2] = lower[1::2]
    return float(np.mean(np.square(compute_comb(woven))))


def compute_comb(plane: Pixels) -> Pixels:
    """Return half of the upper field minus the lower at each pixel of `plane`, by a vertical high-pass filter."""
    padded = np.pad(plane, ((2, 2), (0, 0)), "reflect")
    comb: Pixels = (padded[:-4] + padded[4:] - 4 * (padded[1:-3] + padded[3:-1]) + 6 * padded[2:-2]) / np.float32(16)
    comb[1::2] *= -1
    return comb


def compute_alternation(plane: Pixels) -> Pixels:
    """Return half the smallest of the four row differences around each pixel of `plane`, if their signs alternate.

    The result is zero elsewhere. Unlike `compute_comb`, it is therefore zero at an edge or a thin line.
    """
    padded = np.pad(plane, ((2, 2), (0, 0)), "reflect")
    alternation = np.empty(plane.shape, np.float32)
    for rows in split_into_bands(len(plane), _BAND_HEIGHT):
        differences = np.diff(padded[rows.start : rows.stop + 4], axis=0)
        differences[1::2] *= -1
        shifted = [differences[start : start + len(differences) - 3] for start in range(4)]
        alternation[rows] = np.maximum(reduce(np.minimum, shifted), -reduce(np.maximum, shifted)).clip(0) / 2
    return alternation


def is_combed(plane: Pixels) -> bool:
    """Return whether `plane` clearly has combs: blocks in which one field is a translation of the other.

    Stripes, blinds, dither and scan lines also alternate from row to row, but no motion explains them.
    """
    block_height, block_width = _BLOCK_SHAPE
    field_height = len(plane) // (2 * block_height) * block_height
    width = plane.shape[1] // block_width * block_width
    if field_height * width == 0 or len(np.unique(plane[:: max(1, field_height // 32)])) <= _MAX_ARTWORK_LEVELS:
        return False
    if _compute_alternation_energy(plane) < _MIN_ANISOTROPY * _compute_alternation_energy(plane.T):
        return False
    # One field of a checkerboard is a translation of the other. Averaging adjacent columns removes it.
    smoothed = (plane + np.hstack([plane[:, :1], plane[:, :-1]])) / np.float32(2)
    comb = compute_alternation(smoothed)[: 2 * field_height, :width]
    energies = np.square(comb).reshape(field_height // block_height, 2 * block_height, -1, block_width).mean((1, 3))
    strongest_indices = np.argsort(-energies, None)[:_MAX_TESTED_BLOCKS]
    block_indices = [index for index in strongest_indices if energies.flat[index] > _MIN_COMB_AMPLITUDE**2]
    if len(block_indices) < _MIN_MOVED_COUNT:
        return False
    moved_count = _count_moved_blocks(smoothed[: 2 * field_height], energies, block_indices)
    return moved_count >= max(_MIN_MOVED_COUNT, _MIN_MOVED_FRACTION * len(block_indices))


def _compute_alternation_energy(plane: Pixels) -> float:
    """Return the mean squared `compute_alternation` of `plane`, from a sample of its columns if it is wide."""
    # An odd step meets both phases of a dither.
    step = max(plane.shape[1] // _MIN_SAMPLED_COLUMNS - 1, 0) | 1
    return float(np.square(compute_alternation(np.ascontiguousarray(plane[:, ::step]))).mean())


def _count_moved_blocks(plane: Pixels, energies: NDArray[Any], block_indices: Sequence[int]) -> int:
    """Count the blocks of `plane` whose comb is explained by motion between the fields.

    `energies` is each block's comb energy, as (block rows, block columns), and `block_indices` are flat indices in it.
    """
    # Few images reach this test, and the import is slow.
    from scipy.ndimage import minimum_filter

    block_height, block_width = _BLOCK_SHAPE
    radius_y, radius_x = _SEARCH_RADII
    # Shifting each field by a quarter of a field row, in opposite directions, aligns the two.
    upper = 0.75 * plane[0::2] + 0.25 * np.roll(plane[0::2], -1, 0)
    lower = 0.75 * plane[1::2] + 0.25 * np.roll(plane[1::2], 1, 0)
    padded_lower = np.pad(lower, ((radius_y, radius_y), (radius_x, radius_x)), "edge")
    moved_count = 0
    for index in block_indices:
        top, left = np.multiply(np.unravel_index(index, energies.shape), _BLOCK_SHAPE)
        upper_block = upper[top : top + block_height, left : left + block_width]
        lower_block = lower[top : top + block_height, left : left + block_width]
        search_area = padded_lower[top : top + block_height + 2 * radius_y, left : left + block_width + 2 * radius_x]
        candidates = np.lib.stride_tricks.sliding_window_view(search_area, _BLOCK_SHAPE)
        errors = np.square(candidates - upper_block).mean((2, 3))
        static_error = errors[radius_y, radius_x]
        # The difference between the fields must be a comb, and not detail within one field.
        is_comb = 4 * energies.flat[index] > _MAX_RESIDUAL_FRACTION**2 * static_error
        # Detail near the row frequency aliases into two fields that are each other's negative.
        is_comb &= (upper_block + lower_block).var() > _MIN_COMMON_DETAIL * (upper_block - lower_block).var()
        # A periodic pattern matches equally well at the opposite vector, and motion does not.
        opposite_error = minimum_filter(errors[::-1, ::-1], _OPPOSITE_WINDOW_SHAPE).flat[errors.argmin()]
        # The variance term requires the block to have detail to match.
        if is_comb and errors.min() < _MAX_RESIDUAL_FRACTION * min(static_error, upper_block.var(), opposite_error):
            moved_count += 1
    return moved_count
