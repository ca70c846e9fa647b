"""Everything that affects pixels is in the digest that `--resume` and stored analyses compare."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import PROGRAM, list_file_names, read_image, write_config, write_image, write_shot

from acutance.nodes.declaration import File, ImageNode
from acutance.nodes.jobs.batch import Batch
from acutance.nodes.jobs.checks import check_job
from acutance.nodes.jobs.job import Job
from acutance.nodes.read import Read
from acutance.nodes.write import Write

COPY_GRAPH = "version: 1\nnodes:\n  a: {type: Read, file: '${name}'}\n  b: {type: Write, source: a, file: out.exr}\n"
ESTIMATE_GRAPH = """version: 1
nodes:
  plate: {type: Read, file: in.#.exr}
  kernels: {type: EstimateKernel, source: plate, file: shot.yaml}
"""


@pytest.mark.slow
def test_resume_depends_on_colour_config_text_luts_variables_and_file_rules(here):
    def resume_render(name="graded.tif", shot="a"):
        """Return the new pixel value, or None if up to date. Use a subprocess, since OpenColorIO caches files."""
        command = [*PROGRAM, "render", "graph.yaml", "--resume", "--set", f"name={name}"]
        stdout = subprocess.check_output(command, env=os.environ | {"OCIO": "show.ocio", "SHOT": shot}, text=True)
        return round(float(read_image("out.exr").mean()), 2) if "1 rendered" in stdout else None

    write_image("graded.tif", np.full((2, 2, 3), 0.8), "float")
    Path("graph.yaml").write_text(COPY_GRAPH.replace("out.exr", "out.exr, colorspace: lin"))
    config = write_config({"a": 0.5, "b": 0.25})
    assert resume_render() == 0.4
    write_config({"a": 0.5})
    assert resume_render() is None
    write_config({"a": 0.75})
    assert resume_render() == 0.6
    assert resume_render(shot="b") == 0.2
    Path("plain.tif").write_bytes(Path("graded.tif").read_bytes())
    assert resume_render("plain.tif", "b") == 0.8
    config.write_text(config.read_text().replace("{name: lin}", "{name: lin, family: linear}"))
    assert resume_render("plain.tif", "b") == 0.8


@pytest.mark.slow
def test_stored_analysis_depends_on_colour_config(acutance, monkeypatch):
    write_shot("in.{}.exr", [1, 2], 16)
    Path("graph.yaml").write_text(ESTIMATE_GRAPH)
    monkeypatch.setenv("OCIO", str(write_config({}).absolute()))
    monkeypatch.setenv("SHOT", "a")
    for gain in 1, 0.5, 1:
        write_config({"a": gain})
        acutance("render", "graph.yaml", "--analyse")
    assert len(list_file_names(".acutance")) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "corrupt",
    [lambda data: b"", lambda data: data[:-30], lambda data: b"\xff" + data, lambda data: data.replace(b"1", b"2")],
    ids=["empty", "truncated", "binary", "changed"],
)
def test_corrupt_stored_analysis_is_recomputed(acutance, corrupt):
    write_shot("in.{}.exr", [1, 2], 16)
    Path("graph.yaml").write_text(ESTIMATE_GRAPH)
    acutance("render", "graph.yaml", "--analyse")
    (analysis_path,) = Path(".acutance").iterdir()
    expected_bytes = analysis_path.read_bytes()
    expected_shot = Path("shot.yaml").read_text()
    analysis_path.write_bytes(corrupt(expected_bytes))
    acutance("render", "graph.yaml", "--analyse")
    assert (analysis_path.read_bytes(), Path("shot.yaml").read_text()) == (expected_bytes, expected_shot)


class Grade(ImageNode):
    """A studio's node, whose parameters have the same names as built-in ones."""

    source: ImageNode
    file: File | None = None
    weights: str = ""
    layers: dict[str, list[File]] = {}

    def render(self, frame):
        return self.source.plate(frame)


@pytest.mark.parametrize(
    "settings",
    [{"file": "luts/a.1.cube"}, {"file": "luts/a.#.cube"}, {"file": "luts"}, {"layers": {"a": ["luts/a.1.cube"]}}, {}],
)
def test_resume_depends_on_every_parameter_and_referenced_file(here, settings):
    def count_rendered_frames(content):
        Path("luts/a.1.cube").write_text(content)
        node = Grade(source=Read(file="in.exr"), **(settings or {"weights": content}))
        job = Job([Write(source=node, file="out.exr")])
        check_job(job)
        return Batch(resume=True).run([job]).rendered_count

    write_image("in.exr", np.zeros((2, 2, 3)))
    Path("luts").mkdir()
    assert [count_rendered_frames(content) for content in ("warm", "warm", "cold")] == [1, 0, 1]
