"""Selection of the crops in which an upscale's gains and artefacts are most visible."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import Window

DETAIL = "fine detail"
EDGES = "strong edges"
SMOOTH = "smooth area"
# In pixels. Crops start on this grid, which is also a codec's.
GRID_SIZE = 16
# A block outside this range of display-encoded levels, such as a letterbox bar, shows no grain.
_VISIBLE_LEVELS = 0.1, 0.92
# Any greater Laplacian counts as this much detail, so that texture outranks a few hard edges, such as a caption's.
_MAX_DETAIL = 0.15


def select_crops(luma: Pixels, width: int, height: int) -> dict[str, Window]:
    """Return up to three disjoint crops of the display-encoded (h, w) `luma`, by what each one shows.

    They have `width` by `height` pixels, which are multiples of GRID_SIZE, unless `luma` is smaller. The first is
    DETAIL, where softness and flicker show. EDGES shows halos, and SMOOTH shows grain and banding.
    """
    frame = Window.from_shape(luma.shape)
    if min(luma.shape) < GRID_SIZE:
        return {DETAIL: Window(0, 0, width, height).intersect(frame)}
    gradient_y, gradient_x = np.gradient(luma)
    levels = _average_blocks(luma)
    shape = min(height // GRID_SIZE, levels.shape[0]), min(width // GRID_SIZE, levels.shape[1])
    is_visible = (levels > _VISIBLE_LEVELS[0]) & (levels < _VISIBLE_LEVELS[1])
    # Unlike the gradient, the Laplacian is small on a defocused highlight.
    padded = np.pad(luma, 1, "edge")
    laplacian = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:] - 4 * luma
    detail = _average_blocks(np.minimum(np.abs(laplacian), _MAX_DETAIL))
    block_scores = {
        DETAIL: detail,
        EDGES: _average_blocks(np.square(gradient_x**2 + gradient_y**2)),
        SMOOTH: -np.where(is_visible, detail, _MAX_DETAIL),
    }
    crops = {}
    is_used = np.zeros(levels.shape, bool)
    for name, scores in block_scores.items():
        is_overlapping = sliding_window_view(is_used, shape).any((2, 3))
        if is_overlapping.all():
            break
        crop_scores = np.where(is_overlapping, -np.inf, sliding_window_view(scores, shape).mean((2, 3)))
        row, column = map(int, np.unravel_index(crop_scores.argmax(), crop_scores.shape))
        is_used[row : row + shape[0], column : column + shape[1]] = True
        crops[name] = Window(column * GRID_SIZE, row * GRID_SIZE, width, height).intersect(frame)
    return crops


def _average_blocks(plane: Pixels) -> Pixels:
    """Return the mean of each complete block of GRID_SIZE pixels square in `plane`."""
    row_count, column_count = (size // GRID_SIZE for size in plane.shape)
    blocks = plane[: row_count * GRID_SIZE, : column_count * GRID_SIZE]
    return np.asarray(blocks.reshape(row_count, GRID_SIZE, column_count, GRID_SIZE).mean((1, 3)), np.float32)
