"""Detection and resizing of normal maps."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from support import SOFT, draw_disc, load_photograph, read_image, resize_with_lanczos, write_image

import acutance as api


def make_normals(size):
    y, x = np.mgrid[:size, :size] / size
    vectors = np.dstack([np.sin(19 * x + 7 * y), 0.7 * np.cos(23 * y - 9 * x**2), np.ones_like(x)])
    return vectors / np.linalg.norm(vectors, axis=2, keepdims=True)


@pytest.mark.parametrize(
    ("input_suffix", "output_suffix"), [("png", "png"), ("png", "exr"), ("exr", "exr"), ("signed.exr", "exr")]
)
@pytest.mark.parametrize("has_height", [False, True])
@pytest.mark.slow
def test_normal_map_is_detected_and_keeps_unit_length(acutance, input_suffix, output_suffix, has_height):
    is_signed = "signed" in input_suffix
    stored = make_normals(48) if is_signed else 0.5 + 0.5 * make_normals(48)
    alpha = 0.5 + 0.4 * draw_disc(48, 15, 9) if has_height else np.ones((48, 48, 1))
    # EXR is premultiplied, and PNG is straight.
    write_image(f"a.{input_suffix}", np.dstack([stored * alpha if "exr" in input_suffix else stored, alpha]))
    acutance("upscale", f"a.{input_suffix}", "-o", f"b.{output_suffix}")
    result = read_image(f"b.{output_suffix}")
    colour = result[..., :3] / result[..., 3:] if output_suffix == "exr" else result[..., :3]
    vectors = (colour if is_signed else 2 * colour - 1)[6:-6, 6:-6]
    expected = resize_with_lanczos(make_normals(48))[6:-6, 6:-6]
    assert np.linalg.norm(vectors, axis=2) == pytest.approx(1, abs=0.01)
    assert np.abs(vectors - expected / np.linalg.norm(expected, axis=2, keepdims=True)).max() < 0.015


def test_images_near_unit_sphere_are_treated_as_colour():
    ramp = np.linspace(-1, 1, 48)[:, None, None]
    sky = np.float32([0.3, 0.55, 0.95]) + ramp * [0.02, 0.08, 0] * np.ones((48, 48, 1))
    paper = 0.79 + 0.01 * gaussian_filter(load_photograph(48), (1, 1, 0))
    parameters = {"kernel": api.Shot.of(SOFT), "colorspace": "display"}
    for image in sky, paper:
        expected = api.upscale(image, layers={"rgba": "colour"}, **parameters)
        assert np.array_equal(api.upscale(image, **parameters), expected)


def test_normal_treatment_rejects_layer_without_three_channels(acutance):
    write_image("a.exr", np.ones((8, 8, 4)), channels=[*"RGB", "Depth.Z"])
    message = acutance.get_error("upscale", "a.exr", "-o", "b.exr", "--layer", "Depth=normal")
    assert "a normal layer has 3 channels, but Depth has 1" in message
