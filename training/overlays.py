"""Overlays that are composited on a plate after the lens: timecode, subtitles, logos and letterbox bars."""

import string

import cv2
import numpy as np

from acutance.core.arrays.array_types import Pixels

_OVERSAMPLING = 4
_FONTS = (cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_DUPLEX, cv2.FONT_HERSHEY_COMPLEX)
_BURN_IN_STYLES = ("bare", "outline", "shadow", "box")


def add_burn_in(plate: Pixels, rng: np.random.Generator) -> Pixels:
    """Return (h, w, 3) `plate` with a line of text over it, in one of _BURN_IN_STYLES."""
    height, width = (length * _OVERSAMPLING for length in plate.shape[:2])
    alphabet = string.digits + "::" if rng.random() < 0.5 else string.ascii_letters + "     "
    text = "".join(rng.choice(list(alphabet), rng.integers(3, 14)))
    font = _FONTS[rng.integers(len(_FONTS))]
    font_height = rng.uniform(5, 18) * _OVERSAMPLING
    thickness = max(round(font_height * rng.uniform(0.07, 0.18)), 2)
    origin = int(rng.uniform(-0.2, 0.6) * width), int(rng.uniform(0.15, 1) * height)
    text_mask = np.zeros((height, width), np.uint8)
    cv2.putText(text_mask, text, origin, font, font_height / 22, (255,), thickness, cv2.LINE_AA)
    style = _BURN_IN_STYLES[rng.integers(len(_BURN_IN_STYLES))]
    radius = int(rng.integers(2, 7))
    backing_mask = np.zeros_like(text_mask)
    if style == "outline":
        backing_mask[:] = cv2.dilate(text_mask, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2))
    elif style == "shadow":
        backing_mask[:] = np.roll(text_mask, radius, (0, 1))
    elif style == "box":
        x, y, text_width, text_height = cv2.boundingRect(text_mask)
        margin = 2 * radius
        backing_mask[max(y - margin, 0) : y + text_height + margin, max(x - margin, 0) : x + text_width + margin] = 255
    opacity = 1 if rng.random() < 0.75 else rng.uniform(0.4, 0.9)
    colour = np.full(3, rng.uniform(0.85, 1)) if rng.random() < 0.8 else rng.random(3)
    text_alpha, overlay_alpha = (
        cv2.resize(mask, plate.shape[1::-1], interpolation=cv2.INTER_AREA)[..., None] * (opacity / 255)
        for mask in (text_mask, np.maximum(text_mask, backing_mask))
    )
    return np.asarray(plate * (1 - overlay_alpha) + text_alpha * colour, np.float32)


def add_letterbox_bar(plate: Pixels, rng: np.random.Generator) -> Pixels:
    """Return (h, w, 3) `plate` with a black or nearly black bar along one edge."""
    result = plate.copy()
    level = rng.choice([0, rng.uniform(0, 0.08)])
    np.rot90(result, int(rng.integers(4)))[: rng.integers(4, len(plate) // 3)] = level
    return result
