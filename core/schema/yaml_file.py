"""Parsing of user-edited YAML files, with errors that name the line and the closest valid key."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from acutance.core.errors import AcutanceError
from acutance.core.schema.name_matching import normalise_name, suggest_name

# Far more than any graph or shot file needs, so that a movie passed by mistake is rejected immediately.
MAX_BYTES = 4 * 2**20
# Anchors can multiply a small file's values without bound.
_MAX_VALUES = 200_000
# Text counts as one more value for each run of this many characters, since an alias repeats it at no cost.
_CHARACTERS_PER_VALUE = 100
# libyaml builds nested collections by recursion in C, which has no limit of its own.
_MAX_NESTING = 100
_NULLS = {"", "~", "null", "Null", "NULL"}
_INVALID_WHITESPACE = {b"\t": "tabs", "\u00a0".encode(): "non-breaking spaces"}
# The keys and indices from a document's root to one of its values.
KeyPath = tuple[str | int, ...]


@dataclass
class Document:
    """A YAML file's content, and the line number of each value.

    Every value is left as text for pydantic to convert, so `010`, `1:30` and `no` mean what their field needs.
    """

    name: str
    content: dict[str, Any] = field(default_factory=dict)
    lines: dict[KeyPath, int] = field(default_factory=dict)
    _value_count: int = field(default=0, init=False, repr=False, compare=False)

    @classmethod
    def read(cls, path: Path) -> Document:
        """Parse the file at `path`, of at most `MAX_BYTES`."""
        try:
            with path.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise AcutanceError(f"{path}: cannot read: {error.strerror}") from error
        if len(data) > MAX_BYTES:
            raise AcutanceError(f"{path}: is past the limit of {MAX_BYTES // 2**20} MiB for a YAML file")
        return cls.parse(data, str(path))

    @classmethod
    def parse(cls, data: bytes | str, name: str) -> Document:
        """Parse `data`, whose root must be a mapping. `name` identifies it in errors."""
        document = cls(name)
        try:
            _check_event_limits(data, name)
            root = yaml.compose(data, yaml.CSafeLoader)
            content = document._convert_node(root, ()) if root else None
        except yaml.MarkedYAMLError as error:
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            text = data if isinstance(data, bytes) else data.encode()
            hints = [
                f"; it has {description} where YAML may need plain spaces"
                for character, description in _INVALID_WHITESPACE.items()
                if character in text
            ]
            raise AcutanceError(f"{name}{line}: not valid YAML: {error.problem}{''.join(hints)}") from error
        except yaml.YAMLError as error:
            raise AcutanceError(f"{name}: not UTF-8 or UTF-16 text; save it as UTF-8") from error
        except RecursionError as error:
            raise AcutanceError(f"{name}: nested too deeply, or an anchor contains itself") from error
        if not isinstance(content, dict):
            raise AcutanceError(f"{name}: expected `name: value` lines, starting with `version: 1`")
        document.content = content
        return document

    def _convert_node(self, node: yaml.Node, key_path: KeyPath) -> Any:
        """Convert `node`, at `key_path`, to dicts, lists and strings, and record its line number."""
        self.lines.setdefault(key_path, node.start_mark.line + 1)
        self._value_count += 1 + len(node.value) // _CHARACTERS_PER_VALUE
        if self._value_count > _MAX_VALUES:
            raise AcutanceError(f"{self.name}: is past the limit of {_MAX_VALUES} values")
        if not node.tag.startswith("tag:yaml.org,2002:") or "python" in node.tag:
            raise self.make_error(key_path, f"the tag {node.tag} is not allowed")
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in _NULLS else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._convert_node(item, (*key_path, index)) for index, item in enumerate(node.value)]
        merged: dict[str, Any] = {}
        explicit: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = key_node.value
            line = key_node.start_mark.line + 1
            if not isinstance(key_node, yaml.ScalarNode):
                raise AcutanceError(f"{self.name}, line {line}: a key must be plain text, not a list or a mapping")
            self._value_count += len(key) // _CHARACTERS_PER_VALUE
            if key in explicit:
                raise AcutanceError(f"{self.name}, line {line}: {key!r} is given twice")
            if key == "<<" and isinstance(value_node, yaml.MappingNode):
                merged = self._convert_node(value_node, key_path)
                continue
            self.lines[(*key_path, key)] = self.lines[(*key_path, normalise_name(key))] = line
            explicit[key] = self._convert_node(value_node, (*key_path, key))
        return merged | explicit

    def make_error(self, key_path: Sequence[str | int], message: str) -> AcutanceError:
        """Return an error with `message`, the file name, and the line of `key_path` or of its closest ancestor."""
        if tuple(key_path) in self.lines:
            return AcutanceError(f"{self.name}, line {self.lines[tuple(key_path)]}: {message}")
        normalised_lines = {
            tuple(normalise_name(str(part)) for part in path): line for path, line in self.lines.items()
        }
        keys = tuple(normalise_name(str(part)) for part in key_path)
        line = next(
            normalised_lines[keys[:length]] for length in range(len(keys), -1, -1) if keys[:length] in normalised_lines
        )
        return AcutanceError(f"{self.name}, line {line}: {message}")

    def check_version(self, format_name: str, max_version: int) -> None:
        """Raise if the version is missing or is above `max_version`. `format_name` appears in the error."""
        version = next((value for key, value in self.content.items() if normalise_name(key) == "version"), None)
        if not re.fullmatch(r"\d{1,6}(\.0*)?", str(version).strip()) or float(str(version)) < 1:
            raise self.make_error(["version"], f"a {format_name} needs `version: {max_version}`")
        if float(str(version)) > max_version:
            raise self.make_error(
                ["version"], f"{format_name} version {version} needs a newer Acutance; this one reads {max_version}"
            )


def _check_event_limits(data: bytes | str, name: str) -> None:
    """Raise as soon as parsing `data` exceeds `_MAX_NESTING` or `_MAX_VALUES`, before any tree is built."""
    depth = 0
    for event_count, event in enumerate(yaml.parse(data, yaml.CSafeLoader)):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > _MAX_NESTING:
            raise AcutanceError(f"{name}: nested too deeply, past the limit of {_MAX_NESTING} levels")
        # A value has at most three events: its key, and its collection's start and end.
        if event_count > 3 * _MAX_VALUES:
            raise AcutanceError(f"{name}: is past the limit of {_MAX_VALUES} values")


def get_first_error(error: ValidationError) -> tuple[KeyPath, str]:
    """Return the key path and a short message for the first validation error in `error`."""
    details = error.errors()[0]
    context = details.get("ctx", {})
    if isinstance(cause := context.get("error"), UnknownNameError):
        return (*details["loc"], cause.key), str(cause)
    field_name = next((part for part in reversed(details["loc"]) if isinstance(part, str)), "")
    if details["type"] == "missing":
        return details["loc"], f"{field_name} needs a value" + ("s" if isinstance(details["loc"][-1], int) else "")
    if details["type"] == "value_error":
        return details["loc"], f"{field_name}: {context['error']}" if field_name else str(context["error"])
    actual = f", not {details['input']!r}" if isinstance(details["input"], str | int | float) else ""
    return details["loc"], f"{field_name} {details['msg'].removeprefix('Input ')}{actual}"


class UnknownNameError(ValueError):
    """A `key` that is not one of a model's field names, `choices`."""

    def __init__(self, key: str, choices: Iterable[str]) -> None:
        super().__init__(f"unknown parameter {key!r}{suggest_name(key, choices)}")
        self.key = key
