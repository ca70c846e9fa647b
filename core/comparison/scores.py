"""PSNR and SSIM of (height, width, channels) images whose values are from 0 to 1."""

import numpy as np

from acutance.core.arrays.array_types import Pixels

# Equal images score 100 dB, since JSON has no infinity.
_MIN_SQUARED_ERROR = 1e-10
# The Gaussian window and the stabilising constants of Wang et al., 2004.
_WINDOW_SIGMA = 1.5
_WINDOW_RADIUS = 5
_MEAN_CONSTANT = 0.01**2
_VARIANCE_CONSTANT = 0.03**2


def compute_psnr(image: Pixels, ground_truth: Pixels) -> float:
    """Return the peak signal-to-noise ratio of `image` in dB, over all channels."""
    squared_error = float(np.mean(np.square(image - ground_truth), dtype=np.float64))
    return float(-10 * np.log10(max(squared_error, _MIN_SQUARED_ERROR)))


def compute_ssim(image: Pixels, ground_truth: Pixels) -> float:
    """Return the mean structural similarity of `image` over all channels, where the window is inside the image."""
    margin = min(_WINDOW_RADIUS, (min(image.shape[:2]) - 1) // 2)
    interior = slice(margin, image.shape[0] - margin), slice(margin, image.shape[1] - margin)
    planes = zip(np.moveaxis(image, 2, 0), np.moveaxis(ground_truth, 2, 0), strict=True)
    return float(np.mean([_compute_ssim_map(*pair)[interior].mean(dtype=np.float64) for pair in planes]))


def _compute_ssim_map(first: Pixels, second: Pixels) -> Pixels:
    # OpenCV is slow to import.
    import cv2

    def blur_plane(plane: Pixels) -> Pixels:
        size = 2 * _WINDOW_RADIUS + 1
        return np.asarray(cv2.GaussianBlur(np.ascontiguousarray(plane), (size, size), _WINDOW_SIGMA), np.float32)

    first_mean = blur_plane(first)
    second_mean = blur_plane(second)
    mean_product = first_mean * second_mean
    mean_squares = first_mean**2 + second_mean**2
    covariance = blur_plane(first * second) - mean_product
    variance_sum = blur_plane(first**2 + second**2) - mean_squares
    numerator = (2 * mean_product + _MEAN_CONSTANT) * (2 * covariance + _VARIANCE_CONSTANT)
    return np.asarray(numerator / ((mean_squares + _MEAN_CONSTANT) * (variance_sum + _VARIANCE_CONSTANT)), np.float32)
