"""Images whose edges wrap: lat-long maps and tiling textures.

Such an image is padded from its opposite edge before any filter runs, and trimmed afterwards.
"""

from dataclasses import replace
from fractions import Fraction
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.window import Placement, Window
from acutance.core.plate.model import Part, Plate

# `auto` follows the file's tags.
EdgeMode = Literal["auto", "wrap", "clamp"]

# In plate pixels. Anything further away changes a pixel by well under one 8-bit code value.
_PADDING = 64


def get_wrapped_axes(part: Part, edges: EdgeMode) -> tuple[bool, bool]:
    """Return whether `part` wraps in x and in y. It cannot unless its data window equals its display window."""
    if edges == "clamp" or part.data_window != part.display_window:
        return False, False
    if _is_lat_long(part):
        return True, False
    if edges == "wrap":
        return True, True
    modes = part.header.get_string_attribute("wrapmodes").split(",")
    return modes[0].strip().startswith("periodic"), modes[-1].strip().startswith("periodic")


def has_samples_on_border(part: Part) -> bool:
    """Return whether `part` has OpenEXR's lat-long layout, in which the last column repeats the first."""
    is_flagged = bool(part.header.get_int_attribute("oiio:sampleborder"))
    return is_flagged and _is_lat_long(part) and min(part.data_window.width, part.data_window.height) > 1


def _is_lat_long(part: Part) -> bool:
    return part.header.get_string_attribute("textureformat") == "LatLong Environment"


def pad_wrapped_edges(plate: Plate, edges: EdgeMode) -> Plate:
    """Return `plate` with overscan copied from the opposite edge, on each axis on which a part wraps."""
    return replace(plate, parts=tuple(_pad_part(part, edges) for part in plate.parts))


def _pad_part(part: Part, edges: EdgeMode) -> Part:
    padding_x, padding_y = (_PADDING if wraps else 0 for wraps in get_wrapped_axes(part, edges))
    if not (padding_x or padding_y):
        return part
    x, y, width, height = part.data_window
    rows = np.arange(-padding_y, height + padding_y) % height
    columns = np.arange(-padding_x, width + padding_x)
    period_x = width - 1 if has_samples_on_border(part) else width
    columns = np.where((columns >= 0) & (columns < width), columns, columns % period_x)

    def pad_plane(plane: NDArray[Any]) -> NDArray[Any]:
        return plane.take(rows, 0).take(columns, 1)

    return part.map_planes(pad_plane, Window(x - padding_x, y - padding_y, len(columns), len(rows)))


class BorderAlignment(Placement):
    """Realigns a lat-long map that was stretched edge to edge onto `target`, so its outer samples lie on the border.

    `source` is its window before that stretch. The size does not change.
    """

    @property
    def scales(self) -> tuple[Fraction, Fraction]:
        return Fraction(1), Fraction(1)

    def map_window(self, window: Window) -> Window:
        return window.intersect(self.target)

    def compute_positions(self, source: Window, target: Window) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        def compute_axis_positions(start: int, count: int, size: int, original_size: int) -> NDArray[np.float64]:
            # The offset of the original's outer pixel centres from those of the stretched image.
            inset = (size / original_size - 1) / 2
            return inset + np.arange(start, start + count) * (size - 1 - 2 * inset) / max(size - 1, 1)

        rows = compute_axis_positions(target.y - self.target.y, target.height, self.target.height, self.source.height)
        columns = compute_axis_positions(target.x - self.target.x, target.width, self.target.width, self.source.width)
        return rows + self.target.y - source.y, columns + self.target.x - source.x


def close_seam(part: Part, original: Part) -> Part:
    """Return the lat-long `part` with its last column set to its first, in each channel where `original` has that."""
    channels = dict(part.channels)
    for name, original_plane in original.channels.items():
        if np.array_equal(original_plane[:][:, 0], original_plane[:][:, -1]):
            plane = part.channels[name][:].copy()
            plane[:, -1] = plane[:, 0]
            channels[name] = plane
    return replace(part, channels=channels)
