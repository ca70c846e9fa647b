"""Real and generated drawings, as palette indices at a far higher resolution than any image made from them."""

import io
import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.errors import require_extra
from acutance.core.system.path_status import is_file
from acutance.training.distributions import draw_log_uniform

with require_extra("train"):
    import resvg_py
    from PIL import Image, ImageDraw, ImageFont

# A larger SVG is an illustration with too much detail for an icon's resolution.
_MAX_SVG_BYTES = 80_000
# An image or an entity could reference another file, and text would depend on the installed fonts.
_UNSUPPORTED_TAGS = (b"<image", b"<feImage", b"<pattern", b"<text", b"<!ENTITY")
# The sizes, in samples, at which a drawing is rasterised.
_RASTER_SIZES = (280, 288, 288, 300, 324, 360)
# By the size of the pixel grid that an icon was designed on: the samples for each of its pixels.
_OVERSAMPLING_BY_GRID_SIZE = {16: 18, 20: 14, 24: 14, 28: 10, 32: 10, 48: 6, 64: 6}
# Adjacent samples that differ by up to this many 8-bit code values are a step of a gradient.
_MAX_GRADIENT_STEP = 4
# A colour is a band of a gradient if it has more such steps than this for each of its samples.
_MIN_GRADIENT_STEP_DENSITY = 0.04
# The range of a thinned stroke's width, as a fraction of the drawing's size: 0.25 to 0.9 pixels of a 16-pixel icon.
_STROKE_WIDTH_RANGE = (1 / 64, 1 / 18)
# A colour whose channels are all below this is a stroke's.
_MAX_STROKE_VALUE = 0.1
# Below this, it is a dark detail's.
_MAX_DARK_DETAIL_VALUE = 0.4
# In samples.
_FONT_HEIGHTS = (80, 110, 150, 200, 260)


@dataclass(frozen=True)
class IndexedDrawing:
    """An image with no anti-aliasing, as (h, w) `labels` that index an (n, 4) `palette` of premultiplied RGBA.

    (n,) `is_gradient` flags the colours that belong to gradients. `samples_per_grid_pixel` is set if the drawing was
    designed on a pixel grid. `is_stroked` means that its artist outlined it in black.
    """

    labels: NDArray[np.unsignedinteger]
    palette: Pixels
    is_gradient: NDArray[np.bool_]
    samples_per_grid_pixel: int | None = None
    is_stroked: bool = False

    @property
    def is_flat(self) -> bool:
        return not self.is_gradient.any()


def rasterise_svg(svg: str, size: int) -> IndexedDrawing | None:
    """Rasterise `svg` with no anti-aliasing to fit `size` pixels. Return None if it is invalid or empty."""
    try:
        png = resvg_py.svg_to_bytes(
            svg_string=svg, width=size, height=size, shape_rendering="crisp_edges", skip_system_fonts=True
        )
    except ValueError:
        return None
    image = Image.open(io.BytesIO(bytes(png))).convert("RGBA").convert("RGBa")
    histogram = image.getcolors(2**16 - 1)
    if histogram is None or len(histogram) < 2:
        return None
    packed_colours = np.sort(np.array([colour for _, colour in histogram], np.uint8).view(np.uint32)[:, 0])
    colour_count = len(packed_colours)
    packed_pixels = np.asarray(image).view(np.uint32)[..., 0]
    labels = np.searchsorted(packed_colours, packed_pixels).astype(np.min_scalar_type(colour_count))
    palette = packed_colours[:, None].view(np.uint8).astype(np.float32)
    step_counts = np.zeros(colour_count)
    for rows in labels, labels.T:
        is_boundary = rows[1:] != rows[:-1]
        lower_labels = rows[1:][is_boundary]
        upper_labels = rows[:-1][is_boundary]
        is_step = np.abs(palette[lower_labels] - palette[upper_labels]).max(1) <= _MAX_GRADIENT_STEP
        step_counts += np.bincount(np.append(lower_labels[is_step], upper_labels[is_step]), minlength=colour_count)
    is_gradient = step_counts > _MIN_GRADIENT_STEP_DENSITY * np.bincount(labels.ravel())
    return IndexedDrawing(labels, palette / np.float32(255), is_gradient)


def rasterise_for_training(svg: str, rng: np.random.Generator) -> IndexedDrawing | None:
    """Rasterise `svg` at a multiple of the pixel grid that it declares, or else at a random size."""
    view_box = re.search(r'viewBox="0 0 (\d+) \1"', svg)
    if view_box and (oversampling := _OVERSAMPLING_BY_GRID_SIZE.get(int(view_box[1]))):
        drawing = rasterise_svg(svg, oversampling * int(view_box[1]))
        return drawing and replace(drawing, samples_per_grid_pixel=oversampling)
    return rasterise_svg(svg, int(rng.choice(_RASTER_SIZES)))


def read_drawings(directories: Sequence[Path]) -> Iterator[IndexedDrawing]:
    """Yield the supported SVGs under `directories`, in a deterministic shuffled order."""
    paths = sorted({path.resolve() for directory in directories for path in directory.rglob("*.svg") if is_file(path)})
    rng = np.random.default_rng(0)
    for index in rng.permutation(len(paths)):
        content = paths[index].read_bytes()
        if len(content) >= _MAX_SVG_BYTES or any(tag in content for tag in _UNSUPPORTED_TAGS):
            continue
        svg = content.decode(errors="replace")
        stroked_svg = _redraw_stroke_width(svg, rng)
        if drawing := rasterise_for_training(stroked_svg or svg, rng):
            yield replace(drawing, is_stroked=stroked_svg is not None)


def _redraw_stroke_width(svg: str, rng: np.random.Generator) -> str | None:
    """Return `svg` with strokes of one random width, or None unless it has black strokes and a view box.

    Such sets have one width throughout, and it is the thinner ones that are hard to recover.
    """
    view_box = re.search(r'viewBox="0 0 (\d+) \d+"', svg)
    if not (view_box and "stroke-width" in svg and re.search(r'stroke="(#000|#000000|black|currentColor)"', svg)):
        return None
    width = int(view_box[1]) * draw_log_uniform(rng, *_STROKE_WIDTH_RANGE)
    return re.sub(r'stroke-width="[^"]*"', f'stroke-width="{width:.3g}"', svg)


def recolour_stroked_drawing(drawing: IndexedDrawing, rng: np.random.Generator) -> IndexedDrawing:
    """Return the stroked `drawing` with a random dark colour for its strokes, and random bright ones for its fills."""
    alpha = drawing.palette[:, 3:]
    colours = drawing.palette[:, :3]
    line_colour = _draw_line_colour(rng)
    fills = rng.beta(1.1, 0.5, colours.shape)
    is_white = colours.min(1, keepdims=True) == 1
    fills = np.where(is_white, line_colour if rng.random() < 0.7 else 1, fills)
    colours = np.where(colours.max(1, keepdims=True) < _MAX_STROKE_VALUE, line_colour, fills)
    return replace(drawing, palette=np.hstack([colours * alpha, alpha]).astype(np.float32))


def _draw_line_colour(rng: np.random.Generator) -> NDArray[np.float64]:
    """Return the RGB of an outline: black, a dark grey or a dark hue."""
    choice = rng.random()
    if choice < 0.35:
        return np.zeros(3)
    if choice < 0.65:
        return rng.uniform(0.05, 0.3) + rng.uniform(-0.03, 0.03, 3)
    return rng.random(3) * (0.25 if rng.random() < 0.5 else 0.45)


def add_outlines(drawing: IndexedDrawing, rng: np.random.Generator) -> IndexedDrawing:
    """Return `drawing` with a line of constant width around its silhouette and between clusters of its colours."""
    palette = drawing.palette
    seed_positions = rng.integers(drawing.labels.shape, size=(rng.integers(2, 30), 2))
    cluster_colours = palette[drawing.labels[tuple(seed_positions.T)]]
    cluster_indices = np.square(palette[:, None] - cluster_colours).sum(2).argmin(1)
    radius = rng.uniform(1.8, 6.5)
    # This leaves room for the line.
    margin = 9
    clusters = np.pad(np.where(palette[:, 3] > 0, cluster_indices + 1, 0).astype(np.uint8)[drawing.labels], margin)
    offsets = np.arange(-int(radius), int(radius) + 1)
    footprint = (np.hypot(offsets[:, None], offsets) <= radius).astype(np.uint8)
    labels = np.pad(drawing.labels.astype(np.uint16), margin, constant_values=len(palette))
    labels[cv2.morphologyEx(clusters, cv2.MORPH_GRADIENT, footprint) > 0] = len(palette) + 1
    line_colour = _draw_line_colour(rng)
    new_colours = np.array([[0, 0, 0, 0], [*line_colour, 1]], np.float32)
    # An artist who outlines also draws dark details, such as eyes, in the line's colour.
    if rng.random() < 0.7:
        is_dark = (palette[:, :3].max(1, keepdims=True) < _MAX_DARK_DETAIL_VALUE) & (palette[:, 3:] == 1)
        palette = np.where(is_dark, new_colours[1], palette)
    return IndexedDrawing(labels, np.vstack([palette, new_colours]), np.append(drawing.is_gradient, [False, False]))


def draw_lettering(font_paths: Sequence[Path], rng: np.random.Generator) -> IndexedDrawing:
    """Return two lines of text in one or two colours, in one of `font_paths` or else in Pillow's default font."""
    font_height = int(rng.choice(_FONT_HEIGHTS))
    font = _load_font(font_paths[int(rng.integers(len(font_paths)))] if font_paths else None, font_height)
    image = Image.new("L", (400, min(400, 2 * font_height)))
    alphabets = [string.ascii_lowercase, string.ascii_uppercase, string.ascii_letters + string.digits + ".&-"]
    alphabet = list(alphabets[rng.choice([0, 0, 1, 2])])
    labels = np.zeros(image.size[::-1], np.uint8)
    for line_index in 0, 1:
        image.paste(0, (0, 0, *image.size))
        text = "".join(rng.choice(alphabet, 800 // font_height + 1))
        ImageDraw.Draw(image).text((rng.uniform(0, 20), (line_index - 0.15) * font_height), text, 255, font)
        labels[np.asarray(image) > 127] = 1 + line_index if rng.random() < 0.4 else 1
    colours = [np.full(3, rng.beta(0.6, 2.5)) if rng.random() < 0.5 else rng.beta(0.6, 0.7, 3) for _ in range(2)]
    palette = np.array([[0, 0, 0, 0], *([*colour, 1] for colour in colours)], np.float32)
    return IndexedDrawing(labels, palette, np.zeros(len(palette), bool))


@lru_cache(maxsize=1024)
def _load_font(path: Path | None, height: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.truetype(path, height) if path else ImageFont.load_default(height)
