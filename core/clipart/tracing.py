"""Tracing the borders between labels, with subpixel precision.

Coordinates are (x, y) in pixels of the labels, whose corners are at integers. A crack is the edge between two pixels
with different labels. Pixels outside the image have the label `OUTSIDE`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.compiled.jit import compile_cached

OUTSIDE = -1
Points = NDArray[np.float64]
Indices = NDArray[np.int64]

# By direction (right, down, left, up): the step along a crack, and the offset from the crack's start to the pixel on
# its left, in labels that are padded by one. The pixel on its right is the left pixel of the next direction.
_STEPS = np.array([[1, 0], [0, 1], [-1, 0], [0, -1]])
_LEFT_OFFSETS = np.array([[1, 0], [1, 1], [0, 1], [0, 0]])


class Borders(NamedTuple):
    """Chains of points, each with a constant label on either side. They end where three labels meet, or are loops.

    Chain i is `points[starts[i] : starts[i + 1]]`, and `sides[i]` is its (left, right) labels. An open chain's first
    and last points are its junctions, and it has one other point for each crack.
    """

    points: Points
    starts: Indices
    sides: Indices
    is_loop: NDArray[np.bool_]


def trace_borders(
    labels: NDArray[np.integer], palette: Pixels, smooth: Pixels | None = None, *, follow_corners: bool = False
) -> Borders:
    """Return the borders of (h, w) `labels`, along the edges of `smooth`, the same image anti-aliased, if given.

    With `follow_corners`, the points are the corners of the pixels instead, and every chain is open.
    """
    padded = np.pad(labels.astype(np.int16), 1, constant_values=OUTSIDE)
    crack_count = np.count_nonzero(padded[1:] != padded[:-1]) + np.count_nonzero(padded[:, 1:] != padded[:, :-1])
    edge_image = np.zeros((0, 0, 4), np.float32) if smooth is None else smooth
    return Borders(*_trace_chains(padded, palette, edge_image, int(crack_count), follow_corners))


@compile_cached()
def _get_left_label(labels: NDArray[np.int16], x: int, y: int, direction: int) -> int:
    """Return the label on the left of the crack that leaves corner (`x`, `y`) in `direction`."""
    return int(labels[y + _LEFT_OFFSETS[direction % 4, 1], x + _LEFT_OFFSETS[direction % 4, 0]])


@compile_cached()
def _is_crack(labels: NDArray[np.int16], x: int, y: int, direction: int) -> bool:
    return _get_left_label(labels, x, y, direction) != _get_left_label(labels, x, y, direction + 1)


@compile_cached()
def _is_junction(labels: NDArray[np.int16], x: int, y: int) -> bool:
    """Return whether three labels meet at corner (`x`, `y`), or it is a corner of the image."""
    a, b, c, d = labels[y, x], labels[y, x + 1], labels[y + 1, x], labels[y + 1, x + 1]
    if (x == 0 or x == labels.shape[1] - 2) and (y == 0 or y == labels.shape[0] - 2):
        return True
    if a != b:
        return bool((c != a and c != b) or (d != a and d != b))
    return bool(c != a and d != a and d != c)


@compile_cached()
def _choose_direction(labels: NDArray[np.int16], x: int, y: int, direction: int) -> int:
    """Return the direction in which a border leaves corner (`x`, `y`), having arrived in `direction`."""
    left, right = (direction + 3) % 4, (direction + 1) % 4
    if not (_is_crack(labels, x, y, left) and _is_crack(labels, x, y, right)):
        return left if _is_crack(labels, x, y, left) else right if _is_crack(labels, x, y, right) else direction
    # The labels form a checkerboard. The rarer one is treated as a thin line, which must stay connected.
    label_a = min(labels[y, x], labels[y, x + 1])
    label_b = max(labels[y, x], labels[y, x + 1])
    balance = 0
    for row in range(y - 1, y + 3):
        for column in range(x - 1, x + 3):
            if labels[row, column] == label_a:
                balance += 1
            if labels[row, column] == label_b:
                balance -= 1
    return right if _get_left_label(labels, x, y, direction + 3) == (label_a if balance < 0 else label_b) else left


@compile_cached()
def _compute_edge_offset(  # noqa: PLR0917
    labels: NDArray[np.int16], palette: Pixels, smooth: Pixels, x: int, y: int, direction: int
) -> float:
    """Return the edge's offset to the right of a crack: the left colour's coverage of its two pixels, minus one."""
    left, right = _get_left_label(labels, x, y, direction), _get_left_label(labels, x, y, direction + 1)
    if not len(smooth) or OUTSIDE in (left, right):
        return 0.0
    total = -1.0
    for side in range(2):
        pixel_offset = _LEFT_OFFSETS[(direction + side) % 4]
        dot_product = 0.0
        squared_length = 1e-12
        for channel in range(4):
            step = palette[left, channel] - palette[right, channel]
            dot_product += step * (
                smooth[y + pixel_offset[1] - 1, x + pixel_offset[0] - 1, channel] - palette[right, channel]
            )
            squared_length += step * step
        total += min(max(dot_product / squared_length, 0.0), 1.0)
    # The edge cannot pass a pixel's centre, or that pixel would have the other label.
    return min(max(total, -0.5), 0.5)


@compile_cached()
def _locate_junction(labels: NDArray[np.int16], palette: Pixels, smooth: Pixels, x: int, y: int) -> tuple[float, float]:
    """Return where the edges meet near corner (`x`, `y`). Each coordinate is the mean of those that cross its axis."""
    sum_x = sum_y = 0.0
    vertical_count = horizontal_count = 1e-9
    for direction in range(4):
        if _is_crack(labels, x, y, direction):
            offset = _compute_edge_offset(labels, palette, smooth, x, y, direction)
            step = _STEPS[direction]
            sum_x = sum_x - step[1] * offset
            sum_y = sum_y + step[0] * offset
            vertical_count = vertical_count + abs(step[1])
            horizontal_count = horizontal_count + abs(step[0])
    return x + sum_x / vertical_count, y + sum_y / horizontal_count


@compile_cached()
def _trace_chains(
    labels: NDArray[np.int16],
    palette: Pixels,
    smooth: Pixels,
    crack_count: int,
    follow_corners: bool,  # noqa: FBT001
) -> tuple[Points, Indices, Indices, NDArray[np.bool_]]:
    points = np.empty((3 * crack_count, 2))
    starts = np.zeros(crack_count + 1, np.int64)
    sides = np.empty((crack_count, 2), np.int64)
    is_loop = np.zeros(crack_count, np.bool_)
    # One bit for each direction that has been followed from a corner.
    visited = np.zeros((len(labels) - 1, labels.shape[1] - 1), np.uint8)
    point_count = 0
    chain_count = 0
    # The first pass traces the chains that start at junctions, and the remaining cracks form loops.
    for pass_index, start_y, start_x in np.ndindex(2, visited.shape[0], visited.shape[1]):
        is_loop_pass = pass_index == 1
        label = labels[start_y, start_x]
        if label == labels[start_y, start_x + 1] == labels[start_y + 1, start_x] == labels[start_y + 1, start_x + 1]:
            continue
        if not is_loop_pass and not _is_junction(labels, start_x, start_y):
            continue
        for start_direction in range(4):
            x = start_x
            y = start_y
            direction = start_direction
            if visited[y, x] >> start_direction & 1 or not _is_crack(labels, x, y, start_direction):
                continue
            sides[chain_count, 0], sides[chain_count, 1] = (
                _get_left_label(labels, x, y, start_direction),
                _get_left_label(labels, x, y, start_direction + 1),
            )
            is_loop[chain_count] = is_loop_pass and not follow_corners
            if not is_loop[chain_count]:
                points[point_count, 0], points[point_count, 1] = _locate_junction(labels, palette, smooth, x, y)
                point_count += 1
            while True:
                offset = _compute_edge_offset(labels, palette, smooth, x, y, direction)
                step = _STEPS[direction]
                if not follow_corners:
                    points[point_count, 0] = x + step[0] / 2 - step[1] * offset
                    points[point_count, 1] = y + step[1] / 2 + step[0] * offset
                    point_count += 1
                visited[y, x] |= 1 << direction
                x, y = x + step[0], y + step[1]
                visited[y, x] |= 1 << (direction + 2) % 4
                if _is_junction(labels, x, y):
                    break
                previous_direction = direction
                direction = _choose_direction(labels, x, y, direction)
                if x == start_x and y == start_y and direction == start_direction:
                    break
                if follow_corners and direction != previous_direction:
                    points[point_count, 0], points[point_count, 1] = x, y
                    point_count += 1
            if not is_loop[chain_count]:
                points[point_count, 0], points[point_count, 1] = _locate_junction(labels, palette, smooth, x, y)
                point_count += 1
            chain_count += 1
            starts[chain_count] = point_count
    return (
        points[:point_count].copy(),
        starts[: chain_count + 1].copy(),
        sides[:chain_count].copy(),
        is_loop[:chain_count].copy(),
    )
