"""Writes the docs' before-and-after images of clip-art, halftone and a matte to the directory given."""

import sys
from pathlib import Path

import cg
import footage
import numpy as np

import acutance
from acutance.core.colour.conversion import DISPLAY
from acutance.nodes.internal.sheet import draw_contact_sheet


def make_panel(image, caption, size=256):
    """Return `image` over grey, magnified to `size` by nearest neighbour, with its `caption`."""
    if image.shape[2] == 4:
        image = image[..., :3] + 0.45 * (1 - image[..., 3:])
    return image.repeat(size // len(image), 0).repeat(size // len(image), 1), caption


def upscale_with_lanczos(image):
    return acutance.upscale(image, kernel="bicubic", mix=0, colorspace=DISPLAY)


directory = Path(sys.argv[1])
badge = np.round(footage.make_badge(32) * 255).astype(np.uint8)
clipart_panels = [
    make_panel(badge / 255, "32 pixels"),
    make_panel(upscale_with_lanczos(badge), "Lanczos"),
    make_panel(acutance.clipart(badge), "clipart"),
    make_panel(acutance.clipart(badge, scale=8), "clipart --scale 8"),
]
footage.save_image(draw_contact_sheet([clipart_panels]), directory / "clipart.png", DISPLAY)

scan = footage.make_scan(128)
halftone_panels = [
    make_panel(scan, "scan"),
    make_panel(upscale_with_lanczos(scan), "Lanczos"),
    make_panel(acutance.halftone(scan, colorspace=DISPLAY), "halftone"),
    make_panel(acutance.halftone(scan, colorspace=DISPLAY, descreen=True), "halftone --descreen"),
]
footage.save_image(draw_contact_sheet([halftone_panels]), directory / "halftone.png", DISPLAY)

half_size, full_size = (np.dstack([channels[name] for name in "RGBA"]) for channels in map(cg.render, (128, 256)))
renders = {
    "half size": half_size.repeat(2, 0).repeat(2, 1),
    "Lanczos": acutance.upscale(half_size, mix=0),
    "Acutance": acutance.upscale(half_size),
    "rendered at full size": full_size,
}
matte_panels = [make_panel(rgba[36:100, 76:140, 3:].repeat(3, 2), caption) for caption, rgba in renders.items()]
footage.save_image(draw_contact_sheet([matte_panels]), directory / "matte.png", DISPLAY)
