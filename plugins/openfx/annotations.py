"""The wipe's line, handles and labels, and the legend of the map of kernels.

They are drawn in a preview's pixels, since only some hosts let a plugin draw in the viewer without OpenGL. Sizes are
in rendered pixels, which a viewer shows at about the same size at any zoom.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import Window
from acutance.core.colour import conversion
from acutance.nodes.upscale.previews import SIGMA_RANGE, colourise_sigmas

_FONT_SIZE = 14
_TAG_HEIGHT = 22
_PADDING = 6
# Handles repeat down the line, so that any viewer that shows the line shows one.
_HANDLE_SPACING = 400
_LEGEND_SIZE = (200, 40)
# A smaller frame gets only the line.
_MIN_FRAME_SIZE = 100
_DARK = (16, 16, 16, 255)
_LIGHT = (255, 255, 255, 255)


class Sprite(NamedTuple):
    """An sRGB `image` with straight alpha, whose top left corner is at `x`, `y`."""

    image: Image.Image
    x: int
    y: int


def locate_wipe(frame: Window, fraction: float) -> float:
    """Return the x coordinate of a wipe at `fraction` of the width of `frame`."""
    return frame.x + fraction * frame.width


def create_wipe_sprites(frame: Window, fraction: float, labels: tuple[str, str]) -> Iterator[Sprite]:
    """Yield the line of a wipe at `fraction` of `frame`, and its handles, with the left and right `labels`."""
    x = int(np.ceil(locate_wipe(frame, fraction)))
    yield Sprite(Image.new("RGBA", (3, frame.height), _DARK), x - 1, frame.y)
    yield Sprite(Image.new("RGBA", (1, frame.height), _LIGHT), x, frame.y)
    if min(frame.width, frame.height) < _MIN_FRAME_SIZE:
        return
    left_tag, right_tag = map(_draw_tag, labels)
    handle = _draw_handle()
    offset = handle.width // 2
    handle_count = max(round(frame.height / _HANDLE_SPACING), 1)
    for index in range(handle_count):
        y = frame.y + round((index + 0.5) * frame.height / handle_count) - _TAG_HEIGHT // 2
        yield Sprite(handle, x - offset, y)
        yield Sprite(left_tag, x - offset - _PADDING - left_tag.width, y)
        yield Sprite(right_tag, x + offset + 1 + _PADDING, y)


def create_legend_sprites(frame: Window, labels: tuple[str, str]) -> Iterator[Sprite]:
    """Yield the map's colour ramp in the bottom left corner of `frame`, with `labels` for its two ends."""
    if min(frame.width, frame.height) < _MIN_FRAME_SIZE:
        return
    width, height = _LEGEND_SIZE
    legend = Image.new("RGBA", _LEGEND_SIZE, _DARK)
    sigmas = np.tile(np.linspace(*SIGMA_RANGE, width - 2 * _PADDING, dtype=np.float32), (2 * _PADDING, 1))
    ramp = colourise_sigmas(sigmas, np.full_like(sigmas, 0.5))
    legend.paste(Image.fromarray((255 * ramp).round().astype(np.uint8)), (_PADDING, _PADDING))
    canvas = ImageDraw.Draw(legend)
    for label, x, anchor in zip(labels, (_PADDING, width - _PADDING), ("ls", "rs"), strict=True):
        canvas.text((x, height - _PADDING), label, _LIGHT, ImageFont.load_default(_FONT_SIZE), anchor)
    yield Sprite(legend, frame.x + _PADDING, frame.bottom - height - _PADDING)


def composite_sprites(rgba: Sequence[Pixels], window: Window, sprites: Sequence[Sprite], space: str) -> list[Pixels]:
    """Return `sprites` over the four (h, w) premultiplied planes `rgba`, which cover `window` in colour `space`."""
    planes = [plane.copy() for plane in rgba]
    for image, x, y in sprites:
        bounds = Window(x, y, image.width, image.height)
        overlap = bounds.intersect(window)
        if overlap.is_empty:
            continue
        pixels = np.asarray(image)[overlap.to_slices(bounds)] / np.float32(255)
        colours = conversion.convert_pixels(np.ascontiguousarray(pixels[..., :3]), conversion.DISPLAY, space)
        for plane, value in zip(planes, [*np.moveaxis(colours, 2, 0), 1], strict=True):
            target = plane[overlap.to_slices(window)]
            target += pixels[..., 3] * (value - target)
    return planes


@cache
def _draw_tag(text: str) -> Image.Image:
    font = ImageFont.load_default(_FONT_SIZE)
    tag = Image.new("RGBA", (round(font.getlength(text)) + 2 * _PADDING, _TAG_HEIGHT), _DARK)
    ImageDraw.Draw(tag).text((_PADDING, _TAG_HEIGHT // 2), text, _LIGHT, font, "lm")
    return tag


@cache
def _draw_handle() -> Image.Image:
    """Return a disc with an arrow to each side. It is drawn at four times its size, for anti-aliasing."""
    size = _TAG_HEIGHT + 1
    radius = 2 * size
    handle = Image.new("RGBA", (2 * radius, 2 * radius))
    canvas = ImageDraw.Draw(handle)
    canvas.circle((radius, radius), radius - 1, _LIGHT, _DARK, 4)
    for direction in -1, 1:
        base, tip = radius + direction * radius * 0.15, radius + direction * radius * 0.7
        canvas.polygon([(base, radius * 0.6), (tip, radius), (base, radius * 1.4)], _DARK)
    return handle.reduce(4)
