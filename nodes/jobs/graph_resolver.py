"""Application of output naming and the interlace policy to the nodes of a graph file."""

from collections.abc import Mapping
from typing import Any

from acutance.core.errors import AcutanceError
from acutance.core.io.classification import PathType, classify_path
from acutance.core.schema.name_matching import normalise_name
from acutance.core.system.path_status import is_directory
from acutance.nodes.declaration import Node
from acutance.nodes.jobs.interlace_policy import FieldPlan, plan_fields
from acutance.nodes.jobs.output_paths import get_output_name, has_trailing_separator
from acutance.nodes.read import Read
from acutance.nodes.timing_source import find_timing_source
from acutance.nodes.write import Write


class GraphResolver:
    """Resolves the parameters that depend on a graph's input files. Pass it the nodes of one graph, inputs first."""

    def __init__(self) -> None:
        # By the id of each Read node whose frames are interlaced again before they are written.
        self._field_plans: dict[int, FieldPlan] = {}

    def resolve_node(self, node: Node, parameters: Mapping[str, Any]) -> Node:
        """Return the node to use in place of `node`, which was validated from `parameters`."""
        if node.is_bypassed:
            return node
        # The other modes are explicit in a graph, whose frame numbers must not depend on the scan type.
        if isinstance(node, Read) and node.fields == "interlaced":
            field_plan = plan_fields(node)
            if field_plan.output_field_order:
                self._field_plans[id(field_plan.read)] = field_plan
            return field_plan.read
        if isinstance(node, Write):
            file_text = next(str(value) for key, value in parameters.items() if normalise_name(key) == "file")
            return self._interlace_source(_resolve_directory(node, file_text))
        return node

    def _interlace_source(self, write: Write) -> Write:
        if not self._field_plans:
            return write
        timing_source = find_timing_source(write)
        field_plan = self._field_plans.get(id(timing_source.read))
        if field_plan is None or timing_source.field_order:
            return write
        return write.model_copy(update={"source": field_plan.interlace_output(write.source)})


def _resolve_directory(write: Write, file_text: str) -> Write:
    """Return `write` with a file that is named after its input, if `file_text` names a directory."""
    # With the suffix of a format, as in `out.exr/`, the name is that of a file.
    has_format_suffix = classify_path(write.file, probe=False) is not PathType.UNKNOWN
    if not (is_directory(write.file) or (has_trailing_separator(file_text) and not has_format_suffix)):
        return write
    read = find_timing_source(write).read
    if read is None:
        raise AcutanceError(f"{file_text}: is a directory, but no Read node gives a name for the file in it")
    return write.model_copy(update={"file": write.file / get_output_name(read.file)})
