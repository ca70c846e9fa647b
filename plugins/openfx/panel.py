"""A node's clips and controls in a host, derived from its declaration, and the conversion of their values to a node."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from acutance.core.arrays.window import Window
from acutance.core.colour.conversion import LINEAR
from acutance.core.errors import AcutanceError
from acutance.core.io.sequence import describe_frames
from acutance.core.plate.model import Part, Plate
from acutance.nodes.declaration import ImageNode, Node
from acutance.nodes.framework.fields import ListedLast, MeasuredOnly, NotInHosts, Prominent, Resizes
from acutance.nodes.framework.placeholders import make_placeholder_part
from acutance.nodes.framework.request import STILL_FRAME
from acutance.nodes.internal.array_source import ArraySource
from acutance.plugins.openfx.controls import (
    ANALYSED_FRAMES,
    ANALYSIS,
    COLOURSPACE_CONTROL,
    FRAMING,
    FRAMING_CONTROL,
    VIEW,
    WIPE,
    Control,
    ControlValues,
    create_analysis_controls,
    create_control,
    create_drawn_over_control,
    create_group,
    create_measurement_controls,
    format_label,
    get_clip_group_name,
    get_drawn_over_name,
)
from acutance.plugins.openfx.status import format_label_text

SOURCE = "Source"
# A host scales about the origin, and does not pass the format to a render. Every clip gets this display window, so
# that mattes align with the source and the scale is exact to 1/2000.
NOMINAL_DISPLAY_WINDOW = Window(0, -2000, 2000, 2000)


class Panel:
    """The clips and controls of any image node. The node's first input is the host's source clip.

    In each method, `values` holds the control values, and `clips` maps the name of each connected clip to its
    representation: a node in a host, or a node's name in an exported graph.
    """

    # The end of the status text while there is no analysis.
    unanalysed_text = "each frame is treated on its own"
    # Whether the node has no analysis, and logs what it measures on each frame.
    measures_frames = False
    # The labels on the left and right of the wipe, and at the ends of the legend of the map of kernels.
    wipe_labels = ("Source", "Result")
    legend_labels = ("sharp", "soft")

    def __init__(self, node_class: type[ImageNode]) -> None:
        self.node_class = node_class
        fields = [
            field for field in node_class.get_fields() if not field.has_marker(NotInHosts) and not field.is_mapping
        ]
        self.parameters = [field for field in fields if not field.is_input]
        inputs = [field for field in fields if field.is_input and issubclass(field.value_type, ImageNode)]
        self.inputs = {format_label(field.name) if index else SOURCE: field for index, field in enumerate(inputs)}
        self.measured_clip = next((name for name, field in self.inputs.items() if field.has_marker(MeasuredOnly)), None)
        self.analysed_clip = self.measured_clip or SOURCE
        self.clip_names = list(self.inputs)
        self.mask_clips = [
            name
            for name, field in self.inputs.items()
            if name not in (SOURCE, self.measured_clip) and not field.info.is_required()
        ]
        self.has_analysis = node_class.analyse is not Node.analyse
        self.has_wipe = any(field.name == WIPE for field in self.parameters)
        has_size_parameter = any(field.has_marker(Resizes) for field in fields)
        self.resizes = has_size_parameter or (bool(self.inputs) and self.compute_scale({}) != 1)

    def get_parameter(self, values: ControlValues, name: str) -> Any:
        """Return the value of the node parameter `name`."""
        return values[name]

    def describe_output(self, values: ControlValues, data_window: Window) -> Part:
        """Return a part with the output's windows, for a source with `data_window`.

        Only the size controls are read, so that an incomplete value elsewhere does not change the host's format.
        """
        part = Plate.from_pixels(np.zeros((1, 1, 4), np.float32), LINEAR).parts[0]
        part = replace(make_placeholder_part(part, data_window), display_window=NOMINAL_DISPLAY_WINDOW)
        source = ArraySource(plates={STILL_FRAME: Plate((part,), LINEAR, SOURCE)})
        inputs: dict[str, Any] = {field.name: source for field in self.inputs.values() if field.info.is_required()}
        size_parameters = {
            field.name: self.get_parameter(values, field.name)
            for field in self.parameters
            if field.has_marker(Resizes) and field.name in values
        }
        return self.node_class.model_construct(**inputs, **size_parameters).description(STILL_FRAME).parts[0]

    def compute_scale(self, values: ControlValues) -> float:
        """Return the ratio of the output's width to the source's."""
        return self.describe_output(values, Window(0, 0, 1, 1)).display_window.width / NOMINAL_DISPLAY_WINDOW.width

    @cached_property
    def controls(self) -> list[Control]:
        """The most used controls, starting with the size and the analysis, then the others in collapsed groups."""
        return self._create_controls()

    def _create_controls(self) -> list[Control]:
        prominent_fields = [field for field in self.parameters if field.has_marker(Prominent)]
        main_fields = prominent_fields or [field for field in self.parameters if not field.has_marker(ListedLast)]
        main_controls = [create_control(field) for field in main_fields if field.has_marker(Resizes)]
        if self.has_analysis:
            main_controls += create_analysis_controls(format_label_text(self.describe_analysis({ANALYSIS: ""}, ())))
        elif self.measures_frames:
            main_controls += create_measurement_controls(format_label_text(["Each frame is measured on its own."]))
        main_controls += [create_control(field) for field in main_fields if not field.has_marker(Resizes)]
        clip_controls = [
            control
            for clip in self.mask_clips
            for control in create_group(get_clip_group_name(clip), clip, self._create_clip_controls(clip))
        ]
        other_controls = [COLOURSPACE_CONTROL, FRAMING_CONTROL] if self.resizes else [COLOURSPACE_CONTROL]
        other_controls += [create_control(field) for field in self.parameters if field not in main_fields]
        return [
            # Natron moves a control named `mix` to the end, unless it is in a group.
            *create_group("mainControls", self.node_class.__name__, main_controls, is_open=True),
            *self._create_extra_controls(),
            *create_group("moreControls", "More", other_controls),
            # Natron puts each mask's switch and channel at the end, so these adjoin them.
            *clip_controls,
        ]

    def _create_extra_controls(self) -> list[Control]:
        """Return a subclass's controls that correspond to no node parameter."""
        return []

    def _create_clip_controls(self, clip: str) -> list[Control]:
        """Return the controls of the mask `clip`, which are shown only while it is connected."""
        return [create_drawn_over_control(clip)] if self.resizes else []

    def get_clip_label(self, values: ControlValues, clip: str) -> str:
        """Return the label of the group of the mask `clip`."""
        return clip

    def get_spare_clips(self, connected_clips: Collection[str]) -> list[str]:
        """Return the clips that need no arrow in a node graph, because an equivalent one is unconnected."""
        return []

    def get_redundant_switches(self, values: ControlValues) -> list[str]:
        """Return the switches to hide in a host that gives each mask its own. One that is off must stay visible."""
        return []

    def get_applicability(self, values: ControlValues, connected_clips: Collection[str]) -> dict[str, bool]:
        """Return whether each conditional control has an effect, by name. The others are disabled."""
        applicability = {WIPE: values[VIEW] == "wipe"} if self.has_wipe else {}
        if self.resizes:
            applicability |= dict.fromkeys(map(get_drawn_over_name, self.mask_clips), values[FRAMING] != "same size")
        return applicability

    def varies_with_time(self, connected_clips: Collection[str]) -> bool:
        """Return whether the result differs between frames even for still inputs."""
        return self.measured_clip in connected_clips

    def get_settings(self, values: ControlValues, clips: Mapping[str, Any]) -> dict[str, Any]:
        """Return the parameters that differ from their defaults. An empty string, or an optional zero, is unset."""
        settings = {}
        for field in self.parameters:
            value = self.get_parameter(values, field.name)
            if value != field.default and value != "" and (value or field.default is not None):
                # A slider that starts at zero for `automatic` also allows values below the minimum.
                settings[field.name] = max(value, field.limits[0]) if field.limits else value
        return settings

    def check_connections(self, connected_clips: Collection[str]) -> None:
        """Raise `AcutanceError` if a required input is not among `connected_clips`."""
        for name, field in self.inputs.items():
            if field.info.is_required() and name not in connected_clips:
                raise AcutanceError("connect a source" if name == SOURCE else f"connect the {name} input")

    def get_inputs(self, values: ControlValues, clips: Mapping[str, Any]) -> dict[str, Any]:
        """Return the items of `clips` by the names of the node's inputs."""
        return {field.name: clips[name] for name, field in self.inputs.items() if name in clips}

    def create_node(self, values: ControlValues, clips: Mapping[str, ImageNode]) -> ImageNode:
        return self.node_class.create(**self.get_inputs(values, clips), **self.get_settings(values, clips))

    def create_render_node(self, values: ControlValues, clips: Mapping[str, ImageNode]) -> ImageNode:
        """Return the node that a render uses with the stored analysis."""
        return self.create_node(values, clips)

    def create_measuring_node(self, values: ControlValues, clips: Mapping[str, ImageNode]) -> ImageNode:
        """Return the cheapest node that logs a frame's measurements, if the panel `measures_frames`."""
        return self.create_node(values, clips)

    def get_stored_analysis(self, values: ControlValues, clips: Mapping[str, Any]) -> str:
        """Return the analysis that renders use instead of measuring, since a host renders one frame at a time."""
        return values.get(ANALYSIS) or ""

    def get_analysed_clips(self, values: ControlValues, connected_clips: Sequence[str]) -> list[str]:
        """Return those of `connected_clips` that an analysis reads. The first determines its frame range."""
        return [name for name in connected_clips if name == self.analysed_clip]

    def describe_analysis(
        self, values: ControlValues, connected_clips: Collection[str], frame: int | None = None
    ) -> list[str]:
        """Return the lines of the status: what the analysis found for `frame`, and which frames it measured."""
        if not values[ANALYSIS]:
            return [f"Not analysed, so {self.unanalysed_text}."]
        frames = self.describe_analysed_frames(values, frame)
        heading = f"Analysed frame{'' if frames.lstrip('-').isdigit() else 's'} {frames}." if frames else "Analysed."
        return [heading, *self.summarise_analysis(values[ANALYSIS], frame).splitlines()]

    def describe_analysed_frames(self, values: ControlValues, frame: int | None) -> str:
        """Return the frames that were measured for `frame`, or an empty string if that was not recorded."""
        return values[ANALYSED_FRAMES] or ""

    def summarise_analysis(self, analysis: str, frame: int | None) -> str:
        """Return a summary of the part of `analysis` that applies to `frame`."""
        return self.node_class.summarise(analysis)

    def has_timed_status(self, values: ControlValues) -> bool:
        """Return whether the status depends on the frame in view."""
        return False

    def get_warning(self, values: ControlValues, clips: Mapping[str, Any]) -> str:
        """Return a persistent warning that does not prevent rendering, or an empty string."""
        return ""

    def handle_button(
        self, button: str, values: ControlValues, clips: Mapping[str, ImageNode], *, can_fetch: bool
    ) -> dict[str, Any]:
        """Execute `button`, and return new values by control name. The clips are readable only if `can_fetch`."""
        if self.analysed_clip not in clips:
            raise AcutanceError(f"connect a plate to {self.analysed_clip}")
        node = self.create_node(values, clips)
        node.check()
        return {ANALYSIS: node.analysis, ANALYSED_FRAMES: describe_frames(sorted(set(node.analysed_frames())))}

    def check_export(self, values: ControlValues, frame_count: int) -> None:
        """Raise `AcutanceError` if a graph of `frame_count` frames would not reproduce the host's pixels."""
        if self.has_wipe and values[VIEW] in ("wipe", "kernels"):
            raise AcutanceError(f"View is {values[VIEW]}, whose labels only a host draws; set it to result")
        if self.needs_analysis_for_export(frame_count) and not values[ANALYSIS]:
            raise AcutanceError("a graph always analyses its input, so press Analyse first")

    def needs_analysis_for_export(self, frame_count: int) -> bool:
        """Return whether a graph of `frame_count` frames measures the shot, even if the host's node has not."""
        return self.has_analysis

    def get_graph_settings(self, values: ControlValues, clips: Mapping[str, Any]) -> dict[str, Any]:
        """Return the parameters with which a graph reproduces the host's pixels, except those in sidecar files."""
        return self.get_settings(values, clips)

    def get_sidecar_files(self, values: ControlValues, clips: Mapping[str, Any]) -> dict[str, tuple[str, str]]:
        """Return the (suffix, text) of each file that carries the host's edits to a graph, by parameter name."""
        return {}


class FrameMeasuringPanel(Panel):
    """A panel with a button that shows what the node measures on the current frame."""

    measures_frames = True
