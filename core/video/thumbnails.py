"""The small luma images from which cuts are found."""

import numpy as np
from numpy.typing import NDArray

from acutance.core.colour.conversion import get_transfer_type
from acutance.core.plate.layers import classify_layers, find_beauty
from acutance.core.plate.model import Plate

# (THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH) 8-bit luma in a perceptual encoding, whatever the frame's aspect.
Thumbnail = NDArray[np.uint8]
# Smaller thumbnails are too easy to warp onto an unrelated frame.
THUMBNAIL_WIDTH = 96
THUMBNAIL_HEIGHT = 64
# A scene-linear frame is exposed so that this quantile lies in this range, since it may have any exposure.
_BRIGHT_QUANTILE = 0.95
_BRIGHT_RANGE = 0.05, 1.0
_DISPLAY_EXPONENT = 1 / 2.2


def make_blank_thumbnail() -> Thumbnail:
    """Return the thumbnail of a frame that cannot be read. Like any flat frame, it makes no cut."""
    return np.zeros((THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH), np.uint8)


def make_thumbnail(plate: Plate) -> Thumbnail:
    """Return the thumbnail of the data window of `plate`, from the middle channel of its main layer."""
    # OpenCV is slow to import, and stills do not need it.
    import cv2

    layer = find_beauty(plate) or classify_layers(plate)[0]
    plane = plate.parts[layer.part].get_plane(layer.channels[len(layer.channels) // 2])
    if not plane.size:
        return make_blank_thumbnail()
    # Unlike `clip`, `fmin` and `fmax` also replace NaN.
    finite = np.fmin(np.fmax(plane, 0), 1e30)
    values = np.asarray(cv2.resize(finite, (THUMBNAIL_WIDTH, THUMBNAIL_HEIGHT), interpolation=cv2.INTER_AREA))
    if get_transfer_type(plate.colorspace) == "linear":
        bright = max(float(np.quantile(values, _BRIGHT_QUANTILE)), 1e-20)
        values = (values * (np.clip(bright, *_BRIGHT_RANGE) / bright)) ** _DISPLAY_EXPONENT
    return np.asarray((values.clip(0, 1) * 255).round(), np.uint8)
