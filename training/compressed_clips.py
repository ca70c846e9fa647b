"""Moving shots before and after a real codec, with each frame's neighbours aligned as they are in a render."""

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import Window
from acutance.core.blind.compression.alignment import warp_frame
from acutance.core.blind.temporal.frames import TemporalFrame, select_neighbours
from acutance.core.blind.temporal.motion import estimate_motion
from acutance.core.weights import Network
from acutance.training.codecs import compress_clip
from acutance.training.distributions import draw_log_uniform
from acutance.training.grain import draw_grain
from acutance.training.pixel_conversion import LUMA_VECTOR, to_float32
from acutance.training.recipe import BankedRecipe
from acutance.training.scenes import SceneSource
from acutance.training.shots import draw_moving_shot

PLATE_SIZE = 128
_FRAME_COUNT = 10
# The number of a clip's frames that become examples.
_EXAMPLE_COUNT = 3
_TEMPORAL_RADIUS = 3
# The fractions of layers that are a green or blue screen, and that have more saturation than their photograph.
_SCREEN_FRACTION = 0.07
_SATURATED_FRACTION = 0.2
# The fractions of clips that are sharpened in camera, and that have grain before the codec.
_SHARPENED_FRACTION = 0.3
_GRAINY_FRACTION = 0.3


class ColourfulSceneSource(SceneSource):
    """A source whose scenes include green and blue screens and saturated colours, which chroma subsampling harms."""

    def draw_scene(self, rng: np.random.Generator, size: int, *, allows_softening: bool = True) -> Pixels:
        choice = rng.random()
        if choice < _SCREEN_FRACTION:
            colour = rng.uniform(0.03, 0.35, 3)
            colour[1 if rng.random() < 0.7 else 2] = rng.uniform(0.5, 0.9)
            lighting = cv2.resize(rng.normal(1, 0.05, (3, 3)), (size, size), interpolation=cv2.INTER_CUBIC)
            return to_float32(lighting[..., None] * colour)
        scene = super().draw_scene(rng, size, allows_softening=allows_softening)
        if choice > 1 - _SATURATED_FRACTION:
            scene = to_float32(scene + np.float32(rng.uniform(0.2, 0.8)) * (scene - (scene @ LUMA_VECTOR)[..., None]))
        return to_float32(scene.clip(0, 1))


class CompressedExamples(NamedTuple):
    """Display-encoded tensors with a row for each example.

    `frames` is (n, 7, 3, h, w): a decoded frame, then its aligned neighbours, whose `distances` in frames are (n, 6).
    A missing neighbour has the distance 0. `clean` is the (n, 3, h, w) frame before the codec, `ideal_luma` is its
    (n, 1, 2h, 2w) original, and `levels` is the (n,) root mean square of the whole clip's error in luma.
    """

    frames: Tensor
    distances: Tensor
    clean: Tensor
    ideal_luma: Tensor
    levels: Tensor


def draw_compressed_examples(scenes: SceneSource, rng: np.random.Generator) -> CompressedExamples:
    """Return a few frames of one new clip, as half floats."""
    ideal = draw_moving_shot(scenes, rng, _FRAME_COUNT, 2 * PLATE_SIZE, is_rgb=True)
    clean = record_clip(ideal, rng)
    decoded = compress_clip(clean, rng)
    indices = rng.choice(_FRAME_COUNT, _EXAMPLE_COUNT, replace=False)
    temporal_frames = [TemporalFrame.from_luma(frame @ LUMA_VECTOR) for frame in decoded]
    images = torch.from_numpy(decoded).permute(0, 3, 1, 2).contiguous()
    frames, distances = zip(*(_align_neighbours(images, temporal_frames, index) for index in indices), strict=True)
    tensors = (
        torch.stack(frames),
        torch.stack(distances),
        torch.from_numpy(clean[indices]).permute(0, 3, 1, 2),
        torch.from_numpy(ideal[indices] @ LUMA_VECTOR)[:, None],
        torch.full((_EXAMPLE_COUNT,), float(((decoded - clean) @ LUMA_VECTOR).std())),
    )
    return CompressedExamples(*(tensor.half().contiguous() for tensor in tensors))


def record_clip(ideal: Pixels, rng: np.random.Generator) -> Pixels:
    """Return the (frames, 2h, 2w, 3) `ideal` at half size, through a random lens, with any grain and sharpening."""
    sigma_x, sigma_y = draw_log_uniform(rng, 0.3, 1.4) * np.exp(rng.normal(0, 0.1, 2))
    blurred = (cv2.GaussianBlur(frame, (0, 0), sigma_x, sigmaY=sigma_y) for frame in ideal)
    plates = to_float32(np.array([cv2.resize(frame, None, None, 0.5, 0.5, cv2.INTER_AREA) for frame in blurred]))
    if rng.random() < _GRAINY_FRACTION:
        grain = draw_grain(np.vstack(list(plates)), rng).reshape(*plates.shape[:3], -1)
        plates += grain * np.float32(0.7)
    if rng.random() < _SHARPENED_FRACTION:
        amount = np.float32(rng.uniform(0.2, 1.3))
        sigma = rng.uniform(0.6, 1.5)
        for plate in plates:
            plate += amount * (plate - cv2.GaussianBlur(plate, (0, 0), sigma))
    return plates.clip(0, 1)


def _align_neighbours(images: Tensor, temporal_frames: list[TemporalFrame], index: int) -> tuple[Tensor, Tensor]:
    """Return one row of `CompressedExamples.frames` and of `distances`, for frame `index` of (frames, 3, h, w)."""
    frames = images[index].repeat(2 * _TEMPORAL_RADIUS + 1, 1, 1, 1)
    distances = torch.zeros(2 * _TEMPORAL_RADIUS)
    window = Window.from_shape(images.shape)
    candidates = {other - index: frame for other, frame in enumerate(temporal_frames)}
    for slot, offset in enumerate(select_neighbours(candidates, _TEMPORAL_RADIUS)):
        if motion := estimate_motion(candidates[0], candidates[offset]):
            frames[slot + 1] = warp_frame(images[index + offset][None], window, motion, window)[0]
            distances[slot] = abs(offset)
    return frames, distances


class CompressedClipRecipe[N: Network](BankedRecipe[N]):
    """A recipe whose bank is drawn from compressed clips, on a CPU too."""

    uses_bank_on_cpu = True
    steps_per_round = 50

    @cached_property
    def scenes(self) -> SceneSource:
        return ColourfulSceneSource(self.directories)

    def load_sources(self) -> None:
        _ = self.scenes
