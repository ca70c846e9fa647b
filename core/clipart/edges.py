"""Decomposing anti-aliased edges into their flat colours, so that a change of those colours reaches the edges."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.clipart.limits import MAX_COLOURS
from acutance.core.clipart.matching import (
    compute_pair_distance,
    count_colours,
    find_nearest_colours,
    project_onto_segment,
)
from acutance.core.compiled.jit import compile_cached

# In RGBA: a pixel within this distance of a mix of flat colours is their blend. It allows for 8-bit rounding.
_MAX_BLEND_DISTANCE = 0.01
# In pixels: the maximum distance in x and in y from a blend to its flat colours.
_SEARCH_RADIUS = 2
# The number of pixels that a thin line's colour must have.
_MIN_LINE_PIXELS = 3
# The (row, column) offsets within that radius, nearest first.
_OFFSETS = np.array(
    sorted(np.argwhere(np.ones((2 * _SEARCH_RADIUS + 1,) * 2)) - _SEARCH_RADIUS, key=lambda offset: offset @ offset)
)


@dataclass(frozen=True)
class EdgeBlends:
    """The pixels of an image that mix two or three flat colours. All indices are flat, in row-major order.

    Pixel `pixels[i]` is the sum of the pixels `sources[i]`, the nearest of each colour, times `weights[i]`. Both of
    those are (n, 3).
    """

    pixels: NDArray[np.intp]
    sources: NDArray[np.intp]
    weights: Pixels

    @classmethod
    def from_image(cls, image: Pixels) -> Self:
        """Find the blends in the (h, w, 4) `image`.

        A flat colour fills a 2x2 square anywhere, or is that of a thin line: it recurs, and mixes no neighbours.
        """
        is_uniform = image[1:, 1:] == image[:-1, :-1]
        is_uniform &= (image[1:, :-1] == image[:-1, 1:]) & (image[1:, 1:] == image[1:, :-1])
        solid_colours = count_colours(image[1:, 1:][is_uniform.all(2)])[0][:MAX_COLOURS]
        if not len(solid_colours):
            return cls(np.zeros(0, np.intp), np.zeros((0, 3), np.intp), np.zeros((0, 3), np.float32))
        colours = np.ascontiguousarray(image).reshape(-1, 4)
        is_solid = find_nearest_colours(image, solid_colours)[1] == 0
        pixels = np.flatnonzero(~is_solid)
        sources, weights = _decompose_pixels(colours, is_solid, pixels)
        is_unexplained = ~weights.any(1)
        unexplained = pixels[is_unexplained]
        is_solid.flat[unexplained] = _find_line_pixels(colours, image.shape[1], unexplained)
        is_unexplained &= ~is_solid.flat[pixels]
        sources[is_unexplained], weights[is_unexplained] = _decompose_pixels(colours, is_solid, pixels[is_unexplained])
        is_blend = weights.any(1)
        return cls(pixels[is_blend], sources[is_blend], weights[is_blend])

    def propagate_change(self, before: Pixels, after: Pixels) -> Pixels:
        """Return `after`, which is the (h, w, 4) image `before` with flat colours changed, with the blends changed."""
        flat_before = before.reshape(-1, 4)
        result = after.reshape(-1, 4).copy()
        changes = np.einsum("ns,nsc->nc", self.weights, result[self.sources] - flat_before[self.sources])
        result[self.pixels] = flat_before[self.pixels] + changes
        return result.reshape(after.shape)

    def remove_antialiasing(self, image: Pixels) -> Pixels:
        """Return the (h, w, 4) `image` with each blend replaced by the flat colour that has the largest weight."""
        result = image.reshape(-1, 4).copy()
        result[self.pixels] = result[self.sources[np.arange(len(self.pixels)), self.weights.argmax(1)]]
        return result.reshape(image.shape)


def _find_line_pixels(colours: Pixels, width: int, pixels: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Return which of `pixels`, in the (h * `width`, 4) `colours`, have the colour of a thin line."""
    extremes, counts = count_colours(colours[pixels[_find_extremes(colours, width, pixels)]])
    line_colours = extremes[counts >= _MIN_LINE_PIXELS][:MAX_COLOURS]
    if not len(line_colours):
        return np.zeros(len(pixels), bool)
    is_line: NDArray[np.bool_] = find_nearest_colours(colours[pixels], line_colours)[1] == 0
    return is_line


@compile_cached()
def _find_extremes(colours: Pixels, width: int, pixels: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Return which of `pixels`, in the (h * `width`, 4) `colours`, are no mix of two other colours next to them."""
    is_extreme = np.empty(len(pixels), np.bool_)
    neighbours = np.empty(8, np.intp)
    sources = np.empty(3, np.intp)
    weights = np.empty(3, np.float32)
    for index, pixel in enumerate(pixels):
        count = 0
        for offset in _OFFSETS[1:9]:
            neighbour = pixel + offset[0] * width + offset[1]
            is_inside = 0 <= neighbour < len(colours) and 0 <= pixel % width + offset[1] < width
            if is_inside and compute_pair_distance(colours[pixel], colours[neighbour]) > _MAX_BLEND_DISTANCE:
                neighbours[count] = neighbour
                count += 1
        is_extreme[index] = count > 0 and not _fit_pair(colours, pixel, neighbours[:count], sources, weights)
    return is_extreme


@compile_cached()
def _decompose_pixels(
    colours: Pixels, is_solid: NDArray[np.bool_], pixels: NDArray[np.intp]
) -> tuple[NDArray[np.intp], Pixels]:
    """Return the sources and weights of `pixels` in the (h * w, 4) `colours`. A pixel that is no blend has zeros."""
    height, width = is_solid.shape
    sources = np.zeros((len(pixels), 3), np.intp)
    weights = np.zeros((len(pixels), 3), np.float32)
    neighbours = np.empty(len(_OFFSETS), np.intp)
    for index, pixel in enumerate(pixels):
        count = 0
        for offset in _OFFSETS:
            row = pixel // width + offset[0]
            column = pixel % width + offset[1]
            is_new = 0 <= row < height and 0 <= column < width and is_solid[row, column]
            for other in neighbours[:count]:
                is_new = is_new and compute_pair_distance(colours[other], colours[row * width + column]) > 0
            if is_new:
                neighbours[count] = row * width + column
                count += 1
        if not _fit_pair(colours, pixel, neighbours[:count], sources[index], weights[index]):
            _fit_triple(colours, pixel, neighbours[:count], sources[index], weights[index])
    return sources, weights


@compile_cached()
def _fit_pair(
    colours: Pixels, pixel: int, neighbours: NDArray[np.intp], sources: NDArray[np.intp], weights: Pixels
) -> bool:
    """Set `sources` and `weights` to the two `neighbours` whose mix is nearest to `pixel`. Return whether any fit."""
    min_distance = _MAX_BLEND_DISTANCE
    for index, first in enumerate(neighbours):
        for second in neighbours[:index]:
            along, off_line = project_onto_segment(colours[pixel], colours[first], colours[second])
            if off_line < min_distance:
                min_distance = off_line
                sources[0], sources[1] = first, second
                weights[1] = along / (compute_pair_distance(colours[first], colours[second]) + 1e-12)
                weights[0] = 1 - weights[1]
    return min_distance < _MAX_BLEND_DISTANCE


@compile_cached()
def _fit_triple(
    colours: Pixels, pixel: int, neighbours: NDArray[np.intp], sources: NDArray[np.intp], weights: Pixels
) -> None:
    """Set `sources` and `weights` to the nearest three `neighbours` that mix to `pixel`, as at a junction, if any."""
    for third_index, third in enumerate(neighbours):
        for second_index, second in enumerate(neighbours[:third_index]):
            for first in neighbours[:second_index]:
                # The normal equations of `target` = s * `axis_s` + t * `axis_t`.
                ss = st = tt = s_target = t_target = squared_length = 0.0
                for channel in range(4):
                    axis_s = float(colours[second, channel] - colours[first, channel])
                    axis_t = float(colours[third, channel] - colours[first, channel])
                    target = float(colours[pixel, channel] - colours[first, channel])
                    ss += axis_s * axis_s
                    st += axis_s * axis_t
                    tt += axis_t * axis_t
                    s_target += axis_s * target
                    t_target += axis_t * target
                    squared_length += target * target
                determinant = ss * tt - st * st + 1e-12
                s = (tt * s_target - st * t_target) / determinant
                t = (ss * t_target - st * s_target) / determinant
                squared_error = squared_length - s * s_target - t * t_target
                if min(s, t, 1 - s - t) >= 0 and squared_error < _MAX_BLEND_DISTANCE**2:
                    sources[0], sources[1], sources[2] = first, second, third
                    weights[0], weights[1], weights[2] = 1 - s - t, s, t
                    return
