"""Resampling filters, as functions of the distance in samples."""

import numpy as np
from numpy.typing import NDArray

Curve = NDArray[np.float64]


def evaluate_lanczos(distance: Curve) -> Curve:
    """Evaluate the three-lobed Lanczos filter, as in a Reformat node."""
    return np.where(np.abs(distance) < 3, np.sinc(distance) * np.sinc(distance / 3), 0.0)


def evaluate_cubic(distance: Curve, b: float = 0.0, c: float = 0.5) -> Curve:
    """Evaluate a Mitchell-Netravali cubic. The default `b` and `c` give Catmull-Rom, the usual "bicubic"."""
    magnitude = np.abs(distance)
    inner = np.polyval([12 - 9 * b - 6 * c, 12 * b + 6 * c - 18, 0, 6 - 2 * b], magnitude)
    outer = np.polyval([-b - 6 * c, 6 * b + 30 * c, -12 * b - 48 * c, 8 * b + 24 * c], magnitude)
    return np.select([magnitude < 1, magnitude < 2], [inner, outer]) / 6


def evaluate_triangle(distance: Curve) -> Curve:
    weights: Curve = np.maximum(1 - np.abs(distance), 0.0)
    return weights


def evaluate_box(distance: Curve) -> Curve:
    return (np.abs(distance) <= 0.5).astype(np.float64)
