"""Fitting straight lines, smooth curves and sharp corners to chains of points.

Each chain is split into the segments, lines or circular arcs, of minimum total cost. Where two segments meet at an
angle there is a corner, at their intersection. Elsewhere they share a tangent, and each arc becomes a cubic Bézier
curve. Points are complex numbers, x + iy.
"""

import numpy as np
from numpy.typing import NDArray

from acutance.core.clipart.tracing import Borders, Indices
from acutance.core.compiled.jit import compile_cached

Complex = NDArray[np.complex128]

# The cost of a segment, in squared tolerances of error: about its number of parameters.
_LINE_COST = 2.0
_ARC_COST = 3.0
# The cost of skipping a point, such as one that the network has displaced into a corner.
_SKIP_COST = 1.0
# The minimum number of points in an arc. Fewer are a corner that rasterisation has rounded.
_MIN_ARC_POINTS = 6
# In radians: the maximum angle of one arc, which a cubic still approximates closely.
_MAX_ARC_ANGLE = 1.9
# The maximum number of points in one segment, which keeps the time linear.
_MAX_SEGMENT_POINTS = 600
# In radians: segments that meet at more than this angle form a corner.
_MIN_CORNER_ANGLE = 0.5
# In pixels: the maximum distance between a corner and the ends of its segments.
_MAX_CORNER_DISTANCE = 2.5
# The network rounds a sharp corner over up to this many points, and by up to this many pixels.
_MAX_ROUNDED_POINTS = 12
_MAX_ROUNDED_DEPTH = 1.5
# In pixels: the maximum lateral shift of an end to meet another, since it tilts the whole line.
_MAX_LATERAL_SHIFT = 0.6
# The least-squares precision of the slope at a parabola's end, relative to that of a line through as many points.
_ARC_PRECISION = 1 / 16
# The precision of a line that must stay straight.
_LINE_PRECISION = 1e30
# The limits of a handle's length, as fractions of its curve's chord.
_MIN_HANDLE_FRACTION = 0.12
_MAX_HANDLE_FRACTION = 0.7


def fit_curves(borders: Borders, tolerance: float) -> tuple[Complex, Indices]:
    """Return the (n, 4) control points of cubic curves along `borders`, and the index of each chain's first curve.

    A line's handles lie on its ends. `tolerance` is in pixels: a new segment must remove about twice its square from
    the sum of squared errors.
    """
    return _fit_chains(borders.points.view(np.complex128)[:, 0], borders.starts, borders.is_loop, tolerance)


def convert_to_lines(borders: Borders) -> tuple[Complex, Indices]:
    """Return the same as `fit_curves`, with a line between consecutive points of each open chain in `borders`."""
    points = borders.points.view(np.complex128)[:, 0]
    line_starts = np.delete(np.arange(len(points)), borders.starts[1:] - 1)
    return points[line_starts[:, None] + np.array([0, 0, 1, 1])], borders.starts - np.arange(len(borders.starts))


@compile_cached()
def _fit_chains(
    points: Complex, starts: Indices, is_loop: NDArray[np.bool_], tolerance: float
) -> tuple[Complex, Indices]:
    curves = np.empty((len(points) + 1, 4), np.complex128)
    curve_starts = np.zeros(len(starts), np.int64)
    for chain in range(len(is_loop)):
        chain_points = points[starts[chain] : starts[chain + 1]].copy()
        if is_loop[chain]:
            chain_points = _rotate_to_sharpest_corner(chain_points)
        curve_count = _fit_chain(chain_points, is_loop[chain], tolerance, curves[curve_starts[chain] :])
        curve_starts[chain + 1] = curve_starts[chain] + curve_count
    return curves[: curve_starts[-1]].copy(), curve_starts


@compile_cached()
def _rotate_to_sharpest_corner(loop: Complex) -> Complex:
    """Return `loop` starting at its sharpest corner, where a segment must end in any case."""
    count = len(loop)
    corner_index = 0
    min_straightness = np.inf
    for index in range(count):
        before, after = loop[(index - 3) % count], loop[(index + 2) % count]
        middle = (loop[index - 1] + loop[index]) / 2
        straightness = abs(after - before) / (abs(after - middle) + abs(middle - before) + 1e-9)
        if straightness < min_straightness:
            corner_index = index
            min_straightness = straightness
    return np.concatenate((loop[corner_index:], loop[:corner_index]))


@compile_cached(fastmath=True, error_model="numpy")
def _find_optimal_segments(points: Complex, max_points: int, tolerance: float) -> tuple[Indices, Complex]:
    """Return the start and the fit of the last segment in the optimal segmentation of each prefix of `points`.

    A fit is a centroid, a direction, and the a + ib and c of the circle v = a + bu + c(u² + v²) in their frame. A
    skipped point's direction is zero.
    """
    count = len(points)
    costs = np.zeros(count + 1)
    starts = np.zeros(count + 1, np.int64)
    fits = np.zeros((count + 1, 4), np.complex128)
    for end in range(1, count + 1):
        costs[end] = costs[end - 1] + _SKIP_COST
        starts[end] = end - 1
        # Running sums of p, p², z = |p|², pz and z², with the segment's last point as the origin.
        sum_p = sum_pp = sum_pz = 0j
        sum_z = sum_zz = 0.0
        for start in range(end - 2, max(end - max_points, 0) - 1, -1):
            p = points[start] - points[end - 1]
            n = end - start
            z = p.real**2 + p.imag**2
            sum_p = sum_p + p
            sum_pp = sum_pp + p * p
            sum_pz = sum_pz + p * z
            sum_z = sum_z + z
            sum_zz = sum_zz + z * z
            # The same sums with the centroid as the origin.
            mean = sum_p / n
            mean_conjugate = mean.conjugate()
            mean_norm = mean.real**2 + mean.imag**2
            spread = sum_z - n * mean_norm
            skew = sum_pp - n * mean * mean
            cubic = sum_pz - 2 * mean * sum_z - mean_conjugate * sum_pp + 2 * n * mean * mean_norm
            quartic = (
                sum_zz
                - 4 * (mean_conjugate * sum_pz).real
                + 4 * mean_norm * sum_z
                + 2 * (mean_conjugate * mean_conjugate * sum_pp).real
            )
            quartic -= 3 * n * mean_norm * mean_norm
            anisotropy = np.sqrt(skew.real**2 + skew.imag**2)
            line_error = (spread - anisotropy) / 2
            direction = complex(
                np.sqrt(max(anisotropy + skew.real, 0)), np.copysign(np.sqrt(max(anisotropy - skew.real, 0)), skew.imag)
            )
            direction = direction / np.sqrt(2 * anisotropy) if anisotropy > 1e-12 else 1 + 0j
            direction = -direction if (direction * p.conjugate()).real > 0 else direction
            rotated_cubic = cubic * direction.conjugate()
            axial_spread = spread - line_error + 1e-12
            curvature = rotated_cubic.imag / (
                quartic - spread * spread / n - rotated_cubic.real**2 / axial_spread + 1e-9
            )
            arc_error = line_error - curvature * rotated_cubic.imag
            is_valid_arc = z * curvature * curvature < np.sin(_MAX_ARC_ANGLE / 2) ** 2 and line_error < axial_spread / 4

            cost = _LINE_COST + line_error / tolerance**2
            arc_cost = _ARC_COST + arc_error / tolerance**2
            if n >= _MIN_ARC_POINTS and is_valid_arc and arc_cost < cost:
                cost = arc_cost
            else:
                curvature = 0.0
            if costs[start] + cost < costs[end]:
                costs[end] = costs[start] + cost
                starts[end] = start
                fits[end, 0], fits[end, 1] = points[end - 1] + mean, direction
                fits[end, 2], fits[end, 3] = (
                    -curvature * complex(spread / n, rotated_cubic.real / axial_spread),
                    curvature,
                )
            elif n > _MIN_ARC_POINTS and costs[start] + cost > costs[end] + 2 * _ARC_COST:
                # A longer segment would fit these points no better.
                break
    return starts, fits


@compile_cached(error_model="numpy")
def _project_onto_fit(fit: Complex, point: complex) -> tuple[complex, complex]:
    """Return the projection of a nearby `point` onto the line or arc `fit`, and the tangent there."""
    p = (point - fit[0]) * fit[1].conjugate()
    curvature = fit[3].real
    residual = p.imag - fit[2].real - fit[2].imag * p.real - curvature * abs(p) ** 2
    normal = 1j - fit[2].imag - 2 * curvature * p
    normal_length = max(abs(normal), 0.5)
    return fit[0] + (p - residual * normal / normal_length**2) * fit[1], -1j * normal / max(abs(normal), 1e-9) * fit[1]


@compile_cached(error_model="numpy")
def _fit_chain(points: Complex, is_loop: bool, tolerance: float, curves: Complex) -> int:  # noqa: FBT001
    """Write the curves of the chain `points` into `curves`, and return their number."""
    inner = points if is_loop else points[1:-1]
    is_closed = is_loop or points[0] == points[-1]
    starts, fits = _find_optimal_segments(
        inner, min(_MAX_SEGMENT_POINTS, len(inner) // 2 + 1) if is_closed else _MAX_SEGMENT_POINTS, tolerance
    )
    ends = [0][:0]
    end = len(inner)
    while end:
        if fits[end, 1] != 0:
            ends.insert(0, end)
        end = starts[end]
    segment_count = len(ends)
    is_degenerate = is_closed and segment_count == 2 and fits[ends[0], 3] == fits[ends[1], 3] == 0
    if segment_count < (2 if is_closed else 1) or is_degenerate:
        return _interpolate_points(points, is_loop, curves)

    # Each segment is its first point, its first tangent, its last tangent and its last point.
    segments = np.empty((segment_count, 4), np.complex128)
    spans = np.empty((segment_count, 2), np.int64)
    for segment, end in enumerate(ends):
        spans[segment, 0], spans[segment, 1] = starts[end], end
        segments[segment, 0], segments[segment, 1] = _project_onto_fit(fits[end], inner[starts[end]])
        segments[segment, 3], segments[segment, 2] = _project_onto_fit(fits[end], inner[end - 1])
    kept_indices = _remove_rounded_corners(segments, spans, inner, is_loop)
    precisions = _compute_precisions(
        segments, spans, np.array([fits[end, 3] == 0 for end in ends]), kept_indices, is_loop
    )
    for index in range(0 if is_loop else 1, len(kept_indices)):
        before, after = kept_indices[index - 1], kept_indices[index]
        _join_segments(segments[before], segments[after], precisions[before], precisions[after])
    if not is_loop and _compute_line_distance(segments[0, 0], segments[0, 1], points[0]) < _MAX_LATERAL_SHIFT:
        segments[0, 0] = points[0]
    if not is_loop and _compute_line_distance(segments[-1, 3], segments[-1, 2], points[-1]) < _MAX_LATERAL_SHIFT:
        segments[-1, 3] = points[-1]

    # A short line connects any ends that could not be joined.
    curve_count = 0
    last_point = segments[kept_indices[-1], 3] if is_loop else points[0]
    for segment in kept_indices:
        curve_count += _add_line(curves[curve_count], last_point, segments[segment, 0])
        last_point = segments[segment, 3]
        if precisions[segment] == _LINE_PRECISION:
            curve_count += _add_line(curves[curve_count], segments[segment, 0], last_point)
        else:
            _fit_handles(segments[segment], inner[spans[segment, 0] : spans[segment, 1]], curves[curve_count])
            curve_count += 1
    return curve_count if is_loop else curve_count + _add_line(curves[curve_count], last_point, points[-1])


@compile_cached()
def _add_line(curve: Complex, start: complex, end: complex) -> int:
    """Write the line from `start` to `end` into `curve`. Return 1, or 0 if its length is zero."""
    curve[0], curve[1], curve[2], curve[3] = start, start, end, end
    return 1 if start != end else 0


@compile_cached()
def _compute_line_distance(origin: complex, tangent: complex, point: complex) -> float:
    """Return the distance of `point` from the line through `origin` along the unit `tangent`."""
    return abs(((point - origin) * tangent.conjugate()).imag)


@compile_cached(error_model="numpy")
def _intersect_tangents(before: Complex, after: Complex) -> complex:
    """Return the intersection of the last tangent of segment `before` with the first tangent of segment `after`."""
    cross_product = (after[1] * (after[0] - before[3]).conjugate()).imag
    return complex(before[3] + before[2] * cross_product / ((after[1] * before[2].conjugate()).imag + 1e-12))


@compile_cached()
def _remove_rounded_corners(segments: Complex, spans: Indices, points: Complex, is_loop: bool) -> Indices:  # noqa: FBT001
    """Return the indices of `segments`, without the short ones that only round a corner between two longer ones."""
    count = len(segments)
    lengths = spans[:, 1] - spans[:, 0]
    is_kept = np.ones(count, np.bool_)
    for before in range(count):
        for step in range(min(3, count - 1 if is_loop else count - 1 - before) if is_kept[before] else 0, 1, -1):
            after = (before + step) % count
            gap_start = spans[before, 1]
            gap_length = (spans[after, 0] - gap_start) % len(points)
            max_points = max(lengths[(before + 1) % count], lengths[after - 1])
            if (
                not is_kept[after]
                or gap_length > _MAX_ROUNDED_POINTS
                or min(lengths[before], lengths[after]) < 1.5 * max_points
            ):
                continue
            corner = _intersect_tangents(segments[before], segments[after])
            depth = np.inf
            for index in range(gap_start, gap_start + gap_length):
                depth = min(depth, abs(points[index % len(points)] - corner))
            if depth < _MAX_ROUNDED_DEPTH and _is_corner(segments[before], segments[after]):
                for index in range(1, step):
                    is_kept[(before + index) % count] = False
                break
    return np.flatnonzero(is_kept)


@compile_cached()
def _interpolate_points(points: Complex, is_loop: bool, curves: Complex) -> int:  # noqa: FBT001
    """Write `curves` for a chain that is too short to fit, and return their number.

    A loop gets a spline through `points`, and an open chain gets lines.
    """
    count = len(points) if is_loop else len(points) - 1
    tangent_weight = 1 if is_loop else 0
    for index in range(count):
        start, end = points[index], points[(index + 1) % len(points)]
        curves[index, 0], curves[index, 3] = start, end
        curves[index, 1] = start + tangent_weight * (end - points[index - 1]) / 4
        curves[index, 2] = end - tangent_weight * (points[(index + 2) % len(points)] - start) / 4
    return count


@compile_cached()
def _is_corner(before: Complex, after: Complex) -> bool:
    return bool((after[1] * before[2].conjugate()).real < np.cos(_MIN_CORNER_ANGLE))


@compile_cached()
def _compute_precisions(
    segments: Complex,
    spans: Indices,
    is_line: NDArray[np.bool_],
    kept_indices: Indices,
    is_loop: bool,  # noqa: FBT001
) -> NDArray[np.float64]:
    """Return the precision, as an inverse variance, of each segment's end tangents, or `_LINE_PRECISION`.

    A line that continues smoothly into a more precise arc may bend, or a flat spot would tilt a whole circle.
    """
    fit_precisions = (spans[:, 1] - spans[:, 0]) ** 3 * np.where(is_line, 1, _ARC_PRECISION)
    precisions = np.where(is_line, _LINE_PRECISION, fit_precisions)
    for index in range(0 if is_loop else 1, len(kept_indices)):
        before, after = kept_indices[index - 1], kept_indices[index]
        line, arc = (before, after) if is_line[before] else (after, before)
        if (
            not is_line[arc]
            and fit_precisions[arc] > fit_precisions[line]
            and not _is_corner(segments[before], segments[after])
        ):
            precisions[line] = fit_precisions[line]
    return precisions


@compile_cached(error_model="numpy")
def _join_segments(before: Complex, after: Complex, before_precision: float, after_precision: float) -> None:
    """Join the end of segment `before` to the start of segment `after`, at a corner or with a shared tangent."""
    middle = (before[3] + after[0]) / 2
    intersection = _intersect_tangents(before, after)
    is_corner = _is_corner(before, after) or before_precision == after_precision == _LINE_PRECISION
    weight = after_precision / (before_precision + after_precision)
    joint = before[3] + weight * (after[0] - before[3])
    if is_corner and abs(intersection - middle) < _MAX_CORNER_DISTANCE + abs(after[0] - before[3]) / 2:
        joint = intersection
    elif (
        max(_compute_line_distance(before[3], before[2], joint), _compute_line_distance(after[0], after[1], joint))
        > _MAX_LATERAL_SHIFT
    ):
        return
    if not is_corner:
        tangent = before[2] + weight * (after[1] - before[2])
        before[2] = after[1] = tangent / abs(tangent)
    before[3] = after[0] = joint


@compile_cached(error_model="numpy")
def _fit_handles(segment: Complex, points: Complex, curve: Complex) -> None:
    """Write into `curve` the cubic with the ends and tangents of `segment` that best fits `points`."""
    start = segment[0]
    start_tangent = segment[1]
    end_tangent = -segment[2]
    end = segment[3]
    chord = abs(end - start) + 1e-9
    # Start with a circular arc's handle lengths. Each iteration projects the points, and then solves for the lengths.
    start_handle = end_handle = chord / (
        1.5 + 1.5 * np.sqrt(max(0.5 - (start_tangent * end_tangent.conjugate()).real / 2, 0))
    )
    for _ in range(2):
        aa = bb = 1e-3
        ab = 0.0
        ra = aa * start_handle
        rb = bb * end_handle
        for point in points:
            t = min(max(((point - start) * (end - start).conjugate()).real / chord**2, 0.0), 1.0)
            residual = slope = 0j
            for _ in range(3):
                t = min(max(t + (residual * slope.conjugate()).real / (abs(slope) ** 2 + 1e-9), 0.0), 1.0)
                s = 1 - t
                a, b = 3 * s * s * t * start_tangent, 3 * s * t * t * end_tangent
                base_point = start + (end - start) * t * t * (3 - 2 * t)
                residual = point - base_point - start_handle * a - end_handle * b
                slope = 6 * s * t * (end - start) + 3 * s * (s - 2 * t) * start_handle * start_tangent
                slope += 3 * t * (2 * s - t) * end_handle * end_tangent
            # Only the distance along the curve's normal counts.
            normal = (1j * slope / (abs(slope) + 1e-9)).conjugate()
            normal_a = (a * normal).real
            normal_b = (b * normal).real
            normal_target = ((point - base_point) * normal).real
            aa, ab, bb = aa + normal_a**2, ab + normal_a * normal_b, bb + normal_b**2
            ra, rb = ra + normal_a * normal_target, rb + normal_b * normal_target
        min_length = _MIN_HANDLE_FRACTION * chord
        max_length = _MAX_HANDLE_FRACTION * chord
        determinant = aa * bb - ab * ab
        start_handle = min(max((ra * bb - rb * ab) / determinant, min_length), max_length)
        end_handle = min(max((rb * aa - ra * ab) / determinant, min_length), max_length)
    curve[0], curve[1], curve[2], curve[3] = (
        start,
        start + start_handle * start_tangent,
        end + end_handle * end_tangent,
        end,
    )
