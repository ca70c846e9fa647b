"""Putting a plate's grain back over finished work."""

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.blind.grain.model import Grain

# The plate's grain is scaled by at most this factor or its inverse, which bounds the effect of a poor measurement.
_MAX_GAIN = 4.0
# In code values: keeps the gain at 1 where there is no grain.
_MIN_DEVIATION = 1e-5


def adapt_grain(plate: Pixels, denoised: Pixels, comp: Pixels, grain: Grain) -> Pixels:
    """Return `plate - denoised`, scaled from the brightness of `denoised` to that of `comp`.

    All are (3, h, w) code values.
    """
    gain = (grain.compute_deviations(comp) + _MIN_DEVIATION) / (grain.compute_deviations(denoised) + _MIN_DEVIATION)
    return np.asarray((plate - denoised) * gain.clip(1 / _MAX_GAIN, _MAX_GAIN), np.float32)


def blend_grain(original: Pixels, synthetic: Pixels, matte: Pixels) -> Pixels:
    """Blend from (3, h, w) `original` grain to independent `synthetic` grain by the (h, w) `matte`.

    A linear blend would leave a line of weaker grain along a soft edge. This one preserves the variance.
    """
    return np.asarray((original * (1 - matte) + synthetic * matte) / np.hypot(1 - matte, matte), np.float32)
