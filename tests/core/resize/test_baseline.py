"""The baseline resize, which Reformat, `--mix 0` and scales other than powers of two use."""

import numpy as np
import pytest
from support import compute_psnr, downsample_by_box, load_photograph, resize_with_lanczos

import acutance as api
from acutance.core.plate.model import Plate
from acutance.nodes.internal.array_source import ArraySource
from acutance.nodes.reformat import Reformat

GREY = 0.18


def make_specular(value):
    image = np.full((24, 24, 3), GREY, np.float32)
    image[12, 12] = value
    return image


def reformat_image(image, scale):
    source = ArraySource(plates={1: Plate.from_pixels(image, "linear")})
    return Reformat(source=source, scale=scale).plate(1).parts[0].pixels()


@pytest.mark.parametrize("value", [1, 5, 100, 1e4])
@pytest.mark.parametrize("scale", [0.5, 0.75, 1.5, 2, 3])
def test_undershoot_beside_specular_is_limited(scale, value):
    assert reformat_image(make_specular(value), scale).min() > 0.89 * GREY


@pytest.mark.parametrize("scale", [0.5, 2, 3])
def test_specular_conserves_energy_without_overshoot(scale):
    result = reformat_image(make_specular(100), scale)
    assert (result - GREY).sum() / scale**2 == pytest.approx(3 * (100 - GREY), rel=0.01)
    assert result.max() <= 100


@pytest.mark.parametrize("parameters", [{"scale": 1}, {"scale": 1.5}, {"scale": 3}, {"mix": 0}])
def test_upscale_limits_undershoot_at_other_scales(parameters):
    assert api.upscale(make_specular(100), **parameters).min() > GREY / 2


def test_photograph_is_as_sharp_as_with_lanczos():
    ground_truth = load_photograph(128)
    image = downsample_by_box(ground_truth)
    assert (
        compute_psnr(reformat_image(image, 2), ground_truth)
        > compute_psnr(resize_with_lanczos(image), ground_truth) - 0.05
    )
