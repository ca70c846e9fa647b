"""The detail network's passes above 2x handle highlights, alpha, grain and tiles as the first pass does."""

import numpy as np
import pytest
from camera_plates import assert_close
from support import (
    SHARP,
    SOFT,
    compute_psnr,
    downsample_by_box,
    downsample_through_kernel,
    draw_disc,
    load_photograph,
    make_plate,
    resize_with_lanczos,
)

import acutance as api
from acutance import Shot

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("name", ["astronaut", "coffee"])
def test_4x_outperforms_second_generator_pass(name):
    expected = load_photograph(384, name)
    source = downsample_through_kernel(downsample_through_kernel(expected, SHARP), SHARP)
    result_2x, result_4x = (api.upscale(source, scale=scale, colorspace="display", kernel=SHARP) for scale in (2, 4))
    second_pass = api.upscale(result_2x, colorspace="display", kernel="lanczos", deblock="none")
    assert (
        compute_psnr(result_4x, expected)
        > compute_psnr(second_pass, expected)
        > compute_psnr(resize_with_lanczos(result_2x), expected)
    )


@pytest.mark.parametrize(("scale", "size"), [(4, 45), (8, 29)])
def test_result_is_independent_of_tiles_and_crop(scale, size):
    alpha = downsample_by_box(draw_disc(2 * size, size - 7)).astype(np.float32)
    image = np.dstack([make_plate(size) * alpha, alpha])
    expected = api.upscale(image, scale=scale, kernel=SOFT)
    assert_close(api.upscale(image, scale=scale, kernel=SOFT, tile=33), expected, absolute=1e-4)
    cropped = api.upscale(image, scale=scale, kernel=SOFT, crop="7,9,20,11")
    assert_close(cropped, expected[9 * scale : 20 * scale, 7 * scale : 27 * scale], absolute=1e-4)


@pytest.mark.parametrize("domain", ["light", "curve"])
def test_specular_keeps_energy_and_peak_without_dark_ring(domain):
    scene = np.full((96, 96, 3), 0.18, np.float32)
    scene[46:50, 46:50] = 2000
    source = downsample_through_kernel(scene, SOFT).clip(0.18)
    result_2x, result_4x = (api.upscale(source, scale=scale, kernel=SOFT, blurred_in=domain) for scale in (2, 4))
    assert result_4x.mean() == pytest.approx(source.mean(), rel=0.01)
    assert result_4x.max() < 1.1 * result_2x.max()
    assert result_4x.min() > 0.9 * result_2x.min()


def test_element_of_one_colour_has_no_fringe():
    alpha = downsample_through_kernel(draw_disc(96, 30), SOFT).clip(0, 1)
    colour = np.float32([0.9, 0.2, 0.05])
    result = api.upscale(np.dstack([alpha * colour, alpha]).astype(np.float32), scale=4, kernel=SOFT)
    assert_close(result[..., :3], result[..., 3:] * colour, absolute=1e-3)


def test_grain_is_as_strong_as_at_2x():
    source = (0.4 + np.random.default_rng(0).normal(0, 0.02, (64, 64, 3))).astype(np.float32)
    result_2x, result_4x = (api.upscale(source, scale=scale, colorspace="display") for scale in (2, 4))
    assert result_4x.std() == pytest.approx(result_2x.std(), rel=0.1)


def test_region_with_zero_strength_gets_no_detail():
    source = downsample_through_kernel(load_photograph(128), SHARP).clip(0, 1)
    region = Shot.of(SHARP).regions["background"].model_copy(update={"strength": 0})
    shot = Shot(regions={"background": region})
    result_2x, result_4x = (api.upscale(source, scale=scale, kernel=shot, colorspace="display") for scale in (2, 4))
    assert compute_psnr(result_4x, resize_with_lanczos(result_2x).clip(0, 1)) > 55
