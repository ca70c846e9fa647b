"""Preventing the ringing and coarse noise of deblurring, where a plate does not fit the blur or has nothing to restore.

Images are (channels, h, w), and masks are (1, h, w). Values are stored, working or encoded, as in `ValueTransform`.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.luma import compute_luma
from acutance.core.arrays.window import Window
from acutance.core.blind.physics.encoding import ValueTransform
from acutance.core.blind.restoration import bounds
from acutance.core.compiled.neighbourhood import (
    compute_local_max,
    compute_local_mean,
    compute_local_min,
    crop_with_margin,
)
from acutance.kernels.point_spread import PointSpread

# An edge that is steeper than the blur allows, by this factor, does not have the blur.
_MAX_SLOPE_RATIO = 1.3
# In working values, about five and a half stops above middle grey. Brighter highlights stay blurred.
_MAX_WHITE_IN_LIGHT = 8.0
_MAX_WHITE_IN_CURVE = 1.7
# A working value above this fraction of white may have been clipped.
_CLIPPED_FRACTION = 0.96
# In pixels: the radius by which outliers are dilated, and then feathered.
_OUTLIER_RADIUS = 2
# In multiples of the blur's extent: how far a clipped highlight rings.
_RINGING_RADIUS = 1.5
# Over this range of local residuals, the blur does not fit and the plate is returned. It is in multiples of the noise
# plus this fraction of the local contrast.
_MISFIT_RANGE = (3.0, 6.0)
_MISFIT_PER_CONTRAST = 0.012
# In pixels: the radius of the mean that suppresses grain. Over this range of multiples of the grain that remains, the
# plate's local deviation becomes detail.
_GRAIN_RADIUS = 2
_DETAIL_RANGE = (1.2, 2.2)
# No scene-linear pixel grows by more than this factor, so black stays black and light passes can follow the beauty.
_MAX_GAIN = 15.0


def is_blurred_matte(plane: Pixels, spread: PointSpread) -> bool:
    """Return whether the (h, w) `plane` varies, but no faster than `spread` allows. NaNs are ignored."""
    max_slope = _compute_max_slope(spread) * np.fmax.reduce(plane, None, initial=1)
    return bool(0 < np.fmax.reduce(_compute_slopes(plane, spread), None) <= max_slope)


@dataclass(frozen=True)
class ArtefactGuard:
    """The safeguards for removing `spread` under `transform`. `noise` is in encoded units, with the model's error."""

    spread: PointSpread
    transform: ValueTransform
    noise: float

    @property
    def radius(self) -> int:
        """The blur's radius, rounded up to whole pixels."""
        return math.ceil(self.spread.extent / 2)

    @property
    def _white(self) -> float:
        """The working value at which the plate may have been clipped, or above which a highlight is a specular."""
        transform = self.transform
        if not transform.linear:
            return float(transform.to_working(torch.tensor(1.0)))
        peak = float(transform.to_working(torch.tensor(max(transform.peak or 1.0, 1.0))))
        return min(peak, _MAX_WHITE_IN_LIGHT if transform.in_light else _MAX_WHITE_IN_CURVE)

    def find_outliers(self, working: Tensor) -> Tensor:
        """Return a binary mask of the speculars and burn-ins in the `working` plate, which no blur of it explains.

        They have edges that are steeper than the blur of an edge from black to white.
        """
        brightest = working.amax(0, keepdim=True)
        slopes = torch.from_numpy(_compute_slopes(brightest[0].numpy(), self.spread))[None]
        outliers = (slopes > _compute_max_slope(self.spread) * self._white) | (brightest > 2 * self._white)
        if not outliers.any():
            return outliers.float()
        is_near = compute_local_max(outliers.float(), self.radius) > 0
        outliers |= is_near & (brightest > _CLIPPED_FRACTION * self._white)
        return compute_local_max(outliers.float(), _OUTLIER_RADIUS)

    def fill_outliers(self, plate: Tensor, outliers: Tensor) -> Tensor:
        """Return the encoded `plate` with its `outliers` interpolated from their surroundings."""
        if not outliers.any():
            return plate
        is_known = 1 - outliers
        filled = plate.clamp(max=float(self.transform.encode(torch.tensor(self._white))))
        # From coarse to fine, so that the filling is continuous at its boundary.
        for radius in 2 * self.radius + 4, self.radius + 2, 2:
            weight = compute_local_mean(is_known, radius)
            filled = (compute_local_mean(plate * is_known, radius) + 0.02 * filled) / (weight + 0.02)
        return plate.lerp(filled, outliers)

    def smooth_flat_areas(self, encoded: Tensor, plate: Tensor, grain: float) -> Tensor:
        """Return `encoded`, with the smoothed `plate` wherever that has only grain, of standard deviation `grain`."""
        smoothed = compute_local_mean(plate, _GRAIN_RADIUS)
        radius = self.radius + 2 * _GRAIN_RADIUS
        luma = compute_luma(smoothed[None])[0]
        power = compute_local_mean((luma - compute_local_mean(luma, radius)).square(), radius)
        detail = _apply_ramp(power.clamp(min=0).sqrt() * (2 * _GRAIN_RADIUS + 1) / max(grain, 1e-6), _DETAIL_RANGE)
        return compute_local_mean(smoothed, _GRAIN_RADIUS).lerp(encoded, detail)

    def limit_highlight_ringing(self, encoded: Tensor, plate: Tensor, working: Tensor) -> Tensor:
        """Return `encoded`, bounded by the encoded `plate` near the pixels of `working` that may have been clipped."""
        is_clipped = working.amax(0, keepdim=True) >= _CLIPPED_FRACTION * self._white
        if not is_clipped.any():
            return encoded
        weight = compute_local_max(is_clipped.float(), math.ceil(_RINGING_RADIUS * self.spread.extent))
        floor = compute_local_min(plate, self.radius)
        # A brighter pixel would have raised its own blurred value further above its surroundings than it is.
        background = self.transform.decode(floor)
        excess = (self.transform.decode(plate) - background) / self.spread.rasterise().max()
        bounded = encoded.clamp(floor, self.transform.encode(background + excess))
        return encoded.lerp(bounded, compute_local_mean(weight, self.radius))

    def compute_fallback_weight(self, residual: Tensor, plate: Tensor, outliers: Tensor) -> Tensor:
        """Return a mask that rises to 1 at `outliers`, and where the `residual` of the encoded `plate` is large."""
        power = compute_local_mean(residual.mean(0, keepdim=True).square(), self.radius + 2)
        grey = plate.mean(0, keepdim=True)
        contrast = compute_local_max(grey, 2 * self.radius) - compute_local_min(grey, 2 * self.radius)
        weight = _apply_ramp(power.clamp(min=0).sqrt() / (self.noise + _MISFIT_PER_CONTRAST * contrast), _MISFIT_RANGE)
        if weight.any():
            weight = compute_local_mean(compute_local_max(weight, self.radius), self.radius)
        if outliers.any():
            feathered = compute_local_mean(compute_local_max(outliers, _OUTLIER_RADIUS), _OUTLIER_RADIUS)
            weight = weight.maximum(feathered).maximum(outliers)
        return weight.clamp(0, 1)

    def constrain_to_plate(self, result: Tensor, plate: Tensor, *, has_alpha: bool) -> Tensor:
        """Return the stored `result` within the bounds that `plate` sets, and equal to it where that is flat."""
        minimum = compute_local_min(plate, self.radius)
        maximum = compute_local_max(plate, self.radius)
        result = bounds.clamp_to_range(result, minimum, maximum, linear=self.transform.linear)
        result = bounds.preserve_flat_areas(result, minimum, maximum)
        if has_alpha:
            padded = crop_with_margin(plate, Window.from_shape(plate.shape), bounds.NEIGHBOURHOOD_RADIUS)[:, None]
            result[:-1] = bounds.clamp_to_alpha(result[:-1, None], result[-1:, None], padded[:-1], padded[-1:])[:, 0]
        return result.minimum(_MAX_GAIN * plate.abs()) if self.transform.linear else result


def _compute_slopes(image: NDArray[Any], spread: PointSpread) -> NDArray[Any]:
    """Return the magnitude of the (h, w) `image`'s gradient or, for a streak, of its derivative along that."""
    padded = np.pad(image, 1, "edge")
    slope_y = (padded[2:, 1:-1] - padded[:-2, 1:-1]) / 2
    slope_x = (padded[1:-1, 2:] - padded[1:-1, :-2]) / 2
    if spread.radius:
        return np.asarray(np.hypot(slope_y, slope_x))
    angle = math.radians(spread.angle)
    return np.asarray(np.abs(math.sin(angle) * slope_y + math.cos(angle) * slope_x))


def _compute_max_slope(spread: PointSpread) -> float:
    """Return the steepest of `_compute_slopes` that is plausible in an image from 0 to 1 that has `spread`."""
    # A disc's steepest edge is the same in every direction.
    direction = PointSpread(length=1, angle=spread.angle)
    return _MAX_SLOPE_RATIO * float(_compute_slopes(np.pad(spread.rasterise(), 1), direction).sum()) / 2


def _apply_ramp(values: Tensor, limits: tuple[float, float]) -> Tensor:
    """Return 0 for `values` below `limits`, 1 above them, and a linear ramp in between."""
    low, high = limits
    return ((values - low) / (high - low)).clamp(0, 1)
