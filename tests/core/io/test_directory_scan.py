"""A directory as an input."""

from pathlib import Path

import pytest
from clips import make_numbered_frames, make_pan_frames, read_clip, write_clip
from support import load_photograph, resize, write_image

from acutance.core.io.directory_scan import scan_directory

IMAGE = load_photograph(16)


def list_files(directory):
    return sorted(path.relative_to(directory).as_posix() for path in Path(directory).rglob("*") if path.is_file())


@pytest.fixture
def input_names(here):
    for name in "a/x.png", "b/x.png", "b/deep/sh010.1001.tif", "b/deep/sh010.1002.tif":
        write_image(f"in/{name}", IMAGE)
    write_clip("in/clip.mp4", make_numbered_frames(2, (16, 16)))
    for name in "Thumbs.db", "a/._x.png", "b/notes.ts":
        Path("in", name).write_text("not an image")
    return ["a/x.png", "b/deep/sh010.1001.tif", "b/deep/sh010.1002.tif", "b/x.png", "clip.mp4"]


@pytest.mark.slow
def test_directory_structure_is_preserved_and_other_files_are_counted(acutance, input_names):
    Path("in/b/loop").symlink_to("..")
    resize(acutance, "in", "out")
    assert list_files("out") == input_names
    assert "3 (not an image or a movie)" in acutance.log
    acutance("upscale", "in/a", "in/b/deep", "-o", "two/", "--mix", 0, "--kernel", "bicubic")
    assert list_files("two") == ["a/x.png", "deep/sh010.1001.tif", "deep/sh010.1002.tif"]


@pytest.mark.slow
def test_earlier_outputs_are_not_inputs(acutance, input_names):
    resize(acutance, "in/", "in/big/")
    resize(acutance, "in/", "in/big/", "--resume")
    assert "0 rendered, 6 already" in acutance.out and "5 (written by an earlier run)" in acutance.log
    resize(acutance, "in/", "in/again/")
    assert list_files("in/again") == input_names
    # Earlier outputs are inputs if they are named explicitly.
    resize(acutance, "in/big/", "bigger/")
    assert list_files("bigger") == input_names


@pytest.mark.slow
def test_file_type_option_applies_to_every_input(acutance, input_names):
    resize(acutance, "in/", "exr/", "--file-type", "EXR")
    frames = ["b/deep/sh010.1001.exr", "b/deep/sh010.1002.exr", "b/x.exr", "clip/clip.0001.exr", "clip/clip.0002.exr"]
    assert list_files("exr") == ["a/x.exr", *frames]
    resize(acutance, "in/", "mov/", "--file-type", ".mov")
    assert list_files("mov") == ["a/x.mov", "b/deep/sh010.mov", "b/x.mov", "clip.mov"]
    assert len(read_clip("mov/b/deep/sh010.mov").frames) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["in/", "-o", "in/"], "overwrite an input"),
        (["in/", "-o", "b.png"], "need a directory"),
        (["empty/", "-o", "out/"], "contains no image"),
        (["in/", "-o", "out/", "--file-type", "doc"], "choose from exr"),
        (["in/a/x.png", "-o", "b.png", "--file-type", "exr"], "is for a directory"),
    ],
)
def test_invalid_directory_arguments_are_rejected(acutance, input_names, arguments, cause):
    Path("empty").mkdir()
    before = list_files(".")
    assert cause in acutance.get_error("upscale", *arguments)
    assert list_files(".") == before


@pytest.mark.slow
def test_keep_going_skips_corrupt_file(acutance, input_names):
    Path("in/bad.mov").write_bytes(b"")
    assert "bad.mov" in acutance.get_error(
        "upscale", "in/", "-o", "out/", "--keep-going", "--mix", 0, "--kernel", "bicubic"
    )
    assert list_files("out") == input_names


def test_numbered_images_form_sequence_only_if_similar(here):
    for number, image in enumerate(make_pan_frames(3, (64, 64), step=1), 9):
        write_image(f"in/frame_{number}.png", image / 255)
    for number, name in enumerate(["astronaut", "camera", "coffee"]):
        write_image(f"in/IMG_000{number}.jpg", load_photograph(64, name))
    for name in "icon16.png", "icon32.png":
        write_image(f"in/{name}", load_photograph(int(name[4:6])))
    for name in "p.-001.exr", "p.0000.exr", "p.0001.exr", "lone.0001.exr":
        write_image(f"in/{name}", IMAGE)
    stills = ["IMG_0000.jpg", "IMG_0001.jpg", "IMG_0002.jpg", "icon16.png", "icon32.png", "lone.0001.exr"]
    input_paths = scan_directory(Path("in"), Path("out")).inputs
    assert sorted(path.name for path in input_paths) == sorted([*stills, "frame_#.png", "p.####.exr"])


@pytest.mark.parametrize(
    ("name_format", "numbers", "is_sequence"),
    [
        ("wood.{}.exr", [1001, 1002, 1011], False),
        ("sky_{}.exr", [2048, 4096], False),
        ("IMG_{:04d}.jpg", [*range(1, 12), 13], False),
        ("plate.{}.exr", [1001, 1002, 1004], True),
        ("plate.{}.exr", [*range(1001, 1010), *range(1011, 1025)], True),
        ("frame_{:04d}.png", [*range(1, 12), 13], True),
    ],
)
def test_gaps_mean_missing_frames_only_in_a_shot(here, name_format, numbers, is_sequence):
    for number in numbers:
        write_image("in/" + name_format.format(number), IMAGE)
    assert len(scan_directory(Path("in"), Path("out")).inputs) == (1 if is_sequence else len(numbers))
