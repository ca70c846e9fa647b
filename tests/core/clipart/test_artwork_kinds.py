"""Realistic artwork: resized and compressed, shaded, outlined, or pixel art."""

from functools import cache
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from support import downsample_by_box, read_image, resize_with_lanczos, write_image

import acutance as api

pytestmark = pytest.mark.slow

SPRITE_COLOURS = np.array([[90, 160, 230], [20, 20, 30], [240, 200, 150], [165, 140, 110], [200, 40, 40]], np.uint8)


def list_distinct_colours(image):
    return np.unique(image.reshape(-1, image.shape[2]), axis=0)


@cache
def draw_logo():
    """Return a symbol and a word at ten times the source size, without anti-aliasing."""
    page = Image.new("RGB", (1200, 400), "white")
    canvas = ImageDraw.Draw(page)
    canvas.fontmode = "1"
    canvas.ellipse((43, 57, 333, 347), (220, 50, 40))
    canvas.polygon([(130, 120), (280, 202), (130, 290)], "white")
    canvas.text((370, 50), "Relay", (25, 60, 130), ImageFont.load_default(260), stroke_width=5)
    return page


def draw_ball(size):
    """Return a ball with a gradient, over its soft shadow, at `size` pixels square."""
    y, x = (np.mgrid[: 10 * size, : 10 * size, :1][:2] + 0.5) / (10 * size)
    shadow = 1 - 0.5 * np.exp(-(((x - 0.5) / 0.3) ** 2) - ((y - 0.82) / 0.08) ** 2)
    return downsample_by_box(
        np.where(np.hypot(x - 0.5, y - 0.44) < 0.36, [0.3, 0.6, 1] - y * [0.3, 0.6, 0.5], shadow), 10
    )


def draw_sprite():
    """Return pixel art with one-pixel lines, dithering, and a colour between those of its outline and its fill."""
    y, x = np.mgrid[:24, :24]
    labels = np.digitize(np.hypot(x - 11.5, y - 9.5), [5.5, 6.5, 7.5]).choose([2, 3, 1, 0])
    labels[19:, :10][(x + y)[19:, :10] % 2 == 0] = 1
    labels[18 + np.arange(6), 14 + np.arange(6)] = labels[1, 1] = 4
    return SPRITE_COLOURS[labels]


@pytest.mark.parametrize(("suffix", "max_error_ratio"), [("png", 0.2), ("jpg", 0.35), ("webp", 0.35)])
@pytest.mark.parametrize("resize", [Image.Resampling.LANCZOS, Image.Resampling.BILINEAR])
def test_resized_logo_recovers_three_colours(acutance, suffix, max_error_ratio, resize):
    draw_logo().resize((120, 40), resize).save(f"in.{suffix}", quality=80)
    acutance("clipart", f"in.{suffix}", "-o", "out.png")
    result = read_image("out.png")[..., :3]
    ground_truth = np.asarray(draw_logo())[2::5, 2::5] / 255
    assert len(list_distinct_colours(result)) == 3
    assert (
        np.abs(result - ground_truth).mean()
        < max_error_ratio * np.abs(resize_with_lanczos(read_image(f"in.{suffix}")[..., :3]) - ground_truth).mean()
    )


def test_subpixel_outline_stays_dark():
    radius = np.hypot(*(np.mgrid[:320, :320] - 157))[..., None]
    supersampled = np.select([radius < 120, radius < 128], [[1, 0.85, 0.2], 0], 1.0)
    result = api.clipart(downsample_by_box(supersampled, 10), colorspace="display")
    assert len(list_distinct_colours(result)) == 3
    assert result[np.abs(radius[2::5, 2::5, 0] - 124) < 2].mean() < 0.15


@pytest.mark.parametrize("scale", [2, 3.5])
def test_shading_stays_smooth_with_crisp_edges(scale):
    source = np.round(draw_ball(48) * 255).astype(np.uint8)
    ground_truth = draw_ball(int(48 * scale))
    baseline = np.asarray(Image.fromarray(source).resize(ground_truth.shape[:2], Image.Resampling.LANCZOS)) / 255
    result = api.clipart(source, scale=scale)
    assert np.abs(result - ground_truth).mean() < 0.5 * np.abs(baseline - ground_truth).mean()
    vertical_profile = result[len(result) // 5 : 2 * len(result) // 3, len(result) // 2]
    assert np.abs(np.diff(vertical_profile, axis=0)).max() < 0.02


def test_shallow_gradient_in_jpeg_is_not_quantised(acutance):
    y, x = (np.mgrid[:480, :480, :1][:2] + 0.5) / 480
    supersampled = np.where(np.hypot(x - 0.5, y - 0.5) < 0.42, [0.1, 0.4, 0.5] - y * [0.05, 0.25, 0.25], 1)
    Image.fromarray(np.round(downsample_by_box(supersampled, 10) * 255).astype(np.uint8)).save("in.jpg", quality=80)
    acutance("clipart", "in.jpg", "-o", "out.png")
    assert np.abs(np.diff(read_image("out.png")[16:80, 48], axis=0)).max() < 0.03
    assert np.abs(read_image("out.png") - downsample_by_box(supersampled, 5))[24:72, 24:72].mean() < 0.01


def test_full_frame_gradient_is_preserved():
    ramp = np.linspace(0, 1, 100, dtype=np.float32)[:, None, None] * np.ones((100, 100, 3), np.float32)
    assert downsample_by_box(api.clipart(np.round(ramp * 255).astype(np.uint8))) == pytest.approx(ramp, abs=0.01)


def test_flat_logo_preserves_palette_and_adjacent_gradient():
    logo = np.asarray(draw_logo().reduce(10)) / 255
    source = np.round(np.hstack([logo, logo, draw_ball(40)]) * 255).astype(np.uint8)
    result = api.clipart(source)
    assert len(list_distinct_colours(result[:, :460])) == 3
    assert np.abs(result[20:50, 505:535] - draw_ball(80)[20:50, 25:55]).max() < 0.02
    assert len(list_distinct_colours(api.clipart(source, kind="flat"))) < 30


def test_shaded_sequence_is_classified_as_shaded(acutance):
    for frame in 1, 2:
        write_image(f"in.{frame}.png", np.roll(draw_ball(40), frame, 1))
    acutance("clipart", "in.#.png", "-o", "out/", "--write-palette", "palette.yaml")
    assert "kind: shaded" in Path("palette.yaml").read_text()
    assert np.abs(read_image("out/in.2.png") - np.roll(draw_ball(80), 4, 1)).mean() < 0.004


@pytest.mark.parametrize("scale", [2, 3, 8])
def test_pixel_art_is_exact_at_integer_scales(scale):
    result = np.round(api.clipart(draw_sprite(), scale=scale) * 255)
    assert np.array_equal(result, draw_sprite().repeat(scale, 0).repeat(scale, 1))


def test_pixel_art_keeps_palette_at_fractional_scale_unless_antialiased():
    assert np.array_equal(
        list_distinct_colours(np.round(api.clipart(draw_sprite(), scale=2.5) * 255)),
        list_distinct_colours(SPRITE_COLOURS[None]),
    )
    area_average = downsample_by_box(draw_sprite().repeat(5, 0).repeat(5, 1) / 255)
    assert api.clipart(draw_sprite(), scale=2.5, antialias="on") == pytest.approx(area_average, abs=1e-5)


def test_box_with_antialiased_corners_is_not_pixel_art():
    page = Image.new("L", (320, 320), 255)
    ImageDraw.Draw(page).rounded_rectangle((40, 40, 279, 279), 40, 0)
    assert np.unique(api.clipart(np.asarray(page.reduce(10)))).tolist() == [0, 1]
