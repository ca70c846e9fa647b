"""Export of Acutance nodes as a graph for `acutance render`. This module runs in Natron's Python.

It only reports the nodes, and renders the requested mattes. Acutance's Python builds the graph.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import NatronEngine

_ACUTANCE_PREFIX = "org.acutance."
_BUILT_IN_PREFIX = "fr.inria.built-in."
_VALUE_TYPES = ("BooleanParam", "ChoiceParam", "DoubleParam", "FileParam", "IntParam", "OutputFileParam", "StringParam")
_SAMPLED_TYPES = ("BooleanParam", "ChoiceParam", "DoubleParam", "IntParam")
# Windows would open a console window for the subprocess. Other platforms have no such flag.
_SUBPROCESS_OPTIONS: dict[str, Any] = {
    "capture_output": True,
    "encoding": "utf-8",
    "errors": "replace",
    "creationflags": getattr(subprocess, "CREATE_NO_WINDOW", 0),
}
# The groups that contain a node, outermost first, and then the node.
NodePath = tuple[Any, ...]


class Selection:
    """The Acutance nodes among `nodes`, everything upstream of them, and the Writes that they feed."""

    def __init__(self, app: Any, nodes: list[Any]) -> None:
        self._app = app
        self._reports: dict[str, Any] = {}
        self._node_paths: dict[str, NodePath] = {}
        source_paths = filter(None, (_find_image_source((node,)) for node in nodes if not _is_disabled(node)))
        selected_names = {
            self._report_node(node_path)
            for node_path in source_paths
            if node_path[-1].getPluginID().startswith(_ACUTANCE_PREFIX)
        }
        for node in app.getChildren():
            if node.getPluginID() == _BUILT_IN_PREFIX + "Write" and not _is_disabled(node):
                source = _find_image_source((node.getInput(0),))
                if source and _format_node_name(source) in selected_names:
                    self._report_node((node,))
        self._sample_controls()

    def _sample_controls(self) -> None:
        """Report the Acutance nodes' controls on every frame that a Write may render.

        Natron does not report a control as animated if an expression or a link drives it, so all are sampled.
        """
        limits = [self._app.timelineGetLeftBound(), self._app.timelineGetRightBound()]
        for report in self._reports.values():
            if report["plugin"] in (_BUILT_IN_PREFIX + "Read", _BUILT_IN_PREFIX + "Write"):
                limits += [report["values"].get(key, 1) for key in ("firstFrame", "lastFrame")]
        frames = range(min(limits), max(limits) + 1)
        for name, report in self._reports.items():
            if not report["plugin"].startswith(_ACUTANCE_PREFIX):
                continue
            for parameter in self._node_paths[name][-1].getParams():
                if type(parameter).__name__ in _SAMPLED_TYPES:
                    samples = [parameter.getValueAtTime(frame) for frame in frames]
                    if any(sample != report["values"][parameter.getScriptName()] for sample in samples):
                        report["curves"][parameter.getScriptName()] = frames.start, samples

    def _report_node(self, node_path: NodePath) -> str:
        """Report the node at `node_path` and everything upstream of it, and return its name."""
        name = _format_node_name(node_path)
        node = node_path[-1]
        if name not in self._reports:
            parameters = [parameter for parameter in node.getParams() if type(parameter).__name__ in _VALUE_TYPES]
            inputs = range(node.getMaxInputCount())
            sources = {
                node.getInputLabel(index): _find_image_source((*node_path[:-1], node.getInput(index)))
                for index in inputs
            }
            size = node.getOutputFormat()
            self._node_paths[name] = node_path
            self._reports[name] = {
                "plugin": node.getPluginID(),
                "format": [size.width(), size.height()],
                "values": {parameter.getScriptName(): parameter.getValue() for parameter in parameters},
                "options": {
                    parameter.getScriptName(): parameter.getOption(parameter.getValue())
                    for parameter in parameters
                    if hasattr(parameter, "getOption")
                },
                "curves": {},
                "inputs": {label: self._report_node(source) for label, source in sources.items() if source},
            }
        return name

    def check(self) -> None:
        """Raise `RuntimeError` with the cause if a graph cannot represent these nodes."""
        self._run_task("check", "graph.yaml")

    def export(self, path: str) -> str:
        """Render the mattes, write the graph to `path`, and return the command that renders it."""
        mattes = self._run_task("plan", path)["mattes"]
        _remove_temporary_directories(mattes)
        try:
            for matte in mattes:
                self._render_matte(**matte)
            return str(self._run_task("write", path)["command"])
        finally:
            _remove_temporary_directories(mattes)

    def _run_task(self, task: str, path: str) -> Any:
        """Run `task`, which is check, plan or write, for the graph at `path` in Acutance's Python. Return its reply."""
        python = Path(__file__).with_name("acutance_python.txt").read_text(encoding="utf-8")
        environment = {key: value for key, value in os.environ.items() if key not in ("LD_LIBRARY_PATH", "LD_PRELOAD")}
        project_paths = dict(row[:2] for row in self._app.getProjectParam("projectPaths").getTable())
        frames = [self._app.timelineGetLeftBound(), self._app.timelineGetRightBound()]
        request = json.dumps(
            {"task": task, "nodes": self._reports, "path": path, "folders": project_paths, "frames": frames}
        )
        command = [python, "-E", "-P", "-X", "utf8", "-m", "acutance.plugins.natron.export"]
        process = subprocess.run(command, input=request, env=environment, check=False, **_SUBPROCESS_OPTIONS)
        if process.returncode:
            raise RuntimeError(process.stderr.strip())
        return json.loads(process.stdout)

    def _render_matte(self, *, node: str, file: str, size: list[int], first: int, last: int) -> None:
        """Render frames `first` to `last` of `node` to the EXR sequence `file` at `size`, through temporary nodes."""
        *groups, source = self._node_paths[node]
        # Natron writes no file for a frame on which a Roto has no shape, so the matte is merged over a constant.
        constant, merge = (
            self._app.createNode(f"net.sf.openfx.{name}Plugin", -1, *groups[-1:]) for name in ("Constant", "Merge")
        )
        writer = self._app.createWriter(file, *groups[-1:])
        try:
            constant.getParam("extent").set("size")
            constant.getParam("size").set(size[0] * source.getPixelAspectRatio(), size[1])
            merge.connectInput(0, constant)
            merge.connectInput(1, source)
            writer.connectInput(0, merge)
            for name, choice in ("formatType", "fixed"), ("outputComponents", "RGBA"), ("bitDepth", "32f"):
                writer.getParam(name).set(choice)
            writer.getParam("NatronParamFormatSize").set(*size)
            writer.getParam("NatronParamFormatPar").set(source.getPixelAspectRatio())
            writer.getParam("ocioOutputSpace").set(writer.getParam("ocioInputSpace").get())
            # In the GUI, `render` is asynchronous.
            getattr(self._app, "renderBlocking", self._app.render)(writer, first, last)
        finally:
            for temporary_node in writer, merge, constant:
                temporary_node.destroy()


def _remove_temporary_directories(mattes: list[dict[str, Any]]) -> None:
    """Remove the directories to which `mattes` are rendered. A complete export has renamed them."""
    for matte in mattes:
        shutil.rmtree(Path(matte["file"]).parent, ignore_errors=True)


def _format_node_name(node_path: NodePath) -> str:
    return "_".join(node.getScriptName() for node in node_path)


def _is_disabled(node: Any) -> bool:
    """Return whether `node` is disabled on every frame."""
    parameter = node.getParam("disableNode")
    return bool(parameter and parameter.getValue() and not (parameter.getIsAnimated() or parameter.getExpression(0)[0]))


def _find_image_source(node_path: NodePath) -> NodePath:
    """Return the producer of the image at `node_path`, skipping dots, groups and disabled nodes; empty if none."""
    *groups, node = node_path
    while node:
        plugin_id = node.getPluginID()
        children = {child.getPluginID(): child for child in node.getChildren()}
        if plugin_id in (_BUILT_IN_PREFIX + "Dot", _BUILT_IN_PREFIX + "Output") or _is_disabled(node):
            node = node.getInput(0)
        elif _BUILT_IN_PREFIX + "Output" in children:
            groups, node = [*groups, node], children[_BUILT_IN_PREFIX + "Output"]
        elif plugin_id == _BUILT_IN_PREFIX + "Input" and groups:
            group = groups.pop()
            inputs = [child.getScriptName() for child in group.getChildren() if child.getPluginID() == plugin_id]
            node = group.getInput(inputs.index(node.getScriptName()))
        else:
            return (*groups, node)
    return ()


def export_graph(app: Any, nodes: list[Any], path: str) -> str:
    """Write `nodes`, their upstream nodes and their Writes as a graph at `path`, and return the command to render it.

    Raise `RuntimeError` on failure.
    """
    return Selection(app, nodes).export(path)


def export_selected() -> None:
    import NatronGui

    app = NatronGui.natron.getGuiInstance(NatronGui.natron.getActiveInstance().getAppID())
    try:
        selection = Selection(app, app.getSelectedNodes())
        selection.check()
        if path := app.saveFilenameDialog(["yaml"]):
            command = selection.export(path)
            print(command)
            NatronGui.natron.informationDialog("Acutance", _escape_markup(f"Exported. To render it, run:\n{command}"))
    except (RuntimeError, OSError) as error:
        NatronGui.natron.errorDialog("Acutance", _escape_markup(str(error)))


def _escape_markup(text: str) -> str:
    """Return `text` for a dialog, which would interpret a node or file name as HTML."""
    return text.replace("<", "\u2039")


if not NatronEngine.natron.isBackground():
    import NatronGui

    import __main__

    # Natron looks a command up by name in its main module.
    vars(__main__)["acutance_export_selected"] = export_selected
    NatronGui.natron.addMenuCommand("Acutance/Export graph", "acutance_export_selected")
