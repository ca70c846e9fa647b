"""The icons of nodes in a host's menus and node graph."""

import io
import re

from PIL import Image, ImageDraw, ImageFont

# In pixels. Hosts reduce icons to about 24.
_ICON_SIZE = 96
_BACKGROUND_COLOUR = (32, 36, 44)
_TEXT_COLOUR = (245, 245, 245)
_ACCENT_COLOUR = (242, 166, 50)
_BLOCK_COUNT = 4


def draw_icon(name: str) -> bytes:
    """Return a PNG file of two letters of `name`, above a ramp that goes from blocks to smooth."""
    icon = Image.new("RGBA", (_ICON_SIZE, _ICON_SIZE))
    canvas = ImageDraw.Draw(icon)
    canvas.rounded_rectangle((0, 0, _ICON_SIZE - 1, _ICON_SIZE - 1), _ICON_SIZE // 7, _BACKGROUND_COLOUR)
    font = ImageFont.load_default(_ICON_SIZE // 2)
    canvas.text((_ICON_SIZE / 2, _ICON_SIZE * 0.36), _abbreviate(name), _TEXT_COLOUR, font, "mm", stroke_width=1)
    step = _ICON_SIZE / 10
    left, bottom = step, _ICON_SIZE - step
    for index in range(_BLOCK_COUNT):
        canvas.rectangle((left + index * step, bottom - (index + 1) * step / 3, _ICON_SIZE / 2, bottom), _ACCENT_COLOUR)
    right = _ICON_SIZE - step
    height = _BLOCK_COUNT * step / 3
    slope = [(_ICON_SIZE / 2, bottom), (_ICON_SIZE / 2, bottom - height), (right, bottom - 2 * height), (right, bottom)]
    canvas.polygon(slope, _ACCENT_COLOUR)
    file = io.BytesIO()
    icon.save(file, "PNG")
    return file.getvalue()


def _abbreviate(name: str) -> str:
    """Return the initials of `name` if it has two words. Otherwise return its first letter, and that of its stem."""
    initials = "".join(re.findall("[A-Z]", name))
    return initials[:2] if len(initials) > 1 else name[0] + re.sub("^(De|Re|.)", "", name)[:1]
