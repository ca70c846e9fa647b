import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from acutance.kernels.fit import fit_kernel
from acutance.kernels.shape import add_variance, compute_covariance, convert_image_to_taps
from acutance.kernels.space import BASES, OFFSETS, Kernel, build_taps

sigmas = st.floats(0, 2.5)
kernels = st.tuples(st.sampled_from(BASES), st.tuples(sigmas, sigmas), st.floats(0, 180)).map(lambda row: Kernel(*row))


@given(kernels)
def test_taps_have_unit_sum_and_zero_centroid(kernel):
    taps = kernel.taps()
    assert taps.sum() == pytest.approx(1)
    assert [taps.sum(0) @ OFFSETS, taps.sum(1) @ OFFSETS] == pytest.approx([0, 0], abs=1e-9)


def test_first_sigma_follows_clockwise_angle():
    horizontal, diagonal = build_taps([Kernel("disk", (2, 0.3), 0), Kernel("disk", (2, 0.3), 45)])
    assert horizontal[12, 15] > 10 * horizontal[15, 12]
    assert diagonal[14, 14] > 10 * diagonal[14, 9]


# A long Gaussian much thinner than a pixel only catches whichever taps its axis happens to cross.
@given(kernels.filter(lambda kernel: min(kernel.sigmas) > 0.4 or max(kernel.sigmas) < 0.6))
def test_fitted_kernel_has_same_response(kernel):
    fitted = fit_kernel(kernel.taps())
    assert np.abs(np.fft.fft2(fitted.taps() - kernel.taps())).max() < 0.04


@given(st.sampled_from(BASES), st.floats(0.5, 2), st.floats(0.3, 2.5), st.floats(1.2, 3.5))
@example("impulse", 0.5, 2.0, 1.5)
@example("impulse", 0.5, 0.97, 3.44)
@example("bicubic", 0.5, 0.39, 2.88)
def test_fitted_sharpened_kernel_has_same_response(base, sigma, amount, radius):
    kernel = Kernel(base, (sigma, sigma), 0, amount, radius)
    assert kernel.taps().sum() == pytest.approx(1)
    error, response = (
        np.abs(np.fft.fft2(t)).max() for t in (fit_kernel(kernel.taps()).taps() - kernel.taps(), kernel.taps())
    )
    assert error < 0.04 * response


def test_distinct_kernel_is_fitted_exactly():
    assert fit_kernel(Kernel("lanczos", (0.6, 1.2), 120).taps()) == Kernel("lanczos", (1.2, 0.6), 30)


@pytest.mark.parametrize("shape", [(7, 7), (8, 8), (31, 12), (1, 1)])
def test_taps_from_image_of_any_size_are_centred(shape):
    gaussians = [np.exp(-((np.arange(size) - (size - 1) / 2) ** 2) / 3) for size in shape]
    taps = convert_image_to_taps(np.outer(*gaussians))
    assert [taps.sum(), taps.sum(0) @ OFFSETS, taps.sum(1) @ OFFSETS] == pytest.approx([1, 0, 0], abs=1e-6)


@pytest.mark.parametrize("variance", [-0.5, 0.1, 0.8])
def test_add_variance_changes_covariance_by_requested_amount(variance):
    taps = Kernel("bicubic", (1.3, 1.3)).taps()
    assert (compute_covariance(add_variance(taps, variance)) - compute_covariance(taps))[:2] == pytest.approx(
        variance, rel=0.2
    )
