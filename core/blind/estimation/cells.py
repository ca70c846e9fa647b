"""A frame's grid of estimator cells, and their evidence."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from acutance.core.arrays.tiles import split_into_tiles
from acutance.core.arrays.window import Window
from acutance.core.blind.estimation.samples import FrameSample
from acutance.core.blind.networks.estimator import CELL_SIZE, CELL_WINDOW_SIZE, Estimator
from acutance.core.compiled.neighbourhood import compute_local_mean

# In cells: the size of the blocks in which evidence is computed, and the margin that a block needs.
_BLOCK_SIZE = 32
_BLOCK_MARGIN = 2


@dataclass(frozen=True)
class CellGrid:
    """A frame divided into the estimator's cells.

    `lumas` are the (1, 2, h, w) usable part of the sample's, which covers `area` of the full frame. `weights` are
    (regions, rows, columns): the square of each region's minimum weight in each cell. `contrast` is (rows, columns):
    each cell's standard deviation at mid frequencies, where white noise has under a third of its full deviation.
    """

    sample: FrameSample
    lumas: Tensor
    area: Window
    weights: Tensor
    contrast: Tensor

    @classmethod
    def from_sample(cls, sample: FrameSample, device: torch.device) -> CellGrid | None:
        """Return the cells of `sample` on `device`, or None if its usable area is smaller than one cell."""
        top, height = _find_usable_span(sample.usable.any(1))
        left, width = _find_usable_span(sample.usable.any(0))
        if min(height, width) < CELL_WINDOW_SIZE:
            return None
        area = Window(left, top, width, height)
        lumas = sample.lumas[None, :, *area.to_slices()].to(device)

        def compute_cell_weights(weight: np.ndarray) -> Tensor:
            usable_weight = torch.from_numpy((weight * sample.usable)[area.to_slices()]).float()[None]
            negated_minimum = functional.max_pool2d(functional.max_pool2d(-usable_weight, CELL_SIZE), 2, 1)
            return negated_minimum[0].square().to(device)

        weights = torch.stack([compute_cell_weights(weight) for weight in sample.weights or [np.ones((), np.float32)]])
        band_power = (compute_local_mean(lumas[:, :1], 1) - compute_local_mean(lumas[:, :1], 3)).square()
        contrast = functional.avg_pool2d(functional.avg_pool2d(band_power, CELL_SIZE), 2, 1)[0, 0].sqrt()
        return cls(sample, lumas, area, weights, contrast)

    def split_into_blocks(self) -> list[Window]:
        """Return windows, in cells, that cover the grid."""
        return split_into_tiles(Window.from_shape(self.contrast.shape), _BLOCK_SIZE)

    def crop_lumas(self, cells: Window) -> Tensor:
        """Return the (1, 2, h, w) part of `lumas` that the window `cells`, in cells, covers."""
        return self.lumas[
            ...,
            cells.y * CELL_SIZE : (cells.bottom + 1) * CELL_SIZE,
            cells.x * CELL_SIZE : (cells.right + 1) * CELL_SIZE,
        ]

    def compute_block_evidence(self, estimator: Estimator, block: Window) -> Tensor:
        """Return the (rows, columns, EVIDENCE_SIZE) evidence of the cells in `block`."""
        context = block.expand(_BLOCK_MARGIN).intersect(Window.from_shape(self.contrast.shape))
        return estimator.compute_evidence(self.crop_lumas(context))[0][block.to_slices(context)]


def _find_usable_span(is_usable: np.ndarray) -> tuple[int, int]:
    """Return the start and length of the span of a 1D mask, with the length rounded down to a multiple of CELL_SIZE."""
    indices = np.flatnonzero(is_usable)
    if not indices.size:
        return 0, 0
    return int(indices[0]), int(indices[-1] + 1 - indices[0]) // CELL_SIZE * CELL_SIZE
