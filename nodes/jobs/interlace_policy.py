"""The interlace policy: what a requested `fields` mode means for a particular input."""

import logging
from dataclasses import dataclass

from acutance.core.errors import AcutanceError
from acutance.core.video.interlace_detection import FieldOrder
from acutance.nodes.declaration import ImageNode
from acutance.nodes.interlace import Interlace
from acutance.nodes.read import Read

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class FieldPlan:
    """The `read` node to use, and the field order in which to interlace its frames before writing, if any."""

    read: Read
    output_field_order: FieldOrder | None = None

    def interlace_output(self, node: ImageNode) -> ImageNode:
        """Return the node to write in place of `node`, which is downstream of `read`."""
        return Interlace(source=node, field_order=self.output_field_order) if self.output_field_order else node


def plan_fields(read: Read) -> FieldPlan:
    """Resolve `read.fields` against the input's scan type.

    An input without the interlace or pulldown that the mode needs keeps its frames, so one batch can mix scan types.
    """
    if read.fields in ("progressive", "off"):
        return FieldPlan(read)
    field_read = read.model_copy(update={"fields": "double", "fit_size": True})
    progressive_plan = FieldPlan(read.model_copy(update={"fields": "progressive"}))
    try:
        scan = field_read.footage.scan
    except AcutanceError:
        # `check_job` reports the error.
        return progressive_plan
    if scan.scan_type == "progressive" or (read.fields == "film" and scan.scan_type != "pulldown"):
        feature = "pulldown" if read.fields == "film" else "motion between fields"
        log.warning("%s: has no %s, so the output is progressive, with the same frame count", read.file, feature)
        return progressive_plan
    if read.fields == "interlaced":
        return FieldPlan(read.model_copy(update={"fields": "double"}), scan.order)
    return FieldPlan(read)
