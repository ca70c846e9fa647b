"""Expansion of sequence patterns, and protection of inputs from outputs."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import draw_icon, list_file_names, make_plate, read_image, write_config, write_image

from acutance import Kernel, Shot
from acutance.core.weights import locate_weights

GREY = np.full((2, 2, 3), 0.5)


def prepare_copy(source, target):
    """Write a graph that copies `source` to `target`, and return the command that renders it."""
    Path("copy.yaml").write_text(
        "version: 1\nnodes:\n  a: {type: Read, file: '${from}'}\n  b: {type: Write, source: a, file: '${to}'}"
    )
    return "render", "copy.yaml", "--set", f"from={source}", "--set", f"to={target}"


@pytest.mark.parametrize("padding_token", ["#", "%d", "$F", "###", "####", "%06d"])
@pytest.mark.parametrize(
    "numbers", [["0998", "0999", "1000", "1001"], ["998", "999", "1000"], ["-0001", "0000", "0001"], ["0008", "9"]]
)
def test_every_frame_keeps_its_number_with_any_padding_token(acutance, padding_token, numbers):
    for index, number in enumerate(numbers):
        write_image(f"p.{number}.exr", GREY + index)
    acutance(*prepare_copy(f"p.{padding_token}.exr", f"out/p.{padding_token}.exr"))
    assert len(list_file_names("out")) == len(numbers)
    assert [read_image(f"out/p.{number}.exr").mean() - 0.5 for number in numbers] == list(range(len(numbers)))


def test_different_output_name_uses_its_own_padding(acutance):
    write_image("p.0999.exr", GREY)
    write_image("p.1000.exr", GREY).rename("p.1000.EXR")
    acutance(*prepare_copy("p.#.exr", "out/q.%05d.exr"))
    assert list_file_names("out") == ["q.00999.exr", "q.01000.exr"]


@pytest.mark.parametrize("other_numbers", [["001", "002", "003"], ["77"]])
def test_sequence_with_other_padding_is_skipped_with_warning(acutance, other_numbers):
    for number in "0001", "0002", *other_numbers:
        write_image(f"p.{number}.exr", GREY)
    acutance(*prepare_copy("p.####.exr", "out/p.####.exr"))
    assert list_file_names("out") == ["p.0001.exr", "p.0002.exr"]
    assert f"p.{other_numbers[0]}.exr" in acutance.log


@pytest.mark.parametrize(
    ("numbers", "expected_fragment"), [(["001", "0001"], "same frame"), (["0998", "1000"], "frames: 999")]
)
def test_duplicate_or_missing_frame_is_rejected_with_any_padding(acutance, numbers, expected_fragment):
    for number in numbers:
        write_image(f"p.{number}.exr", GREY)
    assert expected_fragment in acutance.get_error(*prepare_copy("p.#.exr", "out/p.#.exr"))


@pytest.mark.slow
def test_still_keeps_name_that_resembles_pattern(acutance):
    names = ["my%20door.png", "logo#final.png", "C#.png", "50%d.png", "a.####.png", "cost$F.png"]
    for name in names:
        write_image(name, draw_icon(8)[0])
    acutance("halftone", *names, "-o", "out/", "--report")
    assert set(list_file_names("out")) == {*names, *(f"{name}.moire.png" for name in names)}


@pytest.mark.parametrize("target", ["my%20door.exr", "logo#final.exr", "C#_2x.exr"])
@pytest.mark.parametrize("options", [(), ("--frames", 1)])
def test_still_can_be_written_to_name_that_resembles_pattern(acutance, target, options):
    write_image("C#.exr", GREY)
    acutance(*prepare_copy("C#.exr", f"out/{target}"), *options)
    assert list_file_names("out") == [target]


@pytest.mark.parametrize("name", ["my%20door.{}.exr", "a.{}.my%20door.exr", "a.{}.take#2.exr"])
def test_sequence_name_may_contain_other_token_characters(acutance, name):
    write_image(name.format("0007"), GREY)
    acutance(*prepare_copy(name.format("####"), "out/" + name.format("####")))
    assert list_file_names("out") == [name.format("0007")]


LATIN_1 = os.fsdecode(b"pl\xe4n")


@pytest.mark.parametrize("suffix", ["exr", "dpx", "tif", "png", "jpg", "tga", "webp"])
@pytest.mark.parametrize("name", [LATIN_1, "\u00e4" * 60], ids=["latin-1", "long"])
@pytest.mark.slow
def test_name_in_any_encoding_is_read_written_and_resumed(acutance, name, suffix):
    write_image(f"plain/a.1.{suffix}", make_plate(16))
    shutil.copytree("plain", name)
    Path(name, f"a.1.{suffix}").rename(f"{name}/{name}.1.{suffix}")
    acutance(*prepare_copy(f"plain/a.#.{suffix}", "plain/out/"))
    command = *prepare_copy(f"{name}/{name}.#.{suffix}", f"{name}/out/"), "--resume"
    acutance(*command)
    assert "1 already up to date" in acutance(*command)
    (result,) = Path(name, "out").iterdir()
    assert result.name == f"{name}.1.{suffix}"
    assert np.array_equal(read_image(shutil.copy(result, f"result.{suffix}")), read_image(f"plain/out/a.1.{suffix}"))


@pytest.mark.slow
def test_every_command_accepts_latin_1_names(acutance, monkeypatch):
    Path(LATIN_1).mkdir()
    source = write_image("a.png", draw_icon(16)[0]).rename(f"{LATIN_1}/{LATIN_1}.png")
    shot, palette, weights = (f"{LATIN_1}/{name}" for name in ("shot.yaml", "palette.yaml", "g.safetensors"))
    shutil.copy(locate_weights("generator"), weights)
    monkeypatch.setenv("OCIO", str(write_config({}).absolute()))
    acutance("estimate", source, "-o", shot, "--sheet", f"{LATIN_1}/sheet.png")
    acutance("upscale", source, "-o", "upscale/", "--kernel", shot, "--weights", weights)
    acutance("clipart", source, "-o", "clipart/", "--write-palette", palette)
    acutance("halftone", source, "-o", "halftone/")
    assert [list_file_names(directory) for directory in ("upscale", "clipart", "halftone")] == [[source.name]] * 3
    assert Shot.load(shot).measured_from.plate == "pl\\xe4n.png"
    assert "pl\\xe4n.exr: cannot read" in acutance.get_error("upscale", f"{LATIN_1}.exr", "-o", "out/")


GRAPH = """version: 1
nodes:
  plate: {type: Read, file: p.#.exr}
  spare: {type: Read, file: spare.exr}
  big: {type: Upscale, source: plate, kernel: shot.yaml, weights: mine}
  out: {type: Write, source: big, file: out.#.exr}
"""


@pytest.mark.parametrize(
    "command",
    [
        "upscale p.1.exr -o new/../",
        "upscale p.#.exr -o new/deeper/../../p.%d.exr",
        "upscale p.1.exr --matte a=spare.exr:R -o new/../spare.exr",
        "upscale p.#.exr b/p.#.exr -o b/ --keep-going",
        "estimate p.1.exr -o a.yaml --sheet new/../p.1.exr",
        "clipart p.1.exr -o a.png --write-palette new/../p.1.exr",
        "halftone p.1.exr -o new/../",
        "train generator --data b --resume --weights mine -o mine/g.safetensors",
        "train generator --data b -o new/../mine/g.safetensors",
        *(
            f"farm {farm} graph.yaml -o new/../{name}"
            for farm in ("openjd", "opencue")
            for name in (
                *("graph.yaml", "shot.yaml", "p.1.exr", "spare.exr", "out.1.exr"),
                *("mine/g.safetensors", "show.ocio", "sh010/show.spi1d"),
            )
        ),
    ],
)
@pytest.mark.slow
def test_output_cannot_overwrite_input(acutance, here, monkeypatch, command):
    for name in "p.1.exr", "b/p.1.exr", "spare.exr":
        write_image(name, GREY)
    Shot.of(Kernel("bicubic")).save("shot.yaml")
    Path("graph.yaml").write_text(GRAPH)
    Path("mine").mkdir()
    shutil.copy(locate_weights("generator"), "mine/g.safetensors")
    monkeypatch.setenv("OCIO", str(write_config({"sh010": 1}).absolute()))
    monkeypatch.setenv("SHOT", "sh010")
    expected_tree = {path: path.is_file() and path.read_bytes() for path in here.rglob("*")}
    message = acutance.get_error(*command.split())
    assert any(fragment in message for fragment in ("overwrite an input", "two outputs", "no checkpoint")), message
    assert {path: path.is_file() and path.read_bytes() for path in here.rglob("*")} == expected_tree
