"""Writes the footage that the example graphs read to `footage/` beside this file, from scikit-image's photographs."""

import sys
from pathlib import Path

import cg
import numpy as np
from skimage import data

import acutance
from acutance.core.colour import conversion
from acutance.core.halftone.screen import STANDARD_ANGLES, HalftoneScreen, apply_screens, separate_inks
from acutance.core.io.stills.conform import WriteOptions
from acutance.core.io.stills.write import write_plate
from acutance.core.plate.model import Plate

FRAMES = range(1001, 1004)
LENS_KERNEL = acutance.Kernel("bicubic", (1.7, 0.9), 30)
RENDER_KERNEL = acutance.Kernel("bicubic", (0.3, 0.3))


def to_linear_rgb(photograph):
    """Convert an 8-bit grey or RGB `photograph` to scene-linear RGB."""
    display_rgb = np.atleast_3d(photograph).astype(np.float32) / 255 * np.ones(3, np.float32)
    return conversion.convert_pixels(display_rgb, conversion.DISPLAY, conversion.LINEAR)


def make_original(frame, size):
    """Return `frame` of a slow pan across a portrait, as (size, size, 3) scene-linear RGB."""
    left = 40 + 2 * (frame - FRAMES[0])
    return to_linear_rgb(data.astronaut()[:size, left : left + size])


def make_composite(frame, size):
    """Return the original, the plate and the half-size RGBA of a sharp element that moves over a soft background."""
    y, x = np.mgrid[:size, :size] / size - 0.5
    matte = ((0.3 - np.hypot(x - 0.02 * (frame - FRAMES[1]), y)) * size + 0.5).clip(0, 1)[..., None].astype(np.float32)
    element = np.dstack([to_linear_rgb(data.coffee()[:size, 100 : 100 + size]) * matte, matte])
    background = to_linear_rgb(data.gravel()[:size, :size])
    element_plate = acutance.degrade(element, RENDER_KERNEL, size="half")
    background_plate = acutance.degrade(background, LENS_KERNEL, size="half")
    plate = element_plate[..., :3] + (1 - element_plate[..., 3:]) * background_plate
    return element[..., :3] + (1 - matte) * background, plate, element_plate


def make_pan(size):
    """Return the originals and the plates of a pan of half a plate pixel per frame, forwards and then backwards."""
    originals = [to_linear_rgb(data.astronaut()[235 + step // 2 :, 110 + step :][:size, :size]) for step in range(12)]
    originals += originals[-2:0:-1]
    return originals, [acutance.degrade(original, RENDER_KERNEL, size="half") for original in originals]


def make_badge(size):
    """Return an anti-aliased (size, size, 4) emblem on a transparent background."""
    y, x = (np.mgrid[: 16 * size, : 16 * size] + 0.5) / (8 * size) - 1
    radius = np.hypot(x, y)
    angle = np.arctan2(x, -y)
    is_star = radius * np.cos(np.abs((angle + np.pi / 5) % (2 * np.pi / 5) - np.pi / 5) - 1.26) < 0.2
    labels = np.select([is_star, radius < 0.76, radius < 0.92], [3, 2, 1])
    palette = np.array([[0, 0, 0, 0], [240, 240, 230, 255], [30, 70, 160, 255], [255, 200, 40, 255]], np.float32) / 255
    return palette[labels].reshape(size, 16, size, 16, 4).mean((1, 3))


def make_scan(size):
    """Return the portrait at `size`, printed in four inks and scanned with a screen period of about three pixels."""
    rgb = data.astronaut()[30 : 30 + size, 130 : 130 + size].astype(np.float32) / 255
    tones = separate_inks(rgb.transpose(2, 0, 1)).repeat(6, 1).repeat(6, 2)
    dots = apply_screens(tones, [HalftoneScreen(17, angle) for angle in STANDARD_ANGLES])
    page = 0.95 * (1 - 0.8 * dots[:3]) * (1 - 0.85 * dots[3:])
    return page.reshape(3, size, 6, size, 6).mean((2, 4)).transpose(1, 2, 0)


def save_image(pixels, path, colorspace=conversion.LINEAR):
    depth = "uint8" if colorspace == conversion.DISPLAY else "half"
    write_plate(Plate.from_pixels(pixels, colorspace), path, WriteOptions(depth=depth))


def write_footage(directory, size):
    """Write every example's input to `directory`. `size` is that of the originals, and the plates have half of it."""
    for frame in FRAMES:
        plate = acutance.degrade(make_original(frame, size), LENS_KERNEL, size="half")
        _, composite, element = make_composite(frame, size)
        save_image(plate, directory / f"plate.{frame}.exr")
        save_image(composite, directory / f"composite.{frame}.exr")
        save_image(element, directory / f"element.{frame}.exr")
    passes = cg.render(size // 2)
    write_plate(
        Plate.from_pixels(np.dstack([*passes.values()]), conversion.LINEAR, [*passes]), directory / "render.exr"
    )
    save_image(make_badge(32), directory / "badge.png", conversion.DISPLAY)
    save_image(make_scan(size // 2), directory / "scan.png", conversion.DISPLAY)


if __name__ == "__main__":
    write_footage(Path(__file__).with_name("footage"), 96 if "--small" in sys.argv else 384)
