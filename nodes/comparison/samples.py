"""Rendering a window of a shot for the cost of that window alone."""

import numpy as np

from acutance.core.arrays.window import Window
from acutance.core.plate.model import Plate
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.context import get_current_evaluator, memoised
from acutance.nodes.upscale.node import Upscale

# In plate pixels: the context around a window, from which its motion is measured and its filters read.
_MARGIN = 32


class WindowedSource(ImageNode):
    """Limits the data window of `source` to `window`. The display window is unchanged, so mattes still fit."""

    source: ImageNode
    window: Window

    def describe(self, frame: int) -> Plate:
        return self.source.description(frame).crop(self.window)

    def render(self, frame: int) -> Plate:
        plate = self.source.plate(frame).crop(self.window)
        # A view would keep the full frame in the cache.
        for index, part in enumerate(plate.parts):
            plate = plate.with_part(index, part.map_planes(np.array, part.data_window))
        return plate


def create_sample_node(node: Upscale, window: Window, frame: int) -> Upscale:
    """Return a copy of `node` whose frames are the result for its source's `window`, which is inside `frame`.

    An exact window needs the motion of the full frame, which costs several times as much as a small crop.
    """
    # Local kernels are chosen from the full frame.
    source = node.source if node.local else _get_windowed_source(node.source, window.expand(_MARGIN))
    return copy_node(node, source=source, crop=_format_crop(node, window, frame))


def create_window_node(node: Upscale, window: Window, frame: int) -> Upscale:
    """Return a copy of `node` that treats its source's `window`, which is inside `frame`, as the full frame."""
    return copy_node(node, source=_get_windowed_source(node.source, window), crop=_format_crop(node, window, frame))


def _format_crop(node: Upscale, window: Window, frame: int) -> str:
    display = node.source.description(frame).display_window
    return ",".join(map(str, window.translate(-display.x, -display.y)))


def create_lanczos_node(node: Upscale) -> Upscale:
    """Return a copy of `node` that only resizes."""
    return copy_node(node, mix=0.0, view="result")


def copy_node(node: Upscale, **changes: object) -> Upscale:
    """Return a copy of `node` with `changes`, which shares its analysis."""
    evaluator = get_current_evaluator()
    copy = node.model_copy(update=changes)
    evaluator.share_analysis(copy, evaluator.get_analysis_owner(node))
    return copy


@memoised
def _get_windowed_source(source: ImageNode, window: Window) -> WindowedSource:
    """Return the one node for `window` of `source`, so that all settings share its frames and motion."""
    return WindowedSource(source=source, window=window)
