"""A studio's own node. Its package registers it in pyproject.toml:

[project.entry-points."acutance.nodes"]
gain = "studio_nodes:Gain"
"""

from pydantic import Field

from acutance.core.plate.layers import picture_layer
from acutance.core.plate.model import Plate
from acutance.nodes.declaration import ImageNode


class Gain(ImageNode):
    """Changes a scene-linear picture's exposure."""

    source: ImageNode
    """The picture."""
    stops: float = Field(0.0, ge=-10, le=10)
    """How much brighter to make it."""

    def render(self, frame: int) -> Plate:
        plate = self.source.plate(frame)
        layer = picture_layer(plate)
        part = plate.parts[layer.part]
        return plate.with_part(
            layer.part, part.with_pixels(layer.channels, part.pixels(layer.channels) * 2**self.stops)
        )
