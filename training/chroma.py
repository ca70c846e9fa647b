"""The chroma cleaner's recipe."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.luma import compute_luma
from acutance.core.blind.networks.chroma import ChromaCleaner, compute_chroma
from acutance.core.blind.networks.generator import Generator
from acutance.core.blind.physics.encoding import NOISE_FLOOR, ValueTransform
from acutance.core.blind.physics.operators import Operators, PeriodicBlur, crop_margin
from acutance.core.blind.restoration.colour import upsample_colour
from acutance.kernels.shape import add_variance
from acutance.kernels.space import Taps
from acutance.training.camera import record_with_camera, record_with_filter
from acutance.training.grain import draw_grain
from acutance.training.pixel_conversion import to_float32
from acutance.training.recipe import Recipe
from acutance.training.scenes import SceneSource

# In ideal pixels: a crop, and the periodic padding that a camera needs at each edge.
_CROP_SIZE = 80
_WRAP_PADDING = 16
_BATCH_SIZE = 6
# The fraction of steps that blur in linear light.
_LINEAR_LIGHT_FRACTION = 0.15
# The fraction of crops that go through a full camera, and the fraction of the others that get extra noise.
_CAMERA_FRACTION = 0.2
_EXTRA_NOISE_FRACTION = 0.7
# As a standard deviation. Crops with a smaller error have less weight in the loss.
_ERROR_FLOOR = 0.008


class ChromaRecipe(Recipe[ChromaCleaner]):
    """Six 80-pixel crops a step, most with colour noise, after a frozen generator; log MSE of chroma; SOAP."""

    network_class = ChromaCleaner

    def __init__(self, directories: Sequence[Path], device: torch.device, weights: Path | None) -> None:
        super().__init__(directories, device, weights)
        self.scenes = SceneSource(directories)
        self.generator = self.load_dependency(Generator)

    def compute_loss(self, network: ChromaCleaner, rng: np.random.Generator) -> Tensor:
        in_linear_light = rng.random() < _LINEAR_LIGHT_FRACTION
        transform = ValueTransform(linear=False, in_light=in_linear_light)
        examples = [self._draw_example(rng, in_linear_light=in_linear_light) for _ in range(_BATCH_SIZE)]
        ideal, plates, taps, noise = (
            torch.from_numpy(np.array(column, np.float32)).to(self.device) for column in zip(*examples, strict=True)
        )
        with torch.no_grad():
            ideal, plates = (transform.to_working(images.permute(0, 3, 1, 2)) for images in (ideal, plates))
            plate_luma = transform.encode(compute_luma(plates))
            plates = transform.encode(plates)[:, :, None]
            operators = Operators.build(taps, noise, torch.full_like(noise, in_linear_light, dtype=torch.bool))
            luma, _ = self.generator(plate_luma, PeriodicBlur(operators), in_light=in_linear_light)
            deviation = noise.view(-1, 1, 1, 1).expand_as(plate_luma)
            rows = (slice(index, index + 1) for index in range(_BATCH_SIZE))
            upscaled = [
                upsample_colour(
                    plates[row][0], plate_luma[row], luma[row], PeriodicBlur(operators[row]), deviation[row]
                )
                for row in rows
            ]
        actual = network(plates, torch.stack(upscaled), deviation, PeriodicBlur(operators))
        expected = compute_chroma(functional.pixel_unshuffle(transform.encode(ideal), 2).unflatten(1, (3, 4)))
        errors = crop_margin(actual - expected, 3).square().mean((1, 2, 3, 4))
        loss: Tensor = (errors + _ERROR_FLOOR**2).log().mean() / 40
        return loss

    def _draw_example(self, rng: np.random.Generator, *, in_linear_light: bool) -> tuple[Pixels, Pixels, Taps, float]:
        """Return an ideal crop, its plate, and a kernel and a noise level that have errors, as estimates do."""
        ideal = _augment_colours(self.scenes.draw_scene(rng, _CROP_SIZE).clip(0, 1), rng)
        padded = np.pad(ideal, [(_WRAP_PADDING, _WRAP_PADDING)] * 2 + [(0, 0)], "wrap")
        if rng.random() < _CAMERA_FRACTION:
            recording = record_with_camera(padded, rng, in_linear_light=in_linear_light)
        else:
            is_sharpened = rng.random() < 0.15
            recording = record_with_filter(
                padded,
                rng,
                in_linear_light=in_linear_light,
                is_sharpened=is_sharpened,
                is_hdr=False,
                codec_probability=0.3 if is_sharpened else 0.1,
            )
            if rng.random() < _EXTRA_NOISE_FRACTION:
                noisy_plate = recording.plate + draw_grain(recording.plate, rng, min_deviation=0.006)
                recording = replace(recording, plate=noisy_plate.clip(0, 1))
        interior = slice(_WRAP_PADDING // 2, -_WRAP_PADDING // 2)
        noise = max(recording.noise * float(np.exp(rng.normal(0, 0.15))), NOISE_FLOOR)
        taps = add_variance(recording.taps, rng.normal(-0.1, 0.2))
        return ideal, recording.plate[interior, interior], taps, noise


def _augment_colours(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Randomly permute the channels of `image`, sharpen its chroma beyond a photograph's, and add colour fringes."""
    image = (image[..., rng.permutation(3)] if rng.random() < 0.5 else image).copy()
    if rng.random() < 0.35:
        chroma = image - image.mean(2, keepdims=True)
        image += np.float32(rng.uniform(0.3, 2)) * (chroma - cv2.GaussianBlur(chroma, (0, 0), 2))
    if rng.random() < 0.35:
        # Lateral chromatic aberration: red and blue are offset from green by up to about a pixel, in opposition.
        offset = rng.normal(0, 0.5, 2)
        size = image.shape[1::-1]
        for channel, factor in (0, 1), (2, -rng.uniform(0.3, 1.5)):
            translation = np.column_stack([np.eye(2), factor * offset])
            plane = np.ascontiguousarray(image[..., channel])
            image[..., channel] = cv2.warpAffine(plane, translation, size, None, cv2.INTER_CUBIC, cv2.BORDER_REFLECT)
    return to_float32(image.clip(0, 1))
