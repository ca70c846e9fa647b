"""Measuring and reshaping taps, whether or not they lie in the kernel space."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from acutance.kernels.filters import evaluate_lanczos
from acutance.kernels.space import NEUTRAL, OFFSETS, SIZE, Taps

# Width is read from the response at this frequency, in cycles per 2x pixel. Second moments would be swayed by the
# far lobes of a Lanczos kernel, which have little effect on an image.
_PROBE_FREQUENCY = 0.15
# The fraction of a measured kernel's weight that may lie outside the taps, and be dropped.
_MAX_OUTSIDE_FRACTION = 0.02


def compute_covariance(taps: Taps) -> NDArray[np.float64]:
    """Return the (..., 3) covariance (xx, yy, xy) of the Gaussian most like (..., SIZE, SIZE) `taps`.

    It is in squared 2x pixels. That Gaussian has the same gain as `taps` at _PROBE_FREQUENCY, in each direction.
    """
    angles = np.radians([0, 90, 45, 135])[:, None, None]
    basis = np.exp(2j * np.pi * _PROBE_FREQUENCY * (np.cos(angles) * OFFSETS + np.sin(angles) * OFFSETS[:, None]))
    response = np.abs(np.tensordot(taps, basis, ((-2, -1), (1, 2))))
    xx, yy, diagonal, antidiagonal = np.moveaxis(
        -np.log(response.clip(1e-4)) / (2 * (np.pi * _PROBE_FREQUENCY) ** 2), -1, 0
    )
    return np.stack([xx, yy, (diagonal - antidiagonal) / 2], -1)


def compute_effective_sigma(taps: Taps) -> NDArray[np.float64]:
    """Return the sigma, in 2x pixels, of an isotropic Gaussian as soft as (..., SIZE, SIZE) `taps`."""
    result: NDArray[np.float64] = np.sqrt(compute_covariance(taps)[..., :2].mean(-1).clip(0))
    return result


def compute_peak_response(taps: Taps) -> NDArray[np.float64]:
    """Return the maximum gain of (..., SIZE, SIZE) `taps`, averaged over both axes. Above one, they sharpen."""
    basis = np.cos(2 * np.pi * np.outer(OFFSETS, np.linspace(0, 0.25, 26)))
    peak: NDArray[np.float64] = ((taps.sum(-1) + taps.sum(-2)) @ basis).max(-1) / 2
    return peak


def compute_principal_sigmas(kernels: Sequence[Taps], weights: Sequence[NDArray[np.float32]]) -> NDArray[np.float32]:
    """Return the (h, w, 3) major sigma, minor sigma and major axis in degrees of each pixel's blend of `kernels`.

    `weights` has an (h, w) map for each kernel.
    """
    moments = compute_covariance(np.stack(kernels)).astype(np.float32)
    xx, yy, xy = (sum(moment * weight for moment, weight in zip(column, weights, strict=True)) for column in moments.T)
    mean = (xx + yy) / 2
    anisotropy = np.hypot((xx - yy) / 2, xy)
    axes = np.sqrt(np.maximum([mean + anisotropy, mean - anisotropy], 0))
    return np.dstack([*axes, np.degrees(np.arctan2(2 * xy, xx - yy) / 2) % 180]).astype(np.float32)


def add_variance(taps: Taps, variance: float) -> Taps:
    """Return `taps` with `variance`, in squared 2x pixels, added to both axes. A negative one sharpens."""
    frequency = np.fft.fftfreq(2 * SIZE)
    # The discrete Gaussian keeps its variance however small that is, which a sampled one does not.
    curvature = np.add.outer(*[1 - np.cos(2 * np.pi * frequency)] * 2)
    gain = np.exp(-abs(variance) * curvature)
    # Removing blur is limited to a gain of two, or a kernel with no Gaussian to lose would diverge.
    spectrum = np.fft.fft2(taps, (2 * SIZE, 2 * SIZE)) * (gain if variance > 0 else 2 / (1 + gain**2))
    result: Taps = np.fft.ifft2(spectrum).real[:SIZE, :SIZE]
    normalised: Taps = result / result.sum()
    return normalised


def convert_image_to_taps(image: NDArray[np.floating]) -> Taps:
    """Return the taps of a measured kernel, centred in an `image` of any size. Raise ValueError if it is unusable."""
    if image.ndim != 2:
        raise ValueError(f"a kernel has rows and columns only, not the shape {image.shape}")
    if not np.isfinite(image).all() or image.sum() <= 0.1 * np.abs(image).sum() or not image.any():
        raise ValueError("a kernel's values must be finite and have a clearly positive sum")
    # An odd size has its centre on a pixel, and must move by half of one. For an even size this only pads or crops.
    row_weights, column_weights = (
        evaluate_lanczos(OFFSETS[:, None] - (np.arange(size) - (size - 1) / 2)) for size in image.shape
    )
    outside = (
        np.abs(image).sum()
        - np.abs(image[np.abs(row_weights).max(0) > 0.5][:, np.abs(column_weights).max(0) > 0.5]).sum()
    )
    if outside > _MAX_OUTSIDE_FRACTION * np.abs(image).sum():
        raise ValueError(f"a kernel must fit in the middle {SIZE}x{SIZE} pixels of its image, on a black background")
    taps: Taps = row_weights @ image @ column_weights.T
    normalised: Taps = taps / taps.sum()
    return normalised


def scale_taps_for_proxy(taps: Taps, scale: float, *, halves: bool = True) -> Taps:
    """Return the kernel between two images once each has been box-filtered to `scale`.

    The response is `K(scale * f)`. If the kernel `halves` the image, the plate's boxes are twice as wide as the 2x
    image's, which multiplies that by `cos(pi * f) / cos(pi * scale * f)`.
    """
    if scale == 1:
        return taps
    offsets = np.arange(len(taps)) - (len(taps) - 1) / 2
    frequencies = (np.arange(4 * SIZE) + 0.5) / (8 * SIZE)
    gain = np.cos(np.pi * frequencies) / np.cos(np.pi * scale * frequencies) if halves else 1
    rescaling = (gain * np.cos(2 * np.pi * frequencies * (offsets[:, None] - scale * offsets)[..., None])).mean(-1)
    result: Taps = rescaling @ taps @ rescaling.T
    normalised: Taps = result / result.sum()
    return normalised


def convert_to_plate_size(taps: Taps) -> Taps:
    """Return an odd-sized kernel that blurs an image of the plate's size as `taps` blur the 2x image."""
    # Undo the neutral downsampling that any sharp image of this size has had, as far as the plate can hold frequencies.
    size = SIZE // 2 + 1
    frequency = np.fft.fftfreq(4 * size) / 2
    basis = np.exp(-2j * np.pi * np.outer(frequency, OFFSETS))
    ratio = (basis @ taps @ basis.T) / (basis @ NEUTRAL.taps() @ basis.T)
    impulse_response = np.fft.fftshift(np.fft.ifft2(ratio).real)
    centre = slice(2 * size - size // 2, 2 * size + size // 2 + 1)
    result: Taps = impulse_response[centre, centre]
    normalised: Taps = result / result.sum()
    return normalised
