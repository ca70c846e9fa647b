"""The Screen node."""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from acutance.core.clipart.colours import unpremultiply_rgba
from acutance.core.colour import conversion
from acutance.core.halftone import screen
from acutance.core.plate.layers import picture_layer
from acutance.core.plate.model import INKS, Plate
from acutance.nodes.artwork.srgb_conversion import convert_to_layer_planes, extract_srgb
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.fields import NotInHosts, Unit
from acutance.nodes.framework.placeholders import add_placeholder_channels


class Screen(ImageNode):
    """Turns an image into halftone dots."""

    source: ImageNode
    """An RGB, grey or CMYK image. Grey takes black ink alone."""
    period: Annotated[float, Unit("pixels")] = Field(8.0, ge=2, le=128)
    """The distance from one dot to the next. Raise it for the coarse look of newsprint and comics."""
    shape: screen.DotShape = "euclidean"
    """The shape of the dots, which shows most in the middle tones. Change it to match a reference print."""
    cyan: Annotated[float, Unit("degrees")] = Field(screen.STANDARD_ANGLES[0], ge=-180, le=180)
    """The cyan screen's angle, clockwise. The usual angles give fine rosettes; closer ones give moiré."""
    magenta: Annotated[float, Unit("degrees")] = Field(screen.STANDARD_ANGLES[1], ge=-180, le=180)
    """The magenta screen's angle, clockwise. Keep it 30 degrees from cyan and black to avoid moiré."""
    yellow: Annotated[float, Unit("degrees")] = Field(screen.STANDARD_ANGLES[2], ge=-180, le=180)
    """The yellow screen's angle, clockwise. It is the faintest ink, so its moiré shows least."""
    black: Annotated[float, Unit("degrees")] = Field(screen.STANDARD_ANGLES[3], ge=-180, le=180)
    """The black screen's angle, clockwise. Its rows of dots are least noticeable at 45."""
    separations: Annotated[bool, NotInHosts] = False
    """Give the four binary plates as CMYK, for a TIFF, in place of their look in RGB."""

    def describe(self, frame: int) -> Plate:
        plate = self.source.description(frame)
        layer = picture_layer(plate)
        if not self.separations or layer.channels == INKS:
            return plate
        plates = add_placeholder_channels(replace(plate.parts[layer.part], channels={}), INKS)
        return Plate((plates,), conversion.DISPLAY, plate.name, plate.file_type)

    def render(self, frame: int) -> Plate:
        plate = self.source.plate(frame)
        layer = picture_layer(plate)
        part = plate.parts[layer.part]
        screens = [
            screen.HalftoneScreen(self.period * self.proxy_scale, angle, shape=self.shape)
            for angle in (self.cyan, self.magenta, self.yellow, self.black)
        ]
        if layer.channels == INKS:
            inks = screen.apply_screens(
                part.pixels(INKS).transpose(2, 0, 1), screens, top=part.data_window.y, left=part.data_window.x
            )
            return plate.with_part(layer.part, part.with_pixels(INKS, inks.transpose(1, 2, 0)))

        srgb = extract_srgb(plate, part, layer)
        alpha = srgb[..., 3]
        rgb = unpremultiply_rgba(srgb)[..., :3].transpose(2, 0, 1)
        tone = screen.separate_inks(rgb, 2 if len(layer.channels) > 1 else 1)
        inks = screen.apply_screens(
            tone * alpha if self.separations else tone, screens, top=part.data_window.y, left=part.data_window.x
        )
        if self.separations:
            plates = replace(conversion.convert_plate(plate, conversion.DISPLAY).parts[layer.part], channels={})
            return Plate(
                (plates.with_pixels(INKS, inks.transpose(1, 2, 0)),), conversion.DISPLAY, plate.name, plate.file_type
            )
        printed = np.dstack([*((1 - inks[:3]) * (1 - inks[3]) * alpha), alpha])
        return plate.with_part(
            layer.part,
            part.with_pixels(layer.all_channels, convert_to_layer_planes(plate, layer, printed).transpose(1, 2, 0)),
        )
