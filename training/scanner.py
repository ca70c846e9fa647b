"""A simulated scanner, and the simulation of a scanner with half its resolution."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.kernels.filters import evaluate_lanczos
from acutance.kernels.space import (
    BASES,
    OFFSETS,
    SIZE,
    Taps,
    apply_unsharp_mask,
    convolve_with_gaussians,
    get_base_taps,
)
from acutance.training.codecs import compress_as_jpeg
from acutance.training.press import PAGE_OVERSAMPLING

# In pixels: the standard deviation of a one-pixel box filter.
_PIXEL_SIGMA = 12**-0.5
# The mean of 2x2 pixels, which is what a sensor with larger pixels gives behind the same lens.
_BOX_TAPS = np.outer(np.abs(OFFSETS) < 1, np.abs(OFFSETS) < 1) / 4
# This many taps at each edge of a kernel are negligible, and are dropped for speed.
_TRIMMED_TAP_COUNT = 4


def blur_scans(scans: Tensor, sigma: float, factor: int = 1, *, uses_lanczos: bool = False) -> Tensor:
    """Blur (..., n, n) `scans` by a Gaussian of `sigma`, and downsample by `factor` with a box or Lanczos filter."""
    size = scans.shape[-1]
    indices = torch.arange(size)
    matrix = (-(((indices[:, None] - indices) / sigma) ** 2).clamp(max=60) / 2).exp()
    matrix /= matrix.sum(1, keepdim=True)
    if uses_lanczos:
        centres = factor * np.arange(size // factor, dtype=np.float64)[:, None] + (factor - 1) / 2
        downsampling = torch.from_numpy(evaluate_lanczos((np.arange(size) - centres) / factor))
        matrix = (downsampling / downsampling.sum(1, keepdim=True)).float() @ matrix
    else:
        matrix = matrix.view(-1, factor, size).mean(1)
    return matrix @ scans @ matrix.T


def sample_pages(pages: Tensor, rng: np.random.Generator) -> tuple[Tensor, float]:
    """Sample oversampled (..., 3, n, n) `pages` by a sharp lens and a sensor. Also return the blur sigma in pixels."""
    sigma = rng.triangular(0.12, 0.33, 0.58)
    uses_lanczos = rng.random() < 0.15
    in_linear_light = rng.random() < 0.3
    if in_linear_light:
        pages = pages.square()
    scans = blur_scans(pages, PAGE_OVERSAMPLING * sigma, PAGE_OVERSAMPLING, uses_lanczos=uses_lanczos)
    if in_linear_light:
        scans = scans.clamp(min=0).sqrt()
    return scans, float(np.hypot(sigma, 0 if uses_lanczos else _PIXEL_SIGMA))


def fade_scan(scan: Tensor, rng: np.random.Generator) -> Tensor:
    """Reduce the saturation and contrast of (3, n, n) `scan` and vary its gamma, as for an old page in poor light."""
    desaturated = torch.lerp(scan, scan.mean(0), rng.uniform(0, 0.35))
    black = rng.uniform(0, 0.15)
    white = rng.uniform(0.75, 1)
    return black + (white - black) * (desaturated + 1e-3) ** rng.uniform(0.65, 1.25)


def add_noise(scan: Tensor, rng: np.random.Generator, deviation: float) -> Tensor:
    """Add noise of standard deviation `deviation` to (3, n, n) `scan`. It may be correlated between channels."""
    noise = torch.from_numpy(rng.standard_normal((4, *scan.shape[1:]), np.float32))
    correlation = rng.random()
    if rng.random() >= 0.5:
        correlation = 0
    return scan + deviation * (math.sqrt(1 - correlation) * noise[:3] + math.sqrt(correlation) * noise[3])


def sharpen_and_adjust_levels(scans: Tensor, rng: np.random.Generator) -> Tensor:
    """Retouch (..., 3, n, n) `scans`, as people do before they publish one."""
    radius = rng.uniform(0.6, 1.5)
    amount = max(0, rng.uniform(-0.4, 1.4))
    black = rng.uniform(-0.04, 0.12)
    white = rng.uniform(0.82, 1)
    return (scans + amount * (scans - blur_scans(scans, radius)) - black) / (white - black)


def compress_scan(scan: Tensor, rng: np.random.Generator) -> Tensor:
    """Return (3, n, n) `scan` after JPEG."""
    return torch.from_numpy(compress_as_jpeg(scan.permute(1, 2, 0).numpy(), rng, min_quality=60)).permute(2, 0, 1)


@dataclass(frozen=True)
class DownsampledScan:
    """A (3, n, n) scan at half size, the kernel that produced it, and the standard deviation of its noise."""

    scan: Tensor
    taps: Taps
    noise: float


def downsample_scan(
    scan: Tensor, rng: np.random.Generator, *, is_box_filtered: bool, is_degraded: bool
) -> DownsampledScan:
    """Downsample (3, n, n) `scan` by 2, with a box or a random kernel. `is_degraded` adds noise or JPEG artefacts."""
    taps = _BOX_TAPS if is_box_filtered else _draw_scanner_taps(rng)
    interior = slice(_TRIMMED_TAP_COUNT, -_TRIMMED_TAP_COUNT)
    trimmed_taps = torch.from_numpy(taps[interior, interior]).float()
    weights = (trimmed_taps / trimmed_taps.sum()).expand(3, 1, -1, -1)
    padded = functional.pad(scan, [SIZE // 2 - 1 - _TRIMMED_TAP_COUNT] * 4, "reflect")
    clean = functional.conv2d(padded[None], weights, stride=2, groups=3)[0].clamp(0, 1)
    result = clean
    if is_degraded:
        result = add_noise(result, rng, max(0, rng.uniform(-0.015, 0.015)))
        if rng.random() < 0.7:
            result = compress_scan(result, rng)
    result = (result.clamp(0, 1) * 255).round() / 255
    return DownsampledScan(result, taps, float((result - clean).square().mean().sqrt()))


def _draw_scanner_taps(rng: np.random.Generator) -> Taps:
    """Return a resize filter or a soft lens, which the scanner's software may have sharpened."""
    base = BASES[rng.choice(4, p=(0.08, 0.42, 0.22, 0.28))]
    taps = get_base_taps(base)
    if rng.random() < (0.8 if base == "disk" else 0.35):
        sigma = rng.triangular(0.2, 0.5, 1.5)
        taps = convolve_with_gaussians(
            taps[None], np.array([[sigma, sigma * rng.uniform(0.8, 1.2), rng.uniform(0, 180)]])
        )[0]
    amount = rng.uniform(0.2, 1.2)
    is_sharpened = rng.random() < 0.1
    return apply_unsharp_mask(taps, amount if is_sharpened else 0.0, rng.uniform(1.2, 2.5))
