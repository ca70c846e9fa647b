"""Upscaling binary plates: recovering their tone at twice the size, to be screened again at the final size."""

from collections.abc import Sequence

import cv2
import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.halftone.networks import ToneRecoverer
from acutance.core.halftone.screen import BinaryPlate, HalftoneScreen
from acutance.core.halftone.tiling import Indices, average_over_rotation, upscale_in_tiles

# A tone within this of 0 (paper) or 1 (solid) is pure.
_PURE_TOLERANCE = 0.02
# A tone further than this from both is grey.
_GREY_THRESHOLD = 0.05
# A tone within this of either is snapped to it where a full cell of the plate is uniform.
_SNAP_TOLERANCE = 0.1
# A plate is binary if more than this fraction of its pixels are pure. A crop or a stamp can leave a few grey ones.
_MIN_BINARY_FRACTION = 0.998
# In 2x pixels: the size of the square in which an edge of text is detected.
_EDGE_WINDOW_SIZE = 11
# At such an edge, less than the first fraction of the square is grey, and more than the second is each pure tone.
_MAX_GREY_FRACTION = 0.45
_MIN_PURE_FRACTION = 0.05
# A stroke is narrower than this many 2x pixels, darker than this tone, and darker than its background by this.
_MAX_STROKE_WIDTH = 5
_MIN_STROKE_TONE = 0.7
_MIN_STROKE_CONTRAST = 0.35


def is_binary(inks: Pixels) -> bool:
    """Return whether nearly every pixel of the (inks, h, w) `inks` is bare paper or solid ink."""
    sample = inks[:, :: max(1, inks.shape[1] // 512)]
    return bool(np.mean(np.minimum(np.abs(sample), np.abs(sample - 1)) < _PURE_TOLERANCE) > _MIN_BINARY_FRACTION)


def recover_tone(network: ToneRecoverer, plates: BinaryPlate, screens: Sequence[HalftoneScreen | None]) -> Pixels:
    """Return the (inks, 2h, 2w) tones from which `screens` produced one to four binary `plates`.

    One ink is treated as black, and three as cyan, magenta and yellow.
    """
    ink_channels = slice(3, 4) if len(plates) == 1 else slice(0, len(plates))

    def gather_inputs(rows: Indices, columns: Indices) -> Pixels:
        inputs = np.zeros((2, 4, len(rows), len(columns)), np.float32)
        inputs[0, ink_channels], inputs[1] = plates.take(rows, 1).take(columns, 2), -1
        for thresholds, screen in zip(inputs[1, ink_channels], screens, strict=True):
            if screen:
                thresholds[:] = screen.compute_thresholds(columns, rows[:, None])
        return inputs.reshape(8, len(rows), len(columns))

    tone = upscale_in_tiles(
        network, plates.shape, gather_inputs, lambda inputs: average_over_rotation(network, inputs)[:, ink_channels]
    )
    for ink, plate, screen in zip(tone, plates, screens, strict=True):
        _snap_pure_tones(ink, plate, screen)
    return tone


def _snap_pure_tones(tone: Pixels, plate: BinaryPlate, screen: HalftoneScreen | None) -> None:
    """Snap the (2h, 2w) `tone` to 0 or 1 in place, where it is near that and a full cell of `plate` is uniform."""
    size = 2 * round(0.6 * screen.period if screen else 2) + 1
    for level, apply_morphology in (0, cv2.dilate), (1, cv2.erode):
        is_uniform = apply_morphology(plate.astype(np.uint8), np.ones((size, size), np.uint8)) == level
        is_near_level = tone > 1 - _SNAP_TOLERANCE if level == 1 else tone < _SNAP_TOLERANCE
        np.copyto(tone, level, where=is_uniform.repeat(2, 0).repeat(2, 1) & is_near_level)
    tone.clip(0, 1, out=tone)
    # Where a thin stroke crosses a dot, nothing shows that it is solid, and the finer screen would break it there.
    top_hat = cv2.morphologyEx(tone, cv2.MORPH_TOPHAT, np.ones((_MAX_STROKE_WIDTH, _MAX_STROKE_WIDTH), np.uint8))
    tone[(tone > _MIN_STROKE_TONE) & (top_hat > _MIN_STROKE_CONTRAST)] = 1


def find_line_edges(tone: Pixels) -> BinaryPlate:
    """Return a mask of the edges of text and lines in one ink's (2h, 2w) `tone`.

    The only greys there are the edges themselves, which must be thresholded, since a screen would serrate them.
    """
    grey_fraction = _compute_local_fraction((tone > _GREY_THRESHOLD) & (tone < 1 - _GREY_THRESHOLD))
    is_edge = grey_fraction < _MAX_GREY_FRACTION
    is_edge &= _compute_local_fraction(tone > 1 - _PURE_TOLERANCE) > _MIN_PURE_FRACTION
    is_edge &= _compute_local_fraction(tone < _PURE_TOLERANCE) > _MIN_PURE_FRACTION
    return is_edge


def _compute_local_fraction(mask: BinaryPlate) -> Pixels:
    return np.asarray(cv2.boxFilter(mask.view(np.uint8), cv2.CV_32F, (_EDGE_WINDOW_SIZE, _EDGE_WINDOW_SIZE)))
