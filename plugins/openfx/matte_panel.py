"""The base of the panels that offer clips for a node's named `mattes`."""

from collections.abc import Collection

from acutance.nodes.declaration import ImageNode
from acutance.plugins.openfx.controls import Control, ControlValues
from acutance.plugins.openfx.panel import Panel

MATTE_CLIPS = tuple(f"Matte{number}" for number in range(1, 5))


class MattePanel(Panel):
    """A panel with four matte clips, each of which has a switch."""

    def __init__(self, node_class: type[ImageNode]) -> None:
        super().__init__(node_class)
        self.clip_names += MATTE_CLIPS
        self.mask_clips += MATTE_CLIPS

    def _create_clip_controls(self, clip: str) -> list[Control]:
        switches = [Control(get_switch_name(clip), "Boolean", "Use", "Use this matte.", default=True)]
        return [*(switches if clip in MATTE_CLIPS else ()), *super()._create_clip_controls(clip)]

    def get_spare_clips(self, connected_clips: Collection[str]) -> list[str]:
        used_count = max((number for number, clip in enumerate(MATTE_CLIPS, 1) if clip in connected_clips), default=0)
        return list(MATTE_CLIPS[used_count + 1 :])

    def get_redundant_switches(self, values: ControlValues) -> list[str]:
        return [name for name in map(get_switch_name, MATTE_CLIPS) if values[name]]


def get_switch_name(clip: str) -> str:
    return f"{clip.lower()}Use"


def list_enabled_mattes(values: ControlValues, clips: Collection[str]) -> list[str]:
    """Return the matte clips among `clips` whose switch is on."""
    return [clip for clip in MATTE_CLIPS if clip in clips and values[get_switch_name(clip)]]
