"""Handlers of the actions that follow an edit on a panel: button presses, and updates of the status."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from acutance.core.errors import AcutanceError
from acutance.nodes.framework.digests import compute_digest
from acutance.nodes.framework.evaluator import Evaluator
from acutance.plugins.openfx.controls import (
    ANALYSE,
    ANALYSED_INPUT,
    ANALYSIS,
    MEASURE,
    PRESSED_VALUES,
    STATUS,
    STATUS_HINT,
    get_drawn_over_name,
)
from acutance.plugins.openfx.frame_findings import collect_findings
from acutance.plugins.openfx.instance import STATUS_DEFAULT, STATUS_OK, EffectInstance
from acutance.plugins.openfx.layout import update_layout
from acutance.plugins.openfx.panel import SOURCE
from acutance.plugins.openfx.status import format_label_text, wrap_status

# The number of progress reports after which the progress bar is half full.
_HALF_PROGRESS_REPORT_COUNT = 12
# The start of a logged finding, which names the plate and the frame.
_FINDING_SUBJECT = re.compile(rf"^{SOURCE}(, frame -?\d+)?[:,] ")


def handle_change(instance: EffectInstance) -> int:
    """Handle a change to a control or to a clip's connection."""
    name = instance.host.in_arguments.get_value("OfxPropName", "s") or ""
    reason = instance.host.in_arguments.get_value("OfxPropChangeReason", "s")
    control = next((control for control in instance.panel.controls if control.name == name), None)
    if instance.effect_id in instance.worker_state.busy_effect_ids:
        return STATUS_DEFAULT
    if reason == "OfxChangeTime":
        if instance.panel.has_timed_status(instance.values):
            _show_analysis(instance)
        return STATUS_OK
    if reason == "OfxChangePluginEdited":
        # Hosts also send this while they load a project, whose values must not be overwritten.
        if name == PRESSED_VALUES and instance.effect_id in instance.worker_state.undoable_effect_ids:
            _restore_pressed_values(instance)
        return STATUS_DEFAULT
    if control and control.parameter_type == "PushButton":
        return _handle_button(instance, name)
    # Nuke does not render while a message is set. If the error persists, the next render reports it again.
    instance.host.clear_message()
    if instance.host.is_headless:
        return STATUS_OK
    if name in instance.connected_clips:
        _detect_drawn_over(instance, name)
    # A slider sends many changes, and none of them changes the input.
    if not (control and control.parameter_type == "Double"):
        _check_analysed_input(instance)
        _show_analysis(instance)
    update_layout(instance)
    return STATUS_OK


def handle_panel_opening(instance: EffectInstance) -> int:
    """Update the panel's layout. OpenFX forbids setting a value in this action."""
    if not instance.host.is_headless:
        _check_analysed_input(instance)
        update_layout(instance)
    return STATUS_OK


def _restore_pressed_values(instance: EffectInstance) -> None:
    """Apply the record of a button's changes that Natron has just undone or redone."""
    try:
        changes = dict(json.loads(instance.values[PRESSED_VALUES] or "{}"))
    except (ValueError, TypeError) as error:
        raise AcutanceError(f"{PRESSED_VALUES} is set by the node's buttons, and its text is corrupt") from error
    instance.values.apply_changes({name: value for name, value in changes.items() if name != PRESSED_VALUES})
    _check_analysed_input(instance)
    _show_analysis(instance)
    update_layout(instance)


def _check_analysed_input(instance: EffectInstance) -> None:
    """Record in the worker's state whether the input differs from the one that was analysed."""
    stored_digest = instance.values.get(ANALYSED_INPUT)
    if stored_digest and _can_fetch(instance) and stored_digest != _compute_input_digest(instance):
        instance.worker_state.stale_effect_ids.add(instance.effect_id)
    else:
        instance.worker_state.stale_effect_ids.discard(instance.effect_id)


def _show_analysis(instance: EffectInstance) -> None:
    """Show the analysis of the current frame in the status, if the node has one."""
    if instance.panel.has_analysis:
        lines = instance.panel.describe_analysis(instance.values, instance.connected_clips, instance.frame)
        if instance.effect_id in instance.worker_state.stale_effect_ids:
            lines.insert(0, "The input has changed since it was analysed.")
        _set_status(instance, lines)


def _set_status(instance: EffectInstance, lines: Sequence[str]) -> None:
    """Show `lines` in the status, which is a label in Natron and otherwise a text box that scrolls."""
    full_text = "\n".join(wrap_status(lines))
    instance.values.apply_changes({STATUS: format_label_text(lines) if instance.host.traits.is_natron else full_text})
    instance.host.get_parameter_properties(STATUS).set_values("OfxParamPropHint", f"{STATUS_HINT}\n{full_text}")


def _detect_drawn_over(instance: EffectInstance, clip: str) -> None:
    """Align a newly connected mask `clip` with the result if its frame range is unbounded, like an inputless Roto's."""
    if instance.host.traits.reports_true_connections and instance.get_frame_range(clip) is None:
        instance.values.apply_changes({get_drawn_over_name(clip): "result"})


def _handle_button(instance: EffectInstance, button: str) -> int:
    instance.panel.check_connections(instance.connected_clips)
    can_fetch = _can_fetch(instance)
    instance.log_event(f"button {button}, with {'valid' if can_fetch else 'unverified'} images")
    if button in (ANALYSE, MEASURE) and not can_fetch:
        raise AcutanceError(
            "this host's image differs from every recent render's; view this frame at full resolution and try again. "
            "If that fails, run `acutance estimate`, and load its shot file in Upscale"
        )
    instance.host.clear_message()
    with _mark_busy(instance):
        if button == MEASURE:
            _measure_frame(instance)
        else:
            _run_analysis_button(instance, button, can_fetch=can_fetch)
    return STATUS_OK


def _create_evaluator(instance: EffectInstance) -> Evaluator:
    """Return an evaluator that shows its progress in the host, and that the user can cancel."""
    report_counter = itertools.count(1)

    def show_progress(_progress_fraction: float) -> None:
        # The total work of an analysis is unknown here, so the bar approaches its end asymptotically.
        report_count = next(report_counter)
        instance.host.show_progress("Analysing", report_count / (report_count + _HALF_PROGRESS_REPORT_COUNT))

    return Evaluator(cancelled=instance.host.disconnected, progress_callback=show_progress)


def _measure_frame(instance: EffectInstance) -> None:
    """Show in the status what the node measures on the current frame."""
    instance.remove_phantom_clips(instance.time)
    span = instance.get_nearby_frames()
    evaluator = _create_evaluator(instance)
    with instance.start_evaluation(evaluator):
        clips = {name: instance.create_clip(name, span) for name in instance.connected_clips}
        node = instance.panel.create_measuring_node(instance.values, clips)
        findings = [_FINDING_SUBJECT.sub("", text) for text in collect_findings(evaluator, node, instance.frame)]
    _set_status(instance, [f"Frame {instance.frame}:", *(findings or ["these settings need no measurement"])])


def _run_analysis_button(instance: EffectInstance, button: str, *, can_fetch: bool) -> None:
    """Execute `button`, which may store an analysis. The clips are readable only if `can_fetch`."""
    panel = instance.panel
    frames = instance.get_accessible_frames(panel.analysed_clip)
    with instance.start_evaluation(_create_evaluator(instance)):
        if can_fetch:
            _remove_phantom_clips(instance)
        # Paint is not fetched: once a scripted Roto has been rendered, Natron ignores shapes that are added to it.
        required_names = [name for name, field in panel.inputs.items() if field.info.is_required()]
        names = dict.fromkeys([*required_names, *panel.get_analysed_clips(instance.values, instance.connected_clips)])
        clips = {
            name: instance.create_clip(name, frames)
            for name in names
            if not (can_fetch and name in panel.mask_clips) or _has_images(instance, name, frames)
        }
        changes = panel.handle_button(button, instance.values, clips, can_fetch=can_fetch)
    if ANALYSIS in changes:
        changes[ANALYSED_INPUT] = _compute_input_digest(instance) if can_fetch else ""
        _apply_as_one_step(instance, changes, button)
        instance.worker_state.stale_effect_ids.discard(instance.effect_id)
        _show_analysis(instance)
        update_layout(instance)
    if warning := panel.get_warning(instance.values, clips):
        instance.host.show_warning(warning)


@contextmanager
def _mark_busy(instance: EffectInstance) -> Iterator[None]:
    busy_effect_ids = instance.worker_state.busy_effect_ids
    busy_effect_ids.add(instance.effect_id)
    try:
        yield
    finally:
        busy_effect_ids.discard(instance.effect_id)


def _apply_as_one_step(instance: EffectInstance, changes: Mapping[str, Any], label: str) -> None:
    """Apply `changes` as one undo step, named `label`.

    Natron ends an edit after its first value. So there that value is a record of all the others, which `handle_change`
    restores.
    """
    values = instance.values
    previous_values = {}
    for name in changes:
        # A corrupt value is not worth restoring, and must not prevent its replacement.
        with suppress(AcutanceError):
            previous_values[name] = values[name]
    if previous_values == changes:
        return
    needs_record = instance.host.traits.is_natron
    if needs_record:
        instance.worker_state.undoable_effect_ids.add(instance.effect_id)
        values.apply_changes({PRESSED_VALUES: json.dumps(previous_values)})
    with instance.host.group_edits(label):
        if needs_record:
            values.apply_changes({PRESSED_VALUES: json.dumps(changes)})
        values.apply_changes(changes)


def _can_fetch(instance: EffectInstance) -> bool:
    """Return whether the host returns valid images outside a render. If in doubt, compare one with a render's."""
    if not instance.host.traits.has_unreliable_fetch:
        return True
    source_hash = instance.hash_source_image()
    return bool(source_hash) and source_hash in list(instance.worker_state.rendered_hashes)


def _list_sample_times(instance: EffectInstance, frames: range) -> list[float]:
    return [float(time) for time in (instance.time, frames[0], frames[len(frames) // 2], frames[-1])]


def _remove_phantom_clips(instance: EffectInstance) -> None:
    instance.remove_phantom_clips(*_list_sample_times(instance, instance.get_accessible_frames(SOURCE)))


def _has_images(instance: EffectInstance, clip: str, frames: range) -> bool:
    """Return whether `clip` has images in `frames`. In Natron, a mask whose selected channel is absent has none."""
    return any(instance.host.has_image(clip, time) for time in _list_sample_times(instance, frames))


def _compute_input_digest(instance: EffectInstance) -> str:
    """Return a digest of the analysis inputs: the clips, their frame range, and the pixels of the middle frame."""
    _remove_phantom_clips(instance)
    names = instance.panel.get_analysed_clips(instance.values, instance.connected_clips)
    frames = instance.get_frame_range(names[0]) if names else None
    time = float(frames[len(frames) // 2] if frames else 1)
    hashes = [
        instance.host.compute_stored_hash(name, time, instance.get_region_of_interest(name, time)) for name in names
    ]
    return compute_digest([names, frames, hashes, instance.get_colorspace(SOURCE)])
