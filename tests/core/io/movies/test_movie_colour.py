"""Movie colour, compared with the standards' code values and never with FFmpeg's conversions."""

import os
import struct
from pathlib import Path

import av
import numpy as np
import pytest
from clips import convert, get_planes, get_rejection, make_frame, make_numbered_frames, read_clip, transcode, write_clip
from support import read_header, read_image, write_image

from acutance.core.io.movies.reader import Movie

BARS = np.array([[1, 1, 1], [1, 1, 0], [0, 1, 1], [0, 1, 0], [1, 0, 1], [1, 0, 0], [0, 0, 1], [0, 0, 0]], float)
# Y, Cb and Cr of 100% bars in ten bits of video range, for BT.709, BT.601 and BT.2020.
CODES = {
    1: [
        [940, 877, 754, 691, 313, 250, 127, 64],
        [512, 64, 615, 167, 857, 409, 960, 512],
        [512, 553, 64, 105, 919, 960, 471, 512],
    ],
    6: [
        [940, 840, 678, 578, 426, 326, 164, 64],
        [512, 64, 663, 215, 809, 361, 960, 512],
        [512, 585, 64, 137, 887, 960, 439, 512],
    ],
    9: [
        [940, 888, 710, 658, 346, 294, 116, 64],
        [512, 64, 637, 189, 835, 387, 960, 512],
        [512, 548, 64, 100, 924, 960, 476, 512],
    ],
}
WIDTH, HEIGHT = 256, 128
VIDEO, FULL = 1, 2
BAR_CENTRES = np.arange(16, WIDTH, 32)


def compute_bar_codes(matrix, bits, levels):
    """Return CODES for `matrix` at depth `bits` and range `levels`, by H.273, accurate to half a 10-bit step."""
    codes = np.array(CODES[matrix], float)
    if levels == VIDEO:
        return codes * 2.0 ** (bits - 10)
    normalised = (codes - [[64], [512], [512]]) / [[876], [896], [896]]
    return (normalised * (2**bits - 1) + np.array([[0], [1], [1]]) * 2 ** (bits - 1)).clip(0, 2**bits - 1)


def make_bars_frame(pixel_format, matrix, levels, size=(WIDTH, HEIGHT)):
    blank = av.VideoFrame(*size, pixel_format)
    rows = compute_bar_codes(matrix, blank.format.components[0].bits, levels).round()
    planes = [
        np.tile(row.repeat(plane.width // 8), (plane.height, 1)) for row, plane in zip(rows, blank.planes, strict=True)
    ]
    return make_frame(planes, pixel_format)


def assert_bars(frame, matrix, levels, max_steps):
    bits = frame.format.components[0].bits
    actual = [plane[len(plane) // 2, BAR_CENTRES * plane.shape[1] // WIDTH] for plane in get_planes(frame)[:3]]
    assert np.abs(actual - compute_bar_codes(matrix, bits, levels)).max() <= max_steps * 2.0 ** max(0, bits - 10)


SOURCES = [
    ("mov", "prores", "yuv422p10le", {"profile": "3"}, (VIDEO,)),
    ("mov", "prores", "yuv444p10le", {"profile": "4"}, (VIDEO,)),
    ("mxf", "dnxhd", "yuv422p", {"profile": "dnxhr_hq"}, (VIDEO,)),
    ("mov", "dnxhd", "yuv422p10le", {"profile": "dnxhr_hqx"}, (VIDEO,)),
    ("mp4", "libx264", "yuv420p", None, (VIDEO, FULL)),
    ("mov", "libx264", "yuv422p10le", None, (VIDEO, FULL)),
    ("mp4", "libx265", "yuv420p10le", None, (VIDEO, FULL)),
    ("mkv", "libx265", "yuv444p12le", None, (FULL,)),
    ("mp4", "libsvtav1", "yuv420p10le", {"crf": "1", "preset": "12"}, (VIDEO, FULL)),
    ("webm", "libvpx-vp9", "yuv420p", {"lossless": "1"}, (VIDEO, FULL)),
    ("mkv", "ffv1", "yuv420p", {}, (FULL,)),
    ("mkv", "ffv1", "yuv444p16le", {}, (VIDEO, FULL)),
]


@pytest.mark.parametrize(
    ("suffix", "codec", "pixel_format", "options", "levels", "matrix"),
    [
        (*source[:4], levels, matrix)
        for source in SOURCES
        for levels in source[4]
        for matrix in CODES
        if source[1] != "dnxhd" or matrix != 6
    ],
)
@pytest.mark.slow
def test_bars_round_trip(here, monkeypatch, *, suffix, codec, pixel_format, options, levels, matrix):
    monkeypatch.setenv("SVT_LOG", "0")
    frame = make_bars_frame(pixel_format, matrix, levels)
    tags = {"colorspace": matrix, "color_range": levels, "color_primaries": 1, "color_trc": 1}
    source = write_clip(f"a.{suffix}", [frame], codec, pixel_format, options=options, **tags)
    # Half a step in luma and in chroma, whose error nearly doubles in blue, and as much again for the codec.
    step = 1 / 219 if frame.format.components[0].bits == 8 else 1 / 876
    assert Movie(source).read_frame(1).parts[0].pixels("RGB")[HEIGHT // 2, BAR_CENTRES] == pytest.approx(
        BARS, abs=3 * step
    )

    transcode(source, f"b.{suffix}")
    source_clip, output_clip = read_clip(source), read_clip(f"b.{suffix}")
    assert (output_clip.codec, output_clip.frames[0].format.name) == (
        source_clip.codec,
        source_clip.frames[0].format.name,
    )
    assert output_clip.colour_tags == (1, 1, matrix, levels)
    assert_bars(output_clip.frames[0], matrix, levels, 0.6 if codec == "ffv1" else 1.6)


@pytest.mark.parametrize(
    ("name", "compression", "depth", "pixel_format"),
    [
        ("b.mov", None, None, "yuv422p10le"),
        ("b.mov", "ProRes:4444XQ", None, "yuv444p12le"),
        ("b.mxf", None, None, "yuv422p10le"),
        ("b.mov", "dnxhr:444", None, "yuv444p10le"),
        ("b.mxf", "h264", "uint8", "yuv420p"),
        ("b.mp4", "h264:16", "uint8", "yuv420p"),
        ("b.mov", "hevc", "uint12", "yuv420p12le"),
        ("b.mkv", "av1", None, "yuv420p10le"),
        ("b.mp4", "vp9", None, "yuv420p"),
    ],
)
def test_rgb_bars_encode_to_standard_codes(here, name, compression, depth, pixel_format):
    write_image("a.png", np.tile(BARS.repeat(32, 0), (HEIGHT, 1, 1)), "uint16")
    transcode("a.png", name, compression=compression, depth=depth)
    clip = read_clip(name)
    assert (len(clip.frames), clip.frames[0].format.name, clip.colour_tags) == (1, pixel_format, (1, 1, 1, VIDEO))
    assert_bars(clip.frames[0], 1, VIDEO, 1.6)


@pytest.mark.parametrize(("pixel_type", "channel_count"), [("uint8", 3), ("uint8", 4), ("uint16", 3), ("uint16", 4)])
def test_ffv1_round_trips_rgb_exactly(here, pixel_type, channel_count):
    write_image("a.png", np.random.default_rng(0).random((9, 11, channel_count)), pixel_type)
    transcode("a.png", "b.mkv")
    transcode("b.mkv", "c.png")
    assert np.array_equal(read_image("c.png"), read_image("a.png"))


@pytest.mark.parametrize(("size", "matrix", "scale"), [((720, 576), 6, 2), ((1280, 720), 1, 0.2)])
@pytest.mark.slow
def test_untagged_source_matrix_depends_on_source_size(here, size, matrix, scale):
    write_clip("a.mkv", [make_bars_frame("yuv420p", matrix, VIDEO, size)], "ffv1")
    transcode("a.mkv", "b.mkv", filter_node={"type": "Reformat", "scale": scale})
    assert read_clip("b.mkv").colour_tags == (2, 2, matrix, VIDEO)
    image = Movie(Path("b.mkv")).read_frame(1).parts[0].pixels()
    assert image[9, BAR_CENTRES * image.shape[1] // WIDTH] == pytest.approx(BARS, abs=0.01)


def test_read_parameters_override_tags(here):
    write_clip(
        "a.mkv", [make_bars_frame("yuv444p10le", 6, FULL)], "ffv1", "yuv444p10le", colorspace=1, color_range=VIDEO
    )
    transcode("a.mkv", "b.png", read={"matrix": 601, "levels": "full"})
    assert read_image("b.png")[9, BAR_CENTRES] == pytest.approx(BARS, abs=0.003)


@pytest.mark.parametrize(("location", "siting_x", "siting_y"), [(1, 0, 0.5), (2, 0.5, 0.5), (3, 0, 0)])
def test_chroma_siting_round_trips(here, location, siting_x, siting_y):
    def compute_red_difference(rows, columns):
        return 100 * np.sin(rows / 5) + 100 * np.sin(columns / 5)

    rows, columns = np.mgrid[:48, :48]
    sited = 512 + compute_red_difference(rows[::2, ::2] + siting_y, columns[::2, ::2] + siting_x)
    frame = make_frame([np.full((48, 48), 502), np.full((24, 24), 512), sited.round()], "yuv420p10le")
    source = write_clip("a.mkv", [frame], "ffv1", "yuv420p10le", colorspace=1, chroma_sample_location=location)
    red = Movie(source).read_frame(1).parts[0].get_plane("R")
    # Half a pixel's error would be ten codes.
    assert np.abs((red - 0.5) * 896 / 1.5748 - compute_red_difference(rows, columns))[6:-6, 6:-6].max() < 2.5
    transcode(source, "b.mkv")
    (result,) = read_clip("b.mkv").frames
    assert result.chroma_location == location
    assert np.abs(get_planes(result)[2] - sited)[3:-3, 3:-3].max() < 2.5


def test_codes_outside_legal_range_are_kept(here):
    luma = np.tile(np.arange(4, 1020), (2, 1))
    write_clip("a.mkv", [make_frame([luma, luma * 0 + 512, luma * 0 + 512], "yuv444p10le")], "ffv1", "yuv444p10le")
    transcode("a.mkv", "b.mkv")
    assert np.array_equal(get_planes(read_clip("b.mkv").frames[0])[0], luma)


def write_hdr_clip(transfer=16):
    display = "G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50)"
    options = {"x265-params": f"lossless=1:log-level=none:master-display={display}:max-cll=1000,400"}
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer, "color_range": VIDEO}
    return write_clip(
        "a.mp4", [make_bars_frame("yuv420p10le", 9, VIDEO)], "libx265", "yuv420p10le", options=options, **tags
    )


@pytest.mark.parametrize(
    ("name", "compression", "transfer"),
    [("b.mp4", None, 16), ("b.mov", "prores", 18), ("b.mkv", "ffv1", 16), ("b.mkv", "av1", 16), ("b.mp4", "h264", 16)],
)
def test_hdr_keeps_depth_tags_and_mastering_metadata(here, name, compression, transfer):
    transcode(write_hdr_clip(transfer), name, compression=compression)
    clip = read_clip(name)
    assert (clip.colour_tags, clip.frames[0].format.components[0].bits) == ((9, transfer, 9, VIDEO), 10)
    assert_bars(clip.frames[0], 9, VIDEO, 1.6)
    rationals = struct.unpack_from("20i", clip.side_data["mastering_display_metadata"])
    expected = [0.68, 0.32, 0.265, 0.69, 0.15, 0.06, 0.3127, 0.329, 0.005, 1000]
    assert np.divide(rationals[::2], rationals[1::2]) == pytest.approx(expected, abs=1e-4)
    assert struct.unpack("2I", clip.side_data["content_light_level"]) == (1000, 400)


@pytest.mark.slow
def test_cropped_margins_and_omitted_side_data_log_warnings(acutance):
    movie = write_clip("a.mov", make_numbered_frames(2), "v210", "yuv422p10le")
    convert(acutance, movie, "b.mov")
    assert "omitted" not in acutance.log and "skipped" not in acutance.log

    # The clean aperture was the full width, 48.
    movie.write_bytes(movie.read_bytes().replace(b"clap" + struct.pack(">i", 48), b"clap" + struct.pack(">i", 44)))
    convert(acutance, movie, "b.mov")
    assert "clean aperture are cropped" in acutance.log and read_clip("b.mov").frames[0].width == 44
    convert(acutance, movie, "b.#.exr")
    assert (read_header("b.1.exr").x, read_header("b.1.exr").width, read_header("b.1.exr").full_width) == (-2, 48, 44)

    convert(acutance, write_clip("a.mp4", make_numbered_frames(2), options={"x264-params": "frame-packing=3"}), "b.mp4")
    assert "the source's stereo layout cannot be carried" in acutance.log


def test_hdr_is_not_written_in_8_bits_by_default(acutance):
    assert "too few for HDR" in get_rejection(acutance, write_hdr_clip(), "b.webm", compression="vp9")
    transcode("a.mp4", "b.webm")
    assert (read_clip("b.webm").codec, read_clip("b.webm").colour_tags[1]) == ("av1", 16)


def test_hdr_round_trips_through_stills(here):
    transcode(write_hdr_clip(), "b.exr")
    # PQ's white is 10,000 nits, and 1 is 100.
    assert read_image("b.exr")[9, 16] == pytest.approx(100, rel=0.01)
    transcode("a.mp4", "b.png")
    assert read_header("b.png").getattribute("CICP")[:2] == (9, 16)
    transcode("b.png", "c.mp4")
    assert read_clip("c.mp4").colour_tags == (9, 16, 9, VIDEO)
    assert_bars(read_clip("c.mp4").frames[0], 9, VIDEO, 1.6)


@pytest.mark.parametrize("suffix", ["mov", "mxf", "mkv"])
@pytest.mark.slow
def test_log_colorspace_round_trips(here, suffix):
    write_image("a.exr", np.full((128, 256, 3), 4.0))
    transcode("a.exr", f"b.{suffix}", colorspace="ACEScct")
    transcode(f"b.{suffix}", "c.exr")
    assert read_image("c.exr") == pytest.approx(4, rel=0.01)


def test_linear_stills_are_display_encoded_with_clipping_warning(acutance):
    write_image("a.exr", np.tile(np.repeat([0.18, 9.0], 16)[:, None], (16, 1, 3)))
    convert(acutance, "a.exr", "b.mov")
    assert get_planes(read_clip("b.mov").frames[0])[0][8, 4] == pytest.approx(64 + 876 * 0.4614, abs=1)
    assert "highlights up to 9" in acutance.log


def write_alpha_clip():
    image = np.full((32, 48, 4), (200, 100, 50, 255), np.uint8)
    image[:, 16:32, 3], image[:, 32:, 3] = 64, 0
    return write_clip("a.mov", [image] * 2, "prores_ks", "yuva444p10le", options={"profile": "4"})


@pytest.mark.parametrize(("name", "compression"), [("b.mov", None), ("b.mkv", "ffv1"), ("b.webm", None)])
def test_straight_alpha_round_trips(here, name, compression):
    transcode(write_alpha_clip(), name, compression=compression)
    transcode(name, "c.#.png")
    assert read_image("c.2.png")[9, [6, 24]] * 255 == pytest.approx(
        np.array([[200, 100, 50, 255], [200, 100, 50, 64]]), abs=2.5
    )


def test_codec_without_alpha_is_rejected_unless_opaque_or_disabled(acutance):
    assert "h264:6 has no alpha" in get_rejection(acutance, write_alpha_clip(), "b.mp4")
    assert "prores:hq has no alpha" in get_rejection(acutance, "a.mov", "b.mov", compression="prores:hq")
    transcode("a.mov", "b.mp4", alpha=False)
    assert read_clip("b.mp4").rgb[0][9, [6, 42]] == pytest.approx(np.array([[200, 100, 50], [0, 0, 0]]), abs=3)
    write_image("opaque.png", np.ones((16, 16, 4)))
    transcode("opaque.png", "c.mp4")


def test_odd_size_uses_finer_subsampling(acutance):
    write_clip("a.mp4", make_numbered_frames(1, (18, 22)))
    convert(acutance, "a.mp4", "b.mp4", filter_node={"type": "Reformat", "scale": 1.5})
    (frame,) = read_clip("b.mp4").frames
    assert (frame.width, frame.height, frame.format.name) == (33, 27, "yuv444p")
    assert "4:4:4" in acutance.log


@pytest.mark.skipif(not hasattr(os, "sched_getscheduler") or os.geteuid(), reason="only root can be made real-time")
def test_av1_encoder_leaves_no_real_time_thread(here):
    transcode(write_clip("in.mp4", make_numbered_frames(2, (64, 64))), "out.mp4", compression="av1")
    assert {os.sched_getscheduler(int(thread.name)) for thread in Path("/proc/self/task").iterdir()} == {os.SCHED_OTHER}


def write_flat_clip(path, rgb, primaries, transfer):
    """Write one lossless RGB frame with the 10-bit codes nearest to `rgb`."""
    planes = [np.full((16, 16), round(1023 * rgb[index])) for index in (1, 2, 0)]
    tags = {"color_primaries": primaries, "color_trc": transfer}
    return write_clip(path, [make_frame(planes, "gbrp10le")], "ffv1", "gbrp10le", **tags)


@pytest.mark.parametrize(("primaries", "transfer"), [(1, 18), (9, 2), (2, 2), (2, 16), (6, 6), (5, 5), (12, 18)])
@pytest.mark.parametrize("compression", ["prores", "h265"])
def test_primaries_and_transfer_are_kept_independently(here, primaries, transfer, compression):
    transcode(write_flat_clip("a.mkv", (0.6, 0.4, 0.3), primaries, transfer), "b.mov", compression=compression)
    assert read_clip("b.mov").colour_tags[:2] == (primaries, transfer)
    assert Movie(Path("b.mov")).read_frame(1).parts[0].pixels()[8, 8] == pytest.approx((0.6, 0.4, 0.3), abs=0.005)


@pytest.mark.parametrize(("transfer", "gamma"), [(4, 2.2), (5, 2.8), (17, 2.6)])
def test_power_transfers_are_decoded_with_their_gamma(here, transfer, gamma):
    transcode(write_flat_clip("a.mkv", [1 / 3] * 3, 1, transfer), "b.exr")
    assert read_image("b.exr") == pytest.approx(3**-gamma, rel=0.005)


@pytest.mark.parametrize("transfer", [16, 18])
def test_hdr_with_rec709_primaries_keeps_pure_red_pure(here, transfer):
    transcode(write_flat_clip("a.mkv", (0.5, 0, 0), 1, transfer), "b.exr")
    red, green, blue = read_image("b.exr")[8, 8]
    assert red > 0.3 and abs(green) + abs(blue) < 0.001 * red
    transcode("a.mkv", "b.png")
    transcode("b.png", "c.exr")
    assert read_header("b.png").getattribute("CICP")[:2] == (9, transfer)
    assert read_image("c.exr") == pytest.approx(read_image("b.exr"), abs=0.005)


def test_premultiplied_alpha_is_declared_and_kept_in_quicktime(here):
    write_clip("a.mov", [np.full((16, 16, 4), (100, 100, 100, 128), np.uint8)], "prores_ks", "yuva444p10le")
    transcode("a.mov", "b.mov", read={"alpha_mode": "premultiplied"})
    assert read_clip("b.mov").rgb[0] == pytest.approx(100, abs=2)
    transcode("b.mov", "c.png")
    assert read_image("c.png")[8, 8] == pytest.approx([100 / 128] * 3 + [128 / 255], abs=0.01)


def test_prores_accepts_odd_width(here):
    write_image("a.png", np.full((16, 17, 3), 0.5))
    transcode("a.png", "b.mov")
    assert read_clip("b.mov").rgb[0] == pytest.approx(np.full((16, 17, 3), 128), abs=2)
