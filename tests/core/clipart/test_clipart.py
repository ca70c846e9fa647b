from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import downsample_by_box, draw_icon, load_photograph, read_image, write_image

import acutance as api

pytestmark = pytest.mark.slow


def composite_over_white(rgba):
    return rgba[..., :3] + 1 - rgba[..., 3:]


def list_colours(image):
    return {tuple(colour) for colour in np.round(image.reshape(-1, image.shape[2]) * 255).astype(int).tolist()}


def compute_error_ratio(result, source, ground_truth):
    return np.abs(result - ground_truth).mean() / np.abs(source.repeat(2, 0).repeat(2, 1) - ground_truth).mean()


@pytest.mark.parametrize("size", [24, 50])
def test_transparent_icon_is_crisp_with_exact_palette(acutance, size):
    source, ground_truth, palette = draw_icon(size)
    write_image("in.png", np.dstack([source[..., :3] / np.maximum(source[..., 3:], 1e-6), source[..., 3:]]))
    acutance("clipart", "in.png", "-o", "out/")
    assert list_colours(read_image("out/in.png")) == list_colours(palette[None])
    assert compute_error_ratio(read_image("out/in.png"), source, ground_truth) < 0.25


def test_grey_indexed_and_jpeg_inputs_recover_palette(acutance):
    source, ground_truth = (composite_over_white(image) for image in draw_icon(48)[:2])
    image = Image.fromarray(np.round(source * 255).astype(np.uint8))
    image.convert("L").save("grey.png")
    image.quantize(256).save("indexed.png")
    image.save("lossy.jpg", quality=90)
    for name in "grey.png", "indexed.png", "lossy.jpg":
        acutance("clipart", name, "-o", "out.png")
        assert 4 <= len(list_colours(read_image("out.png"))) <= 5, name
        assert name == "grey.png" or np.abs(read_image("out.png") - ground_truth).mean() < 0.015


@pytest.mark.parametrize("size", [20, 32])
def test_edge_between_two_colours_has_no_third_colour(size):
    palette = np.array([[0, 0, 0, 0], [240, 240, 230, 255], [30, 70, 160, 255]], np.float32) / 255
    radius = np.hypot(*(np.mgrid[: 10 * size, : 10 * size] + 0.5) / (10 * size) - 0.5)
    for outer_radius in np.linspace(0.44, 0.48, 9):
        result = api.clipart(
            downsample_by_box(palette[(radius < outer_radius).astype(int) + (radius < 0.36)], 10), colorspace="display"
        )
        assert len(list_colours(result[radius[2::5, 2::5] > 0.4][None])) == 2


def test_linear_input_preserves_palette():
    source = composite_over_white(draw_icon(32)[0])
    linear_rgb = np.where(source <= 0.04045, source / 12.92, ((source + 0.055) / 1.055) ** 2.4)
    result = api.clipart(linear_rgb)
    assert len(list_colours(result)) == 4
    assert result[32, 32] == pytest.approx(linear_rgb[16, 16], abs=1e-6)


@pytest.mark.parametrize("gain", [8, 100])
def test_hdr_input_preserves_palette_without_overshoot(gain):
    source = draw_icon(32)[0] * np.float32([gain, gain, gain, 1])
    assert len(list_colours(api.clipart(source) / gain)) == 4
    assert api.clipart(source, scale=3, kind="shaded").max() == pytest.approx(gain, rel=1e-3)


def test_sprite_sheet_preserves_similar_colours():
    sprite = composite_over_white(draw_icon(32)[0])
    tints = [1 - (1 - sprite) * (1 - 0.03 * step) for step in range(14)]
    sheet = np.round(np.vstack([np.hstack(tints[:7]), np.hstack(tints[7:])]) * 255).astype(np.uint8)
    result = api.clipart(sheet)
    assert np.array_equal(np.round(result[32::64, 32::64] * 255), sheet[16::32, 16::32])


@pytest.mark.parametrize("scale", [4, 8])
def test_large_scales_have_clean_edges(scale):
    result = api.clipart(draw_icon(32)[0], scale=scale, antialias="off", colorspace="display")
    ground_truth = draw_icon(16 * scale)[1]
    assert list_colours(result) == list_colours(ground_truth)
    assert (np.abs(result - ground_truth).max(2) > 0.01).mean() < 0.012


@pytest.mark.parametrize(("size", "name"), [(400, "astronaut"), (200, "astronaut"), (40, "astronaut"), (120, "camera")])
def test_photograph_is_rejected_unless_kind_is_set(acutance, size, name):
    write_image("in.png", load_photograph(size, name))
    message = acutance.get_error("clipart", "in.png", "-o", "out.png")
    assert "in.png: not clip-art" in message
    assert "upscale" in message
    acutance("clipart", "in.png", "-o", "out.png", "--kind", "shaded")
    assert np.abs(downsample_by_box(read_image("out.png")) - read_image("in.png")).mean() < 0.02


def test_sequence_shares_editable_palette(acutance):
    for frame in 1, 2, 3:
        write_image(f"in.{frame}.png", composite_over_white(draw_icon(20, 0.013 * frame)[0]))
    acutance("clipart", "in.#.png", "-o", "out/", "--write-palette", "palette.yaml")
    assert (
        list_colours(read_image("out/in.1.png"))
        == list_colours(read_image("out/in.2.png"))
        == list_colours(read_image("out/in.3.png"))
    )
    Path("palette.yaml").write_text(Path("palette.yaml").read_text().replace("ffcc4d", "FFC040"))
    acutance("clipart", "in.1.png", "-o", "fixed.png", "--palette", "palette.yaml")
    assert list_colours(read_image("fixed.png")) - list_colours(read_image("out/in.1.png")) == {(255, 192, 64)}


def test_recolour_with_reduce_antialiases_to_source_size(acutance):
    source = composite_over_white(draw_icon(32)[0])
    write_image("in.png", source)
    acutance(
        "clipart", "in.png", "-o", "out.png", "--scale", 4, "--swap", "ffffff=00000000, #ffcc4d=0000ff", "--reduce", 4
    )
    assert read_image("out.png")[16, 16] == pytest.approx([0, 0, 1, 1])
    assert np.abs(read_image("out.png")[..., 3] - draw_icon(32)[0][..., 3]).mean() < 0.01


def test_swaps_apply_to_antialiased_edges(acutance):
    radius = np.hypot(*(np.mgrid[:320, :320] - 159.5))
    write_image("in.png", downsample_by_box(np.where(radius[..., None] < 110, [1.0, 0, 0], 1.0), 10))
    acutance("clipart", "in.png", "-o", "red.png", "--scale", 3)
    acutance("clipart", "in.png", "-o", "blue.png", "--scale", 3, "--swap", "ff0000=0000ff")
    assert len(list_colours(read_image("red.png"))) > 20
    assert read_image("blue.png") == pytest.approx(read_image("red.png")[..., ::-1], abs=1.5 / 255)


@pytest.mark.parametrize("scale", [0.5, 1.5, 3, 4, 5.25, 8])
def test_arbitrary_scale_is_antialiased_and_sharp(scale):
    result = api.clipart(draw_icon(32)[0], scale=scale, colorspace="display")
    size = int(32 * scale)
    ground_truth, _, palette = draw_icon(size)
    assert result.shape == ground_truth.shape
    assert np.abs(result - ground_truth).mean() < 0.004
    # Only the pixels that an edge crosses are blends.
    is_blend, is_true_blend = (
        ~(image[:, :, None] == palette).all(3).any(2) for image in (result, ground_truth.round(6))
    )
    assert 0 < is_blend.sum() < 1.5 * is_true_blend.sum()


def test_format_centres_image_and_antialias_overrides_default(acutance):
    write_image("in.png", composite_over_white(draw_icon(32)[0]))
    acutance("clipart", "in.png", "-o", "fitted.png", "--format", "300x100")
    assert read_image("fitted.png").shape == (100, 300, 3)
    assert np.abs(read_image("fitted.png")[:, 100:200] - composite_over_white(draw_icon(100)[0])).mean() < 0.004
    acutance("clipart", "in.png", "-o", "hard.png", "--scale", 3, "--antialias", "off")
    acutance("clipart", "in.png", "-o", "soft.png", "--antialias", "on")
    assert len(list_colours(read_image("hard.png"))) == 4 < len(list_colours(read_image("soft.png")))
    assert "not both" in acutance.get_error("clipart", "in.png", "-o", "out.png", "--scale", 3, "--format", "HD")


def test_thin_outline_keeps_most_of_its_darkness():
    radius = np.hypot(*(np.mgrid[:288, :288] - 143.5))[..., None]
    samples = np.where(radius < 120, np.float32([1, 0.9, 0.3]), np.float32(1)) * (np.abs(radius - 120) > 5)
    source = downsample_by_box(samples, 18)
    assert source[..., 0].min() > 0.3
    assert api.clipart(source, colorspace="display")[..., 0].min() < 0.15
