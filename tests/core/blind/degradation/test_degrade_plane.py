import numpy as np
import pytest
from camera_plates import LENS, SHARPENED, assert_close, decode_srgb, encode_srgb
from scipy.ndimage import gaussian_filter
from support import downsample_through_kernel, load_photograph

import acutance as api
from acutance.core.blind.degradation.degrade import degrade_plane
from acutance.kernels.point_spread import PointSpread
from acutance.kernels.space import NEUTRAL


def test_degrade_applies_unsharp_mask():
    image = load_photograph(128) * 0.4 + 0.3
    expected = downsample_through_kernel(image + 1.6 * (image - gaussian_filter(image, (2.2, 2.2, 0))), LENS)
    assert_close(api.degrade(image, SHARPENED, size="half"), expected, absolute=1e-3)


def test_degrade_blurs_in_either_domain():
    image = load_photograph(128)
    in_light = api.degrade(image, LENS, size="half", colorspace="display", blurred_in="light")
    in_curve = api.degrade(decode_srgb(image), LENS, size="half", blurred_in="curve")
    assert_close(in_light, encode_srgb(downsample_through_kernel(decode_srgb(image), LENS)).clip(0, 1), absolute=1e-3)
    assert_close(in_curve, decode_srgb(downsample_through_kernel(image, LENS)).clip(0, 1), absolute=1e-3)


@pytest.mark.parametrize("downsample", [False, True])
def test_streak_spreads_point_along_its_angle(downsample):
    plane = np.zeros((64, 64), np.float32)
    plane[32, 32] = 1
    result = degrade_plane(plane, NEUTRAL.taps(), downsample=downsample, spread=PointSpread(length=12, angle=90))
    row_variance, column_variance = (
        np.cov(np.arange(len(result)), aweights=result.sum(axis).clip(0), ddof=0) for axis in (1, 0)
    )
    assert row_variance == pytest.approx(12**2 / 12, rel=0.1)
    assert column_variance < 0.5
