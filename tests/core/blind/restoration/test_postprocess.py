import numpy as np
import pytest
from camera_plates import LENS, decode_srgb, downsample_in_domain
from support import SHARP, SOFT, downsample_through_kernel, load_photograph, make_plate, resize_with_lanczos, to_uint8

import acutance as api


def test_zero_mean_noise_in_alpha_makes_no_negative_fireflies():
    alpha = np.random.default_rng(0).normal(0, 1e-3, (48, 48)).astype(np.float32)
    colour = api.upscale(np.dstack([make_plate() + 0.01, alpha]), kernel=SOFT)[..., :3]
    assert colour.min() > -0.01


@pytest.mark.slow
@pytest.mark.parametrize("domain", ["light", "curve"])
def test_result_approaches_lanczos_as_confidence_falls(domain):
    source = downsample_in_domain(domain, load_photograph(128), SOFT)
    shot = api.estimate(source, blurred_in=domain)
    baseline = resize_with_lanczos(source / 255)
    distances = []
    for confidence in 0.95, 0.3, 0.01:
        region = shot.regions["background"].model_copy(update={"confidence": confidence})
        result = api.upscale(source, kernel=shot.model_copy(update={"regions": {"background": region}}))
        distances.append(np.abs(result - baseline).mean())
    assert distances[0] > 1.5 * distances[1] > 4 * distances[2]


@pytest.mark.slow
def test_zero_grain_reduces_chroma_error():
    ground_truth = load_photograph(256)
    noise = np.random.default_rng(0).normal(0, 0.02, (128, 128, 3))
    source = to_uint8(downsample_through_kernel(ground_truth, LENS) + noise)

    def measure_chroma_error(image):
        error = image.clip(0, 1) - ground_truth
        return (error - error.mean(2, keepdims=True)).std()

    assert measure_chroma_error(api.upscale(source, grain=0)) < 0.8 * measure_chroma_error(
        resize_with_lanczos(source / 255)
    )


def test_specular_above_measured_peak_keeps_energy_without_ringing_in_curve():
    image = decode_srgb(downsample_in_domain("curve", load_photograph(128) * 0.5 + 0.4) / 255)
    shot = api.estimate(image, blurred_in="curve")
    image[30, 30] = 1000
    result = api.upscale(image, kernel=shot)
    assert result.sum() / 4 == pytest.approx(image.sum(), rel=0.02)
    assert result[50:70, 50:70].min() > 0.5 * image[25:35, 25:35].min()


@pytest.mark.slow
def test_peak_of_moving_highlight_is_bounded_and_stable():
    peaks = []
    for shift in 0, 0.25, 0.5, 0.75:
        image = make_plate(48, SHARP)
        image[20:23, 20:24] += 1e4 * np.float32([1 - shift, 1, 1, shift])[:, None]
        peaks.append(api.upscale(image).max() / 1e4)
    assert 1 <= min(peaks) <= max(peaks) < 2
    assert max(peaks) < 1.25 * min(peaks)
