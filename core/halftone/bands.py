"""Upscaling a page in bands of rows, so that memory does not grow with its height."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.tiles import split_into_bands
from acutance.core.arrays.window import Placement, Window
from acutance.core.compiled.resample import Filter, resample
from acutance.core.system.progress import map_progress_range

# Input pixels in a band, at a scale of up to 2. An HD frame is one band, and A4 at 600 dpi is nine.
_BAND_PIXELS = 2**22
# Band heights and margins are multiples of this, so that descreening's windows and blocks align across bands.
ROW_ALIGNMENT = 64
# In rows of the page or of the result, whichever are larger: the margin that resizing and screening a band need.
_RESIZE_MARGIN = 8


@dataclass(frozen=True)
class Band:
    """Rows of the window `page`, which `placement` maps to the result. Its windows span the page's width.

    The networks process `network_window`. Its part `resize_window` is resized, and gives the result's `target_window`.
    """

    placement: Placement
    page: Window
    network_window: Window
    resize_window: Window

    @property
    def target_window(self) -> Window:
        return self.placement.map_window(self.resize_window)

    def crop_for_resize(self, planes: Pixels, factor: int) -> Pixels:
        """Return `resize_window` of the (channels, h, w) `planes`, which cover `network_window` at `factor` times."""
        return planes[:, *self.resize_window.scale(factor).to_slices(self.network_window.scale(factor))]

    def resample_to_target(self, plane: Pixels, filter_name: Filter) -> Pixels:
        """Return `plane`, which covers `resize_window` at an integer multiple of its size, over `target_window`."""
        factor = plane.shape[1] // self.page.width
        placement = self.placement.scale_source(factor)
        if all(scale == 1 for scale in placement.scales):
            return plane
        positions = placement.compute_positions(self.resize_window.scale(factor), self.target_window)
        return resample(plane, *positions, filter_name)


def split_page(height: int, width: int, area_ratio: float = 4) -> list[slice]:
    """Return the rows of each band of a page of `height` by `width`, whose result has `area_ratio` times its area."""
    band_pixels = int(_BAND_PIXELS * min(1, 4 / area_ratio))
    return split_into_bands(height, max(1, band_pixels // (width * ROW_ALIGNMENT)) * ROW_ALIGNMENT)


def upscale_in_bands(
    upscale_band: Callable[[Band], Pixels], page: Window, placement: Placement, margin: int
) -> Iterator[Pixels]:
    """Yield consecutive (channels, rows, columns) bands of the window to which `placement` maps `page`.

    `upscale_band` returns the planes of a band's `target_window`. `margin` is the number of rows its networks need.
    """
    scale_x, scale_y = map(float, placement.scales)
    resize_margin = math.ceil(_RESIZE_MARGIN / min(scale_y, 1))
    network_margin = max(margin, ROW_ALIGNMENT * math.ceil(resize_margin / ROW_ALIGNMENT))
    next_row = placement.map_window(page).y
    for rows in split_page(page.height, page.width, scale_x * scale_y):
        window = Window(page.x, page.y + rows.start, page.width, rows.stop - rows.start)
        band = Band(placement, page, *(window.expand(size).intersect(page) for size in (network_margin, resize_margin)))
        bottom = placement.map_window(window).bottom
        if bottom > next_row:
            with map_progress_range(rows.start / page.height, rows.stop / page.height):
                upscaled = upscale_band(band)
            yield upscaled[:, next_row - band.target_window.y : bottom - band.target_window.y]
            del upscaled
        next_row = bottom
