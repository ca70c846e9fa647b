"""Plates as cameras and editing software produce them, and comparisons for the tests of the blind method."""

import numpy as np
from support import compute_psnr, downsample_through_kernel, resize_with_lanczos, to_uint8

from acutance import Kernel

LENS = Kernel("disk", (0.8, 0.8))
SHARPENED = LENS._replace(sharpen=1.6, radius=2.2)


def decode_srgb(encoded):
    power = ((encoded.clip(0) + 0.055) / 1.055) ** 2.4
    return np.where(encoded < 0.04045, encoded / 12.92, power).astype(np.float32)


def encode_srgb(linear):
    power = 1.055 * linear.clip(1e-9) ** (1 / 2.4) - 0.055
    return np.where(linear < 0.0031308, linear * 12.92, power).astype(np.float32)


def downsample_in_domain(domain, ground_truth, kernel=LENS):
    """Return the 8-bit plate of sRGB `ground_truth`, blurred by `kernel` in `domain`: "light" or "curve"."""
    if domain == "light":
        return to_uint8(encode_srgb(downsample_through_kernel(decode_srgb(ground_truth), kernel)))
    return to_uint8(downsample_through_kernel(ground_truth, kernel))


def compute_gain_over_lanczos(result, source, ground_truth):
    """Return the decibels by which `result` is closer to `ground_truth` than a Lanczos resize of 8-bit `source`."""
    return compute_psnr(result, ground_truth) - compute_psnr(resize_with_lanczos(source / 255), ground_truth)


def assert_close(actual, expected, *, absolute, relative=0):
    """Compare arrays with the tolerance of `pytest.approx`, which takes seconds on an image."""
    assert actual.shape == expected.shape
    tolerance = np.maximum(absolute, relative * np.abs(expected))
    assert (np.abs(actual - expected) - tolerance).max() <= 0
