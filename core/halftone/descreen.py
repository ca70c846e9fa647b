"""Post-processing for descreening: notching the screen's residual peaks, and restoring the page's tone."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.compiled.neighbourhood import compute_local_max, compute_local_mean, compute_local_min
from acutance.core.halftone.spectrum import make_hann_window
from acutance.core.system.progress import report_progress

# In pixels of the scan: the size of the windows whose spectra are searched. They overlap by half.
_WINDOW_SIZE = 128
# In pixels of the scan. A peak with a longer period is treated as image content.
_MAX_SCREEN_PERIOD = 24
# A peak has this many times the geometric mean of the surrounding power. Less would notch the image's texture.
_MIN_PROMINENCE = 25.0
# It also has this many times the mean power of the ring 3 to 4 bins away, which a ridge would cross.
_MIN_RING_RATIO = 18
# The result's range over 5x5 pixels at which a flat tint starts to count as line art, and at which it fully does.
_LINE_CONTRASTS = (0.2, 0.35)
# In pixels of the scan: the size of the blocks over which tone is compared. Each covers several dots.
_TONE_BLOCK_SIZE = 16


@torch.inference_mode()
def notch_screen_peaks(upscaled: Pixels, scan: Pixels) -> Pixels:
    """Return the (channels, 2h, 2w) `upscaled` without the frequencies at which it or `scan` has sharp peaks."""
    _, height, width = scan.shape
    hop = _WINDOW_SIZE // 2
    padding = [(0, 0), *((hop, hop + -size % hop) for size in (height, width))]
    padded_scan = torch.from_numpy(np.pad(scan, padding, "symmetric"))
    padded_result = torch.from_numpy(np.pad(upscaled, 2 * np.array(padding), "symmetric"))
    screen_residual = torch.zeros_like(padded_result)
    taper = make_hann_window(2 * _WINDOW_SIZE).sqrt()
    response = _compute_high_pass_response(2 * _WINDOW_SIZE)
    tops = range(0, padded_scan.shape[1] - hop, hop)
    for index, top in enumerate(tops):
        report_progress(index / len(tops))
        band = padded_result[None, :, 2 * top : 2 * (top + _WINDOW_SIZE)]
        tint_masks = _split_into_windows(_compute_flat_tint_mask(band)[0], 2 * _WINDOW_SIZE)
        # Beats between inks may be hidden among the scan's peaks, but are prominent in the network's result.
        sources = padded_scan[:, top : top + _WINDOW_SIZE], functional.avg_pool2d(band, 2)[0]
        notches = torch.maximum(
            *(_compute_notch_masks(_split_into_windows(source, _WINDOW_SIZE)) for source in sources)
        )
        # A notch would ring around every line. In the high-pass image, lines can be masked without leaving a step.
        high_pass = _split_into_windows((band - compute_local_mean(band, 1))[0], 2 * _WINDOW_SIZE) * tint_masks
        peaks = torch.fft.irfft2(torch.fft.rfft2(high_pass * taper) * (notches / response)) * (taper * tint_masks)
        for column, window in enumerate(peaks.unbind(1)):
            screen_residual[
                :, 2 * top : 2 * (top + _WINDOW_SIZE), column * _WINDOW_SIZE : (column + 2) * _WINDOW_SIZE
            ] += window
    result: Pixels = padded_result.sub_(screen_residual)[
        :, _WINDOW_SIZE : _WINDOW_SIZE + 2 * height, _WINDOW_SIZE : _WINDOW_SIZE + 2 * width
    ].numpy()
    return result


def _split_into_windows(band: Tensor, size: int) -> Tensor:
    """Return the (channels, n, size, size) half-overlapping windows along a (channels, size, w) `band`."""
    return band.unfold(2, size, size // 2).transpose(1, 2)


def _compute_flat_tint_mask(images: Tensor) -> Tensor:
    """Return a mask that is 1 in flat tints, where a residual screen is visible, and 0 near lines and lettering."""
    low, high = _LINE_CONTRASTS
    contrast = (compute_local_max(images, 2) - compute_local_min(images, 2)).amax(1, keepdim=True)
    return compute_local_mean(compute_local_min(((high - contrast) / (high - low)).clamp(0, 1), 2), 2)


def _compute_high_pass_response(size: int) -> Tensor:
    """Return the gain of subtracting each pixel's 3x3 mean, over the half spectrum of a window of `size`."""
    response_y, response_x = (
        (1 + 2 * (2 * torch.pi * get_frequencies(size)).cos()) / 3
        for get_frequencies in (torch.fft.fftfreq, torch.fft.rfftfreq)
    )
    return (1 - torch.outer(response_y, response_x)).clamp(min=1e-6)


def _compute_notch_masks(windows: Tensor) -> Tensor:
    """Return (n, 2 size, size + 1) masks of the peaks of (channels, n, size, size) `windows`, over 2x spectra."""
    power = (
        torch.fft.fft2((windows - windows.mean((2, 3), keepdim=True)) * make_hann_window(_WINDOW_SIZE))
        .abs()
        .square()
        .mean(0)[:, None]
    )
    wrapped = functional.pad(power + 1e-4, [8] * 4, "circular")
    is_prominent = wrapped > _MIN_PROMINENCE * compute_local_mean(wrapped.log(), 6).exp()
    frequency = torch.fft.fftfreq(_WINDOW_SIZE)
    radius = torch.hypot(frequency[:, None], frequency)
    # A straight edge or a line of text is prominent too, but as a ridge, not as a local peak.
    ring_mean = (81 * compute_local_mean(wrapped, 4) - 25 * compute_local_mean(wrapped, 2)) / 56
    is_local_peak = (wrapped >= compute_local_max(wrapped, 4)) & (wrapped > _MIN_RING_RATIO * ring_mean)
    mask = compute_local_max((is_prominent & is_local_peak).float(), 2)[:, 0, 8:-8, 8:-8] * (
        radius > 1 / _MAX_SCREEN_PERIOD
    )
    # Upsampling leaves spectral replicas of every peak, and of the tone, above the scan's Nyquist frequency.
    tiled_mask = torch.maximum(mask, (radius < 3 / _WINDOW_SIZE).float()).repeat(1, 2, 2)
    tiled_mask[:, :4, :4] = tiled_mask[:, -4:, :4] = 0
    return tiled_mask[..., : _WINDOW_SIZE + 1]


def match_tone(upscaled: Pixels, scan: Pixels) -> Pixels:
    """Return `upscaled` with the low-frequency tone of `scan`, averaged over many dots so that it adds no screen."""
    _, height, width = scan.shape
    difference = torch.from_numpy(scan)[None] - functional.avg_pool2d(torch.from_numpy(upscaled)[None], 2)
    # A block that is truncated by the page's edge still shows its dots, so each is weighted by its pixel count.
    sums, counts = (
        compute_local_mean(
            compute_local_mean(functional.avg_pool2d(values, _TONE_BLOCK_SIZE, ceil_mode=True, divisor_override=1), 1),
            1,
        )
        for values in (difference, torch.ones(1, 1, height, width))
    )
    smooth = functional.interpolate(sums / counts, scale_factor=2 * _TONE_BLOCK_SIZE, mode="bilinear")
    result: Pixels = smooth[0, :, : 2 * height, : 2 * width].numpy()
    result += upscaled
    return result.clip(scan.min(initial=0), scan.max(initial=1), out=result)
