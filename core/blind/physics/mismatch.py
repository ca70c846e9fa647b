"""The expected error of upsampling with a wrong kernel, in closed form, from which a confidence is derived."""

from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from acutance.kernels.space import get_base_taps

# In 2x pixels: the size of the spectra over which errors are summed.
SPECTRUM_SIZE = 32
# A standard deviation of one 8-bit code value. Smaller errors are invisible, so they must not produce large ratios.
_INVISIBLE_ERROR = 0.004
# The log of the ratio of squared errors by which the generator outperforms a Wiener upsampling: about 1.3 dB.
_GENERATOR_GAIN = 0.3
# A sharp photograph's spectrum is modelled as `_PHOTO_POWER / (|f|² + _PHOTO_OFFSET)`, f in cycles per 2x pixel. The
# offset keeps the lowest frequencies finite.
_PHOTO_POWER = 4e-5
_PHOTO_OFFSET = 2e-3


class ExpectedErrors(NamedTuple):
    """(n,) log mean squared errors: of Wiener upsampling with the assumed and the true kernels, and of Lanczos."""

    assumed: Tensor
    ground_truth: Tensor
    baseline: Tensor

    @property
    def gain_fraction(self) -> Tensor:
        """The fraction of the true kernel's gain over the baseline resize that the assumed kernel achieves."""
        return (1 - (self.assumed - self.ground_truth) / (self.baseline - self.ground_truth + _GENERATOR_GAIN)).clamp(
            0, 1
        )


def compute_expected_errors(
    assumed_taps: Tensor, true_taps: Tensor, noise: Tensor, spectrum: Tensor | None = None
) -> ExpectedErrors:
    """Return the expected errors of upsampling n plates that were made with `true_taps` and white `noise`.

    Taps are (n, SIZE, SIZE), and `noise` is (n,) standard deviations. `spectrum` is the ideal images'
    (n, SPECTRUM_SIZE, SPECTRUM_SIZE) power spectrum, by default a sharp photograph's.
    """
    frequency = torch.fft.fftfreq(SPECTRUM_SIZE, device=true_taps.device)
    if spectrum is None:
        spectrum = _PHOTO_POWER / (frequency[:, None] ** 2 + frequency**2 + _PHOTO_OFFSET)
    prior = _group_aliases(spectrum)
    lanczos_taps = _get_lanczos_taps(true_taps.device).to(true_taps.dtype)
    assumed_transfer, true_transfer, lanczos_transfer = (
        _group_aliases(torch.fft.fft2(taps, s=(SPECTRUM_SIZE, SPECTRUM_SIZE)))
        for taps in (assumed_taps, true_taps, lanczos_taps)
    )
    variance = noise[:, None] ** 2

    def compute_plate_power(transfer: Tensor) -> Tensor:
        return (prior * (transfer * transfer.conj()).real).mean(-2) + variance

    def compute_wiener_gain(transfer: Tensor) -> Tensor:
        return prior * transfer.conj() / compute_plate_power(transfer)[:, None]

    def compute_log_error(gain: Tensor) -> Tensor:
        unrecovered_power = prior - 2 * (gain * true_transfer).real * prior / 4
        output_power = (gain * gain.conj()).real * compute_plate_power(true_transfer)[:, None] / 4
        return ((unrecovered_power + output_power).mean((1, 2)) + _INVISIBLE_ERROR**2).log()

    return ExpectedErrors(
        compute_log_error(compute_wiener_gain(assumed_transfer)),
        compute_log_error(compute_wiener_gain(true_transfer)),
        compute_log_error(4 * lanczos_transfer.conj()),
    )


@cache
@torch.inference_mode(mode=False)
def _get_lanczos_taps(device: torch.device) -> Tensor:
    """Return (1, SIZE, SIZE) taps, cached on `device` because a CUDA graph cannot copy from the host."""
    return torch.from_numpy(get_base_taps("lanczos"))[None].to(device)


def _group_aliases(spectrum: Tensor) -> Tensor:
    """Reshape `spectrum` to (..., 4, frequencies): the four 2x frequencies that alias to each of the plate's."""
    half_size = SPECTRUM_SIZE // 2
    quadrants = spectrum.unflatten(-1, (2, half_size)).unflatten(-3, (2, half_size)).transpose(-3, -2)
    aliases: Tensor = quadrants.flatten(-2).flatten(-3, -2)
    return aliases
