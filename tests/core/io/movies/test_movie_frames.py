"""Random access to a movie's frames, and detection of corrupt ones."""

import random
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import pytest
from clips import (
    corrupt_packet,
    decode_number,
    get_planes,
    get_rejection,
    make_numbered_frames,
    make_pan_frames,
    read_clip,
    transcode,
    write_clip,
    write_graph,
)
from support import list_file_names, read_image

from acutance.core.errors import AcutanceError
from acutance.core.io.movies.reader import Movie

B_FRAMES = {"x264-params": "keyint=8:bframes=3:b-adapt=0:scenecut=0"}
OPEN_GROUPS = {"x264-params": "keyint=8:bframes=3:b-adapt=0:scenecut=0:open-gop=1"}
X265 = {"x265-params": "keyint=8:min-keyint=8:bframes=3:b-adapt=0:open-gop=1:log-level=none:pools=1"}
MPEG2 = {"g": "6", "bf": "2", "qmax": "4"}
PRORES = "prores", "yuv422p10le"


def read_pixels(movie, frame):
    return movie.read_frame(frame).parts[0].pixels()


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", B_FRAMES),
        ("a.mkv", "libx264", OPEN_GROUPS),
        ("a.mov", "libx264", OPEN_GROUPS),
        ("a.mp4", "libx264", {"x264-params": "keyint=6:intra-refresh=1:bframes=0:scenecut=0"}),
        ("a.avi", "libx264", B_FRAMES),
        ("a.mts", "libx264", B_FRAMES),
        ("a.mp4", "libx265", X265),
        ("a.mxf", "mpeg2video", MPEG2),
        ("a.mxf", "libx264", B_FRAMES),
        ("a.mpg", "mpeg2video", MPEG2),
        ("a.webm", "libvpx-vp9", {"g": "8", "cpu-used": "8"}),
        ("a.mkv", "ffv1", {"g": "5"}),
    ],
)
@pytest.mark.slow
def test_random_access_matches_sequential_run_that_decodes_once(here, name, codec, options):
    movie = Movie(write_clip(name, make_pan_frames(21), codec, options=options))
    assert movie.frames == range(1, 22)
    sequential = [read_pixels(movie, frame) for frame in movie.frames]
    assert movie.decoded_packet_count == 21
    for image, frame in zip(sequential, read_clip(name).frames, strict=True):
        assert np.array_equal((16 + 219 * image @ [0.299, 0.587, 0.114]).round(), get_planes(frame)[0])
    order = random.Random(0).sample(movie.frames, 21)
    with ThreadPoolExecutor(2) as pool:
        for frame, image in zip(order, pool.map(read_pixels, [movie] * 21, order), strict=True):
            assert np.array_equal(image, sequential[frame - 1])


def test_seek_decodes_one_group_and_describe_decodes_nothing(here):
    movie = Movie(write_clip("a.mp4", make_numbered_frames(48), options=B_FRAMES), first_frame=1001)
    initial_count = movie.decoded_packet_count
    assert movie.describe(1040).display_window == (0, 0, 48, 32)
    assert movie.decoded_packet_count == initial_count
    assert decode_number(read_pixels(movie, 1043)) == 42
    assert movie.decoded_packet_count - initial_count <= 8


def test_edit_list_hides_frames(here):
    write_clip("a.mp4", make_numbered_frames(12), options=B_FRAMES, times=list(range(-120, 360, 40)))
    movie = Movie(Path("a.mp4"))
    assert [decode_number(read_pixels(movie, frame)) for frame in movie.frames] == list(range(3, 12))


@pytest.mark.parametrize("count", [1, 2, 49])
@pytest.mark.parametrize("compression", ["h264", "h265", "av1", "vp9"])
@pytest.mark.slow
def test_frame_count_is_kept(here, count, compression):
    transcode(
        write_clip("a.mp4", make_numbered_frames(count, (64, 64)), options=B_FRAMES), "b.mp4", compression=compression
    )
    assert read_clip("b.mp4").numbers == list(range(count))
    assert list_file_names(".") == ["a.mp4", "b.mp4", "graph.yaml"]


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mov", PRORES, {}),
        ("a.mkv", ("ffv1", "yuv420p"), {"g": "1"}),
        ("a.mp4", ("libx264", "yuv420p"), B_FRAMES),
        ("a.mxf", PRORES, {}),
        ("a.avi", ("ffv1", "yuv420p"), {}),
    ],
)
@pytest.mark.slow
def test_truncated_movie_fails_at_first_missing_frame(acutance, name, codec, options):
    container_options = {"movflags": "faststart"} if name[2:] in ("mov", "mp4") else {}
    path = write_clip(name, make_pan_frames(16, step=9), *codec, options=options, container_options=container_options)
    intact_movie = Movie(path)
    intact_frames = [read_pixels(intact_movie, frame) for frame in range(1, 17)]
    with av.open(name) as container:
        cut_packet = [packet for packet in container.demux() if packet.size][9]
    path.write_bytes(path.read_bytes()[: cut_packet.pos + cut_packet.size // 2])
    assert Movie(path).frames == range(1, 17)
    line = acutance.get_error("render", write_graph(name, "out/b.#.png", depth="uint16"))
    assert len(list_file_names("out")) == 9 and f"{name}: frame 10 is truncated" in line
    assert read_image("out/b.9.png") == pytest.approx(intact_frames[8].clip(0, 1), abs=1e-4)
    assert "frame 10" in acutance.get_error("render", write_graph(name, "b.mkv"))
    assert not Path("b.mkv").exists()


@pytest.mark.parametrize(
    ("name", "codec", "options", "expected_frames"),
    [
        ("a.mov", PRORES, {}, [5]),
        ("a.mkv", ("ffv1", "yuv420p"), {"g": "1", "level": "3"}, [5]),
        ("a.mp4", ("libx264", "yuv420p"), {"x264-params": "keyint=4:bframes=0:scenecut=0"}, [5, 6, 7, 8]),
    ],
)
def test_corrupt_frame_fails_with_only_its_dependants(here, name, codec, options, expected_frames):
    corrupt_packet(write_clip(name, make_pan_frames(12), *codec, options=options), 4, start_fraction=0.02)
    movie = Movie(Path(name))
    failed_frames = []
    for frame in movie.frames:
        try:
            movie.read_frame(frame)
        except AcutanceError as error:
            assert f"frame {frame} is truncated or corrupt" in str(error) and "frame 5" in str(error)
            failed_frames.append(frame)
    assert failed_frames == expected_frames


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (b"some words\n" * 20, "not a movie"),
        (b"ffconcat version 1.0\nfile other.mov\n", "playlist"),
        (b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.mov\n#EXT-X-ENDLIST\n", "movie"),
    ],
)
def test_non_movie_and_playlist_are_rejected(acutance, content, cause):
    write_clip("other.mov", make_numbered_frames(2))
    Path("a.mov").write_bytes(content)
    assert cause in get_rejection(acutance, "a.mov", "b.mov")


def test_movie_without_index_is_rejected(acutance):
    path = write_clip("a.mp4", make_pan_frames(4))
    path.write_bytes(path.read_bytes()[:2000])
    assert "the index of its frames is missing" in get_rejection(acutance, "a.mp4", "b.mp4")


@pytest.mark.parametrize("name", ["concat:a.mov", "pipe:0.mov", "take#a %d,[x].mov", "caf\udce9.mov"])
@pytest.mark.slow
def test_path_is_never_parsed_as_url_or_pattern(acutance, name):
    write_clip("made.mov", make_numbered_frames(2)).rename(name)
    acutance("upscale", name, "-o", "out/", "--mix", 0, "--kernel", "bicubic")
    Path("out", name).rename("b.mov")
    assert read_clip("b.mov").numbers == [0, 1]


def test_frames_outside_movie_are_rejected(acutance):
    line = get_rejection(acutance, write_clip("a.mp4", make_numbered_frames(3)), "b.mp4", "--frames", "0-2")
    assert "missing frames: 0; it has 1-3" in line
