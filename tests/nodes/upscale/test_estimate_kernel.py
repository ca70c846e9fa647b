"""Kernel estimation for a shot, and the reuse of its result."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from support import (
    SHARP,
    SOFT,
    compute_psnr,
    downsample_through_kernel,
    load_photograph,
    make_plate,
    read_image,
    resize_with_lanczos,
    write_image,
    write_shot,
)

import acutance as api
from acutance import Kernel, Shot
from acutance.kernels.shape import compute_effective_sigma

ANISOTROPIC = Kernel("bicubic", (1.8, 0.7), 30)


def compute_sigma(kernel):
    return float(compute_effective_sigma(kernel.taps()))


def estimate_sigma(images, **parameters):
    return compute_sigma(api.estimate(images, **parameters).kernel)


def test_estimate_finds_kernel_shape_and_noise():
    noise = np.random.default_rng(0).normal(0, 0.004, (160, 160, 1)).astype(np.float32)
    region = api.estimate(
        downsample_through_kernel(load_photograph(320), ANISOTROPIC) + noise, colorspace="display"
    ).regions["background"]
    assert region.angle == pytest.approx(30, abs=12)
    assert compute_sigma(region.kernel) == pytest.approx(compute_sigma(ANISOTROPIC), abs=0.2)
    assert region.noise == pytest.approx(0.004, rel=0.5)


@pytest.mark.slow
def test_text_image_and_shot_file_specify_same_kernel(acutance):
    write_image("in.exr", make_plate(kernel=ANISOTROPIC))
    write_image("taps.exr", ANISOTROPIC.taps())
    Shot.of(ANISOTROPIC).save("shot.yaml")
    for index, kernel in enumerate(["Bicubic:1.8, 0.7,30", "taps.exr", "shot.yaml"]):
        acutance("upscale", "in.exr", "-o", f"{index}.exr", "--kernel", kernel)
        assert read_image(f"{index}.exr") == pytest.approx(read_image("0.exr"), abs=1e-3)


@pytest.mark.slow
def test_shot_file_and_chunk_match_full_render(acutance):
    write_shot("in.{:04d}.exr", range(1001, 1004))
    acutance("upscale", "in.####.exr", "-o", "full/")
    acutance("estimate", "in.$F4.exr", "-o", "shot.yaml")
    acutance("upscale", "in.%04d.exr", "-o", "reused/", "--kernel", "shot.yaml", "--frames", 1002)
    acutance("upscale", "in.####.exr", "-o", "chunk/", "--frames", 1002)
    for directory in "reused", "chunk":
        assert np.array_equal(read_image(f"{directory}/in.1002.exr"), read_image("full/in.1002.exr"))


@pytest.mark.slow
def test_other_shot_reuses_kernel_but_measures_exposure(acutance):
    write_image("a.exr", make_plate())
    write_image("b.exr", make_plate() * 256)
    acutance("estimate", "a.exr", "-o", "a.yaml")
    acutance("upscale", "a.exr", "b.exr", "-o", "out/", "--kernel", "a.yaml")
    assert read_image("out/b.exr") / 256 == pytest.approx(read_image("out/a.exr"), rel=1e-3, abs=1e-4)


@pytest.mark.slow
def test_refine_corrects_overestimated_blur(misled):
    ground_truth, image = misled
    parameters = {"colorspace": "display", "weights": "misled"}
    unrefined, refined = (
        compute_psnr(api.upscale(image, refine=steps, **parameters), ground_truth) for steps in (0, 3)
    )
    assert refined > unrefined + 1


@pytest.mark.slow
def test_refine_preserves_accurate_kernel():
    image = downsample_through_kernel(load_photograph(160), SOFT)
    unrefined, refined = (estimate_sigma(image, colorspace="display", refine=steps) for steps in (0, 3))
    assert refined == pytest.approx(unrefined, abs=0.2)


@pytest.mark.parametrize("image", [np.zeros((40, 40, 3)), np.full((40, 40, 3), 0.3), make_plate(6)])
def test_featureless_image_gets_neutral_kernel_with_warning(acutance, image):
    write_image("in.exr", image)
    acutance("estimate", "in.exr", "-o", "shot.yaml")
    assert Shot.load("shot.yaml").kernel == Kernel("bicubic")
    assert "neutral kernel" in acutance.log


@pytest.mark.slow
def test_estimate_ignores_letterbox_bars_and_transparent_pixels():
    image = make_plate(96)
    letterboxed = np.pad(image, [(21, 21), (0, 0), (0, 0)])
    cut_out = np.pad(np.dstack([image, np.ones((96, 96))]), [(30, 13), (17, 40), (0, 0)]).astype(np.float32)
    expected = estimate_sigma(image)
    for padded_image in letterboxed, cut_out:
        assert estimate_sigma(padded_image) == pytest.approx(expected, abs=0.05)


@pytest.mark.slow
def test_estimate_skips_slates_black_frames_and_cuts():
    slate = np.kron(np.random.default_rng(0).random((16, 16, 1)) > 0.3, np.ones((4, 4, 3))).astype(np.float32)
    other_shot = downsample_through_kernel(load_photograph(128, "grass") ** 2.2, SHARP) * np.float32([0.3, 2, 0.2])
    shot = api.estimate([slate, np.zeros_like(slate), *[make_plate(64)] * 4, other_shot])
    assert shot.measured_from.frames == (3, 4, 5, 6)


@pytest.mark.slow
def test_estimate_uses_sharpest_frames_unless_reference_is_set():
    rack_focus = [make_plate(80, Kernel("bicubic", (sigma, sigma))) for sigma in (2.2, 1.7, 0.7, 2.2)]
    default_sigma = estimate_sigma(rack_focus)
    assert default_sigma == pytest.approx(estimate_sigma(rack_focus[2]), abs=0.05)
    assert estimate_sigma(rack_focus, reference="1") > default_sigma + 0.7


@pytest.mark.slow
def test_mostly_defocused_frame_is_measured_from_sharp_region():
    sharp = load_photograph(192)
    names = "astronaut", "camera", "coffee", "grass"
    defocused = [gaussian_filter(load_photograph(192, name), (3, 3, 0)) for name in names]
    actual = estimate_sigma(downsample_through_kernel(np.hstack([sharp, *defocused]), SHARP), colorspace="display")
    assert actual == pytest.approx(
        estimate_sigma(downsample_through_kernel(sharp, SHARP), colorspace="display"), abs=0.25
    )


@pytest.mark.slow
def test_motion_blur_has_low_confidence_and_still_outperforms_lanczos():
    taps = np.zeros((24, 24))
    taps[11:13, 7:17] = 1 / 20
    ground_truth = load_photograph(256, "camera")
    image = np.round(downsample_through_kernel(ground_truth, SimpleNamespace(taps=lambda: taps)) * 255).astype(np.uint8)
    shot = api.estimate(image)
    assert shot.regions["background"].confidence < 0.8
    assert (
        compute_psnr(api.upscale(image, kernel=shot), ground_truth)
        > compute_psnr(resize_with_lanczos(image / 255), ground_truth) + 0.3
    )
