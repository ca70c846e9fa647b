"""Windows file names, and files that other processes have open."""

import _winapi
import shutil
import stat
import string
import threading
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from clips import convert, find_beeps, make_pan_frames, read_clip, write_clip, write_graph
from support import SHARP, list_file_names, make_plate, read_image, resize, write_config, write_image, write_shot

from acutance.core.plate import plane_store
from acutance.core.system import windows

SHARE_READ = 1
SHARE_DELETE = 4


@contextmanager
def hold_open(path, share_mode):
    handle = _winapi.CreateFile(str(path), _winapi.GENERIC_READ, share_mode, 0, _winapi.OPEN_EXISTING, 0, 0)
    try:
        yield
    finally:
        _winapi.CloseHandle(handle)


def get_upscale_error(acutance, source, target):
    return acutance.get_error("upscale", source, "-o", target, "--mix", 0, "--kernel", SHARP)


@pytest.mark.parametrize("suffix", ["exr", "png", "tif", "jpg", "dpx", "tga", "webp"])
def test_drive_letters_backslashes_spaces_and_unicode(acutance, here, suffix):
    source = write_image(here / "plän 東京" / f"ő 1.{suffix}", make_plate(16))
    resize(acutance, source, f"{here}\\größer 大\\", "--resume")
    assert read_image(here / "größer 大" / source.name).shape[:2] == (32, 32)
    resize(acutance, source, f"{here}\\größer 大\\", "--resume")
    assert "0 rendered" in acutance.out


def test_network_share(acutance, share_directory, unc_directory, here):
    write_shot("in/a.{}.exr", [1, 2], 16)
    remote = unc_directory / here.relative_to(share_directory)
    resize(acutance, remote / "in" / "a.#.exr", f"{remote}\\new\\out\\")
    assert list_file_names("new/out") == ["a.1.exr", "a.2.exr"]
    acutance("render", remote / write_graph(remote / "in" / "a.#.exr", "copy\\a.#.exr"))
    assert np.array_equal(read_image("copy/a.2.exr"), read_image("in/a.2.exr"))
    assert "overwrite an input" in get_upscale_error(acutance, "in/a.1.exr", remote / "in" / "a.1.exr")


def test_missing_drive_is_reported(acutance):
    drive = next(f"{letter}:\\" for letter in string.ascii_uppercase[7:] if not Path(f"{letter}:\\").exists())
    assert f"no drive or share {drive}" in get_upscale_error(
        acutance, write_image("a.exr", make_plate(8)), f"{drive}out\\a.exr"
    )


@pytest.mark.parametrize(
    ("name", "expected_text"), [("take:2.exr", "':'"), ("nul.exr", "device"), ('my out"', "end a directory")]
)
def test_invalid_names_are_rejected(acutance, name, expected_text):
    error = get_upscale_error(acutance, write_image("a.exr", make_plate(8)), f"out\\{name}\\b.exr")
    assert expected_text in error
    assert list_file_names(".") == ["a.exr"]


def test_names_are_case_insensitive(acutance):
    for name in "Plate.1.exr", "PLATE.2.EXR", "plate.3.exr":
        write_image(Path("in", name), make_plate(8), "float")
    resize(acutance, "IN/plate.#.exr", "out/big.#.exr")
    assert list_file_names("out") == ["big.1.exr", "big.2.exr", "big.3.exr"]
    resize(acutance, "in", "movie/", "--file-type", "mov")
    (movie,) = Path("movie").iterdir()
    assert len(read_clip(movie).frames) == 3
    assert "overwrite an input" in get_upscale_error(acutance, "in/Plate.1.exr", "IN/pLATE.1.exr")
    case_variants = write_image("one/logo.exr", make_plate(8)), write_image("two/LOGO.exr", make_plate(8))
    assert "two outputs" in acutance.get_error("upscale", *case_variants, "-o", "both/", "--mix", 0, "--kernel", SHARP)


def test_wildcards_are_expanded(acutance):
    for name in "a.png", "B.PNG", "c.exr":
        write_image(Path("[v1]", name), make_plate(8))
    resize(acutance, "[v1]\\*.png", "out\\")
    assert list_file_names("out") == ["B.PNG", "a.png"]
    assert "*.tif" in get_upscale_error(acutance, "[v1]\\*.tif", "out\\")


def test_shot_file_is_written_to_directory_with_trailing_backslash(acutance, here):
    acutance("estimate", write_image("a.exr", make_plate(64)), "-o", "shots\\")
    acutance("upscale", "a.exr", "-o", "b.exr", "--mix", 0, "--kernel", here / "shots" / "a.yaml")
    assert "no such file" in acutance.get_error(
        "upscale", "a.exr", "-o", "b.exr", "--kernel", here / "shots" / "b.yaml"
    )


def test_output_replaces_file_open_with_delete_sharing(acutance):
    with hold_open(write_image("out.exr", make_plate(8)), SHARE_READ | SHARE_DELETE):
        resize(acutance, write_image("a.exr", make_plate(8)), "out.exr")
    assert read_image("out.exr").shape[:2] == (16, 16)
    assert list_file_names(".") == ["a.exr", "out.exr"]


def test_replacement_waits_for_file_to_close(acutance, monkeypatch):
    open_file = write_image("out.exr", make_plate(8)).open("rb")
    replace_once = windows._replace_once
    close_timer = threading.Timer(0.5, open_file.close)

    def start_timer_and_replace(*paths):
        monkeypatch.setattr(windows, "_replace_once", replace_once)
        close_timer.start()
        replace_once(*paths)

    monkeypatch.setattr(windows, "_replace_once", start_timer_and_replace)
    resize(acutance, write_image("a.exr", make_plate(8)), "out.exr")
    assert read_image("out.exr").shape[:2] == (16, 16)


def test_locked_or_read_only_output_is_preserved_and_reported(acutance, monkeypatch):
    monkeypatch.setattr(windows, "_REPLACE_TIMEOUT_SECONDS", 0.2)
    with hold_open(write_image("out.exr", make_plate(8)), SHARE_READ):
        error = get_upscale_error(acutance, write_image("a.exr", make_plate(8)), "out.exr")
    assert "out.exr: cannot write: another program has it open" in error
    Path("out.exr").chmod(stat.S_IREAD)
    assert "read-only" in get_upscale_error(acutance, "a.exr", "out.exr")
    assert (read_image("out.exr").shape[:2], list_file_names(".")) == ((8, 8), ["a.exr", "out.exr"])


def test_resume_renders_only_missing_or_corrupt_frames(acutance):
    write_shot("in/a.{}.exr", [1, 2, 3], 16)
    resize(acutance, "in\\a.#.exr", "out\\")
    content = Path("out/a.2.exr").read_bytes()
    Path("out/a.2.exr").write_bytes(content[:-9])
    Path("out/a.3.exr").unlink()
    resize(acutance, "in\\a.#.exr", "out\\", "--resume")
    assert "2 rendered, 1 already up to date" in acutance.out
    assert list_file_names("out") == ["a.1.exr", "a.2.exr", "a.3.exr"]


@pytest.mark.parametrize("name", ["big.mp4", "big.mov"])
def test_movie_is_joined_from_chunks_and_overwritten(acutance, name):
    write_clip("clip.mp4", make_pan_frames(4), audio_codec="aac")
    for frames in "3-4", "1-2":
        convert(acutance, "clip.mp4", f"out\\{name}", "--frames", frames, "--no-join")
    for options in ["--resume"], []:
        convert(acutance, "clip.mp4", f"out\\{name}", *options)
        assert (len(read_clip(f"out/{name}").frames), list_file_names("out")) == (4, [name])
    assert find_beeps(f"out/{name}") == find_beeps("clip.mp4")
    # These fail if any file is still open.
    shutil.rmtree("out")
    Path("clip.mp4").unlink()


def test_disk_backed_planes_round_trip(monkeypatch):
    monkeypatch.setattr(plane_store, "_MAX_BYTES_IN_MEMORY", 0)
    planes = np.random.default_rng(0).random((3, 50, 40), np.float32)
    store = plane_store.PlaneStore()
    stored_planes = [store.add_plane(plane) for plane in planes]
    assert all(
        np.array_equal(plane[7:31], stored_plane[7:31])
        for plane, stored_plane in zip(planes, stored_planes, strict=True)
    )


def test_colour_config_in_unicode_directory(acutance, monkeypatch, here):
    (here / "色 é").mkdir()
    monkeypatch.chdir("色 é")
    monkeypatch.setenv("OCIO", str(write_config({"sh010": 0.5}).absolute()))
    monkeypatch.setenv("SHOT", "sh010")
    write_image("in.tif", np.full((4, 4, 3), 0.6))
    convert(acutance, "in.tif", "out.exr", read={"colorspace": "show"}, colorspace="linear")
    assert read_image("out.exr") == pytest.approx(0.3, abs=1e-3)
