"""Upkeep of the settings of Acutance nodes that OpenFX cannot reach. This module runs in Natron's Python.

Natron has no callback for a new stroke or for a mask's switch, and its other callbacks are saved in projects, so the
interface polls the nodes.
"""

from typing import Any

import NatronEngine

PAINTED_UPSCALE = "org.acutance.PaintedUpscale"
ROTO = "fr.inria.built-in.Roto"
_ROTO_IDENTIFIERS = (ROTO, "fr.inria.built-in.RotoPaint")
# The choice indices of a stroke's Life Time.
ALL_FRAMES = 0
_SINGLE_FRAME = 1
_POLL_INTERVAL_MILLISECONDS = 500

# The state of each node's mask switches at the last poll, by the node's path.
_switch_states: dict[str, str] = {}


def remove_clipping(roto: Any) -> None:
    """Stop `roto` from clipping its shapes to the project's format, as it does by default from Natron 2.6.

    That format is usually the plate's, so three quarters of an upscaled result would be out of reach.
    """
    if (clip_type := roto.getParam("clipType")) and clip_type.getOption(clip_type.getValue()) == "format":
        clip_type.set("none")


def update_nodes(parent: Any, path: str = "") -> None:
    """Update each Acutance node under `parent`, which is an app, or the group at `path`."""
    for node in parent.getChildren():
        identifier = node.getPluginID()
        if identifier == "fr.inria.built-in.Group":
            update_nodes(node, f"{path}.{node.getScriptName()}")
        elif identifier == PAINTED_UPSCALE:
            _update_painted_upscale(node)
        elif identifier.startswith("org.acutance."):
            _update_masks(node, f"{path}.{node.getScriptName()}")


def _update_painted_upscale(group: Any) -> None:
    """Set the new strokes in `group` to last for all frames, and enable its Wipe only while View shows the wipe.

    A stroke is new while its default is Natron's single frame, so a Life Time that the user sets later is preserved.
    """
    if (roto := group.getNode("Paint")) and roto.getPluginID() == ROTO:
        for stroke in roto.getRotoContext().getBaseLayer().getChildren():
            if (life_time := stroke.getParam("lifeTime")) and life_time.getDefaultValue() == _SINGLE_FRAME:
                life_time.setDefaultValue(ALL_FRAMES)
                life_time.setValue(ALL_FRAMES)
    if (wipe := group.getParam("wipe")) and (view := group.getParam("view")):
        is_wipe_shown = view.getOption(view.getValue()) == "wipe"
        if wipe.getIsEnabled() != is_wipe_shown:
            wipe.setEnabled(is_wipe_shown)


def _update_masks(node: Any, path: str) -> None:
    """Show the switch and channel that Natron adds for each mask of `node` at `path`, only while it is connected."""
    switch_state = ""
    for index in range(node.getMaxInputCount()):
        clip = node.getInputLabel(index)
        if not (switch := node.getParam(f"enableMask_{clip}")):
            continue
        source = node.getInput(index)
        for parameter in switch, node.getParam(f"maskChannel_{clip}"):
            if parameter.getIsVisible() != bool(source):
                parameter.setVisible(bool(source))
        switch_state += str(int(switch.getValue()))
        drawn_over = node.getParam(f"{clip.lower()}DrawnOver")
        is_lone_roto = source and source.getPluginID() in _ROTO_IDENTIFIERS and not source.getInput(0)
        if is_lone_roto and drawn_over and drawn_over.getOption(drawn_over.getValue()) == "result":
            remove_clipping(source)
    # Natron does not tell a plugin about these switches. A change to any of its own controls updates its panel.
    if _switch_states.setdefault(path, switch_state) != switch_state and (trigger := node.getParam("refreshTrigger")):
        trigger.setValue(switch_state)
    _switch_states[path] = switch_state


def poll_nodes() -> None:
    """Update the active project's nodes, now and at every interval, except while a mouse button is down."""
    from qtpy.QtCore import QTimer
    from qtpy.QtWidgets import QApplication

    QTimer.singleShot(_POLL_INTERVAL_MILLISECONDS, poll_nodes)
    if not QApplication.mouseButtons() and (app := NatronEngine.natron.getActiveInstance()):
        update_nodes(app)
