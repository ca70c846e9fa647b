"""The batched simulator, crops and augmentations, against independent references."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import SOFT, downsample_through_kernel, load_photograph
from torch.nn import functional

from acutance.core.blind.networks.generator import Generator
from acutance.core.blind.physics.operators import BlendedBlur, Operators, crop_like, crop_margin
from acutance.core.blind.temporal.filters import DenseFilters
from acutance.core.blind.temporal.residuals import Comparison
from acutance.core.blind.temporal.sampling import sample_phases
from acutance.core.weights import load_network
from acutance.training.crop_recipe import CropBlur
from acutance.training.examples import Examples, Sampler, flip_or_transpose
from acutance.training.neighbours import transform_examples
from acutance.training.range_expansion import expand_image_range
from acutance.training.simulator import record_batch_with_filters
from acutance.training.stills import HARD_EDGED_INDEX

TAPS = torch.from_numpy(SOFT.taps()).float()[None]


def build_operators(taps):
    return Operators.build(taps, torch.tensor([0.002]), torch.tensor([False]))


def test_recorded_plate_matches_reported_kernel_and_noise():
    count = 24
    ideal = load_photograph(96).astype(np.float32)
    images = torch.from_numpy(ideal).permute(2, 0, 1).expand(count, -1, -1, -1)
    extra_taps = TAPS.expand(count, HARD_EDGED_INDEX + 1, -1, -1)
    sampler = Sampler(np.random.default_rng(0), "cpu")
    recordings = record_batch_with_filters(images, torch.zeros(count, dtype=torch.bool), extra_taps, sampler)
    assert recordings.noise.max() > 10 * recordings.noise.min()
    for index in (~recordings.in_linear_light).nonzero()[:, 0]:
        kernel = SimpleNamespace(taps=recordings.taps[index].double().numpy)
        expected = downsample_through_kernel(ideal, kernel).clip(0, 1)
        assert np.abs(recordings.clean[index].permute(1, 2, 0).numpy() - expected).max() <= 1e-5
        residual = (recordings.plate[index].permute(1, 2, 0).numpy() - expected) @ [0.299, 0.587, 0.114]
        assert residual.std() == pytest.approx(float(recordings.noise[index]), rel=0.3, abs=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_range_expansion_applies_one_increasing_function_to_all_channels(seed):
    image = np.linspace(0.05, 1, 16 * 12 * 9, dtype=np.float32).reshape(16, 12, 9)
    expanded = expand_image_range(image, np.random.default_rng(seed))
    assert expanded.shape == image.shape
    assert (np.diff(expanded.ravel()) > 0).all()
    assert expanded.max() / expanded.min() > 0.99 * (image.max() / image.min()) ** 1.8


@pytest.mark.slow
@torch.no_grad()
def test_training_crop_matches_rendered_result_away_from_edges():
    plate = torch.from_numpy(downsample_through_kernel(load_photograph(256), SOFT)[..., 1]).float()[None, None]
    generator = load_network(Generator, None, "cpu")
    operators = build_operators(TAPS)
    expected, _ = generator(plate, BlendedBlur(operators), in_light=False)
    actual, _ = generator(plate, CropBlur(operators), in_light=False)
    assert torch.allclose(crop_like(actual, expected), expected, atol=1e-4)


@pytest.mark.parametrize("axis", [-1, -2, None])
def test_flipped_neighbours_batch_predicts_flipped_samples(axis):
    torch.manual_seed(0)
    operators = build_operators(TAPS)
    phases = torch.rand(1, 4, 24, 24)
    offsets = torch.rand(1, 2, 2, 24, 24) - 0.5
    filters = DenseFilters.build(operators.downsampling, torch.tensor([0.002]))
    blurred = BlendedBlur(operators).filter(functional.pad(phases, [6] * 4), filters.blurring)
    comparison = Comparison(*[offsets] * len(Comparison._fields))
    tensors = torch.cat([phases, phases, blurred], 1), None, operators.downsampling, operators.descriptor, *comparison
    images, _, downsampling_filters, descriptor, *maps = transform_examples(Examples(None, tensors), axis).tensors

    flipped_operators = build_operators(flip_or_transpose(TAPS, axis))
    assert torch.equal(downsampling_filters, flipped_operators.downsampling)
    assert torch.allclose(descriptor, flipped_operators.descriptor, atol=1e-6)
    actual = sample_phases(images[:, 8:], Comparison(*maps).offsets)[0]
    expected = flip_or_transpose(sample_phases(blurred, offsets)[0], axis)
    assert torch.allclose(crop_margin(actual, 3), crop_margin(expected, 3), atol=1e-5)
