"""Estimating kernels on plates that were sharpened, compressed or already soft."""

import numpy as np
import pytest
from camera_plates import SHARPENED, compute_gain_over_lanczos
from scipy.ndimage import gaussian_filter
from support import downsample_through_kernel, load_photograph, to_uint8, write_image

import acutance as api
from acutance import Kernel, Shot
from acutance.training.codecs import compress_as_video

pytestmark = pytest.mark.slow


def test_sharpening_is_estimated_reported_and_removed(acutance):
    ground_truth = load_photograph(320)
    source = to_uint8(downsample_through_kernel(ground_truth, SHARPENED))
    write_image("in.png", source / 255)
    assert "sharpened in camera; resized in a display curve" in acutance("estimate", "in.png", "-o", "shot.yaml")
    assert Shot.load("shot.yaml").kernel.sharpen > 0.3
    assert compute_gain_over_lanczos(api.upscale(source), source, ground_truth) > 1


def test_bicubic_downsampling_is_not_reported_as_sharpened(acutance):
    write_image("in.png", downsample_through_kernel(load_photograph(320), Kernel("bicubic")))
    assert "sharpened" not in acutance("estimate", "in.png", "-o", "shot.yaml")


def test_sharpened_and_compressed_video_outperforms_lanczos():
    ground_truth = load_photograph(320)
    source = to_uint8(compress_as_video(downsample_through_kernel(ground_truth, SHARPENED), np.random.default_rng(3)))
    assert compute_gain_over_lanczos(api.upscale(source), source, ground_truth) > 0.3


def test_soft_scene_is_not_made_worse():
    grain = np.random.default_rng(0).normal(0, 0.005, (320, 320, 1))
    ground_truth = (gaussian_filter(load_photograph(320, "coffee"), (0.9, 0.9, 0)) + grain).clip(0, 1)
    source = to_uint8(downsample_through_kernel(ground_truth, Kernel("bicubic")))
    assert compute_gain_over_lanczos(api.upscale(source), source, ground_truth) > -1
