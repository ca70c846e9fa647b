"""The tiled repair of one frame, and the clips that it is trained on."""

import numpy as np
import pytest
from support import load_photograph

from acutance.core.arrays.window import Window
from acutance.core.blind.compression.network import CodecRepairNetwork
from acutance.core.blind.compression.repair import CodecRepairer, MatchedNeighbour, StoredFrame
from acutance.core.blind.physics.encoding import ValueTransform
from acutance.core.blind.temporal.motion import Motion
from acutance.core.weights import load_network
from acutance.training.codecs import compress_clip

pytestmark = pytest.mark.slow


def compute_correction(colours, x=0):
    """Repair the columns of `colours` from `x`, with a neighbour that is displaced by 2 pixels."""
    window = Window.from_shape(colours.shape)
    flow = np.full((*colours.shape[1:], 2), (2, 0), np.float32)
    neighbour = MatchedNeighbour(StoredFrame(np.roll(colours, 2, 2) * 1.01, window), Motion(flow), 1)
    transform = ValueTransform(linear=False, in_light=False)
    repairer = CodecRepairer(network=load_network(CodecRepairNetwork), transform=transform, level=0.02)
    frame = StoredFrame(colours[..., x:], Window(x, 0, window.width - x, window.height))
    return repairer.compute_correction(frame, [neighbour])


def test_tiles_leave_no_seam():
    colours = np.tile(load_photograph(300)[:41], (1, 2, 1)).transpose(2, 0, 1)
    np.testing.assert_allclose(
        compute_correction(colours, 200)[..., 40:], compute_correction(colours)[..., 240:], atol=1e-4
    )


def test_non_finite_and_very_bright_pixels_get_a_finite_correction():
    colours = load_photograph(48).transpose(2, 0, 1)
    colours[:, 10, 10] = np.nan
    colours[:, 30, 30] = 1e6
    correction = compute_correction(colours)
    assert np.isfinite(correction).all()
    assert not correction[:, 30, 30].any()


def test_training_codecs_keep_each_frame_in_order_and_in_register():
    photograph = load_photograph(128)
    clip = np.stack([np.roll(photograph, 16 * index, 0) for index in range(6)])
    for seed in range(30):
        errors = compress_clip(clip, np.random.default_rng(seed)) - clip
        assert 0 < errors.std((1, 2, 3)).max() < 0.4 * (clip[1] - clip[0]).std()
