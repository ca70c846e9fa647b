"""Letterbox and pillarbox bars. They were added after the blur, so their edge is treated as a frame edge."""

from collections.abc import Sequence

import numpy as np
import torch

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.srgb import decode_srgb, encode_srgb
from acutance.core.arrays.window import Window
from acutance.core.compiled.resample import resample
from acutance.kernels.space import Taps

# The approximate number of pixels sampled along each row or column, which bounds the time.
_SAMPLE_COUNT = 192
# In code values, with the frame's bright level exposed to white: a bar's maximum black level, the tolerance for its
# pixels, and the maximum that noise adds to that tolerance.
_MAX_BLACK_LEVEL = 0.22
_BLACK_TOLERANCE = 0.02
_MAX_NOISE_TOLERANCE = 0.06
# Fractions of a row that match the black level: the minimum for a bar, and the maximum for the image. Rows with
# lettering are in between.
_MIN_BAR_FRACTION = 0.96
_MAX_IMAGE_FRACTION = 0.6
# A row whose mean is at most this fraction of the next row's is partly covered by the bar.
_MAX_PARTIAL_ROW_RATIO = 0.88
# An edge with more partly covered rows than this was blurred with the scene.
_MAX_EDGE_WIDTH = 2
# An edge that has this fraction of its rise between two rows is a bar's, whatever the kernel.
_BAR_STEEPNESS = 0.8
# A kernel's steepness is multiplied by this, so that an edge in the scene is not mistaken for a bar's.
_STEEPNESS_MARGIN = 1.1
# The quantile of a frame's linear values that defines its bright level, so that a few speculars do not.
_BRIGHT_QUANTILE = 0.98
# The tolerance for a bar's noise, in median absolute deviations of its outermost row.
_NOISE_MEDIAN_DEVIATIONS = 5


def find_active_area(colours: Pixels, *, linear: bool, kernels: Sequence[Taps] = ()) -> Window:
    """Return the window of (channels, h, w) `colours` that is inside any bars. `linear` is whether they are linear.

    An edge that is as soft as any of the plate's `kernels` would make it is part of the scene, and not of a bar.
    """
    _, height, width = colours.shape
    min_steepness_y, min_steepness_x = (
        min(_BAR_STEEPNESS, max((_compute_steepness(taps.sum(axis)) for taps in kernels), default=0)) for axis in (1, 0)
    )
    top, bottom = _measure_bars(colours, min_steepness_y, linear=linear)
    left, right = _measure_bars(colours[:, top : height - bottom].transpose(0, 2, 1), min_steepness_x, linear=linear)
    return Window.from_edges(left, top, width - right, height - bottom)


def restore_bars(upscaled: Pixels, planes: Pixels, active_area: Window, factor: int) -> Pixels:
    """Return `upscaled` surrounded by its bars, each of which gets a separate Lanczos resize.

    `planes` are the (channels, h, w) frame with its bars, and `upscaled` is their `active_area` upscaled by `factor`.
    """
    if active_area == Window.from_shape(planes.shape):
        return upscaled
    height, width = planes.shape[1:]
    result = np.empty((len(planes), factor * height, factor * width), np.float32)
    if upscaled.size:
        result[:, *active_area.scale(factor).to_slices()] = upscaled
    else:
        active_area = Window(0, 0, 0, 0)
    bars = (
        Window.from_edges(0, 0, width, active_area.y),
        Window.from_edges(0, active_area.bottom, width, height),
        Window.from_edges(0, active_area.y, active_area.x, active_area.bottom),
        Window.from_edges(active_area.right, active_area.y, width, active_area.bottom),
    )
    for bar in bars:
        for source, target in zip(planes[:, *bar.to_slices()], result[:, *bar.scale(factor).to_slices()], strict=True):
            if source.size:
                rows, columns = ((np.arange(factor * size) + 0.5) / factor - 0.5 for size in source.shape)
                target[:] = resample(source, rows, columns, "lanczos").clip(source.min(), source.max())
    return result


def _compute_steepness(profile: Taps) -> float:
    """Return the maximum fraction of a step's rise between two plate rows, after a kernel with this 1D `profile`."""
    return _STEEPNESS_MARGIN * float((profile[:-1] + profile[1:]).max())


def _measure_bars(colours: Pixels, min_steepness: float, *, linear: bool) -> tuple[int, int]:
    """Return the row counts of the top bar and the bottom bar of (channels, h, w) `colours`."""
    columns = colours[:, :, :: max(1, colours.shape[2] // _SAMPLE_COUNT)]
    stored = torch.from_numpy(np.ascontiguousarray(columns)).nan_to_num(0, 0, 0).clamp(-1e30, 1e30)
    brightness = (stored if linear else decode_srgb(stored.clamp(-1e12, 1e12))).mean(0)
    row_step = max(1, len(brightness) // _SAMPLE_COUNT)
    bright_level = float(np.quantile(brightness[::row_step].numpy(), _BRIGHT_QUANTILE))
    if bright_level <= 0:
        return 0, 0
    code_values = encode_srgb(brightness / bright_level).clamp(-2, 2).numpy()
    half_height = (len(code_values) - 1) // 2
    top = _count_bar_rows(code_values[:half_height], min_steepness)
    bottom = _count_bar_rows(code_values[::-1][:half_height], min_steepness)
    return top, bottom


def _count_bar_rows(code_values: Pixels, min_steepness: float) -> int:
    """Return how many leading rows of (h, w) `code_values` a bar covers, fully or partly."""
    if len(code_values) < _MAX_EDGE_WIDTH + 3:
        return 0
    black_level = np.median(code_values[0])
    if black_level > _MAX_BLACK_LEVEL:
        return 0
    distances = np.abs(code_values - black_level)
    tolerance = _BLACK_TOLERANCE + min(_NOISE_MEDIAN_DEVIATIONS * np.median(distances[0]), _MAX_NOISE_TOLERANCE)
    black_fractions = (distances <= tolerance).mean(1)
    image_rows = np.flatnonzero(black_fractions < _MAX_IMAGE_FRACTION)
    if not image_rows.size:
        return 0
    first_image_row = image_rows[0]
    bar_rows = np.flatnonzero(black_fractions[:first_image_row] >= _MIN_BAR_FRACTION)
    # Compression leaves a few rows of ripple between the bar and the image.
    if not bar_rows.size or first_image_row - bar_rows[-1] > _MAX_EDGE_WIDTH + 1:
        return 0
    levels = distances[first_image_row : first_image_row + _MAX_EDGE_WIDTH + 2].mean(1)
    uncovered_rows = np.flatnonzero(levels[:-1] > _MAX_PARTIAL_ROW_RATIO * levels[1:])
    if not uncovered_rows.size:
        return 0
    row_count = int(first_image_row + uncovered_rows[0])
    rise = code_values[bar_rows[-1] : row_count + 1].mean(1) - black_level
    return row_count if np.abs(np.diff(rise)).max() >= min_steepness * abs(rise[-1]) else 0
