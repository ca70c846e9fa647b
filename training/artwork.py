"""Source artwork for the print simulator: separated photographs, and comic line art with lettering and flat tints."""

import string
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.errors import require_extra
from acutance.core.halftone.screen import separate_inks
from acutance.training.image_library import ImageLibrary

with require_extra("train"):
    from PIL import Image, ImageDraw, ImageFont

# The number of flat colours on one comic page.
_TINT_COUNT = 12


class PrintArtwork:
    """Photographs to print, served as random crops that are separated into inks."""

    def __init__(self, directories: Sequence[Path], max_crop_size: int) -> None:
        self.photographs = ImageLibrary(directories, max_crop_size, is_rgb=True, scales=(1, 0.6))

    def draw_photograph(self, rng: np.random.Generator, size: int, oversampling: int = 1, zoom: float = 1) -> Pixels:
        """Return the (4, n, n) inks of a crop that is upscaled by `zoom`, where n is `size * oversampling`."""
        rgb = self.photographs.draw_crop(rng, round(size / zoom)).transpose(2, 0, 1)
        if rng.random() < 0.08:
            rgb = rgb[1:2].repeat(3, 0)
        inks = separate_inks(rgb, rng.uniform(1.2, 3) if rng.random() < 0.6 else 2)
        if rng.random() < 0.2:
            inks[:3] += inks[3] * (1 - inks[:3]) * rng.uniform(0, 0.8)
        mode = "nearest" if zoom == 1 and rng.random() < 0.5 else "bilinear"
        return functional.interpolate(torch.from_numpy(inks)[None], size * oversampling, mode=mode)[0].numpy()


def draw_comic(rng: np.random.Generator, size: int, oversampling: int, zoom: float = 1) -> Pixels:
    """Return the (4, n, n) inks of flat tints under black outlines, brush strokes, hatching and lettering.

    n is `size * oversampling`. `zoom` scales the content.
    """
    tint_indices, line_coverage = draw_line_art(rng, size, oversampling, zoom)
    inks = draw_tint_inks(rng, tint_indices)
    inks[3] = np.maximum(inks[3], line_coverage)
    return inks


def draw_line_art(
    rng: np.random.Generator, size: int, oversampling: int, zoom: float, *, has_hairlines: bool = False
) -> tuple[NDArray[np.uint8], Pixels]:
    """Return a comic's (n, n) tint indices and its black line's coverage from 0 to 1. n is `size * oversampling`."""
    sample_count = size * oversampling
    page = _ComicPage(rng, sample_count, unit=oversampling * zoom * rng.uniform(0.7, 2.0))
    density = max(1.0, (sample_count / page.unit / 60) ** 2)
    for _ in range(int(rng.uniform(2, 7) * density)):
        page.add_outlined_shape()
    for _ in range(int(rng.uniform(0, 7) * density)):
        page.add_brush_strokes()
    if rng.random() < 0.3:
        page.add_speech_balloon()
    for _ in range(rng.integers(7) if has_hairlines else 0):
        page.add_hairline(oversampling)
    return np.asarray(page.tint_image), np.asarray(page.line_image) / np.float32(255)


def draw_tint_inks(rng: np.random.Generator, tint_indices: NDArray[np.uint8]) -> Pixels:
    """Return (4, n, n) inks that give each of the (n, n) `tint_indices` a random flat colour."""
    shape = _TINT_COUNT, 4
    tints = rng.choice([0, 0, 0.25, 0.5, 1], shape) if rng.random() < 0.7 else rng.random(shape) ** 2
    tints[0] = 0
    tints[:, 3] *= np.where(rng.random(_TINT_COUNT) < 0.15, 0.5, 0)
    inks: Pixels = tints.astype(np.float32).T[:, tint_indices]
    return inks


class _ComicPage:
    """The tint layer and the line layer of a page. `size` and `unit`, the typical line width, are in samples."""

    def __init__(self, rng: np.random.Generator, size: int, unit: float) -> None:
        self._rng = rng
        self._size = size
        self.unit = unit
        self.tint_image = Image.new("L", (size, size), int(rng.integers(_TINT_COUNT)))
        self.line_image = Image.new("L", (size, size))
        self._tint_layer = ImageDraw.Draw(self.tint_image)
        self._line_layer = ImageDraw.Draw(self.line_image)

    def add_outlined_shape(self) -> None:
        rng = self._rng
        angles = np.linspace(0, 2 * np.pi, 28)
        mean_radius = self.unit * rng.uniform(8, 45)
        harmonics = (rng.normal(0, 0.3 / order) * np.cos(order * angles + rng.uniform(0, 7)) for order in (2, 3, 5))
        radii = np.asarray(mean_radius * (1 + sum(harmonics)))
        centre = rng.uniform(0, self._size, 2)
        outline = (centre + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])).ravel().tolist()
        self._tint_layer.polygon(outline, int(rng.integers(_TINT_COUNT)))
        self._line_layer.polygon(outline, 255 if rng.random() < 0.12 else 0)
        self._line_layer.line(outline, 255, max(1, round(self.unit * rng.uniform(0.7, 2.2))), "curve")

    def add_brush_strokes(self) -> None:
        """Add one tapered stroke, or several parallel ones as hatching. Points are complex numbers."""
        rng = self._rng
        positions = np.linspace(-1, 1, 9)
        centre_line = self.unit * rng.uniform(4, 25) * (positions + 1j * rng.normal(0, 0.25) * positions**2)
        half_width = 1j * self.unit * rng.uniform(0.3, 1.6) * (1.1 - positions**2)
        outline = np.append(centre_line + half_width, (centre_line - half_width)[::-1])
        rotation = np.exp(1j * rng.uniform(0, 7))
        origin = complex(*rng.uniform(0, self._size, 2))
        spacing = self.unit * rng.uniform(2.2, 5)
        for index in range(1 if rng.random() < 0.6 else rng.integers(3, 9)):
            stroke = origin + rotation * (outline + 1j * spacing * index)
            self._line_layer.polygon(stroke.view(float).tolist(), 255)

    def add_speech_balloon(self) -> None:
        rng = self._rng
        font_height = round(self.unit * rng.uniform(8, 14))
        top = rng.uniform(-0.3, 0.6) * self._size
        bounds = (0, top, self._size, top + 4.5 * font_height)
        tint_index = int(rng.integers(_TINT_COUNT))
        self._tint_layer.rectangle(bounds, tint_index if rng.random() < 0.3 else 0)
        self._line_layer.rectangle(bounds, 0)
        alphabet = list(string.ascii_uppercase + "   ,.!" if rng.random() < 0.8 else string.ascii_lowercase + "    ")
        text = "\n".join("".join(rng.choice(alphabet, 2 + 2 * self._size // font_height)) for _ in range(4))
        origin = -rng.uniform(0, font_height), top
        font = _load_font(font_height)
        self._line_layer.multiline_text(origin, text, 255, font, spacing=0, stroke_width=int(rng.integers(2)))

    def add_hairline(self, oversampling: int) -> None:
        """Add a black or white line that crosses the page, about a pixel wide."""
        rng = self._rng
        endpoints = rng.uniform(-0.3, 1.3, (2, 2)) * self._size
        if rng.random() < 0.2:
            # Panel borders are horizontal or vertical.
            axis = rng.integers(2)
            endpoints[1, axis] = endpoints[0, axis]
        coverage = 255 if rng.random() < 0.85 else 0
        self._line_layer.line(endpoints.ravel().tolist(), coverage, round(oversampling * rng.uniform(0.9, 1.8)))


@cache
def _load_font(height: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(height)
