"""Simulated cameras for moving shots. All frames go through one camera, and some shots through a video codec."""

from typing import NamedTuple

import av
import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.blind.degradation.degrade import degrade_plane
from acutance.core.blind.physics.encoding import NOISE_FLOOR
from acutance.kernels.space import BASES, Kernel, Taps
from acutance.training.camera import DEVIATION_PER_MEAN_ERROR, record_with_camera, record_with_filter
from acutance.training.codecs import encode_and_decode
from acutance.training.grain import draw_grain
from acutance.training.pixel_conversion import LUMA_VECTOR

# Fractions of the shots. Downscales and sharp lenses alias most, so they gain most from neighbouring frames.
_SHARP_FRACTION = 0.45
_CAMERA_FRACTION = 0.08
_COMPRESSED_FRACTION = 0.17
# The fraction of shots that get grain in addition to their camera's, and its minimum encoded standard deviation.
_EXTRA_GRAIN_FRACTION = 0.12
_MIN_EXTRA_GRAIN = 0.008
# Limited-range video has black at code value 16, and white 219 above it.
_BLACK_LEVEL = 16
_LUMA_RANGE = 219


class RecordedSequence(NamedTuple):
    """(frames, h, w) sRGB-encoded luma, its kernel, and the standard deviation of its residual."""

    plates: Pixels
    taps: Taps
    noise: float


def record_sequence(shot: Pixels, rng: np.random.Generator, *, in_linear_light: bool, is_hdr: bool) -> RecordedSequence:
    """Record the (frames, 2h, 2w) ideal `shot` at half size. A few rows at each frame's top and bottom are invalid."""
    # The frames are stacked vertically, so that one random camera records them all.
    strip = shot.reshape(-1, shot.shape[2])
    choice = rng.random()
    if choice < _SHARP_FRACTION and not in_linear_light:
        taps = _draw_sharp_taps(rng)
        plate = (degrade_plane(strip, taps, downsample=True).clip(0, 1) * 255).round() / 255
        noise = NOISE_FLOOR
    else:
        rgb = strip[..., None].repeat(3, 2)
        if choice > 1 - _CAMERA_FRACTION and not is_hdr:
            recording = record_with_camera(rgb, rng, in_linear_light=in_linear_light)
        else:
            is_sharpened = rng.random() < (0.07 if in_linear_light else 0.22)
            recording = record_with_filter(
                rgb,
                rng,
                in_linear_light=in_linear_light,
                is_sharpened=is_sharpened,
                is_hdr=is_hdr,
                codec_probability=0.3 if is_sharpened else 0.1,
            )
        plate = recording.plate @ LUMA_VECTOR
        taps = recording.taps
        noise = recording.noise
    if rng.random() < _EXTRA_GRAIN_FRACTION:
        grain = draw_grain(plate[..., None], rng, _MIN_EXTRA_GRAIN).mean(2)
        plate = plate + grain
        noise = float(np.hypot(noise, grain.std()))
    plates = plate.reshape(len(shot), -1, plate.shape[1])
    if is_hdr or rng.random() > _COMPRESSED_FRACTION:
        return RecordedSequence(plates, taps, noise)
    compressed = _compress_sequence(plates, rng)
    codec_noise = DEVIATION_PER_MEAN_ERROR * np.abs(compressed - plates).mean()
    return RecordedSequence(compressed, taps, float(np.hypot(noise, codec_noise)))


def _draw_sharp_taps(rng: np.random.Generator) -> Taps:
    """Return a resize filter, usually bicubic, or any base with a slight and nearly isotropic blur."""
    if rng.random() < 0.55:
        return Kernel(rng.choice(np.array(["bicubic", "lanczos", "disk"]), p=(0.74, 0.13, 0.13))).taps()
    sigma_1, sigma_2 = rng.uniform(0.3, 1.1) * np.exp(rng.normal(0, 0.1, 2))
    return Kernel(BASES[rng.integers(len(BASES))], (sigma_1, sigma_2), rng.uniform(0, 180)).taps()


def _compress_sequence(plates: Pixels, rng: np.random.Generator) -> Pixels:
    """Return `plates` after H.264 or MPEG-2. These copy blocks between frames, so a neighbour may add no evidence."""
    if rng.random() < 0.85:
        codec = "libx264"
        options = {"crf": str(rng.integers(12, 28)), "preset": "veryfast"}
    else:
        codec = "mpeg2video"
        options = dict.fromkeys(("qmin", "qmax"), str(rng.integers(2, 7)))
    frame_count, height, width = plates.shape
    buffers = np.full((frame_count, height * 3 // 2, width), 128, np.uint8)
    buffers[:, :height] = plates.clip(0, 1) * _LUMA_RANGE + _BLACK_LEVEL + 0.5
    frames = encode_and_decode([av.VideoFrame.from_ndarray(buffer, "yuv420p") for buffer in buffers], codec, options)
    code_values = np.array([frame.to_ndarray()[:height] for frame in frames], np.float32)
    return ((code_values - _BLACK_LEVEL) / _LUMA_RANGE).clip(0, 1)
