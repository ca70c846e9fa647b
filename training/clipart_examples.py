"""Training examples for the clip-art network, cropped from drawings and from photographs."""

from typing import NamedTuple

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.srgb import decode_srgb, encode_srgb
from acutance.core.clipart.mixing import RADIUS
from acutance.core.clipart.network import CLASS_NAMES
from acutance.kernels import filters
from acutance.training.drawings import IndexedDrawing
from acutance.training.image_library import ImageLibrary
from acutance.training.label_sampling import SampleGrid, filter_labels, sample_labels
from acutance.training.web_degradation import compress_for_web, draw_resize_filter

# In input pixels: the size of an example's ground truth, and of its input.
_TARGET_SIZE = 20
INPUT_SIZE = _TARGET_SIZE + 2 * RADIUS
# Samples of a drawing for each input pixel. Half of each is odd, so that a 2x pixel has a sample at its centre. Most of
# the error is in the smallest images, but a resized or compressed logo is seldom that small.
_CLEAN_OVERSAMPLINGS = (18, 18, 18, 18, 18, 18, 14, 10, 10, 10, 6)
_DEGRADED_OVERSAMPLINGS = (14, 10, 10, 10, 6, 6)


class ClipArtExample(NamedTuple):
    """The network's (24, 24, 4) input, its two (40, 40, 4) target images, and its (20, 20, 3) target classes."""

    source: Pixels
    crisp: Pixels
    smooth: Pixels
    classes: Pixels


def crop_drawing(drawing: IndexedDrawing, rng: np.random.Generator, *, is_degraded: bool) -> ClipArtExample:
    """Return a crop of `drawing`. It is box filtered or, if `is_degraded`, resized or compressed as on the web."""
    grid_oversampling = drawing.samples_per_grid_pixel
    is_on_grid = grid_oversampling is not None and rng.random() < (0.15 if drawing.is_flat else 0.6)
    oversamplings = _DEGRADED_OVERSAMPLINGS if is_degraded or not drawing.is_flat else _CLEAN_OVERSAMPLINGS
    oversampling = grid_oversampling if grid_oversampling and is_on_grid else int(rng.choice(oversamplings))
    is_compressed = is_degraded and rng.random() < 0.6
    palette = _augment_palette(drawing, rng, is_opaque=is_compressed or rng.random() < 0.8)
    labels = drawing.labels
    is_aligned = is_on_grid or rng.random() < (0.3 if is_degraded else 0.7)
    origin = _draw_crop_origin(labels, oversampling, rng, is_aligned=is_aligned)

    is_resized = is_degraded and rng.random() < (0.7 if is_compressed else 0.9)
    filter_function = draw_resize_filter(rng) if is_resized else filters.evaluate_box
    in_linear_light = bool(rng.random() < (0.12 if is_degraded else 0.02) and palette[:, 3].min() == 1)
    source_grid = SampleGrid(origin, oversampling, INPUT_SIZE)
    source = filter_labels(labels, decode_srgb(palette) if in_linear_light else palette, source_grid, filter_function)
    source = (encode_srgb(source) if in_linear_light else source).clip(0, 1)
    rgb = source[..., :3]
    source[..., :3] = compress_for_web(rgb, rng) if is_compressed else rgb.clip(0, source[..., 3:])

    target_grid = SampleGrid(origin + RADIUS * oversampling, oversampling // 2, 2 * _TARGET_SIZE)
    smooth = filter_labels(labels, palette, target_grid, filters.evaluate_box)
    centre_grid = target_grid._replace(origin=target_grid.origin + oversampling // 4)
    centre_labels = sample_labels(labels, centre_grid, background_label=len(palette) - 1)
    classes = np.zeros((_TARGET_SIZE, _TARGET_SIZE, len(CLASS_NAMES)), np.float32)
    classes[..., CLASS_NAMES.index("shaded")] = np.append(drawing.is_gradient, values=False)[centre_labels[::2, ::2]]
    classes[..., CLASS_NAMES.index("compressed")] = is_compressed
    example = ClipArtExample((np.round(source * 255) / 255).astype(np.float32), palette[centre_labels], smooth, classes)

    # At render time an image is padded with its background, which starts on a pixel boundary and may cut the drawing.
    if rng.random() < 0.5:
        inset = rng.integers(4, size=2)
        start = -origin // oversampling + (inset if rng.random() < 0.2 else 0)
        stop = -((origin - labels.shape) // oversampling)
        _fill_padding(example, start, stop, background=palette[-1])
    row_step = rng.choice([-1, 1])
    rotation_count = int(rng.integers(4))
    return ClipArtExample(*(np.rot90(image[::row_step], rotation_count) for image in example))


def crop_photograph(photographs: ImageLibrary, rng: np.random.Generator) -> ClipArtExample:
    """Return a crop of one of `photographs`. It has target classes, and its target images are zero."""
    rgb = photographs.draw_crop(rng, INPUT_SIZE).clip(0, 1)
    is_compressed = rng.random() < 0.4
    if rng.random() < 0.15:
        rgb = rgb[..., 1:2].repeat(3, 2)
    rgb = compress_for_web(rgb, rng) if is_compressed else np.round(rgb * 255) / 255
    ground_truth = {"shaded": True, "photograph": True, "compressed": is_compressed}
    classes = np.tile(
        np.array([ground_truth[name] for name in CLASS_NAMES], np.float32), (_TARGET_SIZE, _TARGET_SIZE, 1)
    )
    zeros = np.zeros((2 * _TARGET_SIZE, 2 * _TARGET_SIZE, 4), np.float32)
    return ClipArtExample(np.dstack([rgb, np.ones_like(rgb[..., 0])]), zeros, zeros, classes)


def _fill_padding(example: ClipArtExample, start: np.ndarray, stop: np.ndarray, background: Pixels) -> None:
    """Fill `example` with `background` outside `start` to `stop`, which are each a row and a column of its input."""
    is_padding = np.ones((INPUT_SIZE, INPUT_SIZE), bool)
    is_padding[tuple(map(slice, start.clip(0), stop.clip(0), strict=True))] = False
    example.source[is_padding] = np.round(background * 255) / 255
    is_padding_2x = is_padding[RADIUS:-RADIUS, RADIUS:-RADIUS].repeat(2, 0).repeat(2, 1)
    example.crisp[is_padding_2x] = background
    example.smooth[is_padding_2x] = background


def _draw_crop_origin(
    labels: np.ndarray, oversampling: int, rng: np.random.Generator, *, is_aligned: bool
) -> np.ndarray:
    """Return the first row and column, in samples, of a crop that contains edges. It may extend beyond `labels`."""
    size_difference = np.array(labels.shape) // oversampling - INPUT_SIZE
    overhang = RADIUS + 2
    limits = -overhang, size_difference + overhang
    for _ in range(5):
        pixel_origin = rng.integers(np.minimum(*limits), np.maximum(*limits) + 1)
        origin: np.ndarray = pixel_origin * oversampling + (0 if is_aligned else rng.integers(oversampling, size=2))
        grid = SampleGrid(origin + RADIUS * oversampling, oversampling, _TARGET_SIZE)
        samples = sample_labels(labels, grid, background_label=0)
        if (samples[1:] != samples[:-1]).mean() > 0.08:
            break
    return origin


def _augment_palette(drawing: IndexedDrawing, rng: np.random.Generator, *, is_opaque: bool) -> Pixels:
    """Return the (n, 4) palette of `drawing`, randomly recoloured, followed by the colour of its background."""
    palette = np.pad(drawing.palette, [(0, 1), (0, 0)])
    choice = rng.random()
    if choice < 0.15 and drawing.is_flat and not drawing.is_stroked:
        # Artists use a few hues in several shades, and black and white far more than uniform sampling gives.
        hues = rng.beta(0.6, 0.6, (4, 3))[rng.integers(4, size=len(palette))]
        extremes = rng.choice([0.0, 1.0], (len(palette), 1))
        palette[:, :3] = (hues + rng.beta(0.5, 0.9, (len(palette), 1)) * (extremes - hues)) * palette[:, 3:]
    elif choice < 0.35:
        palette[:, :3] = palette[:, rng.permutation(3)]
    elif choice < 0.4:
        palette[:, :3] = palette[:, 3:] - palette[:, :3]
    if is_opaque:
        background = np.append(np.ones(3) if rng.random() < 0.7 else rng.beta(0.5, 0.5, 3), 1)
        palette += (1 - palette[:, 3:]) * background
        palette[:, 3] = 1
    return palette
