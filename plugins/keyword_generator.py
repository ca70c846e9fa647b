"""Generates `keywords.py` from the node declarations. Type checkers need it as source, so it is committed.

python -m acutance.plugins.keyword_generator > plugins/keywords.py
ruff format plugins/keywords.py
"""

import json
from pathlib import Path
from types import NoneType
from typing import Any, get_args

from acutance.nodes.framework.fields import Bypass, NodeField, Output
from acutance.nodes.framework.parameters import ListText
from acutance.nodes.jobs.registry import load_node_classes

# The name of each TypedDict, by the name of its node.
_CLASS_NAMES = {
    "EstimateKernel": "EstimateKeywords",
    "Upscale": "UpscaleKeywords",
    "Deblur": "DeblurKeywords",
    "Denoise": "DenoiseKeywords",
    "Regrain": "RegrainKeywords",
    "Degrade": "DegradeKeywords",
    "ClipArt": "ClipArtKeywords",
    "Halftone": "HalftoneKeywords",
}
# The array functions declare these parameters themselves, with more types than a graph can give.
_EXPLICIT_PARAMETERS = ("kernel",)
_HEADER = '''"""The types of the array API's keywords. `keyword_generator.py` generates this file; do not edit it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, TypedDict'''


def generate_module() -> str:
    """Return the source of `keywords.py`, before formatting."""
    lines = [_HEADER]
    for node_name, class_name in _CLASS_NAMES.items():
        lines += ["", "", f"class {class_name}(TypedDict, total=False):"]
        lines += [
            f"    {field.name}: {_format_annotation(field)}"
            for field in load_node_classes()[node_name].get_fields()
            if not (
                field.is_input
                or field.has_marker(Bypass)
                or field.has_marker(Output)
                or field.name in _EXPLICIT_PARAMETERS
            )
        ]
    return "\n".join(lines)


def _format_annotation(field: NodeField) -> str:
    """Return the annotation of the values that `field` accepts, including those that its validators convert."""
    components = [*_flatten_annotation(field.info.annotation), *field.info.metadata]
    _, list_validator = get_args(ListText)
    if field.choices:
        text = f"Literal[{', '.join(map(json.dumps, field.choices))}]"
    elif list_validator in components:
        text = "str | int | Sequence[int]"
    elif field.value_type is Path:
        text = "str | Path"
    else:
        text = field.value_type.__name__
    if field.is_mapping:
        text = f"Mapping[str, {text}]"
    return f"{text} | None" if NoneType in components else text


def _flatten_annotation(annotation: Any) -> list[Any]:
    """Return `annotation` and, recursively, its arguments and metadata."""
    return [annotation, *(item for argument in get_args(annotation) for item in _flatten_annotation(argument))]


if __name__ == "__main__":
    print(generate_module())
