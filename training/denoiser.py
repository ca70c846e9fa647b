"""The denoiser's recipe."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from acutance.core.arrays.array_types import Pixels
from acutance.core.blind.grain.alignment import EncodedImage, build_guide, compute_guide_deviation, warp_neighbour
from acutance.core.blind.grain.model import Grain, apply_filters, compute_correlation, compute_matrix_power
from acutance.core.blind.grain.network import Denoiser, GrainCondition
from acutance.core.blind.temporal.motion import Motion, compute_flow
from acutance.training.distributions import draw_log_uniform
from acutance.training.examples import Examples, Sampler, concatenate_rows
from acutance.training.pixel_conversion import LUMA_VECTOR, to_float32
from acutance.training.recipe import BankedRecipe, TrainingContext
from acutance.training.scenes import SceneSource
from acutance.training.shots import draw_moving_shot

# In plate pixels: the size of a simulated shot, and of the crops that are taken from it.
_SHOT_SIZE = 80
_CROP_SIZE = 64
_FRAME_COUNT = 5
_SHOTS_PER_DRAW = 4
# The probability that a batch has 0, 1, 2, 3 and 4 neighbours.
_NEIGHBOUR_COUNT_PROBABILITIES = (0.36, 0.06, 0.2, 0.06, 0.32)
# In code values: the range of the grain's standard deviation.
_DEVIATION_RANGE = 0.004, 0.06
# The standard deviation of the log of the error in a measured deviation.
_MEASUREMENT_ERROR = 0.07
# Relative to the grain's variance. Crops with a smaller error have less weight in the loss.
_ERROR_FLOOR = 0.05
_FILTER_RADIUS = 3


class DenoiserRecipe(BankedRecipe[Denoiser]):
    """Moving shots with film, sensor and video grain, aligned by optical flow; log of the squared error; SOAP."""

    network_class = Denoiser
    steps_per_round = 40
    uses_bank_on_cpu = True

    def __init__(self, directories: Sequence[Path], device: torch.device, weights: Path | None) -> None:
        super().__init__(directories, device, weights)
        self.scenes = SceneSource(directories)

    def draw_examples(self, rng: np.random.Generator) -> Examples:
        return Examples(None, concatenate_rows([self._draw_shot(rng) for _ in range(_SHOTS_PER_DRAW)]))

    def sample_batch(self, context: TrainingContext, rng: np.random.Generator) -> Examples:
        """Return flipped crops with a random subset of their neighbours. The key is the number of neighbours."""
        draw_count = 2 if self.device.type == "cpu" else self.draws_per_step
        frames, clean, deviations, *condition = context.bank.sample(rng, draw_count).tensors
        neighbour_count = int(rng.choice(_FRAME_COUNT, p=_NEIGHBOUR_COUNT_PROBABILITIES))
        indices = [0, *rng.permutation(range(1, _FRAME_COUNT))[:neighbour_count].tolist()]
        top, left = rng.integers((_SHOT_SIZE - _CROP_SIZE) // 2 + 1, size=2).tolist()
        crop = ..., slice(2 * top, 2 * top + _CROP_SIZE), slice(2 * left, 2 * left + _CROP_SIZE)
        images = Sampler(rng, self.device).apply_dihedral(
            torch.stack([frames[crop][:, index] for index in indices], 1),
            clean[crop],
            deviations[..., top : top + _CROP_SIZE // 2, left : left + _CROP_SIZE // 2],
        )
        return Examples(neighbour_count, (*images, *condition))

    def score_batch(self, network: Denoiser, examples: Examples) -> Tensor:
        frames, clean, deviations, *condition = examples.tensors
        error = frames[:, 0] - network(frames, deviations, GrainCondition(*condition)) - clean
        relative_error = error.square().mean((1, 2, 3)) / deviations.square().mean((1, 2, 3))
        loss: Tensor = (relative_error + _ERROR_FLOOR).log().mean()
        return loss

    def _draw_shot(self, rng: np.random.Generator) -> tuple[Tensor, ...]:
        """Return one row of each tensor: the aligned frames, the clean first one, its deviations, and its condition."""
        clean = self._draw_clean_frames(rng)
        filters = _draw_grain_filters(rng)
        is_grey = rng.random() < 0.05
        if is_grey:
            clean = (clean @ LUMA_VECTOR)[..., None].repeat(3, 3)
            filters = filters[[1, 1, 1]]
        grain = _draw_response(rng, filters, is_grey=is_grey)
        white_noise = rng.standard_normal((3, _FRAME_COUNT * _SHOT_SIZE, _SHOT_SIZE), np.float32)
        unit_grain = apply_filters(white_noise, filters).reshape(3, *clean.shape[:3])
        grainy = clean + np.moveaxis(unit_grain * grain.compute_deviations(np.moveaxis(clean, 3, 0)), 0, 3)
        if rng.random() < 0.4:
            grainy = (grainy.clip(0, 1) * 255).round() / 255
        frames = _align_frames(np.ascontiguousarray(grainy), compute_guide_deviation(grain), rng)
        means = cv2.resize(frames[0], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        log_errors = rng.normal(0, _MEASUREMENT_ERROR) + rng.normal(0, 0 if is_grey else 0.02, (3, 1, 1))
        deviations = grain.compute_deviations(to_float32(means).transpose(2, 0, 1)) * np.exp(log_errors)
        arrays = frames.transpose(0, 3, 1, 2), clean[_FRAME_COUNT // 2].transpose(2, 0, 1), deviations
        tensors = (torch.from_numpy(np.ascontiguousarray(array, np.float32))[None] for array in arrays)
        return *tensors, *GrainCondition.from_grain(grain, torch.device("cpu"))

    def _draw_clean_frames(self, rng: np.random.Generator) -> Pixels:
        """Return (frames, size, size, 3) code values. Half are downsampled, and so alias as a sharp camera's do."""
        if rng.random() < 0.45:
            return draw_moving_shot(self.scenes, rng, _FRAME_COUNT, _SHOT_SIZE, is_rgb=True)
        shot = draw_moving_shot(self.scenes, rng, _FRAME_COUNT, 2 * _SHOT_SIZE, is_rgb=True)
        sigma = draw_log_uniform(rng, 0.2, 2)
        blurred = (cv2.GaussianBlur(frame, (0, 0), sigma) for frame in shot)
        return np.stack([cv2.resize(frame, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for frame in blurred])


def _align_frames(frames: Pixels, deviation: float, rng: np.random.Generator) -> Pixels:
    """Return the middle one of (frames, size, size, 3) `frames`, and then the others warped to it."""
    images = [EncodedImage(frame) for frame in frames]
    # The motion of a large frame is estimated at a reduced size.
    step = 2 if rng.random() < 0.4 else 1
    size = _SHOT_SIZE // step, _SHOT_SIZE // step
    full_guides = (build_guide(image, 1, deviation).guide for image in images)
    guides = [np.asarray(cv2.resize(guide, size, interpolation=cv2.INTER_AREA), np.uint8) for guide in full_guides]
    current = images.pop(_FRAME_COUNT // 2)
    current_guide = guides.pop(_FRAME_COUNT // 2)
    warped = [
        warp_neighbour(image, Motion(compute_flow(current_guide, guide) * step, step), current.window)
        for image, guide in zip(images, guides, strict=True)
    ]
    return np.stack([current.code_values, *warped])


def _draw_taps(rng: np.random.Generator, sigma: float) -> NDArray[np.float64]:
    """Return a slightly anisotropic Gaussian of about `sigma` pixels, sometimes sharpened, with a norm of 1."""
    offsets = np.arange(-_FILTER_RADIUS, _FILTER_RADIUS + 1)

    def compute_gaussian(sigmas: NDArray[np.float64]) -> NDArray[np.float64]:
        taps = np.outer(*np.exp(-0.5 * (offsets / sigmas[:, None]) ** 2))
        return np.asarray(taps / taps.sum())

    sigmas = sigma * np.exp(rng.normal(0, 0.08, 2))
    taps = compute_gaussian(sigmas)
    if rng.random() < 0.25:
        taps -= rng.uniform(0.1, 0.6) * compute_gaussian(sigmas + 0.7)
    return np.asarray(taps / np.linalg.norm(taps))


def _draw_grain_filters(rng: np.random.Generator) -> NDArray[np.float64]:
    """Return (3, 3, size, size) filters that turn white noise into grain with a variance of 1."""
    sigma = 0.2 if rng.random() < 0.4 else draw_log_uniform(rng, 0.35, 1.2)
    if rng.random() < 0.25:
        # Video and demosaiced sensors: the colour differences are coarser than luma.
        chroma_taps = _draw_taps(rng, rng.uniform(max(sigma, 0.5), 1.6)) * draw_log_uniform(rng, 0.15, 1.2)
        columns = ([1, 1, 1], _draw_taps(rng, sigma)), ([1.4, -0.7, 0], chroma_taps), ([0, -0.35, 1.8], chroma_taps)
        filters = np.stack([np.multiply.outer(direction, taps) for direction, taps in columns], 1)
    else:
        # Film: each layer has its own size of grain. A colour matrix can correlate channels negatively.
        channel_correlation = rng.choice([0, 1, rng.uniform(-0.3, 0.95)], p=(0.35, 0.15, 0.5))
        mixing = compute_matrix_power(np.eye(3) + channel_correlation * (1 - np.eye(3)), 0.5)
        if channel_correlation < 1 and rng.random() < 0.5:
            taps = np.stack([_draw_taps(rng, sigma * np.exp(rng.normal(0, 0.15))) for _ in range(3)])[:, None]
            mixing = mixing + rng.normal(0, 0.08, (3, 3))
        else:
            taps = _draw_taps(rng, sigma)
        filters = mixing[:, :, None, None] * taps
    return np.asarray(filters / np.sqrt(np.square(filters).sum((1, 2, 3), keepdims=True)))


def _draw_response(rng: np.random.Generator, filters: NDArray[np.float64], *, is_grey: bool) -> Grain:
    """Return the grain of `filters`, with deviations that vary by channel and as a power of the brightness."""
    codes = np.linspace(0, 1, 6)
    exponent = rng.uniform(-0.7, 0.6) if rng.random() < 0.6 else 0
    gains = np.exp(rng.normal(0, 0 if is_grey else rng.choice([0.03, 0.2, 0.4]), 3))
    deviations = draw_log_uniform(rng, *_DEVIATION_RANGE) * np.outer(gains, ((codes + 0.1) / 0.55) ** exponent)
    return Grain(
        codes=(tuple(codes),) * 3, deviations=deviations.tolist(), correlation=compute_correlation(filters).tolist()
    )
