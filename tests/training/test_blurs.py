import numpy as np
import pytest

from acutance.kernels.space import OFFSETS
from acutance.training.blurs import draw_hard_edged_taps, draw_reduced_spread_taps


def test_hard_edged_taps_are_centred_and_include_bent_streaks():
    rng = np.random.default_rng(0)
    taps = np.stack([draw_hard_edged_taps(rng) for _ in range(100)])
    assert taps.sum((1, 2)) == pytest.approx(1)
    assert np.abs([taps.sum(1) @ OFFSETS, taps.sum(2) @ OFFSETS]).max() < 0.3
    asymmetry = np.abs(taps - taps[:, ::-1, ::-1]).sum((1, 2))
    assert 0.05 < np.mean(asymmetry > 0.1) < 0.4


def test_measured_spread_taps_are_close_to_true_taps_but_not_equal():
    rng = np.random.default_rng(0)
    true_taps, measured_taps = np.array([draw_reduced_spread_taps(rng) for _ in range(60)]).swapaxes(0, 1)
    assert true_taps.sum((1, 2)) == pytest.approx(1)
    errors = np.abs(true_taps - measured_taps).sum((1, 2))
    assert errors.min() > 0
    assert np.median(errors) < 0.1
    assert 0.15 < errors.max() < 0.8
