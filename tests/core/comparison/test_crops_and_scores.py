"""The selection of crops, PSNR and SSIM."""

import numpy as np
import pytest
from skimage import metrics
from support import load_photograph

from acutance.core.arrays.window import Window
from acutance.core.comparison.crops import DETAIL, EDGES, SMOOTH, select_crops
from acutance.core.comparison.scores import compute_psnr, compute_ssim


def test_crops_find_texture_edges_and_visible_smooth_area():
    luma = np.zeros((64, 256), np.float32)
    luma[:, 64:128] = np.random.default_rng(0).normal(0.3, 0.05, (64, 64))
    luma[:, 128:] = 0.3
    luma[16:48, 208:240] = 1
    assert select_crops(luma, 64, 64) == {
        DETAIL: Window(64, 0, 64, 64),
        EDGES: Window(192, 0, 64, 64),
        SMOOTH: Window(128, 0, 64, 64),
    }


@pytest.mark.parametrize("shape", [(1, 1), (10, 40), (40, 50)])
def test_small_image_is_one_crop(shape):
    assert select_crops(np.zeros(shape, np.float32), 64, 64) == {DETAIL: Window.from_shape(shape)}


def test_scores_match_scikit_image():
    ground_truth = load_photograph(64)
    image = (ground_truth + np.random.default_rng(0).normal(0, 0.03, ground_truth.shape)).astype(np.float32)
    expected_ssim = metrics.structural_similarity(
        image, ground_truth, data_range=1, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )
    assert compute_ssim(image, ground_truth) == pytest.approx(expected_ssim, abs=1e-4)
    assert compute_psnr(image, ground_truth) == pytest.approx(metrics.peak_signal_noise_ratio(ground_truth, image))
    assert (compute_psnr(image, image), compute_ssim(image[:2, :3], image[:2, :3])) == pytest.approx((100, 1))
