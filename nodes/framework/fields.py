"""A declaration's fields, and the markers on them from which options, controls and digests are generated."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args, get_origin

from pydantic.fields import FieldInfo

from acutance.core.schema.strict_model import get_choices


@dataclass(frozen=True)
class Unit:
    """Marks the unit of a numeric parameter."""

    name: str


class Runtime:
    """Marks a parameter that affects time or memory, but not the result."""


class Indirect:
    """Marks a parameter that affects the result only through the values that the node's `outside` returns."""


class Output:
    """Marks the parameter that names the file which a node writes."""


class Bypass:
    """Marks the parameter that disables a node. Commands and hosts have their own means to skip one."""


class Resizes:
    """Marks a parameter on which the size of the result depends."""


class NotInHosts:
    """Marks a parameter or an input that a compositing host provides itself, or cannot offer."""


class ForAnalysis:
    """Marks a parameter that affects the result only through the node's analysis."""


class MeasuredOnly:
    """Marks an input that is only analysed, so that it may be another shot, with other frames."""


class Prominent:
    """Marks a parameter that is changed often, which a host's panel shows first."""


class ListedLast:
    """Marks a parameter that is seldom changed, which is listed after the others."""


@dataclass(frozen=True)
class NodeField:
    """One input or parameter of a node."""

    name: str
    info: FieldInfo

    @property
    def value_type(self) -> type:
        """The innermost type of the annotation: a node class, bool, int, float, str or Path."""
        annotation = self.info.annotation
        while arguments := [argument for argument in get_args(annotation) if argument is not type(None)]:
            annotation = arguments[-1] if get_origin(annotation) is dict else arguments[0]
        return annotation if isinstance(annotation, type) else type(annotation)

    @property
    def is_input(self) -> bool:
        return getattr(self.value_type, "is_node", False)

    @property
    def takes_path(self) -> bool:
        """Whether the value, or any element of it, may be a path."""
        annotations = [self.info.annotation]
        while annotations and Path not in annotations:
            annotations = [argument for annotation in annotations for argument in get_args(annotation)]
        return bool(annotations)

    @property
    def is_mapping(self) -> bool:
        return get_origin(self.info.annotation) is dict

    @property
    def choices(self) -> tuple[Any, ...]:
        return get_choices(self.info.annotation)

    @property
    def default(self) -> Any:
        return None if self.info.is_required() else self.info.get_default(call_default_factory=True)

    @property
    def limits(self) -> tuple[float, float] | None:
        """The minimum and maximum, or None unless the field has both."""
        bounds = {
            name: getattr(constraint, name)
            for constraint in self.info.metadata
            for name in ("ge", "le")
            if hasattr(constraint, name)
        }
        return (bounds["ge"], bounds["le"]) if len(bounds) == 2 else None

    @property
    def unit(self) -> str:
        return next((marker.name for marker in self.info.metadata if isinstance(marker, Unit)), "")

    @property
    def help(self) -> str:
        return " ".join((self.info.description or "").split())

    def has_marker(self, marker: type) -> bool:
        return marker in self.info.metadata
