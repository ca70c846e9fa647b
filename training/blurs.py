"""Random training kernels: from the kernel space, from just outside it, and a few from far outside it."""

import math

import numpy as np
from scipy.ndimage import gaussian_filter

from acutance.kernels import filters
from acutance.kernels.point_spread import PointSpread, reduce_to_taps
from acutance.kernels.space import BASES, OFFSETS, Taps, convolve_with_gaussians, get_base_taps

# In 2x pixels.
_MAX_SIGMA = 2.5
# The fractions of kernels from just outside the kernel space and from far outside it. Larger fractions make a network
# more robust on unusual blurs, and less accurate on common ones.
_NEAR_OUTLIER_FRACTION = 0.15
_FAR_OUTLIER_FRACTION = 0.07
# The fraction of hard-edged kernels that are not an even disc or a straight streak.
_IRREGULAR_FRACTION = 0.5
# A disc's rim is brighter than its centre by up to this fraction. A streak's ends deviate from the tangent at its
# middle by up to this fraction of its half length.
_MAX_RIM_GAIN = 1.0
_MAX_BEND = 0.3
# In plate pixels: the range of extents for Deblur. All above 8 reduce to about the same taps.
_SPREAD_EXTENTS = (4.0, 24.0)
# The standard deviations of a measured extent, as a fraction, and of a measured angle, in degrees.
_EXTENT_DEVIATION = 0.025
_ANGLE_DEVIATION = 1.5


def draw_taps(rng: np.random.Generator, count: int) -> Taps:
    """Return (count, SIZE, SIZE) taps, most from the kernel space and the rest outliers."""
    bases: list[Taps] = []
    gaussians: list[tuple[float, ...]] = []
    for _ in range(count):
        if rng.random() < _FAR_OUTLIER_FRACTION:
            bases.append(_draw_far_outlier(rng))
            gaussians.append((*rng.uniform(0.1, 0.8, 2), rng.uniform(0, 180)))
            continue
        is_outlier = rng.random() < _NEAR_OUTLIER_FRACTION
        bases.append(_draw_near_outlier(rng) if is_outlier else get_base_taps(BASES[rng.integers(4)]))
        sigmas = rng.uniform(0.1, _MAX_SIGMA if rng.random() < 0.3 else 2.0, 2)
        choice = rng.random()
        # Plates that were only downscaled, and isotropic lens blur, are far more common than uniform sampling gives.
        if choice < 0.26:
            sigmas[:] = 0
            if choice < 0.18:
                bases[-1] = get_base_taps("bicubic")
        elif choice < 0.38:
            sigmas[:] = sigmas.min() if choice < 0.32 else sigmas[0]
        gaussians.append((*sigmas, rng.uniform(0, 180)))
    return convolve_with_gaussians(np.stack(bases), np.array(gaussians))


def draw_lens_taps(rng: np.random.Generator) -> Taps:
    """Return a nearly isotropic blur over a pixel's area, as in a camera. Some have the wide tail of lens glare."""
    profile = filters.evaluate_box(OFFSETS / 2)
    base = get_base_taps(BASES[rng.integers(4)]) if rng.random() < 0.6 else np.outer(profile, profile)
    sigma = rng.uniform(0.2, 2.6 if rng.random() < 0.65 else 1.3)
    core_gaussian = [*(sigma * np.exp(rng.normal(0, 0.1, 2))), rng.uniform(0, 180)]
    glare_sigma = rng.uniform(2, 3.5)
    core, glare = convolve_with_gaussians(
        np.stack([base, base]), np.array([core_gaussian, [glare_sigma, glare_sigma, 0]])
    )
    taps: Taps = core + (glare - core) * (rng.uniform(0, 0.3) if rng.random() < 0.2 else 0)
    return taps


def draw_hard_edged_taps(rng: np.random.Generator) -> Taps:
    """Return a defocus of up to 4 plate pixels' radius, or a streak of up to 10 plate pixels, slightly softened."""
    spread = _draw_spread(rng, rng.uniform(5, 16), rng.uniform(5, 20))
    sigma = rng.uniform(0.2, 0.9)
    taps = _rasterise_irregular(spread, OFFSETS, rng)
    softened: Taps = convolve_with_gaussians(taps[None], np.array([[sigma, sigma, 0]]))[0]
    return softened


def draw_reduced_spread_taps(rng: np.random.Generator) -> tuple[Taps, Taps]:
    """Return the true taps of a defocus or a streak in the plate that Deblur reduces, and the taps that it measures."""
    extent = np.exp(rng.uniform(*np.log(_SPREAD_EXTENTS)))
    spread = _draw_spread(rng, extent, extent)
    softness = rng.uniform(0.3, 0.9)
    half_size = math.ceil(extent / 2) + 4
    weights = gaussian_filter(_rasterise_irregular(spread, np.arange(-half_size, half_size + 1.0), rng), softness)
    measured = spread.scale(rng.normal(1, _EXTENT_DEVIATION))._replace(
        angle=spread.angle + rng.normal(0, _ANGLE_DEVIATION), softness=softness * rng.uniform(0.6, 1.2)
    )
    factors = measured.reduction_factors
    return reduce_to_taps(weights, factors), reduce_to_taps(measured.rasterise(), factors)


def _draw_spread(rng: np.random.Generator, diameter: float, length: float) -> PointSpread:
    """Return a disc of `diameter`, or else a streak of `length` at a random angle."""
    if rng.random() < 0.5:
        return PointSpread(radius=diameter / 2)
    return PointSpread(length=length, angle=rng.uniform(0, 180))


def _rasterise_irregular(spread: PointSpread, offsets: Taps, rng: np.random.Generator) -> Taps:
    """Return the weights of `spread`, not normalised, at `offsets` on each axis.

    As in real plates, some discs have a bright rim, and some streaks bend and are faster at their ends or their middle.
    """
    x, y = _rotate_offsets(offsets, math.radians(spread.angle))
    irregularity = rng.uniform(-0.4, 1) if rng.random() < _IRREGULAR_FRACTION else 0.0
    half_extent = spread.extent / 2
    if spread.radius:
        distance = np.hypot(x, y)
        rim = 1 + _MAX_RIM_GAIN * irregularity * (distance / half_extent) ** 4
        return np.asarray((half_extent + 0.5 - distance).clip(0, 1) * rim)
    squared_position = (x / half_extent) ** 2
    # The mean of the squared position is a third, so the bend leaves the centroid near the centre.
    bend = _MAX_BEND * irregularity * half_extent * (squared_position - 1 / 3)
    weights = (half_extent + 0.5 - np.abs(x)).clip(0, 1) * (1 - np.abs(y - bend) / rng.uniform(1, 1.5)).clip(0)
    return np.asarray(weights * (1 + irregularity * rng.uniform(-0.5, 0.5) * squared_position))


def _rotate_offsets(offsets: Taps, angle: float) -> list[Taps]:
    """Return the x and y of a square grid of `offsets`, on axes that are rotated by `angle` radians."""
    return [offsets * np.cos(axis) + offsets[:, None] * np.sin(axis) for axis in (angle, angle + np.pi / 2)]


def _draw_near_outlier(rng: np.random.Generator) -> Taps:
    """Return a base filter that the kernel space lacks: a box, a triangle, another cubic or a perturbed Gaussian."""
    profiles = (
        filters.evaluate_box(OFFSETS / 2),
        filters.evaluate_triangle(OFFSETS / 2),
        filters.evaluate_cubic(OFFSETS / 2, 1 / 3, 1 / 3),
    )
    choice = rng.integers(5)
    if choice < 3:
        return np.outer(profiles[choice], profiles[choice])
    if choice == 3:
        profile = filters.evaluate_cubic(OFFSETS / rng.uniform(1, 2.6), 0, rng.uniform(0.5, 1))
        return np.outer(profile, profile)
    gaussian = np.exp(-((OFFSETS / rng.uniform(0.7, 1.8)) ** 2) / 2)
    perturbed = np.outer(gaussian, gaussian) * rng.uniform(0.6, 1.4, (len(gaussian), len(gaussian)))
    symmetric: Taps = perturbed + perturbed[::-1, ::-1]
    return symmetric


def _draw_far_outlier(rng: np.random.Generator) -> Taps:
    """Return a motion blur, a defocus or a window function. Unlike a Gaussian, these invert some frequencies."""
    x, y = _rotate_offsets(OFFSETS, rng.uniform(0, np.pi))
    choice = rng.random()
    if choice < 0.6:
        taps = (rng.uniform(2, 5.5) - np.abs(x)).clip(0, 1) * np.exp(-((y / rng.uniform(0.5, 1.1)) ** 2) / 2)
    elif choice < 0.8:
        taps = (rng.uniform(2.8, 4.5) - np.hypot(x, y)).clip(0, 1)
    else:
        profile = (1 - np.abs(OFFSETS / rng.uniform(2, 4)) ** rng.uniform(1.5, 4)).clip(0)
        taps = np.outer(profile, profile)
    return np.asarray(taps)
