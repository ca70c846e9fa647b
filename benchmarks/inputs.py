"""Inputs for the timed benchmarks, made from images that nothing was trained or tuned on."""

from functools import cache
from typing import NamedTuple

import numpy as np
from blurred_plates import blur_in_light, draw_disc_weights
from common import HELD_OUT_SEED, load_photographs
from grainy_plates import add_grain
from support import SHARP, downsample_by_box, downsample_through_kernel, write_image

from acutance.core.halftone.screen import STANDARD_ANGLES, HalftoneScreen, apply_screens, separate_inks
from acutance.training.drawings import rasterise_svg
from acutance.training.icons import draw_flat_icon


class ShotSize(NamedTuple):
    width: int
    height: int
    layer_count: int = 1
    frame_count: int = 1


SHOT_SIZES = {
    "64": ShotSize(64, 64),
    "HD": ShotSize(1920, 1080),
    "4K": ShotSize(4096, 2160),
    "layers": ShotSize(1920, 1080, layer_count=40),
    "frames": ShotSize(240, 135, frame_count=100),
}


def _tile_strip(strip, width, height):
    return np.tile(strip, (height // len(strip) + 1, width // strip.shape[1] + 1, 1))[:height, :width].copy()


@cache
def _load_photograph_strip(directory):
    images = [
        downsample_through_kernel(image, SHARP)[:128] for image in load_photographs(directory) if len(image) >= 256
    ]
    return np.hstack(images).clip(0, 1)


def composite_over_white(drawing):
    """Return the RGBA samples of the indexed `drawing` over a white background."""
    return (drawing.palette + 1 - drawing.palette[:, 3:])[drawing.labels]


def make_mosaic(options, width, height):
    """Return a display-encoded mosaic of photographs, with detail throughout."""
    return _tile_strip(_load_photograph_strip(options.image_directory), width, height)


def make_defocused_mosaic(options, width, height):
    """Return the mosaic through a disc, since Deblur leaves a sharp plate unchanged."""
    plate, _ = blur_in_light(make_mosaic(options, width + 64, height + 64), draw_disc_weights(4))
    return plate[:height, :width]


def make_grainy_mosaic(options, width, height):
    return add_grain(make_mosaic(options, width, height)[None], "digital")[0].clip(0, 1)


def make_sprite_sheet(_options, width, height):
    rng = np.random.default_rng(HELD_OUT_SEED)
    drawings = filter(None, (rasterise_svg(draw_flat_icon(rng), 256) for _ in range(12)))
    strip = np.hstack([downsample_by_box(composite_over_white(drawing), 4) for drawing in drawings])
    return _tile_strip(np.round(strip[..., :3] * 255) / np.float32(255), width, height)


def make_scan(options, width, height):
    """Return the mosaic, printed in four inks and scanned."""
    inks = separate_inks(make_mosaic(options, width, height).transpose(2, 0, 1)).repeat(2, 1).repeat(2, 2)
    dots = apply_screens(inks, [HalftoneScreen(7.3, angle) for angle in STANDARD_ANGLES]).transpose(1, 2, 0)
    return downsample_by_box((1 - 0.8 * dots[..., :3]) * (1 - 0.8 * dots[..., 3:]))


def write_pan(options, make_image, size, directory, name="in"):
    """Write a slow pan as scene-linear half-float EXRs whose light passes sum to the beauty. Return its pattern."""
    linear_rgb = make_image(options, size.width + size.frame_count, size.height) ** 2.2
    pass_count = size.layer_count - 1
    channel_names = [*"RGB", *(f"light{index}.{channel}" for index in range(pass_count) for channel in "RGB")]
    for index in range(size.frame_count):
        beauty = linear_rgb[:, index : index + size.width]
        pixels = np.dstack([beauty, *[beauty / max(pass_count, 1)] * pass_count])
        write_image(directory / f"{name}.{index + 1:04d}.exr", pixels, "half", channel_names)
    return directory / f"{name}.####.exr"
