"""The Interlace node."""

from dataclasses import replace
from typing import ClassVar

from acutance.core.errors import AcutanceError
from acutance.core.plate.model import Plate
from acutance.core.video.deinterlace import is_same_layout, weave_fields
from acutance.core.video.interlace_detection import FieldOrder
from acutance.core.video.timing import Timecode, Timeline, read_frame_rate
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.context import memoised
from acutance.nodes.framework.request import Request


class Interlace(ImageNode):
    """Weaves each two frames into one interlaced frame, at half the rate.

    With Read's `fields: double` before the upscaler, it returns interlaced material as it came. A movie that is
    written from it is flagged as interlaced.
    """

    in_hosts: ClassVar[bool] = False

    source: ImageNode
    """An image for each field."""
    field_order: FieldOrder = "upper"
    """Which rows the earlier image gives. HD is `upper`, and DV and most NTSC are `lower`."""

    @property
    @memoised
    def frames(self) -> list[int] | None:
        source_frames = self.source.frames
        if source_frames is None or self.is_bypassed:
            return source_frames
        return sorted({source_frames[0] + (frame - source_frames[0]) // 2 for frame in source_frames})

    def needs(self, request: Request) -> list[Request]:
        return [Request(self.source, frame) for frame in self._get_source_frames(request.frame)]

    def describe(self, frame: int) -> Plate:
        return _halve_frame_rate(self.source.description(self._get_source_frames(frame)[0]))

    def render(self, frame: int) -> Plate:
        first_frame, second_frame = self._get_source_frames(frame)
        first, second = map(self.source.plate, (first_frame, second_frame))
        if not is_same_layout(first, second):
            raise AcutanceError(
                f"{first.name}: cannot interlace frames {first_frame} and {second_frame}: their windows or channels "
                f"differ ({_format_layout(first)} and {_format_layout(second)})"
            )
        return _halve_frame_rate(weave_fields(first, second, self.field_order))

    def _get_source_frames(self, frame: int) -> tuple[int, int]:
        """Return the source frames of the two fields of `frame`. An unpaired last frame supplies both."""
        source_frames = self.source.frames or [frame]
        first = 2 * frame - source_frames[0]
        return first, first if first == source_frames[-1] else first + 1


def _format_layout(plate: Plate) -> str:
    return "; ".join(f"{','.join(map(str, part.data_window))} {','.join(part.channels)}" for part in plate.parts)


def _halve_frame_rate(plate: Plate) -> Plate:
    """Return `plate` with half the frame rate in its headers, and its timecode converted to that rate."""
    parts = [replace(part, header=part.header.copy()) for part in plate.parts]
    for header in (part.header for part in parts):
        if rate := read_frame_rate(header):
            Timeline.from_rate(2, rate, Timecode.from_header(header, rate)).merge_frame_pairs().write_attributes(
                header, 0
            )
    return replace(plate, parts=tuple(parts))
