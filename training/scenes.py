"""Ideal 2x images for the blind models: photographs, generated structures and hard-edged graphics."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.training.codecs import compress_as_jpeg
from acutance.training.image_library import ImageLibrary
from acutance.training.pixel_conversion import to_float32
from acutance.training.structures import draw_structure_scene

# Downscaling a photograph gives it detail up to the Nyquist frequency, as a sharp lens or a render has. This fraction
# of crops is downscaled, by a factor in this range.
_DOWNSCALED_FRACTION = 0.6
_SCALE_RANGE = 0.5, 0.95
# In pixels. An image that is smaller than a crop is mirrored to fill it.
_MIN_IMAGE_SIZE = 96
# The fractions of scenes that are graphics, generated structures, softened, and grey, and of photographs that are
# slightly blurred and slightly sharpened.
_GRAPHIC_FRACTION = 0.05
_STRUCTURE_FRACTION = 0.13
_SOFT_FRACTION = 0.3
_GREY_FRACTION = 0.07
_BLURRED_FRACTION = 0.25
_SHARPENED_FRACTION = 0.08


class SceneSource:
    """A source of random ideal images, most of them crops of the photographs under `directories`."""

    def __init__(self, directories: Sequence[Path]) -> None:
        self.photographs = ImageLibrary(directories, _MIN_IMAGE_SIZE, is_rgb=True)

    def draw_scene(self, rng: np.random.Generator, size: int, *, allows_softening: bool = True) -> Pixels:
        """Return a (size, size, 3) display-encoded image. Highlights may exceed 1."""
        if rng.random() < _GRAPHIC_FRACTION:
            gammas = rng.uniform(0.75, 1, 3).astype(np.float32)
            return np.asarray(draw_graphic(rng, size)[..., None] ** (gammas / gammas.mean()))
        if rng.random() < _STRUCTURE_FRACTION:
            scene = draw_structure_scene(rng, size, self.photographs)
        else:
            scene = self._crop_photograph(rng, size, allows_softening=allows_softening)
        if allows_softening and rng.random() < _SOFT_FRACTION:
            scene = _soften_original(scene, rng)
        return scene.mean(2, keepdims=True).repeat(3, 2) if rng.random() < _GREY_FRACTION else scene

    def _crop_photograph(self, rng: np.random.Generator, size: int, *, allows_softening: bool) -> Pixels:
        """Return a crop whose sharpness and tone vary at random, so that no network can memorise a photograph's."""
        scale = rng.uniform(*_SCALE_RANGE) if rng.random() < _DOWNSCALED_FRACTION else 1
        crop = self.photographs.draw_crop(rng, size, scale)
        if rng.random() < 0.3:
            crop = crop ** np.float32(np.exp(rng.normal(0, 0.15)))
        if rng.random() < 0.25:
            crop = np.ascontiguousarray(crop[..., rng.permutation(3)])
        choice = rng.random()
        if allows_softening and choice < _BLURRED_FRACTION:
            return to_float32(cv2.GaussianBlur(crop, (5, 5), rng.uniform(0.3, 0.6)))
        if _BLURRED_FRACTION <= choice < _BLURRED_FRACTION + _SHARPENED_FRACTION:
            detail = crop - cv2.GaussianBlur(crop, (0, 0), rng.uniform(0.6, 1.5))
            return to_float32(crop + np.float32(rng.uniform(0.1, 0.5)) * detail).clip(0, float(crop.max(initial=1)))
        return crop


def draw_graphic(rng: np.random.Generator, size: int) -> Pixels:
    """Return a (size, size) grey image of overlapping discs, bars and outlines, as in mattes, titles and renders."""
    rows, columns = np.mgrid[:size, :size].astype(np.float32)
    image = np.full((size, size), rng.random(), np.float32)
    edge_width = rng.uniform(0.8, 1.8)
    for _ in range(rng.integers(3, 16)):
        y = rows - rng.uniform(0, size)
        x = columns - rng.uniform(0, size)
        angle = rng.uniform(0, np.pi)
        cos, sin = (1.0, 0.0) if rng.random() < 0.3 else (float(np.cos(angle)), float(np.sin(angle)))
        rotated_x = cos * x + sin * y
        rotated_y = cos * y - sin * x
        half_width = size * rng.uniform(0.03, 0.5)
        half_height = size * rng.uniform(0.1, 0.6) ** 2
        # The distance is positive inside the shape.
        if rng.random() < 0.5:
            distance = half_width - np.hypot(rotated_x, rotated_y)
        else:
            distance = np.minimum(half_width - np.abs(rotated_x), half_height - np.abs(rotated_y))
        if rng.random() < 0.3:
            distance = rng.uniform(0.4, 2.5) - np.abs(distance)
        level = float(np.clip(rng.uniform(-0.2, 1.2), 0, 1))
        image += (distance / edge_width + 0.5).clip(0, 1) * (level - image)
    return image


def _soften_original(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Blur `image`, and add the fine grain or the compression artefacts that a real soft original has."""
    sigma_x, sigma_y = rng.uniform(0.6, 1.7) * np.exp(rng.normal(0, 0.12, 2))
    blurred = to_float32(cv2.GaussianBlur(image, (0, 0), sigma_x, sigmaY=sigma_y))
    # A real lens has some response at even the highest frequency.
    blurred += np.float32(rng.uniform(0, 0.25)) * (image - blurred)
    if blurred.max() <= 1 and rng.random() < 0.3:
        return np.ascontiguousarray(compress_as_jpeg(blurred, rng, min_quality=70))
    grain = rng.standard_normal((*image.shape[:2], 1), np.float32) * np.float32(rng.uniform(0.001, 0.01))
    grainy: Pixels = (blurred + grain).clip(0)
    return grainy
