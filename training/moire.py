"""The moiré classifier's recipe."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.halftone.moire import PATCH_SIZE, MoireClassifier
from acutance.core.halftone.screen import HalftoneScreen
from acutance.training import scanner
from acutance.training.distributions import draw_log_uniform
from acutance.training.halftone import PrintRecipe
from acutance.training.press import PAGE_OVERSAMPLING, Press, draw_screens
from acutance.training.prints import PRINT_PROFILES, PrintProfile

# Beats with this standard deviation, in display units, are clearly visible.
STRONG_MOIRE_DEVIATION = 0.03
# The sigma, in pixels, of the low-pass filter that isolates beats. A shorter beat is indistinguishable from a screen.
_MIN_BEAT_SIGMA = 2.5
# In pixels of the patch. A coarser screen's beats would be longer than the patch, and its dots are not moiré.
_MAX_BEATING_PERIOD = 10
_MAX_PERIOD = 64
# Simulating a page takes far longer than training on it, so each is cached: 1.1 GiB in all.
_CACHED_PAGE_COUNT = 24_000
# Wear changes a page's tone, which would be measured as beats.
_CLEAN_PROFILE = replace(PRINT_PROFILES["offset"], line_art_fraction=0.5, worn_fraction=0)


class MoireRecipe(PrintRecipe[MoireClassifier]):
    """Simulated pages with fine, coarse and interfering screens, labelled by the simulator; cross-entropy; SOAP."""

    network_class = MoireClassifier
    learning_rate = 0.002

    def __init__(self, directories: Sequence[Path], device: torch.device, weights: Path | None) -> None:
        super().__init__(directories, device, weights)
        self._get_cached_example = lru_cache(_CACHED_PAGE_COUNT)(self.generate_example)

    def compute_loss(self, network: MoireClassifier, rng: np.random.Generator) -> Tensor:
        examples = [self._get_cached_example(int(seed)) for seed in rng.integers(_CACHED_PAGE_COUNT, size=16)]
        patches, beat_deviations = zip(*examples, strict=True)
        batch = torch.stack(patches).to(self.device)[:, rng.permutation(3)].rot90(int(rng.integers(4)), (2, 3)) / 255
        if rng.random() < 0.5:
            batch = batch.flip(3)
        # Labels are soft near the threshold, so the network learns a beat's strength as well as its class.
        relative_deviations = torch.tensor(beat_deviations, device=self.device) / STRONG_MOIRE_DEVIATION
        labels = (4 * (relative_deviations + 1e-6).log()).sigmoid()
        return functional.binary_cross_entropy_with_logits(network(batch), labels)

    def generate_example(self, seed: int) -> tuple[Tensor, float]:
        """Return a square uint8 RGB patch for the classifier, and the standard deviation of its beats."""
        rng = np.random.default_rng([seed, 1])
        # The classifier also runs on upscaled images, where beats are as strong but twice as long.
        scale = 2 if rng.random() < 0.5 else 1
        if rng.random() < 0.25:
            scan = self.draw_coarse_scan(rng, scale)
            beat_deviation = 0.0
        else:
            scan, beat_deviation = self._draw_fine_scan(rng, scale)
        scan = scanner.add_noise(scan, rng, rng.uniform(0, 0.008))
        if rng.random() < 0.25:
            scan = scanner.compress_scan(scan, rng)
        patch = functional.interpolate(scan[None], PATCH_SIZE, mode="bicubic")[0]
        return (patch.clamp(0, 1) * 255).round().byte(), beat_deviation

    def draw_coarse_scan(self, rng: np.random.Generator, scale: int) -> Tensor:
        """Return a scan of a screen that is too coarse to beat. It fills a patch once it is upscaled by `scale`."""
        period = draw_log_uniform(rng, _MAX_BEATING_PERIOD, _MAX_PERIOD) / scale
        screens = draw_screens(rng, period)
        press, inks = self._draw_press_and_inks(rng, PATCH_SIZE // scale, screens, PRINT_PROFILES["coarse"])
        page = press.print_screened(inks)
        return scanner.blur_scans(page, PAGE_OVERSAMPLING * draw_log_uniform(rng, 0.2, period / 7), PAGE_OVERSAMPLING)

    def _draw_press_and_inks(
        self, rng: np.random.Generator, size: int, screens: list[HalftoneScreen], profile: PrintProfile
    ) -> tuple[Press, Pixels]:
        """Return a press and its inks. Some are blended with a flat tint of all four, where beats are most visible."""
        press, inks = self.prints.draw_press_and_inks(rng, size, screens, profile)
        if rng.random() < 0.4:
            tint = rng.uniform(0, 0.7, (4, 1, 1)).astype(np.float32)
            inks = tint + max(0, rng.uniform(-0.5, 0.5)) * (inks - tint)
        return press, inks

    def _draw_fine_scan(self, rng: np.random.Generator, scale: int) -> tuple[Tensor, float]:
        """Return a scan and the standard deviation of its beats: its low-pass difference from continuous tone."""
        cause = rng.choice(["none", "pixels", "angles"], p=(0.28, 0.34, 0.38))
        period = draw_log_uniform(rng, 1.5, _MAX_BEATING_PERIOD / scale)
        lens_sigma = rng.uniform(0.1, 0.6)
        if cause == "pixels":
            period = rng.uniform(0.86, 1.2)
            lens_sigma = rng.uniform(0.03, 0.3)
        screens = draw_screens(rng, period)
        if cause == "angles":
            screens = _align_screens(screens, screens[3].angle, 0.7, rng)
        if cause == "pixels" and rng.random() < 0.7:
            screens = _align_screens(screens, 0, 0.6, rng)
        press, inks = self._draw_press_and_inks(rng, PATCH_SIZE // scale, screens, _CLEAN_PROFILE)
        pages = torch.stack([press.print_screened(inks), press.print_continuous(inks)])
        blurred_pages = scanner.blur_scans(pages, PAGE_OVERSAMPLING * lens_sigma)
        scan, continuous_scan = blurred_pages[..., 1::PAGE_OVERSAMPLING, 1::PAGE_OVERSAMPLING]
        beats = scanner.blur_scans(scan - continuous_scan, max(_MIN_BEAT_SIGMA / scale, 0.75 * period))
        margin = scan.shape[-1] // 8
        return scan, float(beats[:, margin:-margin, margin:-margin].std((1, 2)).max())


def _align_screens(
    screens: list[HalftoneScreen], angle: float, probability: float, rng: np.random.Generator
) -> list[HalftoneScreen]:
    """Rotate each of `screens`, with `probability`, to within 9 degrees of `angle`."""
    return [
        replace(screen, angle=angle + rng.uniform(-9, 9)) if rng.random() < probability else screen
        for screen in screens
    ]
