"""The methods that upscale a page by 2. Each measures the full page once, and then upscales any band of it.

A page is (channels, h, w) transmittance: the fraction of light that each channel or ink passes, from 0 to 1.
"""

from typing import Protocol

import numpy as np
from torch import Tensor

from acutance.core.arrays.array_types import Pixels
from acutance.core.compiled.resample import resample
from acutance.core.halftone import descreen, preprint
from acutance.core.halftone.bands import ROW_ALIGNMENT, Band
from acutance.core.halftone.detect import find_screen
from acutance.core.halftone.measure import compute_confidence
from acutance.core.halftone.networks import ScanNetwork, ToneRecoverer
from acutance.core.halftone.postprint import upscale_scan
from acutance.core.halftone.screen import apply_screens


class PageUpscaler(Protocol):
    # The number of rows beyond a band that affect its result.
    margin: int

    def upscale_band(self, band: Pixels, top: int) -> Pixels:
        """Return `band`, which starts at row `top` of the page, at twice the size."""


class ScanUpscaler:
    """Upscales a scan with a network, conditioned on any `measurements`. Uncertain ones fade the result to Lanczos."""

    margin = ROW_ALIGNMENT

    def __init__(self, network: ScanNetwork, measurements: Tensor | None = None) -> None:
        self._network = network
        self._measurements = measurements

    def upscale_band(self, band: Pixels, top: int) -> Pixels:
        result = upscale_scan(self._network, band, self._measurements)
        if self._measurements is None or not self._network.uses_measurements:
            return result
        if (confidence := compute_confidence(self._measurements)) < 1:
            rows, columns = (np.arange(size) / 2 - 0.25 for size in result.shape[1:])
            for upscaled, plane in zip(result, band, strict=True):
                baseline = resample(plane, rows, columns, "lanczos").clip(plane.min(initial=0), plane.max(initial=1))
                upscaled += (1 - confidence) * (baseline - upscaled)
        return result


class BinaryPlateUpscaler:
    """Recovers the tones of binary plates, and screens them again at any size with the same `screens`."""

    margin = ROW_ALIGNMENT

    def __init__(self, network: ToneRecoverer, page: Pixels) -> None:
        self._network = network
        # One ink that was saved as RGB must remain one ink.
        is_grey = len(page) == 3 and all(np.array_equal(page[0], plane) for plane in page[1:])
        self._ink_count = 1 if is_grey else len(page)
        self.screens = [find_screen(plane < 0.5) for plane in page[: self._ink_count]]

    def upscale_band(self, band: Pixels, top: int) -> Pixels:
        """Return the continuous tone of `band`, which starts at row `top` of the page, at twice the size."""
        tone = self._recover_tone(band, top)
        for ink in tone:
            np.rint(ink, out=ink, where=preprint.find_line_edges(ink))
        return _convert_to_transmittance(tone, len(band))

    def rescreen_band(self, plates: Pixels, band: Band) -> Pixels:
        """Return binary plates over the target window of `band`, from the `plates` of its network window."""
        tone = band.crop_for_resize(self._recover_tone(plates, band.network_window.y - band.page.y), 2)
        target = band.target_window
        inks = np.empty((len(tone), target.height, target.width), np.float32)
        for ink, ink_tone in zip(inks, tone, strict=True):
            # A filter with negative lobes would put stray dots on the paper beside a solid.
            ink[:] = band.resample_to_target(ink_tone, "triangle")
            # Below the plate's size, thresholding would erase hairlines.
            if min(band.placement.scales) >= 1:
                is_edge = (
                    band.resample_to_target(preprint.find_line_edges(ink_tone).astype(np.float32), "triangle") > 0.5
                )
                np.rint(ink, out=ink, where=is_edge)
        apply_screens(inks, self.screens, top=target.y - band.placement.map_window(band.page).y, out=inks)
        return _convert_to_transmittance(inks, len(plates))

    def _recover_tone(self, plates: Pixels, top: int) -> Pixels:
        screens = [screen and screen.move_origin(0, top) for screen in self.screens]
        return preprint.recover_tone(self._network, plates[: self._ink_count] < 0.5, screens)


def _convert_to_transmittance(inks: Pixels, channel_count: int) -> Pixels:
    """Invert the (inks, h, w) `inks` in place, and return them with one ink repeated to `channel_count` planes."""
    np.subtract(1, inks, out=inks)
    return inks if len(inks) == channel_count else inks.repeat(channel_count, 0)


class DescreeningUpscaler:
    """Removes the residual screen from another upscaler's continuous-tone result, and restores the page's tone."""

    margin = 2 * ROW_ALIGNMENT

    def __init__(self, upscaler: PageUpscaler) -> None:
        self._upscaler = upscaler

    def upscale_band(self, band: Pixels, top: int) -> Pixels:
        return descreen.match_tone(descreen.notch_screen_peaks(self._upscaler.upscale_band(band, top), band), band)
