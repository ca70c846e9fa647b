import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from camera_plates import assert_close
from scipy.ndimage import convolve
from support import (
    SHARP,
    SOFT,
    compute_psnr,
    downsample_by_box,
    downsample_through_kernel,
    draw_disc,
    load_photograph,
    make_plate,
    read_channels,
    read_image,
    write_image,
)

import acutance as api
from acutance import Kernel, Shot
from acutance.kernels.shape import compute_effective_sigma

SIZE = 288


class CompositePlate(NamedTuple):
    """A `source` plate of a sharp element over a soft background, with its 2x `ground_truth` and its `matte`."""

    ground_truth: np.ndarray
    source: np.ndarray
    matte: np.ndarray


@pytest.fixture(scope="module")
def composite():
    matte_2x = draw_disc(SIZE, 90)
    matte = downsample_by_box(matte_2x)
    ground_truth = matte_2x * load_photograph(SIZE) + (1 - matte_2x) * load_photograph(SIZE, "gravel")
    source = matte * downsample_through_kernel(ground_truth, SHARP) + (1 - matte) * downsample_through_kernel(
        ground_truth, SOFT
    )
    return CompositePlate(ground_truth, source, matte)


def compute_region_sigmas(shot):
    return {name: float(compute_effective_sigma(region.kernel.taps())) for name, region in shot.regions.items()}


def make_shot(**kernels):
    return Shot(regions={name: Shot.of(kernel).regions["background"] for name, kernel in kernels.items()})


@pytest.mark.slow
def test_mattes_and_local_outperform_one_kernel(composite):
    def score_options(**options):
        return compute_psnr(api.upscale(composite.source, colorspace="display", **options), composite.ground_truth)

    baseline = score_options()
    assert score_options(mattes={"front": composite.matte}) > baseline + 0.7
    assert score_options(local=True) > baseline + 0.3


def test_local_finds_one_kernel_for_uniform_blur():
    assert (
        not api.estimate(downsample_through_kernel(load_photograph(SIZE), SOFT), colorspace="display", local=True)
        .regions["background"]
        .local
    )


@pytest.mark.slow
def test_local_is_stable_on_pan_and_reusable(acutance, composite):
    for frame in 1, 2:
        write_image(f"in.{frame}.png", composite.source[:, 3 * frame : 3 * frame + 130])
    acutance("estimate", "in.#.png", "-o", "shot.yaml", "--local")
    acutance("upscale", "in.#.png", "-o", "measured/", "--local")
    acutance("upscale", "in.#.png", "-o", "reused/", "--kernel", "shot.yaml", "--frames", 2)
    assert np.array_equal(read_image("measured/in.2.png"), read_image("reused/in.2.png"))
    assert compute_psnr(read_image("measured/in.1.png")[:, 36:-24], read_image("measured/in.2.png")[:, 30:-30]) > 42


@pytest.mark.slow
def test_all_matte_sources_give_same_regions(acutance, composite):
    # Every source has the same matte: the 2x disc, downsampled with a triangle filter.
    matte_2x = draw_disc(SIZE, 90)
    matte = convolve(matte_2x, np.outer([1, 3, 3, 1], [1, 3, 3, 1])[..., None] / 64)[::2, ::2]
    ids = np.array([0x3F000001, 0x40000002], np.uint32).view(np.float32)
    cryptomatte = np.dstack([np.full_like(matte, ids[0]), matte, np.full_like(matte, ids[1]), 1 - matte])
    manifest = json.dumps({"/obj/hero:body": "3f000001", "ground": "40000002"})
    write_image(
        "in.exr",
        np.dstack([composite.source, matte, cryptomatte]),
        channels=[*"RGB", "roto.hero", *(f"crypto00.{channel}" for channel in "RGBA")],
        attributes={"cryptomatte/abc/name": "crypto", "cryptomatte/abc/manifest": manifest},
    )
    write_image("single.exr", matte)
    write_image("alpha.exr", np.dstack([composite.source, matte]))
    write_image("packed.exr", np.dstack([0 * matte, 1 - matte, 0 * matte]))
    write_image("large.exr", matte_2x)

    def estimate_sigmas(source):
        acutance("estimate", "in.exr", "-o", "shot.yaml", "--colorspace", "display", "--matte", f"hero={source}")
        return compute_region_sigmas(Shot.load("shot.yaml"))

    expected = estimate_sigmas("single.exr")
    for source in "alpha.exr", "~packed.exr:G", "large.exr", "roto.hero", "/obj/hero:body", "/obj/*", "~ground":
        assert estimate_sigmas(source) == pytest.approx(expected, abs=0.05), source
    assert expected["background"] > expected["hero"] + 0.6
    assert "packed.exr:R" in acutance.get_error("estimate", "in.exr", "-o", "x.yaml", "--matte", "hero=packed.exr")
    assert "'ground'" in acutance.get_error("estimate", "in.exr", "-o", "x.yaml", "--matte", "hero=gruond")


@pytest.mark.slow
def test_region_is_measured_under_moving_matte(composite):
    frames, mattes = ([image[:, x : x + 128] for x in (0, 8, 16)] for image in (composite.source, composite.matte))
    moving = api.estimate(frames, colorspace="display", mattes={"front": mattes})
    static = api.estimate(composite.source, colorspace="display", mattes={"front": composite.matte})
    assert compute_region_sigmas(moving) == pytest.approx(compute_region_sigmas(static), abs=0.15)


def test_tiny_region_gets_background_kernel_and_warning(caplog):
    shot = api.estimate(make_plate(64), mattes={"speck": draw_disc(64, 4)})
    assert shot.regions["speck"].kernel == shot.kernel
    assert "speck is too small" in caplog.text


def test_soft_overlapping_mattes_with_same_kernel_have_no_effect():
    mattes = {"a": draw_disc(48, 15, 9), "b": np.roll(draw_disc(48, 15, 4), 8, 1)}
    actual = api.upscale(make_plate(), kernel=make_shot(background=SOFT, a=SOFT, b=SOFT), mattes=mattes)
    assert_close(actual, api.upscale(make_plate(), kernel=Shot.of(SOFT)), absolute=1e-4)


def test_mismatched_names_and_missing_matte_frames_are_rejected(acutance):
    for frame in 1, 2:
        write_image(f"in.{frame}.exr", make_plate())
    write_image("matte.1.exr", draw_disc(48, 15))
    Path("shot.yaml").write_text("version: 1\nregions: {background: {base: disk}, hero: {base: disk}}")
    command = "upscale", "in.#.exr", "-o", "out/"
    message = acutance.get_error(*command, "--kernel", "shot.yaml", "--matte", "villain=matte.1.exr")
    assert "hero" in message
    assert "villain" in message
    assert "matte.#.exr: missing frames: 2" in acutance.get_error(*command, "--matte", "a=matte.#.exr")


@pytest.mark.slow
def test_paint_limits_sharpness_to_stroke():
    source = make_plate(110)
    stroke = np.zeros((110, 110), np.float32)
    stroke[:, :30] = 1
    softer, unchanged, sharper = (
        api.upscale(source, kernel=Kernel("bicubic", (1.2, 1.2)), sharpness=sharpness, paint=stroke)
        for sharpness in (-1, 0, 1)
    )
    detail = [np.abs(np.diff(image[:, :50], axis=0)).mean() for image in (softer, unchanged, sharper)]
    assert detail[0] * 1.02 < detail[1] < detail[2] / 1.02
    assert_close(sharper[:, 160:], unchanged[:, 160:], absolute=1e-5)


@pytest.mark.slow
def test_sheet_and_sigma_layer_show_regions(acutance, composite):
    write_image("in.png", composite.source)
    write_image("matte.exr", composite.matte)
    acutance("estimate", "in.png", "-o", "shot.yaml", "--matte", "front=matte.exr", "--sheet", "sheet.png")
    sheet = read_image("sheet.png")
    assert sheet[200, 200, 2] - sheet[200, 200, 0] > sheet[30, 30, 2] - sheet[30, 30, 0] + 0.2
    acutance(
        "upscale", "in.png", "-o", "out.exr", "--matte", "front=matte.exr", "--kernel", "shot.yaml", "--sigma-layer"
    )
    sigmas = read_channels("out.exr")["sigmas.major"]
    assert sigmas[5, 5] > sigmas[144, 144] + 0.5


def test_sharp_element_over_soft_background_has_no_halo():
    alpha = downsample_through_kernel(draw_disc(128, 30), SHARP).clip(0, 1)
    shot = make_shot(background=SOFT, dark=SHARP)
    result = api.upscale(0.6 - 0.5 * alpha, kernel=shot, mattes={"dark": alpha}, colorspace="display")
    # Inverting the background's kernel at this edge would overshoot to more than 0.9.
    assert result.max() < 0.63
