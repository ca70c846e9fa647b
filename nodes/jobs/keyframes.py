"""Keyframes in graph files: `{frame: value}` in place of a numeric parameter's value."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from acutance.core.schema.name_matching import normalise_name
from acutance.core.schema.yaml_file import Document, KeyPath
from acutance.nodes.declaration import ImageNode, Node
from acutance.nodes.framework.fields import ForAnalysis, NodeField
from acutance.nodes.internal.animated import Animated, Curves
from acutance.nodes.read import Read
from acutance.nodes.write import Write

_FRAME_PATTERN = r"[-+]?\d{1,10}"


def _is_numeric(field: NodeField) -> bool:
    return field.value_type in (int, float) and not (field.is_mapping or field.choices)


def can_animate(node_class: type[Node], field: NodeField) -> bool:
    """Return whether `field` is a number that applies to each frame, and not to a file or an analysis."""
    has_frames = issubclass(node_class, ImageNode) and not issubclass(node_class, Read | Write)
    return has_frames and _is_numeric(field) and not field.has_marker(ForAnalysis)


def build_animated_node(
    node_class: type[Node],
    parameters: Mapping[str, Any],
    validate: Callable[[Mapping[str, Any]], Node],
    document: Document,
    key_path: KeyPath,
) -> Node:
    """Return `validate(parameters)`, inside an `Animated` if any has keyframes. The node is at `key_path`."""
    fields = {field.name: field for field in node_class.get_fields()}
    keyframes_by_key = {}
    for key, value in parameters.items():
        field = fields.get(normalise_name(key))
        if field and _is_numeric(field) and isinstance(value, dict):
            location = (*key_path, key)
            if not can_animate(node_class, field):
                raise document.make_error(location, f"{field.name} applies to all frames, so it takes no keyframes")
            keyframes_by_key[key] = _parse_keyframes(value, document, location)
    first_values = {**parameters, **{key: next(iter(each.values())) for key, each in keyframes_by_key.items()}}
    node = validate(first_values)
    if not keyframes_by_key or node.is_bypassed:
        return node
    curves: Curves = {}
    for key, keyframes in keyframes_by_key.items():
        name = normalise_name(key)
        curves[name] = {frame: getattr(validate(first_values | {key: each}), name) for frame, each in keyframes.items()}
    return Animated.create(source=node, curves=curves)


def _parse_keyframes(values: Mapping[str, Any], document: Document, key_path: KeyPath) -> dict[int, Any]:
    """Return `values` by frame number, in order."""
    keyframes = {}
    for text, value in values.items():
        if not re.fullmatch(_FRAME_PATTERN, text.strip()) or value is None:
            advice = "write a frame, a colon, a space and a value, as in {1001: 0, 1010: 1}"
            raise document.make_error((*key_path, text), f"{key_path[-1]}: {text!r} is not a keyframe; {advice}")
        if int(text) in keyframes:
            raise document.make_error((*key_path, text), f"{key_path[-1]}: frame {int(text)} is given twice")
        keyframes[int(text)] = value
    if not keyframes:
        raise document.make_error(key_path, f"{key_path[-1]} needs at least one keyframe")
    return dict(sorted(keyframes.items()))
