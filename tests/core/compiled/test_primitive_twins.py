"""Each primitive gives the same result in compiled code, on a CPU, as in the torch operations that a GPU runs."""

import numpy as np
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from acutance.core.arrays.dispatch import use_torch_only
from acutance.core.arrays.phases import from_phases
from acutance.core.arrays.window import Window
from acutance.core.blind.physics.operators import correlate
from acutance.core.blind.temporal.frames import TemporalFrame
from acutance.core.blind.temporal.gather import Neighbour, gather_samples
from acutance.core.blind.temporal.motion import Motion
from acutance.core.blind.temporal.sampling import MAX_OFFSET, sample_phases, splat_samples
from acutance.core.compiled.fused import fuse, stack_results
from acutance.core.compiled.layers import Convolution, MixedGain, apply_stage
from acutance.core.compiled.neighbourhood import (
    compute_local_max,
    compute_local_mean,
    compute_local_min,
    crop_with_margin,
)
from acutance.core.compiled.pointwise import apply_pointwise_layers
from acutance.core.compiled.tensor_energy import conserve_tensor_energy

pytestmark = pytest.mark.slow

HEIGHTS = st.integers(1, 24)
# Up to several vectors, and mostly not a multiple of their length.
WIDTHS = st.integers(1, 90)
SEEDS = st.integers(0, 999)
few_examples = settings(max_examples=12, phases=[Phase.generate], deadline=None)


def make_sampler(seed):
    generator = torch.Generator().manual_seed(seed)
    return lambda *shape: torch.randn(shape, generator=generator)


@torch.inference_mode()
def assert_twins_match(function, tolerance=1e-5):
    actual = function()
    with use_torch_only():
        expected = function()
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


@fuse
def apply_every_method(first, others, scale, *, is_negated):
    second, third = others
    return (
        (first * scale).exp() + (second.square() + 1e-3).log(),
        first.sin() - 2 * second.cos() + third.sigmoid(),
        first.clamp(-second.abs(), second.abs()).lerp(third, second).clamp(max=scale),
        (-first if is_negated else first).where((first < second) | (third >= 1), 1 / (2 + third.abs().sqrt())),
        (1 - first).addcmul(second, third).minimum(first).maximum(third).where(first <= second, 0.0),
    )


@few_examples
@given(height=HEIGHTS, width=WIDTHS, seed=SEEDS)
def test_fused_function_matches_torch_for_broadcast_and_strided_operands(height, width, seed):
    sample = make_sampler(seed)
    first = sample(3, 2, height + 2, width + 2)[..., 1:-1, 1:-1]
    others = sample(width, height, 2).permute(2, 1, 0), sample(3, 1, 1, 1)
    assert_twins_match(lambda: apply_every_method(first, others, seed / 100, is_negated=True))


@pytest.mark.parametrize("width", [1, 5, 16, 37])
def test_fused_function_takes_arrays_and_keeps_non_finite_values(width):
    @fuse
    def round_trip(values):
        return values.clamp(min=1e-30).log().exp()

    values = np.resize(np.float32([3e-20, np.nan, 0.5, np.inf, 1e30]), (3, width))
    np.testing.assert_allclose(round_trip(values), values, rtol=1e-5)


@fuse
def chain_box_filters(images, guide, scale):
    detail = images - compute_local_mean(images * guide, 3)
    spread = compute_local_max(compute_local_mean(detail.square(), 1), 18) - compute_local_min(guide, 2)
    return detail, stack_results([spread * detail, compute_local_mean(scale * detail, 2) + images], -4)


@few_examples
@given(height=st.integers(1, 60), width=WIDTHS, seed=SEEDS)
def test_fused_box_filters_match_torch(height, width, seed):
    sample = make_sampler(seed)
    images, guide = sample(2, 3, height, width + 1)[..., 1:], sample(2, 1, height, width)
    assert_twins_match(lambda: chain_box_filters(images, guide, 0.5))


def test_fused_function_rejects_branch_on_values():
    with pytest.raises(TypeError, match="cannot branch"):
        fuse(lambda values: values if values > 0 else -values)(torch.ones(16))


@few_examples
@given(height=HEIGHTS, width=WIDTHS, radius=st.integers(1, 8), seed=SEEDS)
def test_neighbourhood_twins_match(height, width, radius, seed):
    images = make_sampler(seed)(2, 4, height, width)
    for statistic in compute_local_mean, compute_local_min, compute_local_max:
        assert_twins_match(lambda statistic=statistic: statistic(images, radius))
    assert_twins_match(lambda: from_phases(images), 0)
    padded = crop_with_margin(images, Window.from_shape(images.shape), 5 * radius)
    assert torch.equal(crop_with_margin(images, None, 5 * radius), padded)


@few_examples
@given(height=HEIGHTS, width=WIDTHS, channels=st.sampled_from([(4, 1), (1, 4), (4, 4)]), seed=SEEDS)
def test_correlation_twins_match(height, width, channels, seed):
    sample = make_sampler(seed)
    images = sample(2, channels[1], height + 6, width + 6)
    filters = sample(2, *channels, 7, 7) / 7
    assert_twins_match(lambda: correlate(images, filters))


@few_examples
@given(height=HEIGHTS, width=WIDTHS, input_count=st.sampled_from([4, 8, 16]), seed=SEEDS)
def test_stage_twins_match(height, width, input_count, seed):
    sample = make_sampler(seed)
    sizes = (input_count, 32), (32, 32), (32, 32), (32, 4)
    head, first, second, tail = layers = [Convolution(*size, bias=False) for size in sizes]
    for layer in layers:
        layer.weight = torch.nn.Parameter(sample(*layer.weight.shape) / 20, requires_grad=False)
    pairs = [(first, second, MixedGain(sample(2, 32), sample(1, 2, height, width)))]
    inputs = sample(1, input_count, height, width)
    assert_twins_match(lambda: apply_stage(inputs, head, pairs, tail), 1e-4)


@few_examples
@given(height=HEIGHTS, width=WIDTHS, seed=SEEDS)
def test_temporal_twins_match(height, width, seed):
    sample = make_sampler(seed)
    phases = sample(1, 4, height, width)
    offsets = sample(1, 4, 2, height, width).clamp(-MAX_OFFSET, MAX_OFFSET)
    assert_twins_match(lambda: sample_phases(phases, offsets))
    assert_twins_match(lambda: splat_samples(phases, offsets))
    arguments = sample(1, 2, 7, height * width), sample(1, 5, height * width), sample(1, 16, 12), sample(16)
    assert_twins_match(lambda: apply_pointwise_layers(*arguments), 1e-4)


@few_examples
@given(height=HEIGHTS, width=WIDTHS, step=st.integers(1, 4), seed=SEEDS, colour_index=st.sampled_from([None, 1]))
def test_gather_twins_select_same_samples(height, width, step, seed, colour_index):
    sample = make_sampler(seed)
    frame = TemporalFrame.from_luma(sample(20, 60).numpy(), (2, -3), (900 * sample(2, 20, 60)).short().numpy())
    # Halves lie exactly between two pixels.
    flow = (8 * sample(20 // step, 60 // step, 2)).round().numpy() / 2
    neighbours = [Neighbour(frame, Motion(flow, step, (1, 2)))]
    plate = sample(1, 1, height, width)
    assert_twins_match(lambda: vars(gather_samples(plate, torch.ones(()), (-4, -5), neighbours, colour_index)), 0)


@few_examples
@given(height=HEIGHTS, width=WIDTHS, factor=st.sampled_from([2, 4, 8]), white=st.sampled_from([None, 1.0]), seed=SEEDS)
def test_energy_twins_match(height, width, factor, white, seed):
    sample = make_sampler(seed)
    plate = sample(3, height, width).exp()
    result = torch.kron(plate, torch.ones(1, factor, factor)) * (0.8 + 0.4 * sample(3, factor * height, factor * width))
    area = Window(seed % width, 0, width - seed % width, height) if seed % 2 else None
    assert_twins_match(
        lambda: conserve_tensor_energy(plate, result.clone(), has_alpha=True, area=area, white=white), 1e-4
    )
