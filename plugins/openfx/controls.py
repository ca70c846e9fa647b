"""The controls of a host's panel: their description, their creation from node fields, and the host-only controls."""

import base64
import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Any, Literal

from acutance.core.errors import AcutanceError
from acutance.nodes.framework.fields import ForAnalysis, NodeField, Resizes, Runtime

# The names of the host-only controls.
ANALYSIS = "analysis"
ANALYSE = "analyse"
ANALYSED_INPUT = "analysedInput"
ANALYSED_FRAMES = "analysedFrames"
MEASURE = "measure"
STATUS = "status"
PRESSED_VALUES = "pressedValues"
COLOURSPACE = "sourceColours"
FRAMING = "framing"
# The names of the node parameters that select a preview.
VIEW = "view"
WIPE = "wipe"

ANALYSE_LABEL = "Analyse"
STATUS_HINT = "What was measured."
# Nuke applies TCL substitution to strings, so hidden text is stored as this prefix and base 64 of zlib data.
_PACKED_PREFIX = "zlib:"
# This bounds the memory that a corrupt project can take.
_MAX_UNPACKED_BYTES = 2**28

# Values by control name.
ControlValues = Mapping[str, Any]
OfxParameterType = Literal["Double", "Integer", "Boolean", "Choice", "String", "PushButton", "Group"]

_PARAMETER_TYPES: dict[type, OfxParameterType] = {bool: "Boolean", int: "Integer", float: "Double"}


@dataclass(frozen=True)
class Control:
    """One control on a node's panel.

    Host projects store `name` and indices into `choices`, so neither can change. A group's `default` is whether it
    is initially open.
    """

    name: str
    parameter_type: OfxParameterType
    label: str
    hint: str = ""
    _: KW_ONLY
    default: Any = None
    limits: tuple[float, float] | None = None
    choices: tuple[Any, ...] = ()
    group: str = ""
    is_file: bool = False
    is_label: bool = False
    is_hidden: bool = False
    resizes: bool = False
    changes_pixels: bool = True

    @property
    def type_code(self) -> str:
        """The protocol's code for the value's type; empty if the control has no value."""
        return {"Double": "d", "String": "s", "PushButton": "", "Group": ""}.get(self.parameter_type, "i")

    def to_host(self, value: Any) -> str | float:
        """Convert `value` to the host's representation, in which a choice is an index and None is empty or zero."""
        if self.choices:
            return self.choices.index(value)
        if self.type_code == "s":
            return _pack_text(value) if value and self.is_hidden else str(value or "")
        return float(value or 0) if self.type_code == "d" else int(value or 0)

    def from_host(self, value: Any) -> Any:
        """Convert `value` from the host's representation. None gives the default.

        A number is clamped to `limits`, which an animation curve may overshoot. Any other invalid value, which only
        a script can set, raises `AcutanceError`.
        """
        if value is None:
            return self.default
        if self.choices:
            if value not in range(len(self.choices)):
                options = ", ".join(f"{index} for {choice}" for index, choice in enumerate(self.choices))
                raise AcutanceError(f"{self.name} is a menu, and has no index {value}; set {options}")
            return self.choices[int(value)]
        if self.type_code == "s":
            return _unpack_text(value, self.name) if self.is_hidden else value
        if not math.isfinite(value):
            raise AcutanceError(f"{self.name} must be a finite number, not {value}")
        if self.parameter_type == "Boolean":
            return bool(value)
        return min(max(value, self.limits[0]), self.limits[1]) if self.limits else value


def _pack_text(text: str) -> str:
    return _PACKED_PREFIX + base64.b64encode(zlib.compress(text.encode(errors="surrogateescape"))).decode()


def _unpack_text(stored_text: str, name: str) -> str:
    """Return the text that the control `name` stores. Projects of version 1.0 store it unpacked."""
    if not stored_text.startswith(_PACKED_PREFIX):
        return stored_text
    decompressor = zlib.decompressobj()
    message = f"{name}: the stored text is corrupt; press Analyse again"
    try:
        data = decompressor.decompress(base64.b64decode(stored_text.removeprefix(_PACKED_PREFIX)), _MAX_UNPACKED_BYTES)
    except (ValueError, zlib.error) as error:
        raise AcutanceError(message) from error
    if not decompressor.eof:
        raise AcutanceError(message)
    return data.decode(errors="surrogateescape")


def format_label(name: str) -> str:
    return name.replace("_", " ").capitalize()


def create_control(field: NodeField) -> Control:
    """Return the control for the node parameter `field`."""
    hint = field.help.replace("`", "") + (f" In {field.unit}." if field.unit else "")
    limits = field.limits
    if limits and field.default is None:
        limits = (0, limits[1])
        hint += " Zero chooses automatically."
    return Control(
        field.name,
        "Choice" if field.choices else _PARAMETER_TYPES.get(field.value_type, "String"),
        format_label(field.name),
        hint,
        default=field.default,
        limits=limits,
        choices=field.choices,
        is_file=field.value_type is Path,
        resizes=field.has_marker(Resizes),
        changes_pixels=not (field.has_marker(Runtime) or field.has_marker(ForAnalysis)),
    )


COLOURSPACE_CONTROL = Control(
    COLOURSPACE,
    "Choice",
    "Source colours",
    "What the source's pixels hold. Auto asks the host, and assumes that a compositor's are scene-linear. Set it if "
    "the image reaches the node in log or display values.",
    default="auto",
    choices=("linear", "log", "display", "auto"),
)
FRAMING_CONTROL = Control(
    FRAMING,
    "Choice",
    "Framing",
    "Resize changes the format. Same size scales the result back into the source's frame, as in hosts that cannot "
    "change it. Zoom shows the middle of the result in that frame.",
    default="resize",
    choices=("resize", "same size", "zoom"),
    resizes=True,
)


def _create_status_control(initial_text: str) -> Control:
    return Control(STATUS, "String", "Status", STATUS_HINT, default=initial_text, is_label=True, changes_pixels=False)


def create_analysis_controls(initial_status: str) -> list[Control]:
    """Return the Analyse button, the status label with `initial_status`, and the hidden controls that store results."""
    hint = "Measure the shot once, and keep the result in the project. Press it again when the input has changed."
    return [
        Control(ANALYSE, "PushButton", ANALYSE_LABEL, hint, changes_pixels=False),
        _create_status_control(initial_status),
        Control(ANALYSIS, "String", "Analysis", is_hidden=True),
        Control(ANALYSED_INPUT, "String", "Analysed input", is_hidden=True, changes_pixels=False),
        Control(ANALYSED_FRAMES, "String", "Analysed frames", is_hidden=True, changes_pixels=False),
        # Natron can undo only a control that triggers a render.
        Control(PRESSED_VALUES, "String", "Pressed values", is_hidden=True),
    ]


def create_measurement_controls(initial_status: str) -> list[Control]:
    """Return the button that reports on the current frame, and the status label with `initial_status`."""
    hint = "Show what is measured on this frame. The result does not change, since each render measures its own frame."
    return [
        Control(MEASURE, "PushButton", "Measure this frame", hint, changes_pixels=False),
        _create_status_control(initial_status),
    ]


def get_drawn_over_name(clip: str) -> str:
    """Return the name of the control that selects the coordinate system of the mask `clip`: plate or result."""
    return f"{clip.lower()}DrawnOver"


def get_clip_group_name(clip: str) -> str:
    """Return the name of the group that holds the controls of the mask `clip`."""
    return f"{clip.lower()}Controls"


def create_drawn_over_control(clip: str) -> Control:
    hint = (
        "The image that this matte lines up with. Choose the result for shapes that you draw while viewing this "
        "node, and the plate for a key, a channel or a file. Connecting a lone Roto chooses the result."
    )
    return Control(
        get_drawn_over_name(clip), "Choice", "Drawn over", hint, default="plate", choices=("plate", "result")
    )


def create_group(name: str, label: str, controls: Sequence[Control], *, is_open: bool = False) -> list[Control]:
    """Return a group control followed by `controls` as its children, or an empty list if `controls` is empty."""
    group = Control(name, "Group", label, default=is_open)
    return [group, *(replace(control, group=name) for control in controls)] if controls else []
