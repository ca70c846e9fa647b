"""Fitting a `Kernel` to arbitrary taps."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from acutance.kernels.shape import compute_covariance
from acutance.kernels.space import (
    BASES,
    DEFAULT_RADIUS,
    MAX_SHARPEN,
    MAX_SIGMA,
    OFFSETS,
    Base,
    Kernel,
    Taps,
    get_base_taps,
    sample_gaussians,
)

Doubles = NDArray[np.float64]

# Of Gauss-Newton. It only bounds the time of a search that does not converge.
_MAX_ITERATIONS = 14
# The search ends once no base's error falls by this fraction in an iteration.
_CONVERGENCE_TOLERANCE = 1e-3
# In 2x pixels: the step of the finite differences that give the Jacobian.
_DIFFERENCE_STEP = 1e-3
# The fractions of each Gauss-Newton step that the line search tries.
_STEP_SIZES = np.array([1.0, 0.5, 0.2, 0.05])
# Below about this a sampled Gaussian hardly changes, and a search that starts there cannot leave.
_MIN_INITIAL_SIGMA = 0.4
# The radii that are tried for the unsharp mask, in 2x pixels. A narrow mask's response changes fastest with them.
_RADII = np.r_[12:20, 20:47:2] / 10
# In squared 2x pixels: guesses at the blur that a mask hides. A search from one alone can stall at a wrong radius.
_HIDDEN_VARIANCES = 0.5, 0.25
# A mask must lower the error by this much to be kept: about as much as an error of 1% in the response.
_MIN_SHARPENING_BENEFIT = 0.1
# In 2x pixels. A narrower Gaussian's side taps are below a thousandth, so its sigma is written as zero.
_MIN_SIGMA = 0.26

# Half of the plane of frequencies, in cycles per 2x pixel, and each one's weight in a photograph's spectrum.
_FREQUENCY_Y, _FREQUENCY_X = (axis.ravel() / 20 for axis in np.mgrid[-8:8, 0:9])
_SPECTRUM_WEIGHT = np.sqrt(np.where(_FREQUENCY_X > 0, 2, 1) / (_FREQUENCY_Y**2 + _FREQUENCY_X**2 + 0.02))


def fit_kernel(taps: Taps, base_names: Sequence[Base] = BASES) -> Kernel:
    """Return the kernel, on one of `base_names`, that is nearest to (SIZE, SIZE) `taps`.

    Distance is between frequency responses, weighted by a photograph's spectrum. The kernel has an unsharp mask only if
    none of the plain blurs comes nearly as close.
    """
    plain, plain_error = _search_kernels(taps, base_names, max_sharpen=0)
    if plain_error > _MIN_SHARPENING_BENEFIT:
        fits = (
            _search_kernels(taps, base_names, max_sharpen=MAX_SHARPEN, hidden_variance=variance)
            for variance in _HIDDEN_VARIANCES
        )
        sharpened, sharpened_error = min(fits, key=lambda fit: fit[1])
        if sharpened_error < plain_error - _MIN_SHARPENING_BENEFIT:
            return sharpened
    return plain


def _search_kernels(
    taps: Taps, base_names: Sequence[Base], *, max_sharpen: float, hidden_variance: float = 0.0
) -> tuple[Kernel, float]:
    """Return the best kernel and its error, by Gauss-Newton over the square root of the Gaussian's covariance.

    Every base is searched at once. The response is linear in the unsharp mask's amount, so the best mask up to
    `max_sharpen` is solved for at each candidate.
    """
    bases = np.stack([get_base_taps(base) for base in base_names])
    target, responses = (
        np.reshape(weights, (-1, taps.size)) @ _build_cosine_basis(len(OFFSETS)) * _SPECTRUM_WEIGHT
        for weights in (taps, bases)
    )
    masks = 1 - np.exp(-2 * (np.pi * _RADII[:, None]) ** 2 * (_FREQUENCY_Y**2 + _FREQUENCY_X**2))

    def fit_masks(roots: Doubles) -> tuple[Doubles, Doubles, Doubles]:
        """Return the errors at each frequency, and the masks' amounts and radii, for (bases, candidates, 3) `roots`."""
        gaussians = sample_gaussians(_convert_roots(roots.reshape(-1, 3)))
        blurred = responses[:, None] * (
            gaussians.reshape(*roots.shape[:2], -1) @ _build_cosine_basis(gaussians.shape[-1])
        )
        correlation = (blurred * (target - blurred)) @ masks.T
        norm = blurred**2 @ masks.T**2
        amounts = (correlation / norm).clip(0, max_sharpen)
        best = (amounts * (2 * correlation - amounts * norm)).argmax(-1)
        amount = np.take_along_axis(amounts, best[..., None], -1)
        return blurred * (1 + amount * masks[best]) - target, amount[..., 0], _RADII[best]

    missing_covariance = compute_covariance(taps) - compute_covariance(bases)
    # A mask hides some of the blur, which must then have been wider.
    variances = missing_covariance[:, :2]
    if max_sharpen > 0:
        variances = variances + (hidden_variance - variances.min(1, keepdims=True).clip(max=0))
    roots = np.column_stack(
        [np.sqrt(variances.clip(_MIN_INITIAL_SIGMA**2, 9)), missing_covariance[:, 2].clip(-0.2, 0.2)]
    )
    for _ in range(_MAX_ITERATIONS):
        errors, _, _ = fit_masks(roots[:, None] + np.vstack([np.zeros(3), _DIFFERENCE_STEP * np.eye(3)]))
        jacobian = (errors[:, 1:] - errors[:, :1]) / _DIFFERENCE_STEP
        step = np.linalg.solve(jacobian @ jacobian.mT + 1e-6 * np.eye(3), jacobian @ errors[:, 0, :, None])[..., 0]
        candidates = roots[:, None] - np.append(_STEP_SIZES, 0)[:, None] * step[:, None].clip(-1, 1)
        errors, amounts, radii = fit_masks(candidates)
        costs = np.square(errors).sum(2)
        roots = candidates[np.arange(len(base_names)), costs.argmin(1)]
        if (costs.min(1) >= (1 - _CONVERGENCE_TOLERANCE) * costs[:, -1]).all():
            break
    best = np.unravel_index(costs.argmin(), costs.shape)
    major, minor, angle = _convert_roots(roots)[best[0]].tolist()
    kernel = Kernel(base_names[int(best[0])], (major, minor), angle, float(amounts[best]), float(radii[best]))
    return round_kernel(kernel), float(costs[best])


def round_kernel(kernel: Kernel) -> Kernel:
    """Return `kernel` with the larger sigma first, rounded to a hundredth of a pixel and to a degree."""
    first, second = (round(min(abs(float(sigma)), MAX_SIGMA), 2) for sigma in kernel.sigmas)
    angle = 0 if first == second else kernel.angle + (90 if second > first else 0)
    major, minor = (sigma if sigma > _MIN_SIGMA else 0.0 for sigma in (max(first, second), min(first, second)))
    sigmas = (major, minor if major < 0.5 else min(first, second))
    sharpen = round(kernel.sharpen, 2)
    radius = round(kernel.radius, 2) if sharpen else DEFAULT_RADIUS
    return Kernel(kernel.base, sigmas, float(round(angle) % 180) if major else 0.0, sharpen, radius)


@cache
def _build_cosine_basis(size: int) -> Doubles:
    """Return the (size², frequencies) matrix from flattened, centred, symmetric taps to their response."""
    offset_y, offset_x = (axis.reshape(-1, 1) - (size - 1) / 2 for axis in np.mgrid[:size, :size])
    basis: Doubles = np.cos(2 * np.pi * (offset_y * _FREQUENCY_Y + offset_x * _FREQUENCY_X))
    return basis


def _convert_roots(roots: Doubles) -> Doubles:
    """Return (n, 3) rows of (sigma, sigma, degrees), from the (xx, yy, xy) square `roots` of covariances.

    The search uses the roots because, unlike an angle, they change smoothly through a round blur.
    """
    xx, yy, xy = roots.T
    mean = (xx + yy) / 2
    anisotropy = np.hypot((xx - yy) / 2, xy)
    return np.column_stack([mean + anisotropy, mean - anisotropy, np.arctan2(2 * xy, xx - yy) * 90 / math.pi])
