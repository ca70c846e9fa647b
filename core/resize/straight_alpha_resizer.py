"""Resizing plates with straight alpha, whose colour must stay valid where alpha is low or zero."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.premultiplication import unpremultiply
from acutance.core.arrays.window import Placement
from acutance.core.compiled.resample import Resampler
from acutance.core.plate.layers import Layer
from acutance.core.plate.model import Part, Plate
from acutance.core.plate.straight_alpha import (
    ALPHA_MATTE_CHANNEL,
    TRANSPARENT_ALPHA,
    can_unpremultiply,
    convert_alpha_to_matte,
    dilate_mask,
    get_colour_channels,
    has_alpha_edges,
    is_cut_out,
    premultiply_part,
    unpremultiply_plane,
)

# Below this alpha, unpremultiplying makes an upscaler's errors visible, so the result fades to a bilinear resize.
_MIN_RELIABLE_ALPHA = 0.05
# In source pixels: how far the colour under zero alpha can leak into an upscaled image.
_LEAK_RADIUS = 4


def resize_with_straight_alpha(
    plate: Plate, layers: Sequence[Layer], placement: Placement, resize: Callable[[Plate], Plate]
) -> Plate:
    """Return `resize(plate)` with valid straight colour, although `resize` handles only premultiplied colour.

    A cut-out is resized premultiplied, so that its fill cannot cause a fringe. A texture's colour and alpha are resized
    separately. A texture with transparent areas needs both, since hidden colour must not leak into visible colour.
    """
    alpha_indices = [layer.part for layer in layers if layer.alpha == "A"]
    straight_indices = [index for index in alpha_indices if can_unpremultiply(plate.parts[index])]
    texture_indices = [index for index in straight_indices if not is_cut_out(plate.parts[index])]
    separated = plate
    for index in texture_indices:
        separated = separated.with_part(index, convert_alpha_to_matte(plate.parts[index]))
    result = resize(separated)
    edge_indices = [index for index in texture_indices if has_alpha_edges(plate.parts[index])]
    premultiplied_result = resize(plate) if edge_indices else result

    for index in straight_indices:
        source, target = plate.parts[index], result.parts[index]
        positions = placement.compute_positions(source.data_window, target.data_window)
        bilinear = Resampler((source.data_window.height, source.data_window.width), *positions, "triangle")
        if index not in texture_indices:
            planes = _compute_cut_out_planes(source, target, bilinear)
        else:
            planes = {name: target.get_plane(name) for name in get_colour_channels(source)}
            planes["A"] = target.get_plane(ALPHA_MATTE_CHANNEL)
            if index in edge_indices:
                _blend_edges(planes, source, premultiplied_result.parts[index], bilinear)
        channels = {name: planes[name] if name in planes else target.channels[name] for name in source.channels}
        result = result.with_part(index, premultiply_part(replace(target, channels=channels)))
    return result


def _blend_edges(planes: dict[str, Pixels], source: Part, target: Part, bilinear: Resampler) -> None:
    """Blend a texture's `planes` towards `target`, which is `source` resized premultiplied, near transparent areas."""
    is_transparent = source.get_plane("A") < TRANSPARENT_ALPHA
    alpha_weight = bilinear(dilate_mask(is_transparent, _LEAK_RADIUS)).clip(0, 1)
    colour_weight = alpha_weight * (bilinear(~is_transparent) > 0)
    for name, plane in _compute_cut_out_planes(source, target, bilinear).items():
        weight = alpha_weight if name == "A" else colour_weight
        planes[name] = planes[name] + weight * (plane - planes[name])


def _compute_cut_out_planes(source: Part, target: Part, bilinear: Resampler) -> dict[str, Pixels]:
    """Return the straight colour and the alpha of `target`, which is `source` resized premultiplied."""
    coverage = bilinear(source.get_plane("A"))
    is_visible = coverage >= TRANSPARENT_ALPHA
    planes = {"A": target.get_plane("A") * is_visible}
    confidence = (planes["A"] / _MIN_RELIABLE_ALPHA).clip(0, 1)
    for name in get_colour_channels(source):
        # The alpha-weighted mean of the visible colours, or the fill where none is visible.
        baseline = bilinear(unpremultiply_plane(source, name))
        np.copyto(baseline, unpremultiply(bilinear(source.get_plane(name)), coverage), where=is_visible)
        planes[name] = confidence * unpremultiply_plane(target, name) + (1 - confidence) * baseline
    return planes
