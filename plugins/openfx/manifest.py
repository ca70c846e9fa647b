"""The manifest from which the shim describes every node, without starting Python. shim/shim.c specifies it."""

import math
import sys
from collections.abc import Iterator, Sequence

from acutance.nodes.declaration import ImageNode
from acutance.plugins.openfx import protocol
from acutance.plugins.openfx.actions import ACTIONS
from acutance.plugins.openfx.controls import Control
from acutance.plugins.openfx.panel import SOURCE, Panel
from acutance.plugins.openfx.panel_registry import get_panels
from acutance.plugins.openfx.protocol import MessageField, encode_message, get_type_code

# Hosts store this in their projects. The major number changes only if old projects can no longer be opened.
PLUGIN_VERSION = (1, 1)
# -E and -P isolate the worker from the host's Python environment variables and working directory.
WORKER_COMMAND = (sys.executable, "-E", "-P", "-m", "acutance.plugins.openfx.worker")
_GENERAL_CONTEXT = "OfxImageEffectContextGeneral"
_FILTER_CONTEXT = "OfxImageEffectContextFilter"
_NATRON_PROPERTY = "NatronOfxHostIsNatron"
# Resolve limits a number without a declared range to -1..1, or to zero.
_FALLBACK_LIMITS = (-(10**6), 10**6)
_WRITE_ADVICE = "\n\nIn Natron, set the Write node's format to input, or the file keeps the project's format."


def build_manifest(worker_command: Sequence[str] = WORKER_COMMAND) -> bytes:
    """Return the manifest of every exposed node. The shim starts the worker with `worker_command`."""
    messages = [encode_message("version", protocol.VERSION), encode_message("worker", *worker_command)]
    messages += [encode_message("forward", name, action.fallback_status) for name, action in ACTIONS.items()]
    for identifier, panel in get_panels().items():
        messages += [encode_message("plugin", identifier, *PLUGIN_VERSION), *_describe_node(panel)]
    return b"".join(messages)


def _set_property(name: str, *values: MessageField) -> bytes:
    return encode_message("set", get_type_code(values[0]), name, *values)


def _set_labels(label: str) -> Iterator[bytes]:
    """Set all three labels, since Resolve shows only the long one in places."""
    for name in "OfxPropLabel", "OfxPropShortLabel", "OfxPropLongLabel":
        yield _set_property(name, label)


def _restrict_to_natron(*requests: bytes) -> Iterator[bytes]:
    yield encode_message("only if", _NATRON_PROPERTY)
    yield from requests
    yield encode_message("always")


def _describe_node(panel: Panel) -> Iterator[bytes]:
    """Yield the scripts that describe the effect, clips and controls of `panel` to a host."""
    required_inputs = [field for field in panel.inputs.values() if field.info.is_required()]
    # The filter context has exactly one input.
    contexts = [_GENERAL_CONTEXT, _FILTER_CONTEXT] if len(required_inputs) == 1 else [_GENERAL_CONTEXT]
    supports_tiles = panel.node_class.render_window is not ImageNode.render_window
    needs_temporal_access = panel.has_analysis or panel.node_class.needs is not ImageNode.needs
    paragraphs = (
        " ".join(paragraph.split()) for paragraph in panel.node_class.get_help().replace("`", "").split("\n\n")
    )
    yield encode_message("script", "OfxActionDescribe", "")
    yield encode_message("select", "effect")
    yield from _set_labels(panel.node_class.__name__)
    if panel.has_wipe:
        yield encode_message("overlay")
    yield _set_property("OfxPropPluginDescription", "\n\n".join(paragraphs) + (_WRITE_ADVICE if panel.resizes else ""))
    yield _set_property("OfxImageEffectPluginPropGrouping", "Acutance")
    yield _set_property("OfxImageEffectPropSupportedContexts", *contexts)
    yield _set_property("OfxImageEffectPropSupportedPixelDepths", "OfxBitDepthFloat")
    yield _set_property("OfxImageEffectPluginRenderThreadSafety", "OfxImageEffectRenderFullySafe")
    yield _set_property("OfxImageEffectPluginPropHostFrameThreading", 0)
    yield _set_property("OfxImageEffectPropSupportsMultiResolution", 1)
    yield _set_property("OfxImageEffectPropSupportsTiles", int(supports_tiles))
    yield _set_property("OfxImageEffectPropTemporalClipAccess", int(needs_temporal_access))
    yield _set_property("uk.co.thefoundry.OfxImageEffectPropMultiPlanar", 1)
    # A plane that bypassed the node would keep the source's size.
    yield _set_property("uk.co.thefoundry.OfxImageEffectPropPassThroughComponents", 0)
    yield _set_property("OfxImageEffectPropColourManagementStyle", "OfxImageEffectColourManagementBasic")
    yield _set_property("OfxImageEffectPropColourManagementAvailableConfigs", "ofx-native-v1.5_aces-v1.3_ocio-v2.3")
    yield _set_property("NatronOfxImageEffectPropChannelSelector", "OfxImageComponentNone")
    if size_controls := [control.name for control in panel.controls if control.resizes]:
        yield _set_property("OfxImageEffectPropClipPreferencesSlaveParam", *size_controls)

    for context in contexts:
        yield encode_message("script", "OfxImageEffectActionDescribeInContext", context)
        input_clips = panel.clip_names if context == _GENERAL_CONTEXT else [SOURCE]
        for name in [*input_clips, "Output"]:
            is_mask = name in panel.mask_clips
            yield encode_message("select", "new clip", name)
            yield from _declare_components(is_mask=is_mask)
            yield _set_property("OfxImageEffectPropSupportsTiles", int(supports_tiles))
            yield _set_property("OfxImageEffectPropTemporalClipAccess", int(needs_temporal_access))
            yield _set_property("OfxImageClipPropOptional", int(is_mask or name == panel.measured_clip))
            yield _set_property("OfxImageClipPropIsMask", int(is_mask))
        if context == _GENERAL_CONTEXT:
            components = _set_property("OfxImageEffectPropSupportedComponents", "OfxImageComponentRGBA")
            yield from _apply_to_spacer_clips(
                panel, "new clip", components, _set_property("OfxImageClipPropOptional", 1)
            )
        for control in panel.controls:
            yield from _define_control(control)
        if panel.mask_clips:
            yield from _restrict_to_natron(*_define_refresh_trigger())

    # Natron hides only the clips of an instance.
    yield encode_message("script", "OfxActionCreateInstance", "")
    yield from _apply_to_spacer_clips(panel, "clip", _set_property("OfxParamPropSecret", 1))


def _declare_components(*, is_mask: bool) -> Iterator[bytes]:
    """Declare the components of the selected clip."""
    name = "OfxImageEffectPropSupportedComponents"
    yield _set_property(name, "OfxImageComponentAlpha" if is_mask else "OfxImageComponentRGBA")
    if is_mask:
        # Fusion has only RGBA. Natron offers a choice of channel only for a mask that is alpha alone.
        yield encode_message("only unless", _NATRON_PROPERTY)
        yield _set_property(name, "OfxImageComponentAlpha", "OfxImageComponentRGBA")
        yield encode_message("always")


def _apply_to_spacer_clips(panel: Panel, selection: str, *requests: bytes) -> Iterator[bytes]:
    """Select each hidden spacer clip by the method `selection`, and apply `requests` to it, only in Natron.

    Natron draws the first two masks at a node's sides, and the rest among the other inputs without allocating space
    for them. The spacers make it spread the input arrows.
    """
    for index in range(len(panel.mask_clips) - 2):
        yield from _restrict_to_natron(encode_message("select", selection, f"Unused{index + 1}"), *requests)


def _define_refresh_trigger() -> Iterator[bytes]:
    """Define a hidden control whose changes update the panel. Natron's scripts set it, and so does a change of frame.

    Natron reports a change of frame only for an input file control that is not secret, so its group hides it.
    """
    group = Control("hiddenControls", "Group", "Hidden", default=False, is_hidden=True)
    yield from _define_control(group)
    hint = "A change updates the panel."
    yield from _define_control(
        Control("refreshTrigger", "String", "Refresh", hint, group=group.name, is_file=True, changes_pixels=False)
    )
    yield _set_property("OfxParamPropStringFilePathExists", 1)
    yield _set_property("OfxParamPropPersistant", 0)


def _define_control(control: Control) -> Iterator[bytes]:
    yield encode_message("select", "new parameter", f"OfxParamType{control.parameter_type}", control.name)
    yield from _set_labels(control.label)
    yield _set_property("OfxParamPropHint", control.hint)
    yield _set_property("OfxParamPropSecret", int(control.is_hidden))
    if control.group:
        yield _set_property("OfxParamPropParent", control.group)
    if control.parameter_type == "Group":
        yield _set_property("OfxParamPropGroupOpen", int(control.default))
    if control.choices:
        yield _set_property("OfxParamPropChoiceOption", *map(str, control.choices))
    if control.is_file:
        yield _set_property("OfxParamPropStringMode", "OfxParamStringIsFilePath")
        yield _set_property("OfxParamPropStringFilePathExists", 0)
    if control.is_label:
        # Nuke never updates a label, and Resolve shows its name instead of its value.
        yield _set_property("OfxParamPropStringMode", "OfxParamStringIsMultiLine")
        yield _set_property("OfxParamPropEnabled", 0)
        yield from _restrict_to_natron(
            _set_property("OfxParamPropStringMode", "OfxParamStringIsLabel"), _set_property("OfxParamPropEnabled", 1)
        )
    if control.parameter_type != "Group":
        yield _set_property("OfxParamPropEvaluateOnChange", int(control.changes_pixels))
    if control.type_code:
        yield _set_property("OfxParamPropDefault", control.to_host(control.default))
        yield _set_property("OfxParamPropAnimates", int(control.parameter_type == "Double" and not control.resizes))
    if control.parameter_type in ("Double", "Integer"):
        yield from _declare_range(control)


def _declare_range(control: Control) -> Iterator[bytes]:
    """Declare the limits of the numeric `control`, and a step of about a hundredth of its range."""
    minimum, maximum = control.limits or _FALLBACK_LIMITS
    for bound, limit in ("Min", minimum), ("Max", maximum):
        yield _set_property(f"OfxParamProp{bound}", control.to_host(limit))
        yield _set_property(f"OfxParamPropDisplay{bound}", control.to_host(limit))
    if control.parameter_type == "Double":
        digit_count = max(2 - math.floor(math.log10(maximum - minimum or 1)), 0)
        yield _set_property("OfxParamPropIncrement", 10.0**-digit_count)
        yield _set_property("OfxParamPropDigits", digit_count + 1)
