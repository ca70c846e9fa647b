"""The properties of a panel's controls that follow its state: labels, visibility and enabling."""

from collections.abc import Collection

from acutance.plugins.openfx.controls import ANALYSE, ANALYSE_LABEL, get_clip_group_name
from acutance.plugins.openfx.instance import EffectInstance
from acutance.plugins.openfx.status import escape_markup

_STALE_ANALYSE_LABEL = f"{ANALYSE_LABEL} again: the input has changed"


def update_layout(instance: EffectInstance) -> None:
    """Update the panel's controls. No value is set, so this is allowed when the panel opens.

    Every control is described as visible and is hidden here, since Nuke cannot reveal one that was described as secret.
    """
    panel = instance.panel
    get_properties = instance.host.get_parameter_properties
    for name, is_applicable in panel.get_applicability(instance.values, instance.connected_clips).items():
        get_properties(name).set_values("OfxParamPropEnabled", int(is_applicable))
    is_natron = instance.host.traits.is_natron
    # Natron gives each mask a switch of its own.
    hidden_names = panel.get_redundant_switches(instance.values) if is_natron else []
    for clip in panel.mask_clips:
        _update_clip_group(instance, clip, hidden_names)
    if is_natron:
        # Natron overprints the labels of more than three arrows.
        spare_clips = panel.get_spare_clips(instance.connected_clips)
        for clip in panel.mask_clips:
            instance.host.get_clip_properties(clip).set_values("OfxParamPropSecret", int(clip in spare_clips))
    if panel.has_analysis:
        is_stale = instance.effect_id in instance.worker_state.stale_effect_ids
        _set_label(instance, ANALYSE, _STALE_ANALYSE_LABEL if is_stale else ANALYSE_LABEL)


def _update_clip_group(instance: EffectInstance, clip: str, hidden_names: Collection[str]) -> None:
    """Show the controls of the mask `clip` only while it is connected, except `hidden_names`. Hide an empty group."""
    group = get_clip_group_name(clip)
    child_names = [control.name for control in instance.panel.controls if control.group == group]
    if not child_names:
        return
    visible_names = [name for name in child_names if clip in instance.connected_clips and name not in hidden_names]
    # Not every host hides a group's children with it.
    for name in group, *child_names:
        is_visible = bool(visible_names) if name == group else name in visible_names
        instance.host.get_parameter_properties(name).set_values("OfxParamPropSecret", int(not is_visible))
    _set_label(instance, group, instance.panel.get_clip_label(instance.values, clip))


def _set_label(instance: EffectInstance, name: str, label: str) -> None:
    for key in "OfxPropLabel", "OfxPropShortLabel", "OfxPropLongLabel":
        instance.host.get_parameter_properties(name).set_values(key, escape_markup(label))
