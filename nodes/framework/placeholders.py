"""Plates whose planes are placeholders that take no memory, with which nodes describe a frame."""

from dataclasses import replace
from typing import TYPE_CHECKING

from acutance.core.arrays.array_types import make_placeholder
from acutance.core.arrays.window import Window
from acutance.core.plate.layers import classify_layers
from acutance.core.plate.model import Part, Plate
from acutance.core.plate.plane_store import Plane

# Resizing needs numba, which a graph that only copies files should not wait for.
if TYPE_CHECKING:
    from acutance.core.resize.plate_resizer import Resize


def make_placeholder_part(part: Part, data: Window) -> Part:
    """Return `part` with the data window `data`, and a placeholder for each channel."""
    shape = data.height, data.width
    channels: dict[str, Plane] = {name: make_placeholder(shape, plane.dtype) for name, plane in part.channels.items()}
    return replace(part, channels=channels, data_window=data, hidden_planes={})


def make_placeholder_plate(plate: Plate) -> Plate:
    """Return `plate` with a placeholder for each channel."""
    return replace(plate, parts=tuple(make_placeholder_part(part, part.data_window) for part in plate.parts))


def add_placeholder_channels(part: Part, names: tuple[str, ...]) -> Part:
    """Return `part` with the channels in `names` added or replaced as placeholders."""
    return part.with_pixels(names, make_placeholder((part.data_window.height, part.data_window.width, len(names))))


def describe_resized_plate(plate: Plate, resize: Resize) -> Plate:
    """Describe `plate` after `resize`. Raise `AcutanceError` for an unknown layer or too large a size."""
    resize.check_target_size(plate)
    classify_layers(plate, resize.treatments)
    parts = [
        replace(
            make_placeholder_part(part, resize.placement.map_window(part.data_window)),
            display_window=resize.get_target_display(plate, part),
            header=resize.get_target_header(part),
        )
        for part in plate.parts
    ]
    return replace(plate, parts=tuple(parts))
