"""The matte generator's recipe."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.blind.networks.matte import MatteGenerator, build_matte_operators, clamp_coverage
from acutance.core.blind.physics.operators import PeriodicBlur, crop_margin
from acutance.core.blind.physics.wiener import build_downsampling_filters
from acutance.kernels.shape import add_variance
from acutance.kernels.space import Taps, apply_unsharp_mask
from acutance.training.blurs import draw_lens_taps, draw_taps
from acutance.training.image_library import ImageLibrary
from acutance.training.pixel_conversion import to_float32
from acutance.training.recipe import Recipe

# In ideal pixels. Shapes are drawn at _OVERSAMPLING times that size, and then anti-aliased.
_CROP_SIZE = 80
_OVERSAMPLING = 4
_BATCH_SIZE = 6
# The fractions of mattes that have a wrong kernel, and that have one unrelated to the plate's, as roto does.
_WRONG_KERNEL_FRACTION = 0.6
_ROTO_FRACTION = 0.08
# As a standard deviation. Mattes with a smaller error have less weight in the loss.
_ERROR_FLOOR = 0.008
# To conserve coverage, the error in the mean of a square of this size, in plate pixels, has this weight.
_COVERAGE_WINDOW_SIZE = 5
_COVERAGE_WEIGHT = 6.0
# Squared error alone tolerates a faint haze, which a viewer's transfer function makes visible.
_ABSOLUTE_ERROR_WEIGHT = 0.06


class MatteRecipe(Recipe[MatteGenerator]):
    """Six 80-pixel mattes a step: shapes, wires, foliage and smoke, most with a wrong kernel; log MSE; SOAP."""

    network_class = MatteGenerator
    learning_rate = 0.004

    def __init__(self, directories: Sequence[Path], device: torch.device, weights: Path | None) -> None:
        super().__init__(directories, device, weights)
        self.photographs = ImageLibrary(directories, _CROP_SIZE)

    def compute_loss(self, network: MatteGenerator, rng: np.random.Generator) -> Tensor:
        examples = [(self._draw_matte(rng), *_draw_kernels(rng)) for _ in range(_BATCH_SIZE)]
        mattes, true_taps, estimated_taps = (
            torch.from_numpy(np.array(column, np.float32)).to(self.device) for column in zip(*examples, strict=True)
        )
        ideal = functional.pixel_unshuffle(mattes[:, None], 2)
        blur = PeriodicBlur(build_matte_operators(estimated_taps))
        clean = blur.filter(ideal, build_downsampling_filters(true_taps)).clamp(0, 1)
        plates = torch.from_numpy(np.stack([_add_noise(plate, rng) for plate in clean.cpu().numpy()])).to(self.device)
        phases, _ = network(plates, blur, in_light=False)
        # A small fraction of the unclamped error provides a gradient where the clamp has none.
        errors = crop_margin(clamp_coverage(phases, plates).lerp(phases, 0.03) - ideal, 3)
        coverage_errors = functional.avg_pool2d(errors.mean(1, keepdim=True), _COVERAGE_WINDOW_SIZE, 2)
        row_losses = (
            errors.square().mean((1, 2, 3))
            + _COVERAGE_WEIGHT * coverage_errors.square().mean((1, 2, 3))
            + _ABSOLUTE_ERROR_WEIGHT * errors.abs().mean((1, 2, 3))
        )
        loss: Tensor = (row_losses + _ERROR_FLOOR**2).log().mean() / 40
        return loss

    def _draw_matte(self, rng: np.random.Generator) -> Pixels:
        """Return (_CROP_SIZE, _CROP_SIZE) coverage: a few elements, some blurred, each added or held out."""
        matte = np.zeros((_CROP_SIZE, _CROP_SIZE), np.float32)
        # A renderer's pixel filter, as a sigma in ideal pixels in addition to the pixel's area.
        filter_sigma = rng.uniform(0.02, 0.45)
        for index in range(rng.integers(1, 4)):
            draw_element = (_draw_shapes, _draw_wires, self._draw_luma_key)[rng.choice(3, p=[0.45, 0.35, 0.2])]
            samples = draw_element(rng, _CROP_SIZE * _OVERSAMPLING).astype(np.float32)
            filtered = cv2.GaussianBlur(samples, (0, 0), filter_sigma * _OVERSAMPLING) / np.float32(255)
            element = to_float32(cv2.resize(filtered, (_CROP_SIZE, _CROP_SIZE), interpolation=cv2.INTER_AREA))
            if rng.random() < 0.14:
                sigma_x, sigma_y = np.exp(rng.uniform(-1, 1.6, 2))
                element = to_float32(cv2.GaussianBlur(element, (0, 0), sigma_x, sigmaY=sigma_y))
            opacity = np.float32(rng.uniform(0.1, 1) if rng.random() < 0.15 else 1)
            fill_value = 1 if index == 0 or rng.random() < 0.75 else 0
            matte += element * opacity * (fill_value - matte)
        return 1 - matte if rng.random() < 0.35 else matte

    def _draw_luma_key(self, rng: np.random.Generator, size: int) -> np.ndarray:
        """Return a photograph's luma, from 0 to 255, at high contrast as foliage or fur, or at low as smoke."""
        crop = self.photographs.draw_crop(rng, int(rng.integers(_CROP_SIZE // 2, _CROP_SIZE)))
        luma = cv2.resize(crop, (size, size), interpolation=cv2.INTER_CUBIC)
        threshold = np.quantile(crop, rng.uniform(0.2, 0.8))
        slope = np.exp(rng.uniform(-1.5, 4)) / (crop.std() + 1e-3)
        key: np.ndarray = ((luma - threshold) * slope + 0.5).clip(0, 1) * 255
        return key


def _draw_shapes(rng: np.random.Generator, size: int) -> np.ndarray:
    """Return (size, size) polygons, rectangles and ellipses, some with holes, as 0 or 255."""
    canvas = np.zeros((size, size), np.uint8)
    for index in range(rng.integers(1, 9)):
        choice = rng.random()
        radii = size * np.exp(rng.uniform(-1.6, -0.3, 2) if index == 0 else rng.uniform(-3.3, 0, 2))
        if choice < 0.35:
            angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(3, 9)))
        else:
            vertex_count = 4 if choice < 0.6 else 90
            angles = (np.arange(vertex_count) + 0.5) * (2 * np.pi / vertex_count)
        rotation = rng.normal(0, 0.03) if rng.random() < 0.2 else rng.uniform(0, np.pi)
        vertices = (radii[0] * np.cos(angles) + 1j * radii[1] * np.sin(angles)) * np.exp(1j * rotation)
        points = np.stack([vertices.real, vertices.imag], 1) + rng.uniform(0, size, 2)
        fill_value = 255 if index == 0 or rng.random() < 0.7 else 0
        cv2.fillPoly(canvas, [(points * 16).astype(np.int32)], fill_value, shift=4)
    return canvas


def _draw_wires(rng: np.random.Generator, size: int) -> np.ndarray:
    """Return (size, size) straight wires and curved hairs, at least a quarter of a pixel wide, from 0 to 255."""
    canvas = np.zeros((size, size), np.uint8)
    positions = np.linspace(-1, 1, 24)
    mean_angle = rng.uniform(0, np.pi)
    angle_deviation = rng.choice([0.15, 2.0])
    curvature_deviation = rng.choice([0, 0, 0.2, 0.6])
    for _ in range(int(np.exp(rng.uniform(0, 3)))):
        parabola = positions + 1j * rng.normal(0, curvature_deviation) * positions**2
        path = parabola * np.exp(1j * rng.normal(mean_angle, angle_deviation))
        points = np.stack([path.real, path.imag], 1) * size * rng.uniform(0.2, 1.2) + rng.uniform(0, size, 2)
        thickness = int(np.exp(rng.uniform(0, 2.8)))
        fixed_point = (points * 16).astype(np.int32)
        cv2.polylines(
            canvas, [fixed_point], isClosed=False, color=255, thickness=thickness, lineType=cv2.LINE_AA, shift=4
        )
    return canvas


def _draw_kernels(rng: np.random.Generator) -> tuple[Taps, Taps]:
    """Return a matte's true kernel, and the one that was estimated from its plate."""
    estimated = draw_lens_taps(rng) if rng.random() < 0.25 else draw_taps(rng, 1)[0]
    if rng.random() < 0.06:
        estimated = apply_unsharp_mask(estimated, rng.uniform(0.2, 1.5), rng.uniform(1.2, 4))
    choice = rng.random()
    if choice < _ROTO_FRACTION:
        return draw_taps(rng, 1)[0], estimated
    if choice < _WRONG_KERNEL_FRACTION:
        return add_variance(estimated, rng.normal(0, 0.25)), estimated
    return estimated, estimated


def _add_noise(matte: Pixels, rng: np.random.Generator) -> Pixels:
    """Randomly add a path tracer's noise to the partial coverage of `matte`, or a key's noise, and quantise it."""
    choice = rng.random()
    noise = rng.standard_normal(matte.shape, np.float32)
    if choice < 0.5:
        matte = matte + noise * np.sqrt(matte * (1 - matte)) * np.float32(np.exp(rng.uniform(-5.5, -2.5)))
    elif choice < 0.56:
        matte = matte + noise * np.float32(rng.uniform(0, 0.02))
    matte = matte.clip(0, 1)
    return to_float32((matte * 255).round() / 255 if rng.random() < 0.2 else matte)
