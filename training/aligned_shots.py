"""Simulated shots for the fusion network, with the middle frame upscaled alone and its neighbours aligned to it."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.srgb import decode_srgb, encode_srgb
from acutance.core.blind.networks.estimator import Estimator, compute_lumas
from acutance.core.blind.networks.generator import Generator
from acutance.core.blind.physics.encoding import MIDDLE_GREY, convert_noise_to_encoded, encode_asinh
from acutance.core.blind.physics.operators import Operators, PeriodicBlur, crop_margin
from acutance.core.blind.shot import compute_kernel_error
from acutance.core.blind.temporal.filters import DenseFilters
from acutance.core.blind.temporal.frames import TemporalFrame
from acutance.core.blind.temporal.fusion import blur_phases
from acutance.core.blind.temporal.gather import Neighbour, gather_samples
from acutance.core.blind.temporal.motion import Motion, compute_flow
from acutance.core.weights import load_network
from acutance.training.conditioning import LOG_EXPOSURE_DEVIATION, LOG_NOISE_DEVIATION, compute_log_average
from acutance.training.range_expansion import ENCODING_GAIN, expand_image_range
from acutance.training.scenes import SceneSource
from acutance.training.sequence_simulation import record_sequence
from acutance.training.shots import draw_moving_shot

FRAME_COUNT = 9
# A standard deviation of 1.5 8-bit code values. Crops with a smaller error have less weight in the loss.
ERROR_FLOOR = 0.006
_MIDDLE_INDEX = FRAME_COUNT // 2
# In plate pixels: a shot's size, and the margin of it that `record_sequence` leaves invalid.
_PLATE_SIZE = 136
_MARGIN = 4
# The fraction of the shots blurred in linear light that are scene-linear.
_HDR_FRACTION = 0.5
# The fraction of shots whose kernel is estimated. The rest are given the true one.
_ESTIMATED_FRACTION = 0.65
# The probabilities that flow is computed at full, half and quarter size, as it is in small, HD and larger frames.
_FLOW_LEVEL_PROBABILITIES = (0.35, 0.5, 0.15)
# In 2x pixels: the sigmas of the unsharp masks that model any change of sharpness.
_MASK_RADII = (0.6, 1.2, 2.4, 4.8)


@dataclass(frozen=True, kw_only=True)
class AlignedShot:
    """A shot's middle frame, with everything precomputed that does not depend on the fusion network.

    `images` are (12, h, w): the phases of the target, of the single-frame result, and of that result blurred.
    `frames` are (FRAME_COUNT, 4, h, w), nearest first: each frame's aligned values, x and y offsets, and visibility.
    """

    images: Tensor
    frames: Tensor
    operators: Operators
    noise: Tensor
    in_linear_light: bool


@torch.no_grad()
def draw_aligned_shot(
    scenes: SceneSource, rng: np.random.Generator, weights: Path | None, *, in_linear_light: bool
) -> AlignedShot:
    """Simulate a shot from `scenes`, and process it with the generator and the estimator in `weights`."""
    # These are loaded on each call, to pick up the weights of a concurrent training run.
    generator = load_network(Generator, weights, "cpu")
    estimator = load_network(Estimator, weights, "cpu")
    shot = draw_moving_shot(scenes, rng, FRAME_COUNT, 2 * _PLATE_SIZE)
    is_hdr = in_linear_light and rng.random() < _HDR_FRACTION
    if is_hdr:
        shot = encode_srgb(
            expand_image_range(shot.transpose(1, 2, 0), rng).transpose(2, 0, 1) * np.float32(ENCODING_GAIN)
        )
    sequence = record_sequence(shot, rng, in_linear_light=in_linear_light, is_hdr=is_hdr)
    plates = crop_margin(torch.from_numpy(sequence.plates)[:, None], _MARGIN)
    ideal = crop_margin(torch.from_numpy(shot[_MIDDLE_INDEX])[None, None], 2 * _MARGIN)

    taps = torch.from_numpy(sequence.taps).float()
    noise = sequence.noise * np.exp(rng.normal(0, LOG_NOISE_DEVIATION))
    uncertainty = 0.0
    if rng.random() < _ESTIMATED_FRACTION:
        cell_features = estimator.compute_evidence(compute_lumas(decode_srgb(plates[[0, _MIDDLE_INDEX]])))
        estimate = estimator.estimate_kernel(cell_features.sum((0, 1, 2))[None])
        taps = estimate.taps[0]
        noise = float(estimate.noise)
        uncertainty = 1 - float(estimate.confidence)
    if in_linear_light:
        plates = decode_srgb(plates)
        log_average = float(compute_log_average(plates.abs(), (0, 1, 2, 3)))
        gain = float(MIDDLE_GREY * np.exp(rng.normal(0, LOG_EXPOSURE_DEVIATION)) / log_average)
        noise = convert_noise_to_encoded(noise, plates, gain)
        plates = encode_asinh(plates * gain)
        ideal = encode_asinh(decode_srgb(ideal) * gain)

    total_noise = torch.tensor([float(np.hypot(noise, compute_kernel_error(1 - uncertainty)))])
    operators = Operators.build(taps[None], total_noise, torch.tensor([in_linear_light]), torch.tensor([uncertainty]))
    blur = PeriodicBlur(operators)
    filters = DenseFilters.build(operators.downsampling, total_noise)
    padded_plate = functional.pad(plates[None, _MIDDLE_INDEX], [_MARGIN] * 4, "reflect")
    single_frame, _ = generator(padded_plate, blur, in_light=in_linear_light)
    blurred = blur_phases(single_frame, blur, filters, in_light=in_linear_light)
    results = crop_margin(torch.cat([single_frame, blurred], 1), _MARGIN)
    target = _match_sharpness(ideal, functional.pixel_shuffle(results[:, :4], 2))
    images = torch.cat([functional.pixel_unshuffle(target, 2), results], 1)[0]
    return AlignedShot(
        images=crop_margin(images, 2),
        frames=crop_margin(_align_frames(plates, rng), 2),
        operators=operators,
        noise=total_noise,
        in_linear_light=in_linear_light,
    )


def _match_sharpness(ideal: Tensor, single_frame: Tensor) -> Tensor:
    """Return (1, 1, h, w) `ideal`, minus the part of its difference from `single_frame` that unsharp masks explain.

    A scene's sharpness is determined by the kernel and the generator. A network that could gain by estimating it again
    would make a frame with neighbours sharper or softer than one without, whatever their content.
    """
    image = single_frame[0, 0].numpy()
    blurred_images = [cv2.GaussianBlur(image, (0, 0), radius) for radius in _MASK_RADII]
    # Two more masks sharpen along one direction and blur along the perpendicular one.
    xx, yy, xy = (cv2.Sobel(blurred_images[0], -1, *orders) / 4 for orders in ((2, 0), (0, 2), (1, 1)))
    masks = torch.from_numpy(np.stack([*(image - blurred for blurred in blurred_images), xx - yy, xy]))
    basis = crop_margin(masks, 2 * _MARGIN).flatten(-2).double()
    error = crop_margin((ideal - single_frame)[0, 0], 2 * _MARGIN).flatten(-2).double()
    amounts = torch.linalg.solve(basis @ basis.T + ERROR_FLOOR**2 * torch.eye(len(basis)), basis @ error)
    target: Tensor = ideal - torch.tensordot(amounts.float(), masks, 1)
    return target


def _align_frames(plates: Tensor, rng: np.random.Generator) -> Tensor:
    """Return `AlignedShot.frames` for (FRAME_COUNT, 1, h, w) encoded `plates`.

    No frame is rejected, so the network must learn to give a misaligned one no weight.
    """
    order = sorted(range(FRAME_COUNT), key=lambda index: abs(index - _MIDDLE_INDEX))
    current, *others = (TemporalFrame.from_luma(plates[index, 0].contiguous().numpy()) for index in order)
    finest_level = int(rng.choice(len(_FLOW_LEVEL_PROBABILITIES), p=_FLOW_LEVEL_PROBABILITIES))
    neighbours = [Neighbour(other, Motion(compute_flow(current.guide, other.guide, finest_level))) for other in others]
    samples = gather_samples(plates[None, _MIDDLE_INDEX], torch.ones(()), current.origin, neighbours)
    return torch.cat([samples.values[:, :, None], samples.offsets, samples.validity[:, :, None]], 2)[0]
