"""Measuring a scan: its screen's period, its scanner's kernel and its noise.

Local pixels cannot show whether a dot is real or the alias of a finer screen, nor whether it is blurred on the paper or
by the scanner. The spectra of many patches can, so the upscaler is conditioned on these measurements.
"""

import math

import numpy as np
import torch
from scipy.special import j0
from torch import Tensor, nn
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.compiled.layers import Convolution
from acutance.core.compiled.neighbourhood import compute_local_mean
from acutance.core.halftone.spectrum import compute_amplitudes, compute_radial_frequencies
from acutance.core.weights import Network
from acutance.kernels.space import OFFSETS, Taps

# In pixels of the scan: the size of the patches that are measured.
PATCH_SIZE = 64
# In cycles per 2x pixel: where the kernel's response is measured. The last is above the scan's Nyquist frequency.
_FREQUENCIES = np.array([0.08, 0.16, 0.24, 0.34])
# The measurements are the logarithms of the period, of the blur that remains at 2x and of the noise, then the
# responses. Each is standardised by these means and scales. Trained weights depend on both.
_MEASUREMENT_MEANS = np.array([math.log(3), math.log(0.3), math.log(0.003), 0.93, 0.75, 0.5, 0.2])
_MEASUREMENT_SCALES = np.array([0.7, 0.45, 1, 0.09, 0.22, 0.25, 0.22])
MEASUREMENT_COUNT = len(_MEASUREMENT_MEANS)
# The standard deviation of 8-bit quantisation, below which noise cannot be measured.
_MIN_NOISE = 0.001
# The number of frequency rings, each two cycles per patch wide, whose mean and maximum the network receives.
_RING_COUNT = 22
# The maximum number of patches in x and in y. More would barely reduce the variance.
_MAX_PATCHES_PER_AXIS = 10
# A period with a larger relative error than this is not reported.
_MAX_PERIOD_ERROR = 0.25
# Confidence depends on the standardised error of this measurement, the response at 0.24 cycles. It is 1 at the first
# error below, and 0 at the second.
_CONFIDENCE_INDEX = 5
_CONFIDENCE_ERRORS = (0.15, 0.95)
# Luma and two colour differences, from RGB. JPEG compresses them separately.
_RGB_TO_OPPONENT = ((0.3, 0.59, 0.11), (0.5, -0.42, -0.08), (-0.17, -0.33, 0.5))


def compute_true_measurements(period: float, blur: float, taps: Taps, noise: float) -> Tensor:
    """Return the (MEASUREMENT_COUNT,) measurements of a simulated scan. `period` and sigma `blur` are in its pixels."""
    distances = np.hypot(OFFSETS[:, None], OFFSETS)
    # Averaged over all directions, a wave is a Bessel function of the distance.
    responses = (j0(math.tau * _FREQUENCIES[:, None, None] * distances) * taps).sum((1, 2))
    values = np.append(np.log([period, blur, max(noise, _MIN_NOISE)]), responses)
    return torch.tensor((values - _MEASUREMENT_MEANS) / _MEASUREMENT_SCALES, dtype=torch.float32)


class ScanEstimator(Network):
    """Estimates a patch's measurements and their uncertainties, from its spectrum and the profiles of its edges."""

    name = "scanner"

    def __init__(self, width: int = 32, hidden: int = 128) -> None:
        super().__init__(width=width, hidden=hidden)
        self.edges = _build_feature_extractor(16, width)
        self.peaks = _build_feature_extractor(16, width)
        sizes = width, width, width, width, 4 * _RING_COUNT
        self.gather = nn.ModuleList(nn.Linear(size, hidden) for size in sizes)
        self.answer = nn.Sequential(
            nn.SiLU(), nn.Linear(hidden, hidden), nn.SiLU(), nn.Linear(hidden, 2 * MEASUREMENT_COUNT)
        )

    def forward(self, patches: Tensor) -> Tensor:
        """Return the measurements of (n, 3, PATCH_SIZE, PATCH_SIZE) `patches`, followed by their log errors.

        The result is (n, 2 MEASUREMENT_COUNT). The literals here only scale the layers' inputs to about 1.
        """
        opponents = torch.einsum("oc,nchw->nohw", patches.new_tensor(_RGB_TO_OPPONENT), patches)
        detail = opponents - compute_local_mean(opponents, 1)
        scaled = detail / (detail.square().mean((1, 2, 3), keepdim=True).sqrt() * 2 + 0.004)
        pixels = functional.pixel_unshuffle(torch.cat([scaled, 4 * opponents[:, :1] - 2], 1), 2)
        edges = self.edges(pixels.contiguous(memory_format=torch.channels_last))

        power = compute_amplitudes(opponents).square()
        radius = compute_radial_frequencies(PATCH_SIZE).to(patches)
        levels = (torch.cat([power, power[:, 1:].sum(1, keepdim=True)], 1) + 1e-11).log() / 4 + 4
        frequency_map = torch.stack([radius / 16 - 1.5]).expand(len(patches), -1, -1, -1)
        spectra = functional.pixel_unshuffle(torch.cat([levels[:, :3], frequency_map], 1), 2)
        peaks = self.peaks(spectra.contiguous(memory_format=torch.channels_last))

        bins = levels[:, [0, 3]].flatten(2)
        ring = (radius / 2).long().clamp(max=_RING_COUNT - 1).flatten().expand_as(bins)
        rings = [
            bins.new_zeros(len(bins), 2, _RING_COUNT)
            .scatter_reduce(2, ring, bins, reduction, include_self=False)
            .flatten(1)
            for reduction in ("mean", "amax")
        ]
        pooled = [edges.mean((2, 3)), edges.amax((2, 3)), peaks.mean((2, 3)), peaks.amax((2, 3)), torch.cat(rings, 1)]
        estimates: Tensor = self.answer(
            sum(layer(features) for layer, features in zip(self.gather, pooled, strict=True))
        )
        return estimates


def _build_feature_extractor(input_channels: int, width: int) -> nn.Module:
    return nn.Sequential(
        *(Convolution(input_channels, width), nn.ReLU(), Convolution(width, width), nn.ReLU(), nn.AvgPool2d(2)),
        *(Convolution(width, width), nn.ReLU(), Convolution(width, width), nn.ReLU()),
    )


@torch.inference_mode()
def measure_scan(estimator: ScanEstimator, planes: Pixels) -> Tensor:
    """Return the (1, 2 MEASUREMENT_COUNT) output of `estimator` for the full (channels, h, w) scan `planes`.

    Each patch is weighted by its precision, so bare paper and solid ink contribute little. Four inks are measured as
    the colour that they print.
    """
    rows, columns = (_compute_patch_indices(size) for size in planes.shape[1:])
    patches = planes[:, rows[:, None, :, None], columns[:, None]].reshape(len(planes), -1, PATCH_SIZE, PATCH_SIZE)
    rgb = torch.from_numpy(patches).float().clamp(0, 1).transpose(0, 1)
    rgb = rgb[:, :3] * rgb[:, 3:] if len(planes) == 4 else rgb.expand(-1, 3, -1, -1)
    # The estimator was trained on 8-bit values, and would attribute anything cleaner to very soft optics.
    estimates: Tensor = estimator(((rgb * 255).round() / 255).to(estimator.device))
    weights = (-2 * estimates[:, MEASUREMENT_COUNT:]).softmax(0)
    return (estimates * weights.repeat(1, 2)).sum(0, keepdim=True)


def compute_confidence(measurements: Tensor) -> float:
    """Return the weight, from 0 to 1, of the network's result against a Lanczos resize.

    Most of the difference between the two undoes the scanner's kernel, so it does harm where that is uncertain.
    """
    error = math.exp(float(measurements[0, MEASUREMENT_COUNT + _CONFIDENCE_INDEX]))
    return float(np.interp(error, _CONFIDENCE_ERRORS, (1, 0)))


def describe_measurements(measurements: Tensor) -> str:
    """Return a description of `measurements`, the result of `measure_scan`, for the log."""
    values, log_errors = measurements[0].cpu().numpy().reshape(2, MEASUREMENT_COUNT)
    log_period, _, _, _, response, *_ = _MEASUREMENT_MEANS + _MEASUREMENT_SCALES * values
    is_confident = _MEASUREMENT_SCALES[0] * math.exp(log_errors[0]) < _MAX_PERIOD_ERROR
    screen = f"screen period about {math.exp(log_period):.1f} pixels" if is_confident else "no clear screen"
    return f"{screen}; the scanner keeps {response:.0%} of the contrast at {2 * _FREQUENCIES[1]:g} cycles a pixel"


def _compute_patch_indices(size: int) -> np.ndarray:
    """Return the (count, PATCH_SIZE) indices of evenly spaced patches over `size`. A smaller size is mirrored."""
    starts = np.linspace(
        0, max(size - PATCH_SIZE, 0), np.clip(2 * size // PATCH_SIZE - 1, 1, _MAX_PATCHES_PER_AXIS)
    ).astype(int)
    indices: np.ndarray = np.pad(np.arange(size), (0, PATCH_SIZE), "symmetric")[starts[:, None] + np.arange(PATCH_SIZE)]
    return indices
