from functools import cache

import numpy as np
import pytest
from camera_plates import assert_close, decode_srgb
from support import SOFT, compute_psnr, downsample_through_kernel, load_photograph, resize_with_lanczos

import acutance as api
from acutance import Shot


def make_bright_scene(size):
    return load_photograph(size, "gravel") * 0.6 + 0.3


@cache
def upscale_without_bars(colorspace):
    """Return a plate in `colorspace`, and its result."""
    image = downsample_through_kernel(make_bright_scene(128), SOFT)
    if colorspace == "linear":
        image = decode_srgb(image)
    return image, api.upscale(image, kernel=Shot.of(SOFT), colorspace=colorspace)


@pytest.mark.parametrize("black_level", [0, 16 / 255])
@pytest.mark.parametrize("bar_sizes", [((14, 14), (0, 0)), ((0, 0), (21, 0)), ((0, 9), (12, 12))])
@pytest.mark.parametrize("colorspace", ["display", "linear"])
def test_bar_edge_is_treated_as_frame_edge(black_level, bar_sizes, colorspace):
    image, upscaled = upscale_without_bars(colorspace)
    if colorspace == "linear":
        black_level = decode_srgb(np.asarray(black_level))
    letterboxed = np.pad(image, [*bar_sizes, (0, 0)], constant_values=black_level)
    expected = np.pad(upscaled, [*np.multiply(bar_sizes, 2), (0, 0)], constant_values=black_level)
    assert_close(api.upscale(letterboxed, kernel=Shot.of(SOFT), colorspace=colorspace), expected, absolute=1e-5)


@pytest.mark.slow
def test_noisy_bar_with_soft_edge_and_lettering_does_not_ring():
    letterboxed = downsample_through_kernel(make_bright_scene(192), SOFT)
    letterboxed[:16] = 0.06
    letterboxed[16] = (letterboxed[16] + 0.06) / 2
    letterboxed[4:9, 10:40:3] = 1
    letterboxed += np.random.default_rng(0).normal(0, 0.003, letterboxed.shape).astype(np.float32)
    result = api.upscale(letterboxed, kernel=SOFT, colorspace="display")
    assert np.abs(result[24:30].mean((1, 2)) - 0.06).max() < 0.03
    assert result[34:44].mean((1, 2)).max() < resize_with_lanczos(letterboxed)[34:44].mean((1, 2)).max() + 0.01
    cropped = api.upscale(letterboxed, kernel=SOFT, colorspace="display", crop="20,2,30,30")
    assert_close(cropped, result[4:64, 40:100], absolute=1e-4)


def test_blurred_dark_edge_is_deblurred():
    ground_truth = make_bright_scene(128)
    ground_truth[:31] = 0
    source = downsample_through_kernel(ground_truth, SOFT)
    result = api.upscale(source, kernel=SOFT, colorspace="display")
    edge = np.s_[20:42]
    assert (
        compute_psnr(result[edge], ground_truth[edge])
        > compute_psnr(resize_with_lanczos(source)[edge], ground_truth[edge]) + 4
    )
