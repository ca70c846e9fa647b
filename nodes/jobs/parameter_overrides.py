"""Overrides of a graph's parameters, as in `--set big.mix=0.5` and `--set big.layers.depth=data`."""

from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

from acutance.core.schema.name_matching import normalise_name


class ParameterOverride(NamedTuple):
    """A `value` for `parameter` of the node `node_name` or, with a `key`, for one entry of that parameter's mapping."""

    node_name: str
    parameter: str
    key: str | None
    value: str


def parse_override(name: str, value: str, node_names: Collection[str]) -> ParameterOverride | None:
    """Return the override that `name` gives as NODE.PARAMETER[.KEY], or None if it names none of `node_names`."""
    # A node's name may itself contain dots, so the longest match wins.
    for index in reversed([index for index, character in enumerate(name) if character == "."]):
        prefix = name[:index]
        matches = [prefix] if prefix in node_names else _list_matches(prefix, node_names)
        if len(matches) == 1:
            parameter, _, key = name[index + 1 :].partition(".")
            return ParameterOverride(matches[0], normalise_name(parameter), key or None, value)
    return None


def remove_overridden(declaration: dict[str, Any], overrides: Iterable[ParameterOverride]) -> dict[str, Any]:
    """Return a node's `declaration` without the parameters that `overrides` replace completely."""
    replaced_names = {override.parameter for override in overrides if override.key is None}
    return {key: value for key, value in declaration.items() if normalise_name(key) not in replaced_names}


def apply_overrides(parameters: dict[str, Any], overrides: Iterable[ParameterOverride]) -> dict[str, Any]:
    """Return a node's `parameters` with `overrides`. An empty value selects the default, or removes an entry."""
    parameters = dict(parameters)
    for override in overrides:
        name = next(iter(_list_matches(override.parameter, parameters)), override.parameter)
        if override.key is None:
            parameters[name] = override.value or None
            continue
        previous = parameters.get(name)
        entries = (previous if isinstance(previous, dict) else {}) | {override.key: override.value}
        parameters[name] = {key: value for key, value in entries.items() if value != ""}
    return parameters


def _list_matches(name: str, choices: Iterable[str]) -> list[str]:
    return [choice for choice in choices if normalise_name(choice) == normalise_name(name)]
