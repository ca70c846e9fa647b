"""The MoireMeter node."""

import logging
from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np

from acutance.core.colour import conversion
from acutance.core.compiled.resample import resample
from acutance.core.plate.layers import picture_layer
from acutance.core.plate.model import Plate
from acutance.nodes.artwork.srgb_conversion import convert_from_srgb, extract_srgb
from acutance.nodes.declaration import ImageNode, RunsNetworks

log = logging.getLogger(__name__)

_SCORE_ATTRIBUTE = "moireScore"
# The opacity of the red overlay at a probability of 1, which leaves the print visible.
_OVERLAY_OPACITY = 0.6


class MoireMeter(RunsNetworks, ImageNode):
    """Tints an image of print red where it shows strong moiré.

    The fraction of the image that does is its score, which goes into the `moireScore` metadata.
    """

    models: ClassVar[tuple[str, ...]] = ("moire",)

    source: ImageNode
    """A scan, at its own size or upscaled."""
    show: Literal["overlay", "heat"] = "overlay"
    """`overlay` tints the image, to find the trouble by eye. `heat` gives the probability of strong moiré, as grey
    from 0 to 1, to use as a matte."""

    def describe(self, frame: int) -> Plate:
        plate = conversion.convert_inks_to_rgb(self.source.description(frame))
        layer = picture_layer(plate)
        return plate.with_part(layer.part, plate.parts[layer.part].to_rgb(layer.channels))

    def render(self, frame: int) -> Plate:
        from acutance.core.halftone.moire import PATCH_SIZE, MoireClassifier, compute_moire_map

        plate = conversion.convert_inks_to_rgb(self.source.plate(frame))
        layer = picture_layer(plate)
        part = plate.parts[layer.part]
        srgb = extract_srgb(plate, part, layer)
        probabilities = compute_moire_map(self.network(MoireClassifier), srgb[..., :3].transpose(2, 0, 1))
        spans = zip(srgb.shape[:2], probabilities.shape, strict=True)
        rows, columns = (
            (np.arange(size) - PATCH_SIZE / 2) * (count - 1) / max(size - PATCH_SIZE, 1) for size, count in spans
        )
        heat_map = resample(probabilities, rows, columns, "triangle")[..., None]
        result = heat_map.repeat(3, 2)
        if self.show == "overlay":
            srgb[..., :3] += (
                _OVERLAY_OPACITY * heat_map * (srgb[..., 3:] * np.array([1, 0, 0], np.float32) - srgb[..., :3])
            )
            result = convert_from_srgb(plate, srgb)[..., :3]

        header = part.header.copy()
        score = float((probabilities > 0.5).mean())
        header.attribute(_SCORE_ATTRIBUTE, score)
        log.info("%s: moiré score %.2f", plate.name, score)
        names = layer.channels if len(layer.channels) == 3 else ("R", "G", "B")
        return plate.with_part(
            layer.part, replace(part.to_rgb(layer.channels), header=header).with_pixels(names, result)
        )
