"""Windows path syntax in graphs, jobs and commands. The tests that need Windows itself are in tests/windows."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from support import SHARP, list_file_names, make_plate, write_image

import acutance as api

GRAPH = r"""version: 1
variables: {root: shots\sh010, to: out\big}
nodes:
  plate: {type: Read, file: '${root}\a.exr'}
  big: {type: Upscale, source: plate, mix: 0, kernel: shots\shot.yaml}
  out: {type: Write, source: big, file: '${to}\a.exr'}
"""


@pytest.fixture
def graph(here):
    write_image("shots/sh010/a.exr", make_plate(8))
    api.Shot.of(SHARP).save("shots/shot.yaml")
    Path("graph.yaml").write_text(GRAPH)
    return "graph.yaml"


def test_backslash_separates_directories_in_graph_but_not_in_set(acutance, graph):
    acutance("render", graph)
    assert list_file_names("out/big") == ["a.exr"]
    acutance("render", graph, "--set", "to=back\\slash")
    assert list_file_names("back\\slash") == ["a.exr"]


@pytest.mark.parametrize("directory", ["D:\\out", "d:/out", "\\\\server\\share"])
def test_drive_or_unc_path_is_rejected(acutance, graph, directory):
    Path(graph).write_text(GRAPH.replace("out\\big", f"'{directory}'"))
    assert "line 6" in acutance.get_error("render", graph)
    assert "is a path on Windows" in acutance.err
    acutance("render", graph, "--set", "to=out")


def test_opencue_job_for_windows_escapes_batch_file_syntax(acutance, graph):
    job = acutance("farm", "opencue", graph, "--set", 'to=a&b "c"', "--program", "C:\\My Tools\\acutance.exe")
    command = ElementTree.fromstring(job).findtext(".//cmd")
    assert command.startswith('"C:\\My Tools\\acutance.exe" render ')
    assert " --set=to=a%26b%20%22c%22 --escaped " in command
    assert "--program" in acutance.get_error("farm", "opencue", graph, "--program", "C:\\R&D\\acutance.exe")


@pytest.mark.slow
def test_wildcards_expand_unless_file_has_that_name(acutance):
    for name in "a.png", "b.png", ".hidden.png", "c.exr", "?.exr":
        write_image(Path("[v1]", name), make_plate(8))
    for pattern in "[v1]/*.png", "[v1]/?.exr":
        acutance("upscale", pattern, "-o", "out/", "--mix", 0, "--kernel", SHARP)
    assert list_file_names("out") == ["?.exr", "a.png", "b.png"]
