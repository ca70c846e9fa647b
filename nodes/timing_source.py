"""Tracing of a node's frames back to the input that determines their timing."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from acutance.core.video.interlace_detection import FieldOrder
from acutance.core.video.timing import Timeline
from acutance.nodes.declaration import ImageNode, Node
from acutance.nodes.interlace import Interlace
from acutance.nodes.read import Read

if TYPE_CHECKING:
    from acutance.core.io.movies.reader import Movie


@dataclass(frozen=True)
class TimingSource:
    """The Read node that supplies a node's frames.

    `timeline` is that of its movie, if the frames still correspond to it. `field_order` is set if they are interlaced.
    """

    read: Read | None = None
    timeline: Timeline | None = None
    field_order: FieldOrder | None = None

    @property
    def movie(self) -> Movie | None:
        """The movie that `read` reads, if it reads one."""
        return self.read.footage.movie if self.read else None


def find_timing_source(node: Node) -> TimingSource:
    """Return the timing source of `node`, following the first input that has frames, or else the main input."""
    if isinstance(node, Read):
        return TimingSource(node, node.footage.timeline if node.footage.movie else None)
    image_inputs = [source for source in node.get_active_inputs() if isinstance(source, ImageNode)]
    source = next((source for source in image_inputs if source.frames is not None), node.main_input)
    if source is None:
        return TimingSource()
    upstream = find_timing_source(source)
    if isinstance(node, Interlace) and not node.is_bypassed:
        return TimingSource(
            upstream.read, upstream.timeline and upstream.timeline.merge_frame_pairs(), node.field_order
        )
    return upstream if node.frames == source.frames else replace(upstream, timeline=None)
