"""Requests, and the interface through which the evaluator passes them to nodes.

The evaluator depends only on the abstract classes here, so the concrete ones in `node.py` can call the evaluator.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from acutance.core.arrays.window import Window
from acutance.core.errors import AcutanceError
from acutance.core.plate.layers import classify_layers
from acutance.core.plate.model import Plate
from acutance.core.schema.name_matching import suggest_name

# The frame number at which a still is evaluated.
STILL_FRAME = 1


@dataclass(frozen=True, eq=False)
class Request:
    """One frame of a node's result: the full frame, a `window` in the result's pixels, or a subset of its `layers`.

    The unnamed layer is called `rgba`. Requests compare their nodes by identity.
    """

    node: AbstractNode
    frame: int
    window: Window | None = None
    layers: frozenset[str] | None = None

    @property
    def _identity(self) -> tuple[object, ...]:
        return id(self.node), self.frame, self.window, self.layers

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Request) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def forward_to(self, node: AbstractNode) -> Request:
        """Return a request to `node` for the same frame, window and layers."""
        return replace(self, node=node)

    def extract_from(self, plate: Plate) -> Plate:
        """Return the requested window and layers of `plate`, which contains at least those."""
        if self.layers is not None:
            plate = _select_layers(plate, self.layers)
        return plate.crop(self.window) if self.window else plate


class AbstractNode(ABC):
    """The members of any node that the evaluator uses. `Node` implements and documents them."""

    @property
    @abstractmethod
    def is_bypassed(self) -> bool: ...

    @property
    @abstractmethod
    def is_constant(self) -> bool: ...

    @property
    @abstractmethod
    def main_input(self) -> AbstractImageNode | None: ...

    @abstractmethod
    def needs(self, request: Request) -> list[Request]: ...

    @abstractmethod
    def outside(self, frame: int) -> list[object]: ...

    @abstractmethod
    def get_settings_digest(self, ignored_parameters: frozenset[str] = frozenset(), /) -> str: ...

    @abstractmethod
    def get_effective_analysis(self, frame: int) -> object: ...

    @abstractmethod
    def get_analysis_parameters(self) -> dict[str, Any]: ...

    @abstractmethod
    def get_analysed_inputs(self) -> Sequence[AbstractNode]: ...

    @abstractmethod
    def analysed_frames(self) -> list[int]: ...

    @abstractmethod
    def analyse(self) -> str: ...


class AbstractImageNode(AbstractNode):
    """The further members of an image node that the evaluator uses. `ImageNode` implements and documents them."""

    reads_ahead: ClassVar[bool]

    @property
    @abstractmethod
    def has_custom_description(self) -> bool: ...

    @property
    @abstractmethod
    def can_render_window(self) -> bool: ...

    @abstractmethod
    def describe(self, frame: int) -> Plate: ...

    @abstractmethod
    def render(self, frame: int) -> Plate: ...

    @abstractmethod
    def render_window(self, frame: int, window: Window) -> Plate: ...


class AbstractStep[T](AbstractNode):
    """The further member of a step that the evaluator uses. `Step` documents it."""

    @abstractmethod
    def compute(self, frame: int) -> T: ...


def _select_layers(plate: Plate, names: frozenset[str]) -> Plate:
    """Return `plate` with only the layers in `names`. Raise `AcutanceError` if it lacks one."""
    layer_names = {
        (layer.part, channel): layer.name or "rgba"
        for layer in classify_layers(plate)
        for channel in layer.all_channels
    }
    if unknown_names := sorted(names - set(layer_names.values())):
        suggestion = suggest_name(unknown_names[0], layer_names.values())
        raise AcutanceError(f"{plate.name}: no layer is called {unknown_names[0]!r}{suggestion}")
    parts = []
    for index, part in enumerate(plate.parts):
        if channels := {name: plane for name, plane in part.channels.items() if layer_names[index, name] in names}:
            parts.append(replace(part, channels=channels))
    return replace(plate, parts=tuple(parts))
