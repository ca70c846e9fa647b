"""The encoding of the networks' inputs.

Blur is inverted in the domain that it acted on, whatever the file stores: in light (scene-linear values), or in the
curve (display-encoded values). Light is exposed to middle grey and then encoded as `asinh(v / KNEE) / SPAN`, which is
linear through black and logarithmic in the highlights. The curve is a display-encoded plate's transfer function, and
sRGB's for a scene-linear plate.
"""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from acutance.core.arrays.elementwise import exp, log
from acutance.core.arrays.srgb import decode_srgb, encode_srgb
from acutance.core.compiled.fused import fuse

# The exposed value, about two stops below middle grey, near which the encoding changes from linear to logarithmic.
KNEE = 0.05
# Natural log units per encoded unit. It maps white to about 0.74, so encoded values have the magnitude of code values.
SPAN = 5.0
MIDDLE_GREY = 0.18
# The standard deviation of 8-bit quantisation in luma, which is the minimum noise that the Wiener filters assume.
NOISE_FLOOR = 0.0008
# Below this alpha, unpremultiplied colour is mostly rounding error.
MIN_ALPHA = 1e-4
# White is assumed to be at most this multiple of the log-average. Brighter values are highlights above white.
_MAX_WHITE_TO_AVERAGE_RATIO = 12.0
# In sRGB code values: the step of the finite difference that converts noise.
_CODE_STEP = 0.01


@fuse
def encode_asinh(linear_values: Tensor) -> Tensor:
    """Encode exposed `linear_values` as `asinh(linear_values / KNEE) / SPAN`."""
    # Unlike that of `abs`, the gradient of this magnitude is right at zero.
    is_positive = linear_values >= 0
    magnitude = linear_values.where(is_positive, -linear_values) * (1 / KNEE)
    encoded = log(magnitude + (magnitude.square() + 1).sqrt()) * (1 / SPAN)
    return encoded.where(is_positive, -encoded)


@fuse
def decode_asinh(encoded: Tensor) -> Tensor:
    """Decode `encoded` to exposed linear values: `KNEE * sinh(encoded * SPAN)`."""
    exponential = exp(encoded * SPAN)
    return (exponential - 1 / exponential) * (KNEE / 2)


def compute_encoding_slope(linear_values: Tensor, gain: float | Tensor) -> Tensor:
    """Return the slope of `encode_asinh(linear_values * gain)` with respect to sRGB code values, at each pixel."""
    return _compute_encoded_step(linear_values, gain) / _CODE_STEP


def convert_noise_to_encoded(noise: float, linear_values: Tensor, gain: float) -> float:
    """Convert the standard deviation `noise` from sRGB code values to `encode_asinh(linear_values * gain)`'s units."""
    return noise * float(_compute_encoded_step(linear_values, gain).mean()) / _CODE_STEP


def _compute_encoded_step(linear_values: Tensor, gain: float | Tensor) -> Tensor:
    magnitude = linear_values.abs()
    return encode_asinh(decode_srgb(encode_srgb(magnitude) + _CODE_STEP) * gain) - encode_asinh(magnitude * gain)


def compute_white_level(exposure: float, peak: float | None) -> float:
    """Return the linear value of white, from the log-average `exposure` in stops above middle grey and the `peak`."""
    max_white = _MAX_WHITE_TO_AVERAGE_RATIO * MIDDLE_GREY * 2.0**exposure
    return min(peak or max_white, max_white)


@fuse
def convert_to_working(stored: Tensor, gain: float, *, linear: bool, in_light: bool) -> Tensor:
    """Convert `stored` values to working values, for the attributes of a `ValueTransform`."""
    if in_light:
        return (stored if linear else decode_srgb(stored)) * gain
    return encode_srgb(stored * gain) if linear else stored


@fuse
def convert_to_stored(working: Tensor, gain: float, *, linear: bool, in_light: bool) -> Tensor:
    """Convert `working` values to stored values, for the attributes of a `ValueTransform`."""
    if in_light:
        return working / gain if linear else encode_srgb(working / gain)
    return decode_srgb(working) / gain if linear else working


@dataclass(frozen=True)
class ValueTransform:
    """The conversions between a plate's stored, working and encoded values.

    Stored values are those in the plate. Working values are those that its blur acted on: exposed linear values, or
    code values. Encoded values are the networks' inputs: `encode_asinh` of the former, or the latter unchanged.

    `linear` is whether the stored values are scene-linear, and `in_light` whether the working values are. `exposure`
    is the shot's log-average in stops above middle grey, and `peak` is its maximum linear value, if known.
    """

    linear: bool
    in_light: bool
    exposure: float = 0.0
    peak: float | None = None

    @property
    def gain(self) -> float:
        """The factor that is applied to linear values in the conversion to working values."""
        if self.in_light:
            return float(2.0**-self.exposure)
        return 1 / compute_white_level(self.exposure, self.peak) if self.linear else 1.0

    @property
    def curve_white(self) -> float | None:
        """The stored value at which the curve reaches one, or None if the plate was blurred in light."""
        return None if self.in_light else 1 / self.gain

    @property
    def clipping_point(self) -> float:
        """The code value at which a plate that was blurred in the curve may have been clipped."""
        return float(encode_srgb(np.array(max((self.peak or 0) * self.gain, 1), np.float32))) if self.linear else 1.0

    def to_working(self, stored: Tensor) -> Tensor:
        """Convert `stored` values to working values."""
        if not (self.linear or self.in_light):
            return stored
        return convert_to_working(stored, self.gain, linear=self.linear, in_light=self.in_light)

    def to_stored(self, working: Tensor) -> Tensor:
        """Convert `working` values to stored values."""
        if not (self.linear or self.in_light):
            return working
        return convert_to_stored(working, self.gain, linear=self.linear, in_light=self.in_light)

    def encode(self, working: Tensor) -> Tensor:
        """Convert `working` values to encoded values."""
        return encode_asinh(working) if self.in_light else working

    def decode(self, encoded: Tensor) -> Tensor:
        """Convert `encoded` values to working values."""
        return decode_asinh(encoded) if self.in_light else encoded
