"""Conversion of plates to the images that a page shows."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import Window
from acutance.core.colour import conversion
from acutance.core.colour.display_view import DisplayView
from acutance.core.plate.layers import extract_beauty_rgba
from acutance.core.plate.model import Plate
from acutance.nodes.comparison.report import EncodedImage

# In pixels.
_OVERVIEW_SIZE = 480
# The display-encoded grey behind transparent pixels, against which both light and dark fringes show.
_BACKGROUND_LEVEL = 0.35


def extract_rgba(plate: Plate, window: Window | None = None) -> Pixels:
    """Return the beauty of `plate` as finite (h, w, 4) RGBA over `window`, by default its display window."""
    window = window or plate.display_window
    return np.nan_to_num(extract_beauty_rgba(conversion.convert_inks_to_rgb(plate.crop(window)), window))


def extract_srgb(plate: Plate) -> Pixels:
    """Return the beauty of `plate` over black, as (h, w, 3) sRGB from 0 to 1, with no view transform."""
    return conversion.convert_pixels(extract_rgba(plate)[..., :3], plate.colorspace, conversion.DISPLAY).clip(0, 1)


def encode_image(rgb: Pixels) -> EncodedImage:
    """Encode the display-encoded (h, w, 3) `rgb` as lossless 8-bit WebP. Lossy artefacts would be taken for ours."""
    buffer = io.BytesIO()
    code_values = (255 * np.nan_to_num(rgb).clip(0, 1)).round().astype(np.uint8)
    Image.fromarray(code_values).save(buffer, "WEBP", lossless=True, quality=20, method=1)
    return buffer.getvalue()


@dataclass(frozen=True)
class Viewer:
    """Shows scene-linear and log plates through `view`, and display-encoded ones as sRGB."""

    view: DisplayView

    def uses_view(self, colorspace: str) -> bool:
        """Return whether a plate in `colorspace` goes through the view."""
        return not conversion.is_data(colorspace) and conversion.get_transfer_type(colorspace) != "display"

    def draw_plate(self, plate: Plate, window: Window | None = None) -> EncodedImage:
        """Return `window` of `plate`, by default its display window."""
        return self._draw_rgba(extract_rgba(plate, window), plate.colorspace)

    def draw_overview(self, plate: Plate) -> EncodedImage:
        """Return the display window of `plate` at a small size."""
        # OpenCV is slow to import.
        import cv2

        rgba = extract_rgba(plate)
        scale = min(1, _OVERVIEW_SIZE / max(rgba.shape[:2]))
        height, width = (max(1, round(size * scale)) for size in rgba.shape[:2])
        overview = cv2.resize(rgba, (width, height), interpolation=cv2.INTER_AREA)
        return self._draw_rgba(np.asarray(overview, np.float32), plate.colorspace)

    def _draw_rgba(self, rgba: Pixels, colorspace: str) -> EncodedImage:
        if self.uses_view(colorspace):
            rgb = self.view.transform_pixels(rgba[..., :3], colorspace)
        else:
            rgb = conversion.convert_pixels(rgba[..., :3], colorspace, conversion.DISPLAY)
        return encode_image(np.asarray(rgb + _BACKGROUND_LEVEL * (1 - rgba[..., 3:]), np.float32))
