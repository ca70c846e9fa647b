"""Stills through `acutance upscale`: formats, metadata, layers and invalid input."""

import os
from pathlib import Path

import numpy as np
import OpenEXR
import OpenImageIO as oiio
import pytest
from PIL import Image, ImageCms, ImageOps
from still_files import convert_file
from support import (
    SOFT,
    downsample_by_box,
    draw_disc,
    load_photograph,
    make_plate,
    make_spec,
    read_channels,
    read_header,
    read_image,
    read_parts,
    write_image,
    write_inks,
    write_parts,
)

import acutance as api
from acutance.core.plate import plane_store

FLAT = np.ones((8, 8, 3), np.float32)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "pixel_type", "channel_count", "attributes", "fields"),
    [
        ("a.exr", "half", 4, {"compression": "piz"}, {}),
        ("a.exr", "float", 1, {"compression": "zips"}, {"tile_width": 16, "tile_height": 16}),
        ("a.dpx", "uint16", 3, {"oiio:BitsPerSample": 10, "dpx:Transfer": "Printing density"}, {}),
        ("a.dpx", "uint8", 3, {"dpx:Transfer": "ITU-R 709-4"}, {}),
        ("a.tif", "uint16", 3, {"compression": "lzw"}, {}),
        ("a.tif", "float", 4, {"compression": "zip"}, {}),
        ("a.png", "uint16", 2, {}, {}),
        ("a.png", "uint8", 1, {}, {}),
        ("a.jpg", "uint8", 3, {}, {}),
    ],
)
def test_upscale_preserves_format_and_image(acutance, *, name, pixel_type, channel_count, attributes, fields):
    image = np.dstack([0.2 + 0.5 * make_plate(32) ** 0.45, np.ones((32, 32))])[
        ..., [[0], [0, 3], [0, 1, 2], [0, 1, 2, 3]][channel_count - 1]
    ]
    write_image(name, image, pixel_type, attributes=attributes, **fields)
    acutance("upscale", name, "-o", "out/")
    before = read_header(name)
    after = read_header(f"out/{name}")
    assert (after.format, after.channelnames, after.tile_width) == (
        before.format,
        before.channelnames,
        before.tile_width,
    )
    assert {key: after.getattribute(key) for key in attributes} == attributes
    assert downsample_by_box(read_image(f"out/{name}"), 16) == pytest.approx(
        downsample_by_box(read_image(name), 8), abs=0.025
    )


@pytest.mark.slow
def test_upscale_preserves_metadata_and_doubles_pixel_density(acutance):
    attributes = {
        "smpte:TimeCode": (oiio.TypeTimeCode, (0x01020304, 0)),
        "FramesPerSecond": (oiio.TypeRational, (24000, 1001)),
        "worldToCamera": (oiio.TypeMatrix, tuple(map(float, range(16)))),
        "PixelAspectRatio": 2.0,
        "Software": "Renderer 7",
        "lens": "50 µ %s",
    }
    write_image("a.exr", FLAT, attributes=attributes)
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    for name in "a.png", "a.tif", "a.jpg":
        Image.new("RGB", (8, 8)).save(name, dpi=(300, 300), icc_profile=profile)
    acutance("upscale", "a.exr", "a.png", "a.tif", "a.jpg", "-o", "out/")
    assert [read_header("out/a.exr").getattribute(key) for key in attributes] == [
        read_header("a.exr").getattribute(key) for key in attributes
    ]
    for name in "a.png", "a.tif", "a.jpg":
        with Image.open(f"out/{name}") as image:
            assert (image.info["icc_profile"], round(float(image.info["dpi"][0]))) == (profile, 600)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_display_orientation_is_preserved(here, orientation):
    write_image("a.jpg", load_photograph(32)[:16], attributes={"Orientation": orientation})
    with Image.open("a.jpg") as image:
        expected = np.asarray(ImageOps.exif_transpose(image)) / 255
    for name in "b.jpg", "b.png":
        convert_file("a.jpg", name)
        with Image.open(name) as image:
            assert downsample_by_box(np.asarray(ImageOps.exif_transpose(image)) / 255, 4) == pytest.approx(
                downsample_by_box(expected, 4), abs=0.05
            )


@pytest.mark.slow
def test_palettes_inks_and_low_straight_alpha_are_preserved(acutance):
    Image.new("RGB", (8, 8), (255, 0, 0)).convert("P").save("palette.png")
    Image.new("RGB", (8, 8), (255, 0, 0)).convert("P").save("palette.tif")
    write_inks("inks.tif", np.ones((8, 8, 4)) * [0.2, 0.4, 0.6, 0.8])
    write_image("faint.png", np.ones((8, 8, 4)) * [0.8, 0.4, 0.2, 2 / 255])
    acutance("upscale", "palette.png", "palette.tif", "inks.tif", "faint.png", "-o", "out/")
    for name in "palette.png", "palette.tif":
        assert read_image(f"out/{name}")[3, 3] == pytest.approx([1, 0, 0], abs=0.005)
    assert read_header("out/inks.tif").channelnames == ("C", "M", "Y", "K")
    for name in "inks.tif", "faint.png":
        assert read_image(f"out/{name}")[3, 3] == pytest.approx(read_image(name)[3, 3])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "value", "options", "target", "expected"),
    [
        ("a.exr", 0.18, [], "b.png", 0.4614),
        ("a.png", 0.4614, [], "b.exr", 0.18),
        ("a.dpx", 685 / 1023, [], "b.exr", 1.0),
        ("a.dpx", 95 / 1023, [], "b.exr", 0.0),
        ("a.exr", 1.0, [], "b.dpx", 685 / 1023),
        ("a.dpx", 0.391, ["--colorspace", "ARRI LogC3 (EI800)"], "b.exr", 0.18),
        ("a.exr", 0.5, ["--colorspace", "sRGB"], "b.png", 0.5),
    ],
)
def test_format_change_converts_colorspace(acutance, *, source, value, options, target, expected):
    write_image(
        source, FLAT * value, "float" if "exr" in source else "uint16", attributes={"dpx:Transfer": "Logarithmic"}
    )
    acutance("upscale", source, "-o", target, "--kernel", SOFT, *options)
    assert read_image(target) == pytest.approx(expected, abs=0.003)


@pytest.mark.slow
def test_tagged_gamut_is_converted(acutance):
    write_image("a.exr", FLAT * [0.6131, 0.0702, 0.0206], attributes={"oiio:ColorSpace": "lin_ap1_scene"})
    acutance("upscale", "a.exr", "-o", "b.png")
    assert read_image("b.png")[3, 3] == pytest.approx([1, 0, 0], abs=0.01)


@pytest.mark.slow
def test_studio_config_file_rules_are_honoured(acutance, monkeypatch):
    Path("config.ocio").write_text(
        """ocio_profile_version: 2
roles: {default: lin, scene_linear: lin}
file_rules:
  - !<Rule> {name: cubes, colorspace: cubed, pattern: "*_cubed*", extension: "*"}
  - !<Rule> {name: Default, colorspace: default}
displays: {d: [!<View> {name: v, colorspace: lin}]}
colorspaces:
  - !<ColorSpace> {name: lin}
  - !<ColorSpace> {name: cubed, to_scene_reference: !<ExponentTransform> {value: [3, 3, 3, 1]}}
"""
    )
    monkeypatch.setenv("OCIO", str(Path("config.ocio").absolute()))
    write_image("a_cubed.tif", FLAT * 0.6, "uint16")
    acutance("upscale", "a_cubed.tif", "-o", "b.exr")
    assert read_image("b.exr") == pytest.approx(0.216, abs=0.002)


@pytest.mark.slow
def test_log_plate_is_deblurred_in_scene_linear():
    def encode_cineon(linear_rgb):
        return (685 + 300 * np.log10(linear_rgb * 0.9892 + 0.0108)) / 1023

    linear_rgb = make_plate() * 4
    assert api.upscale(encode_cineon(linear_rgb), colorspace="log", kernel=SOFT) == pytest.approx(
        encode_cineon(api.upscale(linear_rgb, kernel=SOFT)), abs=0.004
    )


@pytest.mark.slow
def test_each_layer_gets_its_own_treatment(acutance):
    key = make_plate()
    fill = make_plate()[::-1] * draw_disc(48, 12)
    alpha = draw_disc(48, 20, 3)
    steps = np.where(draw_disc(48, 15) > 0.5, 7.25, -3).astype(np.float32)
    layers = {
        "": (key + fill, "RGB"),
        "key.": (key, "RGB"),
        "pointLight1.": (fill, "RGB"),
        "N.": (steps.repeat(3, 2), "RGB"),
        "P.": (steps.repeat(3, 2), "XYZ"),
        "forward.": (steps.repeat(2, 2), "uv"),
        "odd.": (steps.repeat(3, 2), "RGB"),
        "depth.": (steps, "Z"),
        "hair_mask.": (alpha, "R"),
    }
    names = [prefix + component for prefix, (_, components) in layers.items() for component in components]
    write_image(
        "a.exr", np.dstack([pixels for pixels, _ in layers.values()]), channels=names, attributes={"compression": "zip"}
    )
    acutance("upscale", "a.exr", "-o", "b.exr", "--layer", "odd=data", "--scale", 3, "--compression", "dwaa")
    output_channels = read_channels("b.exr")
    assert output_channels["key.G"] + output_channels["pointLight1.G"] == pytest.approx(
        output_channels["G"], rel=0.01, abs=1e-4
    )
    assert min(output_channels["key.G"].min(), output_channels["pointLight1.G"].min()) >= 0
    for name in "N.R", "P.Y", "odd.B", "depth.Z":
        assert set(np.unique(output_channels[name])) == {7.25, -3}
    assert set(np.unique(output_channels["forward.v"])) == {21.75, -9}
    assert (output_channels["hair_mask.R"].min(), output_channels["hair_mask.R"].max()) == (0, 1)
    assert len(np.unique(output_channels["hair_mask.R"])) > 3 * len(np.unique(alpha))


@pytest.mark.slow
def test_parts_and_views_are_preserved_and_sharpened(acutance):
    left = make_plate(32)
    right = left[:, ::-1]
    parts = [
        (make_spec(left, "half", attributes={"name": "rgba_left", "view": "left"}), left),
        (make_spec(right, "half", attributes={"name": "rgba_right", "view": "right"}, x=4), right),
        (make_spec(left, attributes={"name": "normal_left", "view": "left"}), left),
    ]
    write_parts("a.exr", parts)
    acutance("upscale", "a.exr", "-o", "b.exr", "--kernel", SOFT)
    (_, new_left), (spec, new_right), (_, normals) = read_parts("b.exr")
    assert (spec.x, spec.getattribute("view")) == (8, "right")
    assert np.abs(np.diff(new_right, axis=0)).mean() == pytest.approx(np.abs(np.diff(new_left, axis=0)).mean(), rel=0.1)
    assert set(map(tuple, normals.reshape(-1, 3))) <= set(map(tuple, left.reshape(-1, 3)))


@pytest.mark.slow
def test_integer_ids_are_exact(acutance):
    ids = np.arange(64, dtype=np.uint32).reshape(8, 8) + 4_000_000_001
    OpenEXR.File({"type": OpenEXR.scanlineimage}, {"RGB": FLAT.astype(np.float16), "object": ids}).write("a.exr")
    acutance("upscale", "a.exr", "-o", "b.exr")
    assert np.array_equal(OpenEXR.File("b.exr").channels()["object"].pixels, ids.repeat(2, 0).repeat(2, 1))


@pytest.mark.slow
def test_disk_backed_planes_give_identical_output(acutance, monkeypatch):
    write_image("a.exr", np.dstack([make_plate(), make_plate()[::-1]]), channels=[*"RGB", "key.R", "key.G", "key.B"])
    acutance("upscale", "a.exr", "-o", "memory.exr", "--kernel", SOFT)
    monkeypatch.setattr(plane_store, "_MAX_BYTES_IN_MEMORY", 12_000)
    acutance("upscale", "a.exr", "-o", "disk.exr", "--kernel", SOFT)
    assert np.array_equal(read_image("memory.exr"), read_image("disk.exr"))


@pytest.mark.slow
def test_half_does_not_overflow_and_float_preserves_full_range(acutance):
    write_image("half.exr", 65504 * draw_disc(24, 5).repeat(3, 2), "half")
    write_image("float.exr", np.kron([[3e38, -3e38], [1e-30, 1]], np.ones((24, 24))))
    acutance("upscale", "half.exr", "float.exr", "-o", "out/", "--kernel", SOFT)
    assert np.isfinite(read_image("out/half.exr")).all()
    assert read_image("out/float.exr")[20::48, 20::48, 0] == pytest.approx(
        np.array([[3e38, -3e38], [1e-30, 1]]), rel=1e-3
    )


@pytest.mark.parametrize("name", ["a.exr", "a.png", "a.jpg", "a.tif", "a.dpx"])
def test_truncated_file_is_rejected(acutance, name):
    path = write_image(name, load_photograph(128))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert name in acutance.get_error("upscale", name, "-o", "out.exr")
    assert os.listdir() == [name]  # noqa: PTH208 (only names are compared)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.exr", "-o", "b.exr"], "missing.exr: cannot read"),
        (["text.exr", "-o", "b.exr"], "text.exr: corrupt, or not an image"),
        (["none.####.exr", "-o", "b.####.exr"], "no frames"),
        (["a.exr", "-o", "b.xyz"], "b.xyz: unknown format"),
        (["a.exr", "-o", "./a.exr"], "overwrite an input"),
        (["a.exr", "-o", "link.exr"], "overwrite an input"),
        (["a.exr", "-o", "./"], "overwrite an input"),
        (["a.exr", "sub/a.exr", "-o", "out/"], "two outputs"),
        (["a.exr", "sub/a.exr", "-o", "b.exr"], "need a directory"),
        (["a.exr", "-o", "text.exr/b.exr"], "not a directory"),
        (["a.exr", "-o", "b.exr", "--kernel", "bicubc:1"], "'bicubic'"),
        (["a.exr", "-o", "b.exr", "--kernel", "disk:1,x"], "valid number"),
        (["a.exr", "-o", "b.exr", "--kernel", "disk:9"], "less than or equal to 4"),
        (["a.exr", "-o", "b.exr", "--kernel", "gone.yaml"], "gone.yaml"),
        (["a.exr", "-o", "b.exr", "--kernel", "black.exr"], "black.exr: a kernel's values"),
        (["a.exr", "-o", "b.exr", "--weights", "text.exr"], "text.exr: not a weights file"),
        (["a.exr", "-o", "b.exr", "--compression", "zap"], "no compression 'zap'"),
        (["a.exr", "-o", "b.exr", "--colorspace", "ACEScgg"], "'ACEScg'"),
        (["a.exr", "-o", "b.exr", "--layer", "nope=data"], "no layer is called 'nope'"),
        (["a.exr", "-o", "b.exr", "--scale", "9"], "less than or equal to 8"),
        (["a.exr", "-o", "b.exr", "--frames", "1-x"], "not a frame range"),
        (["deep.exr", "-o", "b.exr"], "deep data; flatten"),
        (["huge.exr", "-o", "b.exr"], "past the limit"),
    ],
)
def test_invalid_input_prints_one_error_and_modifies_no_file(acutance, here, arguments, message):
    for name in "a.exr", "sub/a.exr":
        write_image(name, FLAT)
    write_image("black.exr", 0 * FLAT)
    write_image("huge.exr", FLAT, full_width=100_000, full_height=100_000)
    Path("text.exr").write_text("hello")
    Path("link.exr").symlink_to("a.exr")
    oiio.ImageBufAlgo.deepen(oiio.ImageBuf(FLAT)).write("deep.exr")
    before = {path: path.read_bytes() for path in here.rglob("*") if path.is_file()}
    assert message in acutance.get_error("upscale", *arguments)
    assert {path: path.read_bytes() for path in here.rglob("*") if path.is_file()} == before


@pytest.mark.slow
def test_unrelated_layer_or_page_gets_no_detail_from_beauty(acutance):
    flat = np.full((48, 48, 3), 0.6, np.float32)
    write_image("a.exr", np.dstack([make_plate(), flat]), channels=[*"RGB", "albedo.R", "albedo.G", "albedo.B"])
    write_parts("a.tif", [(make_spec(page, "uint16"), page) for page in (make_plate() + 0.1, flat[:20] / 10)])
    acutance("upscale", "a.exr", "a.tif", "-o", "out/")
    assert np.ptp(read_channels("out/a.exr")["albedo.G"]) == 0
    assert np.ptp(read_parts("out/a.tif")[1][1]) == 0


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.dpx", "a.tif", "a.jpg"])
def test_provenance_record_preserves_metadata_across_renders(acutance, name):
    write_image(name, FLAT, attributes={"Software": "Scanner 3"})
    acutance("upscale", name, "-o", "once/", "--kernel", SOFT)
    acutance("upscale", f"once/{name}", "-o", "twice/", "--kernel", SOFT)
    assert read_header(f"twice/{name}").getattribute("Software") == "Scanner 3"
    assert Path(f"twice/{name}").read_bytes().count(b"acutance-1:") == 1
