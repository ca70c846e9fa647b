import logging
import re
from dataclasses import replace

import numpy as np
import pytest
from blurred_plates import blur_in_light, convolve_valid, crop_margin, draw_disc_weights, draw_streak_weights
from support import compute_psnr, draw_disc, load_photograph, read_channels, read_image, write_image

import acutance as api
from acutance import Shot
from acutance.core.arrays.srgb import decode_srgb, encode_srgb
from acutance.core.arrays.window import Window
from acutance.core.plate.model import Plate
from acutance.nodes.internal.array_source import ArraySource
from acutance.nodes.upscale.deblur import Deblur

DISC = draw_disc_weights(4)
STREAK = draw_streak_weights(13, 30)


def make_blurred_plate(weights=DISC, size=240, **settings):
    return blur_in_light(load_photograph(size, "camera"), weights, **settings)


def deblur(plate, **settings):
    return api.deblur(plate, colorspace="display", **settings)


def parse_logged_kernels(text):
    """Return the numbers of each kernel in the log `text`: a radius, or a length and an angle."""
    return [tuple(map(float, numbers.split(","))) for numbers in re.findall(r"\(\w+:([\d.,]+)\)", text)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("weights", "expected"),
    [(DISC, (4,)), (draw_disc_weights(11), (11,)), (STREAK, (13, 30))],
)
def test_command_reports_and_removes_blur(acutance, weights, expected):
    plate, original = make_blurred_plate(weights, 320)
    acutance("deblur", write_image("in.png", plate), "-o", "out.png")
    assert parse_logged_kernels(acutance.log) == [pytest.approx(expected, rel=0.07)]
    assert compute_psnr(read_image("out.png"), original) > compute_psnr(plate, original) + 3


@pytest.mark.slow
@pytest.mark.parametrize("name", ["astronaut", "camera", "chelsea", "coffee", "brick"])
def test_sharp_plate_is_unchanged(name):
    plate = load_photograph(256, name)
    assert np.array_equal(deblur(plate), plate)


@pytest.mark.slow
def test_each_frame_is_measured_separately(caplog):
    sharp = crop_margin(load_photograph(240, "camera"))
    with caplog.at_level(logging.INFO, "acutance"):
        results = deblur([make_blurred_plate(STREAK)[0], sharp, make_blurred_plate(draw_streak_weights(8, 120))[0]])
    expected = [(13, 30), (8, 120)]
    assert parse_logged_kernels(caplog.text) == [pytest.approx(kernel, rel=0.08) for kernel in expected]
    assert np.array_equal(results[1], sharp)


@pytest.mark.slow
def test_motion_between_frames_confirms_doubtful_streak(caplog):
    scene = load_photograph(260, "chelsea")
    weights = draw_streak_weights(5, 37)
    frames = [
        blur_in_light(crop, weights, 3, seed)[0] for seed, crop in enumerate([scene[6:246, 8:248], scene[:240, :240]])
    ]
    with caplog.at_level(logging.INFO, "acutance"):
        deblur(frames[0], view="kernels")
        deblur(frames, view="kernels")
    alone, in_shot, _ = (message for message in caplog.messages if message.startswith("image"))
    assert "uncertain" in alone
    assert "uncertain" not in in_shot
    assert parse_logged_kernels(in_shot) == [pytest.approx((5, 37), rel=0.08)]


@pytest.mark.slow
def test_burn_in_is_unchanged():
    plate = make_blurred_plate(size=144)[0]
    plate[40:60, 20:80:6] = 1
    assert deblur(plate, kernel="defocus:4")[40:60, 20:76] == pytest.approx(plate[40:60, 20:76], abs=0.03)


@pytest.mark.slow
def test_only_matte_region_changes():
    subject, original = make_blurred_plate(size=304)
    matte = draw_disc(256, 100, 4)
    plate = matte * subject + (1 - matte) * make_blurred_plate(draw_disc_weights(9), 304)[0]
    result = deblur(plate, mattes={"face": matte})
    assert np.array_equal(result[matte[..., 0] == 0], plate[matte[..., 0] == 0])
    inside = np.s_[60:-60, 60:-60]
    assert compute_psnr(result[inside], original[inside]) > compute_psnr(plate[inside], original[inside]) + 3


@pytest.mark.slow
def test_frame_edge_improves_and_letterbox_is_unchanged():
    plate, original = make_blurred_plate(STREAK)
    result = deblur(np.pad(plate, [(20, 20), (0, 0), (0, 0)]), kernel="motion:13,30")
    assert not result[:20].any()
    is_edge = np.pad(np.zeros((176, 176), bool), 8, constant_values=True)
    assert np.square(result[20:-20] - original)[is_edge].mean() < 0.7 * np.square(plate - original)[is_edge].mean()


@pytest.mark.slow
@pytest.mark.parametrize("is_clipped", [True, False])
@pytest.mark.parametrize(("weights", "kernel"), [(DISC, "defocus:4"), (STREAK, "motion:13,30")])
def test_highlight_does_not_ring(weights, kernel, is_clipped):
    scene = decode_srgb(load_photograph(272, "camera"))
    grain = np.random.default_rng(0).normal(1, 0.02, (224, 224, 3)).astype(np.float32)
    plates = [grain * convolve_valid(scene + intensity * draw_disc(272, 2), weights) for intensity in (0, 300)]
    if is_clipped:
        expected, result = (deblur(encode_srgb(plate.clip(0, 1)), kernel=kernel) for plate in plates)
    else:
        expected, result = (encode_srgb(api.deblur(plate, kernel=kernel)) for plate in plates)
    ring = (draw_disc(224, 40) - draw_disc(224, 16))[..., 0] == 1
    assert np.abs(result - expected)[ring].mean() < 2 / 255
    assert result[112, 112].min() > 0.99


@pytest.mark.slow
def test_layers_follow_beauty(acutance):
    element = np.dstack([decode_srgb(load_photograph(144)), np.ones((144, 144))]) * draw_disc(144, 36)
    rgba = convolve_valid(element, DISC)
    depth = np.where(rgba[..., 3:] > 0.5, 3, 1000)
    roto = draw_disc(96, 20)
    names = [*"RGBAZ", "roto.mask", *(f"{layer}.{name}" for layer in ("diffuse", "specular") for name in "RGB")]
    write_image("in.exr", np.dstack([rgba, depth, roto, 0.7 * rgba[..., :3], 0.3 * rgba[..., :3]]), channels=names)
    acutance("deblur", "in.exr", "-o", "out.exr", "--kernel", "defocus:4")
    result = read_channels("out.exr")
    alpha = crop_margin(element)[..., 3]
    assert np.abs(result["A"] - alpha).mean() < 0.5 * np.abs(rgba[..., 3] - alpha).mean()
    assert 0 <= result["A"].min() <= result["A"].max() <= 1
    assert result["diffuse.G"] + result["specular.G"] == pytest.approx(result["G"], abs=1e-3)
    assert np.array_equal(result["roto.mask"], roto[..., 0])
    assert set(np.unique(result["Z"])) == {3, 1000}


@pytest.mark.slow
def test_mix_views_and_tiles_agree_with_result():
    plate = make_blurred_plate(size=144)[0]

    def render(**settings):
        return deblur(plate, kernel="defocus:4", **settings)

    result = render()
    assert render(tile=32) == pytest.approx(result, abs=1e-3)
    assert render(mix=0.25) == pytest.approx(0.75 * plate + 0.25 * result, abs=1e-5)
    assert np.array_equal(render(view="wipe"), np.hstack([plate[:, :48], result[:, 48:]]))
    assert render(view="difference") == pytest.approx(4 * np.abs(result - plate), abs=1e-5)
    assert np.array_equal(render(view="plain"), plate)
    sharp, soft = (deblur(plate, kernel=kernel, view="kernels").mean((0, 1)) for kernel in ("defocus:1", "defocus:10"))
    assert sharp[2] > sharp[0] + 0.2
    assert soft[0] > soft[2] + 0.2


@pytest.mark.slow
def test_grain_is_kept_or_removed():
    plate = blur_in_light(np.full((176, 176, 3), 0.5, np.float32), DISC, noise=3)[0]
    assert deblur(plate, kernel="defocus:4").std() == pytest.approx(plate.std(), rel=0.2)
    assert deblur(plate, kernel="defocus:4", grain=0).std() < 0.6 * plate.std()


@pytest.mark.slow
def test_windows_are_preserved_and_non_finite_values_do_not_propagate():
    pixels = decode_srgb(make_blurred_plate(size=112)[0])
    pixels[5, 5] = np.nan, np.inf, 1e30
    plate = Plate.from_pixels(pixels, "linear")
    part = replace(plate.parts[0], data_window=Window(-3, 7, 64, 64), display_window=Window(0, 0, 50, 80))
    result = Deblur(source=ArraySource(plates={1: plate.with_part(0, part)}), kernel="motion:9,45").plate(1).parts[0]
    assert (result.data_window, result.display_window) == (part.data_window, part.display_window)
    assert np.isfinite(result.pixels()).all()
    assert result.pixels()[32:].max() < 2


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(1, 1, 4), (1, 7, 4), (5, 3, 2), (17, 19, 1)])
def test_given_kernel_accepts_tiny_images(shape):
    assert api.deblur(np.full(shape, 0.5, np.float32), kernel="motion:40,10") == pytest.approx(0.5)


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        ("defocus:17", "16"),
        ("motion:41,0", "40"),
        ("defocus:", "such as"),
        ("motion:3,4,5", "too many numbers"),
        ("defocus:3+motion:5,0", "not both"),
        ("defocs:3", "defocus"),
        ("bicubic:1", "has no defocus or motion blur"),
    ],
)
def test_invalid_kernel_is_rejected(kernel, message):
    with pytest.raises(api.AcutanceError, match=message):
        api.deblur(np.zeros((8, 8, 3), np.float32), kernel=kernel)


@pytest.mark.slow
def test_upscale_removes_blur_that_text_or_shot_file_gives(here):
    plate, original = make_blurred_plate(STREAK, 176)
    (here / "shot.yaml").write_text("version: 2\nregions:\n  background: {base: bicubic, motion: [13, 30]}\n")
    assert str(Shot.load("shot.yaml").kernel) == "motion:13,30"
    for kernel in "Motion: 13, 30", "shot.yaml":
        result = api.upscale(plate, kernel=kernel, scale=1, colorspace="display")
        assert compute_psnr(result, original) > compute_psnr(plate, original) + 3


@pytest.mark.slow
@pytest.mark.parametrize(("weights", "name"), [(DISC, "defocus"), (draw_streak_weights(9, 30), "motion")])
def test_upscale_keeps_blur_and_recommends_deblur(caplog, weights, name):
    plate = make_blurred_plate(weights, 304)[0]
    shot = api.estimate(plate, colorspace="display")
    assert shot.regions["background"].kept_blur.startswith(name)
    assert "Deblur" in caplog.text
    assert compute_psnr(api.upscale(plate, kernel=shot, scale=1, colorspace="display"), plate) > 42


@pytest.mark.slow
def test_degrade_applies_given_or_matched_blur():
    scene = decode_srgb(load_photograph(304, "camera"))
    plate = decode_srgb(make_blurred_plate(STREAK, 304)[0])
    for result in api.degrade(scene, "motion:13,30"), api.degrade(scene, match=plate, grain=0):
        assert compute_psnr(crop_margin(result), plate) > 40


@pytest.mark.slow
def test_each_shot_of_an_edit_takes_its_own_blur(here):
    plate, _ = make_blurred_plate(size=144)
    (here / "edit.yaml").write_text(
        "version: 3\nshots:\n"
        "- {first_frame: 1, last_frame: 1, regions: {background: {base: bicubic}}}\n"
        "- {first_frame: 2, last_frame: 2, regions: {background: {base: bicubic, defocus: 4}}}\n"
    )
    first, second = deblur([plate, plate], kernel="edit.yaml")
    assert np.array_equal(first, plate)
    assert second == pytest.approx(deblur(plate, kernel="defocus:4"), abs=1e-5)
    with pytest.raises(api.AcutanceError, match="has shots for frames 1-2"):
        deblur([plate] * 3, kernel="edit.yaml")
