"""Conversion of the node reports from scripts/acutance_export.py to a graph file that gives the same pixels."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import Any

import yaml

from acutance.core.colour.conversion import DISPLAY, LINEAR, LOG, find_canonical_name
from acutance.core.errors import AcutanceError, translate_system_errors
from acutance.core.io.sequence import SequencePattern
from acutance.core.system.path_status import exists, is_file
from acutance.nodes.framework.fields import Resizes
from acutance.nodes.jobs.graph import GRAPH_FORMAT_VERSION
from acutance.nodes.jobs.keyframes import can_animate
from acutance.plugins.natron.curves import reduce_to_keyframes
from acutance.plugins.natron.export_files import ExportFiles
from acutance.plugins.natron.project_paths import resolve_project_path
from acutance.plugins.openfx.controls import COLOURSPACE, FRAMING, get_drawn_over_name
from acutance.plugins.openfx.panel import SOURCE, Panel
from acutance.plugins.openfx.panel_registry import get_panels

READ = "fr.inria.built-in.Read"
WRITE = "fr.inria.built-in.Write"
# A Natron node's plugin, format, values, selected options and inputs, and `curves`: for each control that varies,
# its first sampled frame and its value on every frame from there.
NodeReport = dict[str, Any]

# Acutance's name for each colour space of Natron's bundled configs, which is given in lower case.
_SPACES = {"linear": LINEAR, "scene_linear": LINEAR, "srgb": DISPLAY, "cineon": LOG}
_DEPTHS = {"8i": "uint8", "10i": "uint10", "12i": "uint12", "16i": "uint16", "16f": "half", "32f": "float"}
# Natron's `auto` depth, by file extension. Other formats have only one depth in common use.
_AUTO_DEPTHS = {".exr": "half", ".png": "uint8", ".tif": "uint16", ".tiff": "uint16", ".dpx": "uint16"}
_MATTE_PATTERN = "matte.####.exr"
_INPUT_FILE_CONTROLS = ("filename", "shotFile", "kernel", "palette", "cuts")
# The prefix of a mask's selected channel that names the colour plane.
_COLOUR_PLANE_PREFIX = re.compile(r"^(Color\w*|RGBA?|Alpha|uk\.co\.thefoundry\.\w+)\.")


class GraphExport:
    """A graph, its sidecar files, and the mattes that Natron must render for it. The constructor writes nothing.

    `reports` holds the nodes by name, `project_paths` the values of Natron's path variables, and `timeline` the
    project's first and last frames.
    """

    def __init__(
        self, reports: dict[str, NodeReport], path: Path, project_paths: dict[str, str], timeline: list[int]
    ) -> None:
        self._reports = reports
        self._project_paths = project_paths
        self.files = ExportFiles(path, self._list_input_paths())
        self._timeline = timeline
        self._nodes: dict[str, Any] = {}
        self.mattes: list[dict[str, Any]] = []
        write_names = [name for name, node in reports.items() if node["plugin"] == WRITE]
        if not write_names:
            raise AcutanceError("select Acutance nodes, at least one of which feeds a Write")
        ranges = [self._get_frame_range(name) for name in write_names]
        self._first_frame = min(frames[0] for frames in ranges)
        self._last_frame = max(frames[-1] for frames in ranges)
        for name in write_names:
            self._add_write(name)

    def write_files(self) -> None:
        """Check that every matte was rendered, then write the sidecar files and the graph."""
        for matte in self.mattes:
            pattern = SequencePattern.parse(Path(matte["file"]))
            # Natron reports a failed frame only in its log.
            if missing_frames := [
                frame
                for frame in range(self._first_frame, self._last_frame + 1)
                if not exists(pattern.get_frame_path(frame))
            ]:
                raise AcutanceError(f"{matte['node']}: Natron did not render frame {missing_frames[0]}")
        graph = yaml.safe_dump(
            {"version": GRAPH_FORMAT_VERSION, "nodes": self._nodes}, sort_keys=False, allow_unicode=True
        )
        self.files.write(graph)

    def _list_input_paths(self) -> list[Path]:
        """Return the files that the nodes read. A value that is not a file name gives a path that nothing uses."""
        texts = {
            value
            for node in self._reports.values()
            for key, value in node["values"].items()
            if key in _INPUT_FILE_CONTROLS and node["plugin"] != WRITE and value
        }
        return [resolve_project_path(text, self._project_paths) for text in texts]

    def _get_frame_range(self, write_name: str) -> range:
        """Return the frames that the Write node `write_name` renders."""
        source = self._reports[write_name]
        values = source["values"]
        range_mode = source["options"].get("frameRange")
        step = values.get("frameIncr", 1)
        while source["inputs"]:
            source = self._reports[source["inputs"].get(SOURCE) or next(iter(source["inputs"].values()))]
        if range_mode == "project":
            return range(self._timeline[0], self._timeline[1] + 1, step)
        limits = values if range_mode == "manual" else source["values"]
        return range(limits.get("firstFrame", 1), limits.get("lastFrame", 1) + 1, step)

    def _add_write(self, name: str) -> None:
        values = self._reports[name]["values"]
        options = self._reports[name]["options"]
        source, space = self._add_image_node(next(iter(self._reports[name]["inputs"].values())), LINEAR)
        source = self._select_layers(name, source)
        file = self._resolve_file(values["filename"])
        frames = self._get_frame_range(name)
        depth = options.get("bitDepth", "auto")
        if depth not in ("auto", *_DEPTHS):
            raise AcutanceError(f"{name}: a graph cannot write the depth {depth}")
        is_converted = values.get("ocioInputSpace") != values.get("ocioOutputSpace")
        is_still = len(frames) == 1 and not SequencePattern.parse(Path(file)).is_sequence
        step_suffix = f"x{frames.step}" if frames.step > 1 else ""
        settings = {
            "colorspace": self._resolve_colorspace(name, values["ocioOutputSpace"]) if is_converted else space,
            "depth": _DEPTHS.get(depth) or _AUTO_DEPTHS.get(Path(file).suffix.lower()),
            "compression": options.get("compression", "").replace("default", ""),
            "frame_range": None if is_still else f"{frames[0]}-{frames[-1]}{step_suffix}",
        }
        self._nodes[name] = {"type": "Write", "source": source, "file": file}
        self._nodes[name] |= {key: value for key, value in settings.items() if value}

    def _select_layers(self, write_name: str, source: str) -> str:
        """Return a node with those layers of `source` that the Write `write_name` writes."""
        options = self._reports[write_name]["options"]
        if self._reports[write_name]["values"].get("processAllPlanes"):
            return source
        plane = options.get("outputChannels", "Color")
        components = options.get("outputComponents", "RGBA")
        if not _COLOUR_PLANE_PREFIX.match(f"{plane}.") or components not in ("RGBA", "RGB"):
            raise AcutanceError(
                f"{write_name}: a graph writes the colour or all planes, not {components} of {plane}; tick All Planes"
            )
        name = f"{write_name}_beauty"
        self._nodes[name] = {"type": "Beauty", "source": source} | ({"alpha": False} if components == "RGB" else {})
        return name

    def _read_controls(self, name: str, panel: Panel) -> tuple[dict[str, Any], dict[str, dict[int, float]]]:
        """Return the control values of node `name` on the first frame, and the keyframes of those that vary."""
        node = self._reports[name]
        controls = {control.name: control for control in panel.controls if control.type_code}
        host_values = dict(node["values"])
        animatable_names = [
            field.name
            for field in panel.parameters
            if can_animate(panel.node_class, field) and not field.has_marker(Resizes)
        ]
        keyframes = {}
        for key, (first_sampled_frame, samples) in node["curves"].items():
            samples = samples[self._first_frame - first_sampled_frame : self._last_frame - first_sampled_frame + 1]
            host_values[key] = samples[0]
            if len(set(samples)) == 1 or (key in controls and not controls[key].changes_pixels):
                continue
            if key not in animatable_names:
                raise AcutanceError(f"{name}: a graph cannot animate {key}")
            keyframes[key] = reduce_to_keyframes(
                dict(enumerate(map(controls[key].from_host, samples), self._first_frame))
            )
        try:
            values = {key: control.from_host(host_values.get(key)) for key, control in controls.items()}
            panel.check_export(values, self._last_frame - self._first_frame + 1)
            panel.check_connections(node["inputs"])
        except AcutanceError as error:
            raise AcutanceError(f"{name}: {error}") from error
        return values, keyframes

    def _add_image_node(self, name: str, assumed_space: str) -> tuple[str, str]:
        """Add node `name` and everything upstream of it. Return its name and its colour space in the graph.

        Natron's pixels carry no colour space, so a Read's is `assumed_space`, the one that its consumer expects.
        """
        node = self._reports[name]
        if node["plugin"] == READ:
            return self._add_read(name, assumed_space)
        if node["plugin"] not in get_panels():
            raise AcutanceError(f"{name}: a graph has no {node['plugin']}; render it to files, and read those")
        panel = get_panels()[node["plugin"]]
        values, keyframes = self._read_controls(name, panel)
        if values.get(FRAMING, "resize") != "resize":
            raise AcutanceError(f"{name}: a graph always changes the size; set Framing to resize")
        space = LINEAR if values[COLOURSPACE] == "auto" else values[COLOURSPACE]
        clips = {}
        for clip, source in node["inputs"].items():
            if clip not in panel.mask_clips:
                clips[clip], source_space = self._add_image_node(source, space)
                if source_space != space:
                    raise AcutanceError(f"{name}: its Source colours are {space}, but {source} gives {source_space}")
            elif node["values"].get(f"enableMask_{clip}", True):
                reference_node = name if values.get(get_drawn_over_name(clip)) == "result" else node["inputs"][SOURCE]
                clips[clip] = self._add_matte(name, clip, self._reports[reference_node]["format"])

        settings = panel.get_graph_settings(values, clips) | keyframes
        for field in panel.parameters:
            if isinstance(value := settings.get(field.name), str):
                # Natron resolves only file controls. The plugin reads other names from the working directory.
                is_local_file = field.takes_path and is_file(Path(value))
                text = str(Path(value).absolute()) if is_local_file else value
                settings[field.name] = (
                    self._resolve_file(value) if field.value_type is Path else _escape_variables(text)
                )
        for key, (suffix, text) in panel.get_sidecar_files(values, clips).items():
            settings[key] = _escape_variables(str(self.files.add_text(name, suffix, text)))
        self._nodes[name] = {"type": panel.node_class.__name__, **panel.get_inputs(values, clips), **settings}
        return name, space

    def _add_read(self, name: str, assumed_space: str) -> tuple[str, str]:
        """Add the Read node `name`, and any conversion that it applies. Return as `_add_image_node` does."""
        values = self._reports[name]["values"]
        if values.get("timeOffset"):
            raise AcutanceError(f"{name}: a graph cannot offset a Read in time")
        read = {"type": "Read", "file": self._resolve_file(values["filename"])}
        input_space = values.get("ocioInputSpace")
        output_space = values.get("ocioOutputSpace")
        if input_space == output_space:
            graph_name = name if assumed_space == LINEAR else f"{name}_{assumed_space}"
            self._nodes[graph_name] = read | {"colorspace": assumed_space}
            return graph_name, assumed_space
        space = self._resolve_colorspace(name, output_space)
        self._nodes[f"{name}_file"] = read | {"colorspace": self._resolve_colorspace(name, input_space)}
        self._nodes[name] = {"type": "Colorspace", "source": f"{name}_file", "to": space}
        return name, space

    def _add_matte(self, owner: str, clip: str, size: list[int]) -> str:
        """Add the mask input `clip` of node `owner`, aligned with an image of `size`, and return its name.

        Natron must render the matte, unless it is a Read of that size.
        """
        source = self._reports[owner]["inputs"][clip]
        name = f"{owner}_{clip}"
        channel = _COLOUR_PLANE_PREFIX.sub("", self._reports[owner]["options"].get(f"maskChannel_{clip}", "A"))
        if self._reports[source]["plugin"] == READ and self._reports[source]["format"] == size:
            read_name, _ = self._add_read(source, LINEAR)
        elif "." in channel:
            raise AcutanceError(f"{owner}: {clip} is rendered as RGBA, so shuffle {channel} into its alpha")
        else:
            read_name = f"{name}_file"
            directory, temporary_directory = self.files.add_directory(name)
            matte = {
                "node": source,
                "file": str(temporary_directory / _MATTE_PATTERN),
                "size": size,
                "first": self._first_frame,
                "last": self._last_frame,
            }
            if matte not in self.mattes:
                self.mattes.append(matte)
            self._nodes[read_name] = {"type": "Read", "file": _escape_variables(f"{directory}/{_MATTE_PATTERN}")}
        self._nodes[name] = {"type": "Matte", "source": read_name, "channel": channel}
        return name

    def _resolve_colorspace(self, node: str, name: str) -> str:
        """Return Acutance's name for Natron's colour space `name`. `node` appears in the error."""
        if space := _SPACES.get(name.lower()) or find_canonical_name(name):
            return space
        raise AcutanceError(f"{node}: a graph does not know the colour space {name!r}; set $OCIO to Natron's config")

    def _resolve_file(self, name: str) -> str:
        """Return the graph's text for Natron's file `name`."""
        return _escape_variables(str(resolve_project_path(name, self._project_paths)))


def _escape_variables(text: str) -> str:
    """Return `text` with the graph's variable syntax escaped."""
    return text.replace("${", "$${")


@translate_system_errors()
def handle_request(request: dict[str, Any]) -> dict[str, Any]:
    """Execute the task of `request`, and return the `mattes` to render for the graph, and the `command` that runs it.

    The task `check` validates the nodes, `plan` also the graph's path, and `write` writes the files.
    """
    path = Path(request["path"]).absolute()
    export = GraphExport(request["nodes"], path, request["folders"], request["frames"])
    if request["task"] != "check":
        export.files.check_graph_path()
    if request["task"] == "write":
        export.write_files()
    join_arguments = subprocess.list2cmdline if sys.platform == "win32" else shlex.join
    return {"mattes": export.mattes, "command": join_arguments(["acutance", "render", str(path)])}


if __name__ == "__main__":
    try:
        json.dump(handle_request(json.load(sys.stdin)), sys.stdout)
    except AcutanceError as error:
        sys.exit(str(error))
