"""Screens, which convert tone to dots. Ink values are from 0, bare paper, to 1, solid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.tiles import split_into_bands
from acutance.core.arrays.window import Window

# True where there is ink.
BinaryPlate = NDArray[np.bool_]
DotShape = Literal["euclidean", "round", "square", "line"]
SHAPES: tuple[DotShape, ...] = get_args(DotShape)
# Cyan, magenta, yellow and black.
STANDARD_ANGLES = (15.0, 75.0, 0.0, 45.0)
# The number of steps in the table from a spot function's value to its threshold.
_LEVEL_COUNT = 2048
# Rows that are screened at a time, which bounds the memory that their thresholds need.
_BAND_HEIGHT = 64
# No threshold is nearer than this to 0 or 1, so that paper and solids never get a stray dot.
_THRESHOLD_MARGIN = 0.002


@dataclass(frozen=True)
class HalftoneScreen:
    """A regular grid of halftone dots.

    `period` is in pixels and `angle` in degrees clockwise. `phase` is the offset of pixel (0, 0) from the centre of a
    dot, in periods along the angle and perpendicular to it.
    """

    period: float
    angle: float
    phase: tuple[float, float] = (0.0, 0.0)
    shape: DotShape = "euclidean"

    def to_screen_coordinates(self, x: NDArray[Any], y: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return pixel positions `x` and `y` as (u, v): periods along the screen's angle, and perpendicular to it."""
        cos, sin = math.cos(math.radians(self.angle)) / self.period, math.sin(math.radians(self.angle)) / self.period
        return cos * x + (sin * y + self.phase[0]), (cos * y + self.phase[1]) - sin * x

    def move_origin(self, x: int, y: int) -> HalftoneScreen:
        """Return the same screen in coordinates whose origin is pixel (`x`, `y`)."""
        u, v = self.to_screen_coordinates(np.array(x), np.array(y))
        return replace(self, phase=(float(u), float(v)))

    def compute_thresholds(self, x: NDArray[Any], y: NDArray[Any]) -> Pixels:
        """Return the tone above which each (`x`, `y`) is inked. They are uniform, so coverage equals tone."""
        u, v = ((cycles - np.rint(cycles)).astype(np.float32) for cycles in self.to_screen_coordinates(x, y))
        position = _evaluate_spot_function(self.shape, u, v) * np.float32(_LEVEL_COUNT)
        index = position.astype(np.int32)
        table, slopes = _build_threshold_table(self.shape)
        thresholds: Pixels = table.take(index) + slopes.take(index) * (position - index.astype(np.float32))
        return thresholds

    def render_thresholds(self, window: Window) -> Pixels:
        """Return the (height, width) thresholds of the pixels in `window`."""
        return self.compute_thresholds(np.arange(window.x, window.right), np.arange(window.y, window.bottom)[:, None])

    def describe(self, dots_per_inch: float | None) -> str:
        ruling = f"{dots_per_inch / self.period:.1f} lines per inch, " if dots_per_inch else ""
        angle = round(self.angle, 2) % (180 if self.shape == "line" else 90)
        return f"{self.shape} screen at {angle:g} degrees, {ruling}period {self.period:.4f} pixels"


def _evaluate_spot_function(shape: DotShape, u: Pixels, v: Pixels) -> Pixels:
    """Return the spot function of `shape` at (`u`, `v`): 0 at a dot's centre, and 1 at the last point it covers."""
    spot: Pixels
    if shape == "euclidean":
        spot = 0.5 - (np.cos(math.tau * u) + np.cos(math.tau * v)) / 4
    elif shape == "round":
        spot = 2 * (u**2 + v**2)
    else:
        spot = 2 * (np.abs(u) if shape == "line" else np.maximum(np.abs(u), np.abs(v)))
    return spot


@cache
def _build_threshold_table(shape: DotShape) -> tuple[Pixels, Pixels]:
    """Return the fraction of a cell that is below each level of `shape`'s spot function, and that table's slopes."""
    u, v = np.random.default_rng(0).random((2, 2**19), np.float32) - 0.5
    cumulative_fraction = np.append(
        0, np.histogram(_evaluate_spot_function(shape, u, v), _LEVEL_COUNT, (0, 1))[0].cumsum()
    ) / len(u)
    table = (_THRESHOLD_MARGIN + (1 - 2 * _THRESHOLD_MARGIN) * cumulative_fraction).astype(np.float32)
    return table, np.diff(table, append=table[-1])


def separate_inks(rgb: Pixels, black_exponent: float = 2.0) -> Pixels:
    """Return (4, h, w) inks from display-encoded (3, h, w) `rgb`. A lower `black_exponent` uses more black ink."""
    rgb = rgb.clip(0, 1)
    key = (1 - rgb.max(0, keepdims=True)) ** black_exponent
    return np.concatenate([(1 - rgb / np.maximum(1 - key, 1e-6)).clip(0, 1), key])


def apply_screens(
    inks: Pixels, screens: Sequence[HalftoneScreen | None], *, top: int = 0, left: int = 0, out: Pixels | None = None
) -> Pixels:
    """Return binary plates from the (inks, h, w) tones `inks`, whose first pixel is (`left`, `top`).

    An ink whose entry in `screens` is None gets error diffusion.
    """
    _, height, width = inks.shape
    plates = np.empty(inks.shape, np.float32) if out is None else out
    for plate, tone, screen in zip(plates, inks, screens, strict=True):
        if screen is None:
            from acutance.core.halftone.diffusion import diffuse_error

            diffuse_error(np.ascontiguousarray(tone, np.float32), np.zeros((2, width + 2), np.float32), plate)
            continue
        for rows in split_into_bands(height, _BAND_HEIGHT):
            window = Window(left, top + rows.start, width, rows.stop - rows.start)
            plate[rows] = tone[rows] > screen.render_thresholds(window)
    return plates
