"""Scene-linear energy is conserved."""

import numpy as np
import pytest
from camera_plates import assert_close
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support import SHARP, SOFT, make_plate

import acutance as api
from acutance.core.compiled.energy import conserve_energy

SIZE = 32


def make_scene(pattern, seed):
    rng = np.random.default_rng(seed)
    stars = np.where(rng.random((SIZE, SIZE, 1)) < 0.03, rng.random((SIZE, SIZE, 3)), 0)
    lines = np.zeros((SIZE, SIZE, 3))
    lines[3::7] = rng.random(3)
    scenes = {
        "stars": stars,
        "lines": lines,
        "speculars": make_plate(SIZE) + 500 * stars**4,
        "photograph": make_plate(SIZE),
    }
    return scenes[pattern].astype(np.float32)


@pytest.mark.slow
@settings(max_examples=15, phases=[Phase.generate])
@given(
    pattern=st.sampled_from(["stars", "lines", "speculars", "photograph"]),
    seed=st.integers(0, 99),
    exposure=st.sampled_from([1e-3, 1, 100]),
    kernel=st.sampled_from([SHARP, SOFT]),
    blurred_in=st.sampled_from(["light", "curve"]),
    mix=st.sampled_from([1, 0.5, 0]),
    scale=st.sampled_from([2, 1, 1.5, 3, 4]),
)
def test_upscale_conserves_energy(pattern, seed, exposure, **parameters):
    scene = make_scene(pattern, seed) * np.float32(exposure)
    result = api.upscale(scene, **parameters)
    assert result.mean((0, 1)) == pytest.approx(scene.mean((0, 1)), rel=0.02)
    assert result.min() >= 0


@pytest.mark.parametrize("mix", [0, 1])
def test_upscale_conserves_energy_of_stars_with_alpha(mix):
    stars = make_scene("stars", 0)[..., :1] * np.float32([3, 2, 1, 1])
    result = api.upscale(stars, mix=mix)
    assert result.mean((0, 1)) == pytest.approx(stars.mean((0, 1)), rel=0.03)
    assert_close(result[..., 0], 3 * result[..., 3], absolute=1e-3)


@pytest.mark.slow
@given(factor=st.integers(1, 8), height=st.integers(1, 12), width=st.integers(2, 20), seed=st.integers(0, 99))
def test_conserve_energy_matches_sums_at_any_integer_factor(factor, height, width, seed):
    rng = np.random.default_rng(seed)
    source = rng.uniform(0.2, 1, (1, height, width)).astype(np.float32)
    result = np.kron(source, rng.uniform(0.4, 1, (factor, factor))).astype(np.float32)
    conserve_energy(source, result)
    assert result.mean() == pytest.approx(source.mean(), rel=1e-4)
