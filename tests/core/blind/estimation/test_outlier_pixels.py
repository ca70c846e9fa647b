"""An outlier pixel has only a local effect."""

from functools import cache

import numpy as np
import pytest
from camera_plates import assert_close
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import make_plate

import acutance as api
from acutance.kernels.shape import compute_effective_sigma


@cache
def analyse_clean_plate():
    """Return the plate's shot, fixed so that it is not measured again, and its result."""
    shot = api.estimate(make_plate(96)).model_copy(update={"fixed": True})
    return shot, api.upscale(make_plate(96), kernel=shot)


@pytest.mark.slow
@settings(max_examples=8, phases=[Phase.generate])
@given(
    value=st.sampled_from([1000, 1e20, 5, -100, np.nan, np.inf]),
    row=st.integers(0, 15),
    column=st.integers(0, 15),
    channels=st.sampled_from([slice(None), slice(1, 2)]),
)
def test_one_outlier_does_not_change_distant_pixels(value, row, column, channels):
    corrupted = make_plate(96)
    corrupted[row, column, channels] = value
    expected_shot, expected = analyse_clean_plate()
    # A pixel can affect distant ones through the measurements, which are rounded to 0.01, or through the render.
    shot = api.estimate(corrupted)
    assert (shot.blurred_in, shot.peak) == (expected_shot.blurred_in, expected_shot.peak)
    assert shot.exposure == pytest.approx(expected_shot.exposure, abs=0.011)
    assert compute_effective_sigma(shot.kernel.taps()) == pytest.approx(
        compute_effective_sigma(expected_shot.kernel.taps()), abs=0.02
    )
    actual = api.upscale(corrupted, kernel=expected_shot)
    assert_close(actual[150:, 150:], expected[150:, 150:], absolute=1e-4)


def test_firefly_of_several_pixels_does_not_set_peak():
    clean = make_plate(96)
    corrupted = clean.copy()
    corrupted[4:6, 4:6] = 1000
    assert api.estimate(corrupted).peak == api.estimate(clean).peak


def test_hot_pixel_does_not_ring_in_shot_blurred_in_curve():
    results = []
    for value in 10, 1e4:
        image = make_plate(32) * 0.2 + np.float32(0.15)
        image[16, 16] = value
        results.append(api.upscale(image, blurred_in="curve"))
        results[-1][30:36, 30:36] = 0
    assert_close(results[1], results[0], absolute=0.005)
