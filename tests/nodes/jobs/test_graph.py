"""Loading, validation and rendering of graph files."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pytest
import yaml
from support import PROGRAM, ROOT, draw_disc, make_plate, read_header, read_image, write_image, write_shot

from acutance import AcutanceError, Kernel, Shot
from acutance.nodes.upscale.estimation import KernelEstimationNode
from acutance.nodes.upscale.node import Upscale

GRAPH = """version: 1
nodes:
  plate: {type: Read, file: in.exr}
  big:   {type: Upscale, source: plate, scale: 2, kernel: "bicubic:1,1,0"}
  out:   {type: Write, source: big, file: out.exr}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "file_content",
    [
        GRAPH.replace("\n", "\r\n").encode("utf-8-sig"),
        GRAPH.encode("utf-16"),
        GRAPH.replace("Upscale, source: plate, scale: 2", "UPSCALE, Source: Plate, Scale: '2.0'")
        .replace("version: 1", "Version: '1'")
        .encode(),
    ],
)
def test_graph_in_any_encoding_or_letter_case_matches_command(acutance, file_content):
    write_image("job/in.exr", make_plate(16))
    Path("job/graph.yaml").write_bytes(file_content)
    acutance("render", "job/graph.yaml")
    acutance("upscale", "job/in.exr", "-o", "command.exr", "--kernel", "bicubic:1")
    assert np.array_equal(read_image("job/out.exr"), read_image("command.exr"))


@pytest.mark.parametrize(
    ("old_text", "new_text", "expected_fragments"),
    [
        ("Upscale", "Upscael", ["line 4", "'Upscale'"]),
        ("scale: 2", "scael: 2", ["line 4", "'scale'"]),
        ("scale: 2", "scale: big", ["line 4", "valid number"]),
        ("source: big", "source: bgi", ["line 5", "'big'"]),
        ("source: plate", "source: out", ["line 4", "cycle"]),
        ('kernel: "bicubic:1,1,0"', "estimate: plate", ["line 4", "EstimateKernel"]),
        ("source: plate, ", "", ["line 4", "source needs a value"]),
        ("in.exr", "gone.exr", ["line 3", "gone.exr"]),
        ("out.exr", "in.exr", ["line 5", "overwrite"]),
        ("in.exr", '"${shot}.exr"', ["line 3", "--set shot="]),
        ("  out:  ", "  big:  ", ["line 5", "twice"]),
        ("version: 1", "version: 2", ["line 1", "newer"]),
        ("nodes", "ndoes", ["line 2", "'nodes'"]),
        ("in.exr", "!!python/object/apply:os.mkdir [ran]", ["line 3", "not allowed"]),
        ("in.exr}", "in.exr", ["not valid YAML"]),
    ],
)
def test_graph_error_gives_line_number_before_rendering(acutance, here, old_text, new_text, expected_fragments):
    write_image("in.exr", make_plate(8))
    Path("graph.yaml").write_text(GRAPH.replace(old_text, new_text))
    message = acutance.get_error("render", "graph.yaml")
    assert all(fragment in message for fragment in expected_fragments), message
    assert sorted(path.name for path in here.iterdir()) == ["graph.yaml", "in.exr"]


@pytest.mark.slow
def test_variable_value_is_not_parsed(acutance):
    value = "sh010, scale: 8} ${x} #"
    write_image(f"{value}/in.exr", make_plate(8))
    Path("graph.yaml").write_text(
        "variables: {size: 3}\n" + GRAPH.replace("in.exr", '"${shot}/in.exr"').replace("2,", '"${size}",')
    )
    acutance("render", "graph.yaml", "--set", f"shot={value}")
    assert read_header("out.exr").width == 24
    assert "'size'" in acutance.get_error("render", "graph.yaml", "--set", f"shot={value}", "--set", "szie=2")


@pytest.mark.slow
def test_chunks_share_one_analysis_and_outputs_share_one_render(acutance, monkeypatch):
    calls = []
    for owner, name in (KernelEstimationNode, "measure"), (Upscale, "render"):
        method = getattr(owner, name)
        monkeypatch.setattr(
            owner,
            name,
            lambda *args, method=method, name=name, **keywords: calls.append(name) or method(*args, **keywords),
        )
    write_shot("in.{}.exr", [1, 2, 3], 24)
    graph = GRAPH.replace(".exr", ".#.exr").replace(', kernel: "bicubic:1,1,0"', "")
    Path("graph.yaml").write_text(graph + "  proxy: {type: Write, source: big, file: proxy.#.jpg}\n")
    for frames in "3", "1-2":
        acutance("render", "graph.yaml", "--frames", frames)
    assert calls == ["measure", "render", "render", "render"]


def test_merge_composites_premultiplied_foreground_over_background(acutance):
    write_image("back.exr", np.full((8, 8, 3), 0.4))
    write_image("front.exr", draw_disc(4, 9) * [0.5, 0, 0, 0.5], x=6, y=2, full_width=8, full_height=8)
    Path("graph.yaml").write_text(
        "version: 1\nnodes: {b: {type: Read, file: back.exr}, f: {type: Read, file: front.exr},\n"
        "  m: {type: Merge, background: b, foreground: f}, w: {type: Write, source: m, file: out.exr}}"
    )
    acutance("render", "graph.yaml")
    assert read_image("out.exr")[3, 5:9] == pytest.approx(
        np.array([[0.4] * 3, [0.7, 0.2, 0.2], [0.7, 0.2, 0.2], [0.5, 0, 0]])
    )


@pytest.mark.slow
def test_entry_point_registers_studio_node(here):
    Path("site/studio-1.dist-info").mkdir(parents=True)
    Path("site/studio-1.dist-info/METADATA").write_text("Name: studio\nVersion: 1\n")
    Path("site/studio-1.dist-info/entry_points.txt").write_text("[acutance.nodes]\ngain = studio_nodes:Gain\n")
    shutil.copy(ROOT / "examples" / "studio_nodes.py", "site")
    write_image("in.exr", make_plate(8))
    Path("graph.yaml").write_text(
        GRAPH.replace("Upscale", "Gain").replace('scale: 2, kernel: "bicubic:1,1,0"', "stops: 1")
    )
    subprocess.run([*PROGRAM, "render", "graph.yaml"], env=os.environ | {"PYTHONPATH": "site"}, check=True)
    assert np.array_equal(read_image("out.exr"), 2 * read_image("in.exr"))


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    directory = shutil.copytree(
        ROOT / "examples",
        tmp_path_factory.mktemp("examples") / "examples",
        ignore=shutil.ignore_patterns("out", "footage"),
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["footage.py", "--small"])
        runpy.run_path(str(directory / "footage.py"), run_name="__main__")
    return directory


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(path.name for path in (ROOT / "examples").glob("*.yaml")))
def test_example_matches_schema_and_renders(acutance, examples, name):
    schema = json.loads(acutance("nodes", "--schema"))
    graph = yaml.safe_load((examples / name).read_text())
    jsonschema.validate(graph, schema)
    assert not jsonschema.Draft202012Validator(schema).is_valid(graph | {"nodes": {"a": {"type": "Read", "flie": "a"}}})
    acutance("render", examples / name)
    assert acutance("render", examples / name, "--resume").splitlines()[-1].startswith("0 rendered")


def test_shot_file_tolerates_bom_letter_case_and_quoted_numbers(here):
    text = "Version: '1'\r\nRegions:\r\n  Background: {Base: Lanczos, Sigmas: ['1.5', .5], angle: 030}\r\n"
    Path("shot.yaml").write_bytes(text.encode("utf-8-sig"))
    assert Shot.load("shot.yaml").kernel == Kernel("lanczos", (1.5, 0.5), 30)
    Path("shot.yaml").write_text(text.replace("Sigmas", "sigmsa"))
    with pytest.raises(AcutanceError, match=r"line 3.*'sigmas'"):
        Shot.load("shot.yaml")
