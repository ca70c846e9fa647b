"""Fitting a disc or a streak to a periodogram, from the zeros that they put in a spectrum and that no scene has.

The model is `power = response * scene + noise`. The logarithms of `scene` and `noise` are smooth functions of
frequency, flexible enough to absorb any Gaussian blur, so only the zeros count as evidence. Lengths are in the
periodogram's pixels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, special

from acutance.core.arrays.array_types import Pixels
from acutance.core.blind.estimation.periodogram import PATCH_SIZE, Periodogram
from acutance.kernels.point_spread import PointSpread

_GRID_Y, _GRID_X = np.meshgrid(fft.fftfreq(PATCH_SIZE), fft.rfftfreq(PATCH_SIZE), indexing="ij")
# The window distorts the lowest frequencies, and aliasing the highest.
_IS_FITTED = (np.hypot(_GRID_Y, _GRID_X) > 2.2 / PATCH_SIZE) & (np.hypot(_GRID_Y, _GRID_X) < 0.47)
_FREQUENCY_Y, _FREQUENCY_X = (grid[_IS_FITTED].astype(np.float32) for grid in (_GRID_Y, _GRID_X))
_FREQUENCY = np.hypot(_FREQUENCY_Y, _FREQUENCY_X)
_DIRECTION = np.arctan2(_FREQUENCY_Y, _FREQUENCY_X)
# Low frequencies are few, and have most of the signal.
_WEIGHT = 1 / (_FREQUENCY + 0.05) / (1 / (_FREQUENCY + 0.05)).sum()

_HARMONICS = [function(order * _DIRECTION) for order in (2, 4) for function in (np.cos, np.sin)]
# (terms, frequencies). The last two terms of the scene are the ridges that horizontal and vertical edges make.
_SCENE_BASIS = np.stack(
    [
        np.ones_like(_FREQUENCY),
        np.log(8 * _FREQUENCY),
        16 * _FREQUENCY**2,
        *_HARMONICS,
        *(4 * _FREQUENCY * harmonic for harmonic in _HARMONICS[:2]),
        *(np.exp(-((PATCH_SIZE * frequency) ** 2) / 1.5) for frequency in (_FREQUENCY_X, _FREQUENCY_Y)),
    ]
)
_NOISE_BASIS = np.stack([np.ones_like(_FREQUENCY), 4 * _FREQUENCY - 1])
_TERM_COUNT = len(_SCENE_BASIS)
# A Gaussian prior on each coefficient, as its mean and its weight: a scene's power falls as frequency to the -2.3.
_PRIOR_MEAN = np.array([0, -2.3, *[0] * (_TERM_COUNT - 2), 0, 0], np.float32)
_PRIOR_WEIGHT = np.array([0, 3e-3, 1e-4, *[3e-4] * (_TERM_COUNT - 3), 0, 3e-3], np.float32)

_ITERATION_COUNT = 6
# In natural log units of power: a larger residual is an outlier, such as a periodic texture's peak.
_OUTLIER_RESIDUAL = 0.7
# A real blur's size varies by about this fraction over a region, which fills its higher zeros.
_SIZE_VARIATION = 0.05
# The ratio of successive radii in the coarse search, and the number of cepstral peaks that are tried as streaks.
_RADIUS_RATIO = 1.09
_PEAK_COUNT = 5
# The cepstrum is interpolated by this factor.
_CEPSTRUM_FACTOR = 4
# A shorter streak has too few zeros for a cepstral peak, so it is searched for at every angle.
_SHORT_LENGTHS = (3.2, 4.2)
# The fraction of its size by which a candidate's ends move in each round of refinement.
_REFINEMENT_STEPS = (0.05, 0.025, 0.012)
# One object's shape can put zeros in a few patches. Evidence from this many is halved.
_HALF_EVIDENCE_PATCH_COUNT = 1.5


class SpectralFit(NamedTuple):
    """The best `spread`, and the standard deviation of the `noise` in code values.

    `evidence` is the log of the ratio by which the mean squared residual of log power is lower than without a disc or
    a streak, discounted for a periodogram of few patches.
    """

    spread: PointSpread
    noise: float
    evidence: float


def search_spreads(periodogram: Periodogram, extent_range: tuple[float, float]) -> SpectralFit:
    """Return the best disc or streak whose extent is in `extent_range`."""
    null_fit = _fit_models(_get_log_power(periodogram), [PointSpread()])
    low, high = extent_range
    radii = low / 2 * _RADIUS_RATIO ** np.arange(np.log(high / low) / np.log(_RADIUS_RATIO) + 1)
    spreads = [
        *(PointSpread(radius=float(radius)) for radius in radii),
        *_find_cepstral_peaks(null_fit.residuals[0], extent_range),
        *(PointSpread(0, length, angle) for length in _SHORT_LENGTHS if length >= low for angle in range(0, 180, 20)),
    ]
    return refine_best_spread(periodogram, spreads)


def refine_best_spread(periodogram: Periodogram, spreads: Sequence[PointSpread]) -> SpectralFit:
    """Return the best of `spreads`, with its size and angle refined."""
    log_power = _get_log_power(periodogram)
    best = spreads[int(_fit_models(log_power, spreads).costs.argmin())]
    for step in _REFINEMENT_STEPS:
        turns = (0.0,) if best.radius else (0.0, -step, step)
        spreads = [
            best.scale(1 + change)._replace(angle=float(best.angle + np.degrees(1.5 * turn)) % 180)
            for change in (0, -step, step)
            for turn in turns
        ]
        best = spreads[int(_fit_models(log_power, spreads).costs.argmin())]
    return fit_spread(periodogram, best)


def fit_spread(periodogram: Periodogram, spread: PointSpread) -> SpectralFit:
    """Return how well `spread` explains `periodogram`, with the softness and noise that go with it."""
    fit = _fit_models(_get_log_power(periodogram), [PointSpread(), spread], 2 * _ITERATION_COUNT)
    null_cost, cost = fit.costs.tolist()
    coefficients = fit.coefficients[1].tolist()
    # A Gaussian multiplies power by exp(-(2 pi sigma f)²).
    softness = max(-16 * coefficients[2], 0) ** 0.5 / (2 * np.pi)
    noise = float(np.exp(coefficients[_TERM_COUNT] / 2))
    evidence = float(np.log(null_cost / cost)) / (1 + _HALF_EVIDENCE_PATCH_COUNT / periodogram.patch_count)
    return SpectralFit(spread._replace(softness=softness), noise, evidence)


class _ModelFits(NamedTuple):
    """The (n,) costs, (n, terms) coefficients and (n, frequencies) residuals of n models."""

    costs: Pixels
    coefficients: Pixels
    residuals: Pixels


def _get_log_power(periodogram: Periodogram) -> Pixels:
    return np.log(periodogram.power[_IS_FITTED] + 1e-12)


def _compute_response(spread: PointSpread) -> Pixels:
    """Return the squared response of `spread` at the fitted frequencies, as a Hann window's leakage smooths it."""
    angle = np.float32(np.radians(spread.angle))
    frequency = _FREQUENCY if spread.radius else _FREQUENCY_X * np.cos(angle) + _FREQUENCY_Y * np.sin(angle)
    leakage = np.hypot(1 / PATCH_SIZE, _SIZE_VARIATION * frequency)
    phase = np.abs(np.stack([frequency - leakage, frequency, frequency + leakage])) * (np.pi * spread.extent) + 1e-4
    squared = np.square((2 * special.j1(phase) if spread.radius else np.sin(phase)) / phase)
    return np.asarray((squared[0] + 4 * squared[1] + squared[2]) / 6, np.float32)


def _fit_models(
    log_power: Pixels, spreads: Sequence[PointSpread], iteration_count: int = _ITERATION_COUNT
) -> _ModelFits:
    """Fit the scene and the noise for all `spreads` at once, by iteratively reweighted Gauss-Newton."""
    log_response = np.log(np.stack([_compute_response(spread) for spread in spreads]))
    coefficients = np.tile(_PRIOR_MEAN, (len(spreads), 1))
    is_low = _FREQUENCY < 0.08
    coefficients[:, 0] = (log_power - log_response - _PRIOR_MEAN[1] * _SCENE_BASIS[1])[:, is_low].mean(1)
    coefficients[:, _TERM_COUNT] = np.quantile(log_power, 0.15)

    def evaluate_model() -> tuple[Pixels, Pixels]:
        """Return the residuals, and the fraction of the model's power that is signal."""
        signal = np.exp((coefficients[:, :_TERM_COUNT] @ _SCENE_BASIS + log_response).clip(-40, 40))
        total = signal + np.exp((coefficients[:, _TERM_COUNT:] @ _NOISE_BASIS).clip(-40, 40))
        return log_power - np.log(total), signal / total

    for _ in range(iteration_count):
        residuals, signal_fraction = evaluate_model()
        fraction = signal_fraction.clip(1e-6)[:, None]
        jacobian = np.concatenate([fraction * _SCENE_BASIS, (1 - fraction) * _NOISE_BASIS], 1)
        weighted = jacobian * (_WEIGHT / np.hypot(1, residuals / _OUTLIER_RESIDUAL))[:, None]
        hessian = weighted @ jacobian.mT + np.diag(_PRIOR_WEIGHT + 1e-4)
        gradient = weighted @ residuals[..., None] - (_PRIOR_WEIGHT * (coefficients - _PRIOR_MEAN))[..., None]
        coefficients += np.linalg.solve(hessian, gradient)[..., 0].clip(-2, 2)
    residuals, signal_fraction = evaluate_model()
    losses = 2 * _OUTLIER_RESIDUAL**2 * (np.hypot(1, residuals / _OUTLIER_RESIDUAL) - 1)
    costs = losses @ _WEIGHT + np.square(coefficients - _PRIOR_MEAN) @ _PRIOR_WEIGHT
    return _ModelFits(costs, coefficients, residuals)


def _find_cepstral_peaks(residuals: Pixels, length_range: tuple[float, float]) -> list[PointSpread]:
    """Return the streaks at the deepest minima of the cepstrum of `residuals`. A streak has one at its length."""
    size = _CEPSTRUM_FACTOR * PATCH_SIZE
    spectrum = np.zeros((size, size // 2 + 1), np.float32)
    rows, columns = (np.rint(PATCH_SIZE * frequency).astype(int) for frequency in (_FREQUENCY_Y, _FREQUENCY_X))
    spectrum[rows, columns] = residuals * np.sqrt(_WEIGHT)
    cepstrum = fft.fftshift(fft.irfft2(spectrum))
    lag_y, lag_x = (np.mgrid[:size, :size] - size // 2) / _CEPSTRUM_FACTOR
    length = np.hypot(lag_y, lag_x)
    is_peak = (cepstrum == ndimage.minimum_filter(cepstrum, 5)) & (lag_y >= 0)
    is_peak &= (length >= length_range[0]) & (length <= length_range[1])
    angles = np.degrees(np.arctan2(lag_y[is_peak], lag_x[is_peak]))
    return [
        PointSpread(length=float(length[is_peak][index]), angle=float(angles[index]))
        for index in cepstrum[is_peak].argsort()[:_PEAK_COUNT]
    ]
