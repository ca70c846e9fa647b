"""Aligning a grainy frame's neighbours to it."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.luma import LUMA_WEIGHTS
from acutance.core.arrays.window import Window
from acutance.core.blind.grain.model import CORRELATION_RADIUS, CORRELATION_SIZE, Grain
from acutance.core.blind.temporal.frames import PixelOffset, TemporalFrame
from acutance.core.blind.temporal.motion import Motion, estimate_motion

# In 8-bit code values of the guide: the largest `compute_guide_deviation` with which frames of one scene still match.
_MAX_GUIDE_DEVIATION = 1.2
# Two frames with that grain differ by 1.4 times as much. This also allows for an error in its measurement.
_MAX_STATIC_DIFFERENCE = 2.2 * _MAX_GUIDE_DEVIATION
# The quantile of a frame's code values that is white in its guide, so that speculars do not darken it.
_WHITE_QUANTILE = 0.99
# In code values. More gain would make a dark shot's slight flicker look like a flash.
_MIN_WHITE_LEVEL = 0.7


@dataclass(frozen=True)
class EncodedImage:
    """A beauty's finite (h, w, 3) sRGB `code_values`, whose first pixel is at `origin`, as y and x."""

    code_values: Pixels
    origin: PixelOffset = (0, 0)

    @property
    def window(self) -> Window:
        return Window(self.origin[1], self.origin[0], self.code_values.shape[1], self.code_values.shape[0])


def compute_guide_deviation(grain: Grain) -> float:
    """Return the deviation of strong `grain` in the 3x3 means of luma, on which `estimate_motion` compares frames."""
    weights = np.array(LUMA_WEIGHTS) * [np.quantile(deviations, 0.8) for deviations in grain.deviations]
    # The autocorrelation of a mean of three pixels.
    overlaps = (3 - np.abs(np.arange(CORRELATION_SIZE) - CORRELATION_RADIUS)).clip(0) / 9
    variance = np.einsum("c,d,cdyx,y,x", weights, weights, grain.get_correlation(), overlaps, overlaps)
    return float(np.sqrt(max(variance, 0)))


def build_guide(image: EncodedImage, white_level: float, deviation: float) -> TemporalFrame:
    """Return the frame from which the motion of `image` is estimated. `white_level` is a code value.

    `deviation` is from `compute_guide_deviation`. Heavy grain lowers the guide's contrast, since `estimate_motion`
    would otherwise take it for a change of scene.
    """
    gain = 1 / max(white_level, deviation * 255 / _MAX_GUIDE_DEVIATION)
    luma = cv2.transform(image.code_values, gain * np.array([LUMA_WEIGHTS], np.float32))
    return TemporalFrame.from_luma(np.asarray(luma, np.float32), image.origin)


def build_guides(image: EncodedImage, neighbours: Sequence[EncodedImage], deviation: float) -> list[TemporalFrame]:
    """Return the guides of `image` and then of its `neighbours`, all at the exposure of `image`."""
    white_level = float(np.quantile(image.code_values[::8, ::8], _WHITE_QUANTILE))
    return [build_guide(each, max(white_level, _MIN_WHITE_LEVEL), deviation) for each in (image, *neighbours)]


def match_guides(guide: TemporalFrame, neighbour: TemporalFrame) -> Motion | None:
    """Return `estimate_motion(guide, neighbour)`, or zero motion if that fails and they differ only by grain.

    A locked-off shot of a sky or a screen has no feature by which to match.
    """
    if motion := estimate_motion(guide, neighbour):
        return motion
    if guide.origin != neighbour.origin or guide.luma.shape != neighbour.luma.shape:
        return None
    difference = cv2.blur(guide.luma - neighbour.luma, (3, 3))
    is_static = 255 * np.sqrt(np.square(difference).mean()) < _MAX_STATIC_DIFFERENCE
    return Motion(np.zeros((1, 1, 2), np.float32), origin=guide.origin) if is_static else None


def compute_positions(motion: Motion, window: Window) -> Pixels:
    """Return the (h, w, 2) x and y to which `motion` moves each pixel of `window`."""
    columns = np.arange(window.x, window.right, dtype=np.float32)
    rows = np.arange(window.y, window.bottom, dtype=np.float32)
    offset_x = (window.x - motion.origin[1] + 0.5) / motion.step - 0.5
    offset_y = (window.y - motion.origin[0] + 0.5) / motion.step - 0.5
    flow = cv2.warpAffine(
        motion.flow,
        np.array([[1 / motion.step, 0, offset_x], [0, 1 / motion.step, offset_y]]),
        (window.width, window.height),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    positions = np.asarray(flow, np.float32)
    positions[..., 0] += columns
    positions[..., 1] += rows[:, None]
    return positions


def warp_neighbour(neighbour: EncodedImage, motion: Motion, window: Window) -> Pixels:
    """Return the (h, w, 3) values of `neighbour` that `motion` aligns with `window`. Its edges are replicated."""
    positions = compute_positions(motion, window)
    positions[..., 0] -= neighbour.origin[1]
    positions[..., 1] -= neighbour.origin[0]
    warped = cv2.remap(neighbour.code_values, positions, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(warped, np.float32)
