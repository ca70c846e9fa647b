import numpy as np
import pytest
from camera_plates import LENS, assert_close, decode_srgb, downsample_in_domain, encode_srgb
from support import compute_psnr, load_photograph, read_image, write_image

import acutance as api
from acutance import Shot
from acutance.core.blind.estimation.measure import build_value_transform
from acutance.core.compiled.energy import conserve_energy


@pytest.mark.slow
@pytest.mark.parametrize("domain", ["light", "curve"])
@pytest.mark.parametrize("kernel", [None, LENS])
def test_domain_is_estimated_independently_of_file_encoding(domain, kernel):
    ground_truth = load_photograph(256)
    source = downsample_in_domain(domain, ground_truth)
    linear_source = decode_srgb(source / 255)
    linear_shot = api.estimate(linear_source)
    assert api.estimate(source).blurred_in == linear_shot.blurred_in == domain
    result = api.upscale(source, kernel=kernel)
    # Energy is conserved only for a scene-linear file. Otherwise the two results are the same.
    expected = decode_srgb(result)
    white = None if domain == "light" else 1 / build_value_transform(linear_shot, linear=True).gain
    conserve_energy(linear_source.transpose(2, 0, 1), expected.transpose(2, 0, 1), white=white)
    assert compute_psnr(encode_srgb(api.upscale(linear_source, kernel=kernel)), encode_srgb(expected).clip(0, 1)) > 55
    in_wrong_domain = api.upscale(source, kernel=kernel, blurred_in="curve" if domain == "light" else "light")
    assert compute_psnr(result, ground_truth) > compute_psnr(in_wrong_domain, ground_truth) + 1


@pytest.mark.slow
def test_result_in_curve_is_invariant_to_exposure():
    source = decode_srgb(downsample_in_domain("curve", load_photograph(192)) / 255)
    expected = api.upscale(source)
    for stops in -5, 6:
        assert_close(api.upscale(source * 2**stops) / 2**stops, expected, relative=1e-3, absolute=1e-4)


@pytest.mark.slow
def test_shot_file_stores_domain_and_option_overrides_it(acutance):
    write_image("a.png", downsample_in_domain("curve", load_photograph(192)) / 255)
    acutance("estimate", "a.png", "-o", "light.yaml", "--blurred-in", "light")
    assert Shot.load("light.yaml").blurred_in == "light"
    acutance("upscale", "a.png", "-o", "option.png", "--blurred-in", "light")
    acutance("upscale", "a.png", "-o", "file.png", "--kernel", "light.yaml")
    acutance("upscale", "a.png", "-o", "both.png", "--kernel", "light.yaml", "--blurred-in", "curve")
    acutance("upscale", "a.png", "-o", "measured.png")
    assert np.array_equal(read_image("file.png"), read_image("option.png"))
    assert np.array_equal(read_image("both.png"), read_image("measured.png"))
    assert compute_psnr(read_image("both.png"), read_image("file.png")) < 45


def test_linear_chart_of_one_pixel_lines_is_blurred_in_light():
    chart = np.zeros((96, 96, 3), np.float32)
    chart[..., 2] = 1
    chart[::4] = 0
    chart[:, ::6] = 0
    chart[40] = 2
    assert api.estimate(chart).blurred_in == "light"
