"""Command options that are generated from node declarations."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Group, Parameter

from acutance.core.errors import AcutanceError
from acutance.nodes.declaration import Node
from acutance.nodes.framework.fields import Bypass, NodeField
from acutance.nodes.jobs.field_text import format_limits

OutputOption = Annotated[str, Parameter(name=["--output", "-o"])]
RepeatedOption = Annotated[list[str] | None, Parameter(negative=())]


def add_node_options[F: Callable[..., Any]](
    node_class: type[Node], group_title: str, *, exclude: Sequence[str] = ()
) -> Callable[[F], F]:
    """Return a decorator that gives a command an option for each parameter of `node_class` that is not in `exclude`.

    The command receives the options that the user passes in its `**settings`.
    """
    options = [
        _build_option(field, _get_group(group_title))
        for field in node_class.get_fields()
        if not (field.is_input or field.has_marker(Bypass) or field.name in exclude)
    ]
    return lambda command: _extend_signature(command, options)


def add_option[F: Callable[..., Any]](
    name: str, value_type: Any, *, group_title: str, help_text: str
) -> Callable[[F], F]:
    """Return a decorator that adds the option `name`, which belongs to no node, as `add_node_options` does."""
    annotation = Annotated[value_type, Parameter(help=help_text, group=_get_group(group_title))]
    option = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
    return lambda command: _extend_signature(command, [option])


def select_parameters(node_class: type[Node], settings: dict[str, Any]) -> dict[str, Any]:
    """Return the `settings` that are parameters of `node_class`, with NAME=VALUE lists parsed into mappings."""
    parameters = {}
    for field in node_class.get_fields():
        if field.name in settings:
            value = settings[field.name]
            if field.is_mapping:
                value = parse_assignments(value, f"--{field.name.removesuffix('s')}")
            parameters[field.name] = value
    return parameters


def parse_assignments(assignments: Iterable[str] | None, option_name: str) -> dict[str, str]:
    """Return NAME=VALUE `assignments` as a mapping. Errors name the option `option_name`."""
    values: dict[str, str] = {}
    for assignment in assignments or ():
        name, separator, value = assignment.partition("=")
        if not (name and separator):
            raise AcutanceError(f"{option_name} takes NAME=VALUE, not {assignment!r}")
        if name in values:
            raise AcutanceError(f"{option_name} names {name!r} twice")
        values[name] = value
    return values


@cache
def _get_group(title: str) -> Group:
    return Group.create_ordered(title)


def _extend_signature[F: Callable[..., Any]](command: F, options: list[inspect.Parameter]) -> F:
    """Replace the `**settings` in the signature of `command`, which cyclopts reads, with `options`."""
    signature = inspect.signature(command)
    named_parameters = [item for item in signature.parameters.values() if item.kind is not item.VAR_KEYWORD]
    command.__signature__ = signature.replace(parameters=[*named_parameters, *options])  # type: ignore[attr-defined]
    command.__annotations__ |= {option.name: option.annotation for option in options}
    return command


def _build_option(field: NodeField, group: Group) -> inspect.Parameter:
    name = field.name
    help_text = field.help
    default = field.default
    value_type: Any = field.value_type if field.value_type in (bool, int, float, Path) else str
    if field.is_mapping:
        name = name.removesuffix("s")
        help_text = f"NAME={'|'.join(map(str, field.choices)) or 'VALUE'}, repeatable. {help_text}"
        default = None
        value_type = list[str]
    elif field.choices:
        value_type = Literal[field.choices]
    if limits := format_limits(field):
        help_text += f" From {limits}."
    option = Parameter(
        name=f"--{name.replace('_', '-')}",
        help=help_text,
        group=group,
        negative=None if default is True else (),
        allow_leading_hyphen=value_type is str,
    )
    return inspect.Parameter(
        field.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[value_type | None, option]
    )
