"""Upscale measures a codec's artefacts from the pixels and repairs them, and leaves other footage as it is."""

from functools import cache

import numpy as np
import pytest
from compressed_plates import (
    LENS,
    compress_plates,
    compute_key_error,
    pan_over,
    place_over_green_screen,
    record_plates,
)
from support import compute_psnr, load_photograph, read_image, resize_with_lanczos, write_image

import acutance as api
from acutance import Shot
from acutance.core.arrays.srgb import decode_srgb, encode_srgb
from acutance.core.errors import AcutanceError

pytestmark = pytest.mark.slow

ORIGINALS = pan_over(load_photograph(208), 3, 192)
PLATES = record_plates(ORIGINALS)


@cache
def compress_shot(quantiser=10):
    return compress_plates(PLATES, "mpeg2video", qmin=quantiser, qmax=quantiser)


def make_fixed_shot(compression):
    return Shot.from_text(
        f"{{version: 3, fixed: true, blurred_in: curve, peak: 1, compression: {compression}, "
        "regions: {background: {base: disk, sigmas: [0.6, 0.6], noise: 0.015}}}",
        "shot",
    )


def test_level_rises_with_quantiser():
    light, heavy = (api.estimate(compress_shot(quantiser)).compression for quantiser in (3, 20))
    assert 0 < 1.5 * light < heavy


@pytest.mark.parametrize("deviation", [0, 0.02])
def test_grain_is_not_compression(deviation):
    plate = PLATES[0] / 255 + np.random.default_rng(0).normal(0, deviation, PLATES[0].shape)
    assert api.estimate(plate.astype(np.float32), colorspace="display").compression is None


def test_uncompressed_plate_is_not_repaired():
    np.testing.assert_array_equal(api.upscale(PLATES[0]), api.upscale(PLATES[0], deblock="none"))


def test_estimate_reports_and_stores_compression_of_linear_exr(acutance):
    write_image("in.exr", decode_srgb(compress_shot()[1] / np.float32(255)))
    acutance("estimate", "in.exr", "-o", "shot.yaml")
    assert "compressed" in acutance.out + acutance.err
    assert Shot.load("shot.yaml").compression == pytest.approx(api.estimate(compress_shot()[1]).compression, rel=0.2)


def test_repair_improves_on_no_repair_and_neighbours_improve_on_one_frame():
    shot = api.estimate(compress_shot())
    unrepaired, single_frame, default = (
        compute_psnr(api.upscale(compress_shot(), kernel=shot, **parameters)[1], ORIGINALS[1])
        for parameters in ({"deblock": "none"}, {"neighbours": 0}, {})
    )
    assert unrepaired + 0.1 < single_frame < default - 0.1


def test_control_overrules_shot_file():
    plate = compress_shot()[1]
    unrepaired = api.upscale(plate, kernel=make_fixed_shot(0))
    repaired = api.upscale(plate, kernel=make_fixed_shot(0.016))
    assert np.abs(repaired - unrepaired).max() > 0.01
    np.testing.assert_array_equal(api.upscale(plate, kernel=make_fixed_shot(0.016), deblock="none"), unrepaired)
    np.testing.assert_array_equal(api.upscale(plate, kernel=make_fixed_shot(0), deblock="medium"), repaired)


def test_version_2_shot_file_repairs_nothing():
    plate = compress_shot()[1]
    text = make_fixed_shot("null").to_yaml().replace("version: 3", "version: 2")
    expected = api.upscale(plate, kernel=make_fixed_shot(0))
    np.testing.assert_array_equal(api.upscale(plate, kernel=Shot.from_text(text, "shot")), expected)


def test_out_of_range_level_is_rejected():
    with pytest.raises(AcutanceError, match="compression"):
        make_fixed_shot(28)


def test_zero_mix_is_the_unrepaired_baseline():
    repaired, unrepaired = (api.upscale(compress_shot()[1], mix=0, deblock=level) for level in ("heavy", "none"))
    np.testing.assert_array_equal(repaired, unrepaired)


def test_key_of_subsampled_green_screen_is_cleaner_than_lanczos():
    original = place_over_green_screen(ORIGINALS[0])
    (plate,) = compress_plates(record_plates([original]), None)
    assert compute_key_error(api.upscale(plate), original) < 0.8 * compute_key_error(
        resize_with_lanczos(plate / 255), original
    )


def test_grain_survives_repair():
    grain = np.random.default_rng(0).normal(0, 6, (96, 96, 1))
    (plate,) = compress_plates([np.round(grain + np.array([120, 110, 100])).astype(np.uint8)], crf=16)
    result = api.upscale(plate, kernel=LENS, deblock="light")
    assert result[..., 1].std() == pytest.approx(resize_with_lanczos(plate / 255)[..., 1].std(), rel=0.2)


@pytest.mark.parametrize("shape", [(1, 1, 3), (37, 21, 3), (30, 31)])
@pytest.mark.parametrize("value", [-0.05, 0.2, 5000])
def test_flat_plate_keeps_its_value(shape, value):
    result = api.upscale(np.full(shape, value, np.float32), deblock="heavy")
    np.testing.assert_allclose(result, value, rtol=0.005)


def test_grey_stays_grey_and_transparent_stays_black():
    plate = np.zeros((96, 96, 4), np.float32)
    plate[:, :48] = np.dstack([*[decode_srgb(compress_shot()[1][:, :48, 1] / 255)] * 3, np.ones((96, 48))])
    result = api.upscale(plate, kernel=LENS, deblock="heavy")
    np.testing.assert_allclose(result[..., 0], result[..., 2], atol=1e-5)
    assert not result[:, 112:].any()


def test_linear_plate_is_repaired_as_display_encoded_one():
    plate = compress_shot()[1]
    linear = api.upscale(decode_srgb(plate / np.float32(255)), kernel=make_fixed_shot(0.016))
    assert compute_psnr(encode_srgb(linear), api.upscale(plate, kernel=make_fixed_shot(0.016)).clip(0, 1)) > 40


def test_crop_of_one_frame_has_the_pixels_of_a_full_render(acutance):
    for index, plate in enumerate(compress_shot()):
        write_image(f"in.{index}.exr", decode_srgb(plate / np.float32(255)))
    acutance("upscale", "in.#.exr", "-o", "full.#.exr")
    acutance("upscale", "in.#.exr", "-o", "crop.#.exr", "--frames", 1, "--crop", "31,20,40,30")
    np.testing.assert_allclose(read_image("crop.1.exr"), read_image("full.1.exr")[40:100, 62:142], atol=1e-4)


def test_auto_kernel_is_measured():
    np.testing.assert_array_equal(api.upscale(PLATES[0], kernel="Auto"), api.upscale(PLATES[0]))
