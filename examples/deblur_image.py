"""Writes the docs' before-and-after image of Deblur to the directory given."""

import sys
from pathlib import Path

import cv2
import footage
import numpy as np
from skimage import data

import acutance
from acutance.core.arrays.srgb import decode_srgb, encode_srgb
from acutance.core.colour.conversion import DISPLAY
from acutance.kernels.point_spread import PointSpread
from acutance.nodes.internal.sheet import draw_contact_sheet

CASES = (
    (data.astronaut(), PointSpread(radius=5, softness=0.5), np.s_[20:276, 100:356]),
    (data.chelsea(), PointSpread(length=18, angle=30, softness=0.5), np.s_[30:286, 100:356]),
)

rng = np.random.default_rng(0)
rows = []
for original, spread, crop in CASES:
    blurred = encode_srgb(cv2.filter2D(decode_srgb(original / np.float32(255)), -1, spread.rasterise()))
    plate = np.float32(np.round(255 * blurred + rng.normal(0, 1, blurred.shape)).clip(0, 255) / 255)
    panels = {
        str(spread.to_kernel()): plate,
        "unsharp mask": plate + 1.5 * (plate - cv2.GaussianBlur(plate, (0, 0), 4)),
        "deblur": acutance.deblur(plate, colorspace=DISPLAY),
    }
    rows.append([(image[crop].clip(0, 1), caption) for caption, image in panels.items()])
footage.save_image(draw_contact_sheet(rows), Path(sys.argv[1]) / "deblur.png", DISPLAY)
