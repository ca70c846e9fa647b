"""Generated icons, as SVG text."""

import re

import numpy as np
from numpy.typing import NDArray

from acutance.training.distributions import draw_log_uniform

# The size of the pixel grid that a shaded icon is designed on. Its rectangles and their outlines are aligned to it.
_SHADED_GRID_SIZE = 48


def draw_flat_icon(rng: np.random.Generator) -> str:
    """Return an SVG of a flat icon: a few large shapes, then smaller details and strokes in shared colours."""
    colours = [f"#{value:06x}" for value in rng.integers(2**24, size=rng.integers(2, 8))]
    shape_count = rng.integers(4, 24)
    elements = []
    for index in range(shape_count):
        size = rng.uniform(22, 48) if index < 1 + shape_count // 6 else draw_log_uniform(rng, 2.2, 26)
        shape = _draw_shape(rng, size, colours[rng.integers(len(colours))])
        x, y = 50 + rng.uniform(-1, 1, 2) * (52 - size)
        # Icons are often symmetric about their centre, with repeated parts.
        x = 50 if rng.random() < 0.2 else x
        if size < 9 and rng.random() < 0.3:
            shape = "".join(
                f'<g transform="translate({2.6 * size * step} 0)">{shape}</g>' for step in range(rng.integers(2, 5))
            )
        angle = rng.choice([0, 90]) if rng.random() < 0.45 else rng.uniform(0, 360)
        elements.append(f'<g transform="translate({x} {y}) rotate({angle})">{shape}</g>')
        if rng.random() < 0.25:
            elements.append(f'<g transform="translate({100 - x} {y}) scale(-1 1) rotate({angle})">{shape}</g>')
    return _format_svg(elements, 100)


def draw_shaded_icon(rng: np.random.Generator) -> str:
    """Return an SVG of a desktop icon: gradients within thin outlines, with highlights and soft shadows."""
    hues = rng.beta(0.8, 0.6, (3, 3))
    hues[0] = rng.uniform(0.3, 1)
    shape_count = rng.integers(3, 14)
    elements = []
    for index in range(shape_count):
        size = rng.uniform(12, 21) if index < 1 + shape_count // 5 else draw_log_uniform(rng, 1.5, 14)
        hue = hues[rng.integers(len(hues))]
        paint = f"url(#fill{index})"
        elements.append(_draw_gradient(rng, f"fill{index}", hue))
        x, y = np.round(_SHADED_GRID_SIZE / 2 + rng.uniform(-1, 1, 2) * (_SHADED_GRID_SIZE / 2 - 1 - size))
        has_outline = rng.random() < 0.6
        if rng.random() < 0.45:
            half_width = round(size)
            half_height = max(1, round(size * rng.uniform(0, 1.1)))
            corner_radius = rng.choice([0, 0.5, 1.5, 3])
            offset = 0.5 if has_outline else 0.0
            shape = f'<rect x="{offset - half_width}" y="{offset - half_height}"'
            shape += f' width="{2 * half_width}" height="{2 * half_height}" rx="{corner_radius}" fill="{paint}"/>'
        else:
            angle = rng.choice([0, rng.uniform(0, 360)])
            shape = f'<g transform="rotate({angle})">{_draw_shape(rng, size, paint)}</g>'
        if rng.random() < 0.3:
            shadow = f'<feDropShadow dx="0" dy="{rng.uniform(0, 2)}" stdDeviation="{rng.uniform(0.4, 2)}"'
            shadow += f' flood-opacity="{rng.uniform(0.2, 0.7)}"/>'
            elements.append(f'<filter id="shadow{index}" x="-1" y="-1" width="3" height="3">{shadow}</filter>')
            shape = f'<g filter="url(#shadow{index})">{shape}</g>'
        if has_outline:
            shape = f'<g stroke="{_format_colour(hue * rng.uniform(0.1, 0.7))}">{shape}</g>'
            if size > 5 and rng.random() < 0.5:
                unfilled = re.sub(r' (filter|stroke)="[^"]*"', "", shape).replace(paint, "none")
                shape += f'<g transform="scale({1 - 1 / round(size)})" stroke="#fff"'
                shape += f' stroke-opacity="{rng.uniform(0.2, 0.9)}">{unfilled}</g>'
        elements.append(f'<g transform="translate({x} {y})">{shape}</g>')
    return _format_svg(elements, _SHADED_GRID_SIZE)


def _draw_gradient(rng: np.random.Generator, name: str, hue: NDArray[np.float64]) -> str:
    """Return a gradient with the ID `name` through tints and shades of `hue`. Some fade to transparent."""
    fades_out = rng.random() < 0.15
    stops = ""
    for offset in 0, *rng.random(rng.integers(2)), 1:
        colour = _format_colour(hue + rng.uniform(0, 0.7) * (rng.choice([0, 1, 1]) - hue))
        stops += f'<stop offset="{offset}" stop-color="{colour}" stop-opacity="{1 - offset if fades_out else 1}"/>'
    x, y = rng.random(2)
    if rng.random() < 0.35:
        return f'<radialGradient id="{name}" cx="{x}" cy="{y}" r="{rng.uniform(0.4, 1)}">{stops}</radialGradient>'
    return f'<linearGradient id="{name}" x1="{x}" y1="0" x2="{y}" y2="1">{stops}</linearGradient>'


def _draw_shape(rng: np.random.Generator, half_width: float, colour: str) -> str:
    """Return an ellipse, a rectangle, an open path or a closed path, centred on the origin."""
    choice = rng.random()
    half_height = half_width * (1 if rng.random() < 0.35 else rng.uniform(0.2, 1))
    line_style = 'stroke-linecap="round" stroke-linejoin="round"'
    stroke = f'fill="none" stroke="{colour}" stroke-width="{rng.uniform(1.5, 8)}" {line_style}'
    paint = stroke if rng.random() < 0.08 else f'fill="{colour}"'
    if choice < 0.25:
        return f'<ellipse rx="{half_width}" ry="{half_height}" {paint}/>'
    if choice < 0.42:
        corner_radius = rng.choice([0, half_height * rng.uniform(0.1, 1)])
        bounds = f'x="{-half_width}" y="{-half_height}" width="{2 * half_width}" height="{2 * half_height}"'
        return f'<rect {bounds} rx="{corner_radius}" {paint}/>'
    if choice < 0.6:
        points = rng.uniform(-half_width, half_width, (4, 2))
        command = "C" if rng.random() < 0.5 else rng.choice(["L", "Q"])
        point_count = {"C": 4, "Q": 3, "L": int(rng.integers(2, 4))}[str(command)]
        return f'<path d="M{_format_points(points[:1])} {command}{_format_points(points[1:point_count])}" {stroke}/>'
    vertex_count = rng.integers(3, 10)
    angles = (np.arange(vertex_count) + rng.uniform(-0.4, 0.4, vertex_count)) * 2 * np.pi / vertex_count
    points = np.column_stack([half_width * np.cos(angles), half_height * np.sin(angles)])
    points *= rng.uniform(0.35, 1.15, (vertex_count, 1))
    next_points = np.roll(points, -1, 0)
    # Each vertex is sharp or smooth, so each segment is straight or curved.
    is_smooth = rng.random((vertex_count, 1)) < rng.choice([0, 0.6, 1])
    tangents = np.where(is_smooth, (next_points - np.roll(points, 1, 0)) / 5, 0)
    segments = np.stack([points + tangents, next_points - np.roll(tangents, -1, 0), next_points], 1).reshape(-1, 2)
    return f'<path d="M{_format_points(points[:1])} C{_format_points(segments)}Z" {paint}/>'


def _format_svg(elements: list[str], size: int) -> str:
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {size} {size}">{"".join(elements)}</svg>'


def _format_colour(colour: NDArray[np.float64]) -> str:
    return "#" + np.round(colour * 255).astype(np.uint8).tobytes().hex()


def _format_points(points: NDArray[np.float64]) -> str:
    return " ".join(f"{x:.2f},{y:.2f}" for x, y in points)
