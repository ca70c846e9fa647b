"""Deblurring the layers of one frame. It takes plain data, and refers to no node."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import Window, reframe
from acutance.core.blind.restoration.deblur import RegionDeblurrer, deblur_regions
from acutance.core.plate.layers import Layer
from acutance.core.plate.model import Part
from acutance.core.resize.view_resizer import LayerUpscaler
from acutance.nodes.upscale.lineariser import Lineariser


@dataclass(frozen=True, kw_only=True)
class FrameDeblurrer:
    """Deblurs layers. `regions`, and the `data_windows` that their weights cover, are keyed by view."""

    lineariser: Lineariser
    regions: Mapping[str, Sequence[RegionDeblurrer]]
    data_windows: Mapping[str, Window]

    def to_layer_upscaler(self) -> LayerUpscaler:
        """Return this deblurrer as `Resize.apply` takes it."""
        return LayerUpscaler(self.deblur_beauty, self.deblur_matte)

    def deblur_beauty(self, part: Part, layer: Layer) -> Pixels:
        """Return the deblurred (channels, h, w) planes of the beauty `layer` in `part`."""
        planes = self.lineariser.decode_layer(part, layer)
        deblurred = deblur_regions(planes, self.regions.get(layer.view, ()), has_alpha=layer.alpha is not None)
        is_unchanged = deblurred == planes
        deblurred = self.lineariser.encode_planes(deblurred, layer)
        # Decoding and encoding a log plate would round these.
        np.copyto(deblurred, part.pixels(layer.all_channels).transpose(2, 0, 1), where=is_unchanged)
        return deblurred

    def deblur_matte(self, layer: Layer, planes: Pixels, window: Window) -> Pixels:
        """Deblur the (1, h, w) `planes` of the matte `layer`, which cover `window`."""
        plane: Pixels = planes[0]
        for deblurrer, weight in self.regions.get(layer.view, ()):
            plane = deblurrer.deblur_matte(plane, reframe(weight, self.data_windows[layer.view], window))
        return plane[None]
