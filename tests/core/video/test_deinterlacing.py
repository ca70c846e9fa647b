"""Interlace and pulldown."""

from fractions import Fraction
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from clips import convert, find_beeps, make_frame, read_clip, transcode, write_clip
from scipy.ndimage import gaussian_filter
from support import compute_psnr, load_photograph, read_image, resize, write_image

from acutance.core.io.footage import Footage, ReadOptions
from acutance.core.io.movies.reader import Movie
from acutance.core.io.sequence import SequencePattern
from acutance.core.video.interlace_detection import Scan, is_combed

NTSC = Fraction(30000, 1001)
STATIC_ROW_COUNT = 32
LOSSLESS_RGB = "ffv1", "bgr0"


@cache
def render_scene(index):
    """Return the image at field time `index`: a pan of three pixels a field, below a static band."""
    scene = gaussian_filter(load_photograph(280), (0.7, 0.7, 0))[120:216]
    image = scene[:, 3 * index : 3 * index + 128].copy()
    image[:STATIC_ROW_COUNT] = scene[:STATIC_ROW_COUNT, :128]
    return (255 * image).round().astype(np.uint8)


def weave_frame(first, second, order="upper"):
    frame = render_scene(first).copy()
    second_rows = slice(1 if order == "upper" else 0, None, 2)
    frame[second_rows] = render_scene(second)[second_rows]
    return frame


def make_interlaced_frames(count=8, order="upper"):
    return [weave_frame(2 * index, 2 * index + 1, order) for index in range(count)]


def make_pulldown_frames(phase=0, count=15, order="upper"):
    fields = [film for film in range(20) for _ in range(2 + film % 2)][2 * phase :]
    return [weave_frame(*fields[2 * index : 2 * index + 2], order) for index in range(count)], fields[: 2 * count]


def read_footage(path, **options):
    footage = Footage(SequencePattern.find(Path(path)), ReadOptions(**options))
    return footage.scan, [footage.read_frame(frame).parts[0].pixels() for frame in footage.frames]


@pytest.mark.parametrize(
    ("order", "flag"), [("upper", None), ("lower", None), ("upper", "tff"), ("lower", "bff"), ("lower", "tff")]
)
@pytest.mark.slow
def test_double_recovers_each_field_time_whatever_the_flag(here, order, flag):
    frames = make_interlaced_frames(order=order)
    scan, images = read_footage(write_clip("a.mkv", frames, *LOSSLESS_RGB, field_flag=flag), fields="double")
    assert (scan, len(images)) == (Scan("interlaced", order), 16)
    for index, image in enumerate(images):
        ground_truth = render_scene(index) / 255
        assert compute_psnr(image, ground_truth) > compute_psnr(frames[index // 2] / 255, ground_truth) + 10
        assert image[: STATIC_ROW_COUNT - 2] == pytest.approx(ground_truth[: STATIC_ROW_COUNT - 2], abs=1e-6)


def test_flag_gives_field_order_of_static_video(here):
    for flag, order in ("tff", "upper"), ("bff", "lower"):
        assert read_footage(write_clip("a.mp4", [render_scene(0)] * 3, field_flag=flag))[0] == Scan("interlaced", order)


@pytest.mark.parametrize("flag", [None, "tff"])
@pytest.mark.parametrize("hold", [1, 2])
def test_flagged_progressive_frames_are_unchanged(here, flag, hold):
    frames = [render_scene(index // hold) for index in range(8)]
    _, images = read_footage(write_clip("a.mkv", frames, *LOSSLESS_RGB, field_flag=flag))
    assert np.array_equal((255 * np.array(images)).round(), frames)


@pytest.mark.parametrize(("phase", "order"), [(0, "upper"), (1, "upper"), (2, "lower"), (3, "upper"), (4, "lower")])
@pytest.mark.slow
def test_pulldown_is_detected_and_removed(here, phase, order):
    frames, fields = make_pulldown_frames(phase, order=order)
    write_clip("a.mkv", frames, *LOSSLESS_RGB, rate=NTSC)
    film_indices = {render_scene(index).tobytes(): index for index in range(20)}

    def identify_film_frames(images):
        return [film_indices.get((255 * image).round().astype(np.uint8).tobytes()) for image in images]

    scan, images = read_footage("a.mkv")
    assert (scan.scan_type, len(images)) == ("pulldown", 15)
    # A frame at either end may have lost its other field.
    assert None not in identify_film_frames(images)[1:-1]
    film = identify_film_frames(read_footage("a.mkv", fields="film")[1])
    assert (len(film), film[1:-1]) == (12, list(range(film[1], film[1] + 10)))
    assert film[1] - fields[0] in (1, 2)


@pytest.mark.parametrize(
    ("mode", "count", "rate"), [("progressive", 10, NTSC), ("double", 20, 2 * NTSC), ("film", 8, NTSC * 4 / 5)]
)
@pytest.mark.slow
def test_field_modes_keep_duration_and_audio(here, mode, count, rate):
    write_clip("a.mov", make_pulldown_frames(count=10)[0], rate=NTSC, audio_codec="pcm_s16le")
    transcode("a.mov", "b.mov", read={"fields": mode})
    clip = read_clip("b.mov")
    assert (clip.times, clip.frames[0].interlaced_frame) == ([index / rate for index in range(count)], False)
    assert find_beeps("b.mov") == find_beeps("a.mov")


@pytest.mark.parametrize(("order", "compression"), [("upper", "prores"), ("lower", "prores"), ("lower", "h264")])
@pytest.mark.slow
def test_interlaced_input_can_be_written_interlaced(acutance, order, compression):
    write_clip("a.mov", make_interlaced_frames(4, order), pixel_format="yuv444p", audio_codec="pcm_s16le")
    resize(acutance, "a.mov", "b.mov", "--fields", "interlaced", "--compression", compression)
    movie = Movie(Path("b.mov"))
    assert (len(movie.frames), movie.timeline.rate, movie.video.field_order) == (4, 25, order)
    assert find_beeps("b.mov") == find_beeps("a.mov")
    for field_index, parity in enumerate((0, 1) if order == "upper" else (1, 0)):
        field = movie.read_frame(2).parts[0].pixels()[parity::2]
        field = (field[:, ::2] + field[:, 1::2]) / 2
        assert (
            compute_psnr(field, render_scene(2 + field_index) / 255)
            > compute_psnr(field, render_scene(3 - field_index) / 255) + 6
        )


@pytest.mark.slow
def test_double_keeps_frame_count_of_progressive_input(acutance):
    resize(acutance, write_clip("a.mov", [render_scene(0), render_scene(1)]), "b.mov", "--fields", "double")
    assert len(read_clip("b.mov").frames) == 2 and "has no motion between fields" in acutance.log


def test_chroma_of_fields_is_not_mixed(here):
    chroma = np.tile([[90], [170]], (8, 16))
    frame = make_frame([np.full((32, 32), 126), chroma, chroma], "yuv420p")
    red = Movie(write_clip("a.mp4", [frame], field_flag="tff")).read_frame(1).parts[0].get_plane("R")
    assert np.ptp(red[::2]) < 1e-5 and red[1::2].min() > red[::2].max() + 0.4


def test_combed_still_is_deinterlaced_only_where_it_moves(acutance):
    write_image("a.png", weave_frame(0, 1) / 255)
    convert(acutance, "a.png", "b.png")
    assert "deinterlaced" in acutance.log
    assert (
        compute_psnr(read_image("b.png"), render_scene(0) / 255)
        > compute_psnr(read_image("a.png"), render_scene(0) / 255) + 10
    )
    assert compute_psnr(read_image("b.png")[: STATIC_ROW_COUNT - 4], render_scene(0)[: STATIC_ROW_COUNT - 4] / 255) > 45
    convert(acutance, "a.png", "c.png", read={"fields": "off"})
    assert np.array_equal(read_image("c.png"), read_image("a.png"))


@pytest.mark.slow
def test_resume_renders_neighbours_of_changed_interlaced_frame(acutance):
    for frame, image in enumerate(make_interlaced_frames()):
        write_image(f"a.{frame}.exr", (image / 255) ** 2.2)
    convert(acutance, "a.#.exr", "out/b.#.exr")
    assert "is interlaced, upper field first" in acutance.log
    write_image("a.4.exr", (weave_frame(8, 9) / 260) ** 2.2)
    assert "3 rendered, 5 already" in convert(acutance, "a.#.exr", "out/b.#.exr", "--resume")


def test_stripes_dither_noise_and_aliasing_are_not_combs():
    grey = load_photograph(256)[..., 1]
    rows, columns = np.mgrid[:256, :256]
    noise = np.random.default_rng(0).normal(0, 0.1, grey.shape)
    patterns = {
        "scan lines": grey * (1 - 0.4 * (rows % 2)),
        "dither": grey + 0.1 * ((rows + columns) % 2),
        "blinds": grey / 2 + 0.2 * np.sin(2.9 * rows + 0.1 * columns),
        "zone plate": 0.5 + 0.4 * np.cos((rows**2 + columns**2) * np.pi / 400),
        "noise": grey + noise,
        "aliased": load_photograph(480)[::3, ::3, 1],
    }
    assert [name for name, image in patterns.items() if is_combed(image.astype(np.float32))] == []


def test_deinterlacing_keeps_highlights_and_data_and_removes_nan(acutance):
    image = np.full((24, 24, 4), 0.18, np.float32)
    image[8, 8, :3] = 1000
    image[16, 16, 0] = np.nan
    image[..., 3] = np.arange(24)[:, None] ** 2
    write_image("a.exr", image, channels="RGBZ")
    convert(acutance, "a.exr", "b.exr", read={"field_order": "upper"})
    result = read_image("b.exr")
    assert (result[..., :3].min(), result[8, 8, 0]) == (np.float32(0.18), 1000)
    assert np.isin(result[..., 3], image[..., 3]).all()


@pytest.mark.parametrize("name", ["a.mkv", "a.#.png", "a.4.png"])
@pytest.mark.slow
def test_progressive_pan_over_aliased_facade_is_not_deinterlaced(here, name):
    rows, columns = np.mgrid[:96, :128]
    frames = []
    for index in range(8):
        storeys = 128 + 70 * np.sin(2 * np.pi * (rows - 0.45 * index + 0.02 * columns) / 2.15)
        is_facade = (columns + 3 * index) // 20 % 3 > 0
        frames.append(np.where(is_facade[..., None], storeys[..., None], render_scene(index)).astype(np.uint8))
        write_image(f"a.{index}.png", frames[-1] / 255)
    write_clip("a.mkv", frames, *LOSSLESS_RGB)
    footage = Footage(SequencePattern.find(Path(name)), ReadOptions())
    assert np.array_equal((255 * footage.read_frame(5 if name == "a.mkv" else 4).parts[0].pixels()).round(), frames[4])


def test_fade_over_thin_lines_is_not_deinterlaced(here):
    title = np.zeros((96, 128, 3))
    title[20:80:12], title[21:80:12], title[22:80:12] = 60, 200, 0
    frames = [(title * (0.3 + 0.1 * index)).astype(np.uint8) for index in range(8)]
    assert read_footage(write_clip("a.mkv", frames, *LOSSLESS_RGB))[0] == Scan()
