"""Graph files: named nodes, whose inputs refer to other nodes by name."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from pydantic import ValidationError

from acutance.core.errors import AcutanceError, translate_system_errors
from acutance.core.schema.name_matching import normalise_name, suggest_name
from acutance.core.schema.yaml_file import Document, KeyPath, get_first_error
from acutance.nodes.declaration import ImageNode, Node
from acutance.nodes.framework.evaluator import Evaluator
from acutance.nodes.framework.fields import NodeField
from acutance.nodes.framework.paths import GRAPH_DIRECTORY_KEY
from acutance.nodes.internal.animated import Animated
from acutance.nodes.jobs.checks import check_job
from acutance.nodes.jobs.graph_resolver import GraphResolver
from acutance.nodes.jobs.job import Job
from acutance.nodes.jobs.keyframes import build_animated_node
from acutance.nodes.jobs.parameter_overrides import (
    ParameterOverride,
    apply_overrides,
    parse_override,
    remove_overridden,
)
from acutance.nodes.jobs.registry import load_node_classes
from acutance.nodes.jobs.variables import GraphVariables, find_variable_names

GRAPH_FORMAT_VERSION = 1
MAX_NODES = 2000
MAX_DEPTH = 100
_SECTIONS = ("version", "variables", "nodes")


@dataclass(frozen=True)
class GraphNames:
    """What an override can name in a graph: the `variables` that it declares or uses, and its `nodes`."""

    variables: list[str]
    nodes: list[str]

    @classmethod
    def from_file(cls, path: Path) -> Self:
        """Return the names in the graph at `path`, whose variables need not have values."""
        return cls.from_sections(_read_sections(Document.read(path)))

    @classmethod
    def from_sections(cls, sections: _Sections) -> Self:
        return cls(list(dict.fromkeys([*sections.variables, *find_variable_names(sections.nodes)])), [*sections.nodes])

    def is_variable(self, name: str) -> bool:
        return normalise_name(name) in map(normalise_name, self.variables)

    def is_known(self, name: str) -> bool:
        """Return whether `name` is a variable, or has the form NODE.PARAMETER."""
        return self.is_variable(name) or parse_override(name, "", self.nodes) is not None

    def describe_unknown(self, name: str) -> str:
        """Return the error message for an override whose `name` is not known."""
        node_name, separator, _ = name.partition(".")
        if separator:
            return f"the graph has no node {node_name!r} for {name!r}{suggest_name(node_name, self.nodes)}"
        return f"the graph has no variable {name!r}{suggest_name(name, self.variables)}"


@dataclass(frozen=True)
class Graph:
    """A graph: its nodes by name, the variable defaults that it declares, and the `environment` that it has read.

    `path` is None if it is not from a file.
    """

    path: Path | None
    document: Document
    nodes: dict[str, Node]
    default_variables: dict[str, Any]
    environment: dict[str, str]

    @classmethod
    @translate_system_errors()
    def load(cls, path: Path | str, variables: Mapping[str, str] | None = None) -> Self:
        """Read and validate the graph at `path`. `variables` override its variables and NODE.PARAMETER values."""
        return cls.from_document(Document.read(Path(path)), variables or {}, Path(path))

    @classmethod
    @translate_system_errors()
    def from_document(cls, document: Document, overrides: Mapping[str, str], path: Path | None) -> Self:
        """Validate the graph in `document`. Its paths are relative to `path`, or else to the working directory."""
        sections = _read_sections(document)
        builder = _GraphBuilder(document, sections, path.parent if path else Path(), overrides)
        return cls(path, document, builder.build_nodes(), sections.variables, builder.variables.environment)

    def build_job(
        self,
        frames: list[int] | None = None,
        *,
        keep_going: bool = False,
        should_join: bool = True,
        allow_truncate: bool = False,
    ) -> Job:
        """Return a job that renders `frames` of every output, checked as far as is possible without rendering."""
        # An animated node's files and errors are those of the node inside it.
        declared_nodes = {
            name: node.source if isinstance(node, Animated) else node for name, node in self.nodes.items()
        }
        outputs = [node for node in declared_nodes.values() if node.output_file is not None]
        if not outputs:
            raise self.document.make_error(["nodes"], "nothing is written: add a Write node that is not bypassed")
        names_by_id = {id(node): name for name, node in (*self.nodes.items(), *declared_nodes.items())}

        def locate_error(node: Node, error: AcutanceError) -> AcutanceError:
            # A node that `GraphResolver` inserted has no name.
            name = names_by_id.get(id(node))
            return error if name is None else self.document.make_error(["nodes", name, "file"], f"{name}: {error}")

        job = Job(
            outputs,
            frames,
            extra_input_paths=[self.path] if self.path else [],
            evaluator=Evaluator(analysis_directory=self.path.parent / ".acutance" if self.path else None),
            should_join=should_join,
            allow_truncate=allow_truncate,
        )
        used_ids = set(map(id, job.nodes))
        job.unused_nodes = [node for node in declared_nodes.values() if id(node) not in used_ids]
        check_job(job, keep_going=keep_going, locate_error=locate_error)
        return job


class _Sections(NamedTuple):
    """A graph's declarations of variables and of nodes, by name."""

    variables: dict[str, Any]
    nodes: dict[str, Any]


def _read_sections(document: Document) -> _Sections:
    """Return the sections of `document`. Raise `AcutanceError` if its version, its keys or its size is invalid."""
    document.check_version("graph", GRAPH_FORMAT_VERSION)
    sections = {normalise_name(key): value for key, value in document.content.items()}
    for key in document.content:
        if normalise_name(key) not in _SECTIONS:
            raise document.make_error([key], f"unknown section {key!r}{suggest_name(key, _SECTIONS)}")
    nodes = _require_mapping(document, sections.get("nodes"), ("nodes",), "nodes")
    if len(nodes) > MAX_NODES:
        raise document.make_error(
            ["nodes"], f"the graph has {len(nodes)} nodes, which is past the limit of {MAX_NODES}"
        )
    return _Sections(_require_mapping(document, sections.get("variables") or {}, ("variables",), "variables"), nodes)


def _require_mapping(document: Document, value: Any, key_path: KeyPath, subject: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise document.make_error(key_path, f"{subject} must be a mapping of `name: value` pairs")
    return value


class _GraphBuilder:
    """Builds the nodes in the `sections` of `document`, inputs first. Paths are relative to `directory`."""

    def __init__(self, document: Document, sections: _Sections, directory: Path, overrides: Mapping[str, str]) -> None:
        self._document = document
        self._directory = directory
        self._declarations = sections.nodes
        names = GraphNames.from_sections(sections)
        variable_overrides = {}
        self._parameter_overrides: dict[str, list[ParameterOverride]] = {}
        for name, value in overrides.items():
            if names.is_variable(name):
                variable_overrides[name] = value
            elif override := parse_override(name, value, names.nodes):
                self._parameter_overrides.setdefault(override.node_name, []).append(override)
            else:
                raise AcutanceError(f"{document.name}: {names.describe_unknown(name)}")
        self.variables = GraphVariables(document, sections.variables, variable_overrides)
        self._resolver = GraphResolver()
        self._nodes: dict[str, Node] = {}
        # The length of each node's longest chain of inputs.
        self._depths: dict[str, int] = {}

    def build_nodes(self) -> dict[str, Node]:
        return {name: self._build_node(name, []) for name in self._declarations}

    def _build_node(self, name: str, stack: list[str]) -> Node:
        """Return the node `name`, building it once. `stack` names the unfinished nodes that depend on it."""
        if name in self._nodes:
            return self._nodes[name]
        key_path = ("nodes", name)
        if name in stack:
            raise self._document.make_error(key_path, f"a cycle: {' needs '.join([*stack[stack.index(name) :], name])}")
        self._check_depth(name, len(stack))
        declaration = dict(_require_mapping(self._document, self._declarations[name], key_path, f"the node {name!r}"))
        type_key = next((key for key in declaration if normalise_name(key) == "type"), "type")
        type_name = self.variables.substitute(declaration.pop(type_key, None), (*key_path, type_key), is_path=False)
        node_class = self._get_node_class(type_name, key_path)
        fields = {field.name: field for field in node_class.get_fields()}
        path_names = {field.name for field in fields.values() if field.takes_path}
        overrides = self._parameter_overrides.get(name, [])
        declared_parameters = {
            key: self.variables.substitute(value, (*key_path, key), is_path=normalise_name(key) in path_names)
            for key, value in remove_overridden(declaration, overrides).items()
        }
        parameters = apply_overrides(declared_parameters, overrides)
        self._depths[name] = 0
        for key, value in parameters.items():
            if (field := fields.get(normalise_name(key))) and field.is_input and value is not None:
                parameters[key] = self._connect_field(field, value, (*key_path, key), [*stack, name])
        self._check_depth(name, self._depths[name])

        def validate_node(values: Mapping[str, Any]) -> Node:
            try:
                return node_class.model_validate(values, context={GRAPH_DIRECTORY_KEY: self._directory})
            except ValidationError as error:
                error_path, message = get_first_error(error)
                raise self._document.make_error((*key_path, *error_path), f"{name}: {message}") from error

        node = build_animated_node(node_class, parameters, validate_node, self._document, key_path)
        try:
            self._nodes[name] = self._resolver.resolve_node(node, parameters)
        except AcutanceError as error:
            raise self._document.make_error((*key_path, "file"), f"{name}: {error}") from error
        return self._nodes[name]

    def _check_depth(self, name: str, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise self._document.make_error(
                ("nodes", name), f"the graph is past the limit of {MAX_DEPTH} nodes in a chain"
            )

    def _get_node_class(self, type_name: Any, key_path: KeyPath) -> type[Node]:
        node_classes = {normalise_name(name): node_class for name, node_class in load_node_classes().items()}
        if not isinstance(type_name, str):
            raise self._document.make_error(key_path, f"{key_path[-1]}: needs a type, such as `type: Read`")
        if normalise_name(type_name) not in node_classes:
            hint = suggest_name(type_name, load_node_classes())
            raise self._document.make_error((*key_path, "type"), f"unknown node type {type_name!r}{hint}")
        return node_classes[normalise_name(type_name)]

    def _connect_field(
        self, field: NodeField, value: Any, key_path: KeyPath, stack: list[str]
    ) -> Node | dict[str, Node]:
        """Return the node, or the mapping of nodes, that `value` names for the input `field`."""
        if not field.is_mapping:
            return self._build_input(field, value, key_path, stack)
        names = _require_mapping(self._document, value, key_path, str(key_path[-1]))
        return {key: self._build_input(field, name, (*key_path, key), stack) for key, name in names.items()}

    def _build_input(self, field: NodeField, name: Any, key_path: KeyPath, stack: list[str]) -> Node:
        if not isinstance(name, str):
            raise self._document.make_error(key_path, f"{field.name} must be the name of a node")
        if name in self._declarations:
            matches = [name]
        else:
            matches = [other for other in self._declarations if normalise_name(other) == normalise_name(name)]
        if len(matches) != 1:
            raise self._document.make_error(
                key_path, f"no node is named {name!r}{suggest_name(name, self._declarations)}"
            )
        node = self._build_node(matches[0], stack)
        if not isinstance(node, field.value_type):
            expected = "an image" if field.value_type is ImageNode else f"an {field.value_type.__name__} node"
            raise self._document.make_error(
                key_path, f"{field.name} needs {expected}, but {name!r} is of type {type(node).__name__}"
            )
        self._depths[stack[-1]] = max(self._depths[stack[-1]], self._depths[matches[0]] + 1)
        return node
