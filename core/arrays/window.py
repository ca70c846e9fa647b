"""Rectangles of pixels, and their mapping when a plate is resized."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray


class Window(NamedTuple):
    """A rectangle of pixels, by its top left pixel and its size. y runs downwards, as in image files."""

    x: int
    y: int
    width: int
    height: int

    @property
    def right(self) -> int:
        return self.x + self.width

    @property
    def bottom(self) -> int:
        return self.y + self.height

    @property
    def is_empty(self) -> bool:
        return self.width <= 0 or self.height <= 0

    @classmethod
    def from_edges(cls, left: int, top: int, right: int, bottom: int) -> Self:
        return cls(left, top, max(right - left, 0), max(bottom - top, 0))

    @classmethod
    def from_shape(cls, shape: Sequence[int]) -> Self:
        """Return the window at the origin that covers an array of `shape`, (..., height, width)."""
        return cls(0, 0, shape[-1], shape[-2])

    def translate(self, offset_x: int, offset_y: int) -> Window:
        return Window(self.x + offset_x, self.y + offset_y, self.width, self.height)

    def intersect(self, other: Window) -> Window:
        bottom_right = min(self.right, other.right), min(self.bottom, other.bottom)
        return Window.from_edges(max(self.x, other.x), max(self.y, other.y), *bottom_right)

    def merge(self, other: Window) -> Window:
        bottom_right = max(self.right, other.right), max(self.bottom, other.bottom)
        return Window.from_edges(min(self.x, other.x), min(self.y, other.y), *bottom_right)

    def expand(self, margin: int) -> Window:
        return Window(self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin)

    def scale(self, factor: int) -> Window:
        return Window(*(factor * value for value in self))

    def to_slices(self, within: Window | None = None) -> tuple[slice, slice]:
        """Return this window's rows and columns in an array that covers `within`, or that starts at the origin."""
        window = self.translate(-within.x, -within.y) if within else self
        return slice(window.y, window.bottom), slice(window.x, window.right)


def reframe(pixels: NDArray[Any], source: Window, target: Window) -> NDArray[Any]:
    """Crop or zero-pad `pixels`, which cover the window `source`, to cover `target`."""
    intersection = source.intersect(target)
    if intersection == target:
        return pixels[target.to_slices(source)]
    result = np.zeros((target.height, target.width, *pixels.shape[2:]), pixels.dtype)
    if not intersection.is_empty:
        result[intersection.to_slices(target)] = pixels[intersection.to_slices(source)]
    return result


@dataclass(frozen=True)
class Placement:
    """Maps `source` onto `target`, edge to edge, and everything outside it in proportion."""

    source: Window
    target: Window

    @classmethod
    def from_scale(cls, display: Window, scale: float) -> Self:
        x, y, width, height = (math.floor(value * scale + 0.5) for value in display)
        return cls(display, Window(x, y, max(width, 1), max(height, 1)))

    @classmethod
    def from_format(cls, display: Window, width: int | None, height: int | None, pixel_aspect: float = 1) -> Self:
        """Return the placement that scales `display` to fit a format of square pixels, centred.

        A `width` or `height` of None has no limit.
        """
        displayed_size = display.width * pixel_aspect, display.height
        scale = min(limit / size for limit, size in zip((width, height), displayed_size, strict=True) if limit)
        fitted_width, fitted_height = (max(1, math.floor(size * scale + 0.5)) for size in displayed_size)
        return cls(
            display,
            Window(
                ((width or fitted_width) - fitted_width) // 2,
                ((height or fitted_height) - fitted_height) // 2,
                fitted_width,
                fitted_height,
            ),
        )

    @property
    def scales(self) -> tuple[Fraction, Fraction]:
        """The factors in x and y. They are exact, so that rounding never adds a pixel at an integer scale."""
        return Fraction(self.target.width, self.source.width), Fraction(self.target.height, self.source.height)

    def scale_source(self, factor: int) -> Self:
        """Return the placement that remains once the source has been upscaled by `factor`."""
        return type(self)(self.source.scale(factor), self.target)

    def map_window(self, window: Window) -> Window:
        """Return the smallest window that covers the mapped `window`."""
        scale_x, scale_y = self.scales
        left, right = (self.target.x + (x - self.source.x) * scale_x for x in (window.x, window.right))
        top, bottom = (self.target.y + (y - self.source.y) * scale_y for y in (window.y, window.bottom))
        return Window.from_edges(math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom))

    def compute_positions(self, source: Window, target: Window) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return the centres of `target`'s rows and columns, as fractional indices into an array over `source`."""
        scale_x, scale_y = map(float, self.scales)
        rows = (np.arange(target.y, target.bottom) + 0.5 - self.target.y) / scale_y + self.source.y - source.y - 0.5
        columns = (np.arange(target.x, target.right) + 0.5 - self.target.x) / scale_x + self.source.x - source.x - 0.5
        return rows, columns
