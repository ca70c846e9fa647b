"""Conversions of the numpy images that the simulators work on."""

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.luma import LUMA_WEIGHTS

# `rgb @ LUMA_VECTOR` is luma, and stays float32.
LUMA_VECTOR = np.array(LUMA_WEIGHTS, np.float32)


def to_float32(image: object) -> Pixels:
    """Return `image`, such as a result from OpenCV, as a float32 array."""
    return np.asarray(image, np.float32)
