"""Print with alpha, which is upscaled as the opaque page that it was cut from.

A cut-out is (channels + 1, h, w): premultiplied colour, then alpha.
"""

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.non_finite import fill_non_finite
from acutance.core.arrays.premultiplication import unpremultiply
from acutance.core.halftone.bands import Band

# At or below this alpha, unpremultiplying cannot recover the page's colour, which is filled from the nearest pixel.
_MIN_ALPHA = 1e-3


def recover_page(cut_out: Pixels) -> Pixels:
    """Return the opaque (channels, h, w) page that `cut_out` was cut from."""
    colour = cut_out[:-1]
    alpha = cut_out[-1]
    if alpha.min() == 1 == alpha.max():
        return colour
    return fill_non_finite(unpremultiply(colour, alpha, min_alpha=_MIN_ALPHA, fallback_alpha=np.nan))


def reapply_alpha(upscaled: Pixels, page: Pixels, cut_out: Pixels, band: Band) -> Pixels:
    """Return `cut_out` over the target window of `band`, from its `page` and that page `upscaled` to the same window.

    Emission is resized bilinearly.
    """
    colour = cut_out[:-1]
    alpha = cut_out[-1]
    result = np.empty((len(cut_out), *upscaled.shape[1:]), np.float32)
    result[-1] = band.resample_to_target(alpha, "lanczos").clip(alpha.min(), alpha.max())
    np.multiply(upscaled, result[-1], out=result[:-1])
    for plane, emission in zip(result[:-1], colour - page * alpha, strict=True):
        if emission.any():
            plane += band.resample_to_target(emission, "triangle")
    return result
