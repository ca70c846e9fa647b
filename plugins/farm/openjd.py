"""The Open Job Description adapter."""

import re
from collections.abc import Sequence
from itertools import chain, count
from typing import Any

import yaml

from acutance.core.errors import AcutanceError
from acutance.plugins.farm.escaping import needs_escaping
from acutance.plugins.farm.plan import FarmPlan, HostRequirements, get_job_name, list_step_suffixes

# The specification's limits: values of one task parameter, parameters of a job, and characters of a value and a name.
_MAX_TASKS = 1024
_MAX_PARAMETERS = 50
_MAX_VALUE_LENGTH = 1024
_MAX_NAME_LENGTH = 64
# On SIGTERM a task removes its temporary files and closes any movie chunk, which the default kill would not allow.
_CANCELLATION = {"mode": "NOTIFY_THEN_TERMINATE", "notifyPeriodInSeconds": 60}


class _TemplateParameters:
    """A template's parameters. The user's text goes in them, since only there is `{{` never expanded."""

    def __init__(self) -> None:
        self.definitions: dict[str, dict[str, str]] = {}

    def add_parameter(self, preferred_name: str, value: str, description: str) -> str:
        """Define a parameter with the valid, unique name closest to `preferred_name`, and return a reference to it."""
        stem = re.sub(r"\W|^(?=\d)", "_", preferred_name, flags=re.ASCII)[: _MAX_NAME_LENGTH - 3]
        candidates = chain([stem], (f"{stem}_{number}" for number in count(2)))
        name = next(candidate for candidate in candidates if candidate not in self.definitions)
        self.definitions[name] = {"name": name, "type": "STRING", "default": value, "description": description}
        return f"{{{{Param.{name}}}}}"


def build_template(plans: Sequence[FarmPlan], requirements: HostRequirements) -> str:
    """Return the YAML template of one job for `plans`, which are runs of one graph."""
    for plan in plans:
        plan.check_program_and_environment(_MAX_VALUE_LENGTH)
    parameters = _TemplateParameters()
    program = parameters.add_parameter("Program", plans[0].program[0], "The program that starts Acutance.")
    variables = {name: value for plan in plans for name, value in plan.environment.items()}
    environment = {
        name: parameters.add_parameter(name, value, f"The environment variable ${name}.")
        for name, value in variables.items()
    }
    steps = []
    for plan, suffix in zip(plans, list_step_suffixes(plans), strict=True):
        # A template has too few parameters for the values of a table.
        arguments = plan.get_common_arguments(escaped=True) if suffix else _build_arguments(plan, parameters)
        steps += _build_steps(plan, [program, *plan.program[1:], *arguments], requirements, suffix)
    if len(parameters.definitions) > _MAX_PARAMETERS:
        raise AcutanceError(
            f"the colour config and the graph use more variables than the {_MAX_PARAMETERS} that a job can have"
        )
    job = {
        "specificationVersion": "jobtemplate-2023-09",
        "name": get_job_name(plans),
        "parameterDefinitions": list(parameters.definitions.values()),
        "jobEnvironments": [{"name": "Colour", "variables": environment}],
        "steps": steps,
    }
    return yaml.safe_dump(job, sort_keys=False, allow_unicode=True, width=200)


def _build_steps(
    plan: FarmPlan, command: list[str], requirements: HostRequirements, suffix: str
) -> list[dict[str, Any]]:
    """Return the steps of `plan`, which each run `command` with further options. Their names end in `suffix`."""

    def build_step(name: str, options: list[str]) -> dict[str, Any]:
        action = {
            "command": command[0],
            "args": [*command[1:], *options, "--progress=openjd"],
            "cancelation": dict(_CANCELLATION),
        }
        return {
            "name": name + suffix,
            "hostRequirements": _describe_host(plan, requirements),
            "script": {"actions": {"onRun": action}},
        }

    steps = [build_step("Analyse", plan.get_analyse_options())]
    chunks = plan.chunks
    for start in range(0, len(chunks), _MAX_TASKS):
        frames_parameter = {"name": "Frames", "type": "STRING", "range": chunks[start : start + _MAX_TASKS]}
        steps.append(
            build_step(f"Render{start // _MAX_TASKS or ''}", plan.get_render_options("{{Task.Param.Frames}}"))
            | {
                "dependencies": [{"dependsOn": steps[0]["name"]}],
                "parameterSpace": {"taskParameterDefinitions": [frames_parameter]},
            }
        )
    if plan.has_movie:
        dependencies = [{"dependsOn": render_step["name"]} for render_step in steps[1:]]
        steps.append(build_step("Join", plan.get_join_options()) | {"dependencies": dependencies})
    return steps


def _describe_host(plan: FarmPlan, requirements: HostRequirements) -> dict[str, Any]:
    amounts = {"vcpu": requirements.cores, "memory": requirements.memory_gib * 1024, "gpu": requirements.gpus}
    return {
        "amounts": [{"name": f"amount.worker.{name}", "min": amount} for name, amount in amounts.items() if amount],
        "attributes": [{"name": "attr.worker.os.family", "anyOf": ["windows" if plan.is_for_windows else "linux"]}],
    }


def _build_arguments(plan: FarmPlan, parameters: _TemplateParameters) -> list[str]:
    """Return the graph and its variables as references to `parameters`, or escaped if those cannot store them."""
    if (
        plan.needs_escaping
        or any("{" in name for name in plan.variables)
        or any(len(value) > _MAX_VALUE_LENGTH for value in (str(plan.graph_path), *plan.variables.values()))
        or len(parameters.definitions) + len(plan.variables) >= _MAX_PARAMETERS
    ):
        return plan.get_common_arguments(escaped=True)
    graph = parameters.add_parameter("Graph", str(plan.graph_path), "The graph to render.")
    variables = dict(plan.variables)
    for name, value in plan.default_variables.items():
        # A backslash separates directories only in the graph's own values, so such a default stays in the graph.
        is_plain = not needs_escaping(name + value) and "{" not in name and "=" not in name and "\\" not in value
        if (
            is_plain
            and len(value) <= _MAX_VALUE_LENGTH
            and len(parameters.definitions) + len(variables) < _MAX_PARAMETERS
        ):
            variables[name] = value
    references = {
        name: parameters.add_parameter(name, value, "A variable of the graph.") for name, value in variables.items()
    }
    return ["render", graph, *(f"--set={name}={value}" for name, value in references.items())]
