"""The panels of Denoise and Regrain."""

import json
from collections.abc import Collection, Mapping

from acutance.nodes.declaration import ImageNode
from acutance.plugins.openfx.controls import ANALYSIS, ControlValues
from acutance.plugins.openfx.panel import Panel


class DenoisePanel(Panel):
    """A panel whose renders take their cuts from the analysis, so that they do not search the clip again."""

    unanalysed_text = "no grain is known, and the plate is unchanged"

    def create_render_node(self, values: ControlValues, clips: Mapping[str, ImageNode]) -> ImageNode:
        frames = clips[self.analysed_clip].frames or []
        # This raises a clear error for a corrupt analysis.
        self.node_class.summarise(values[ANALYSIS])
        first_frames = [json.loads(line)["first_frame"] for line in values[ANALYSIS].splitlines()]
        cuts = ",".join(str(frame) for frame in first_frames[1:] if frame in frames[1:])
        return self.create_node({**values, "cuts": cuts or "none"}, clips)


class RegrainPanel(DenoisePanel):
    """A panel that analyses the original plate."""

    unanalysed_text = "grain is not adapted to new brightness, and none is synthesised"

    def __init__(self, node_class: type[ImageNode]) -> None:
        super().__init__(node_class)
        self.analysed_clip = "Original"

    def varies_with_time(self, connected_clips: Collection[str]) -> bool:
        return "Matte" in connected_clips
