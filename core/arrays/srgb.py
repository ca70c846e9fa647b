"""The sRGB transfer function, for numpy arrays and tensors.

It is extended above 1 and mirrored below 0, so no value is lost. Arrays do not need torch, which is slow to import.
Powers are computed as a log and an exp, which both libraries vectorise and run several times as fast as `pow`.
"""

from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

GAMMA = 2.4
_OFFSET = 0.055
# The function is linear, with this slope, up to the end of its toe, and is an offset power above that.
_TOE_SLOPE = 12.92
_ENCODED_TOE = 0.04045
_LINEAR_TOE = _ENCODED_TOE / _TOE_SLOPE


def encode_srgb[Array: NDArray[Any] | Tensor](linear: Array) -> Array:
    """Return scene-linear values as sRGB-encoded values. Arrays and tensors may round differently."""
    values: Any = linear
    is_numpy = isinstance(values, np.ndarray | np.generic)
    return cast(Array, _encode_array(values) if is_numpy else _encode_tensor(values))


def decode_srgb[Array: NDArray[Any] | Tensor](encoded: Array) -> Array:
    """Return sRGB-encoded values as scene-linear values. It is the inverse of `encode_srgb`."""
    values: Any = encoded
    is_numpy = isinstance(values, np.ndarray | np.generic)
    return cast(Array, _decode_array(values) if is_numpy else _decode_tensor(values))


def _encode_array(linear: NDArray[Any]) -> NDArray[Any]:
    magnitude = np.abs(linear)
    # The small offset avoids the logarithm of zero.
    power = (1 + _OFFSET) * np.exp(1 / GAMMA * np.log(magnitude + 1e-30)) - _OFFSET
    encoded: NDArray[Any] = np.copysign(np.where(magnitude <= _LINEAR_TOE, magnitude * _TOE_SLOPE, power), linear)
    return encoded


def _decode_array(encoded: NDArray[Any]) -> NDArray[Any]:
    magnitude = np.abs(encoded)
    power = np.exp(GAMMA * np.log((magnitude + _OFFSET) / (1 + _OFFSET)))
    linear: NDArray[Any] = np.copysign(np.where(magnitude <= _ENCODED_TOE, magnitude / _TOE_SLOPE, power), encoded)
    return linear


def _encode_tensor(linear: Tensor) -> Tensor:
    from acutance.core.arrays.elementwise import copy_sign, exp, log

    magnitude = linear.abs()
    power = exp(log(magnitude.clamp(min=_LINEAR_TOE)) * (1 / GAMMA)) * (1 + _OFFSET) - _OFFSET
    return copy_sign((magnitude * _TOE_SLOPE).minimum(power), linear)


def _decode_tensor(encoded: Tensor) -> Tensor:
    from acutance.core.arrays.elementwise import copy_sign, exp, log

    magnitude = encoded.abs()
    power = exp(log((magnitude + _OFFSET) / (1 + _OFFSET)) * GAMMA)
    return copy_sign((magnitude / _TOE_SLOPE).where(magnitude < _ENCODED_TOE, power), encoded)
