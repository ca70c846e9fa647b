"""Simulated binary printing plates: screened photographs, and solid line art over screentone."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch.nn import functional

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import Window
from acutance.core.halftone.screen import HalftoneScreen, apply_screens
from acutance.training.artwork import PrintArtwork, draw_comic, draw_line_art, draw_tint_inks
from acutance.training.distributions import draw_log_uniform
from acutance.training.press import draw_screens

# Samples of line art for each pixel of the plates.
_OVERSAMPLING = 4


class PlatePair(NamedTuple):
    """The tone network's (8, size, size) input, and its (4, 2 size, 2 size) target tones."""

    inputs: Pixels
    tones: Pixels


def draw_plate_pair(artwork: PrintArtwork, rng: np.random.Generator, size: int) -> PlatePair:
    """Return binary plates of `size` pixels, from `artwork` or from generated line art, with their 2x tones."""
    screens = draw_screens(rng, draw_log_uniform(rng, 3.3, 10 if rng.random() < 0.9 else 16))
    if rng.random() < 0.45:
        return _draw_line_art_pair(rng, size, screens)
    tones = draw_comic(rng, size, 2) if rng.random() < 0.06 else artwork.draw_photograph(rng, 2 * size)
    if rng.random() < 0.1:
        tones = np.concatenate([0 * tones[:3], np.maximum(tones[3:], tones[rng.integers(3)])])
    # Presses and RIPs have a nonlinear tone response, most often that of the uncorrected Euclidean spot function.
    nonlinearity = rng.choice([0, 0.06]) if rng.random() < 0.7 else rng.uniform(-0.03, 0.07)
    target_tones, source_tones = (
        (planes - nonlinearity * np.sin(2 * np.pi * planes)).astype(np.float32)
        for planes in (tones, _downsample_planes(tones, 2))
    )
    is_error_diffused = rng.random() < 0.08
    ink_screens = [
        None if is_error_diffused or not ink.any() else screen
        for ink, screen in zip(source_tones, screens, strict=True)
    ]
    return PlatePair(_append_thresholds(apply_screens(source_tones, ink_screens), ink_screens), target_tones)


def _draw_line_art_pair(rng: np.random.Generator, size: int, screens: list[HalftoneScreen]) -> PlatePair:
    """Return binary line art, as in manga or from a RIP, over tints that have `screens`."""
    tint_indices, line_coverage = draw_line_art(rng, size, _OVERSAMPLING, rng.uniform(0.7, 1.5), has_hairlines=True)
    if rng.random() < 0.8:
        tints = np.zeros((4, *tint_indices.shape), np.float32)
        tone_table = rng.triangular(0.04, 0.2, 0.75, 256)
        tints[3] = np.where(rng.random(256) < 0.8, tone_table, 0)[tint_indices]
    else:
        tints = draw_tint_inks(rng, tint_indices)
    # Screentone that does not match the plate's screen is treated as line art, so its dots are upscaled.
    is_screen_unknown = rng.random() < 0.18
    if rng.random() < (0.6 if is_screen_unknown else 0.12):
        period = _OVERSAMPLING * draw_log_uniform(rng, 3.5, 12)
        screentone = replace(screens[0], period=period, angle=rng.uniform(0, 90))
        has_screentone = (tint_indices % 3 == 1) | is_screen_unknown
        line_coverage = np.maximum(
            line_coverage, np.where(has_screentone, apply_screens(tints[3:], [screentone])[0], 0)
        )
        tints[:, has_screentone] = 0
    if is_screen_unknown:
        tints = np.floor(tints)
    ink_screens = [
        screen if ((ink > 0) & (ink < 1)).any() else None for ink, screen in zip(tints, screens, strict=True)
    ]
    # The part of a page that has the screentone may lie outside this crop.
    ink_screens[3] = None if is_screen_unknown else screens[3]
    plates = apply_screens(_downsample_planes(tints, _OVERSAMPLING), ink_screens)
    target_tones = _downsample_planes(tints, _OVERSAMPLING // 2)
    line_threshold = rng.uniform(0.35, 0.55)
    for black, factor in (plates[3], _OVERSAMPLING), (target_tones[3], _OVERSAMPLING // 2):
        black[_downsample_planes(line_coverage[None], factor)[0] > line_threshold] = 1
    return PlatePair(_append_thresholds(plates, ink_screens), target_tones)


def _downsample_planes(planes: Pixels, factor: int) -> Pixels:
    return functional.avg_pool2d(torch.from_numpy(planes), factor).numpy()


def _append_thresholds(plates: Pixels, screens: list[HalftoneScreen | None]) -> Pixels:
    """Return (4, n, n) `plates` followed by the thresholds of their `screens`, which are -1 where there is none."""
    window = Window(0, 0, plates.shape[2], plates.shape[1])
    thresholds = [screen.render_thresholds(window) if screen else np.full_like(plates[0], -1) for screen in screens]
    return np.concatenate([plates, thresholds])
