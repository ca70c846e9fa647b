"""Recipes for the models that upscale print."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.halftone.measure import MEASUREMENT_COUNT, PATCH_SIZE, ScanEstimator
from acutance.core.halftone.networks import Descreener, ScanUpscalingNetwork, ToneRecoverer
from acutance.core.weights import Network
from acutance.training import scanner
from acutance.training.binary_plates import draw_plate_pair
from acutance.training.distributions import draw_log_uniform
from acutance.training.examples import Examples
from acutance.training.press import draw_screens
from acutance.training.prints import PRINT_PROFILES, PrintLibrary, ScanPair
from acutance.training.recipe import BankedRecipe, Recipe

# In pixels of the half-size scan: the size of the crops that the upscaler trains on.
_CROP_SIZE = 40
# This is added to each measurement's error, or the easiest pages would dominate the loss.
_ERROR_FLOOR = 0.05
# The mean error of a bicubic upscale on a typical page, and the error below which a page's weight stops rising.
_TYPICAL_BICUBIC_ERROR = 0.04
_MIN_BICUBIC_ERROR = 0.008
# A gap in a line is far more visible than a stray pixel, so missing solid ink has this weight.
_MISSING_SOLID_WEIGHT = 5


class PrintRecipe[N: Network](Recipe[N]):
    """A recipe that trains on simulated print."""

    def __init__(self, directories: Sequence[Path], device: torch.device, weights: Path | None) -> None:
        super().__init__(directories, device, weights)
        self.prints = PrintLibrary(directories)

    def draw_scan_pairs(self, rng: np.random.Generator, count: int) -> ScanPair:
        """Return a batch of `count` scans, each at two resolutions, on the CPU."""
        pairs = [self.prints.draw_scan_pair(rng) for _ in range(count)]
        return ScanPair(*(torch.stack(column) for column in zip(*pairs, strict=True)))


def _compute_errors(actual: Tensor, expected: Tensor, border: int) -> Tensor:
    """Return each image's mean absolute error, without the `border` pixels that the network's padding affects."""
    return (actual - expected)[..., border:-border, border:-border].abs().mean((1, 2, 3))


class ScannerRecipe(PrintRecipe[ScanEstimator]):
    """Simulated scans of fine and coarse print through sharp and soft optics; Laplace likelihood; SOAP."""

    network_class = ScanEstimator

    def compute_loss(self, network: ScanEstimator, rng: np.random.Generator) -> Tensor:
        batch = self.draw_scan_pairs(rng, 16)
        outputs: Tensor = network(batch.half_size.to(self.device))
        estimates, log_scales = outputs.chunk(2, 1)
        measurements = batch.measurements.to(self.device)
        losses = ((estimates - measurements.nan_to_num()).abs() + _ERROR_FLOOR) * (-log_scales).exp() + log_scales
        return (losses * measurements.isfinite()).mean()


class ScanRecipe(PrintRecipe[ScanUpscalingNetwork], BankedRecipe[ScanUpscalingNetwork]):
    """Simulated and real scans of print through sharp and soft optics, with their measurements; L1; SOAP."""

    network_class = ScanUpscalingNetwork
    draws_per_step = 8
    is_capturable = False

    def __init__(self, directories: Sequence[Path], device: torch.device, weights: Path | None) -> None:
        super().__init__(directories, device, weights)
        self.estimator = self.load_dependency(ScanEstimator)

    def draw_examples(self, rng: np.random.Generator) -> Examples:
        batch = self.draw_scan_pairs(rng, 7)
        # A full page is measured more accurately than one patch, so the estimates are blended with the ground truth.
        blend_weights = torch.from_numpy(rng.uniform(0, 0.4, (len(batch.measurements), 1))).float()
        top, left = rng.integers(PATCH_SIZE - _CROP_SIZE + 1, size=2)
        source = batch.half_size[..., top : top + _CROP_SIZE, left : left + _CROP_SIZE]
        target = batch.full_size[..., 2 * top : 2 * (top + _CROP_SIZE), 2 * left : 2 * (left + _CROP_SIZE)]
        return Examples(None, (batch.half_size, batch.measurements, blend_weights, source, target))

    def score_batch(self, network: ScanUpscalingNetwork, examples: Examples) -> Tensor:
        patches, measurements, blend_weights, source, target = examples.tensors
        with torch.no_grad():
            estimates = self.estimator(patches)
        estimates[:, :MEASUREMENT_COUNT] += (
            blend_weights * (measurements - estimates[:, :MEASUREMENT_COUNT]).nan_to_num()
        )
        # Soft and coarse pages have small errors from the start, and would otherwise be neglected.
        bicubic_errors = _compute_errors(functional.interpolate(source, scale_factor=2, mode="bicubic"), target, 4)
        weights = (_TYPICAL_BICUBIC_ERROR / bicubic_errors.clamp(_MIN_BICUBIC_ERROR, _TYPICAL_BICUBIC_ERROR)).sqrt()
        return (_compute_errors(network(source, estimates), target, 4) * weights).mean()


class DescreenRecipe(PrintRecipe[Descreener]):
    """Simulated scans, at half and at full size, against the same pages printed without dots; L1; SOAP."""

    network_class = Descreener

    def compute_loss(self, network: Descreener, rng: np.random.Generator) -> Tensor:
        scans, targets = torch.stack([self._draw_example(rng, 80) for _ in range(4)], 1).to(self.device)
        half_size = (functional.avg_pool2d(scans, 2) * 255).round() / 255
        # Full-size scans add the sharpening and compression that downsampling hides, but have no 2x ground truth.
        centre = np.s_[..., 20:60, 20:60]
        full_size_errors = _compute_errors(functional.avg_pool2d(network(scans[centre]), 2), targets[centre], 4)
        return (_compute_errors(network(half_size), targets, 6) + full_size_errors).mean()

    def _draw_example(self, rng: np.random.Generator, size: int) -> Tensor:
        """Return (2, 3, size, size) scans of one page: screened, and in continuous tone."""
        profile = PRINT_PROFILES["comic" if rng.random() < 0.45 else "offset"]
        period = draw_log_uniform(rng, *((7, 20) if rng.random() < 0.18 else profile.period_range))
        press, inks = self.prints.draw_press_and_inks(rng, size, draw_screens(rng, period), profile)
        scans, _ = scanner.sample_pages(torch.stack([press.print_screened(inks), press.print_continuous(inks)]), rng)
        scans[0] = scanner.add_noise(scans[0], rng, rng.uniform(0.001, 0.01))
        if rng.random() < profile.retouched_fraction:
            scans = scanner.sharpen_and_adjust_levels(scans, rng)
            scans[0] = scanner.compress_scan(scans[0], rng)
        return scans.clamp(0, 1)


class PreprintRecipe(PrintRecipe[ToneRecoverer]):
    """Binary plates of photographs and of solid line art over screentone; L1 on the 2x tone; SOAP."""

    network_class = ToneRecoverer

    def compute_loss(self, network: ToneRecoverer, rng: np.random.Generator) -> Tensor:
        pairs = [draw_plate_pair(self.prints.artwork, rng, 56) for _ in range(6)]
        inputs, tones = (torch.from_numpy(np.stack(column)).to(self.device) for column in zip(*pairs, strict=True))
        # With uniform thresholds, the tone's error is the fraction of wrong pixels. Overshooting a solid adds none.
        actual = network(inputs)
        actual = torch.where((tones <= 0) & (actual < 0) | (tones >= 1) & (actual > 1), tones, actual)
        # Only ink that the input plate shows has the extra weight, or every line would thicken.
        is_solid = (tones >= 1) & (functional.interpolate(inputs[:, :4], scale_factor=2, mode="bilinear") > 0.5)
        weights = torch.where(is_solid, _MISSING_SOLID_WEIGHT, 1)
        return _compute_errors(weights * actual, weights * tones, 6).mean()
