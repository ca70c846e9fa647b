"""The plan that every farm adapter executes: analyse once, render chunks of frames, and join any movie."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from acutance.core.colour.ocio_config import load_studio_config
from acutance.core.errors import AcutanceError
from acutance.core.io.sequence import describe_frames
from acutance.core.schema.name_matching import normalise_name
from acutance.core.system.paths import is_windows_path
from acutance.nodes.framework.digests import compute_digest
from acutance.nodes.framework.request import STILL_FRAME
from acutance.nodes.jobs.graph import Graph
from acutance.nodes.jobs.job import Job
from acutance.nodes.jobs.output_guard import OutputGuard
from acutance.nodes.jobs.shot_table import GraphRun, build_run_jobs
from acutance.plugins.farm.escaping import escape, needs_escaping

# Open Job Description limits a step's name to 64 characters.
_MAX_LABEL_LENGTH = 32


@dataclass(frozen=True)
class HostRequirements:
    """The minimum resources that each task requires of a host."""

    cores: int
    memory_gib: int
    gpus: int


@dataclass(frozen=True, kw_only=True)
class FarmPlan:
    """The `frames` of a graph, split into tasks of `chunk_size` frames.

    `program` is the command that starts Acutance on a farm machine, and `environment` has the variables that it needs.
    `has_movie`: the graph writes a movie, so a final task must join its chunks. `needs_gpu`: a node has `device: cuda`.
    `default_variables` are the graph's defaults that `variables` does not override.
    """

    graph_path: Path
    variables: Mapping[str, str]
    default_variables: Mapping[str, str]
    frames: Sequence[int]
    chunk_size: int
    program: Sequence[str]
    environment: Mapping[str, str]
    has_movie: bool
    needs_gpu: bool

    @classmethod
    def from_graph(cls, graph_path: Path, variables: Mapping[str, str], *, chunk_size: int) -> Self:
        """Return the plan for all frames of `graph_path`. Raise `AcutanceError` if it is invalid."""
        return cls.from_runs(graph_path, [GraphRun(variables)], chunk_size=chunk_size)[0]

    @classmethod
    def from_runs(
        cls,
        graph_path: Path,
        runs: Sequence[GraphRun],
        *,
        chunk_size: int,
        program: str | None = None,
        table_path: Path | None = None,
        job_file: Path | None = None,
    ) -> list[Self]:
        """Return a plan for each of `runs` of `graph_path`, which are from any `table_path`.

        Raise `AcutanceError` if one is invalid, or if `job_file` would replace an input or an output.
        """
        plans = []

        def build_job(graph: Graph, run: GraphRun) -> Job:
            job = graph.build_job(run.frames)
            if job_file:
                guard = OutputGuard([*job.list_input_paths(), *([table_path] if table_path else [])])
                guard.reserve_paths([*job.list_output_paths(), job_file])
            plans.append(cls._from_job(graph, job, run.overrides, chunk_size, program))
            return job

        build_run_jobs(graph_path, runs, build_job, table_path=table_path)
        return plans

    @classmethod
    def _from_job(
        cls, graph: Graph, job: Job, variables: Mapping[str, str], chunk_size: int, program: str | None
    ) -> Self:
        assert graph.path
        # -P stops a file in the farm's working directory from shadowing a module.
        command = [program] if program else [sys.executable, "-P", "-m", "acutance.plugins.cli"]
        # An empty $OCIO stops a farm machine's own config from changing the image.
        environment = {"OCIO": config.name, **config.variables} if (config := load_studio_config()) else {"OCIO": ""}
        overridden_names = set(map(normalise_name, variables))
        default_variables = {
            name: value
            for name, value in graph.default_variables.items()
            if isinstance(value, str) and normalise_name(name) not in overridden_names
        }
        return cls(
            graph_path=graph.path.absolute(),
            variables=variables,
            default_variables=default_variables,
            frames=list(job.writes_by_frame) or [STILL_FRAME],
            chunk_size=chunk_size,
            program=command,
            environment=graph.environment | environment,
            has_movie=bool(job.joined_writes),
            needs_gpu=any(str(getattr(node, "device", "")).startswith("cuda") for node in job.nodes),
        )

    @property
    def is_for_windows(self) -> bool:
        return is_windows_path(self.program[0]) or is_windows_path(str(self.graph_path))

    @property
    def chunks(self) -> list[str]:
        """The frame range of each render task."""
        starts = range(0, len(self.frames), self.chunk_size)
        return [describe_frames(self.frames[start : start + self.chunk_size]) for start in starts]

    @property
    def needs_escaping(self) -> bool:
        """Whether the graph's path or a variable has a character that a job file cannot represent."""
        return any(map(needs_escaping, [str(self.graph_path), *self.variables, *self.variables.values()]))

    def check_program_and_environment(self, max_length: int) -> None:
        """Reject a program or variable that is over `max_length` characters or needs escaping, which farms lack."""
        variables = {f"${name}": value for name, value in self.environment.items()}
        for subject, text in {"the program": self.program[0], **variables}.items():
            if needs_escaping(text) or len(text) > max_length:
                raise AcutanceError(f"{subject} must be plain text of up to {max_length} characters in a farm job")

    def get_common_arguments(self, *, escaped: bool) -> list[str]:
        """Return the arguments of every task: the graph and its variables, percent-encoded if `escaped`."""
        encode = escape if escaped else str
        assignments = [f"--set={encode(name)}={encode(value)}" for name, value in self.variables.items()]
        return ["render", encode(str(self.graph_path)), *assignments, *(["--escaped"] if escaped else [])]

    def get_analyse_options(self) -> list[str]:
        return ["--analyse", f"--frames={self.chunks[0]}"]

    def get_render_options(self, frame_range: str) -> list[str]:
        """Return the options of the task that renders `frame_range`. A retried task keeps its completed frames."""
        return [f"--frames={frame_range}", "--resume", "--keep-going", *(["--no-join"] if self.has_movie else [])]

    def get_join_options(self) -> list[str]:
        """Return the options of the final task. It resumes all frames, so it also renders those of a lost chunk."""
        return [f"--frames={describe_frames(self.frames)}", "--resume"]


def get_job_name(plans: Sequence[FarmPlan]) -> str:
    """Return the name of the job for `plans`. Cuebot rejects an active job's name, so it ends in their digest."""
    identity = [[str(plan.graph_path), dict(plan.variables), plan.frames, dict(plan.environment)] for plan in plans]
    return f"acutance_{_to_identifier(plans[0].graph_path.stem)[:60]}_{compute_digest(identity)[:8]}"


def list_step_suffixes(plans: Sequence[FarmPlan]) -> list[str]:
    """Return the text that ends the step names of each of `plans`: its number and the first value that differs."""
    if len(plans) == 1:
        return [""]
    names = (name for plan in plans for name in plan.variables)
    label_name = next((name for name in names if len({plan.variables.get(name) for plan in plans}) > 1), "")
    labels = [_to_identifier(plan.variables.get(label_name, ""))[-_MAX_LABEL_LENGTH:] for plan in plans]
    return [f"_{number}_{label}".rstrip("_") for number, label in enumerate(labels, 1)]


def _to_identifier(text: str) -> str:
    return "".join(character if character.isascii() and character.isalnum() else "_" for character in text)
