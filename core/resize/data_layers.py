"""Resizing data and vector layers, whose values are not blended as colour is."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from acutance.core.arrays.window import Placement
from acutance.core.compiled.resample import resample, resample_nearest
from acutance.core.plate.layers import Layer
from acutance.core.plate.model import Part
from acutance.core.resize.guided_nearest import PixelMoves


def resize_data_channel(
    part: Part, layer: Layer, channel: str, placement: Placement, moves: PixelMoves | None
) -> NDArray[Any]:
    """Resize `channel` of `layer` by `placement`, taking the nearest source pixel except where `moves` says otherwise.

    A `smooth` layer is interpolated instead. Values that are in pixels are scaled with the image.
    """
    source = part.channels[channel][:]
    target_window = placement.map_window(part.data_window)
    positions = placement.compute_positions(part.data_window, target_window)
    plane = resample_nearest(source, *positions)
    if layer.treatment == "smooth" and source.dtype.kind == "f":
        # A triangle filter is exact on a planar surface, and never overshoots. Infinity cannot be interpolated.
        interpolated = resample(source, *positions, "triangle")
        plane = np.where(np.isfinite(interpolated), interpolated, plane)
    elif moves:
        moves.apply(source, part.data_window, plane, target_window)
    return (
        plane.astype(np.float32) * _get_vector_scale(part, layer, channel, placement)
        if layer.has_pixel_units
        else plane
    )


def _get_vector_scale(part: Part, layer: Layer, channel: str, placement: Placement) -> float:
    """Return the factor by which `placement` scales the vector component in `channel`."""
    scale_x, scale_y = map(float, placement.scales)
    components = {name: name.rpartition(".")[2][:1].lower() for name in layer.channels}
    scales = dict.fromkeys("uxr", scale_x) | dict.fromkeys("vyg", scale_y)
    # Blender packs two vectors into four channels. Otherwise a third component is depth, which is not in pixels.
    if _has_two_vectors(part, {component: name for name, component in components.items()}):
        scales |= dict.fromkeys("zb", scale_x) | dict.fromkeys("wa", scale_y)
    return scales.get(components[channel], scale_x if len(components) == 1 else 1.0)


def _has_two_vectors(part: Part, channels: Mapping[str, str]) -> bool:
    """Return whether `channels`, keyed by component initial, are two vectors, not one with a depth and an alpha."""
    if "w" in channels:
        return True
    if not {"b", "a"} <= channels.keys():
        return False
    fourth = part.get_plane(channels["a"])
    is_coverage = (
        fourth.min() >= 0 and fourth.max() <= 1 and (fourth.max() == 1 or not part.get_plane(channels["b"]).any())
    )
    return not is_coverage
