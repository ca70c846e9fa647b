"""Farm jobs, run through their real tools, give the same pixels as a single process."""

import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from support import PROGRAM, read_image, write_config, write_image, write_shot

from acutance.plugins.cli import run

pytestmark = pytest.mark.slow

FRAMES = range(1, 7)
SPECIAL_CHARACTERS = 'it\'s a "shot" $HOME {{Param.X}} #JOB# `id`'
GRAPH = """version: 1
nodes:
  plate: {type: Read, file: in.#.exr}
  kernels: {type: EstimateKernel, source: plate}
  big: {type: Upscale, source: plate, estimate: kernels}
  out: {type: Write, source: big, file: "${to}/out.#.exr"}
"""
# For tests of how a job reaches its processes, which then need not load the networks.
SEQUENCE_COPY_GRAPH = """version: 1
nodes:
  plate: {type: Read, file: in.#.exr}
  out: {type: Write, source: plate, file: "${to}/out.#.exr"}
"""
SCRIPT_DIRECTORY = Path(sys.executable).parent


def prepare_graph(tmp_path_factory, text):
    """Write the graph `text` and its input, render it in one process to `reference`, and return its path."""
    directory = tmp_path_factory.mktemp("farm") / SPECIAL_CHARACTERS
    write_shot(str(directory).replace("{", "{{").replace("}", "}}") + "/in.{}.exr", FRAMES)
    (directory / "graph.yaml").write_text(text)
    assert run(["render", str(directory / "graph.yaml"), "--set", "to=reference"]) == 0
    return directory / "graph.yaml"


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return prepare_graph(tmp_path_factory, GRAPH)


@pytest.fixture(scope="module")
def copy_graph(tmp_path_factory):
    return prepare_graph(tmp_path_factory, SEQUENCE_COPY_GRAPH)


def assert_matches_reference(graph, directory):
    for frame in FRAMES:
        actual, expected = (read_image(graph.parent / name / f"out.{frame}.exr") for name in (directory, "reference"))
        assert np.abs(actual - expected).max() < 1e-5


def test_shuffled_chunks_match_reference(acutance, graph):
    for frames in random.Random(0).sample(["1-2", "3", "4-6"], 3):
        acutance("render", graph, "--set", "to=shuffled", "--frames", frames)
    assert_matches_reference(graph, "shuffled")


def test_openjd_job_matches_reference(acutance, copy_graph):
    acutance("farm", "openjd", copy_graph, "--set", f"to=openjd {SPECIAL_CHARACTERS}", "--chunk", 4, "-o", "job.yaml")
    result = subprocess.run([SCRIPT_DIRECTORY / "openjd", "run", "job.yaml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    assert_matches_reference(copy_graph, f"openjd {SPECIAL_CHARACTERS}")


def test_opencue_commands_survive_token_replacement_and_shell(acutance, graph):
    acutance("farm", "opencue", graph, "--set", f"to=cue {SPECIAL_CHARACTERS}", "--chunk", 3, "-o", "job.xml")
    job = ElementTree.parse("job.xml")
    analyse_layer, render_layer = job.iter("layer")
    assert (render_layer.findtext("range"), render_layer.findtext("chunk")) == ("1-6", "3")
    assert (job.findtext(".//deplayer"), job.findtext(".//onlayer")) == ("render", "analyse")
    for layer in analyse_layer, render_layer:
        command = layer.findtext("cmd").replace("#JOB#", "job").replace("#FRAMESPEC#", "1-6")
        # The shell parses the command, and this process runs it, since it has already loaded the networks.
        arguments = subprocess.check_output(f"printf '%s\\0' {command}", shell=True, text=True).split("\0")[:-1]
        assert arguments[:4] == [sys.executable, "-P", "-m", "acutance.plugins.cli"]
        acutance(*arguments[4:])
    assert_matches_reference(graph, f"cue {SPECIAL_CHARACTERS}")


def test_local_dask_cluster_matches_reference(copy_graph):
    command = [*PROGRAM, "farm", "dask", copy_graph, "--set", "to=local", "--workers", "1"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert_matches_reference(copy_graph, "local")


def test_dask_renders_every_frame_when_worker_is_killed(graph, tmp_path):
    from distributed import Client, LocalCluster

    loopback = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, scheduler_kwargs=loopback) as cluster,
        Client(cluster) as client,
    ):
        worker_command = [
            SCRIPT_DIRECTORY / "dask",
            "worker",
            cluster.scheduler_address,
            "--host",
            "127.0.0.1",
            "--nthreads",
            "1",
            "--no-nanny",
            "--no-dashboard",
        ]
        workers = [subprocess.Popen(worker_command, cwd=tmp_path) for _ in range(2)]
        try:
            client.wait_for_workers(2, 120)
            pids = client.run(os.getpid)
            options = "--set", "to=dask", "--chunk", "1", "--threads", "1", "--scheduler", cluster.scheduler_address
            with subprocess.Popen([*PROGRAM, "farm", "dask", graph, *options]) as job:
                busy_workers = []
                while not busy_workers and job.poll() is None:
                    time.sleep(0.01)
                    busy_workers = [
                        name for name, tasks in client.processing().items() if any("render" in task for task in tasks)
                    ]
                os.kill(pids[busy_workers[0]], signal.SIGKILL)
                assert job.wait(240) == 0
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    assert_matches_reference(graph, "dask")


def test_invalid_graph_produces_no_job_file(acutance, graph):
    assert "missing frames: 7" in acutance.get_error(
        "farm", "openjd", graph, "--set", "to=x", "--frames", "5-7", "-o", "job.yaml"
    )
    assert not Path("job.yaml").exists()


COPY_GRAPH = """version: 1
nodes:
  plate: {type: Read, file: in.tif, colorspace: "${space}"}
  out: {type: Write, source: plate, file: "${to}/out.exr", colorspace: linear}
"""


def run_in_clean_environment(acutance, farm, *options, **host_variables):
    """Create a job for `farm`, and run it with only `PATH` and `host_variables` set."""
    acutance("farm", farm, "graph.yaml", *options, "-o", "job")
    environment = {"PATH": os.environ["PATH"], **host_variables}
    if farm == "openjd":
        Path("job").rename("job.yaml")
        result = subprocess.run(
            [SCRIPT_DIRECTORY / "openjd", "run", "job.yaml"], env=environment, capture_output=True, text=True
        )
        assert result.returncode == 0, result.stdout + result.stderr
        return
    for layer in ElementTree.parse("job").iter("layer"):
        variables = {key.get("name"): key.text or "" for key in layer.iter("key")}
        command = layer.findtext("cmd").replace("#FRAMESPEC#", "1")
        subprocess.run(command, shell=True, check=True, cwd="/", env=environment | variables)


@pytest.mark.parametrize("farm", ["openjd", "opencue"])
def test_job_includes_colour_config_and_its_variables(acutance, monkeypatch, farm):
    write_image("in.tif", np.full((4, 4, 3), 0.6))
    Path("graph.yaml").write_text(COPY_GRAPH)
    monkeypatch.setenv("OCIO", str(write_config({"sh010": 0.5})))
    monkeypatch.setenv("SHOT", "sh010")
    run_in_clean_environment(acutance, farm, "--set", "space=show", "--set", "to=out")
    assert read_image("out/out.exr") == pytest.approx(0.3, abs=1e-3)


@pytest.mark.parametrize("farm", ["openjd", "opencue"])
@pytest.mark.parametrize("directory", ["a\rb\x1b[0m\t%41\n", "/".join(["long" * 50] * 6)], ids=["controls", "long"])
def test_job_preserves_any_text_and_ignores_host_colour_config(acutance, farm, directory):
    write_image("in.tif", np.full((4, 4, 3), 0.6))
    Path("graph.yaml").write_text(COPY_GRAPH)
    run_in_clean_environment(acutance, farm, "--set", "space=linear", "--set", f"to={directory}", OCIO="another.ocio")
    assert read_image(f"{directory}/out.exr") == pytest.approx(0.6, abs=1e-3)


def test_job_names_parameters_and_requests_cores_and_memory(acutance, graph):
    job = yaml.safe_load(acutance("farm", "openjd", graph, "--set", "to=named"))
    defaults = {parameter["name"]: parameter["default"] for parameter in job["parameterDefinitions"]}
    assert defaults == {"Program": sys.executable, "OCIO": "", "Graph": str(graph), "to": "named"}
    for options, expected in ((), ("2.0", "6g")), (("--cores", 8, "--memory", 16), ("8.0", "16g")):
        job = ElementTree.fromstring(acutance("farm", "opencue", graph, "--set", "to=named", *options))
        assert {(layer.findtext("cores"), layer.findtext("memory")) for layer in job.iter("layer")} == {expected}


def test_local_dask_cluster_replaces_worker_that_closes(copy_graph, monkeypatch):
    from acutance.plugins.farm import dask

    start_local_cluster = dask._start_local_cluster

    def start_with_closed_worker(worker_count):
        cluster = start_local_cluster(worker_count)
        cluster.sync(cluster.workers[0].close)
        return cluster

    monkeypatch.setattr(dask, "_start_local_cluster", start_with_closed_worker)
    assert run(["farm", "dask", str(copy_graph), "--set", "to=replaced", "--workers", "1"]) == 0
    assert_matches_reference(copy_graph, "replaced")
