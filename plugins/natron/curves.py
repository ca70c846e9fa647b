"""Conversion of controls that Natron has sampled on every frame to a graph's keyframes."""

import math
from collections.abc import Mapping
from itertools import pairwise

# Smaller departures from a straight line are rounding errors.
_LINEARITY_TOLERANCE = 1e-9


def reduce_to_keyframes(values_by_frame: Mapping[int, float]) -> dict[int, float]:
    """Return the items of `values_by_frame`, which are in order, that linear interpolation needs for the others."""
    frames = list(values_by_frame)
    keyframes = {frames[0]: values_by_frame[frames[0]]}
    previous_frame = frames[0]
    for frame, next_frame in pairwise(frames[1:]):
        value = values_by_frame[frame]
        slope = (value - keyframes[previous_frame]) / (frame - previous_frame)
        predicted = value + slope * (next_frame - frame)
        if not math.isclose(predicted, values_by_frame[next_frame], abs_tol=_LINEARITY_TOLERANCE):
            keyframes[frame] = value
            previous_frame = frame
    return keyframes | {frames[-1]: values_by_frame[frames[-1]]}
