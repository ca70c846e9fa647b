"""Removing the anti-aliasing that remains after the graph cut: slivers, specks and single-pixel protrusions."""

import numpy as np
from numpy.typing import NDArray

from acutance.core.clipart.labelling import LabelCandidates, Labels, get_neighbour_indices
from acutance.core.compiled.jit import compile_cached

# The allowed increase in a pixel's cost, at the default `simplify`, to merge a region or to remove a protrusion. Larger
# values give a cleaner image with less detail.
_MERGE_ALLOWANCE = 0.5
_PROTRUSION_ALLOWANCE = 0.3
# A region is small if it has fewer pixels than this, and fewer than the image's shorter size over the divisor.
_SMALL_REGION_PIXELS = 24
_SMALL_REGION_DIVISOR = 6


def merge_regions(labels: Labels, candidates: LabelCandidates, simplify: float) -> Labels:
    """Return `labels` with thin or small regions merged into neighbours whose colours cost little more."""
    labels = labels.copy()
    flat_labels = labels.ravel()
    for _ in range(2):
        regions, sizes, pixels = _find_minor_regions(
            labels, min(min(labels.shape) / _SMALL_REGION_DIVISOR, _SMALL_REGION_PIXELS)
        )
        neighbours = get_neighbour_indices(pixels, candidates.shape)
        costs = np.column_stack(
            [candidates.compute_excess_cost(pixels, flat_labels[indices]) for indices in neighbours.T]
        )
        # Merge only into a larger region, or two slivers would exchange labels.
        costs[sizes[regions[neighbours]] <= sizes[regions[pixels], None]] = np.inf
        cost_increase = costs.min(1) - candidates.compute_excess_cost(pixels, flat_labels[pixels])
        is_boundary = np.isfinite(cost_increase)
        total, count = (
            np.bincount(regions[pixels[is_boundary]], weights, len(sizes))
            for weights in (cost_increase[is_boundary], None)
        )
        is_merged = is_boundary & (total < 2 * simplify * _MERGE_ALLOWANCE * count)[regions[pixels]]
        flat_labels[pixels[is_merged]] = flat_labels[neighbours[is_merged, costs[is_merged].argmin(1)]]
    return labels


def smooth_boundaries(labels: Labels, candidates: LabelCandidates, simplify: float) -> Labels:
    """Return `labels` without single pixels that protrude from a boundary, unless they continue as a line."""
    allowance = 2 * simplify * _PROTRUSION_ALLOWANCE
    height, width = labels.shape
    pixels = np.flatnonzero(candidates.margin < allowance)
    rows, columns = np.divmod(pixels, width)
    current_labels = labels.ravel()[pixels]
    offsets = (-1, -1), (-1, 0), (-1, 1), (0, 1), (1, 1), (1, 0), (1, -1), (0, -1)
    ring = np.stack([labels[(rows + y).clip(0, height - 1), (columns + x).clip(0, width - 1)] for y, x in offsets])
    result = labels.copy()
    for base in 1, 3, 5, 7:
        # The pixel has the label of its neighbour at `base`, and the five opposite neighbours share another label.
        outside = ring[[(base + step) % 8 for step in range(2, 7)]]
        is_protrusion = (outside == outside[0]).all(0) & (outside[0] != current_labels) & (ring[base] == current_labels)
        protrusions = pixels[is_protrusion]
        colours = outside[0, is_protrusion]
        is_allowed = (
            candidates.compute_excess_cost(protrusions, colours)
            - candidates.compute_excess_cost(protrusions, current_labels[is_protrusion])
            < allowance
        )
        result.ravel()[protrusions[is_allowed]] = colours[is_allowed]
    return result


@compile_cached()
def _find_minor_regions(labels: Labels, min_size: float) -> tuple[NDArray[np.int32], NDArray[np.int32], Labels]:
    """Return each pixel's 8-connected region, the regions' sizes, and the flat indices of minor regions' pixels.

    A region is minor if it is one pixel wide, or has fewer than `min_size` pixels.
    """
    height, width = labels.shape
    # Union-find over the runs in each row. A run's parent is an earlier run of the same region.
    regions = np.empty(labels.size, np.int32)
    parents = np.empty(labels.size, np.int32)
    run_count = 0
    for y, x in np.ndindex(height, width):
        label = labels[y, x]
        index = y * width + x
        starts_run = x == 0 or label != labels[y, x - 1]
        if starts_run:
            parents[run_count] = run_count
            run_count += 1
        regions[index] = run_count - 1
        for column in range(max(x - 1, 0) if starts_run else x + 1, min(x + 2, width) if y > 0 else 0):
            if labels[y - 1, column] == label and (starts_run or labels[y - 1, x] != label):
                root_a, root_b = regions[(y - 1) * width + column], regions[index]
                while root_a != root_b:
                    root_a, root_b = max(root_a, root_b), min(root_a, root_b)
                    parent = parents[root_a]
                    parents[root_a] = min(parent, root_b)
                    root_a = root_b if parent == root_a else parent
    for run in range(run_count):
        parents[run] = parents[parents[run]]
    sizes = np.zeros(run_count, np.int32)
    is_wide = np.zeros(run_count, np.bool_)
    for y, x in np.ndindex(height, width):
        region = regions[y * width + x] = parents[regions[y * width + x]]
        sizes[region] += 1
        if x > 0 and y > 0 and labels[y, x] == labels[y - 1, x] == labels[y, x - 1] == labels[y - 1, x - 1]:
            is_wide[region] = True
    is_minor = ~is_wide | (sizes < min_size)
    return regions, sizes, np.array([index for index in range(labels.size) if is_minor[regions[index]]], np.int64)
