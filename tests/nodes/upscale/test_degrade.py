"""Degrade gives an element a plate's softness and grain."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from support import (
    SHARP,
    SOFT,
    compute_psnr,
    downsample_through_kernel,
    draw_disc,
    load_photograph,
    read_image,
    write_image,
)

import acutance as api
from acutance import Kernel

CHANNEL_GRAIN_GAINS = np.array([1, 1, 1.6])


def compute_grain_deviation(level):
    """Return the RGB standard deviation of the simulated grain, which is strongest in shadows and in blue."""
    return (0.016 - 0.01 * level) * CHANNEL_GRAIN_GAINS


def make_grainy_plate(seed, grain_sigma=0.0):
    """Return a soft photograph beside a vertical grey ramp, with grain."""
    ramp = np.linspace(0.2, 0.8, 160)[:, None, None].repeat(240, 1) * [1, 1, 1]
    image = np.hstack([downsample_through_kernel(load_photograph(320), SOFT), ramp])
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=image.shape), (grain_sigma, grain_sigma, 0))
    return (image + noise / noise.std() * compute_grain_deviation(image)).astype(np.float32)


def compute_correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


@pytest.mark.slow
@pytest.mark.parametrize("grain_sigma", [0, 0.6])
def test_grain_matches_plate_and_is_independent_between_frames(grain_sigma):
    element = np.array([0.3, 0.7], np.float32).repeat(64)[:, None, None] * np.ones((1, 128, 3), np.float32)
    plates = [make_grainy_plate(seed, grain_sigma) for seed in range(2)]
    first, second = api.degrade([element, element], match=plates, colorspace="display")
    for rows, level in (slice(8, 56), 0.3), (slice(72, 120), 0.7):
        assert first[rows].std((0, 1)) == pytest.approx(compute_grain_deviation(level), rel=0.2)
    added_grain = first[8:56, :, 0] - 0.3
    plate_grain = (plates[0] - plates[1])[:, 200:, 0]
    actual, expected = (compute_correlation(grain[:, 1:], grain[:, :-1]) for grain in (added_grain, plate_grain))
    assert actual == pytest.approx(expected, abs=0.1)
    assert abs(compute_correlation(added_grain, second[8:56, :, 0])) < 0.1


@pytest.mark.slow
def test_command_matches_plate_softness(acutance):
    ground_truth = load_photograph(192, "camera")
    write_image("plate.exr", make_grainy_plate(11).clip(0) ** 2.2)
    write_image("sharp.exr", downsample_through_kernel(ground_truth, SHARP).clip(0) ** 2.2)
    acutance("degrade", "sharp.exr", "--match", "plate.exr", "-o", "soft.exr", "--grain", 0)
    expected = downsample_through_kernel(ground_truth, SOFT)
    assert (
        compute_psnr(read_image("soft.exr") ** (1 / 2.2), expected)
        > compute_psnr(downsample_through_kernel(ground_truth, SHARP), expected) + 5
    )


@pytest.mark.slow
def test_command_adds_no_grain_to_alpha_or_transparent_pixels(acutance):
    for frame in 11, 12:
        write_image(f"plate.{frame}.exr", make_grainy_plate(frame)[:, 80:240].clip(0) ** 2.2)
    write_image("ball.exr", draw_disc(64, 12) * [0.2, 0.2, 0.2, 1])
    acutance("degrade", "ball.exr", "--match", "plate.#.exr", "-o", "out/ball.#.exr", "--frames", "1-2")
    first, second = read_image("out/ball.1.exr"), read_image("out/ball.2.exr")
    assert not first[:8].any()
    assert np.array_equal(first[..., 3], second[..., 3])
    assert (first - second)[28:36, 28:36, :3].std() > 0.005


def test_specified_kernel_is_applied_at_both_sizes():
    kernel = Kernel("bicubic", (1.8, 0.7), 30)
    ground_truth = load_photograph(128) * 0.8 + 0.1
    expected = downsample_through_kernel(ground_truth, kernel)
    assert api.degrade(ground_truth, kernel, size="half") == pytest.approx(expected, abs=1e-5)
    sharp = downsample_through_kernel(ground_truth, Kernel("bicubic"))
    assert compute_psnr(api.degrade(sharp, kernel), expected) > compute_psnr(sharp, expected) + 10
