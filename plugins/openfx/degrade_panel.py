"""Degrade's panel."""

from collections.abc import Collection, Mapping
from typing import Any

from acutance.plugins.openfx.controls import ANALYSIS, ControlValues
from acutance.plugins.openfx.panel import Panel

_KERNEL_CONTROLS = ("kernel", "region")


class DegradePanel(Panel):
    """A panel in which an analysed plate overrides the kernel controls, since those always have values."""

    unanalysed_text = "Kernel is applied, with no grain. To match a plate, connect it and press Analyse"

    def _is_matching(self, values: ControlValues, clips: Collection[str]) -> bool:
        return bool(values[ANALYSIS]) and self.measured_clip in clips

    def get_settings(self, values: ControlValues, clips: Mapping[str, Any]) -> dict[str, Any]:
        overridden = _KERNEL_CONTROLS if self._is_matching(values, clips) else ()
        return {name: value for name, value in super().get_settings(values, clips).items() if name not in overridden}

    def get_inputs(self, values: ControlValues, clips: Mapping[str, Any]) -> dict[str, Any]:
        used_clips = {name: clip for name, clip in clips.items() if name != self.measured_clip or values[ANALYSIS]}
        return super().get_inputs(values, used_clips)

    def get_applicability(self, values: ControlValues, connected_clips: Collection[str]) -> dict[str, bool]:
        is_matching = self._is_matching(values, connected_clips)
        kernel_controls = dict.fromkeys(_KERNEL_CONTROLS, not is_matching)
        return super().get_applicability(values, connected_clips) | kernel_controls | {"grain": is_matching}

    def describe_analysis(
        self, values: ControlValues, connected_clips: Collection[str], frame: int | None = None
    ) -> list[str]:
        effective_values = values if self._is_matching(values, connected_clips) else {ANALYSIS: ""}
        return super().describe_analysis(effective_values, connected_clips, frame)

    def needs_analysis_for_export(self, frame_count: int) -> bool:
        return False

    def handle_button(
        self, button: str, values: ControlValues, clips: Mapping[str, Any], *, can_fetch: bool
    ) -> dict[str, Any]:
        # Any non-empty analysis enables the plate input. The node does not receive that text, so it measures the plate.
        return super().handle_button(button, {**values, ANALYSIS: "pending"}, clips, can_fetch=can_fetch)
