"""The part of a still example that needs a CPU: its scene, a full camera or a real codec, overlays, and kernels."""

from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from acutance.core.arrays.array_types import Pixels
from acutance.training.blurs import draw_hard_edged_taps, draw_taps
from acutance.training.camera import Recording, draw_sharpened_taps, record_with_camera, record_with_filter
from acutance.training.overlays import add_burn_in, add_letterbox_bar
from acutance.training.pixel_conversion import LUMA_VECTOR, to_float32
from acutance.training.scenes import SceneSource

# The fractions of stills that go through a full camera, and through a filter and a codec. The rest get an overlay.
_CAMERA_FRACTION = 0.6
_COMPRESSED_FRACTION = 0.26
# The fraction of the first two groups that also get an overlay, and the fraction of overlays that are text.
_OVERLAID_FRACTION = 0.1
_BURN_IN_FRACTION = 0.7
# The layout of `StillBatch.extra_taps`: ordinary kernels, then sharpened ones, then a hard-edged one.
ORDINARY_KERNEL_COUNT = 8
SHARPENED_KERNEL_COUNT = 3
HARD_EDGED_INDEX = ORDINARY_KERNEL_COUNT + SHARPENED_KERNEL_COUNT


class StillBatch(NamedTuple):
    """n scenes, and one recording of each.

    `ideal` is (n, 3, 2h, 2w) and `plate` is (n, 3, h, w), as sRGB-encoded float16. `taps` are (n, SIZE, SIZE), and the
    next three are (n,). `extra_taps` are (n, 12, SIZE, SIZE) further kernels, for the batched simulator.
    """

    ideal: Tensor
    plate: Tensor
    taps: Tensor
    noise: Tensor
    in_linear_light: Tensor
    has_overlay: Tensor
    extra_taps: Tensor


def draw_still(scenes: SceneSource, rng: np.random.Generator, plate_size: int) -> StillBatch:
    """Return one still whose plate is `plate_size` pixels square."""
    choice = rng.random()
    # Only a reduced plate can come from a soft original. In a plate straight from a camera, all softness is the lens's,
    # and an estimator that doubts this restores too little.
    scene = scenes.draw_scene(rng, 2 * plate_size, allows_softening=choice >= _CAMERA_FRACTION)
    ideal = _defocus_half_plane(scene, rng)
    recording, has_overlay = _record_still(ideal.clip(0, 1), choice, rng)
    sharpened_taps = [draw_sharpened_taps(rng) for _ in range(SHARPENED_KERNEL_COUNT)]
    extra_taps = np.stack([*draw_taps(rng, ORDINARY_KERNEL_COUNT), *sharpened_taps, draw_hard_edged_taps(rng)])
    return StillBatch(
        ideal=_to_float16_batch(ideal),
        plate=_to_float16_batch(recording.plate),
        taps=torch.from_numpy(recording.taps).float()[None],
        noise=torch.tensor([recording.noise]),
        in_linear_light=torch.tensor([recording.in_linear_light]),
        has_overlay=torch.tensor([has_overlay]),
        extra_taps=torch.from_numpy(extra_taps).float()[None],
    )


def _to_float16_batch(image: Pixels) -> Tensor:
    return torch.from_numpy(image).permute(2, 0, 1)[None].half().contiguous()


def _record_still(ideal: Pixels, choice: float, rng: np.random.Generator) -> tuple[Recording, bool]:
    """Return a recording of `ideal`, of the kind that `choice` from 0 to 1 selects, and whether it has an overlay."""
    is_filter_only = choice >= _CAMERA_FRACTION + _COMPRESSED_FRACTION
    if choice < _CAMERA_FRACTION:
        recording = record_with_camera(ideal, rng)
    else:
        is_sharpened = rng.random() < (0.2 if is_filter_only else 0.46)
        recording = record_with_filter(
            ideal,
            rng,
            in_linear_light=rng.random() < (0.05 if is_sharpened else 0.3),
            is_sharpened=is_sharpened,
            is_hdr=False,
            codec_probability=0 if is_filter_only else 1,
        )
    if not is_filter_only and rng.random() >= _OVERLAID_FRACTION:
        return recording, False
    add_overlay = add_burn_in if rng.random() < _BURN_IN_FRACTION else add_letterbox_bar
    plate = add_overlay(recording.plate, rng)
    # An overlay does not count as noise.
    overlay_luma = (plate - recording.plate) @ LUMA_VECTOR
    return replace(recording, plate=plate, predicted_luma=recording.predicted_luma + overlay_luma), True


def _defocus_half_plane(image: Pixels, rng: np.random.Generator) -> Pixels:
    """Randomly defocus or flatten part of `image`, so that the estimator learns to follow the sharpest detail."""
    choice = rng.random()
    if choice > 0.17:
        return image
    rows, columns = np.mgrid[: len(image), : len(image)].astype(np.float32) / len(image) - 0.5
    angle = rng.uniform(0, 2 * np.pi)
    ramp = (np.cos(angle) * rows + np.sin(angle) * columns + rng.uniform(-0.15, 0.2)) * rng.uniform(8, 60)
    blurred = cv2.GaussianBlur(image, (0, 0), rng.uniform(1, 5)) if choice < 0.13 else image[::4, ::4].mean((0, 1))
    return to_float32(image + ramp.clip(0, 1)[..., None].astype(np.float32) * (blurred - image))
