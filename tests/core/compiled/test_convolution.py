import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import Conv2d, functional

from acutance.core.blind.physics.operators import correlate
from acutance.core.compiled.layers import Convolution, MixedGain, apply_residual_pairs
from acutance.core.compiled.neighbourhood import compute_local_max, compute_local_mean, compute_local_min
from acutance.core.compiled.pointwise import apply_pointwise_layers

sizes = st.integers(1, 110)
widths = st.sampled_from([4, 32, 40])
dilations = st.sampled_from([1, 2, 4])
pytestmark = pytest.mark.slow


def is_close(actual, expected):
    return torch.allclose(actual, expected, rtol=0, atol=1e-4 * float(expected.detach().abs().max()))


@given(st.integers(1, 3), st.tuples(sizes, sizes), widths, widths, dilations)
def test_convolution_and_gradients_match_torch(count, size, inputs, outputs, dilation):
    height, width = size
    torch.manual_seed(0)
    layer = Convolution(inputs, outputs, dilation=dilation)
    images = torch.randn(count, inputs, height, width)
    sources = [images.requires_grad_(), *layer.parameters()]
    gradient = torch.randn(count, outputs, height, width)
    actual, expected = (
        (result, *torch.autograd.grad(result, sources, gradient))
        for result in (layer(images), Conv2d.forward(layer, images))
    )
    assert all(map(is_close, actual, expected, strict=True))


@given(st.tuples(sizes, sizes), widths, st.booleans(), dilations, st.sampled_from(["none", "even", "per pixel"]))
def test_residual_pairs_match_with_and_without_gradients(size, channels, bias, dilation, gain):
    height, width = size
    torch.manual_seed(0)
    features = torch.randn(1, channels, height, width)
    gains = {
        "even": torch.randn(1, channels, 1, 1),
        "per pixel": MixedGain(torch.randn(3, channels), torch.randn(1, 3, height, width)),
    }
    pairs = [
        (
            *(Convolution(channels, channels, bias=bias, dilation=layer_dilation) for layer_dilation in (dilation, 1)),
            gains.get(gain),
        )
    ] * 2
    expected = apply_residual_pairs(features, pairs)
    with torch.no_grad():
        assert is_close(apply_residual_pairs(features, pairs), expected)


@given(st.integers(1, 2), st.integers(1, 3), st.integers(1, 400))
def test_pointwise_layers_match_with_and_without_gradients(count, frames, pixels):
    torch.manual_seed(0)
    arguments = (
        torch.randn(count, frames, 7, pixels),
        torch.randn(count, 5, pixels),
        torch.randn(count, 16, 12),
        torch.randn(16),
    )
    expected = apply_pointwise_layers(*arguments)
    with torch.no_grad():
        assert is_close(apply_pointwise_layers(*arguments), expected)


@given(sizes, sizes, st.sampled_from([1, 3, 4, 8]), st.sampled_from([1, 4]), st.sampled_from([1, 5, 13]))
def test_correlate_matches_torch_with_and_without_gradients(height, width, outputs, inputs, size):
    torch.manual_seed(0)
    images = torch.randn(2, inputs, height + size, width + size)
    filters = torch.randn(2, outputs, inputs, size, size)
    filters[:, 0, :, 0] = 0
    expected = torch.stack([functional.conv2d(*each) for each in zip(images, filters, strict=True)])
    assert is_close(correlate(images, filters), expected)
    assert is_close(correlate(images.requires_grad_(), filters), expected)


@given(sizes, sizes, st.integers(0, 7), st.booleans())
def test_local_statistics_match_torch_pooling_with_replicated_edges(height, width, radius, training):
    torch.manual_seed(0)
    images = torch.randn(2, 3, height, width, requires_grad=training)
    size = 2 * radius + 1
    padded = functional.pad(images, [radius] * 4, "replicate")
    assert is_close(compute_local_mean(images, radius), functional.avg_pool2d(padded, size, 1))
    assert torch.equal(compute_local_max(images, radius), functional.max_pool2d(padded, size, 1))
    assert torch.equal(compute_local_min(images, radius), -functional.max_pool2d(-padded, size, 1))
