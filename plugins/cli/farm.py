"""Submits a graph to a render farm: one task analyses the shot, and chunks of frames follow it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from acutance.core.errors import require_extra
from acutance.core.io.sequence import parse_frames
from acutance.core.system.atomic import write_text
from acutance.nodes.jobs.shot_table import GraphRun, list_graph_runs
from acutance.plugins.cli.batch_options import (
    Flag,
    FramesOption,
    ProgressStyle,
    ThreadsOption,
    report_failures,
    show_progress,
)
from acutance.plugins.cli.graphs import GraphArgument, ShotsOption, VariablesOption
from acutance.plugins.cli.options import parse_assignments
from acutance.plugins.cli.streams import print_status, write_stdout
from acutance.plugins.farm.plan import FarmPlan, HostRequirements

app = App("farm")

CountOption = Annotated[int, Parameter(validator=validators.Number(gte=1))]
JobFileOption = Annotated[
    Path | None, Parameter(name=["--output", "-o"], help="The file to write; by default it is printed.")
]
ProgramOption = Annotated[
    str | None, Parameter(help="The `acutance` program on the farm's machines; by default this install.")
]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class PlanOptions:
    frames: FramesOption = None
    """The frames to render, such as `1001-1100`. By default all."""
    chunk: CountOption = 5
    """Frames for each task."""
    variables: VariablesOption = None
    shots: ShotsOption = None

    def build_plans(self, graph: Path, program: str | None = None, job_file: Path | None = None) -> list[FarmPlan]:
        frames = None if self.frames is None else parse_frames(self.frames)
        runs = list_graph_runs(graph, self.shots, GraphRun(parse_assignments(self.variables, "--set"), frames))
        return FarmPlan.from_runs(
            graph, runs, chunk_size=self.chunk, program=program, table_path=self.shots, job_file=job_file
        )


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class HostOptions:
    cores: CountOption = 2
    """The minimum cores for each task. It uses any more that it is given."""
    memory: CountOption = 6
    """GiB of memory for each task."""
    gpu: Flag = False
    """Request a GPU for each task. A graph with `device: cuda` always does."""

    def get_requirements(self, plans: list[FarmPlan]) -> HostRequirements:
        needs_gpu = self.gpu or any(plan.needs_gpu for plan in plans)
        return HostRequirements(self.cores, self.memory, gpus=1 if needs_gpu else 0)


@app.command(name="openjd")
def write_openjd_job(
    graph: GraphArgument,
    /,
    *,
    output: JobFileOption = None,
    program: ProgramOption = None,
    host: HostOptions = HostOptions(),
    options: PlanOptions = PlanOptions(),
) -> None:
    """Write an Open Job Description template."""
    from acutance.plugins.farm.openjd import build_template

    plans = options.build_plans(graph, program, output)
    _write_job(build_template(plans, host.get_requirements(plans)), output)


@app.command(name="opencue")
def create_opencue_job(
    graph: GraphArgument,
    /,
    *,
    output: JobFileOption = None,
    submit: Flag = False,
    show: str | None = None,
    shot: str | None = None,
    os: str | None = None,
    host: HostOptions = HostOptions(),
    program: ProgramOption = None,
    options: PlanOptions = PlanOptions(),
) -> None:
    """Write an OpenCue job, or submit it.

    Parameters
    ----------
    submit
        Send the job to the Cuebot that `$CUEBOT_HOSTS` or OpenCue's settings name.
    show
        The OpenCue show; by default `$SHOW`.
    shot
        The OpenCue shot; by default `$SHOT`.
    os
        The operating system, as the hosts report it; by default `$OL_OS`, or else `Linux` or `Windows`.
    """
    with require_extra("opencue"):
        from acutance.plugins.farm import opencue as adapter

    plans = options.build_plans(graph, program, output)
    job_settings = adapter.JobSettings(show, shot, host.get_requirements(plans), os)
    if output or not submit:
        _write_job(adapter.build_specification(plans, job_settings), output)
    if submit:
        for job_name in adapter.submit_job(plans, job_settings):
            print_status(job_name)


@app.command(name="dask")
def render_on_dask(
    graph: GraphArgument,
    /,
    *,
    scheduler: str | None = None,
    workers: CountOption = 2,
    threads: ThreadsOption = None,
    progress: ProgressStyle = "auto",
    options: PlanOptions = PlanOptions(),
) -> int:
    """Render on a Dask cluster.

    Parameters
    ----------
    scheduler
        The address of a running scheduler. By default a cluster is started on this machine.
    workers
        Worker processes of the local cluster.
    threads
        Threads for each worker.
    progress
        How to show progress.
    """
    with require_extra("dask"):
        from acutance.plugins.farm import dask as adapter

    plans = options.build_plans(graph)
    with show_progress(progress) as report_progress:
        failures = adapter.run_plan(
            *plans,
            scheduler_address=scheduler,
            worker_count=workers,
            thread_count=threads,
            report_progress=report_progress,
        )
    return report_failures(failures)


def _write_job(text: str, output: Path | None) -> None:
    if output is None:
        write_stdout(text)
    else:
        write_text(output, text)
