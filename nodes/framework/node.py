"""The base classes of nodes. `nodes.declaration` exports them."""

import inspect
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import ValidationError

from acutance.core.arrays.window import Window
from acutance.core.errors import AcutanceError
from acutance.core.io.sequence import SequencePattern
from acutance.core.plate.model import Plate
from acutance.core.schema.strict_model import StrictModel
from acutance.core.schema.yaml_file import get_first_error
from acutance.core.system.path_status import exists
from acutance.nodes.framework.context import get_current_evaluator, memoised
from acutance.nodes.framework.digests import (
    compute_code_digest,
    compute_colour_config_digest,
    compute_digest,
    find_paths,
)
from acutance.nodes.framework.evaluator import ACTIVE_EVALUATOR
from acutance.nodes.framework.fields import (
    Bypass,
    ForAnalysis,
    Indirect,
    ListedLast,
    MeasuredOnly,
    NodeField,
    NotInHosts,
    Output,
    Runtime,
)
from acutance.nodes.framework.request import AbstractImageNode, AbstractNode, Request

if TYPE_CHECKING:
    from acutance.core.clipart.shapes import Shapes


class Node(StrictModel, AbstractNode):
    """The base of all nodes. One that outputs images is an `ImageNode`. A class's name is its permanent identifier."""

    is_node: ClassVar[bool] = True
    # Whether compositing hosts offer the node. They have their own nodes for reading, writing and merging.
    in_hosts: ClassVar[bool] = True

    @classmethod
    def create(cls, **parameters: Any) -> Self:
        """Construct a node from `parameters`. Raise a validation error as an `AcutanceError` of one line."""
        try:
            return cls.model_validate(parameters)
        except ValidationError as error:
            raise AcutanceError(get_first_error(error)[1]) from error

    @classmethod
    @cache
    def get_fields(cls) -> tuple[NodeField, ...]:
        """Return the inputs and parameters, in display order."""
        fields = (NodeField(name, info) for name, info in cls.model_fields.items())
        return tuple(sorted(fields, key=lambda field: (field.has_marker(Bypass), field.has_marker(ListedLast))))

    @classmethod
    def get_help(cls) -> str:
        """Return the class's docstring, without indentation."""
        return inspect.cleandoc(cls.__doc__ or "")

    def _get_marked_value(self, marker: type) -> Any:
        """Return the value of the first field that has `marker`, or None."""
        return next((getattr(self, field.name) for field in self.get_fields() if field.has_marker(marker)), None)

    # Connections in the graph.

    def get_inputs(self) -> dict[str, Node]:
        """Return the connected nodes by name. Those in a mapping have names such as `mattes.hero`."""
        inputs: dict[str, Node] = {}
        for name in type(self).model_fields:
            value = getattr(self, name, None)
            entries = (
                {f"{name}.{key}": item for key, item in value.items()} if isinstance(value, dict) else {name: value}
            )
            inputs |= {key: item for key, item in entries.items() if isinstance(item, Node)}
        return inputs

    @property
    def main_input(self) -> ImageNode | None:
        """The first input that is an image node."""
        return next((node for node in self.get_inputs().values() if isinstance(node, ImageNode)), None)

    @property
    def is_bypassed(self) -> bool:
        """Whether the node passes its main input through unchanged."""
        return bool(self._get_marked_value(Bypass))

    def get_active_inputs(self) -> list[Node]:
        """Return all the inputs, or only the main input if the node is bypassed."""
        if self.is_bypassed:
            return [self.main_input] if self.main_input else []
        return list(self.get_inputs().values())

    def _get_per_frame_inputs(self) -> list[Node]:
        """Return the active inputs, except any that is only analysed."""
        if self.is_bypassed:
            return self.get_active_inputs()
        analysis_only_names = {field.name for field in self.get_fields() if field.has_marker(MeasuredOnly)}
        return [node for name, node in self.get_inputs().items() if name not in analysis_only_names]

    def _get_image_inputs(self) -> list[ImageNode]:
        """Return the per-frame inputs that are image nodes."""
        return [node for node in self._get_per_frame_inputs() if isinstance(node, ImageNode)]

    def walk_upstream(self, visited_ids: set[int] | None = None) -> Iterator[Node]:
        """Yield this node and its transitive inputs once each, inputs first. Skip and extend `visited_ids`."""
        visited_ids = set() if visited_ids is None else visited_ids
        if id(self) not in visited_ids:
            visited_ids.add(id(self))
            for node in self.get_active_inputs():
                yield from node.walk_upstream(visited_ids)
            yield self

    def walk_frame_sources(self) -> Iterator[Node]:
        """Yield this node and every node whose frames reach it."""
        visited_ids: set[int] = set()
        stack: list[Node] = [self]
        while stack:
            node = stack.pop()
            if id(node) not in visited_ids:
                visited_ids.add(id(node))
                stack += node._get_image_inputs()
                yield node

    @property
    @memoised
    def frames(self) -> list[int] | None:
        """The frame numbers of the first input that is a sequence, or None for a still."""
        for node in self._get_image_inputs():
            if (frames := node.frames) is not None:
                return frames
        return None

    @property
    def varies_with_time(self) -> bool:
        """Whether the result differs between frames even for a still, as with grain."""
        return False

    @property
    @memoised
    def is_constant(self) -> bool:
        """Whether every frame has the same result, which is then computed once."""
        if self.frames is not None or (self.varies_with_time and not self.is_bypassed):
            return False
        return all(node.is_constant for node in self._get_image_inputs())

    # Files, and checks that need no pixels.

    @property
    def output_file(self) -> Path | None:
        """The file that the node writes. Any node but Write writes its analysis there."""
        path: Path | None = None if self.is_bypassed else self._get_marked_value(Output)
        return path

    def list_input_files(self) -> list[Path]:
        """Return the files that the parameters name for reading, with every frame of a sequence.

        No output may overwrite one of them.
        """
        values = [
            getattr(self, field.name) for field in self.get_fields() if not (field.is_input or field.has_marker(Output))
        ]
        paths: list[Path] = []
        for path in find_paths(values):
            pattern = SequencePattern.find(path)
            paths += [path, *map(pattern.get_frame_path, pattern.names)]
        return paths

    def check(self) -> None:
        """Raise `AcutanceError` if a parameter, or a file that it names, is invalid."""
        for path in find_paths(self._get_result_parameters()):
            if not SequencePattern.find(path).is_sequence and not exists(path):
                raise AcutanceError(f"{path}: no such file")

    def check_frame(self, frame: int) -> None:
        """Raise `AcutanceError` if the inputs' descriptions at `frame` are invalid, as with a missing layer."""

    # Dependencies. The digests that `--resume` and the caches compare are derived from these alone.

    def needs(self, request: Request) -> list[Request]:
        """Return the requests to other nodes that `request` depends on: by default, each input's same full frame."""
        return [Request(node, request.frame) for node in self._get_per_frame_inputs()]

    def outside(self, frame: int) -> list[object]:
        """Return the dependencies of `frame` besides parameters and inputs. A path represents its file's contents."""
        return []

    def _get_result_parameters(self) -> dict[str, Any]:
        """Return the parameters that affect the result directly, by name. A path represents its files' contents."""
        return {
            field.name: getattr(self, field.name)
            for field in self.get_fields()
            if not (field.is_input or any(map(field.has_marker, (Runtime, Indirect, Output, ForAnalysis))))
        }

    @memoised
    def get_settings_digest(self, ignored_parameters: frozenset[str] = frozenset(), /) -> str:
        """Return a digest of the node's code, type, input names and parameters, except `ignored_parameters`."""
        parameters = self._get_result_parameters()
        included = {name: value for name, value in parameters.items() if name not in ignored_parameters}
        return compute_digest([compute_code_digest(type(self)), type(self).__name__, list(self.get_inputs()), included])

    def get_effective_analysis(self, frame: int) -> object:
        """Return the part of the analysis that affects `frame`."""
        return self.analysis

    # Analysis. A node that measures something once for a shot overrides `analysed_frames` and `analyse`.

    def analysed_frames(self) -> list[int]:
        """Return the input frames that `analyse` reads."""
        return []

    def get_analysed_inputs(self) -> list[Node]:
        """Return the inputs that `analyse` reads: the `MeasuredOnly` input if it is connected, and otherwise all."""
        analysis_only_input = self._get_marked_value(MeasuredOnly)
        return [analysis_only_input] if analysis_only_input else list(self.get_inputs().values())

    def get_analysis_parameters(self) -> dict[str, Any]:
        """Return the parameters that affect the result only through the analysis, by name."""
        return {field.name: getattr(self, field.name) for field in self.get_fields() if field.has_marker(ForAnalysis)}

    def store_analysis(self, *, is_complete: bool) -> None:
        """Save the analysis for a job's other processes. Unless `is_complete`, parts may wait until they are needed."""
        get_current_evaluator().store_analysis(self)

    def analyse(self) -> str:
        """Measure the shot. Return text, so that the result can be stored in a file or a host's project."""
        return ""

    @classmethod
    def summarise(cls, analysis: str) -> str:
        """Return a short summary of `analysis` for a host's status line."""
        return ""

    @property
    def analysis(self) -> str:
        """The result of `analyse`, which the evaluator runs once for a shot."""
        return get_current_evaluator().get_analysis(self)


class ImageNode(Node, AbstractImageNode):
    """A node that outputs images. The simplest defines only `render`, which calls `self.source.plate(frame)`."""

    # Whether `render` only reads files, so that another thread may run it for the next frame.
    reads_ahead: ClassVar[bool] = False

    bypass: Annotated[bool, Bypass, NotInHosts] = False
    """Turn the node off, to see the result without it. Its first input passes through, and nothing is written. A node
    with no input gives a transparent image."""

    def describe(self, frame: int) -> Plate:
        """Return a plate with the windows, channels and colour space of `frame`. Its pixels are ignored.

        Raise wherever rendering would, as for too large a size. The default is the main input's description.
        """
        assert self.main_input
        return self.main_input.description(frame)

    def outside(self, frame: int) -> list[object]:
        # Any image may pass through a colour conversion.
        return [*super().outside(frame), _get_colour_config_digest(ImageNode)]

    def render(self, frame: int) -> Plate:
        """Compute all of `frame`."""
        raise NotImplementedError

    def render_window(self, frame: int, window: Window) -> Plate:
        """Compute at least `window` of `frame`, with the same pixels as `render`. Override it to save time."""
        return self.render(frame)

    def render_shapes(self, frame: int) -> Shapes | None:
        """Return the outlines of `frame`, in its pixels and colours, if they are more exact than tracing would give."""
        return None

    def get_shapes(self, frame: int) -> Shapes | None:
        """Return the result of `render_shapes` for `frame`, or the main input's if the node is bypassed."""
        if not self.is_bypassed:
            return self.render_shapes(frame)
        return self.main_input.get_shapes(frame) if self.main_input else None

    @property
    def proxy_scale(self) -> float:
        """The factor by which a host has scaled the inputs for a preview: 1 at full size. Pixel lengths scale by it."""
        return get_current_evaluator().proxy_scale

    @property
    def has_custom_description(self) -> bool:
        """Whether the class overrides `describe`."""
        return type(self).describe is not ImageNode.describe

    @property
    def can_render_window(self) -> bool:
        """Whether the class overrides `render_window`."""
        return type(self).render_window is not ImageNode.render_window

    def description(self, frame: int) -> Plate:
        """Return the result of `describe` for `frame`, through the evaluator, with placeholder planes."""
        return get_current_evaluator().get_description(self, frame)

    def plate(self, frame: int, window: Window | None = None, layers: frozenset[str] | None = None) -> Plate:
        """Return the pixels of `frame` through the evaluator, optionally limited to `window` or `layers`."""
        request = Request(self, frame, window, layers)
        evaluator = ACTIVE_EVALUATOR.get()
        return evaluator.get_plate(request) if evaluator else get_current_evaluator().render(request)


@memoised
def _get_colour_config_digest(_owner: type) -> str:
    """Return the colour config's digest. All nodes pass the same `_owner`, so it is computed once for a run."""
    return compute_colour_config_digest()
