"""Colour tags are honoured on reading, and every output declares its colour space."""

import struct
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageCms
from still_files import convert_file
from support import read_header, read_image, write_image

from acutance.core.io.stills.conform import WriteOptions
from acutance.core.io.stills.write import write_plate
from acutance.core.plate.model import Plate

FLAT = np.ones((8, 8, 3), np.float32)
D65 = (0.3127, 0.329)
REC_709 = (0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
P3 = (0.68, 0.32, 0.265, 0.69, 0.15, 0.06)
# The red primary of P3 in linear Rec. 709, from the standards' matrices.
P3_RED = np.array([1.2249, -0.0421, -0.0196])


def make_profile(primaries, gamma, device_space="rgb"):
    return imagecodecs.cms_profile(device_space, whitepoint=D65, primaries=primaries, gamma=gamma)


def write_png_with_chunks(path, colour, **chunks):
    Image.new("RGB", (8, 8), colour).save(path)
    content = Path(path).read_bytes()
    added = [name.encode() + data for name, data in chunks.items()]
    packed_chunks = b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in added
    )
    Path(path).write_bytes(content[:33] + packed_chunks + content[33:])


@pytest.mark.parametrize("name", ["a.tif", "a.png", "a.jpg", "a.webp"])
@pytest.mark.parametrize(
    ("colour", "primaries", "gamma", "linear_rgb"),
    [((46, 46, 46), REC_709, 1.0, 0.1804), ((128, 128, 128), REC_709, 1.8, 0.2892), ((255, 0, 0), P3, 2.2, P3_RED)],
)
def test_icc_profile_is_interpreted(here, *, name, colour, primaries, gamma, linear_rgb):
    Image.new("RGB", (8, 8), colour).save(name, icc_profile=make_profile(primaries, gamma), quality=100, lossless=True)
    convert_file(name, "b.exr")
    assert read_image("b.exr")[3, 3] == pytest.approx(linear_rgb * np.ones(3), abs=0.012 if name == "a.jpg" else 0.002)


def test_grey_profile_is_interpreted_and_converts_to_rgb_format(here):
    Image.new("L", (8, 8), 128).save("a.png", icc_profile=make_profile(None, 1.8, "gray"))
    convert_file("a.png", "b.webp")
    for name in "a.png", "b.webp":
        convert_file(name, "c.exr")
        assert read_image("c.exr") == pytest.approx(0.2892, abs=0.002)


def test_profile_is_embedded_if_supported_and_otherwise_applied(here):
    Image.new("RGB", (8, 8), (128, 128, 128)).save("a.png", icc_profile=make_profile(P3, 1.8))
    for name in "b.png", "b.tif", "b.jpg":
        convert_file("a.png", name)
        with Image.open("a.png") as before, Image.open(name) as after:
            assert (after.info["icc_profile"], after.getpixel((3, 3))) == (before.info["icc_profile"], (128, 128, 128))
            assert "srgb" not in after.info
    convert_file("a.png", "b.tga")
    assert read_image("b.tga") == pytest.approx(1.055 * 0.2892 ** (1 / 2.4) - 0.055, abs=0.003)


def test_inks_are_converted_by_their_profile(here):
    # A press whose every ink prints a neutral grey: paper is white, and all other corners of the table have L = 50.
    ramp = bytes(range(256))
    corners = bytes([255, 128, 128] + [128, 128, 128] * 15)
    table = b"mft1" + bytes(4) + bytes([4, 3, 2, 0]) + struct.pack(">9i", *(65536 * np.eye(3, dtype=int)).ravel())
    table += 4 * ramp + corners + 3 * ramp
    profile_header = struct.pack(">I4xI12s12x4s", 144 + len(table), 0x02100000, b"prtrCMYKLab ", b"acsp").ljust(
        128, b"\0"
    )
    press_profile = profile_header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table
    Image.new("CMYK", (8, 8), (128, 0, 0, 0)).save("a.tif", icc_profile=press_profile)
    convert_file("a.tif", "b.png")
    red, green, blue = read_image("b.png")[3, 3]
    assert (green, blue) == pytest.approx((red, red), abs=0.005)
    assert 0.5 < red < 0.8
    convert_file("a.tif", "b.tif")
    assert bytes(read_header("b.tif").getattribute("ICCProfile")) == press_profile


def test_corrupt_profile_logs_warning_and_is_ignored(here, caplog):
    Image.new("RGB", (8, 8), (118,) * 3).save("a.tif", icc_profile=make_profile(P3, 1.8).replace(b"rXYZ", b"oops"))
    convert_file("a.tif", "b.exr")
    assert "profile is corrupt" in caplog.text
    assert read_image("b.exr") == pytest.approx(0.181, abs=0.002)


@pytest.mark.parametrize(
    ("chromaticities", "stored", "srgb"),
    [
        ((1, 0, 0, 1, 0, 0, 1 / 3, 1 / 3), (0.4124, 0.2126, 0.0193), (1, 0, 0)),
        # ARRI Wide Gamut 3, and Rec. 709's red in it by ARRI's published matrix.
        ((0.684, 0.313, 0.221, 0.848, 0.0861, -0.102, *D65), (0.6313, 0.0368, 0.0174), (1, 0, 0)),
        ((0,) * 8, (1, 0, 0), (1, 0, 0)),
    ],
)
def test_exr_chromaticities_are_interpreted_and_preserved(here, chromaticities, stored, srgb):
    write_image("a.exr", FLAT * stored, attributes={"chromaticities": ("float[8]", chromaticities)})
    convert_file("a.exr", "b.png")
    assert read_image("b.png")[3, 3] == pytest.approx(srgb, abs=0.005)
    convert_file("a.exr", "b.exr")
    assert read_image("b.exr")[3, 3] == pytest.approx(stored)
    assert read_header("b.exr").getattribute("chromaticities") == pytest.approx(chromaticities)


def test_png_gamma_and_primaries_are_interpreted_and_preserved(here):
    primaries = struct.pack(">8I", *(round(value * 1e5) for value in (*D65, *P3)))
    write_png_with_chunks("a.png", (128, 0, 0), gAMA=struct.pack(">I", 50_000), cHRM=primaries)
    convert_file("a.png", "b.png")
    with Image.open("b.png") as image:
        assert (image.info["gamma"], image.info["chromaticity"], "srgb" in image.info) == (0.5, (*D65, *P3), False)
    convert_file("b.png", "c.exr")
    assert read_image("c.exr")[3, 3] == pytest.approx(P3_RED * (128 / 255) ** 2, abs=0.002)


def test_png_code_points_are_interpreted_and_preserved(here):
    write_png_with_chunks("a.png", (255, 0, 0), cICP=bytes([12, 13, 0, 1]))
    convert_file("a.png", "b.png")
    assert read_header("b.png").getattribute("CICP") == (12, 13, 0, 1)
    convert_file("b.png", "c.exr")
    assert read_image("c.exr")[3, 3] == pytest.approx(P3_RED, abs=0.002)


@pytest.mark.parametrize("space", ["linear", "log", "display", "ACEScg", "ACEScct", "sRGB Encoded P3-D65"])
@pytest.mark.parametrize(
    ("name", "depth"),
    [
        ("b.exr", None),
        ("b.dpx", None),
        ("b.tif", None),
        ("b.tif", "float"),
        ("b.png", None),
        ("b.jpg", None),
        ("b.tga", None),
    ],
)
def test_written_colorspace_round_trips(here, space, name, depth):
    linear_rgb = np.array([0.6, 0.3, 0.2], np.float32)
    write_plate(Plate.from_pixels(FLAT * linear_rgb, "linear"), Path(name), WriteOptions(space, depth))
    convert_file(name, "c.hdr")
    assert read_image("c.hdr")[3, 3] == pytest.approx(linear_rgb, abs=0.02)


def test_colorspace_override_replaces_file_tag(here):
    Image.new("RGB", (8, 8), (46,) * 3).save(
        "a.png", icc_profile=ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    )
    convert_file("a.png", "b.png", input_colorspace="linear")
    with Image.open("b.png") as image:
        assert (image.getpixel((3, 3)), image.info["gamma"], "srgb" in image.info) == ((46, 46, 46), 1, False)
    write_image("a.exr", FLAT * 685 / 1023)
    convert_file("a.exr", "b.exr", input_colorspace="log")
    convert_file("b.exr", "c.png")
    assert read_image("c.png") == pytest.approx(1, abs=0.001)


@pytest.mark.parametrize(
    ("space", "red"),
    [("ACEScg", (0.713, 0.293)), ("ACES2065-1", (0.7347, 0.2653)), ("Linear ARRI Wide Gamut 3", (0.684, 0.313))],
)
def test_wide_gamut_exr_has_chromaticities(here, space, red):
    write_image("a.exr", FLAT)
    convert_file("a.exr", "b.exr", input_colorspace=space)
    assert read_header("b.exr").getattribute("chromaticities")[:2] == pytest.approx(red, abs=1e-3)


def test_float_tiff_with_exif_is_linear(here):
    write_image("a.tif", FLAT * 0.18, "float", attributes={"ExposureTime": 0.02})
    convert_file("a.tif", "b.exr")
    assert read_image("b.exr") == pytest.approx(0.18, abs=1e-3)


def test_studio_scene_linear_is_tagged_with_gamut(here, monkeypatch):
    monkeypatch.setenv("OCIO", "ocio://cg-config-latest")
    Image.new("RGB", (8, 8), (255, 0, 0)).save("a.png", icc_profile=make_profile(REC_709, 1.8))
    convert_file("a.png", "b.exr")
    assert read_image("b.exr")[3, 3] == pytest.approx([0.6131, 0.0702, 0.0206], abs=0.002)
    assert read_header("b.exr").getattribute("chromaticities")[:2] == pytest.approx((0.713, 0.293))
