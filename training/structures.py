"""Generated scenes of fine periodic structure in perspective: windows, bricks, railings and lettering.

Such structure is common on buildings, and it aliases. General photographs have too little of it to train on.
"""

import string
from collections.abc import Callable

import cv2
import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.training.image_library import ImageLibrary
from acutance.training.pixel_conversion import to_float32

_OVERSAMPLING = 3
# A texture is a tileable square with this many cells along each edge, and a cell has this size in texels.
_CELL_COUNT = 8
_CELL_SIZE = 32
# In pixels of the scene, at a surface's centre. Downsampling by 2 aliases periods under 4.
_PERIOD_RANGE = 3.5, 40.0
# The size of the photograph crop that a texture's colours come from.
_SWATCH_SIZE = 96


def draw_structure_scene(rng: np.random.Generator, size: int, photographs: ImageLibrary) -> Pixels:
    """Return a (size, size, 3) display-encoded scene of one to four textured surfaces.

    RGB `photographs` supply the background, the colours and the lighting.
    """
    scene = photographs.draw_crop(rng, size).clip(0, 1)
    sample_count = size * _OVERSAMPLING
    for index in range(rng.integers(1, 5)):
        surface = cv2.warpPerspective(
            _draw_texture(rng, photographs),
            _draw_homography(rng, sample_count),
            (sample_count, sample_count),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_WRAP,
        )
        if index > 0 or rng.random() < 0.4:
            surface = cv2.copyTo(surface, _draw_half_plane_mask(rng, sample_count))
        layer = _downsample_surface(surface, size, rng)
        # Lighting and reflections vary independently of the cells.
        lighting = 1 + np.float32(rng.uniform(0, 0.7)) * (photographs.draw_crop(rng, size).clip(0, 1) - 0.5)
        scene = scene * (1 - layer[..., 3:]) + layer[..., :3] * lighting
    grain = rng.standard_normal((size, size, 1), np.float32) * np.float32(rng.uniform(0, 0.008))
    return to_float32((scene + grain).clip(0, 1))


def _draw_texture(rng: np.random.Generator, photographs: ImageLibrary) -> np.ndarray:
    """Return a square of cells in premultiplied 8-bit RGBA. Each cell has a slightly different brightness."""
    swatch = photographs.draw_crop(rng, _SWATCH_SIZE).clip(0, 1)

    def draw_colour() -> tuple[int, ...]:
        rgb = swatch[rng.integers(_SWATCH_SIZE), rng.integers(_SWATCH_SIZE)]
        return *(int(value) for value in (255 * (rgb - rgb.mean() + rng.random())).clip(0, 255)), 255

    choice = rng.random()
    cell = np.full((_CELL_SIZE, _CELL_SIZE, 4), draw_colour(), np.uint8)
    if choice < 0.1:
        texture = np.tile(cell, (_CELL_COUNT, _CELL_COUNT, 1))
        _add_lettering(texture, rng, draw_colour())
        return texture
    if choice < 0.25:
        crop_size = int(rng.integers(8, 64))
        crop = swatch[:crop_size, :crop_size]
        cell[..., :3] = 255 * cv2.resize(crop, (_CELL_SIZE, _CELL_SIZE), interpolation=cv2.INTER_AREA)
    elif choice < 0.45:
        # Railings and fences are transparent between their bars.
        cell[:] = 0
    _add_bars(cell, rng, draw_colour, max_width_fraction=0.5)
    texture = np.tile(cell, (_CELL_COUNT, _CELL_COUNT, 1))
    gains = np.exp(rng.normal(0, rng.choice([0.01, 0.05, 0.2]), (_CELL_COUNT, _CELL_COUNT, 1))).astype(np.float32)
    texture[..., :3] = (texture[..., :3] * gains.repeat(_CELL_SIZE, 0).repeat(_CELL_SIZE, 1)).clip(0, 255)
    if rng.random() < 0.2:
        # Alternate courses of bricks are offset.
        is_odd_course = np.arange(len(texture)) // _CELL_SIZE % 2 == 1
        texture[is_odd_course] = np.roll(texture[is_odd_course], _CELL_SIZE // 2, 1)
    if rng.random() < 0.4:
        # Floors and pillars have a longer period than the cells.
        _add_bars(texture, rng, draw_colour, max_width_fraction=0.08)
    return texture


def _add_bars(
    image: np.ndarray, rng: np.random.Generator, draw_colour: Callable[[], tuple[int, ...]], max_width_fraction: float
) -> None:
    """Add bars to the square `image`, some of partial length, as panes and sills are."""
    size = len(image)
    has_both_directions = rng.random() < 0.6
    for _ in range(rng.integers(1, 5)):
        first_row = rng.integers(size)
        width = max(1, int(size * max_width_fraction * rng.random() ** 1.5))
        start, stop = sorted(rng.integers(size, size=2)) if rng.random() < 0.25 else (0, size)
        view = image.swapaxes(0, 1) if has_both_directions and rng.random() < 0.5 else image
        view[np.arange(first_row, first_row + width) % size, start:stop] = draw_colour()


def _add_lettering(texture: np.ndarray, rng: np.random.Generator, colour: tuple[int, ...]) -> None:
    font = int(rng.choice([cv2.FONT_HERSHEY_SIMPLEX, cv2.FONT_HERSHEY_TRIPLEX]))
    thickness = int(rng.integers(1, 4))
    for line_index in range(_CELL_COUNT):
        text = "".join(rng.choice(list(string.ascii_letters + string.digits + 9 * " "), 20))
        cv2.putText(texture, text, (0, (line_index + 1) * _CELL_SIZE - 8), font, 0.9, colour, thickness, cv2.LINE_AA)


def _draw_homography(rng: np.random.Generator, size: int) -> np.ndarray:
    """Return the homography from a scene of `size` samples to a texture. Most are nearly upright."""
    rotation = rng.integers(2) * np.pi / 2 + rng.normal(0, rng.choice([0.03, 0.15, 1]))
    axis_angles = rotation + np.array([0, np.pi / 2 + rng.normal(0, rng.choice([0.05, 0.35]))])
    log_periods = rng.uniform(*np.log(_PERIOD_RANGE)) + rng.normal(0, 0.4, 2)
    periods = np.exp(log_periods).clip(_PERIOD_RANGE[0]) * _OVERSAMPLING
    homography = np.eye(3)
    homography[:2, :2] = np.stack([np.cos(axis_angles), np.sin(axis_angles)], 1) * (_CELL_SIZE / periods[:, None])
    homography[2, :2] = rng.uniform(-0.45, 0.45, 2) / size
    return homography @ [[1, 0, -size / 2], [0, 1, -size / 2], [0, 0, 1]]


def _draw_half_plane_mask(rng: np.random.Generator, size: int) -> np.ndarray:
    angle = rng.uniform(0, 2 * np.pi)
    offsets = np.arange(size, dtype=np.float32) - size / 2
    distance = offsets[:, None] * np.float32(np.sin(angle)) + offsets * np.float32(np.cos(angle))
    return np.asarray(distance > rng.uniform(-0.3, 0.3) * size, np.uint8)


def _downsample_surface(surface: np.ndarray, size: int, rng: np.random.Generator) -> Pixels:
    """Downsample the uint8 `surface` to `size` as floats, as sharp as a downscaled photograph or slightly softer."""
    blurred = cv2.GaussianBlur(surface, (0, 0), rng.uniform(0.15, 0.45) * _OVERSAMPLING)
    return to_float32(cv2.resize(blurred, (size, size), interpolation=cv2.INTER_AREA) / np.float32(255))
