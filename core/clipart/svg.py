"""Writing flat artwork as SVG."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from acutance.core.clipart.colours import unpremultiply_rgba
from acutance.core.clipart.curves import Complex
from acutance.core.clipart.limits import MAX_COLOURS
from acutance.core.clipart.matching import count_colours, find_nearest_colours
from acutance.core.clipart.shapes import Shapes
from acutance.core.clipart.tracing import OUTSIDE
from acutance.core.colour import conversion
from acutance.core.errors import AcutanceError
from acutance.core.plate.layers import extract_beauty_rgba
from acutance.core.plate.model import Plate

# In pixels of the source image. A wider seam could be visible beside a thin shape.
_SEAM_WIDTH = 0.5


def trace_plate(plate: Plate, path: Path) -> Shapes:
    """Return the outlines of `plate`, which must have few, flat colours. `path` is used only in errors."""
    pixels = extract_beauty_rgba(plate, plate.display_window)
    palette, _ = count_colours(pixels.reshape(-1, 4))
    if len(palette) > MAX_COLOURS:
        raise AcutanceError(
            f"{path}: SVG is for clip-art of at most {MAX_COLOURS} colours, but the image has {len(palette)}; "
            "process it with clipart first"
        )
    return Shapes.from_labels(find_nearest_colours(pixels, palette)[0], palette).transform(
        1, 1, *plate.display_window[:2]
    )


def format_svg(plate: Plate, shapes: Shapes) -> str:
    """Return an SVG of `shapes`, with one path for each colour. `plate` gives only their format and colour space.

    Where two paths meet, a viewer anti-aliases each separately, and the background would show as a hairline. So the
    first colour of an opaque image fills all of it, and every other border has a stroke beneath it, its seam.
    """
    x, y, width, height = plate.display_window
    shapes = shapes.transform(1, 1, -x, -y)
    display_palette = conversion.convert_plate(
        Plate.from_pixels(shapes.palette[None], plate.colorspace), conversion.DISPLAY
    )
    codes = np.round(
        unpremultiply_rgba(extract_beauty_rgba(display_palette, display_palette.display_window)[0]).clip(0, 1) * 255
    ).astype(np.uint8)
    used_labels = np.unique(shapes.sides[shapes.sides != OUTSIDE]).tolist()
    background = used_labels[0] if (codes[used_labels, 3] == 255).all() else None

    outlines = defaultdict[int, list[Complex]](list)
    seams = defaultdict[int, list[Complex]](list)
    for border, (left, right) in zip(np.split(shapes.curves, shapes.starts[1:-1]), shapes.sides.tolist(), strict=True):
        is_edge = OUTSIDE in (left, right)
        for label, curves in (left, border), (right, border[::-1, ::-1]):
            if label not in (OUTSIDE, background):
                outlines[label].append(curves)
            if label == OUTSIDE and background is not None:
                outlines[background].append(curves)
        if not is_edge and background not in (left, right) and codes[left, 3] == codes[right, 3] == 255:
            # A seam in the colour that is painted first gives the exact blend.
            seams[min(left, right)].append(border)

    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {size}>']
    for label in used_labels:
        if codes[label, 3]:
            opacity = "" if codes[label, 3] == 255 else f' fill-opacity="{codes[label, 3] / 255:.3f}"'
            path_data = "".join(f"{_format_path(loop)}Z" for loop in _join_loops(outlines[label]))
            lines.append(f'<path fill="#{codes[label, :3].tobytes().hex()}"{opacity} d="{path_data}"/>')
    if seams:
        group = [
            f'<g id="seams" fill="none" stroke-width="{_SEAM_WIDTH * shapes.pixel_size:.3g}" stroke-linejoin="bevel">'
        ]
        for label, borders in sorted(seams.items()):
            group.append(
                f'<path stroke="#{codes[label, :3].tobytes().hex()}" d="{"".join(map(_format_path, borders))}"/>'
            )
        lines.insert(1 if background is None else 2, "\n".join([*group, "</g>"]))
    return "\n".join([*lines, "</svg>\n"])


def _join_loops(borders: Iterable[Complex]) -> list[Complex]:
    """Join one colour's `borders`, which all have the same winding direction, into closed loops."""
    by_start = defaultdict[complex, list[Complex]](list)
    for border in borders:
        by_start[border[0, 0]].append(border)
    loops = []
    for start, remaining in by_start.items():
        while remaining:
            loop = [remaining.pop()]
            while loop[-1][-1, 3] != start:
                loop.append(by_start[loop[-1][-1, 3]].pop())
            loops.append(np.concatenate(loop))
    return loops


def _format_path(curves: Complex) -> str:
    def format_points(*points: complex) -> str:
        return " ".join(f"{round(value, 2) + 0:.7g}" for point in points for value in (point.real, point.imag))

    commands = (
        f"L{format_points(d)}" if a == b and c == d else f"C{format_points(b, c, d)}" for a, b, c, d in curves.tolist()
    )
    return f"M{format_points(complex(curves[0, 0]))}{''.join(commands)}"
