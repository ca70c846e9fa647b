"""The OpenCue adapter, which uses pyoutline."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import opencue
import outline
from outline.cuerun import OutlineLauncher
from outline.modules.shell import Shell

from acutance.core.errors import AcutanceError
from acutance.core.io.sequence import describe_frames
from acutance.plugins.farm.escaping import needs_escaping
from acutance.plugins.farm.plan import FarmPlan, HostRequirements, get_job_name, list_step_suffixes

# In characters: the widths of the columns in which Cuebot stores a layer's command and a variable's value.
_MAX_COMMAND_LENGTH = 4000
_MAX_VALUE_LENGTH = 2048
# Cuebot rejects a job with more.
_MAX_LAYERS = 1000
# On Windows a command goes into a batch file, where no quoting keeps these safe from Cuebot, RQD and cmd together.
_BATCH_SYNTAX = set('"#^&<>|')


@dataclass(frozen=True)
class JobSettings:
    """A job's show and shot, and its tasks' host requirements. `os_name` is as the hosts report it."""

    show: str | None
    shot: str | None
    requirements: HostRequirements
    os_name: str | None = None


def _build_launcher(plans: Sequence[FarmPlan], settings: JobSettings) -> OutlineLauncher:
    layer_count = sum(3 if plan.has_movie else 2 for plan in plans)
    if layer_count > _MAX_LAYERS:
        raise AcutanceError(f"the job has {layer_count} layers, and OpenCue's limit is {_MAX_LAYERS}; split the table")
    if needs_escaping(f"{settings.show}{settings.shot}{settings.os_name}"):
        raise AcutanceError(
            f"the OpenCue show {settings.show!r}, shot {settings.shot!r} and operating system {settings.os_name!r} "
            "must be plain text"
        )
    job = outline.Outline(get_job_name(plans), show=settings.show, shot=settings.shot, name_unique=False)
    for plan, suffix in zip(plans, list_step_suffixes(plans), strict=True):
        _add_layers(job, plan, settings.requirements, suffix)
    os_name = settings.os_name or os.environ.get("OL_OS") or ("Windows" if plans[0].is_for_windows else "Linux")
    return OutlineLauncher(job, nomail=True, os=os_name)


def _add_layers(job: outline.Outline, plan: FarmPlan, host: HostRequirements, suffix: str) -> None:
    """Add the layers of `plan` to `job`. Their names end in `suffix`."""
    plan.check_program_and_environment(_MAX_VALUE_LENGTH)
    command_prefix = _build_command_prefix(plan)

    def add_layer(name: str, options: list[str], frame_range: str, chunk_size: int) -> Shell:
        command = [*command_prefix, *options]
        if len(" ".join(command)) > _MAX_COMMAND_LENGTH:
            raise AcutanceError(
                f"the command is past OpenCue's limit of {_MAX_COMMAND_LENGTH} characters; put long values in the graph"
            )
        resources = {"cores": host.cores, "memory": f"{host.memory_gib}g", "gpus": host.gpus, "threadable": True}
        layer = Shell(name + suffix, command=command, range=frame_range, chunk=chunk_size, **resources)
        for variable, value in plan.environment.items():
            layer.set_env(variable, value)
        job.add_layer(layer)
        return layer

    analyse_layer = add_layer("analyse", plan.get_analyse_options(), "1", 1)
    # Cuebot cannot parse a negative frame number, so such a job is submitted with its frames shifted.
    frame_offset = max(0, -min(plan.frames))
    options = plan.get_render_options("#FRAMESPEC#") + ([f"--frame-offset={frame_offset}"] if frame_offset else [])
    render_layer = add_layer(
        "render", options, describe_frames(frame + frame_offset for frame in plan.frames), plan.chunk_size
    )
    render_layer.depend_all(analyse_layer)
    if plan.has_movie:
        add_layer("join", plan.get_join_options(), "1", 1).depend_all(render_layer)


def _build_command_prefix(plan: FarmPlan) -> list[str]:
    """Return the quoted arguments that start every layer's command, for the operating system of `plan`."""
    program, *options = plan.program
    if not plan.is_for_windows:
        return [
            _quote_argument(argument)
            for argument in (*plan.program, *plan.get_common_arguments(escaped=plan.needs_escaping))
        ]
    if not program.isascii() or _BATCH_SYNTAX & set(program):
        raise AcutanceError(
            f"{program}: OpenCue on Windows needs a program whose path is ASCII, without any of "
            f"{' '.join(sorted(_BATCH_SYNTAX))}; name another with --program"
        )
    # The only batch-file syntax in escaped arguments is the percent sign, and RQD doubles those.
    return [f'"{program}"', *options, *plan.get_common_arguments(escaped=True)]


def _quote_argument(argument: str) -> str:
    """Quote `argument` for a POSIX shell. Cuebot first replaces tokens such as #JOB#, so each # is quoted alone."""
    return "'" + argument.replace("'", "'\\''").replace("#", "''#''") + "'"


def build_specification(plans: Sequence[FarmPlan], settings: JobSettings) -> str:
    """Return the XML specification of one job for `plans`."""
    return str(_build_launcher(plans, settings).serialize(use_pycuerun=False))


def submit_job(plans: Sequence[FarmPlan], settings: JobSettings) -> list[str]:
    """Submit `plans` to the Cuebot in OpenCue's configuration, and return the names of the launched jobs."""
    try:
        return [job.name() for job in opencue.api.launchSpecAndWait(build_specification(plans, settings))]
    except opencue.exception.CueException as error:
        raise AcutanceError(f"OpenCue rejected the job: {error}") from error
