"""A movie's frames are those of a sequential decode, whatever its packets and their timestamps."""

import itertools
import random
import struct
import tempfile
from contextlib import suppress
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from clips import (
    convert,
    find_beeps,
    get_planes,
    join_streams,
    make_frame,
    make_numbered_frames,
    make_pan_frames,
    read_clip,
    transcode,
    write_clip,
    write_graph,
)
from field_coded import write_field_coded
from hypothesis import example, given, reject, settings
from hypothesis import strategies as st
from support import list_file_names, read_header, read_image

from acutance.core.errors import AcutanceError
from acutance.core.io.movies.reader import Movie

X264 = "keyint=5:bframes=2:b-adapt=0:scenecut=0"
X265 = "keyint=5:min-keyint=5:bframes=2:b-adapt=0:log-level=none:pools=1:info=0"
ENCODERS = {
    "h264": ("libx264", {"x264-params": X264}),
    "h264 with open groups": ("libx264", {"x264-params": f"{X264}:open-gop=1"}),
    "h264 with MBAFF": ("libx264", {"x264-params": f"{X264}:interlaced=1"}),
    "h265": ("libx265", {"x265-params": X265}),
    "mpeg2": ("mpeg2video", {"g": "6", "bf": "2", "qmax": "4"}),
    "mpeg4": ("mpeg4", {"g": "6", "bf": "2", "qmax": "4"}),
    "vp8": ("libvpx", {"g": "6"}),
}
# Each encoder with the containers whose files can be concatenated, and then with those that cannot.
STREAM_FORMATS = [
    *itertools.product(["h264", "h264 with open groups", "h264 with MBAFF", "h265", "mpeg2"], ["ts", "m2ts"]),
    *[("h264 with PAFF", "ts")] * 3,
    ("mpeg2", "vob"),
    ("mpeg2", "m2v"),
    ("h264", "h264"),
    ("h265", "hevc"),
]
FILE_FORMATS = [
    *itertools.product(["h264 with open groups", "h265", "mpeg4"], ["mp4", "mkv"]),
    ("h264", "flv"),
    ("h264 with PAFF", "mp4"),
    ("mpeg4", "avi"),
    ("mpeg2", "mxf"),
    ("vp8", "webm"),
]


def write_segment(path, encoder, frames, first_index, rng):
    if encoder == "h264 with PAFF":
        lumas = [16 + frame[:32, :48, 1] // 2 for frame in frames]
        return write_field_coded(path, lumas, [rng.random() < 0.7 for _ in frames], first_index)
    codec, options = ENCODERS[encoder]
    return write_clip(path, frames, codec, options=options, first_index=first_index)


def decode_lumas(path):
    lumas = []
    with av.open(str(path)) as container:
        for packet in container.demux(video=0):
            with suppress(av.InvalidDataError):
                lumas += [get_planes(frame)[0].copy() for frame in packet.decode()]
    return lumas


def read_luma(movie, frame):
    return (16 + 219 * movie.read_frame(frame).parts[0].pixels() @ [0.299, 0.587, 0.114]).round()


@settings(max_examples=60)
@example(movie_format=("h264", "ts"), segments=[(3, 0), (3, 9000)], seed=0)
@given(
    movie_format=st.sampled_from(STREAM_FORMATS + FILE_FORMATS),
    segments=st.lists(st.tuples(st.integers(3, 13), st.sampled_from([0, 2, None, 9000])), min_size=1, max_size=3),
    seed=st.integers(0, 9),
)
@pytest.mark.slow
def test_random_access_equals_sequential_decode(movie_format, segments, seed):
    """Each segment has a frame count and a first timestamp, which is None if it continues the previous one's."""
    encoder, suffix = movie_format
    rng = random.Random(seed)
    if movie_format not in STREAM_FORMATS:
        segments = [(segments[0][0], 0)]
    frames = iter(make_pan_frames(sum(count for count, _ in segments)))
    with tempfile.TemporaryDirectory() as directory:
        parts = []
        next_index = 0
        for count, first_index in segments:
            first_index = next_index if first_index is None else first_index
            part_path = Path(directory, f"{len(parts)}.{suffix}")
            parts.append(write_segment(part_path, encoder, list(itertools.islice(frames, count)), first_index, rng))
            next_index = first_index + count
        path = join_streams(Path(directory, f"joined.{suffix}"), parts)
        try:
            expected = decode_lumas(path)
        except av.EOFError:
            # FFmpeg cannot probe a transport stream of only a few packets, so there is no reference decode.
            reject()
        movie = Movie(path)
        assert len(movie.frames) == len(expected)
        for frame in rng.sample(movie.frames, len(expected)):
            assert np.array_equal(read_luma(movie, frame), expected[frame - 1])
        durations = np.diff([movie.timeline.get_start_seconds(index) for index in range(len(expected))])
        # A step forward of a few frames is a held frame, and the muxer delays a first timestamp that is negative.
        assert movie.timeline.rate == 25 and all(0 < duration <= Fraction(4, 25) for duration in durations)
        movie.close()


@pytest.mark.parametrize("encoder", ["h264 with open groups", "h265", "mpeg2"])
def test_stream_that_starts_inside_a_group_equals_sequential_decode(here, encoder):
    data = write_segment("complete.ts", encoder, make_pan_frames(20), 0, None).read_bytes()
    with av.open("complete.ts") as container:
        cut = [packet.pos for packet in container.demux(video=0) if packet.size][2]
    Path("cut.ts").write_bytes(data[cut:])
    expected = decode_lumas("cut.ts")
    movie = Movie(Path("cut.ts"))
    assert 10 <= len(movie.frames) == len(expected) < 20
    assert all(np.array_equal(read_luma(movie, frame), expected[frame - 1]) for frame in reversed(movie.frames))


@pytest.mark.parametrize(("suffix", "codec", "audio_codec"), [("ts", "libx264", "aac"), ("vob", "mpeg2video", "ac3")])
@pytest.mark.parametrize("second_index", [0, 9000])
@pytest.mark.parametrize("options", [[], ["--frames", "10-24"]])
@pytest.mark.slow
def test_audio_follows_video_across_clock_change(acutance, *, suffix, codec, audio_codec, second_index, options):
    frames = make_numbered_frames(24)
    parts = [
        write_clip(
            f"{start}.{suffix}", frames[start : start + 12], codec, audio_codec=audio_codec, first_index=first_index
        )
        for start, first_index in ((0, 0), (12, second_index))
    ]
    convert(acutance, join_streams(f"joined.{suffix}", parts), "b.mov", *options)
    clip = read_clip("b.mov")
    assert clip.numbers == list(range(9 if options else 0, 24))
    assert set(np.diff(clip.times)) == {Fraction(1, 25)}
    expected = [float(time) for time, number in zip(clip.times, clip.numbers, strict=True) if number % 4 == 0]
    assert find_beeps("b.mov")[0] == pytest.approx(expected, abs=0.001)


def test_audio_follows_edit_list_with_two_segments(here):
    data = bytearray(
        write_clip("a.mov", make_numbered_frames(32), "prores", "yuv422p10le", audio_codec="pcm_s16le").read_bytes()
    )
    moov = offset = data.rindex(b"moov") - 4
    movie_scale = struct.unpack_from(">I", data, data.index(b"mvhd", moov) + 16)[0]
    while (offset := data.find(b"elst", offset + 8) - 4) > 0:
        media_scale = struct.unpack_from(">I", data, data.index(b"mdhd", offset) + 16)[0]
        # FFmpeg starts a later edit's audio at a multiple of 1024 samples, as frame 16 is.
        edits = [struct.pack(">3I", 8 * movie_scale // 25, start * media_scale // 25, 2**16) for start in (0, 16)]
        data[offset + 12 : offset + 28] = (2).to_bytes(4) + b"".join(edits)
        for box in moov, data.rindex(b"trak", moov, offset) - 4, offset - 8, offset:
            struct.pack_into(">I", data, box, struct.unpack_from(">I", data, box)[0] + 12)
    Path("a.mov").write_bytes(data)
    transcode("a.mov", "b.mov")
    assert read_clip("b.mov").numbers == [*range(8), *range(16, 24)]
    assert find_beeps("b.mov")[0] == pytest.approx([0, 4 / 25, 8 / 25, 12 / 25], abs=0.0002)


def test_soft_telecine_has_film_rate(here):
    field_indices = itertools.accumulate([3, 2] * 6, initial=0)
    write_clip(
        "a.mkv",
        make_numbered_frames(13),
        rate=Fraction(30000, 1001),
        times=[round(index * 1001 / 60) for index in field_indices],
    )
    assert Movie(Path("a.mkv")).timeline.rate == Fraction(24000, 1001)


def test_range_and_matrix_are_read_for_each_frame(here):
    codes = [np.full((32, 48), 100), np.full((16, 24), 128), np.full((16, 24), 160)]
    tag_sets = [{"color_range": 2, "colorspace": 1}, {}, {"color_range": 1, "colorspace": 1}]
    parts = [
        write_clip(f"{index}.ts", [make_frame(codes, "yuv420p")] * 2, **tags) for index, tags in enumerate(tag_sets)
    ]
    transcode(join_streams("joined.ts", parts), "b.#.png", depth="uint16")
    expected = [100 / 255 + 1.5748 * 32 / 255, 84 / 219 + 1.402 * 32 / 224, 84 / 219 + 1.5748 * 32 / 224]
    assert [read_image(f"b.{frame}.png")[9, 9, 0] for frame in range(1, 7)] == pytest.approx(
        np.repeat(expected, 2), abs=1e-4
    )


def test_pixel_aspect_change_is_tagged_in_stills_and_letterboxed_in_movie(here):
    white = [np.full((32, 48, 3), 255, np.uint8)] * 2
    join_streams("a.ts", [write_clip(f"{index}.ts", white, sample_aspect_ratio=Fraction(index)) for index in (1, 2)])
    transcode("a.ts", "b.#.exr")
    assert [read_header(f"b.{frame}.exr").getattribute("PixelAspectRatio") for frame in (2, 3)] == [1, 2]
    transcode("a.ts", "b.mov")
    assert [(frame[:, 24, 1] > 128).sum() for frame in read_clip("b.mov").rgb] == [32, 32, 16, 16]


@pytest.mark.slow
def test_size_change_is_fitted_to_first_size_or_to_format(acutance):
    stripes = np.zeros((64, 64, 3), np.uint8)
    stripes[:, ::2] = 255
    join_streams("a.ts", [write_clip("0.ts", make_numbered_frames(2)), write_clip("1.ts", [stripes] * 2)])
    transcode("a.ts", "b.mov")
    last = read_clip("b.mov").rgb[-1]
    assert last.shape == (32, 48, 3) and (last[16, :, 1] > 64).sum() == 32
    acutance("upscale", "a.ts", "-o", "c.mov", "--format", "96x64", "--kernel", "bicubic", "--mix", 0)
    last = read_clip("c.mov").rgb[-1]
    assert last.shape == (64, 96, 3) and np.abs(last[:, 16:80] - stripes.astype(int)).mean() < 8


def get_corrupt_frames(path):
    movie = Movie(Path(path))
    corrupt_frames = []
    for frame in movie.frames:
        try:
            movie.read_frame(frame)
        except AcutanceError:
            corrupt_frames.append(frame)
    return corrupt_frames


def write_corrupt_clip(name, codec):
    """Write 12 frames in groups of 4, with part of frame 6 missing if `name` is a transport stream, or else zeroed."""
    noisy = [
        (frame + np.random.default_rng(index).integers(0, 60, frame.shape)) // 2
        for index, frame in enumerate(make_pan_frames(12))
    ]
    parameters = "keyint=4:min-keyint=4:bframes=0:scenecut=0:open-gop=0:qp=8"
    options = {"x264-params": parameters, "x265-params": f"{parameters}:log-level=none:pools=1"}
    options = {name: text for name, text in options.items() if name[:4] == codec[3:]}
    data = bytearray(write_clip(name, np.uint8(noisy), codec, options=options, audio_codec="aac").read_bytes())
    with av.open(name) as container:
        start = [packet.pos for packet in container.demux(video=0) if packet.size][5] + 2 * 188
    data[start : start + 188] = b"" if name.endswith(".ts") else bytes(188)
    Path(name).write_bytes(data)
    return name


@pytest.mark.parametrize("name", ["a.mp4", "a.ts"])
@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_zeroed_or_missing_data_fails_at_its_frame(here, name, codec):
    assert get_corrupt_frames(write_corrupt_clip(name, codec)) == [6, 7, 8]


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
@pytest.mark.slow
def test_keep_going_conceals_and_lists_corrupt_frames(acutance, codec):
    graph = write_graph(write_corrupt_clip("a.ts", codec), "b.mov")
    assert "frame 6 is truncated or corrupt" in acutance.get_error("render", graph)
    assert not Path("b.mov").exists()
    for _ in range(2):
        assert acutance.get_exit_code("render", graph, "--keep-going", "--resume") == 1
        assert "a.ts: corrupt frames were concealed: 6-8" in acutance.err
    frames = np.array(read_clip("b.mov").rgb, float)
    assert len(frames) == 12 and np.abs(frames[5:8] - frames[4]).mean() < 25
    assert list_file_names(".") == ["a.ts", "b.mov", "graph.yaml"]


@pytest.mark.parametrize(
    ("name", "written_as", "codec"),
    [("a.mod", "a.mpg", "mpeg2video"), ("a", "a.flv", "libx264"), ("a.jpg", "a.mp4", "libx264")],
)
@pytest.mark.slow
def test_movie_is_identified_by_contents(acutance, name, written_as, codec):
    write_clip(f"in/{written_as}", make_numbered_frames(8), codec).rename(f"in/{name}")
    Path("in/notes.txt").write_text("shot 10\n" * 99)
    acutance("upscale", "in", "-o", "out/", "--kernel", "bicubic", "--mix", 0)
    assert (list_file_names("out"), read_clip("out/a.mov").numbers) == (["a.mov"], list(range(8)))
