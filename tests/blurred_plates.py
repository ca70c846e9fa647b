"""Plates with a defocus or a motion blur, made without the code under test."""

import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.signal import fftconvolve

from acutance.core.arrays.srgb import decode_srgb, encode_srgb

# In pixels: the radius of all weights, and so the border that blurring crops.
MARGIN = 24
_SAMPLES_PER_PIXEL = 8
_OFFSETS = (np.arange((2 * MARGIN + 1) * _SAMPLES_PER_PIXEL) + 0.5) / _SAMPLES_PER_PIXEL - MARGIN - 0.5
# In pixels: the sigma of a lens's own blur.
_LENS_SIGMA = 0.5


def _convert_mask_to_weights(mask):
    size = 2 * MARGIN + 1
    weights = gaussian_filter(mask.reshape(size, _SAMPLES_PER_PIXEL, size, -1).mean((1, 3)), _LENS_SIGMA)
    return weights / weights.sum()


def draw_disc_weights(radius):
    return _convert_mask_to_weights(np.hypot(_OFFSETS, _OFFSETS[:, None]) <= radius)


def draw_streak_weights(length, angle):
    position = (_OFFSETS + 1j * _OFFSETS[:, None]) * np.exp(-1j * np.radians(angle))
    return _convert_mask_to_weights((np.abs(position.real) <= length / 2) & (np.abs(position.imag) <= 0.25))


def convolve_valid(image, weights):
    """Return the (h, w, channels) `image` blurred by `weights`, and cropped by MARGIN so that its edges are real."""
    return fftconvolve(image.astype(np.float64), weights[..., None], "valid", axes=(0, 1)).clip(0).astype(np.float32)


def crop_margin(image):
    return image[MARGIN:-MARGIN, MARGIN:-MARGIN]


def blur_in_light(image, weights, noise=1.0, seed=0):
    """Return the 8-bit plate of the sRGB `image`, with `noise` in code values, and the matching part of `image`."""
    codes = 255 * encode_srgb(convolve_valid(decode_srgb(image), weights))
    codes += np.random.default_rng(seed).normal(0, noise, codes.shape)
    return np.round(codes).clip(0, 255) / np.float32(255), crop_margin(image)
