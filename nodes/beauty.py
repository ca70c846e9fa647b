"""The Beauty node."""

from dataclasses import replace
from typing import ClassVar

from acutance.core.plate.layers import classify_layers, picture_layer, select_beauties
from acutance.core.plate.model import Plate
from acutance.nodes.declaration import ImageNode


class Beauty(ImageNode):
    """Keeps each view's main image, and removes every other layer."""

    in_hosts: ClassVar[bool] = False

    source: ImageNode
    """The image with layers."""
    alpha: bool = True
    """Keep alpha. Without it the image is as if composited over black."""

    def describe(self, frame: int) -> Plate:
        return self._select_channels(self.source.description(frame))

    def render(self, frame: int) -> Plate:
        return self._select_channels(self.source.plate(frame))

    def _select_channels(self, plate: Plate) -> Plate:
        layers = list(select_beauties(classify_layers(plate)).values()) or [picture_layer(plate)]
        kept = {
            (layer.part, name) for layer in layers for name in (layer.all_channels if self.alpha else layer.channels)
        }
        parts = (
            replace(
                part,
                channels={name: plane for name, plane in part.channels.items() if (index, name) in kept},
                hidden_planes={
                    name: plane for name, plane in part.hidden_planes.items() if self.alpha and (index, name) in kept
                },
            )
            for index, part in enumerate(plate.parts)
        )
        return replace(plate, parts=tuple(part for part in parts if part.channels))
