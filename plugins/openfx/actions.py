"""The OpenFX actions that the worker handles."""

from collections.abc import Callable
from typing import NamedTuple

from acutance.plugins.openfx import editing, rendering, wipe_handle
from acutance.plugins.openfx.instance import STATUS_DEFAULT, STATUS_FAILED, EffectInstance


class Action(NamedTuple):
    """An action's handler, and the status to return if the worker is unavailable or the handler fails."""

    handle: Callable[[EffectInstance], int]
    fallback_status: int


# A host does not create a node whose clip preferences fail, and the error message must appear on the node.
ACTIONS = {
    "OfxImageEffectActionRender": Action(rendering.render_frame, STATUS_FAILED),
    "OfxImageEffectActionGetRegionOfDefinition": Action(rendering.report_region_of_definition, STATUS_FAILED),
    "OfxImageEffectActionGetRegionsOfInterest": Action(rendering.report_regions_of_interest, STATUS_DEFAULT),
    "OfxImageEffectActionGetFramesNeeded": Action(rendering.report_frames_needed, STATUS_DEFAULT),
    "OfxImageEffectActionGetClipPreferences": Action(rendering.report_clip_preferences, STATUS_DEFAULT),
    "uk.co.thefoundry.OfxImageEffectActionGetClipComponents": Action(rendering.report_clip_components, STATUS_DEFAULT),
    "OfxActionInstanceChanged": Action(editing.handle_change, STATUS_DEFAULT),
    "OfxActionBeginInstanceEdit": Action(editing.handle_panel_opening, STATUS_DEFAULT),
    "OfxInteractActionPenDown": Action(wipe_handle.grab_wipe, STATUS_DEFAULT),
    "OfxInteractActionPenMotion": Action(wipe_handle.drag_wipe, STATUS_DEFAULT),
}
