"""The sink that writes each frame's outlines as an SVG file."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from acutance.core.errors import AcutanceError
from acutance.core.io.stills import provenance
from acutance.core.plate.model import Plate
from acutance.core.system.atomic import write_atomically
from acutance.nodes.sinks.frame_sink import WriteCallback
from acutance.nodes.sinks.still_sink import StillSink

if TYPE_CHECKING:
    from acutance.core.clipart.shapes import Shapes


class SvgSink(StillSink):
    """A `FrameSink` that writes the node's own outlines if it has any, and otherwise traces its pixels."""

    def check_options(self) -> None:
        super().check_options()
        if self._options.view:
            raise AcutanceError(f"{self._options.file}: SVG takes no ocio_view or ocio_display")

    def render_frame(self, frame: int) -> WriteCallback:
        shapes = self._node.get_shapes(frame)
        plate = self._node.description(frame) if shapes else self._node.plate(frame)
        return partial(_write_svg, plate, shapes, self.pattern.get_frame_path(frame))


def _write_svg(plate: Plate, shapes: Shapes | None, path: Path, frame_digest: str) -> None:
    """Write `shapes` to `path` atomically. If `shapes` is None, trace them from the pixels of `plate`."""
    # Imported here, since tracing loads numba.
    from acutance.core.clipart.svg import format_svg, trace_plate

    with write_atomically(path) as temporary_path:
        temporary_path.write_text(format_svg(plate, shapes or trace_plate(plate, path)), encoding="utf-8")
        provenance.finalise_record(temporary_path, "svg", frame_digest)
