"""`describe_plate` matches `read_plate` in everything but the pixels."""

import numpy as np
import pytest
from PIL import Image
from support import load_photograph, make_spec, write_image, write_inks, write_parts

from acutance.core.io.formats.registry import WRITABLE_FORMATS
from acutance.core.io.stills.read import describe_plate, read_plate

RGBA = load_photograph(12)[:8, :, [0, 1, 2, 1]]


def summarise_plate(plate):
    parts = [
        (
            part.data_window,
            part.display_window,
            part.header.to_xml(),
            [(name, plane.dtype, plane.shape) for name, plane in part.channels.items()],
        )
        for part in plate.parts
    ]
    return plate.colorspace, plate.name, plate.file_type, parts


def assert_description_matches(path, colorspace=None):
    description = describe_plate(path, colorspace)
    assert summarise_plate(description) == summarise_plate(read_plate(path, colorspace))
    assert all(plane.strides == (0, 0) for part in description.parts for plane in part.channels.values())


@pytest.mark.parametrize(
    "file_format",
    [file_format for file_format in WRITABLE_FORMATS if not file_format.is_vector],
    ids=lambda file_format: file_format.name,
)
def test_description_matches_plate_for_writable_formats(tmp_path, file_format):
    depth = "float" if file_format.depths == ("float",) else "uint8"
    assert_description_matches(
        write_image(tmp_path / f"a{file_format.suffixes[0]}", RGBA[..., : file_format.channel_counts[-1]], depth)
    )


@pytest.mark.parametrize("suffix", ["gif", "dds", "jp2", "ico"])
def test_description_matches_plate_for_read_only_formats(tmp_path, suffix):
    Image.new("RGBA", (16, 16), (204, 102, 51, 128)).save(tmp_path / f"a.{suffix}")
    assert_description_matches(tmp_path / f"a.{suffix}", "log")


def test_description_matches_parts_windows_and_pixel_types(tmp_path):
    mixed = make_spec(RGBA[..., :3], "half", ["Y", "Z", "id"], {"name": "data"}, x=-2, y=3)
    mixed.channelformats = ("half", "float", "uint")
    assert_description_matches(
        write_parts(tmp_path / "a.exr", [(make_spec(RGBA, "half"), RGBA), (mixed, RGBA[..., :3])])
    )


def test_description_matches_orientation_straight_alpha_and_inks(tmp_path):
    tags = {"Orientation": 6, "tiff:half": 1, "oiio:UnassociatedAlpha": 1}
    assert_description_matches(write_image(tmp_path / "a.tif", RGBA, "half", attributes=tags))
    assert_description_matches(write_inks(tmp_path / "b.tif", RGBA))


def test_description_decodes_no_pixels(tmp_path):
    path = write_image(tmp_path / "a.exr", np.random.default_rng(0).random((64, 64, 3)))
    path.write_bytes(path.read_bytes()[:-20_000])
    assert describe_plate(path).display_window == (0, 0, 64, 64)
