"""The initial motion estimate between two frames, and the test that they show the same scene in the same lighting."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.blind.temporal.frames import PixelOffset, TemporalFrame

# Motion is estimated on frames downsampled by an integer factor to at most this many pixels: 2 for an HD frame.
_MAX_PIXEL_COUNT = 600_000
# In downsampled pixels. A frame with a shorter edge is too small for the search's patches.
_MIN_FRAME_SIZE = 16
# In downsampled pixels: the size of the box that smooths the flow, which is about a patch of the search.
_SMOOTHING_SIZE = 7
# In downsampled pixels: the size of the cells in which two aligned frames are compared.
_CELL_SIZE = 8
# A cell mismatches if its squared error exceeds this fraction of the sum of its variances in both frames, plus the
# square of this many 8-bit code values.
_MISMATCH_FRACTION = 0.25
_MISMATCH_TOLERANCE = 3.0
# Frames show the same scene if this fraction of their informative cells match.
_MIN_MATCH_FRACTION = 0.35
# In 8-bit code values: the maximum median change in the cells' brightness, which is about 6% in linear values. It is
# under 1 in a steady shot, and a dissolve changes by this much in each 8% of its length.
_MAX_BRIGHTNESS_CHANGE = 3.0


@dataclass(frozen=True)
class Motion:
    """(rows, columns, 2) `flow`, as x then y in plate pixels, from one frame's pixels to their positions in another.

    Each vector covers a square of `step` pixels, and the first square starts at `origin`.
    """

    flow: Pixels
    step: int = 1
    origin: PixelOffset = (0, 0)


def estimate_motion(frame: TemporalFrame, neighbour: TemporalFrame, *, is_for_fusion: bool = False) -> Motion | None:
    """Estimate the motion from `frame` to `neighbour`. Return None across a cut, a flash or a dissolve.

    Fusion refines each offset itself, so with `is_for_fusion` a downsampled frame's flow is only smoothed.
    """
    step = max(int(np.ceil(np.sqrt(frame.guide.size / _MAX_PIXEL_COUNT))), 1)
    if min(frame.guide.shape) < _MIN_FRAME_SIZE * step or not neighbour.guide.size:
        return None
    source = _downsample_by_box(frame.guide, step)
    aligned_corner = np.subtract(frame.origin, neighbour.origin)
    # An element's data window moves with it, possibly beyond the search range. So a second attempt aligns the windows'
    # centres.
    centred_corner = np.subtract(neighbour.guide.shape, frame.guide.shape) // 2
    corners = [aligned_corner] if (aligned_corner == centred_corner).all() else [aligned_corner, centred_corner]
    for corner in corners:
        target = _downsample_by_box(_crop_guide(neighbour.guide, corner, frame.guide.shape), step)
        flow = compute_flow(source, target, is_variational=step == 1 or not is_for_fusion)
        if _is_same_scene(source, target, flow):
            return Motion(flow * step + (corner - aligned_corner)[::-1].astype(np.float32), step, frame.origin)
    return None


def compute_flow(
    source: NDArray[np.uint8], target: NDArray[np.uint8], finest_level: int = 0, *, is_variational: bool = True
) -> Pixels:
    """Return (h, w, 2) flow by dense inverse search (Kroeger et al. 2016), down to pyramid level `finest_level`.

    Unless `is_variational`, a box filter replaces the variational refinement, which takes two thirds of the time.
    """
    search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    search.setFinestScale(finest_level)
    # The preset's finer search takes over twice as long and gains 0.02 dB, since each offset is refined later.
    search.setPatchStride(6)
    search.setGradientDescentIterations(8)
    search.setVariationalRefinementIterations(2 if is_variational else 0)
    flow = search.calc(source, target, None)  # type: ignore[call-overload]
    return np.asarray(flow if is_variational else cv2.blur(flow, (_SMOOTHING_SIZE, _SMOOTHING_SIZE)), np.float32)


def _crop_guide(guide: NDArray[np.uint8], corner: NDArray[np.intp], shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """Return the crop of `guide` with `shape` whose top left is at `corner`, (y, x), replicating its edges."""
    if guide.shape == shape and not corner.any():
        return guide
    rows, columns = (start + np.arange(size) for start, size in zip(corner, shape, strict=True))
    return np.asarray(guide.take(rows, 0, mode="clip").take(columns, 1, mode="clip"))


def _downsample_by_box(image: NDArray[Any], factor: int) -> NDArray[Any]:
    """Return the means of the complete squares of `factor` pixels in (h, w) `image`."""
    height, width = (size // factor for size in image.shape)
    return cv2.resize(image[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA)


def _is_same_scene(source: NDArray[np.uint8], target: NDArray[np.uint8], flow: Pixels) -> bool:
    """Return whether enough cells match under `flow`, at the same brightness. Flat cells that match are ignored."""

    def compute_cell_means(image: NDArray[Any]) -> NDArray[Any]:
        return _downsample_by_box(image, _CELL_SIZE)

    aligned = cv2.remap(target, flow, None, cv2.INTER_LINEAR | cv2.WARP_RELATIVE_MAP, borderMode=cv2.BORDER_REPLICATE)
    # Noise and aliasing differ even between frames that match.
    first, second = (cv2.blur(image.astype(np.float32), (3, 3)) for image in (source, aligned))
    variance = sum(compute_cell_means(image * image) - compute_cell_means(image) ** 2 for image in (first, second))
    is_mismatch = compute_cell_means((first - second) ** 2) > _MISMATCH_FRACTION * variance + _MISMATCH_TOLERANCE**2
    is_informative = is_mismatch | (_MISMATCH_FRACTION * variance > _MISMATCH_TOLERANCE**2)
    max_mismatch_count = (1 - _MIN_MATCH_FRACTION) * np.count_nonzero(is_informative)
    brightness_change = np.median(np.abs(compute_cell_means(first - second)))
    return bool(np.count_nonzero(is_mismatch) <= max_mismatch_count and brightness_change <= _MAX_BRIGHTNESS_CHANGE)
