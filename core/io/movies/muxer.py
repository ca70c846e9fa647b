"""Muxing encoded frames, their timestamps and a source's other tracks into a movie file."""

import heapq
import io
import math
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from fractions import Fraction
from itertools import chain, islice
from typing import Any, BinaryIO

import av
from av.container import OutputContainer
from av.packet import PacketSideData
from av.video.stream import VideoStream

from acutance.core.io.formats.containers import MP4, QUICKTIME
from acutance.core.io.movies import quicktime
from acutance.core.io.movies.chunks import EncodedFrame
from acutance.core.io.movies.encoder import ALPHA_SIDE_DATA, add_video_stream, set_stream_properties
from acutance.core.io.movies.encoder_settings import EncoderSettings
from acutance.core.io.movies.ffmpeg import to_fraction
from acutance.core.io.movies.retiming import Packets
from acutance.core.io.movies.tracks import SourceTracks
from acutance.core.plate.orientation import build_display_matrix
from acutance.core.system.platform_api import preserve_thread_priority
from acutance.core.video.timing import Timeline

# In ticks a second. A higher QuickTime movie timescale would need 64-bit durations within an hour.
_MAX_MOVIE_TIMESCALE = 1_000_000
_FALLBACK_MOVIE_TIMESCALE = 90_000
# The local tag and length of AspectRatio (SMPTE ST 377-1), and a bound on the header metadata that contains it.
_MXF_ASPECT_TAG = bytes.fromhex("320e 0008")
_MXF_MAX_HEADER_BYTES = 2**22


def mux_movie(
    file: BinaryIO,
    settings: EncoderSettings,
    frames: Iterable[EncodedFrame],
    *,
    timeline: Timeline,
    tracks: SourceTracks | None,
    is_trial: bool = False,
) -> None:
    """Write `frames` and `tracks` to `file`. Raise FFmpeg's errors untranslated.

    With `is_trial`, `frames` and `timeline` are only the start of the movie, and `tracks` are read in full.
    """
    container = settings.container
    frames = iter(frames)
    first_frame = next(frames)
    time_base = Fraction(1, timeline.time_base.denominator) if container.has_variable_rate else 1 / timeline.rate
    options = _build_iso_bmff_options(time_base, tracks) if container.is_iso_bmff else {}
    with ExitStack() as stack, av.open(file, "w", format=container.name, container_options=options) as output:
        stream = _add_tagged_video_stream(output, settings, first_frame)
        stream.time_base = time_base
        if settings.video.orientation != 1:
            stream.set_display_matrix(build_display_matrix(settings.video.orientation))
        if tracks:
            output.metadata.update(tracks.container_tags)
            stream.metadata.update(tracks.video_tags)
        if timeline.timecode:
            (stream if container.is_iso_bmff else output).metadata["timecode"] = str(timeline.timecode)
        origin_seconds = tracks.origin_seconds if tracks else timeline.get_start_seconds(0)
        ticks = (
            round((timeline.get_start_seconds(index) - origin_seconds) / time_base)
            for index in range(len(timeline) + 1)
        )
        packet_streams = [
            _generate_video_packets(chain([first_frame], frames), ticks, time_base, stream),
            *(tracks.add_streams(output, stack) if tracks else ()),
        ]
        with preserve_thread_priority():
            output.start_encoding()
        packets = heapq.merge(*packet_streams, key=_get_decode_seconds)
        for packet in islice(packets, container.max_trial_packets if is_trial else None):
            output.mux(packet)
        # A trial reads the remaining packets too, to find any error in them.
        deque(packets, maxlen=0)
        languages = [track.metadata.get("language", "") for track in output.streams]
    if not is_trial:
        _patch_headers(file, settings, languages)


def _patch_headers(file: BinaryIO, settings: EncoderSettings, languages: list[str]) -> None:
    """Write the header fields of the finished `file` that FFmpeg omits or gets wrong. `languages` are by track."""
    video = settings.video
    if settings.codec.name in settings.container.aspect_patch_codecs:
        _write_mxf_display_aspect(file, video.pixel_aspect * video.width / video.height)
    if settings.container.needs_language_patch:
        quicktime.write_languages(file, languages)
    if video.alpha_mode == "premultiplied":
        quicktime.write_graphics_mode(file, quicktime.PREMULTIPLIED_BLACK)


def _write_mxf_display_aspect(file: BinaryIO, aspect: Fraction) -> None:
    """Set AspectRatio in the picture descriptor of the MXF `file` to `aspect`."""
    file.seek(0)
    file.seek(file.read(_MXF_MAX_HEADER_BYTES).index(_MXF_ASPECT_TAG) + len(_MXF_ASPECT_TAG))
    file.write(aspect.numerator.to_bytes(4) + aspect.denominator.to_bytes(4))


def _build_iso_bmff_options(time_base: Fraction, tracks: SourceTracks | None) -> dict[str, str]:
    # Each stream's start is stored in the movie timescale, which should therefore count frames and samples exactly.
    timescale = math.lcm(time_base.denominator, *(tracks.sample_rates if tracks else ()))
    if timescale > _MAX_MOVIE_TIMESCALE:
        timescale = max(time_base.denominator, _FALLBACK_MOVIE_TIMESCALE)
    options = {"movie_timescale": str(timescale)}
    # Reverse-DNS tags, such as `com.apple.quicktime.make`, need an `mdta` list.
    if tracks and any("." in name for name in tracks.container_tags):
        options["movflags"] = "use_metadata_tags"
    return options


def _add_tagged_video_stream(
    output: OutputContainer, settings: EncoderSettings, first_frame: EncodedFrame
) -> VideoStream:
    """Add the video stream to `output`, with any mastering metadata.

    PyAV can only copy that from another stream, so it is first put in a template movie of `first_frame`.
    """
    mastering = settings.video.mastering
    if not mastering or settings.codec.name in settings.container.bitstream_mastering_codecs:
        return add_video_stream(output, settings)
    # The codecs with profiles, ProRes and DNxHR, are the only ones that MP4 cannot store.
    template_container = QUICKTIME if settings.codec.profiles else MP4
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=template_container.name) as template, preserve_thread_priority():
        template_stream = add_video_stream(template, replace(settings, container=template_container))
        template.mux(next(_generate_video_packets([first_frame], iter((0, 1)), 1 / settings.rate, template_stream)))
        codec_tag = template_stream.cctx.codec_tag
        extradata = template_stream.cctx.extradata
    with av.open(io.BytesIO(mastering.insert_boxes(buffer.getvalue())), "r", format=QUICKTIME.name) as tagged:
        stream = output.add_stream_from_template(tagged.streams.video[0], opaque=True)
    set_stream_properties(stream, settings)
    # The muxer infers the packets' framing from that of the extradata.
    stream.cctx.extradata = extradata
    if codec_tag.strip("\0") and settings.container.is_iso_bmff:
        stream.cctx.codec_tag = codec_tag
    return stream


def _generate_video_packets(
    frames: Iterable[EncodedFrame], ticks: Iterator[int], time_base: Fraction, stream: VideoStream
) -> Packets:
    """Yield a packet of `stream` for each of `frames`. `ticks` has each frame's start and then the last frame's end."""
    start = next(ticks)
    for frame, end in zip(frames, ticks, strict=True):
        packet: av.Packet[Any] = av.Packet(frame.data)
        packet.stream = stream
        packet.time_base = time_base
        packet.is_keyframe = frame.is_key
        packet.pts = packet.dts = start
        packet.duration = end - start
        start = end
        if frame.alpha:
            side_data_type = av.packet.packet_sidedata_type_from_literal(ALPHA_SIDE_DATA)
            alpha = PacketSideData(side_data_type, len(frame.alpha))  # type: ignore[call-arg]
            alpha.update(frame.alpha)
            packet.set_sidedata(alpha)
        yield packet


def _get_decode_seconds(packet: av.Packet[Any]) -> Fraction:
    return (packet.dts or 0) * to_fraction(packet.time_base)
