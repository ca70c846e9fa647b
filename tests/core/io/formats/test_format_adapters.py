"""Each format is read correctly, and written as itself or as the nearest writable format."""

import json
import struct
from pathlib import Path

import imagecodecs
import Imath
import numpy as np
import OpenEXR
import OpenImageIO as oiio
import pytest
import tifffile
from PIL import Image, PngImagePlugin
from still_files import convert_file
from support import (
    SHARP,
    SOFT,
    downsample_by_box,
    downsample_through_kernel,
    load_photograph,
    make_spec,
    read_channels,
    read_header,
    read_image,
    read_parts,
    resize,
    write_image,
    write_parts,
)

from acutance.core.errors import AcutanceError
from acutance.core.io.formats.registry import get_writable_name

FLAT = np.ones((8, 8, 3), np.float32)
COLOUR = np.array([0.8, 0.4, 0.2])
INKS = np.array([0.2, 0.4, 0.6, 0.1])


def make_flat_image(values, dtype):
    """Return an 8x8 image of `values`, scaled so that 1 is white in `dtype`."""
    white = 1 if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max
    return (np.ones((8, 8, 1)) * values * white).astype(dtype)


def read_page(path, index=0):
    with tifffile.TiffFile(path) as file:
        page = file.pages[index]
        return page.photometric.name, [int(extra) for extra in page.extrasamples], page.asarray()


@pytest.mark.parametrize("suffix", ["tga", "bmp", "webp", "hdr", "jxl", "ppm", "pfm", "sgi", "iff", "rla"])
def test_directory_output_uses_source_format_and_resumes(acutance, suffix):
    name = f"a.{suffix}"
    write_image(name, load_photograph(16), "float" if suffix in ("hdr", "pfm") else "uint8")
    resize(acutance, name, "out/")
    assert read_header(f"out/{name}").format == read_header(name).format
    assert downsample_by_box(read_image(f"out/{name}"), 8) == pytest.approx(
        downsample_by_box(read_image(name), 4), abs=0.02
    )
    resize(acutance, name, "out/", "--resume")
    assert "0 rendered, 1 already" in acutance.out


@pytest.mark.parametrize("suffix", ["dpx", "tga", "bmp", "webp", "hdr", "jxl", "ppm", "pfm", "sgi", "iff", "jpg"])
def test_grey_with_alpha_converts_to_any_format(here, suffix):
    write_image("a.png", np.ones((8, 8, 2)) * [0.4614, 1], "uint16")
    convert_file("a.png", f"b.{suffix}")
    convert_file(f"b.{suffix}", "c.exr")
    assert read_image("c.exr")[..., 0] == pytest.approx(0.18, abs=0.004)


@pytest.mark.parametrize(("source", "target"), [("a.dds", "a.tif"), ("a.gif", "a.png"), ("a.jp2", "a.tif")])
def test_read_only_format_is_written_as_nearest_lossless_format(acutance, source, target):
    Image.new("RGB", (8, 8), (204, 102, 51)).save(source)
    resize(acutance, source, "out/")
    assert read_image(f"out/{target}")[3, 3, :3] == pytest.approx(COLOUR)


@pytest.mark.parametrize(
    "dtype", ["uint8", "uint16", "int8", "int16", "uint32", "int32", "float16", "float32", "float64"]
)
def test_tiff_preserves_sample_type(here, dtype):
    stored = make_flat_image([0.8, 0.4, 0.2 if dtype[0] == "u" else -0.2], dtype)
    tifffile.imwrite("a.tif", stored, photometric="rgb")
    convert_file("a.tif", "b.tif")
    result = tifffile.imread("b.tif")
    assert result.dtype == dtype
    assert result[3, 3] == pytest.approx(stored[3, 3], rel=1e-6)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("extra_samples", [[], [2]])
def test_min_is_white_tiff_is_not_inverted(here, dtype, extra_samples):
    stored = make_flat_image([0.2, 0.6][: 1 + len(extra_samples)], dtype)
    tifffile.imwrite("a.tif", stored.squeeze(), photometric="miniswhite", extrasamples=extra_samples)
    convert_file("a.tif", "b.tif")
    assert read_page("b.tif")[:2] == ("MINISBLACK", extra_samples)
    assert read_image("b.tif")[3, 3] == pytest.approx([0.8, 0.6][: 1 + len(extra_samples)], abs=1e-4)


@pytest.mark.parametrize(
    ("photometric", "count", "extra_samples", "options"),
    [
        ("separated", 4, [], {}),
        ("separated", 4, [2], {"byteorder": ">"}),
        ("separated", 4, [1], {"compression": "lzw"}),
        ("separated", 4, [0, 2, 0], {"tile": (16, 16)}),
        ("minisblack", 1, [0], {}),
        ("minisblack", 1, [2, 0], {}),
        ("rgb", 3, [0], {}),
        ("rgb", 3, [2, 0], {}),
    ],
)
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_tiff_preserves_photometric_interpretation_on_every_page(
    here, *, photometric, count, extra_samples, options, dtype
):
    stored = make_flat_image([*INKS[:count], *[0.7] * len(extra_samples)], dtype)
    for _ in range(2):
        tifffile.imwrite(
            "a.tif", stored, photometric=photometric, extrasamples=extra_samples, append=True, metadata=None, **options
        )
    convert_file("a.tif", "b.tif")
    for index in range(2):
        *labels, result = read_page("b.tif", index)
        assert labels == [photometric.upper(), extra_samples]
        assert np.array_equal(result[3, 3], stored[3, 3])


def test_group4_tiff_is_not_inverted(here):
    Image.new("1", (8, 8), 1).save("a.tif", compression="group4", tiffinfo={262: 0})
    convert_file("a.tif", "b.png")
    with Image.open("a.tif") as image:
        assert (image.tag_v2[262], read_image("b.png").mean()) == (0, np.asarray(image).mean())


def test_named_inks_are_preserved_in_tiff_and_rejected_elsewhere(acutance):
    tags = [(332, "H", 1, 2), (333, "s", 0, b"Gold\0Teal\0Rust\0Plum\0"), (334, "H", 1, 4)]
    tifffile.imwrite("a.tif", make_flat_image(INKS, "uint16"), photometric="separated", extratags=tags)
    convert_file("a.tif", "b.tif")
    assert (read_page("b.tif")[0], read_header("b.tif").channelnames) == ("SEPARATED", ("Gold", "Teal", "Rust", "Plum"))
    assert np.array_equal(read_page("b.tif")[2][3, 3], make_flat_image(INKS, "uint16")[3, 3])
    assert "not CMYK" in acutance.get_error("upscale", "a.tif", "-o", "b.png")


def test_inks_with_alpha_become_rgb_with_alpha(here):
    tifffile.imwrite("a.tif", make_flat_image([*INKS, 0.5], "uint16"), photometric="separated", extrasamples=[2])
    convert_file("a.tif", "b.png")
    assert read_image("b.png")[3, 3] == pytest.approx([*(1 - INKS[:3]) * 0.9, 0.5], abs=1e-4)


def test_lab_tiff_converts_to_srgb(here):
    # The Lab of sRGB's blue, under D50.
    lab = np.array([29.57 * 655.35, 68.29 * 256, -112.03 * 256]).astype(int).astype(np.uint16)
    tifffile.imwrite("a.tif", np.tile(lab, (8, 8, 1)), photometric="cielab")
    convert_file("a.tif", "b.tif")
    assert (read_page("b.tif")[0], read_page("b.tif")[2].dtype) == ("RGB", np.uint16)
    assert read_image("b.tif")[3, 3] == pytest.approx([0, 0, 1], abs=0.005)


@pytest.mark.parametrize("source", ["a.jpg", "a.tif"])
def test_jpeg_compressed_cmyk_is_preserved(acutance, source):
    Image.fromarray(make_flat_image(INKS, "uint8"), "CMYK").save(source, compression="jpeg", dpi=(300, 300))
    for target in source.replace("a.", "b."), "c.tif":
        resize(acutance, source, target)
        with Image.open(target) as image:
            assert (image.mode, round(float(image.info["dpi"][0]))) == ("CMYK", 600)
            assert np.asarray(image)[3, 3] / 255 == pytest.approx(INKS, abs=0.01)


def write_psd(path, planes, mode, *, has_transparency=False, is_run_length_encoded=False):
    """Write a flat 8-bit file. Transparency is declared by the block that Photoshop writes for it."""
    file_header = b"8BPS" + struct.pack(">H6xHIIHH", 1, len(planes), 8, 8, 8, mode)
    layers = bytes(8) + b"8BIMMtrn" + bytes(4) if has_transparency else b""
    rows = [bytes([value] * 8) for value in planes for _ in range(8)]
    if is_run_length_encoded:
        rows = [imagecodecs.packbits_encode(row) for row in rows]
        rows.insert(0, b"".join(struct.pack(">H", len(row)) for row in rows))
    Path(path).write_bytes(
        file_header
        + bytes(8)
        + struct.pack(">I", len(layers))
        + layers
        + struct.pack(">H", is_run_length_encoded)
        + b"".join(rows)
    )


@pytest.mark.parametrize(
    ("planes", "mode", "options", "labels", "expected"),
    [
        ([204, 102, 51, 77], 3, {}, ["RGB", [0]], [204, 102, 51, 77]),
        ([204, 77], 1, {"is_run_length_encoded": True}, ["MINISBLACK", [0]], [204, 77]),
        ([204, 102, 51, 255], 4, {"is_run_length_encoded": True}, ["SEPARATED", []], [51, 153, 204, 0]),
        ([255, 224, 204, 51], 3, {"has_transparency": True}, ["RGB", [2]], [255, 100, 0, 51]),
    ],
)
def test_psd_distinguishes_inks_alpha_and_extra_channels(here, *, planes, mode, options, labels, expected):
    write_psd("a.psd", planes, mode, **options)
    convert_file("a.psd", get_writable_name(Path("a.psd")))
    *actual_labels, pixels = read_page("a.tif")
    assert (actual_labels, list(pixels[3, 3])) == (labels, expected)


@pytest.mark.parametrize("is_run_length_encoded", [False, True])
def test_truncated_psd_is_rejected(here, is_run_length_encoded):
    write_psd("a.psd", [204, 102, 51, 255], 4, is_run_length_encoded=is_run_length_encoded)
    Path("a.psd").write_bytes(Path("a.psd").read_bytes()[:-6])
    with pytest.raises(AcutanceError, match="corrupt"):
        convert_file("a.psd", "b.tif")


def test_pages_of_different_sizes_and_colorspaces_convert_to_one_exr(here):
    pages = {"uint16": 0.4614 * FLAT, "float": 0.18 * FLAT[:4]}
    write_parts("a.tif", [(make_spec(pixels, dtype), pixels) for dtype, pixels in pages.items()])
    convert_file("a.tif", "b.exr")
    assert [pixels.shape for _, pixels in read_parts("b.exr")] == [(8, 8, 3), (4, 8, 3)]
    assert [pixels.mean() for _, pixels in read_parts("b.exr")] == pytest.approx([0.18, 0.18], abs=1e-3)


@pytest.mark.parametrize("code", range(8))
def test_dpx_is_written_in_display_orientation(here, code):
    content = bytearray(write_image("a.dpx", load_photograph(32)[:16], "uint16").read_bytes())
    content[768:770] = code.to_bytes(2, "big" if content[:4] == b"SDPX" else "little")
    Path("a.dpx").write_bytes(content)
    # SMPTE 268's bits: right to left, bottom to top, and lines that run down the frame.
    expected = read_image("a.dpx").transpose(1, 0, 2) if code & 4 else read_image("a.dpx")
    expected = expected[:: -1 if code & 2 else 1, :: -1 if code & 1 else 1]
    convert_file("a.dpx", "b.dpx")
    assert read_header("b.dpx").get_int_attribute("Orientation") == 1
    assert downsample_by_box(read_image("b.dpx"), 4) == pytest.approx(downsample_by_box(expected, 4), abs=0.02)


def test_rotation_inverts_pixel_aspect(here):
    write_image("a.tif", FLAT, attributes={"Orientation": 6, "PixelAspectRatio": 2.0})
    convert_file("a.tif", "b.exr")
    assert read_header("b.exr").get_float_attribute("PixelAspectRatio") == 0.5


@pytest.mark.parametrize("user_data", [b"", b"Scanner".ljust(32, b"\0") + b"its own data"])
def test_dpx_has_final_name_and_user_id_before_provenance_record(acutance, user_data):
    attributes = {"dpx:UserData": (f"uint8[{len(user_data)}]", np.frombuffer(user_data, np.uint8))} if user_data else {}
    write_image("a.dpx", FLAT, attributes=attributes)
    resize(acutance, "a.dpx", "b.dpx")
    content = Path("b.dpx").read_bytes()
    assert content[36:136].rstrip(b"\0") == b"b.dpx"
    assert content[2048:].startswith((user_data or b"Acutance".ljust(32, b"\0")) + b"acutance-1:")


def test_png_text_preserves_unicode(here):
    text = {"Title": "façade", "Comment": "東京 → Zürich", "Source": "long " * 99}
    info = PngImagePlugin.PngInfo()
    for keyword, value in text.items():
        info.add_text(keyword, value, zip=keyword != "Title")
    Image.new("RGB", (8, 8)).save("a.png", pnginfo=info)
    convert_file("a.png", "b.png")
    with Image.open("b.png") as image:
        assert {keyword: image.text[keyword] for keyword in text} == text


def test_scanline_and_tiled_parts_preserve_layout(acutance):
    tiled = {"type": OpenEXR.tiledimage, "tiles": OpenEXR.TileDescription()}
    depth = load_photograph(8)[..., 0].copy()
    parts = [
        OpenEXR.Part({"type": OpenEXR.scanlineimage}, {"RGB": FLAT}, "rgba"),
        OpenEXR.Part(tiled, {"Z": depth}, "z"),
    ]
    for order in parts, parts[::-1]:
        OpenEXR.File(order).write("a.exr")
        resize(acutance, "a.exr", "b.exr")
        after = {spec.getattribute("name"): (spec.tile_width, pixels) for spec, pixels in read_parts("b.exr")}
        assert (after["rgba"][0], after["z"][0]) == (0, 32)
        assert np.array_equal(after["z"][1][::2, ::2, 0], depth)


@pytest.mark.parametrize(
    ("options", "flag"), [([], 1), (["--compression", "piz"], 0), (["--depth", "float"], 0), (["--sigma-layer"], 0)]
)
def test_aces_container_flag_is_set_only_if_compliant(acutance, options, flag):
    write_image("a.exr", FLAT, "half", attributes={"openexr:ACESContainerPolicy": "strict", "compression": "none"})
    resize(acutance, "a.exr", "b.exr", *options)
    assert read_header("b.exr").get_int_attribute("acesImageContainerFlag") == flag
    assert read_header("b.exr").getattribute("chromaticities") == read_header("a.exr").getattribute("chromaticities")


@pytest.mark.parametrize("step", [1, 2])
def test_luminance_and_chroma_are_read_as_rgb(here, step):
    luminance = COLOUR @ [0.2126, 0.7152, 0.0722]
    # Only OpenEXR's older interface writes channels of different sizes.
    half = Imath.PixelType(Imath.PixelType.HALF)
    stored = OpenEXR.Header(8, 8)
    stored["channels"] = {"Y": Imath.Channel(half)} | dict.fromkeys(("RY", "BY"), Imath.Channel(half, step, step))
    stored["owner"] = b"us"
    chroma = {
        name: np.full(64 // step**2, value / luminance - 1) for name, value in (("RY", COLOUR[0]), ("BY", COLOUR[2]))
    }
    file = OpenEXR.OutputFile("a.exr", stored)
    file.writePixels(
        {name: plane.astype(np.float16).tobytes() for name, plane in (chroma | {"Y": np.full(64, luminance)}).items()}
    )
    file.close()
    convert_file("a.exr", "b.exr")
    assert read_image("b.exr") == pytest.approx(np.tile(COLOUR, (8, 8, 1)), abs=0.002)
    assert read_header("b.exr").getattribute("Copyright") == "us"


@pytest.mark.slow
def test_cryptomatte_sidecar_manifest_is_embedded(acutance):
    identity = np.array([0x3F000001], np.uint32).view(np.float32)[0]
    attributes = {"cryptomatte/abc/name": "crypto", "cryptomatte/abc/manif_file": "names/c.json"}
    write_image(
        "in/a.exr", np.ones((8, 8, 5)) * [1, 1, 1, identity, 1], None, [*"RGB", "crypto00.R", "crypto00.G"], attributes
    )
    Path("in/names").mkdir()
    Path("in/names/c.json").write_text(json.dumps({"héro": "3f000001"}, ensure_ascii=False), encoding="utf-8")
    resize(acutance, "in/a.exr", "out/")
    assert json.loads(read_header("out/a.exr").getattribute("cryptomatte/abc/manifest")) == {"héro": "3f000001"}
    assert read_header("out/a.exr").getattribute("cryptomatte/abc/manif_file") is None
    resize(acutance, "out/a.exr", "again.exr", "--matte", "hero=hé*")
    assert (read_channels("again.exr")["crypto00.R"] == identity).all()
    Path("in/names/c.json").write_text("{}")
    resize(acutance, "in/a.exr", "out/", "--resume")
    assert "1 rendered" in acutance.out


@pytest.mark.parametrize("name", ["a.exr", "a.tx"])
def test_texture_gets_all_mip_levels(acutance, name):
    assert oiio.ImageBufAlgo.make_texture(oiio.MakeTxTexture, oiio.ImageBuf(load_photograph(16)[:8].copy()), name)
    resize(acutance, name, "out/")
    levels = [oiio.ImageBuf(f"out/{name}", 0, level).get_pixels("float") for level in range(6)]
    assert [level.shape[:2] for level in levels] == [(16, 32), (8, 16), (4, 8), (2, 4), (1, 2), (1, 1)]
    assert levels[2] == pytest.approx(downsample_by_box(levels[0], 4), abs=0.002)
    assert levels[5][0, 0] == pytest.approx(levels[0].mean((0, 1)), abs=0.002)


@pytest.mark.parametrize("envmap", [OpenEXR.ENVMAP_LATLONG, OpenEXR.ENVMAP_CUBE])
def test_environment_map_tag_is_preserved(here, envmap):
    OpenEXR.File({"type": OpenEXR.scanlineimage, "envmap": envmap}, {"RGB": np.ones((48, 8, 3), "f")}).write("a.exr")
    convert_file("a.exr", "b.exr")
    assert OpenEXR.File("b.exr").header()["envmap"] == envmap


@pytest.mark.slow
def test_kernel_is_estimated_for_each_tiff_page(acutance):
    soft, sharp = (downsample_through_kernel(load_photograph(128), kernel).clip(0, 1) for kernel in (SOFT, SHARP))
    write_parts("a.tif", [(make_spec(pixels, "uint16"), pixels) for pixels in (soft, sharp)])
    write_image("soft.tif", soft, "uint16")
    write_image("sharp.tif", sharp, "uint16")
    acutance("upscale", "a.tif", "soft.tif", "sharp.tif", "-o", "out/")
    for (_, pixels), single_page_name in zip(read_parts("out/a.tif"), ("out/soft.tif", "out/sharp.tif"), strict=True):
        assert np.array_equal(pixels, read_image(single_page_name))


@pytest.mark.slow
def test_size_over_format_limit_is_rejected_before_rendering(acutance):
    write_image("a.png", np.ones((2, 9000, 3)))
    assert acutance.get_exit_code("upscale", "a.png", "-o", "b.webp") == 2
    assert "limited to 16383 pixels" in acutance.err
