"""Flat artwork as outlines, which can be rasterised at any size."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.clipart.curves import Complex, convert_to_lines, fit_curves
from acutance.core.clipart.tracing import OUTSIDE, Indices, trace_borders
from acutance.core.compiled.jit import compile_cached

# In pixels of the labels: the fitting tolerance for edges that the network has located, and for bare labels.
_EDGE_TOLERANCE = 0.25
_LABEL_TOLERANCE = 1.2
# The scanlines in an anti-aliased pixel, and the positions of an edge along one. With powers of two the sums are exact,
# and so are flat areas.
_SAMPLES_Y = 16
_SAMPLES_X = 256
# In pixels: the maximum distance between a curve and the lines that approximate it.
_FLATNESS = 0.02


@dataclass(frozen=True)
class Shapes:
    """A planar map of flat colours. Each border is stored once, so neighbouring shapes have no gap or overlap.

    `curves` are the (n, 4) control points of cubic Béziers, as x + iy with y down. Border i is the curves from
    `starts[i]` to `starts[i + 1]`, and `sides[i]` are the indices into `palette` on its left and its right.
    `pixel_size` is the size of one pixel of the source image.
    """

    curves: Complex
    starts: Indices
    sides: Indices
    palette: Pixels
    pixel_size: float = 1.0

    @classmethod
    def from_labels(cls, labels: NDArray[np.integer], palette: Pixels, smooth: Pixels | None = None) -> Self:
        """Fit lines and curves around (h, w) `labels`, along the edges of `smooth`, the same image anti-aliased."""
        borders = trace_borders(labels, palette, smooth)
        return cls(
            *fit_curves(borders, _LABEL_TOLERANCE if smooth is None else _EDGE_TOLERANCE), borders.sides, palette
        )

    @classmethod
    def from_square_pixels(cls, labels: NDArray[np.integer], palette: Pixels) -> Self:
        """Trace the outlines of (h, w) `labels` as square pixels."""
        borders = trace_borders(labels, palette, follow_corners=True)
        return cls(*convert_to_lines(borders), borders.sides, palette)

    def transform(self, scale_x: float, scale_y: float, offset_x: float = 0, offset_y: float = 0) -> Self:
        """Return the shapes scaled by `scale_x` and `scale_y`, and then translated by `offset_x` and `offset_y`."""
        curves = self.curves.real * scale_x + offset_x + 1j * (self.curves.imag * scale_y + offset_y)
        return replace(self, curves=curves, pixel_size=self.pixel_size * min(scale_x, scale_y))

    def rasterise(self, height: int, width: int, *, antialias: bool) -> Pixels:
        """Return a (channels, height, width) image, sampled by area or at pixel centres. It is 0 outside the shapes."""
        samples_y = _SAMPLES_Y if antialias else 1
        sides = self.sides.repeat(np.diff(self.starts), 0)
        scanlines, positions, curve_indices = _find_crossings(
            self.transform(1, samples_y).curves, height * samples_y, _FLATNESS * samples_y
        )
        order = np.lexsort((positions, scanlines))
        crossing_sides = sides[np.maximum(curve_indices, ~curve_indices)[order]]
        # The second column is the colour that a scanline enters, which for a downward curve is the one on its left.
        transitions = np.where(curve_indices[order, None] >= 0, crossing_sides[:, ::-1], crossing_sides)
        samples_x = _SAMPLES_X if antialias else 1
        positions = np.round(positions[order].clip(0, width) * samples_x) / samples_x
        colours = np.vstack([self.palette, np.zeros_like(self.palette[OUTSIDE])]).astype(np.float64)
        return _fill_scanlines(scanlines[order], positions, transitions, colours, height, width, samples_y)


@compile_cached()
def _find_crossings(
    curves: Complex, scanline_count: int, flatness: float
) -> tuple[Indices, NDArray[np.float64], Indices]:
    """Return where `curves` cross scanline centres: the scanline, x, and the curve's index, inverted if it runs up."""
    scanlines = [0][:0]
    positions = [0.0][:0]
    indices = [0][:0]
    for index in range(len(curves)):
        a, b, c, d = curves[index, 0], curves[index, 1], curves[index, 2], curves[index, 3]
        deviation = 0.0 if a == b and c == d else max(abs(a - 2 * b + c), abs(b - 2 * c + d))
        count = int(np.sqrt(deviation / flatness)) + 1
        previous = a
        for step in range(1, count + 1):
            t, s = step / count, 1 - step / count
            point = d if step == count else s * s * (s * a + 3 * t * b) + t * t * (3 * s * c + t * d)
            top, bottom = min(previous.imag, point.imag), max(previous.imag, point.imag)
            for scanline in range(max(int(np.ceil(top - 0.5)), 0), min(int(np.ceil(bottom - 0.5)), scanline_count)):
                scanlines.append(scanline)
                positions.append(
                    previous.real
                    + (point.real - previous.real) * (scanline + 0.5 - previous.imag) / (point.imag - previous.imag)
                )
                indices.append(index if point.imag > previous.imag else ~index)
            previous = point
    return np.array(scanlines), np.array(positions), np.array(indices)


@compile_cached()
def _fill_scanlines(  # noqa: PLR0917
    scanlines: Indices,
    positions: NDArray[np.float64],
    transitions: Indices,
    colours: NDArray[np.float64],
    height: int,
    width: int,
    samples_y: int,
) -> Pixels:
    """Fill an image from crossings sorted by scanline and position. Each leaves one colour and enters another."""
    image = np.zeros((colours.shape[1], height, width), np.float32)
    deltas = np.zeros((colours.shape[1], width + 2))
    # The scanline's winding number for each colour. It is -1 where the sides of a thin shape cross.
    winding_numbers = np.zeros(len(colours), np.int64)
    current_colour = OUTSIDE
    winding_numbers[OUTSIDE] = 1
    for index in range(len(scanlines)):
        winding_numbers[transitions[index, 0]] -= 1
        winding_numbers[transitions[index, 1]] += 1
        next_colour = transitions[index, 1] if winding_numbers[transitions[index, 1]] > 0 else current_colour
        if winding_numbers[next_colour] <= 0:
            next_colour = winding_numbers.argmax()
        column = int(positions[index])
        for channel in range(colours.shape[1]):
            delta = (colours[next_colour, channel] - colours[current_colour, channel]) / samples_y
            deltas[channel, column] += delta * (column + 1 - positions[index])
            deltas[channel, column + 1] += delta * (positions[index] - column)
        current_colour = next_colour
        if index + 1 == len(scanlines) or scanlines[index + 1] // samples_y != scanlines[index] // samples_y:
            for channel in range(colours.shape[1]):
                total = 0.0
                for column in range(width):
                    total += deltas[channel, column]
                    image[channel, scanlines[index] // samples_y, column] = total
            deltas[:] = 0
    return image
