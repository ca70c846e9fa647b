"""A simulated press, from clean offset to worn letterpress on pulp."""

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.halftone.screen import SHAPES, STANDARD_ANGLES, HalftoneScreen

# Samples of the page for each pixel of the scan.
PAGE_OVERSAMPLING = 3
# The RGB transmittances of cyan, magenta, yellow and black.
_INK_TRANSMITTANCES = np.array([[0.06, 0.64, 0.88], [0.89, 0.12, 0.52], [0.99, 0.91, 0.12], [0.13, 0.12, 0.13]])
# In pixels: the period at which a paper fibre is about one pixel wide. Defects are larger in a closer scan.
_REFERENCE_PERIOD = 5


def draw_screens(rng: np.random.Generator, period: float) -> list[HalftoneScreen]:
    """Return four screens with `period`, usually at the standard angles."""
    angles = np.array(STANDARD_ANGLES)
    if rng.random() < 0.22:
        angles = rng.permutation(angles) + (rng.uniform(0, 90) if rng.random() < 0.4 else rng.normal(0, 1))
    shape = SHAPES[rng.choice(4, p=(0.72, 0.16, 0.06, 0.06))]
    angles += 90 * rng.integers(2, size=4)
    return [HalftoneScreen(period, float(angle), (rng.random(), rng.random()), shape) for angle in angles]


class Press:
    """A random press, inks and sheet of paper, for one page of `size` samples at PAGE_OVERSAMPLING.

    The periods of `screens` are in pixels of the scan. `wear` runs from 0, for crisp dots on smooth paper, to 1, for
    ragged dots, uneven solids and misregistration on pulp.
    """

    def __init__(self, rng: np.random.Generator, size: int, screens: list[HalftoneScreen], wear: float) -> None:
        self._rng = rng
        self._size = size
        self._screens = screens
        self._wear = wear
        # In samples: the size of the smallest defects.
        zoom = max(1, screens[0].period / _REFERENCE_PERIOD) ** rng.random()
        self._fibre_size = PAGE_OVERSAMPLING * zoom * rng.uniform(0.7, 1.3)
        dot_gain = rng.uniform(-0.1, 0.6)
        self._dot_gain = dot_gain if rng.random() < 0.4 else 0.0
        offsets = np.rint(rng.uniform(-1, 1, (4, 2)) * self._fibre_size * (1 + 2 * wear)).astype(int)
        self._registration_offsets = offsets if rng.random() < 0.85 else np.zeros_like(offsets)
        fading = rng.uniform(0, 0.18) * wear
        transmittances = (_INK_TRANSMITTANCES + rng.normal(0, 0.04 + 0.04 * wear, (4, 3))).clip(0.02, 1)
        self._absorptances = torch.tensor((1 - transmittances) * (1 - fading), dtype=torch.float32)[..., None, None]
        yellowing = rng.uniform(0, 0.2 + 0.25 * wear) * np.array([0, rng.uniform(0.15, 0.5), 1])
        self._paper_colour = torch.tensor(rng.uniform(0.8, 1) * (1 - yellowing), dtype=torch.float32)[:, None, None]
        self._ink_transfer: Tensor | float = 1.0
        # The fraction of an ink's absorption that scattering inside the paper spreads beyond its edge.
        scatter_fraction = rng.uniform(0, 0.4)
        self._scatter_fraction = scatter_fraction if wear else 0.0
        if wear:
            paper_texture = 1 + self._draw_mottle(1, 1, 0.07) + self._draw_mottle(1, rng.uniform(2, 8), 0.04)
            self._paper_colour = self._paper_colour * paper_texture
            self._ink_transfer = 1 - (self._draw_mottle(4, 1.3, 0.25) + self._draw_mottle(4, 4, 0.12)).abs()

    def print_screened(self, inks: Pixels) -> Tensor:
        """Return the (3, size, size) colour of a page that is printed with (4, size, size) `inks` as dots."""
        return self._render_page(self._screen_inks(inks))

    def print_continuous(self, inks: Pixels) -> Tensor:
        """Return the (3, size, size) colour of a page that is printed with (4, size, size) `inks` unscreened."""
        return self._render_page(self._apply_dot_gain(inks))

    def _apply_dot_gain(self, inks: Pixels) -> Tensor:
        tones = torch.from_numpy(inks)
        return tones + self._dot_gain * tones * (1 - tones)

    def _screen_inks(self, inks: Pixels) -> Tensor:
        """Return each ink's coverage, from 0 to 1, after screening."""
        grid = np.arange(self._size, dtype=np.float32) / PAGE_OVERSAMPLING
        thresholds = torch.from_numpy(
            np.stack([screen.compute_thresholds(grid, grid[:, None]) for screen in self._screens])
        )
        tones = self._apply_dot_gain(inks)
        if not self._wear:
            return (tones > thresholds).float()
        # Dots vary in size, and ink wicks along the fibres, which rounds corners and roughens edges.
        half_period = self._screens[0].period * PAGE_OVERSAMPLING / self._fibre_size / 2
        noisy_thresholds = thresholds + self._draw_mottle(4, half_period, 0.1)
        dots = (tones > noisy_thresholds.clamp(0.002, 0.998)).float()
        blurred_dots = _blur_planes(dots, self._fibre_size * self._rng.uniform(0.15, 0.4))
        return ((blurred_dots - 0.5 + self._draw_mottle(4, 1, 0.25)) * self._rng.uniform(1.5, 4) + 0.5).clamp(0, 1)

    def _render_page(self, coverage: Tensor) -> Tensor:
        transmittance = torch.ones(3, self._size, self._size)
        layers = zip(coverage * self._ink_transfer, self._absorptances, self._registration_offsets, strict=True)
        for ink, absorptance, offset in layers:
            transmittance.addcmul_(transmittance * ink.roll(offset.tolist(), (0, 1)), absorptance, value=-1)
        if self._scatter_fraction:
            scattered = _blur_planes(transmittance, self._fibre_size)
            transmittance *= 1 + self._scatter_fraction * (scattered - transmittance)
        return transmittance * self._paper_colour

    def _draw_mottle(self, plane_count: int, cell_size: float, max_deviation: float) -> Tensor:
        """Return (plane_count, size, size) value noise that scales with the wear. `cell_size` is in fibres."""
        cell_count = max(2, round(self._size / (cell_size * self._fibre_size)))
        noise = self._rng.standard_normal((1, plane_count, cell_count, cell_count), np.float32)
        scaled = torch.from_numpy(noise) * (max_deviation * self._wear * self._rng.uniform(0.2, 1))
        return functional.interpolate(scaled, (self._size, self._size), mode="bilinear")[0]


def _blur_planes(planes: Tensor, sigma: float) -> Tensor:
    return torch.from_numpy(np.stack([cv2.GaussianBlur(plane, (0, 0), sigma) for plane in planes.numpy()]))
