"""Ideal 2x shots made from stills: layers that move and deform, and transients that must not leak between frames.

A shot is (frames, size, size) sRGB-encoded luma. Its middle frame is the one to upscale.
"""

import cv2
import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.training.distributions import draw_log_uniform
from acutance.training.pixel_conversion import LUMA_VECTOR, to_float32
from acutance.training.scenes import SceneSource, draw_graphic

# Ideal pixels of a still beyond each edge of the frame, which motion brings into view.
_OVERSCAN = 24
# In ideal pixels per frame.
_ORDINARY_SPEED_RANGE = 0.12, 7.0
_FAST_SPEED_RANGE = 7.0, 40.0


def draw_moving_shot(
    scenes: SceneSource, rng: np.random.Generator, frame_count: int, size: int, *, is_rgb: bool = False
) -> Pixels:
    """Return a background with up to two layers over it. Some shots also have a cut, a dissolve, a flash or rain.

    With `is_rgb` the shot has a last axis of three channels, and no grain.
    """
    times = np.arange(frame_count, dtype=np.float32) - frame_count // 2

    def draw_still() -> Pixels:
        scene = scenes.draw_scene(rng, size + 2 * _OVERSCAN)
        return scene if is_rgb else scene @ LUMA_VECTOR

    def add_channel_axis(values: Pixels) -> Pixels:
        return values[..., None] if is_rgb else values

    shot = _warp_still(draw_still(), _draw_coordinate_maps(rng, times, size))
    for _ in range(rng.choice(3, p=(0.45, 0.45, 0.1))):
        coordinate_maps = _draw_coordinate_maps(rng, times, size)
        matte = _warp_still(_draw_matte(rng, size + 2 * _OVERSCAN), coordinate_maps, cv2.INTER_LINEAR)
        shot += add_channel_axis(matte) * (_warp_still(draw_still(), coordinate_maps) - shot)
    if rng.random() < 0.08:
        other_shot = _warp_still(draw_still(), _draw_coordinate_maps(rng, times, size))
        shot += add_channel_axis(_draw_transition_weights(rng, times)[:, None, None]) * (other_shot - shot)
    if rng.random() < 0.2:
        shot *= add_channel_axis(_draw_lighting_gains(rng, frame_count, size))
    if rng.random() < 0.15:
        _add_particles(shot, rng)
    if rng.random() < 0.3:
        # Footage is softer than stills, and its focus and motion blur vary between frames.
        median_sigmas = rng.uniform(0.3, 1.1, 2)
        log_deviation = rng.uniform(0, 0.25)
        for frame in shot:
            sigma_x, sigma_y = median_sigmas * np.exp(rng.normal(0, log_deviation, 2))
            frame[:] = cv2.GaussianBlur(frame, (0, 0), sigma_x, sigmaY=sigma_y)
    if not is_rgb and rng.random() < 0.35:
        # A real original has fine grain, which no other frame predicts.
        shot += rng.standard_normal(shot.shape, np.float32) * np.float32(draw_log_uniform(rng, 0.002, 0.012))
    return shot.clip(0, 1)


def _draw_value_noise(rng: np.random.Generator, cell_count: int, size: int, channel_count: int = 1) -> Pixels:
    noise = rng.standard_normal((cell_count, cell_count, channel_count), np.float32)
    return to_float32(cv2.resize(noise, (size, size), interpolation=cv2.INTER_CUBIC))


def _draw_matte(rng: np.random.Generator, size: int) -> Pixels:
    """Return a (size, size) matte of blobs with ragged edges, or of bars and wires that may be partly transparent."""
    if rng.random() < 0.25:
        shapes = draw_graphic(rng, size)
        return np.asarray(np.abs(shapes - np.median(shapes)) * 4).clip(0, 1)
    cell_count = int(rng.integers(3, 10))
    noise = _draw_value_noise(rng, cell_count, size) + 0.15 * _draw_value_noise(rng, 4 * cell_count, size)
    threshold = rng.uniform(0.2, 1)
    return ((noise - threshold) * (size / cell_count / draw_log_uniform(rng, 1, 5))).clip(0, 1)


def _draw_coordinate_maps(rng: np.random.Generator, times: Pixels, size: int) -> Pixels:
    """Return (frames, size, size, 2) maps of each pixel's x and y in a still, at each of `times`."""
    choice = rng.random()
    speed_range = _FAST_SPEED_RANGE if choice > 0.93 else _ORDINARY_SPEED_RANGE
    speed = 0.0 if choice < 0.07 else draw_log_uniform(rng, *speed_range)
    velocity = rng.normal(0, speed, 2) * ((1, 0) if rng.random() < 0.08 else 1)
    shake = rng.normal(0, min(speed, 2) * rng.uniform(0, 0.5), (len(times), 2)).cumsum(0)
    shifts = (times[:, None] * velocity + shake - shake[len(times) // 2]).astype(np.float32)
    grid = np.dstack(np.meshgrid(*[np.arange(size, dtype=np.float32)] * 2))
    velocity_field = np.zeros_like(grid)
    acceleration_field = np.zeros_like(grid)
    if speed and rng.random() < 0.6:
        zoom, rotation = rng.normal(0, draw_log_uniform(rng, 0.0005, 0.012), 2)
        velocity_field += (grid - size / 2) @ np.array([[zoom, rotation], [-rotation, zoom]], np.float32)
    if speed and rng.random() < 0.4:
        # Parallax, cloth and leaves. The amplitude scales with the cell size, so that the warp never folds over.
        cell_count = int(draw_log_uniform(rng, 3, 24))
        amplitude = draw_log_uniform(rng, 0.002, 0.03) * size / cell_count
        velocity_field += amplitude * _draw_value_noise(rng, cell_count, size, 2)
        acceleration_field += amplitude / 4 * _draw_value_noise(rng, cell_count, size, 2)
    maps = [grid + _OVERSCAN + time * (velocity_field + time * acceleration_field) for time in times]
    return np.stack(
        [cv2.add(coordinates, (*map(float, shift), 0, 0)) for coordinates, shift in zip(maps, shifts, strict=True)]
    )


def _warp_still(still: Pixels, coordinate_maps: Pixels, interpolation: int = cv2.INTER_LANCZOS4) -> Pixels:
    # Lanczos is several times as slow as cubic for three channels.
    interpolation = cv2.INTER_CUBIC if still.ndim == 3 else interpolation
    return np.stack(
        [
            cv2.remap(still, coordinates, None, interpolation, borderMode=cv2.BORDER_REFLECT)
            for coordinates in coordinate_maps
        ]
    )


def _draw_transition_weights(rng: np.random.Generator, times: Pixels) -> Pixels:
    """Return the weight of a second shot at each of `times`, through a cut or a dissolve."""
    duration = 0.01 if rng.random() < 0.4 else draw_log_uniform(rng, 3, 40)
    midpoint = rng.uniform(-1, 1) * max(duration / 2, 2)
    return to_float32(((times - midpoint) / duration + 0.5).clip(0, 1))


def _draw_lighting_gains(rng: np.random.Generator, frame_count: int, size: int) -> Pixels:
    """Return gains that broadcast over a shot: flicker, passing shadows, or a flash."""
    gains = np.exp(rng.normal(0, draw_log_uniform(rng, 0.003, 0.06), (frame_count, 1, 1))).astype(np.float32)
    if rng.random() < 0.3:
        flash_index = rng.integers(frame_count) if rng.random() < 0.5 else frame_count // 2
        gains[flash_index] *= draw_log_uniform(rng, 1.1, 2.5)
        return to_float32(gains / gains.max() ** 0.7)
    exponents = _draw_value_noise(rng, int(draw_log_uniform(rng, 3, 40)), size) if rng.random() < 0.6 else 1
    return to_float32(gains**exponents)


def _add_particles(shot: Pixels, rng: np.random.Generator) -> None:
    """Add streaks and specks to `shot` that each last one frame: rain in every frame, or sparks and dust in a few."""
    size = shot.shape[1]
    particle_count = int(draw_log_uniform(rng, 4, 120))
    velocity = rng.normal(0, draw_log_uniform(rng, 1, 25), 2)
    brightness = 1.0 if rng.random() < 0.75 else 0.0
    opacity = min(draw_log_uniform(rng, 0.15, 1.5), 1)
    is_in_every_frame = rng.random() < 0.5
    for index, frame in enumerate(shot):
        if is_in_every_frame or rng.random() < (0.6 if index == len(shot) // 2 else 0.25):
            mask = np.zeros(frame.shape, np.uint8)
            for start in rng.uniform(0, size, (particle_count, 2)):
                endpoints = np.array([start, start + velocity * rng.uniform(0.3, 1.5)]).astype(int).tolist()
                cv2.line(mask, endpoints[0], endpoints[1], 255, int(draw_log_uniform(rng, 1, 6)), cv2.LINE_AA)
            frame += mask * np.float32(opacity / 255) * (brightness - frame)
