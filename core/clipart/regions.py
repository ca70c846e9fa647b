"""Selecting connected regions of one flat colour, by points or by a matte."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, sparse
from scipy.sparse.csgraph import connected_components

from acutance.core.arrays.array_types import Pixels
from acutance.core.clipart.limits import MAX_COLOURS
from acutance.core.clipart.matching import count_colours, find_nearest_colours
from acutance.core.clipart.shapes import Shapes
from acutance.core.clipart.tracing import OUTSIDE
from acutance.core.compiled.jit import compile_cached

Mask = NDArray[np.bool_]
Labels = NDArray[np.int16]

# The curve parameters at which each side of a border is sampled, and the samples' distance from it in pixels.
_SAMPLE_PARAMETERS = np.array([0.2, 0.5, 0.8])
_SAMPLE_DISTANCE = 0.5


def label_colours(image: Pixels) -> Labels:
    """Return (h, w) labels that are equal where the (h, w, 4) `image` is, or `OUTSIDE` past `MAX_COLOURS` colours."""
    labels, distances = find_nearest_colours(image, count_colours(image.reshape(-1, 4))[0][:MAX_COLOURS])
    labels[distances > 0] = OUTSIDE
    return labels


def select_regions(labels: Labels, is_eligible: Mask, points: Sequence[tuple[int, int]], matte: Pixels | None) -> Mask:
    """Return a mask of the connected regions of (h, w) `labels` that `points` or `matte` select, within `is_eligible`.

    `points` are (row, column). Each connected patch of `matte` above 0.5 selects the eligible regions of which it
    covers most or, if there are none, the one that it overlaps most. So both a rough outline and a dab work.
    """
    regions = _number_regions(np.where(is_eligible, labels, np.int16(OUTSIDE)), labels)
    sizes = np.bincount(regions.ravel())
    is_selected = np.zeros(len(sizes), bool)
    is_selected[[regions[point] for point in points]] = True
    if matte is not None:
        patches, patch_count = ndimage.label(matte > 0.5, np.ones((3, 3)))
        is_overlap = (patches > 0) & (regions > 0)
        overlaps = sparse.csr_array(
            (np.ones(np.count_nonzero(is_overlap)), (patches[is_overlap], regions[is_overlap])),
            (patch_count + 1, len(sizes)),
        )
        is_covered = overlaps.sum(0) > sizes / 2
        is_selected |= is_covered
        is_selected[overlaps.argmax(1)[overlaps @ is_covered == 0]] = True
    is_selected[0] = False
    mask: Mask = is_selected[regions]
    return mask


@compile_cached()
def _number_regions(eligible_labels: Labels, labels: Labels) -> NDArray[np.int32]:
    """Return the number, from 1, of each pixel's region of `eligible_labels`, or 0 where that is `OUTSIDE`."""
    height, width = labels.shape
    regions = np.zeros(labels.shape, np.int32)
    region_count = 0
    for start_y, start_x in np.ndindex(height, width):
        label = eligible_labels[start_y, start_x]
        if regions[start_y, start_x] or label == OUTSIDE:
            continue
        region_count += 1
        regions[start_y, start_x] = region_count
        stack = [(start_y, start_x)]
        while stack:
            y, x = stack.pop()
            for row in range(max(y - 1, 0), min(y + 2, height)):
                for column in range(max(x - 1, 0), min(x + 2, width)):
                    if regions[row, column] or eligible_labels[row, column] != label:
                        continue
                    if row == y or column == x or _connects_diagonally(labels, y, x, row, column):
                        regions[row, column] = region_count
                        stack.append((row, column))
    return regions


@compile_cached()
def _connects_diagonally(labels: Labels, y: int, x: int, row: int, column: int) -> bool:
    """Return whether the diagonal neighbours (`x`, `y`) and (`column`, `row`), which have one label, are connected.

    Where two labels cross as a checkerboard, the locally rarer one is a thin line, which separates the other.
    """
    label = labels[y, x]
    crossing_label = labels[y, column]
    if crossing_label != labels[row, x]:
        return True
    top = min(y, row)
    left = min(x, column)
    neighbourhood = labels[max(top - 1, 0) : top + 3, max(left - 1, 0) : left + 3]
    return bool((neighbourhood == label).sum() < (neighbourhood == crossing_label).sum())


def rasterise_labels(shapes: Shapes, height: int, width: int) -> Labels:
    """Return the (`height`, `width`) palette index of `shapes` at each pixel's centre, or `OUTSIDE`."""
    indices = np.arange(len(shapes.palette), dtype=np.float32)[:, None] - OUTSIDE
    labels = replace(shapes, palette=indices).rasterise(height, width, antialias=False)[0]
    return np.asarray(labels + OUTSIDE, np.int16)


def select_border_sides(shapes: Shapes, labels: Labels, is_selected: Mask) -> Mask:
    """Return a mask like `shapes.sides` of those that bound the pixels in `is_selected`. `labels` rasterises `shapes`.

    The sides that form one closed outline are selected together, by a vote of the pixels along it.
    """
    parameters = _SAMPLE_PARAMETERS[:, None]
    controls = shapes.curves.T[:, None]
    for _ in range(2):
        controls = controls[:-1] + parameters * np.diff(controls, axis=0)
    tangents = controls[1] - controls[0]
    positions = controls[0] + parameters * tangents
    # With y down, a tangent's left normal is -i times it.
    offsets = _SAMPLE_DISTANCE * np.exp(1j * np.angle(tangents))[..., None] * np.array([-1j, 1j])
    samples = positions[..., None] + offsets
    rows = np.floor(samples.imag).astype(np.intp).clip(0, labels.shape[0] - 1)
    columns = np.floor(samples.real).astype(np.intp).clip(0, labels.shape[1] - 1)
    curve_counts = np.diff(shapes.starts)
    is_inside = labels[rows, columns] == shapes.sides.repeat(curve_counts, 0)
    votes = (is_inside * np.where(is_selected[rows, columns], 1, -1)).sum(0)
    outlines = _number_outlines(shapes)
    is_outline_selected = np.bincount(outlines.repeat(curve_counts, 0).ravel(), votes.ravel()) > 0
    mask: Mask = is_outline_selected[outlines]
    return mask


def _number_outlines(shapes: Shapes) -> NDArray[np.int32]:
    """Return numbers like `shapes.sides`, which are equal for the sides of one colour that are joined end to end."""
    end_points = shapes.curves[shapes.starts[:-1], 0], shapes.curves[shapes.starts[1:] - 1, 3]
    _, junctions = np.unique(end_points, return_inverse=True)
    keys = junctions[..., None] * (len(shapes.palette) + 1) + shapes.sides - OUTSIDE
    unique_keys, vertices = np.unique(keys, return_inverse=True)
    graph = sparse.coo_array((np.ones(shapes.sides.size), vertices.reshape(2, -1)), (len(unique_keys),) * 2)
    outlines: NDArray[np.int32] = connected_components(graph, directed=False)[1][vertices[0]]
    return outlines
