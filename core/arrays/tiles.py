"""Dividing an image into tiles, or into bands of rows."""

from itertools import pairwise, product

import numpy as np

from acutance.core.arrays.window import Window


def split_into_tiles(area: Window, size: int, *, even_count: bool = False) -> list[Window]:
    """Divide `area` into near-equal tiles of at most `size` pixels square, row by row.

    `even_count` makes their number even, unless that would leave them small, so that two threads finish together.
    """
    if area.is_empty:
        return []
    lengths = np.array([area.height, area.width])
    counts = -(-lengths // size)
    if even_count and counts.prod() % 2 and (lengths / counts).max() > size / 3:
        counts[(lengths / counts).argmax()] += 1
    y_edges = (area.y + np.linspace(0, area.height, counts[0] + 1).astype(int)).tolist()
    x_edges = (area.x + np.linspace(0, area.width, counts[1] + 1).astype(int)).tolist()
    spans = product(pairwise(y_edges), pairwise(x_edges))
    return [Window.from_edges(left, top, right, bottom) for (top, bottom), (left, right) in spans]


def split_into_bands(height: int, band_height: int) -> list[slice]:
    """Divide `height` rows into bands of `band_height`. The last may be shorter."""
    return [slice(top, min(top + band_height, height)) for top in range(0, height, band_height)]
