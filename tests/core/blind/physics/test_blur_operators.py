"""Each blur operator H against an adjoint H' computed independently with scipy: <H x, y> = <x, H' y>."""

import numpy as np
import pytest
import torch
from scipy.signal import convolve2d
from torch.nn import functional

from acutance import Kernel
from acutance.core.blind.physics.interpolation import LANCZOS_RADIUS, upsample_lanczos, upsample_lanczos_padded
from acutance.core.blind.physics.operators import BlendedBlur, Operators, PeriodicBlur, crop_margin, downsample_phases
from acutance.core.blind.physics.wiener import DOWNSAMPLING_RADIUS

SIZE = 40
# The shifts make the kernels asymmetric, so that a flipped or transposed filter fails.
TAPS = [
    np.roll(Kernel("bicubic", (1.6, 0.5), 30).taps(), 1, axis=0),
    np.roll(Kernel("disk", (0.4, 1.0), 70, 1.2, 2.0).taps(), -1, axis=1),
]


def build_operators(taps):
    kernel_count = len(taps)
    noise = torch.full((kernel_count,), 0.002)
    return Operators.build(torch.tensor(np.array(taps)).float(), noise, torch.zeros(kernel_count, dtype=torch.bool))


def apply_adjoint(plate, taps):
    """Return H' of an (h, w) `plate`: a 2x image with a margin of DOWNSAMPLING_RADIUS plate pixels."""
    zero_filled = np.zeros(2 * np.array(plate.shape) - 1)
    zero_filled[::2, ::2] = plate
    return np.pad(convolve2d(zero_filled, taps), 1)


def apply_periodic_adjoint(plate, taps):
    """Return H' of an (h, w) `plate` as a (2h, 2w) image, with the margin wrapped around."""
    padded = apply_adjoint(plate, taps)
    indices = (np.arange(len(padded)) - 2 * DOWNSAMPLING_RADIUS) % (2 * len(plate))
    image = np.zeros(2 * np.array(plate.shape))
    np.add.at(image, np.ix_(indices, indices), padded)
    return image


def assert_adjoint(blur, plates, expected, *, requires_grad):
    """Assert that (n, H, W) `expected` is H' of (n, h, w) `plates`, for the H of `blur`."""
    images = torch.randn(expected.shape, generator=torch.Generator().manual_seed(0), requires_grad=requires_grad)
    product = (
        downsample_phases(blur, functional.pixel_unshuffle(images[:, None], 2))[:, 0] * torch.from_numpy(plates)
    ).sum()
    assert product.item() == pytest.approx((images.detach().numpy() * expected).sum(), abs=1e-4)
    if requires_grad:
        product.backward()
        np.testing.assert_allclose(images.grad, expected, atol=1e-6)


# Without gradients the compiled correlation runs, and with them torch's.
@pytest.mark.parametrize("requires_grad", [False, True])
class TestAdjoint:
    def test_periodic_blur(self, requires_grad):
        plates = np.random.default_rng(1).normal(size=(2, SIZE, SIZE))
        expected = np.stack([apply_periodic_adjoint(*pair) for pair in zip(plates, TAPS, strict=True)])
        assert_adjoint(PeriodicBlur(build_operators(TAPS)), plates, expected, requires_grad=requires_grad)

    def test_uniform_blur(self, requires_grad):
        plates = np.random.default_rng(1).normal(size=(1, SIZE, SIZE))
        expected = apply_adjoint(plates[0], TAPS[0])[None]
        assert_adjoint(BlendedBlur(build_operators(TAPS[:1])), plates, expected, requires_grad=requires_grad)

    def test_blended_blur(self, requires_grad):
        plates = np.random.default_rng(1).normal(size=(1, SIZE, SIZE))
        size = SIZE + 2 * DOWNSAMPLING_RADIUS
        ramp = torch.linspace(-1, 2, size).clamp(0, 1).expand(size, size)
        weights = torch.stack([ramp, 1 - ramp])
        weighted_plates = plates * crop_margin(weights, DOWNSAMPLING_RADIUS).numpy()
        expected = sum(apply_adjoint(*pair) for pair in zip(weighted_plates, TAPS, strict=True))[None]
        assert_adjoint(BlendedBlur(build_operators(TAPS), weights), plates, expected, requires_grad=requires_grad)


def test_padded_lanczos_preserves_size_interior_and_flat_edges():
    plates = torch.rand(2, 1, 12, 15, generator=torch.Generator().manual_seed(0))
    phases = upsample_lanczos_padded(plates)
    assert phases.shape == (2, 4, 12, 15)
    assert torch.allclose(crop_margin(phases, LANCZOS_RADIUS), upsample_lanczos(plates), atol=1e-6)
    assert torch.allclose(upsample_lanczos_padded(torch.ones(1, 1, 5, 5)), torch.ones(1, 4, 5, 5))
