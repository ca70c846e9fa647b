"""Images that wrap have no seam."""

import numpy as np
import OpenEXR
import pytest
from support import SOFT, make_plate, read_image, write_image

from acutance.nodes.read import Read
from acutance.nodes.reformat import Reformat

TEXTURE = make_plate(32) ** 0.45


def measure_seam_errors(acutance, attributes, *options):
    """Return the largest difference, in x and in y, from the result for the texture rolled by half its size."""
    write_image("a.exr", TEXTURE, attributes=attributes)
    for axis in 1, 0:
        write_image(f"{axis}.exr", np.roll(TEXTURE, 16, axis), attributes=attributes)
    acutance("upscale", "a.exr", "0.exr", "1.exr", "-o", "out/", "--kernel", SOFT, "--colorspace", "display", *options)
    result = read_image("out/a.exr")
    return [np.abs(np.roll(result, len(result) // 2, axis) - read_image(f"out/{axis}.exr")).max() for axis in (1, 0)]


def write_lat_long(path, image):
    OpenEXR.File({"type": OpenEXR.scanlineimage, "envmap": OpenEXR.ENVMAP_LATLONG}, {"RGB": image}).write(path)


def make_environment_map(width, height):
    """Return a smooth function of direction in OpenEXR's lat-long layout, whose outer samples lie on the border."""
    latitude = np.linspace(0, np.pi, height)[:, None]
    longitude = np.linspace(0, 2 * np.pi, width)
    return (1 + 0.5 * np.sin(3 * longitude) * np.sin(latitude))[..., None].repeat(3, 2).astype(np.float32)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("wrap_modes", "options", "expected_wraps"),
    [
        ("periodic,periodic", [], [True, True]),
        ("periodic,clamp", ["--mix", 0], [True, False]),
        ("", ["--edges", "wrap", "--scale", 1.5], [True, True]),
        ("periodic,periodic", ["--edges", "clamp", "--mix", 0], [False, False]),
    ],
)
def test_edges_follow_tags_unless_option_overrides(acutance, wrap_modes, options, expected_wraps):
    errors = measure_seam_errors(acutance, {"wrapmodes": wrap_modes}, *options)
    assert [error < 2 / 255 for error in errors] == expected_wraps


@pytest.mark.parametrize("scale", [2, 3])
@pytest.mark.slow
def test_lat_long_map_preserves_directions(here, scale):
    write_lat_long("a.exr", make_environment_map(48, 24))
    result = Reformat(source=Read(file="a.exr"), scale=scale).plate(1).parts[0].pixels("RGB")
    assert result == pytest.approx(make_environment_map(48 * scale, 24 * scale), abs=0.01)


@pytest.mark.slow
def test_lat_long_map_repeats_first_column_and_crop_matches(acutance):
    write_lat_long("a.exr", np.hstack([TEXTURE[:16], TEXTURE[:16, :1]]).astype(np.float32))
    acutance("upscale", "a.exr", "-o", "b.exr", "--kernel", SOFT)
    acutance("upscale", "a.exr", "-o", "crop.exr", "--kernel", SOFT, "--crop", "0,4,8,8")
    assert np.array_equal(read_image("b.exr")[:, 0], read_image("b.exr")[:, -1])
    assert read_image("crop.exr") == pytest.approx(read_image("b.exr")[8:24, :16], abs=1e-4)
