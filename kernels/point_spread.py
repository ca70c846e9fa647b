"""Defocus and motion blur. They are too wide for a kernel's taps, so they have weights of their own, at plate size."""

import math
from typing import NamedTuple

import numpy as np

from acutance.kernels.filters import evaluate_triangle
from acutance.kernels.space import NEUTRAL, OFFSETS, Kernel, Taps

# In plate pixels.
MAX_DEFOCUS_RADIUS = 16.0
MAX_STREAK_LENGTH = 40.0
# In reduced pixels: the widest blur that the generator is given. Its short filters ring on wider ones.
_MAX_REDUCED_EXTENT = 4.0
# The minimum factor of the reduction, and the maximum ratio between its factors in x and y.
_MIN_REDUCTION = 2.0
_MAX_ANISOTROPY = 2.0


class PointSpread(NamedTuple):
    """A disc of `radius`, or else a straight streak of `length`, convolved with a Gaussian whose sigma is `softness`.

    All three are in plate pixels. `angle` is the streak's direction, in degrees clockwise from the x axis.
    """

    radius: float = 0.0
    length: float = 0.0
    angle: float = 0.0
    softness: float = 0.0

    @classmethod
    def from_kernel(cls, kernel: Kernel) -> PointSpread | None:
        """Return the defocus or the motion blur of `kernel`, or None if it has neither."""
        if kernel.defocus:
            return cls(radius=kernel.defocus)
        return cls(length=kernel.motion[0], angle=kernel.motion[1]) if kernel.motion else None

    def to_kernel(self) -> Kernel:
        """Return the neutral kernel with this disc or streak, rounded to a tenth of a pixel and to a degree."""
        if self.radius:
            return NEUTRAL._replace(defocus=min(round(self.radius, 1), MAX_DEFOCUS_RADIUS))
        return NEUTRAL._replace(motion=(min(round(self.length, 1), MAX_STREAK_LENGTH), round(self.angle) % 180))

    @property
    def extent(self) -> float:
        """The disc's diameter or the streak's length."""
        return 2 * self.radius or self.length

    @property
    def size(self) -> tuple[float, float]:
        """The height and width of the disc or the streak."""
        if self.radius:
            return self.extent, self.extent
        angle = math.radians(self.angle)
        return self.length * abs(math.sin(angle)), self.length * abs(math.cos(angle))

    @property
    def reduction_factors(self) -> tuple[float, float]:
        """The factors, (y, x), by which a plate is reduced so that this blur fits in a kernel's taps."""
        factors = np.maximum(np.divide(self.size, _MAX_REDUCED_EXTENT), _MIN_REDUCTION)
        factor_y, factor_x = factors.clip(factors.max() / _MAX_ANISOTROPY).tolist()
        return factor_y, factor_x

    def scale(self, factor: float) -> PointSpread:
        """Return the blur in an image that has been resized by `factor`."""
        return PointSpread(self.radius * factor, self.length * factor, self.angle, self.softness * factor)

    def rasterise(self) -> Taps:
        """Return square, odd-sized, non-negative weights on the plate's grid, which sum to one."""
        half_size = math.ceil(self.extent / 2 + 0.5 + 2 * self.softness)
        offsets = np.arange(-half_size, half_size + 1.0)
        y, x = offsets[:, None], offsets
        if self.radius:
            weights = (self.radius + 0.5 - np.hypot(x, y)).clip(0, 1)
        else:
            cosine, sine = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
            along = (self.length / 2 + 0.5 - np.abs(x * cosine + y * sine)).clip(0, 1)
            weights = along * (1 - np.abs(y * cosine - x * sine)).clip(0)
        if self.softness:
            gaussian = np.exp(-(((y - x) / self.softness) ** 2) / 2)
            weights = gaussian @ weights @ gaussian
        normalised: Taps = weights / weights.sum()
        return normalised

    def describe(self) -> str:
        """Return a phrase such as "a defocus of radius 2.5 pixels"."""
        if self.radius:
            return f"a defocus of radius {self.radius:.1f} pixels"
        return f"a motion blur of {self.length:.1f} pixels at {round(self.angle) % 180} degrees"


def reduce_to_taps(weights: Taps, factors: tuple[float, float]) -> Taps:
    """Return the (SIZE, SIZE) taps of odd-sized `weights` and then a triangle filter that reduces by `factors`."""
    offsets = np.arange(len(weights)) - len(weights) // 2
    rows, columns = (evaluate_triangle(OFFSETS[:, None] / 2 - offsets / factor) for factor in factors)
    taps: Taps = rows @ weights @ columns.T
    normalised: Taps = taps / taps.sum()
    return normalised
