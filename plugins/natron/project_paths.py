"""Resolution of the file names in a Natron project."""

import re
from collections.abc import Mapping
from pathlib import Path

from acutance.core.errors import AcutanceError

_VARIABLE_PATTERN = re.compile(r"^\[([^]]+)\]")


def resolve_project_path(name: str, variables: Mapping[str, str]) -> Path:
    """Return the absolute path of the file `name`, as Natron resolves it.

    A leading variable such as `[Project]` is expanded from `variables`, recursively. A name that is then relative is
    in the project's directory, or in the working directory if the project has not been saved.
    """
    expanded_name = name
    visited = set()
    while (match := _VARIABLE_PATTERN.match(expanded_name)) and match[1] in variables:
        if match[1] in visited:
            raise AcutanceError(f"{name}: the project path {match[0]} refers to itself")
        visited.add(match[1])
        expanded_name = variables[match[1]] + expanded_name[match.end() :]
    return (Path(variables.get("Project", "")) / expanded_name).absolute()
