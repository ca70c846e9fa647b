"""A path tracer's sampling noise is told from a camera's grain and from texture."""

import numpy as np
import pytest
from grainy_plates import GRAIN_TYPES, add_grain
from support import load_photograph

import acutance as api
from acutance.core.arrays.srgb import decode_srgb
from acutance.core.blind.estimation.render_noise import measure_render_noise
from acutance.core.blind.estimation.samples import FrameSample


def measure_frames(*linear_images):
    planes = (image.astype(np.float32).transpose(2, 0, 1) for image in linear_images)
    return measure_render_noise([FrameSample.from_planes(1, each, has_alpha=False, linear=True) for each in planes])


def render_with_sampling_noise():
    """Return a scene whose vertical bands converge at different rates, as directly and indirectly lit surfaces do."""
    scene = decode_srgb(load_photograph(192))
    sample_counts = np.tile(np.repeat([3, 40, 8, 200], 24), 2)[:, None]
    return scene * np.random.default_rng(0).gamma(sample_counts, 1 / sample_counts, (192, 192, 1))


@pytest.mark.parametrize("exposure", [0.05, 1, 30])
def test_sampling_noise_is_detected_at_any_exposure(exposure):
    assert 0.03 < measure_frames(exposure * render_with_sampling_noise()) < 0.3


@pytest.mark.parametrize("grain_type", GRAIN_TYPES)
def test_camera_grain_is_not_render_noise(grain_type):
    assert measure_frames(decode_srgb(add_grain(load_photograph(192)[None], grain_type)[0])) is None


@pytest.mark.parametrize("name", ["astronaut", "gravel", "grass"])
def test_texture_is_not_render_noise(name):
    assert measure_frames(decode_srgb(load_photograph(192, name))) is None


def test_one_noisy_frame_does_not_decide_for_a_shot():
    clean = decode_srgb(load_photograph(192))
    assert measure_frames(clean, render_with_sampling_noise(), clean) is None


@pytest.mark.parametrize("shape", [(1, 1, 3), (40, 40, 3)])
def test_tiny_or_black_frame_has_no_render_noise(shape):
    assert measure_frames(np.zeros(shape)) is None


@pytest.mark.slow
def test_estimate_raises_the_noise_of_a_render_and_advises_denoising(caplog):
    shot = api.estimate(render_with_sampling_noise().astype(np.float32))
    assert shot.regions["background"].noise > 0.03
    assert shot.compression is None
    assert "denoise it first" in caplog.text


@pytest.mark.slow
def test_upscale_does_not_amplify_sampling_noise_and_recommends_denoising(caplog):
    render = render_with_sampling_noise().astype(np.float32)
    clean = decode_srgb(load_photograph(192))
    result, baseline = (api.upscale(render, colorspace="linear", mix=mix) for mix in (1, 0))
    expected = api.upscale(clean, colorspace="linear", mix=0)
    assert np.abs(result - expected).mean() < 1.1 * np.abs(baseline - expected).mean()
    assert "denoise it first" in caplog.text


@pytest.mark.slow
def test_noisy_render_in_an_edit_keeps_its_own_measurement():
    frames = [render_with_sampling_noise().astype(np.float32)] * 3 + [decode_srgb(load_photograph(192, "coffee"))] * 3
    noisy, clean = (shot.regions["background"] for shot in api.estimate(frames, colorspace="linear", cuts="4").shots)
    assert "undenoised" in noisy.note
    assert clean.note is None
