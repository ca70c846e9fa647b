"""`classify_path`, by suffix and by content."""

from pathlib import Path

import pytest
from clips import make_numbered_frames, write_clip
from PIL import Image

from acutance.core.io.classification import PathType, classify_path


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("a.EXR", PathType.STILL),
        ("a.psd", PathType.STILL),
        ("a.png", PathType.STILL_OR_ANIMATION),
        ("a.webp", PathType.STILL_OR_ANIMATION),
        ("a.gif", PathType.ANIMATION),
        ("a.apng", PathType.ANIMATION),
        ("a.mov", PathType.MOVIE),
        ("a.avi", PathType.MOVIE),
        ("a.svg", PathType.SVG),
        ("a.txt", PathType.UNKNOWN),
    ],
)
def test_suffix_determines_type_without_probe(name, expected):
    assert classify_path(Path(name), probe=False) is expected


@pytest.mark.parametrize("suffix", ["png", "gif", "webp"])
def test_probe_distinguishes_still_from_animation(tmp_path, suffix):
    first, second = (Image.new("RGB", (8, 8), colour) for colour in ("red", "blue"))
    first.save(tmp_path / f"still.{suffix}")
    first.save(tmp_path / f"loop.{suffix}", save_all=True, append_images=[second])
    assert classify_path(tmp_path / f"still.{suffix}") is PathType.STILL
    assert classify_path(tmp_path / f"loop.{suffix}") is PathType.ANIMATION


def test_padding_token_denotes_sequence_unless_file_exists(tmp_path):
    path = tmp_path / "a.####.png"
    assert classify_path(path) is PathType.SEQUENCE
    Image.new("RGB", (8, 8)).save(path)
    assert classify_path(path) is PathType.STILL


def test_probe_detects_movie_with_unknown_suffix(here):
    write_clip("a.mp4", make_numbered_frames(2, (16, 16)))
    assert classify_path(Path("a.mp4").rename("a.bin")) is PathType.MOVIE
