"""The readable movie and animation formats, and how FFmpeg's demuxer for each behaves."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import av
from av.container import InputContainer

from acutance.core.io.formats import gif
from acutance.core.io.formats.containers import MATROSKA, MP4, MXF, QUICKTIME, Container
from acutance.core.io.movies import truncation


@dataclass(frozen=True)
class InputFormat:
    """A readable format. `name` is the first of the names of FFmpeg's demuxer."""

    name: str
    # `Plate.file_type` of its frames.
    file_type: str = "movie"
    # The writable container that it is, if any. WebM counts as Matroska.
    container: Container | None = None
    # It consists of ISO base media boxes, so it has a sample table, edit lists, a graphics mode and a brand.
    is_iso_bmff: bool = False
    # The timestamp that may only count the packets in file order, if any.
    counter_timestamp: Literal["pts", "dts"] | None = None
    # When pts are wrong for a codec that reorders frames: always, only if they are in file order, or never.
    unreliable_pts: Literal["always", "if_sorted", "never"] = "never"
    # False if a seek by byte offset fails although the format allows discontinuities.
    can_seek_by_byte: bool = True
    # The number of demuxer errors at which reading stops.
    max_error_count: int = 1
    # The demuxer only logs corruption and continues after it, which would look like a held frame.
    only_logs_errors: bool = False
    # The demuxer puts a packet's corruption flag on the packet before it.
    has_early_corruption_flags: bool = False
    # A frame is held with empty packets, so only the stream's duration gives the last frame's end.
    has_empty_hold_packets: bool = False
    can_be_avchd: bool = False
    # Returns how many more frames the header declares than were demuxed.
    count_missing_frames: Callable[[truncation.DemuxResult], int] | None = None
    # Returns the number of complete frames in a truncated file, or None, if the decoder ignores truncation.
    count_complete_frames: Callable[[Path], int | None] | None = None

    @property
    def is_animation(self) -> bool:
        return self.file_type != "movie"


_DEFAULT_CONTAINER_NAMES = ("dv", "flv", "rm", "nut", "gxf", "wtv", "ivf", "yuv4mpegpipe")
_ELEMENTARY_STREAM_NAMES = (
    "mpegvideo",
    "m4v",
    "h263",
    "h264",
    "hevc",
    "vvc",
    "vc1",
    "av1",
    "obu",
    "apv",
    "dnxhd",
    "dirac",
)
# None of these formats refers to other files, as a playlist does.
INPUT_FORMATS = {
    input_format.name: input_format
    for input_format in (
        InputFormat("mov", container=QUICKTIME, is_iso_bmff=True, count_missing_frames=truncation.count_missing_in_mov),
        InputFormat(
            "matroska",
            container=MATROSKA,
            only_logs_errors=True,
            count_missing_frames=truncation.count_missing_in_matroska,
        ),
        InputFormat(
            "mxf",
            container=MXF,
            counter_timestamp="pts",
            unreliable_pts="if_sorted",
            count_missing_frames=truncation.count_missing_in_mxf,
        ),
        InputFormat(
            "avi",
            counter_timestamp="dts",
            unreliable_pts="always",
            count_missing_frames=truncation.count_missing_in_avi,
        ),
        InputFormat("asf", counter_timestamp="pts"),
        InputFormat("mpeg", has_early_corruption_flags=True),
        InputFormat("mpegts", has_early_corruption_flags=True, can_be_avchd=True),
        # Screen recorders write empty audio packets. FFmpeg reports an error at each, and can then continue.
        InputFormat("ogg", can_seek_by_byte=False, max_error_count=1_000_000, has_empty_hold_packets=True),
        InputFormat("apng", file_type="png", count_missing_frames=truncation.count_missing_in_apng),
        InputFormat("gif", file_type="gif", count_complete_frames=gif.count_frames_before_truncation),
        InputFormat("webp_anim", file_type="webp", count_missing_frames=truncation.count_missing_in_webp),
        *map(InputFormat, _DEFAULT_CONTAINER_NAMES + _ELEMENTARY_STREAM_NAMES),
    )
}
# Brands of HEIF, AVIF and Canon raw stills, which FFmpeg opens as MP4.
_STILL_BRANDS = ("hei", "hev", "mif", "msf", "avif", "avis", "crx")


def get_input_format(source: InputContainer) -> InputFormat:
    """Return the format of the open file `source`."""
    return INPUT_FORMATS[source.format.name.partition(",")[0]]


def identify_container(source: InputContainer) -> Container | None:
    """Return the writable container that `source` is by its contents, or None."""
    input_format = get_input_format(source)
    if input_format.is_iso_bmff and not source.metadata.get("major_brand", "qt").startswith("qt"):
        return MP4
    return input_format.container


def is_image_format(source: InputContainer) -> bool:
    """Return whether `source` is a still or an animation, and not a movie."""
    return get_input_format(source).is_animation or source.metadata.get("major_brand", "").startswith(_STILL_BRANDS)


def allows_discontinuities(source: InputContainer) -> bool:
    """Return whether `source` is in a stream format, whose files can be concatenated and whose timestamps may jump."""
    flags = av.format.Flags.ts_discont.value | av.format.Flags.no_timestamps.value
    return bool(source.format.flags & flags)
