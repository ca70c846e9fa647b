"""Upscale's `crop` parameter."""

from acutance.core.arrays.window import Window
from acutance.core.errors import AcutanceError
from acutance.core.plate.model import Plate


def parse_crop(text: str) -> Window:
    """Return the window that `text` gives as `x,y,width,height`. Raise `ValueError` if it is invalid or empty."""
    try:
        window = Window(*map(int, text.replace(",", " ").split()))
    except TypeError, ValueError:
        window = Window(0, 0, 0, 0)
    if window.is_empty:
        raise ValueError(f"{text!r} is not x,y,width,height in integer pixels")
    return window


def locate_crop(crop: str, plate: Plate) -> Window:
    """Return the window of `plate` that `crop` selects, relative to the top left of the display window."""
    display = plate.display_window
    window = parse_crop(crop).translate(display.x, display.y).intersect(display.merge(plate.parts[0].data_window))
    if window.is_empty:
        raise AcutanceError(f"{plate.name}: the crop {crop} lies outside its {display.width}x{display.height} pixels")
    return window
