"""Simulated scans of every type of print, and real ones, each at two resolutions."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from acutance.core.arrays.array_types import Pixels
from acutance.core.halftone.measure import PATCH_SIZE, compute_true_measurements
from acutance.core.halftone.screen import HalftoneScreen
from acutance.training import scanner
from acutance.training.artwork import PrintArtwork, draw_comic
from acutance.training.distributions import draw_log_uniform
from acutance.training.image_library import ImageLibrary
from acutance.training.press import PAGE_OVERSAMPLING, Press, draw_screens

# In pixels of the full-size scan.
_PAGE_SIZE = 2 * PATCH_SIZE
# Simulating a page takes far longer than training on it, so each is cached and only rescanned: 0.5 GiB in all.
_CACHED_PAGE_COUNT = 10_000
# A data directory with this name holds real scans of print, which are used as they are, and not as artwork to print.
_SCAN_DIRECTORY_NAME = "scans"
# Downsampling a real scan also averages away its JPEG artefacts.
_SCAN_SCALES = (1, 0.75)


@dataclass(frozen=True, kw_only=True)
class PrintProfile:
    """A type of print and how it is typically scanned. Each fraction is of its pages.

    `probability` is that of drawing this type. `period_range` is its screen's, in pixels of the full-size scan. A
    degraded page gains noise or JPEG artefacts after it is downsampled.
    """

    probability: float
    period_range: tuple[float, float]
    line_art_fraction: float
    worn_fraction: float
    soft_fraction: float
    retouched_fraction: float
    box_filtered_fraction: float
    degraded_fraction: float


ProfileName = Literal["offset", "comic", "coarse", "unscreened"]
# Fine, clean screens are the most frequent, since removing their aliasing takes by far the longest to learn.
PRINT_PROFILES: dict[ProfileName, PrintProfile] = {
    "offset": PrintProfile(
        probability=0.54,
        period_range=(2.6, 7.5),
        line_art_fraction=0,
        worn_fraction=0.15,
        soft_fraction=0.03,
        retouched_fraction=0.05,
        box_filtered_fraction=0.88,
        degraded_fraction=0.1,
    ),
    "comic": PrintProfile(
        probability=0.2,
        period_range=(1.7, 8),
        line_art_fraction=0.8,
        worn_fraction=0.85,
        soft_fraction=0.3,
        retouched_fraction=0.75,
        box_filtered_fraction=0.22,
        degraded_fraction=0.3,
    ),
    "coarse": PrintProfile(
        probability=0.16,
        period_range=(7, 36),
        line_art_fraction=0.3,
        worn_fraction=0.5,
        soft_fraction=0.8,
        retouched_fraction=0.25,
        box_filtered_fraction=0.2,
        degraded_fraction=0.3,
    ),
    # Real images have texture that no simulator gives. Their period is unobservable, which trains the uncertainty.
    "unscreened": PrintProfile(
        probability=0.1,
        period_range=(1.7, 36),
        line_art_fraction=0,
        worn_fraction=0,
        soft_fraction=0.2,
        retouched_fraction=0.3,
        box_filtered_fraction=0.2,
        degraded_fraction=0.3,
    ),
}
# Its `probability` applies only if there are real scans, and the other profiles then share the rest.
_REAL_SCAN_PROFILE = PrintProfile(
    probability=0.45,
    period_range=(math.nan, math.nan),
    line_art_fraction=0,
    worn_fraction=0.4,
    soft_fraction=0.15,
    retouched_fraction=0.1,
    box_filtered_fraction=0.3,
    degraded_fraction=0.15,
)


class PrintedPage(NamedTuple):
    """A (3, _PAGE_SIZE, _PAGE_SIZE) uint8 scan. `period` and `blur_sigma` are in its pixels, or NaN if it is real."""

    pixels: Tensor
    profile: PrintProfile
    period: float
    blur_sigma: float


class ScanPair(NamedTuple):
    """A square RGB scan at half and at full size, and the ground truth for the scan estimator, NaN if unknown."""

    half_size: Tensor
    full_size: Tensor
    measurements: Tensor


class PrintLibrary:
    """Simulated prints of the photographs under `directories`, and of generated comics, and any real scans there."""

    def __init__(self, directories: Sequence[Path]) -> None:
        scan_directories = [directory for directory in directories if directory.name == _SCAN_DIRECTORY_NAME]
        photograph_directories = [directory for directory in directories if directory not in scan_directories]
        self.artwork = PrintArtwork(photograph_directories or directories, _PAGE_SIZE)
        self._real_scans = (
            ImageLibrary(scan_directories, _PAGE_SIZE, is_rgb=True, scales=_SCAN_SCALES) if scan_directories else None
        )
        self._get_cached_page = lru_cache(_CACHED_PAGE_COUNT)(self.generate_page)

    def draw_press_and_inks(
        self, rng: np.random.Generator, size: int, screens: list[HalftoneScreen], profile: PrintProfile
    ) -> tuple[Press, Pixels]:
        """Return a press for a page of `size` pixels, and the inks for it to print."""
        # A close scan magnifies the image as well as its dots.
        zoom = max(1, screens[0].period / 4) ** rng.random() if rng.random() < 0.6 else 1
        if rng.random() < profile.line_art_fraction:
            inks = draw_comic(rng, size, PAGE_OVERSAMPLING, zoom)
        else:
            inks = self.artwork.draw_photograph(rng, size, PAGE_OVERSAMPLING, zoom)
        if rng.random() < 0.06:
            inks = np.concatenate([0 * inks[:3], 1 - (1 - inks[:3].mean(0, keepdims=True)) * (1 - inks[3:])])
        wear = rng.uniform(0.1, 1)
        is_worn = rng.random() < profile.worn_fraction
        return Press(rng, size * PAGE_OVERSAMPLING, screens, wear if is_worn else 0.0), inks

    def generate_page(self, seed: int, profile_name: ProfileName | None = None) -> PrintedPage:
        """Return the page for `seed`. `profile_name` is random by default."""
        rng = np.random.default_rng([seed, 2])
        profile_name = profile_name or _draw_profile_name(rng)
        profile = PRINT_PROFILES[profile_name]
        period = draw_log_uniform(rng, *profile.period_range)
        if profile_name == "unscreened":
            scan = torch.from_numpy(self.artwork.photographs.draw_crop(rng, _PAGE_SIZE)).permute(2, 0, 1)
            blur_sigma = 0.45
        else:
            press, inks = self.draw_press_and_inks(rng, _PAGE_SIZE, draw_screens(rng, period), profile)
            scan, blur_sigma = scanner.sample_pages(press.print_screened(inks), rng)
        return PrintedPage(_quantise_scan(scan), profile, period, blur_sigma)

    def draw_scan_pair(self, rng: np.random.Generator) -> ScanPair:
        """Return a new pair of scans of one of the cached pages, or of a crop of a real scan."""
        if self._real_scans and rng.random() < _REAL_SCAN_PROFILE.probability:
            scan = torch.from_numpy(self._real_scans.draw_crop(rng, _PAGE_SIZE)).permute(2, 0, 1)
            return scan_page(PrintedPage(_quantise_scan(scan), _REAL_SCAN_PROFILE, math.nan, math.nan), rng)
        return scan_page(self._get_cached_page(int(rng.integers(_CACHED_PAGE_COUNT))), rng)


def scan_page(page: PrintedPage, rng: np.random.Generator) -> ScanPair:
    """Scan `page` with a random scanner, at both resolutions."""
    profile = page.profile
    blur_sigma = page.blur_sigma
    scan = page.pixels.rot90(int(rng.integers(4)), (1, 2)) / 255
    if rng.random() < profile.soft_fraction:
        # Real optics are sharp enough to resolve the dots at full size.
        extra_sigma = rng.uniform(0.3, np.clip(np.nan_to_num(page.period) / 5, 0.7, 1.7))
        scan = scanner.blur_scans(scan, extra_sigma)
        blur_sigma = float(np.hypot(blur_sigma, extra_sigma))
    if rng.random() < profile.worn_fraction:
        scan = scanner.fade_scan(scan, rng)
    scan = scanner.add_noise(scan, rng, max(0, rng.uniform(-0.001, 0.01)))
    if rng.random() < profile.retouched_fraction:
        scan = scanner.sharpen_and_adjust_levels(scan, rng)
        if rng.random() < 0.75:
            scan = scanner.compress_scan(scan, rng)
    scan = scan.clamp(0, 1)
    is_box_filtered = rng.random() < profile.box_filtered_fraction
    is_degraded = rng.random() < profile.degraded_fraction
    downsampled = scanner.downsample_scan(scan, rng, is_box_filtered=is_box_filtered, is_degraded=is_degraded)
    measurements = compute_true_measurements(page.period / 2, blur_sigma / 2, downsampled.taps, downsampled.noise)
    return ScanPair(downsampled.scan, scan, measurements)


def _quantise_scan(scan: Tensor) -> Tensor:
    return (scan.clamp(0, 1) * 255).round().byte()


def _draw_profile_name(rng: np.random.Generator) -> ProfileName:
    probabilities = [profile.probability for profile in PRINT_PROFILES.values()]
    return list(PRINT_PROFILES)[rng.choice(len(PRINT_PROFILES), p=probabilities)]
