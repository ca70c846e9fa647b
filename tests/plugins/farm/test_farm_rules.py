"""Generated jobs satisfy their schedulers' constraints."""

import shlex
import threading
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml
from distributed import LocalCluster
from openjd.model import decode_job_template
from support import list_file_names, load_photograph, write_image

from acutance.nodes.jobs.batch import Batch
from acutance.plugins.farm import dask
from acutance.plugins.farm.plan import FarmPlan

GRAPH = """version: 1
variables: {to: out, stem: copy}
nodes:
  plate: {type: Read, file: in.#.exr}
  out: {type: Write, source: plate, file: "${to}/${stem}.#.exr"}
"""


@pytest.fixture(autouse=True)
def graph(here, monkeypatch):
    monkeypatch.delenv("OL_OS", raising=False)
    for frame in range(-2, 2):
        write_image(f"in.{frame}.exr", load_photograph(8))
    Path("graph.yaml").write_text(GRAPH)


def make_opencue_job(acutance, *options):
    return ElementTree.fromstring(acutance("farm", "opencue", "graph.yaml", *options))


def test_opencue_job_names_differ_with_variables_and_frames(acutance):
    variants = (), ("--set", "to=other"), ("--frames", "0-1")
    assert len({make_opencue_job(acutance, *options).find("job").get("name") for options in variants}) == 3


def test_opencue_submits_negative_frames_with_an_offset(acutance):
    _, layer = make_opencue_job(acutance, "--program", "acutance").iter("layer")
    assert layer.findtext("range") == "0-3"
    acutance(*shlex.split(layer.findtext("cmd").replace("#FRAMESPEC#", "0-1"))[1:])
    assert list_file_names("out") == ["copy.-1.exr", "copy.-2.exr"]


def test_opencue_requests_an_operating_system_and_a_gpu(acutance):
    default_job = make_opencue_job(acutance)
    gpu_job = make_opencue_job(acutance, "--os", "rocky9", "--gpu")
    assert (default_job.findtext("job/os"), default_job.findtext(".//gpus")) == ("Linux", None)
    assert (gpu_job.findtext("job/os"), gpu_job.findtext(".//gpus")) == ("rocky9", "1")


def test_openjd_has_host_requirements_cancellation_and_every_variable(acutance):
    job = yaml.safe_load(acutance("farm", "openjd", "graph.yaml", "--set", "to=other", "--memory", 8, "--gpu"))
    decode_job_template(template=job)
    defaults = {parameter["name"]: parameter["default"] for parameter in job["parameterDefinitions"]}
    assert (defaults["to"], defaults["stem"]) == ("other", "copy")
    for step in job["steps"]:
        amounts = {amount["name"]: amount["min"] for amount in step["hostRequirements"]["amounts"]}
        assert amounts == {"amount.worker.vcpu": 2, "amount.worker.memory": 8192, "amount.worker.gpu": 1}
        assert step["script"]["actions"]["onRun"]["cancelation"]["mode"] == "NOTIFY_THEN_TERMINATE"


@pytest.mark.slow
def test_dask_worker_with_several_threads_renders_one_chunk_at_a_time(monkeypatch):
    render_lock = threading.Lock()
    run_batch = Batch.run

    def run_exclusively(batch, jobs):
        assert render_lock.acquire(blocking=False)
        time.sleep(0.1)
        render_lock.release()
        return run_batch(batch, jobs)

    monkeypatch.setattr(Batch, "run", run_exclusively)
    # The worker shares this process, and sets the variable.
    monkeypatch.setenv("OCIO", "")
    plan = FarmPlan.from_graph(Path("graph.yaml"), {}, chunk_size=1)
    with LocalCluster(
        n_workers=1,
        threads_per_worker=4,
        processes=False,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    ) as cluster:
        failures = dask.run_plan(
            plan,
            scheduler_address=cluster.scheduler_address,
            worker_count=1,
            thread_count=1,
            report_progress=lambda _: None,
        )
    assert failures == []
    assert len(list_file_names("out")) == 4
