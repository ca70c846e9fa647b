"""Overrides of a graph's variables and parameters: from `--set`, the environment and a shot table."""

import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from support import list_file_names, read_image, write_image

GRAPH = """version: 1
variables: {shot: {env: SHOW_SHOT}, take: {env: SHOW_TAKE, default: v1}}
nodes:
  plate: {type: Read, file: "${shot}.#.exr"}
  small.proxy: {type: Reformat, source: plate, scale: 0.5}
  out: {type: Write, source: small.proxy, file: "out/${shot}_${take}.#.exr"}
"""
TABLE = 'shot,frames,small.proxy.scale,# note\n010,,,\n020,2,0.25,"smaller, for now"\n'
EXPECTED_WIDTHS = {"010_v1.1.exr": 4, "010_v1.2.exr": 4, "020_v1.2.exr": 2}


@pytest.fixture(autouse=True)
def project(here, monkeypatch):
    for name in "010.1", "010.2", "020.1", "020.2":
        write_image(f"{name}.exr", np.full((8, 8, 3), 0.5))
    Path("graph.yaml").write_text(GRAPH)
    Path("shots.csv").write_text(TABLE)
    for name in "SHOW_SHOT", "SHOW_TAKE":
        monkeypatch.delenv(name, raising=False)


def read_widths():
    return {name: read_image(f"out/{name}").shape[1] for name in list_file_names("out")}


def test_variable_comes_from_environment_unless_it_is_set(acutance, monkeypatch):
    assert "$SHOW_SHOT is unset" in acutance.get_error("render", "graph.yaml")
    monkeypatch.setenv("SHOW_SHOT", "010")
    monkeypatch.setenv("SHOW_TAKE", "v2")
    acutance("render", "graph.yaml", "--frames", 1)
    acutance("render", "graph.yaml", "--frames", 1, "--set", "shot=020")
    assert list_file_names("out") == ["010_v2.1.exr", "020_v2.1.exr"]


def test_check_counts_files_and_writes_none(acutance):
    assert acutance("render", "graph.yaml", "--shots", "shots.csv", "--check") == "checked; it would write 3 files\n"
    assert not Path("out").exists()


def test_farm_job_carries_environment_of_submitter(acutance, monkeypatch):
    monkeypatch.setenv("SHOW_SHOT", "010")
    job = yaml.safe_load(acutance("farm", "openjd", "graph.yaml"))
    defaults = {parameter["name"]: parameter["default"] for parameter in job["parameterDefinitions"]}
    assert (defaults["SHOW_SHOT"], defaults["SHOW_TAKE"]) == ("010", "")
    assert job["jobEnvironments"][0]["variables"]["SHOW_SHOT"] == "{{Param.SHOW_SHOT}}"


@pytest.mark.parametrize(
    ("assignments", "expected_widths"),
    [
        (["Small.Proxy.Scale=2"], [16, 16]),
        (["small.proxy.scale=", "small.proxy.format=6x6"], [6, 6]),
        (["small.proxy.scale.1=1", "small.proxy.scale.2=2"], [8, 16]),
        (["out.source=plate"], [8, 8]),
    ],
)
def test_set_replaces_parameter(acutance, assignments, expected_widths):
    acutance("render", "graph.yaml", "--set=shot=010", *(f"--set={assignment}" for assignment in assignments))
    assert list(read_widths().values()) == expected_widths


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("plat.file=a.exr", "no node 'plat' for 'plat.file'; the nearest is 'plate'"),
        ("out.dept=half", "unknown parameter 'dept'; the nearest is 'depth'"),
        ("small.proxy.scale=99", "scale should be less than or equal to 16"),
    ],
)
def test_invalid_override_is_rejected(acutance, assignment, message):
    assert message in acutance.get_error("render", "graph.yaml", "--set=shot=010", "--set", assignment)


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        "Reel 1, shots\n\nShot ; Frames ; small.proxy.scale;\n010\n;;;\n# 030 is on hold\n020 ; 2 ; 0.25;\n",
        "shot\tframes\tsmall.proxy.scale\n010\t\t\n020\t2\t0.25",
    ],
)
def test_table_runs_graph_for_each_row(acutance, text):
    Path("shots.csv").write_text(text, encoding="utf-8", newline="")
    acutance("render", "graph.yaml", "--shots", "shots.csv")
    assert read_widths() == EXPECTED_WIDTHS


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("shot,tkae\n010,v1\n", "line 1: the graph has no variable 'tkae'; the nearest is 'take'"),
        ("shot,Shot\n010,020\n", "the column 'Shot' is given twice"),
        ("010\n020\n", "needs a header row"),
        ("shot\n", "has no rows"),
        ("shot\n010\n010\n", "two outputs have this name"),
        ("shot,frames\n010,1,2\n", "line 2: '2' is in a column with no name"),
        ("shot\n010\n030\n", "shots.csv, line 3: "),
        ("shot\n" + "010\n" * 5001, "past the limit of 5000 rows"),
    ],
)
def test_invalid_table_is_rejected_before_rendering(acutance, text, message):
    Path("shots.csv").write_text(text)
    assert message in acutance.get_error("render", "graph.yaml", "--shots", "shots.csv")
    assert not Path("out").exists()


def test_keep_going_skips_invalid_row(acutance):
    Path("shots.csv").write_text(TABLE + "030\n")
    assert acutance.get_exit_code("render", "graph.yaml", "--shots", "shots.csv", "--keep-going") == 1
    assert "line 4" in acutance.err
    assert read_widths() == EXPECTED_WIDTHS


def test_job_file_cannot_replace_table(acutance):
    error = acutance.get_error("farm", "openjd", "graph.yaml", "--shots", "shots.csv", "-o", "shots.csv")
    assert "would overwrite an input" in error


@pytest.mark.slow
def test_table_is_one_openjd_job(acutance):
    acutance("farm", "openjd", "graph.yaml", "--shots", "shots.csv", "-o", "job.yaml")
    steps = yaml.safe_load(Path("job.yaml").read_text())["steps"]
    assert [step["name"] for step in steps] == ["Analyse_1_010", "Render_1_010", "Analyse_2_020", "Render_2_020"]
    subprocess.run([sys.executable, "-m", "openjd", "run", "job.yaml"], check=True, capture_output=True)
    assert read_widths() == EXPECTED_WIDTHS


@pytest.mark.slow
def test_table_is_one_opencue_job(acutance):
    arguments = "graph.yaml", "--shots", "shots.csv", "--show", "demo", "--shot", "reel"
    specification = ElementTree.fromstring(acutance("farm", "opencue", *arguments))
    ranges = {layer.get("name"): layer.findtext("range") for layer in specification.iter("layer")}
    assert ranges == {"analyse_1_010": "1", "render_1_010": "1-2", "analyse_2_020": "1", "render_2_020": "2"}
    dependencies = [(each.findtext("deplayer"), each.findtext("onlayer")) for each in specification.iter("depend")]
    assert dependencies == [("render_1_010", "analyse_1_010"), ("render_2_020", "analyse_2_020")]


@pytest.mark.slow
def test_table_runs_on_one_dask_cluster(acutance):
    acutance("farm", "dask", "graph.yaml", "--shots", "shots.csv", "--workers", 1)
    assert read_widths() == EXPECTED_WIDTHS
