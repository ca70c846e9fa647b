"""Deinterlacing, field matching, and weaving frames into interlaced frames.

A field's parity is the index of its first row: 0 for the upper field and 1 for the lower.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import pairwise

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.non_finite import fill_non_finite
from acutance.core.colour import conversion as colour
from acutance.core.plate.layers import classify_layers, find_beauty
from acutance.core.plate.model import Plate
from acutance.core.video.interlace_detection import (
    FieldOrder,
    compute_alternation,
    compute_change_energy,
    compute_comb,
    compute_comb_energy,
    is_combed,
)

# Takes one (height, width) plane from each plate and the parity of the field to keep, and returns the output plane.
type _PlaneCombiner = Callable[[Sequence[Pixels], int], Pixels]

# In code values: a comb of one 8-bit step is kept, and one of three steps is removed completely.
_COMB_RAMP_START = 1 / 255
_COMB_RAMP_END = 3 / 255
# In rows and columns: the window over which a comb is averaged, and the window by which its mask is then dilated.
_COMB_WINDOW_SHAPE = (5, 3)
_COMB_DILATION_SHAPE = (5, 5)
# The weight of the adjacent fields' vertical second difference. Slow motion suits a higher one, and fast a lower.
_HIGH_FREQUENCY_WEIGHT = 0.15
# In columns per row: the edge slopes along which rows are interpolated.
_EDGE_SLOPES = (-2, -1, 1, 2)
# In a field's rows and columns: the window over which each slope's error is averaged.
_EDGE_WINDOW_SHAPE = (3, 7)
# A slope's weight is (vertical error / (its error + floor * vertical error) - margin) squared.
# This margin gave the best PSNR on moving photographs.
_EDGE_MARGIN = 0.6
_EDGE_ERROR_FLOOR = 0.1
_EPSILON = 1e-12
# The exponent that makes scene-linear values approximately perceptually uniform.
_DISPLAY_EXPONENT = 1 / 2.2


def _get_parity(order: FieldOrder, field_index: int = 0) -> int:
    """Return the parity of a frame's first field (`field_index` 0) or second (1)."""
    return 1 - field_index if order == "lower" else field_index


def compute_display_luma(plate: Plate) -> Pixels:
    """Return the mean channel of the main layer of `plate` over its display window, display-encoded, from 0 to 1."""
    layer = find_beauty(plate) or classify_layers(plate)[0]
    part = plate.parts[layer.part]
    # Unlike `clip`, `fmin` and `fmax` also replace NaN with zero.
    planes = (np.fmin(np.fmax(part.get_plane(name, part.display_window), 0), 1) for name in layer.channels)
    luma: Pixels = np.asarray(reduce(np.add, planes) / len(layer.channels), np.float32)
    return luma ** np.float32(_DISPLAY_EXPONENT) if colour.get_transfer_type(plate.colorspace) == "linear" else luma


def deinterlace(
    plate: Plate, previous: Plate | None, following: Plate | None, *, order: FieldOrder, field_index: int
) -> Plate:
    """Return the full frame at the time of field `field_index` (0 or 1) of `plate`, whose rows are kept exactly.

    The other rows come from the adjacent fields in static areas, and are interpolated in moving ones. Without
    `previous` and `following`, as for a still, they are interpolated only where there is a comb.
    """
    previous, following = (
        neighbour if neighbour and is_same_layout(neighbour, plate) else None for neighbour in (previous, following)
    )
    if previous is None and following is None:
        return _deinterlace_still(plate, _get_parity(order, field_index))
    is_second_field = field_index == 1
    has_both_fields = (following if is_second_field else previous) is not None

    def deinterlace_plane(planes: Sequence[Pixels], parity: int) -> Pixels:
        plane, previous_plane, following_plane = planes
        missing_rows = slice(1 - parity, None, 2)
        # The two fields adjacent in time have the missing rows. At the end of a shot there is only one, and the next
        # field beyond it measures the motion.
        paired_field = plane[missing_rows]
        neighbour_field = (following_plane if is_second_field else previous_plane)[missing_rows]
        temporal = (paired_field + neighbour_field) / 2 if has_both_fields else paired_field
        motion = np.abs(paired_field - neighbour_field) / (2 if has_both_fields else 1)
        for neighbour in previous_plane, following_plane:
            above, below = _get_adjacent_rows(np.abs(plane - neighbour), parity, 1)
            motion = np.maximum(motion, (above + below) / 2)
        # In moving areas, a comb caused by the temporal estimate adds to its uncertainty.
        comb = 2 * np.abs(compute_comb(_replace_other_field(plane, parity, temporal))[missing_rows])
        max_deviation = motion + np.minimum(comb, 2 * motion)
        spatial = _interpolate_other_field(plane, parity)
        # Frequencies too high for one field come from the temporal estimate, clamped between the two estimates.
        padded = np.pad(temporal, ((1, 1), (0, 0)), "edge")
        detail = np.float32(_HIGH_FREQUENCY_WEIGHT) * (2 * temporal - padded[:-2] - padded[2:])
        spatial = np.clip(spatial + detail, np.minimum(spatial, temporal), np.maximum(spatial, temporal))
        return _replace_other_field(plane, parity, np.clip(spatial, temporal - max_deviation, temporal + max_deviation))

    plates = [plate, previous or following or plate, following or previous or plate]
    return _combine_plates(plates, _get_parity(order, field_index), deinterlace_plane)


def _deinterlace_still(plate: Plate, display_parity: int) -> Plate:
    """Return `plate` with the field of `display_parity` kept, and the other interpolated wherever it is combed."""
    comb_mask = _compute_comb_mask(compute_display_luma(plate))

    def deinterlace_plane(planes: Sequence[Pixels], parity: int) -> Pixels:
        plane = planes[0]
        rows = slice(1 - parity, None, 2)
        weight = comb_mask[rows] if comb_mask.shape == plane.shape else 1
        blended = plane[rows] + weight * (_interpolate_other_field(plane, parity) - plane[rows])
        return _replace_other_field(plane, parity, blended)

    return _combine_plates([plate], display_parity, deinterlace_plane)


def match_fields(
    plate: Plate, previous: Plate | None, following: Plate | None, *, order: FieldOrder, field_index: int
) -> Plate:
    """Return the film frame that field `field_index` (0 or 1) of `plate` is half of.

    If an edit has removed its other half from `previous` and `following`, deinterlace instead.
    """
    is_lower = _get_parity(order, field_index) == 1
    luma = compute_display_luma(plate)

    def compute_weave_energy(candidate: Plate) -> float:
        other_luma = compute_display_luma(candidate)
        return compute_comb_energy(other_luma, luma) if is_lower else compute_comb_energy(luma, other_luma)

    # `plate` is first, so a tie leaves it unchanged.
    candidates = [other for other in (plate, previous, following) if other and is_same_layout(other, plate)]
    film_frame = weave_fields(plate, min(candidates, key=compute_weave_energy), "lower" if is_lower else "upper")
    if is_combed(compute_display_luma(film_frame)):
        return deinterlace(plate, previous, following, order=order, field_index=field_index)
    return film_frame


def find_repeated_frame(plates: Sequence[Plate], order: FieldOrder) -> int:
    """Return the index in `plates`, consecutive frames with pulldown, of the one that repeats the previous film frame.

    It is the frame whose first field, from which `match_fields` starts, has changed least.
    """
    fields = [compute_display_luma(plate)[_get_parity(order) :: 2] for plate in plates]
    changes = [
        compute_change_energy(earlier, later) if earlier.shape == later.shape else np.inf
        for earlier, later in pairwise(fields)
    ]
    return 1 + int(np.argmin(changes))


def weave_fields(first: Plate, second: Plate, order: FieldOrder) -> Plate:
    """Return a frame with the first field of `first` and the second field of `second`, which have the same layout."""

    def weave_planes(planes: Sequence[Pixels], parity: int) -> Pixels:
        return _replace_other_field(planes[0], parity, planes[1][1 - parity :: 2])

    return _combine_plates([first, second], _get_parity(order), weave_planes, interpolates=False)


def is_same_layout(first: Plate, second: Plate) -> bool:
    """Return whether `first` and `second` have the same windows and channels."""
    first_layout, second_layout = (
        [(part.data_window, part.display_window, list(part.channels)) for part in plate.parts]
        for plate in (first, second)
    )
    return first_layout == second_layout


def _combine_plates(
    plates: Sequence[Plate], display_parity: int, combine: _PlaneCombiner, *, interpolates: bool = True
) -> Plate:
    """Return the first of `plates`, with each plane replaced by `combine` of that plane in all of them.

    `display_parity` is the kept field's, relative to the display window. If `combine` `interpolates`, it is not
    applied to data layers, where the kept field's rows are repeated instead.
    """
    result = plates[0]
    data_layers = [layer for layer in classify_layers(result) if layer.treatment not in ("colour", "matte")]
    data_channels = {(layer.part, name) for layer in data_layers for name in layer.channels}
    for part_index, part in enumerate(result.parts):
        parity = (display_parity + part.display_window.y - part.data_window.y) % 2
        channels = dict(part.channels)
        for name in channels if part.data_window.height > 1 else ():
            planes = [plate.parts[part_index].channels[name][:] for plate in plates]
            if not interpolates:
                channels[name] = combine(planes, parity)
            elif (part_index, name) in data_channels:
                channels[name] = _replace_other_field(planes[0], parity, _get_adjacent_rows(planes[0], parity, 1)[0])
            else:
                channels[name] = combine([fill_non_finite(np.asarray(plane, np.float32)) for plane in planes], parity)
        result = result.with_part(part_index, replace(part, channels=channels))
    return result


def _replace_other_field(plane: Pixels, parity: int, rows: Pixels) -> Pixels:
    """Return a copy of `plane` with the field of `parity` kept, and `rows` as the other field."""
    result = plane.copy()
    result[1 - parity :: 2] = rows
    return result


def _get_adjacent_rows(plane: Pixels, parity: int, distance: int) -> tuple[Pixels, Pixels]:
    """Return the rows of the field of `parity` that are `distance` field rows above and below each row of the other."""
    field = plane[parity::2]
    above_indices = np.arange(len(plane[1 - parity :: 2])) - parity
    above, below = (field.take(above_indices + offset, 0, mode="clip") for offset in (1 - distance, distance))
    return above, below


def _interpolate_other_field(plane: Pixels, parity: int) -> Pixels:
    """Interpolate the other field of `plane` from that of `parity`: along diagonal edges, or by a vertical cubic.

    The result never overshoots, so a highlight gets no dark line.
    """
    above, below = _get_adjacent_rows(plane, parity, 1)
    second_above, second_below = _get_adjacent_rows(plane, parity, 2)
    minimum = np.minimum(above, below)
    maximum = np.maximum(above, below)
    weighted_sum = np.clip((9 * (above + below) - second_above - second_below) / np.float32(16), minimum, maximum)
    weight_sum = np.ones_like(weighted_sum)
    vertical_error = _compute_local_error(above, below)
    width = plane.shape[1]
    radius = max(_EDGE_SLOPES)
    above, below = (np.pad(rows, ((0, 0), (radius, radius)), "edge") for rows in (above, below))
    for slope in _EDGE_SLOPES:
        shifted_above = above[:, radius + slope :][:, :width]
        shifted_below = below[:, radius - slope :][:, :width]
        slope_error = _compute_local_error(shifted_above, shifted_below)
        error_ratio = vertical_error / (slope_error + _EDGE_ERROR_FLOOR * vertical_error + _EPSILON)
        weight = np.square(np.maximum(error_ratio - _EDGE_MARGIN, 0))
        weighted_sum += weight * (shifted_above + shifted_below) / 2
        weight_sum += weight
    return np.asarray(np.clip(weighted_sum / weight_sum, minimum, maximum), np.float32)


def _compute_local_error(first: Pixels, second: Pixels) -> Pixels:
    """Return the local mean absolute difference between `first` and `second`."""
    from scipy.ndimage import uniform_filter

    # The filter's running sum can round to just below zero.
    return np.abs(uniform_filter(np.abs(first - second), _EDGE_WINDOW_SHAPE))


def _compute_comb_mask(luma: Pixels) -> Pixels:
    """Return the confidence, from 0 to 1, that each pixel of `luma` is in a comb."""
    from scipy.ndimage import maximum_filter, uniform_filter

    amplitude = maximum_filter(uniform_filter(compute_alternation(luma), _COMB_WINDOW_SHAPE), _COMB_DILATION_SHAPE)
    ramp = (2 * amplitude - _COMB_RAMP_START) / (_COMB_RAMP_END - _COMB_RAMP_START)
    return np.asarray(ramp.clip(0, 1), np.float32)
