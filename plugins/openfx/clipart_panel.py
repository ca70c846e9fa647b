"""ClipArt's panel. Stored host projects have its scale as a menu."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

from acutance.plugins.openfx.controls import Control, ControlValues
from acutance.plugins.openfx.panel import Panel

_CUSTOM_CHOICE = "custom"
_CUSTOM_SCALE = "customScale"
_SCALE_CHOICES = (2, 4, 8, _CUSTOM_CHOICE)


class ClipArtPanel(Panel):
    """A panel whose scale is a menu of 2, 4, 8 and `custom`, with a slider for the last."""

    def get_parameter(self, values: ControlValues, name: str) -> Any:
        return values.get(_CUSTOM_SCALE) if name == "scale" and values[name] == _CUSTOM_CHOICE else values[name]

    def get_applicability(self, values: ControlValues, connected_clips: Collection[str]) -> dict[str, bool]:
        return super().get_applicability(values, connected_clips) | {_CUSTOM_SCALE: values["scale"] == _CUSTOM_CHOICE}

    def needs_analysis_for_export(self, frame_count: int) -> bool:
        return frame_count > 1

    def _create_controls(self) -> list[Control]:
        controls = super()._create_controls()
        index, slider = next((index, control) for index, control in enumerate(controls) if control.name == "scale")
        controls[index : index + 1] = [
            replace(slider, parameter_type="Choice", limits=None, choices=_SCALE_CHOICES),
            replace(slider, name=_CUSTOM_SCALE, label="Custom scale", hint="The scale, while the menu says custom."),
        ]
        return controls
