"""Conversion of a plate's layers to the values that the blind method takes: scene-linear or display-encoded."""

from dataclasses import dataclass
from typing import Self

from acutance.core.arrays.array_types import Pixels
from acutance.core.colour.conversion import LogTransfer, get_transfer_type
from acutance.core.plate.layers import Layer
from acutance.core.plate.model import Part, Plate


@dataclass(frozen=True, kw_only=True)
class Lineariser:
    """Decodes a log plate, because blur happens in scene-linear values, and encodes the result again.

    `is_linear` is whether the decoded planes are scene-linear. Otherwise they are display-encoded.
    """

    is_linear: bool
    log_transfer: LogTransfer | None

    @classmethod
    def from_plate(cls, plate: Plate) -> Self:
        """Return the lineariser for the colour space of `plate`."""
        transfer_type = get_transfer_type(plate.colorspace)
        log_transfer = LogTransfer.from_space(plate.colorspace) if transfer_type == "log" else None
        return cls(is_linear=transfer_type != "display", log_transfer=log_transfer)

    def decode_layer(self, part: Part, layer: Layer) -> Pixels:
        """Return the decoded (channels, h, w) planes of `layer` in `part`: colour, then any alpha."""
        return self.decode_planes(part.pixels(layer.all_channels).transpose(2, 0, 1), layer)

    def decode_planes(self, planes: Pixels, layer: Layer) -> Pixels:
        """Decode the (channels, h, w) `planes` of `layer` in place, and return them."""
        if self.log_transfer and layer.treatment == "colour":
            for plane in planes[: len(layer.channels)]:
                plane[:] = self.log_transfer.to_linear(plane)
        return planes

    def encode_planes(self, planes: Pixels, layer: Layer) -> Pixels:
        """Encode the (channels, h, w) `planes` of `layer` in place, and return them."""
        if self.log_transfer and layer.treatment == "colour":
            for plane in planes[: len(layer.channels)]:
                plane[:] = self.log_transfer.to_encoded(plane)
        return planes
