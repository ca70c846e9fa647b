"""The node reference page and the JSON schema of graphs, both generated from the declarations."""

from typing import Any

from acutance.nodes.declaration import ImageNode, Node
from acutance.nodes.framework.fields import Bypass, NodeField
from acutance.nodes.jobs.field_text import format_limits
from acutance.nodes.jobs.graph import GRAPH_FORMAT_VERSION
from acutance.nodes.jobs.keyframes import can_animate
from acutance.nodes.jobs.registry import load_node_classes

_JSON_TYPES: dict[type, str] = {bool: "boolean", int: "integer", float: "number"}


def format_reference_page() -> str:
    """Return the Markdown reference of every node and parameter."""
    lines = [
        "# Nodes",
        "",
        "This page is the output of `acutance nodes --markdown`. Inputs take the name of another node.",
        "",
        "Every node that outputs an image also takes `bypass: true`.",
        next(field.help for field in ImageNode.get_fields() if field.has_marker(Bypass)),
    ]
    for name, node_class in load_node_classes().items():
        lines += ["", f"## {name}", "", node_class.get_help(), "", "| name | takes | default | |", "|---|---|---|---|"]
        lines += [
            f"| `{field.name}` | {_format_type(field)} | {_format_default(field)} | {field.help} |"
            for field in node_class.get_fields()
            if not field.has_marker(Bypass)
        ]
    return "\n".join(lines) + "\n"


def _format_type(field: NodeField) -> str:
    if field.is_input:
        text = "input" if field.value_type is ImageNode else f"{field.value_type.__name__} input"
    elif field.choices:
        text = ", ".join(f"`{choice}`" for choice in field.choices)
    elif field.limits:
        text = format_limits(field) or ("an integer" if field.value_type is int else "a number")
    else:
        text = {"bool": "true or false", "Path": "file"}.get(field.value_type.__name__, "text")
    return f"names, each with: {text}" if field.is_mapping else text


def _format_default(field: NodeField) -> str:
    if field.info.is_required():
        return "required"
    if field.default in (None, {}):
        return ""
    return f"`{str(field.default).lower() if field.value_type is bool else field.default}`"


def build_graph_schema() -> dict[str, Any]:
    """Return the JSON schema of graph files, which editors use for completion and validation."""
    node_schema = {
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"enum": list(load_node_classes())}},
        "allOf": [
            {"if": {"properties": {"type": {"const": name}}}, "then": _build_node_schema(node_class)}
            for name, node_class in load_node_classes().items()
        ],
    }
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "Acutance graph",
        "type": "object",
        "required": ["version", "nodes"],
        "additionalProperties": False,
        "properties": {
            "version": {"const": GRAPH_FORMAT_VERSION},
            "variables": {"type": "object"},
            "nodes": {"type": "object", "additionalProperties": node_schema},
        },
        "$defs": {"variable": {"type": "string", "pattern": r"\$\{.+\}"}},
    }


def _build_node_schema(node_class: type[Node]) -> dict[str, Any]:
    return {
        "description": node_class.get_help(),
        "additionalProperties": False,
        "required": [field.name for field in node_class.get_fields() if field.info.is_required()],
        "properties": {"type": True}
        | {field.name: _build_field_schema(node_class, field) for field in node_class.get_fields()},
    }


def _build_field_schema(node_class: type[Node], field: NodeField) -> dict[str, Any]:
    schema: dict[str, Any] = {"type": ["string", "integer", "array"]}
    if field.choices or field.value_type in _JSON_TYPES:
        literal: dict[str, Any] = (
            {"enum": list(field.choices)} if field.choices else {"type": _JSON_TYPES[field.value_type]}
        )
        literal |= dict(zip(("minimum", "maximum"), field.limits or (), strict=False))
        schema = {"anyOf": [literal, {"$ref": "#/$defs/variable"}]}
    if can_animate(node_class, field):
        keyframes = {"type": "object", "minProperties": 1, "additionalProperties": schema}
        schema = {"anyOf": [*schema["anyOf"], keyframes]}
    if field.is_mapping:
        schema = {"type": "object", "additionalProperties": schema}
    return {"description": field.help} | schema
