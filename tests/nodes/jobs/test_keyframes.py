"""Keyframes in graph files."""

from pathlib import Path

import jsonschema
import numpy as np
import pytest
import yaml
from support import read_image, write_shot

from acutance.nodes.jobs.reference import build_graph_schema
from acutance.nodes.upscale.node import Upscale

GRAPH = """\
version: 1
nodes:
  plate: {type: Read, file: in.####.exr}
  big: {type: Upscale, source: plate, PARAMETERS}
  out: {type: Write, source: big, file: out/big.####.exr}
"""


@pytest.fixture
def write_graph(here):
    write_shot("in.{:04}.exr", range(1, 5))

    def write_parameters(parameters):
        Path("graph.yaml").write_text(GRAPH.replace("PARAMETERS", parameters))
        return "graph.yaml"

    return write_parameters


@pytest.mark.slow
def test_values_are_interpolated_and_share_one_analysis(acutance, write_graph, monkeypatch):
    calls = []
    analyse_shot = Upscale.analyse_shot
    monkeypatch.setattr(Upscale, "analyse_shot", lambda node, span: calls.append(span) or analyse_shot(node, span))
    acutance("render", write_graph("mix: {3: 1, 1: 0}, neighbours: {1: 0, 4: 3}"))
    jsonschema.validate(yaml.safe_load(Path("graph.yaml").read_text()), build_graph_schema())
    assert len(calls) == 1
    actual = {frame: read_image(f"out/big.{frame:04}.exr") for frame in (2, 4)}
    for frame, parameters in (2, "mix: 0.5, neighbours: 1"), (4, "mix: 1, neighbours: 3"):
        acutance("render", write_graph(parameters), "--frames", frame)
        assert np.array_equal(actual[frame], read_image(f"out/big.{frame:04}.exr"))


@pytest.mark.slow
def test_changing_a_keyframe_renders_only_its_frames(acutance, write_graph):
    acutance("render", write_graph("mix: {1: 0, 2: 0.5, 4: 1}"))
    assert "2 rendered" in acutance("render", write_graph("mix: {1: 0, 2: 0.5, 4: 0.8}"), "--resume")


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ("mix: {1: 0, 4: 7}", "mix should be less than or equal to 1"),
        ("mix: {1:0, 4:1}", "'1:0' is not a keyframe"),
        ("mix: {1: 0, 01: 1}", "frame 1 is given twice"),
        ("mix: {}", "at least one keyframe"),
        ("refine: {1: 0, 4: 1}", "refine applies to all frames"),
    ],
)
def test_invalid_keyframes_are_rejected(acutance, write_graph, parameters, message):
    error = acutance.get_error("render", write_graph(parameters))
    assert "line 4" in error
    assert message in error
