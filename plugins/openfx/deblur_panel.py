"""Deblur's panel."""

from collections.abc import Mapping
from typing import Any

from acutance.nodes.declaration import ImageNode
from acutance.plugins.openfx.controls import VIEW, ControlValues
from acutance.plugins.openfx.matte_panel import MattePanel, list_enabled_mattes


class DeblurPanel(MattePanel):
    """A panel in which each region is named after its clip, in lower case."""

    measures_frames = True
    wipe_labels = ("Plate", "Deblurred")
    legend_labels = ("untouched", "20 pixels")

    def get_inputs(self, values: ControlValues, clips: Mapping[str, Any]) -> dict[str, Any]:
        mattes = {clip.lower(): clips[clip] for clip in list_enabled_mattes(values, clips)}
        return super().get_inputs(values, clips) | ({"mattes": mattes} if mattes else {})

    def create_measuring_node(self, values: ControlValues, clips: Mapping[str, ImageNode]) -> ImageNode:
        # The map of kernels needs the measurements, and no restoration.
        return self.create_node({**values, VIEW: "kernels", "kernel": ""}, clips)
