"""Colour under straight alpha is a complete image in a texture, and only a fill in a cut-out."""

import numpy as np
import pytest
from PIL import Image
from support import SHARP, SOFT, downsample_through_kernel, draw_disc, load_photograph, read_image, resize, write_image

from acutance.plugins.cli import run

pytestmark = pytest.mark.slow

COLOUR = downsample_through_kernel(load_photograph(64), SOFT).clip(0.1, 0.9)
RIGHT_HALF = (np.indices((32, 32))[1] >= 16)[..., None] * 1.0


def upscale_opaque_colour(directory, *options):
    write_image(directory / "opaque.png", COLOUR)
    assert run(["upscale", str(directory / "opaque.png"), "-o", str(directory / "out.png"), *map(str, options)]) == 0
    return read_image(directory / "out.png")


@pytest.fixture(scope="module")
def upscaled_colour(tmp_path_factory):
    return upscale_opaque_colour(tmp_path_factory.mktemp("upscaled"), "--kernel", SOFT)


@pytest.fixture(scope="module")
def resized_colour(tmp_path_factory):
    return upscale_opaque_colour(tmp_path_factory.mktemp("resized"), "--mix", 0, "--kernel", SHARP)


def write_straight(path, colour, alpha):
    codes = np.round(255 * np.dstack([np.broadcast_to(colour, (32, 32, 3)), alpha])).astype(np.uint8)
    Image.fromarray(codes).save(path, lossless=True, exact=True)


@pytest.mark.parametrize("suffix", ["png", "tga", "tif", "webp"])
@pytest.mark.parametrize("alpha", [0 * RIGHT_HALF, (3 * COLOUR[::-1, :, :1] - 1).clip(0.02, 1)], ids=["empty", "gloss"])
def test_texture_colour_is_upscaled_independently_of_alpha(acutance, upscaled_colour, suffix, alpha):
    write_straight(f"a.{suffix}", COLOUR, alpha)
    acutance("upscale", f"a.{suffix}", "-o", "out/", "--kernel", SOFT)
    result = read_image(f"out/a.{suffix}")
    assert np.abs(result[..., :3] - upscaled_colour).mean() < 1 / 255
    assert result[..., 3].mean() == pytest.approx(alpha.mean(), abs=0.01)


@pytest.mark.parametrize("target", ["b.png", "b.tga", "b.tif", "b.bmp", "b.webp", "b.jxl"])
def test_hidden_image_is_written_to_every_straight_alpha_format(acutance, resized_colour, target):
    write_straight("a.png", COLOUR, RIGHT_HALF)
    resize(acutance, "a.png", target)
    assert read_image(target)[:, :24] == pytest.approx(
        np.dstack([resized_colour[:, :24], np.zeros((64, 24))]), abs=0.005
    )


@pytest.mark.parametrize(
    "fill", [0, (1, 0, 1), np.random.default_rng(0).random((32, 32, 3))], ids=["black", "flat", "noise"]
)
@pytest.mark.parametrize(
    "command", [["upscale", "--kernel", SOFT], ["upscale", "--mix", 0, "--kernel", SHARP], ["clipart"]]
)
def test_cut_out_fill_causes_no_fringe(acutance, fill, command):
    alpha, green = draw_disc(32, 9, 2), np.array([0.2, 0.8, 0.4])
    write_straight("a.png", np.where(alpha > 0.002, green, fill), alpha)
    acutance(*command, "a.png", "-o", "b.png")
    result = read_image("b.png")
    assert (np.abs(result[..., :3] - green) * result[..., 3:]).max() < 0.02
    assert result[..., :3][result[..., 3] > 0].min() > 0.1


def test_constant_fill_keeps_its_colour(acutance):
    write_straight("a.png", np.where(RIGHT_HALF, COLOUR, 1), RIGHT_HALF)
    resize(acutance, "a.png", "b.png")
    assert (read_image("b.png")[:, :28] == [1, 1, 1, 0]).all()


def test_exr_output_is_premultiplied_and_logs_lost_colour(acutance):
    write_straight("a.png", COLOUR, RIGHT_HALF)
    resize(acutance, "a.png", "b.exr")
    assert not read_image("b.exr")[:, :24].any()
    assert "colour under zero alpha is lost" in acutance.log


def test_jpeg_output_composites_cut_out_over_white_but_not_texture(acutance):
    for hidden_colour in 0, COLOUR:
        write_straight("logo.png", hidden_colour * (1 - RIGHT_HALF), RIGHT_HALF)
        resize(acutance, "logo.png", "b.jpg")
        assert read_image("b.jpg")[8, [8, 56], 0] == pytest.approx([1, 0], abs=0.01)
        assert "laid over white" in acutance.log
    write_straight("texture.png", COLOUR, 0 * RIGHT_HALF)
    resize(acutance, "texture.png", "b.jpg")
    assert read_image("b.jpg").mean() == pytest.approx(COLOUR.mean(), abs=0.01)


def test_texture_with_zero_alpha_is_estimated_from_its_colour(acutance):
    colour = np.round(255 * downsample_through_kernel(load_photograph(128), SOFT).clip(0, 1)) / 255
    write_image("alone.png", colour)
    write_image("a.png", np.dstack([colour, np.zeros((64, 64))]))
    acutance("upscale", "alone.png", "a.png", "-o", "out/")
    assert read_image("out/a.png")[..., :3] == pytest.approx(read_image("out/alone.png"), abs=1.01 / 255)
