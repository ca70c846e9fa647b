"""The node through which a graph's keyframes change another node's parameters. Graph files cannot name it."""

from typing import TYPE_CHECKING, Annotated

import numpy as np

from acutance.core.arrays.window import Window
from acutance.core.plate.model import Plate
from acutance.nodes.declaration import ImageNode, Request
from acutance.nodes.framework.context import get_current_evaluator, memoised
from acutance.nodes.framework.fields import Indirect

if TYPE_CHECKING:
    from acutance.core.clipart.shapes import Shapes

# By parameter, its values by frame, in order.
Curves = dict[str, dict[int, float]]


class Animated(ImageNode):
    """Outputs `source` with each frame's values of `curves`: linear between keyframes, and constant beyond them.

    Every frame shares the analysis of `source`, whose parameters have their first keyframes' values.
    """

    source: ImageNode
    curves: Annotated[Curves, Indirect]

    @property
    def varies_with_time(self) -> bool:
        return True

    def _get_node(self, frame: int) -> ImageNode:
        values = []
        for field in self.source.get_fields():
            if curve := self.curves.get(field.name):
                value = float(np.interp(frame, list(curve), list(curve.values())))
                values.append((field.name, round(value) if field.value_type is int else value))
        return self._copy_source(tuple(values))

    @memoised
    def _copy_source(self, values: tuple[tuple[str, float], ...]) -> ImageNode:
        node = self.source.model_copy(update=dict(values))
        get_current_evaluator().share_analysis(node, self.source)
        return node

    def needs(self, request: Request) -> list[Request]:
        return [request.forward_to(self._get_node(request.frame))]

    def check_frame(self, frame: int) -> None:
        self._get_node(frame).check_frame(frame)

    def describe(self, frame: int) -> Plate:
        return self._get_node(frame).description(frame)

    def render(self, frame: int) -> Plate:
        return self._get_node(frame).plate(frame)

    def render_window(self, frame: int, window: Window) -> Plate:
        return self._get_node(frame).plate(frame, window)

    def render_shapes(self, frame: int) -> Shapes | None:
        return self._get_node(frame).get_shapes(frame)
