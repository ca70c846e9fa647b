"""Distributing an upscaled beauty's detail among its light passes."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.resize.baseline import BaselineResizer

# A variance below this fraction of the squared brightness does not determine which pass a change belongs to.
_VARIANCE_REGULARISATION = 0.03
# No source pixel's weight falls by more than this fraction, so none becomes negative through rounding.
_MAX_WEIGHT_REDUCTION = 0.99
# A larger gain on the passes is required only where a beauty crosses zero, and would produce a firefly.
_MAX_GAIN = 16.0
# Beyond these, a beauty's square and its product with a pass would overflow a float32.
_MAX_BEAUTY_VALUE = 1e12
_MAX_PASS_VALUE = 1e24


@dataclass(frozen=True)
class PassResizer:
    """Resizes any additive component of one channel of a beauty.

    Each target pixel is a weighted sum of the surrounding source pixels. A source pixel whose `source_beauty` is b has
    its triangle filter weight times `intercept + slope * b`. That biases the weights towards the brighter or darker
    pixels, so that they reproduce the resized beauty exactly. They are non-negative and are the same for every pass, so
    no pass rings, and every set of passes that summed to the beauty still does.
    """

    baseline: BaselineResizer
    source_beauty: Pixels
    intercept: Pixels
    slope: Pixels

    @classmethod
    def from_beauty(cls, baseline: BaselineResizer, source: Pixels, resized: Pixels) -> Self:
        """Fit the weights to one beauty channel: `source` over `baseline.source`, `resized` over `baseline.target`."""
        source = source.clip(-_MAX_BEAUTY_VALUE, _MAX_BEAUTY_VALUE)
        intercept = np.empty_like(resized)
        slope = np.empty_like(resized)
        squared = source**2
        negated = -source
        triangle = baseline.triangle

        def fit_band(band: slice) -> None:
            target = resized[band].clip(-_MAX_BEAUTY_VALUE, _MAX_BEAUTY_VALUE)
            mean = triangle(source, band)
            variance = (triangle(squared, band) - mean**2).clip(0)
            range_below = mean - triangle.compute_minimum(source, band)
            range_above = -triangle.compute_minimum(negated, band) - mean
            bias = (target - mean) / (variance + _VARIANCE_REGULARISATION * mean**2 + 1e-24)
            min_bias = -_MAX_WEIGHT_REDUCTION / range_above.clip(1e-12)
            max_bias = _MAX_WEIGHT_REDUCTION / range_below.clip(1e-12)
            bias = bias.clip(min_bias, max_bias)
            biased_mean = mean + bias * variance
            gain = np.divide(target, biased_mean, out=np.ones_like(mean), where=np.abs(biased_mean) > 1e-24)
            gain = gain.clip(0, _MAX_GAIN)
            intercept[band] = gain * (1 - bias * mean)
            slope[band] = gain * bias

        baseline.process_bands(fit_band)
        return cls(baseline, source, intercept, slope)

    def resize_plane(self, plane: Pixels) -> Pixels:
        """Resize `plane`, one channel of a pass, from the baseline's source window to its target window."""
        if not plane.any():
            return np.zeros_like(self.intercept)
        min_value = plane.min()
        if max(plane.max(), -min_value) > _MAX_PASS_VALUE:
            plane = plane.clip(-_MAX_PASS_VALUE, _MAX_PASS_VALUE)
        weighted = plane * self.source_beauty
        result = np.empty_like(self.intercept)

        def resize_band(band: slice) -> None:
            values = self.baseline.triangle(plane, band)
            values *= self.intercept[band]
            slope_term = self.baseline.triangle(weighted, band)
            slope_term *= self.slope[band]
            values += slope_term
            np.maximum(values, 0 if min_value >= 0 else -np.inf, out=result[band])

        self.baseline.process_bands(resize_band)
        return result
