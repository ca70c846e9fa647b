"""The Upscale node on single frames."""

import numpy as np
import pytest
from support import (
    SHARP,
    SOFT,
    compute_psnr,
    downsample_by_box,
    downsample_through_kernel,
    draw_disc,
    load_photograph,
    make_plate,
    read_header,
    read_image,
    resize_with_lanczos,
    write_image,
)

import acutance as api
from acutance import Kernel

ANISOTROPIC = Kernel("bicubic", (1.8, 0.7), 30)


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [Kernel("bicubic"), ANISOTROPIC, Kernel("disk", (1.2, 1.2))])
def test_blind_upscale_outperforms_lanczos(acutance, kernel):
    ground_truth = load_photograph(256)
    write_image("in.png", downsample_through_kernel(ground_truth, kernel))
    acutance("upscale", "in.png", "-o", "out/")
    assert (
        compute_psnr(read_image("out/in.png"), ground_truth)
        > compute_psnr(resize_with_lanczos(read_image("in.png")), ground_truth) + 1.5
    )


@pytest.mark.slow
def test_result_scales_with_exposure():
    assert api.upscale(make_plate() * 64) / 64 == pytest.approx(api.upscale(make_plate()), rel=1e-3, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("level", [0.02, 0.18, 0.6])
def test_grain_is_preserved_by_default_and_reduced_at_zero(level):
    image = make_plate(96)
    image[:, 48:] = level
    image += np.random.default_rng(0).normal(0, 0.006, image.shape).astype(np.float32)
    shot = api.estimate(image)
    results = resize_with_lanczos(image), api.upscale(image, kernel=shot), api.upscale(image, kernel=shot, grain=0)
    expected, default, denoised = (result[16:-16, 116:-16].std() for result in results)
    assert default == pytest.approx(expected, rel=0.15)
    assert denoised < 0.75 * expected


def test_specular_conserves_energy_without_dark_ringing():
    image = make_plate(64) * 0.2 + 0.15
    image[30, 30] = 1000
    result = api.upscale(image)
    assert result.sum() / 4 == pytest.approx(image.sum(), rel=0.01)
    assert result[50:70, 50:70].min() > 0.07


@pytest.mark.slow
def test_coloured_element_has_no_fringe():
    alpha = downsample_through_kernel(draw_disc(96, 30), SOFT).clip(0, 1)
    result = api.upscale(alpha * np.float32([0.9, 0.2, 0.05, 1]), kernel=SOFT)
    assert result[..., :3] == pytest.approx(result[..., 3:] * [0.9, 0.2, 0.05], abs=1e-3)
    assert (
        compute_psnr(result[..., 3:], draw_disc(96, 30))
        > compute_psnr(resize_with_lanczos(alpha), draw_disc(96, 30)) + 3
    )


@pytest.mark.slow
def test_mix_interpolates_from_lanczos_to_full_result():
    image = make_plate() + np.float32(0.3)
    baseline, half, full = (api.upscale(image, kernel=SOFT, mix=mix) for mix in (0, 0.5, 1))
    assert baseline[8:-8, 8:-8] == pytest.approx(resize_with_lanczos(image)[8:-8, 8:-8], abs=1e-4)
    assert half == pytest.approx((baseline + full) / 2, abs=1e-5)


@pytest.mark.slow
def test_crop_matches_full_frame_pixels_and_position(acutance):
    write_image("in.exr", np.tile(make_plate(64)[:32], (1, 4, 1)))
    acutance("upscale", "in.exr", "-o", "full.exr")
    acutance("upscale", "in.exr", "-o", "crop.exr", "--crop", "200,10,30,20")
    assert (read_header("crop.exr").x, read_header("crop.exr").y) == (400, 20)
    assert read_image("crop.exr") == pytest.approx(read_image("full.exr")[20:60, 400:460], abs=1e-4)


@pytest.mark.slow
def test_tile_size_does_not_affect_edges_or_speculars():
    image = make_plate(104)[:70]
    image[20:50:7, 20:90:9] = 30
    expected = api.upscale(image, kernel=ANISOTROPIC)
    tolerance = np.maximum(2e-4 * np.abs(expected), 1e-4)
    for tile_size in 32, 50, 90:
        assert (np.abs(api.upscale(image, kernel=ANISOTROPIC, tile=tile_size) - expected) <= tolerance).all(), tile_size


@pytest.mark.slow
def test_scale_4_outperforms_lanczos():
    ground_truth = load_photograph(256)
    image = downsample_through_kernel(downsample_through_kernel(ground_truth, Kernel("bicubic")), SHARP)
    result = api.upscale(image, scale=4, colorspace="display")
    assert compute_psnr(result, ground_truth) > compute_psnr(resize_with_lanczos(image, 4), ground_truth) + 1


def test_format_with_other_aspect_ratio_is_letterboxed(acutance):
    write_image("in.png", np.full((20, 40, 3), 0.5))
    acutance("upscale", "in.png", "-o", "out.png", "--format", "120x80")
    assert downsample_by_box(read_image("out.png"), 10)[:, 5, 0] == pytest.approx([0, *[0.5] * 6, 0], abs=0.01)


@pytest.mark.parametrize("colorspace", ["linear", "display"])
def test_extreme_highlight_does_not_overflow(colorspace):
    image = make_plate()
    image[20:24, 20:24] = 1e30
    assert np.isfinite(api.upscale(image, kernel=SOFT, colorspace=colorspace)).all()


def test_gaussian_glow_preserves_centroid_and_energy():
    y, x = np.mgrid[:70, :58]
    glow = np.exp(-((x - 24.8) ** 2 + (y - 39.3) ** 2) / 10).astype(np.float32)
    result = api.upscale(glow)
    centroid = (np.indices(result.shape) * result).sum((1, 2)) / result.sum()
    assert centroid == pytest.approx([2 * 39.3 + 0.5, 2 * 24.8 + 0.5], abs=0.02)
    assert result.mean() == pytest.approx(glow.mean(), rel=0.005)
