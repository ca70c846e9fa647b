"""SVG output."""

import io
import re
from pathlib import Path

import numpy as np
import pytest
import resvg_py
from PIL import Image, ImageDraw
from support import downsample_by_box, draw_icon, load_photograph, read_image, write_image

pytestmark = pytest.mark.slow


def rasterise_svg(path, zoom=1):
    """Return the SVG file `path` as premultiplied RGBA, scaled by `zoom`."""
    png = resvg_py.svg_to_bytes(svg_path=path, zoom=zoom, skip_system_fonts=True)
    return np.asarray(Image.open(io.BytesIO(bytes(png))).convert("RGBA").convert("RGBa")) / 255


def trace_black_outline(acutance, draw):
    """Return the commands of the black path traced from what `draw` draws, with their points in source pixels."""
    page = Image.new("L", (1280, 1280), 255)
    draw(ImageDraw.Draw(page))
    page.reduce(32).save("in.png")
    acutance("clipart", "in.png", "-o", "out.svg")
    path_data = re.search(r'fill="#000000" d="M[^LC]*([^"]*)"', Path("out.svg").read_text())[1]
    return [
        (name, np.array(text.split(), float).reshape(-1, 2) / 2)
        for name, text in re.findall("([LC])([^LCZ]*)", path_data)
    ]


def write_icon(size):
    source = draw_icon(size)[0]
    write_image("in.png", np.dstack([source[..., :3] / source[..., 3:].clip(1e-6), source[..., 3:]]))


def test_polygon_is_traced_as_lines_between_corners(acutance):
    corners = np.array([[5.3, 9.1], [31.7, 4.4], [35.2, 30.6], [11.9, 34.8]])
    outline = trace_black_outline(acutance, lambda canvas: canvas.polygon((32 * corners).ravel().tolist(), 0))
    assert [name for name, _ in outline] == ["L"] * 4
    ends = np.vstack([points for _, points in outline])
    assert np.linalg.norm(ends[:, None] - corners, axis=2).min(0).max() < 0.15


def test_circle_is_traced_as_few_tangent_continuous_curves(acutance):
    outline = trace_black_outline(acutance, lambda canvas: canvas.ellipse((170, 170, 1109, 1109), 0))
    assert {name for name, _ in outline} == {"C"}
    assert len(outline) <= 6
    points = np.array([points for _, points in outline]) @ [1, 1j]
    assert np.abs(points[:, 2] - (20 + 20j)) == pytest.approx(470 / 32, abs=0.08)
    assert np.abs(np.angle((np.roll(points[:, 0], -1) - points[:, 2]) / (points[:, 2] - points[:, 1]))).max() < 0.02


def test_svg_matches_icon_at_larger_size_without_hairlines(acutance):
    write_icon(32)
    acutance("clipart", "in.png", "-o", "out.svg")
    result = rasterise_svg("out.svg", 3)
    ground_truth = draw_icon(192)[0]
    assert np.abs(result - ground_truth).mean() < 0.003
    assert result[24:-24, 72:-72, 3].min() > 0.97


def test_swap_scale_and_reduce_apply_to_outlines(acutance):
    write_icon(32)
    options = "--scale", 8, "--reduce", 2, "--swap", "ffcc4d=0000ff80"
    for name in "out.svg", "out.png":
        acutance("clipart", "in.png", "-o", name, *options)
    pixels = read_image("out.png")
    assert (
        np.abs(rasterise_svg("out.svg") - np.dstack([pixels[..., :3] * pixels[..., 3:], pixels[..., 3]])).mean() < 0.003
    )


def test_pixel_art_is_traced_as_squares(acutance):
    sprite = np.eye(3)[np.random.default_rng(0).integers(3, size=(9, 12))].repeat(2, 1)
    write_image("in.png", sprite)
    acutance("clipart", "in.png", "-o", "out.svg")
    assert np.array_equal(rasterise_svg("out.svg", 2)[..., :3], sprite.repeat(4, 0).repeat(4, 1))


def test_gradient_is_quantised_into_bands(acutance):
    ramp = np.linspace(0.1, 0.9, 48)[:, None, None] * np.ones((48, 48, 1)) * [1, 0.6, 0.2]
    write_image("in.png", ramp)
    acutance("clipart", "in.png", "-o", "out.svg")
    assert np.abs(downsample_by_box(rasterise_svg("out.svg"))[..., :3] - ramp).mean() < 0.02


def test_write_traces_flat_image_and_rejects_photograph(acutance):
    _, crisp, _ = draw_icon(48)
    write_image("flat.exr", crisp)
    write_image("photo.png", load_photograph(64))
    graph = "version: 1\nnodes:\n  a: {type: Read, file: %s}\n  b: {type: Write, source: a, file: out.svg}\n"
    Path("graph.yaml").write_text(graph % "flat.exr")
    acutance("render", "graph.yaml")
    assert np.abs(downsample_by_box(rasterise_svg("out.svg", 8), 8)[..., 3] - draw_icon(96)[0][..., 3]).mean() < 0.003
    Path("graph.yaml").write_text(graph % "photo.png")
    assert "at most 1024 colours" in acutance.get_error("render", "graph.yaml")
