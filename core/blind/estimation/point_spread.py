"""Measuring one frame's defocus or motion blur, and the confidence that it has any."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.blind.estimation.periodogram import PATCH_SIZE, Periodogram, compute_periodogram, downsample_by_box
from acutance.core.blind.estimation.samples import FrameSample
from acutance.core.blind.estimation.spectral_fit import SpectralFit, fit_spread, refine_best_spread, search_spreads
from acutance.kernels.point_spread import MAX_DEFOCUS_RADIUS, MAX_STREAK_LENGTH, PointSpread

# By downsampling factor: the extents that are searched for, in downsampled pixels.
_EXTENT_RANGES = {1: (3.0, 18.0), 2: (4.5, 21.0)}
# Over this range of evidence the confidence rises from 0 to 1.
_EVIDENCE_RANGE = (0.15, 0.27)
# In code values. A blur leaves only noise at its zeros, and a sharp texture's spectrum has shallower minima. Over this
# range of the fitted noise, the evidence falls to zero.
_NOISE_RANGE = (4.5 / 255, 8 / 255)
# A lens blurs in light, so the curve must have this multiple of the evidence to be selected.
_MIN_CURVE_RATIO = 1.1
# A streak that agrees with the shot's motion is one of far fewer hypotheses, so its evidence is multiplied by this.
_MOTION_EVIDENCE_GAIN = 2.0
# The streaks along a displacement between frames that are tried, as fractions of it: shutters of 72 to 400 degrees.
_SHUTTER_RANGE = (0.2, 1.1)
_SHUTTER_COUNT = 24
# In sRGB code values: a pixel above this fraction of white, or of a lower maximum, is clipped or a specular.
_CLIPPED_FRACTION = 0.98
# In plate pixels: the limit of the Gaussian softening, and the part of it that a scene and a rasterised blur have.
_MAX_SOFTNESS = 1.0
_SCENE_SOFTNESS = 0.5

# In plate pixels: x, then y.
Displacement = tuple[float, float]


class SpreadEstimate(NamedTuple):
    """A region's blur, and the `confidence` in it, from 0 for a sharp region to 1.

    `noise` is a standard deviation in the code values of the sample. `in_light` is whether the blur acted in light.
    """

    spread: PointSpread
    confidence: float
    noise: float
    in_light: bool


class _ScaledFit(NamedTuple):
    """A `fit` to the plate downsampled by `factor`, whose evidence is multiplied by `gain`."""

    fit: SpectralFit
    factor: int
    gain: float = 1.0


@dataclass(frozen=True)
class SpreadEstimator:
    """Measures the part of `sample` under the (h, w) `weight`. `in_light` is the blur's domain, or None to find it."""

    sample: FrameSample
    weight: Pixels
    in_light: bool | None = None

    def estimate(self, get_displacements: Callable[[], Sequence[Displacement]] = tuple) -> SpreadEstimate | None:
        """Return the most probable blur, or None if the region is too small or too flat to measure.

        `get_displacements` returns the region's motion to the adjacent frames. It is called only in doubtful cases.
        """
        get_periodogram = cache(self._compute_periodogram)
        in_light = self.in_light is not False
        periodograms = {
            factor: periodogram
            for factor in _EXTENT_RANGES
            if (periodogram := get_periodogram(factor, in_light=in_light))
        }
        if not periodograms:
            return None
        best = max(
            (
                _ScaledFit(search_spreads(value, _EXTENT_RANGES[factor]), factor)
                for factor, value in periodograms.items()
            ),
            key=_get_evidence,
        )
        low, high = _EVIDENCE_RANGE
        if low / _MOTION_EVIDENCE_GAIN < _get_evidence(best) < high:
            best = max([best, *_fit_motion(periodograms, get_displacements())], key=_get_evidence)
        if (
            self.in_light is None
            and _get_evidence(best) > 0
            and (curve := get_periodogram(best.factor, in_light=False))
        ):
            curve_fit = best._replace(fit=fit_spread(curve, best.fit.spread))
            if _get_evidence(curve_fit) > _MIN_CURVE_RATIO * _get_evidence(best):
                best, in_light = curve_fit, False
        confidence = _ramp(_get_evidence(best), _EVIDENCE_RANGE)
        fit = best.fit
        spread = fit.spread.scale(best.factor)
        # Compression leaves less noise at high frequencies than at those that are restored.
        noise = fit.noise * best.factor
        softness = math.sqrt(max(fit.spread.softness**2 - _SCENE_SOFTNESS**2, 0)) * best.factor
        spread = PointSpread(
            min(spread.radius, MAX_DEFOCUS_RADIUS),
            min(spread.length, MAX_STREAK_LENGTH),
            spread.angle,
            min(softness, _MAX_SOFTNESS),
        )
        return SpreadEstimate(spread, confidence, noise, in_light)

    def measure_noise(self, spread: PointSpread) -> SpreadEstimate:
        """Return the noise that goes with the known `spread`. It is one 8-bit code value if it cannot be measured."""
        in_light = self.in_light is not False
        periodogram = self._compute_periodogram(1, in_light=in_light)
        return SpreadEstimate(spread, 1.0, fit_spread(periodogram, spread).noise if periodogram else 1 / 255, in_light)

    def _compute_periodogram(self, factor: int, *, in_light: bool) -> Periodogram | None:
        if min(self.weight.shape) < factor * PATCH_SIZE:
            return None
        lumas = self.sample.lumas.numpy()
        clipped = (lumas[0] > _CLIPPED_FRACTION * min(lumas[0].max(), 1)).astype(np.float32)
        *planes, weight, clipped = (
            downsample_by_box(plane, factor) for plane in (*lumas, self.weight * self.sample.usable, clipped)
        )
        return compute_periodogram(np.stack(planes), weight, clipped, in_light=in_light)


def _get_evidence(scaled: _ScaledFit) -> float:
    """Return the evidence of `scaled`, discounted if its zeros are shallow."""
    return scaled.gain * scaled.fit.evidence * (1 - _ramp(scaled.fit.noise * scaled.factor, _NOISE_RANGE))


def _ramp(value: float, limits: tuple[float, float]) -> float:
    """Return 0 for a `value` below `limits`, 1 above them, and a linear ramp in between."""
    return float(np.interp(value, limits, (0, 1)))


def _fit_motion(periodograms: dict[int, Periodogram], displacements: Sequence[Displacement]) -> list[_ScaledFit]:
    """Return the best streak along each of `displacements` at each scale, with the evidence that agreement adds."""
    fits = []
    for x, y in displacements:
        angle = math.degrees(math.atan2(y, x))
        for factor, periodogram in periodograms.items():
            low, high = _EXTENT_RANGES[factor]
            lengths = np.geomspace(*_SHUTTER_RANGE, _SHUTTER_COUNT) * math.hypot(x, y) / factor
            if streaks := [PointSpread(0, float(length), angle) for length in lengths if low <= length <= high]:
                fits.append(_ScaledFit(refine_best_spread(periodogram, streaks), factor, _MOTION_EVIDENCE_GAIN))
    return fits
