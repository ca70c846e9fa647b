"""Derivation of an output movie's timing, tracks and format from the graph."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction

from acutance.core.errors import AcutanceError
from acutance.core.io.formats.containers import find_container
from acutance.core.io.movies.tracks import Excerpt, has_timed_tracks
from acutance.core.io.movies.writer import MovieContents, MovieWriteOptions, MovieWriter
from acutance.core.io.stills.flatten import is_opaque
from acutance.core.plate.model import Plate
from acutance.core.video.timing import Timecode, Timeline, parse_rate, read_frame_rate
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.sampling import sample_frames
from acutance.nodes.read import Read
from acutance.nodes.sinks.frame_sink import FrameSelection, SinkOptions
from acutance.nodes.timing_source import find_timing_source

log = logging.getLogger(__name__)

# In frames per second, for stills with no frame rate in their metadata.
_DEFAULT_FRAME_RATE = Fraction(24)
# The number of input frames that must be opaque before alpha is dropped for a codec without it.
_ALPHA_SAMPLE_COUNT = 3


def plan_movie(node: ImageNode, options: SinkOptions, selection: FrameSelection) -> MovieWriter:
    """Return the writer for the selected frames of `node`. With `selection.should_join`, warn of each conversion."""
    frames = selection.frames
    timing_source = find_timing_source(node)
    source_movie = timing_source.movie
    plate = options.describe_view(_describe_first_readable_frame(node, frames))
    timeline = _slice_source_timeline(node, timing_source.timeline, options, frames)
    is_complete = len(frames) == len(node.frames or ())
    excerpt = None
    warnings: list[str] = []
    if timeline and source_movie:
        excerpt = Excerpt(
            source_movie.path,
            timeline.get_start_seconds(0),
            timeline.get_start_seconds(len(timeline)),
            is_complete=is_complete,
            clocks=source_movie.clocks,
        )
    else:
        copies_tracks = selection.should_join and not options.only_picture and find_container(options.file)
        if source_movie and copies_tracks and has_timed_tracks(source_movie.path):
            raise AcutanceError(
                f"{options.file}: with frames skipped or retimed, the audio, subtitles and chapters of "
                f"{source_movie.path} would be out of sync; pass --only-picture"
            )
        header = plate.parts[0].header
        input_rate = timing_source.timeline.rate if timing_source.timeline else read_frame_rate(header)
        rate = parse_rate(options.fps) if options.fps else input_rate or _DEFAULT_FRAME_RATE
        if not (options.fps or input_rate) and len(frames) > 1:
            warnings.append(f"the input has no frame rate, so {rate} is used; --fps sets another")
        timecode = Timecode.from_header(header, input_rate or rate)
        timeline = Timeline.from_rate(len(frames), rate, timecode and timecode.to_rate(rate))
    if source_movie and source_movie.video.extras:
        warnings.append(f"the source's {' and '.join(source_movie.video.extras)} cannot be carried, and is omitted")
    if source_movie and any(source_movie.video.margins):
        warnings.append("the margins outside the source's clean aperture are cropped; EXR keeps them as overscan")
    contents = MovieContents(
        plate,
        timeline,
        source=source_movie,
        excerpt=excerpt if selection.should_join else None,
        field_order=timing_source.field_order,
        is_opaque=lambda: _is_input_opaque(timing_source.read),
        is_partial=not is_complete,
    )
    write_options = MovieWriteOptions(
        colorspace=options.colorspace,
        depth=options.depth,
        compression=options.compression,
        alpha=options.alpha,
        only_picture=options.only_picture,
        allow_truncate=selection.allow_truncate,
    )
    writer = MovieWriter.create(options.file, contents, write_options)
    if selection.should_join:
        writer.check_not_truncating()
        for warning in (*warnings, *writer.warnings):
            log.warning("%s: %s", options.file, warning)
    return writer


def _slice_source_timeline(
    node: ImageNode, timeline: Timeline | None, options: SinkOptions, frames: Sequence[int]
) -> Timeline | None:
    """Return the part of the source's `timeline` for `frames`, or None if they have gaps or another frame rate."""
    available_frames = node.frames
    if not (timeline and available_frames) or frames[-1] - frames[0] != len(frames) - 1:
        return None
    if options.fps and not (parse_rate(options.fps) == timeline.rate and timeline.has_constant_rate):
        return None
    if frames[0] < available_frames[0] or frames[-1] > available_frames[-1]:
        raise AcutanceError(
            f"{options.file}: cannot write frames {frames[0]}-{frames[-1]}: "
            f"the input's frames are {available_frames[0]}-{available_frames[-1]}"
        )
    return timeline.slice_frames(frames[0] - available_frames[0], len(frames))


def _describe_first_readable_frame(node: ImageNode, frames: Sequence[int]) -> Plate:
    """Describe the first, middle or last of `frames`. A corrupt frame is reported when it is rendered."""
    for frame in frames[0], frames[len(frames) // 2]:
        with suppress(AcutanceError):
            return node.description(frame)
    return node.description(frames[-1])


def _is_input_opaque(read: Read | None) -> bool:
    if read is None:
        return False
    return all(is_opaque(read.footage.read_frame(frame)) for frame in sample_frames(read.frames, _ALPHA_SAMPLE_COUNT))
