"""A region's displacement between two frames, which is a hint of its motion blur."""

import math

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.blind.estimation.periodogram import downsample_by_box
from acutance.core.blind.estimation.samples import FrameSample
from acutance.core.blind.temporal.motion import compute_flow

# Flow is computed on frames that are downsampled to at most this many pixels, and need edges of at least this many.
_MAX_PIXEL_COUNT = 150_000
_MIN_SIZE = 32
# The median distance of the flow from its own median, as a fraction of the latter's length. Across a cut it is larger.
_MAX_RELATIVE_DEVIATION = 0.25


def measure_displacement(sample: FrameSample, neighbour: FrameSample, weight: Pixels) -> tuple[float, float] | None:
    """Return the median (x, y) motion in pixels under the (h, w) `weight`, or None if the region has no common one."""
    factor = math.ceil(math.sqrt(weight.size / _MAX_PIXEL_COUNT))
    if sample.lumas.shape != neighbour.lumas.shape or min(weight.shape) < factor * _MIN_SIZE:
        return None
    source, target = (
        (255 * downsample_by_box(frame.lumas[0].numpy(), factor).clip(0, 1)).astype(np.uint8)
        for frame in (sample, neighbour)
    )
    vectors = factor * compute_flow(source, target)[downsample_by_box(weight, factor) > 0.5]
    if not len(vectors):
        return None
    median = np.median(vectors, 0)
    if np.median(np.linalg.norm(vectors - median, axis=1)) > _MAX_RELATIVE_DEVIATION * np.linalg.norm(median):
        return None
    return float(median[0]), float(median[1])
