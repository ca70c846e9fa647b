"""The mean power spectrum of a region's most detailed patches."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.srgb import GAMMA

# In pixels of the downsampled image.
PATCH_SIZE = 64
_WINDOW = np.outer(*[np.sin(np.pi * (np.arange(PATCH_SIZE) + 0.5) / PATCH_SIZE) ** 2] * 2).astype(np.float32)
# The numbers of patches that are ranked and that are transformed, which bound the time.
_MAX_CANDIDATE_COUNT = 1200
_MAX_PATCH_COUNT = 200
_MIN_STRIDE = 12
# The fraction of a patch's window that must lie inside the region.
_MIN_COVERAGE = 0.97
# In code values: a patch with less contrast than this has no detail, and one with more than this has no more weight.
_MIN_CONTRAST = 0.001
_FULL_CONTRAST = 0.02
# A patch with this fraction of clipped pixels has half the weight. Clipping fills the zeros of a blur's response.
_CLIPPED_FRACTION = 0.003
# In multiples of white. The sRGB curve is straight below about this value.
_MIN_LINEAR_VALUE = 0.003
# In multiples of white. The power of a brighter specular would swamp all other patches.
_MAX_VALUE = 1.5


class Periodogram(NamedTuple):
    """`power` is (PATCH_SIZE, PATCH_SIZE / 2 + 1), in which white noise has its variance in sRGB code values.

    `patch_count` is the number of independent patches that it is worth.
    """

    power: Pixels
    patch_count: float


def downsample_by_box(plane: Pixels, factor: int) -> Pixels:
    """Return the means of the complete squares of `factor` pixels in the (h, w) `plane`."""
    height, width = (size // factor for size in plane.shape)
    cropped = plane[: height * factor, : width * factor]
    return np.asarray(cv2.resize(cropped, (width, height), interpolation=cv2.INTER_AREA), np.float32)


def compute_periodogram(lumas: Pixels, weight: Pixels, clipped: Pixels, *, in_light: bool) -> Periodogram | None:
    """Return the spectrum under the (h, w) `weight`, or None if no patch with any detail fits there.

    `lumas` are (2, h, w), as in `FrameSample`. The spectrum is of linear luma if `in_light`, and else of sRGB luma.
    `clipped` is (h, w), and is 1 at clipped pixels.
    """
    if min(weight.shape) < PATCH_SIZE:
        return None
    stride = max(_MIN_STRIDE, int((np.count_nonzero(weight > 0.5) / _MAX_CANDIDATE_COUNT) ** 0.5))

    def get_patches(plane: Pixels) -> Pixels:
        return sliding_window_view(plane, _WINDOW.shape)[::stride, ::stride]

    def compute_patch_means(plane: Pixels) -> Pixels:
        return np.asarray(np.einsum("ijyx,yx->ij", get_patches(plane), _WINDOW / _WINDOW.sum()), np.float32)

    band = cv2.blur(lumas[0], (3, 3)) - cv2.blur(lumas[0], (7, 7))
    contrast = np.sqrt(compute_patch_means(np.square(band, dtype=np.float32)))
    reliability = 1 / (1 + compute_patch_means(clipped) / _CLIPPED_FRACTION)
    rows, columns = np.nonzero((compute_patch_means(weight) > _MIN_COVERAGE) & (contrast > _MIN_CONTRAST))
    if not len(rows):
        return None
    ranking = np.argsort(-(contrast * reliability)[rows, columns])[: min(_MAX_PATCH_COUNT, len(rows) // 2 + 1)]
    selection = rows[ranking], columns[ranking]

    patches = get_patches(lumas[int(in_light)])[selection].clip(max=_MAX_VALUE)
    means = np.tensordot(patches, _WINDOW / _WINDOW.sum(), 2)[:, None, None]
    patches = (patches - means) * _WINDOW
    if in_light:
        # The curve's slope at a patch's mean converts it to code values, and keeps it linear.
        patches *= means.clip(_MIN_LINEAR_VALUE) ** (1 / GAMMA - 1) / GAMMA
    # Without this normalisation a few hard edges would determine the mean.
    weights = reliability[selection] / (np.square(contrast[selection]) + _FULL_CONTRAST**2)
    weights /= weights.sum()
    power = np.tensordot(weights, np.square(np.abs(fft.rfft2(patches))), 1) / np.square(_WINDOW).sum()
    overlap = min(1.0, (2 * stride / PATCH_SIZE) ** 2)
    return Periodogram(power.astype(np.float32), max(1.0, overlap / float(np.square(weights).sum())))
