"""A Natron PyPlug: Upscale with a Roto connected to its Paint input. This module runs in Natron's Python."""

from typing import Any

import acutance_export  # noqa: F401 (Natron imports only PyPlugs at start-up, and importing this adds the menu command)
import NatronEngine
from acutance_polling import ALL_FRAMES, PAINTED_UPSCALE, ROTO, poll_nodes, remove_clipping

# The controls that the group exposes. The others are on the Upscale node inside it.
_EXPOSED_CONTROLS = ("scale", "analyse", "status", "mix", "grain", "sharpness", "view", "wipe", "sourceColours")


def getPluginID() -> str:
    return str(PAINTED_UPSCALE)


def getLabel() -> str:
    return "PaintedUpscale"


def getVersion() -> int:
    return 1


def getIconPath() -> str:
    return "AcutancePaintedUpscale.png"


def getGrouping() -> str:
    return "Acutance"


def getPluginDescription() -> str:
    return "Upscale, sharpened only where you paint. View it, and paint over the result while its Paint panel is open."


def _add_node(
    app: Any, group: Any, identifier: str, name: str, *, position: tuple[int, int], open_panel: bool = False
) -> Any:
    properties = {"CreateNodeArgsPropSettingsOpened": NatronEngine.BoolNodeCreationProperty(open_panel)}
    node = app.createNode(identifier, -1, group, properties)
    node.setScriptName(name)
    node.setLabel(name)
    node.setPosition(*position)
    return node


def _add_roto(app: Any, group: Any, *, open_panel: bool) -> Any:
    """Add a Roto to `group`, which paints in alpha. It has no input, or the plate's alpha would count as paint."""
    roto = _add_node(app, group, ROTO, "Paint", position=(200, 100), open_panel=open_panel)
    remove_clipping(roto)
    group.getNode("Upscale").connectInput(1, roto)
    return roto


def _activate_brush(app: Any, group: Any) -> None:
    """Replace the Roto of `group` with one whose panel is open on the brush tool, unless it already has shapes."""
    closed_roto = group.getNode("Paint")
    if not closed_roto or closed_roto.getRotoContext().getBaseLayer().getChildren():
        return
    # Natron may release a destroyed node's name only later.
    closed_roto.setScriptName("Replaced")
    closed_roto.destroy()
    earlier_panels = _list_node_panels()
    roto = _add_roto(app, group, open_panel=True)
    # The viewer shows the options of the open tool group, so that must change before the tool does.
    roto.getParam("EditBezierToolButton").setOpened(False)
    roto.getParam("PaintBrushToolButton").setOpened(True)
    roto.getParam("PaintSolidTool").trigger()
    if life_time := roto.getParam("lifeTimeChoice"):
        life_time.setValue(ALL_FRAMES)
    # Natron puts a new panel on top, where it pushes the group's controls off the screen, and has no API to move it.
    for panel in _list_node_panels():
        if panel not in earlier_panels:
            # PySide invalidates a layout once no variable refers to its widget.
            container = panel.parentWidget()
            layout = container.layout()
            layout.insertWidget(min(1, layout.count() - 1), panel)


def _list_node_panels() -> list[Any]:
    from qtpy.QtWidgets import QApplication

    return [each for each in QApplication.allWidgets() if each.metaObject().className().endswith("NodeSettingsPanel")]


def createInstance(app: Any, group: Any) -> None:
    source = _add_node(app, group, "fr.inria.built-in.Input", "Source", position=(0, 0))
    upscale = _add_node(app, group, "org.acutance.Upscale", "Upscale", position=(0, 200))
    upscale.connectInput(0, source)
    _add_node(app, group, "fr.inria.built-in.Output", "Output", position=(0, 300)).connectInput(0, upscale)
    upscale.getParam("sharpness").setValue(1)
    group.setSubGraphEditable(True)
    # Natron 2.6 restores a project's strokes only to a node that this function has made.
    _add_roto(app, group, open_panel=False)
    # A script with no viewer draws at the plate's size.
    if not NatronEngine.natron.isBackground():
        from qtpy.QtCore import QTimer

        upscale.getParam("paintDrawnOver").set("result")
        # Natron opens no panel while a PyPlug is being created.
        QTimer.singleShot(0, lambda: _activate_brush(app, group))

    page = group.createPageParam("controls", "Controls")
    parameter_factories = {
        "ChoiceParam": group.createChoiceParam,
        "DoubleParam": group.createDoubleParam,
        "StringParam": group.createStringParam,
        "ButtonParam": group.createButtonParam,
    }
    for name in _EXPOSED_CONTROLS:
        node_parameter = upscale.getParam(name)
        group_parameter = parameter_factories[type(node_parameter).__name__](name, node_parameter.getLabel())
        group_parameter.setHelp(node_parameter.getHelp())
        if type(node_parameter).__name__ == "ChoiceParam":
            group_parameter.setOptions([(option, "") for option in node_parameter.getOptions()])
            group_parameter.setDefaultValue(node_parameter.getValue())
            group_parameter.restoreDefaultValue()
        if type(node_parameter).__name__ == "StringParam":
            group_parameter.setType(NatronEngine.StringParam.TypeEnum.eStringTypeLabel)
        if type(node_parameter).__name__ == "DoubleParam":
            group_parameter.setMinimum(node_parameter.getMinimum())
            group_parameter.setDisplayMinimum(node_parameter.getMinimum())
            group_parameter.setMaximum(node_parameter.getMaximum())
            group_parameter.setDisplayMaximum(node_parameter.getMaximum())
            group_parameter.setDefaultValue(node_parameter.getValue())
            group_parameter.restoreDefaultValue()
        page.addParam(group_parameter)
        if name == "status":
            # An alias would override the value that the plugin sets.
            group_parameter.slaveTo(node_parameter, 0, 0)
        else:
            group_parameter.setAsAlias(node_parameter)
    group.setPagesOrder(["controls", "Node", "Settings"])
    group.refreshUserParamsGUI()


if not NatronEngine.natron.isBackground():
    poll_nodes()
