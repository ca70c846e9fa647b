"""Reducing a plate to the single image that a format without layers can store."""

from dataclasses import replace

import numpy as np

from acutance.core.colour import conversion as colour
from acutance.core.io.formats.adapter import FileFormat
from acutance.core.io.stills import clipping
from acutance.core.plate import straight_alpha
from acutance.core.plate.layers import classify_layers, find_beauty
from acutance.core.plate.model import Part, Plate


def flatten_plate(plate: Plate, file_format: FileFormat) -> tuple[Part, list[str]]:
    """Return the beauty of `plate` in channels that `file_format` supports, and a warning for each loss."""
    layer = find_beauty(plate) or classify_layers(plate)[0]
    part = plate.parts[layer.part]
    losses: list[str] = []
    if part.has_inks:
        return part, losses
    colour_names = layer.channels[:3] if len(layer.channels) > 2 else layer.channels[:1]
    retained_count = len(colour_names) + 1 if layer.alpha else len(colour_names)
    if dropped_count := sum(len(other.channels) for other in plate.parts) - retained_count:
        losses.append(f"this format cannot hold {dropped_count} of the plate's channels; write EXR to keep them")

    keeps_alpha = bool(layer.alpha) and 4 in file_format.channel_counts
    stays_grey = len(colour_names) == 1 and (2 if keeps_alpha else 1) in file_format.channel_counts
    source_names = dict(zip("Y" if stays_grey else "RGB", colour_names * 3, strict=False))
    hidden = {
        name: part.hidden_planes[source_name]
        for name, source_name in source_names.items()
        if source_name in part.hidden_planes
    }
    source_names |= {"A": layer.alpha} if layer.alpha else {}
    part = replace(
        part,
        channels={name: part.channels[source_name] for name, source_name in source_names.items()},
        hidden_planes=hidden,
    )
    if layer.alpha and not keeps_alpha:
        was_opaque = part.get_plane("A").min() >= 1
        part, method = _remove_alpha(part, plate.colorspace)
        if not was_opaque:
            losses.append(f"this format has no alpha, so {method}; write PNG, TIFF or EXR to keep it")
    return part, losses


def is_opaque(plate: Plate) -> bool:
    """Return whether the beauty of `plate` has no alpha, or an alpha of 1 throughout."""
    layer = find_beauty(plate) or classify_layers(plate)[0]
    return not layer.alpha or bool(
        plate.parts[layer.part].get_plane(layer.alpha).min() >= 1 - clipping.ROUNDING_TOLERANCE
    )


def _remove_alpha(part: Part, space: str) -> tuple[Part, str]:
    """Return `part` made opaque, as viewers would show its source, and a description of the method."""
    names = [name for name in part.channels if name != "A"]
    if not straight_alpha.has_straight_alpha(part):
        planes = [part.get_plane(name) for name in names]
        method = "its transparent areas are laid over black"
    elif straight_alpha.is_cut_out(part) or straight_alpha.has_alpha_edges(part):
        white = colour.convert_pixels(np.ones((1, 1, 3), np.float32), colour.DISPLAY, space)[0, 0, 1]
        planes = [part.get_plane(name) + white * (1 - part.get_plane("A")) for name in names]
        method = "its transparent areas are laid over white"
    else:
        planes = [straight_alpha.unpremultiply_plane(part, name) for name in names]
        method = "the colour under it is shown in full"
    return replace(part, channels=dict(zip(names, planes, strict=True)), hidden_planes={}), method
