"""Moving plates with simulated grain, for the tests and the benchmarks. They share no code with the training."""

import cv2
import numpy as np

# For each type: the RGB deviations at middle grey in 8-bit code values, the exponent of their dependence on
# brightness, the sigma of the grain's size in pixels, and the weight of a pattern that all channels share.
GRAIN_TYPES = {
    "digital": ((4, 3, 6), -0.4, 0, 0),
    "film": ((6, 5, 9), 0.3, 0.7, 0.8),
    "high ISO": ((12, 10, 14), -0.2, 0.5, 0.3),
}


def compute_deviations(code_values, grain_type):
    """Return the standard deviation of the grain at each of (..., 3) `code_values`."""
    deviations, exponent, _, _ = GRAIN_TYPES[grain_type]
    return np.array(deviations) / 255 * ((np.abs(code_values) + 0.1) / 0.55) ** exponent


def add_grain(frames, grain_type, seed=0):
    """Return (frames, h, w, 3) display-encoded `frames` with independent grain on each."""
    _, _, sigma, shared_weight = GRAIN_TYPES[grain_type]
    noise = np.random.default_rng(seed).standard_normal((*frames.shape[:3], 4), np.float32)
    noise = noise[..., :3] + shared_weight * noise[..., 3:]
    if sigma:
        noise = np.array([cv2.GaussianBlur(frame, (0, 0), sigma) for frame in noise])
    return (frames + noise / noise.std() * compute_deviations(frames, grain_type)).astype(np.float32)


def make_pan(image, frame_count):
    """Return (frames, h, w, 3) views of `image` at half its size, which move by subpixel steps."""
    height, width = (size // 2 - 8 for size in image.shape[:2])
    shifts = (np.array([[1, 0, -1.7 * index], [0, 1, -0.6 * index]]) for index in range(frame_count))
    views = (cv2.warpAffine(image, shift, (2 * width, 2 * height), flags=cv2.INTER_LANCZOS4) for shift in shifts)
    return np.array([cv2.resize(view, (width, height), interpolation=cv2.INTER_AREA) for view in views], np.float32)
