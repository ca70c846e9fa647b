"""Transferring a movie's audio, subtitles, attachments and chapters to another: copied, converted or rejected."""

from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, NoReturn, cast

import av
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer
from av.stream import Stream
from av.subtitles.stream import SubtitleStream
from av.subtitles.subtitle import SubtitleSet

from acutance.core.errors import AcutanceError
from acutance.core.io.formats.containers import MATROSKA, QUICKTIME, Container, find_container
from acutance.core.io.movies import audio
from acutance.core.io.movies.clocks import Clock
from acutance.core.io.movies.demuxer import demux_packets, get_video_stream, open_movie
from acutance.core.io.movies.ffmpeg import get_error_message, to_fraction
from acutance.core.io.movies.input_formats import allows_discontinuities, get_input_format, identify_container
from acutance.core.io.movies.retiming import Packets, retime_audio, retime_subtitles, shift_packet

_TEXT_SUBTITLE_CODECS = ("ass", "ssa", "subrip", "webvtt", "mov_text", "text")
_MILLISECOND = Fraction(1, 1000)
# Prefixes of the tags that describe the source file or its encoder.
_STALE_TAG_PREFIXES = (
    *("major_brand", "minor_version", "compatible_brands", "encoder", "software", "timecode", "vendor_id"),
    *("duration", "bps", "number_of_", "_statistics", "alpha_mode"),
)
_AVCHD_SUFFIX = ".mts"
# The identifier of the recording data that AVCHD cameras put in each key frame, and a bound on its first offset.
_AVCHD_MARKER = b"MDPM"
_AVCHD_SEARCH_BYTES = 2**16


@dataclass(frozen=True)
class Excerpt:
    """The interval of the movie at `path`, in seconds, that is being written. `is_complete`: it has every frame."""

    path: Path
    start: Fraction
    end: Fraction
    is_complete: bool
    clocks: Sequence[Clock]


class SourceTracks:
    """The plan for writing everything in `excerpt` except its video to `container`.

    `origin_seconds` is the source time at which the output starts. A complete movie keeps its own clock, and so each
    stream's offset, unless that is a broadcast's running clock or `container` stores no stream offsets.
    `warnings` has a message for each stream that is converted or skipped. Without `may_copy_audio`, all audio is
    converted.
    """

    def __init__(self, excerpt: Excerpt, container: Container, *, is_video_only: bool, may_copy_audio: bool) -> None:
        self.warnings: list[str] = []
        self._excerpt = excerpt
        self._container = container
        self._may_copy_audio = may_copy_audio
        self._is_cut = not (excerpt.is_complete and container.has_stream_offsets)
        # By the index of each transferred stream: the codec that it is converted to, or None to copy it.
        self._target_codecs: dict[int, str | None] = {}
        self._surveys: dict[int, audio.AudioSurvey] = {}
        with open_movie(excerpt.path) as source:
            video_stream = get_video_stream(source, excerpt.path)
            self.container_tags = _remove_stale_tags(source.metadata)
            self.video_tags = _remove_stale_tags(video_stream.metadata)
            source_origin = Fraction(source.start_time or 0, av.time_base) if allows_discontinuities(source) else 0
            self.origin_seconds = excerpt.start if self._is_cut else Fraction(min(source_origin, excerpt.start))
            self._span = audio.AudioSpan(self.origin_seconds, excerpt.end, is_cut=self._is_cut)
            self._chapters = [] if is_video_only else self._cut_chapters(source)
            if self._chapters and not container.has_chapters:
                self._reject("its chapters")
            self._is_remux = container.can_remux and identify_container(source) == container
            for stream in () if is_video_only else source.streams:
                if stream.index != video_stream.index:
                    self._plan_stream(stream, source)
        self.sample_rates = [survey.sample_rate for survey in self._surveys.values()]

    @property
    def copies_audio(self) -> bool:
        return any(self._target_codecs[index] is None for index in self._surveys)

    def add_streams(self, output: OutputContainer, stack: ExitStack) -> list[Packets]:
        """Add the streams and chapters to `output`, and return each stream's packets. `stack` keeps the source open."""
        output.set_chapters(self._chapters)
        packet_streams = []
        for index, codec in self._target_codecs.items():
            container = stack.enter_context(open_movie(self._excerpt.path))
            source = container.streams[index]
            target = self._add_stream(source, codec, output)
            target.metadata.update(_remove_stale_tags(source.metadata))
            target.disposition = source.disposition
            if isinstance(source, SubtitleStream):
                packets = retime_subtitles(demux_packets(container, source), self._excerpt.clocks)
                packets = self._cut_subtitles(packets, source, cast(SubtitleStream, target) if codec else None)
            elif isinstance(source, AudioStream):
                timed_packets = retime_audio(demux_packets(container, source), self._excerpt.clocks)
                if codec:
                    packets = audio.convert_audio(
                        timed_packets, source, cast(AudioStream, target), survey=self._surveys[index], span=self._span
                    )
                else:
                    packets = self._shift_to_origin(packet for packet, _ in timed_packets)
            else:
                continue
            packet_streams.append(self._assign_stream(packets, source, target))
        return packet_streams

    def _add_stream(self, source: Stream, codec: str | None, output: OutputContainer) -> Stream:
        """Add a stream to `output` with an encoder for `codec` or, if that is None, for the packets of `source`."""
        if codec is None:
            return output.add_stream_from_template(source, opaque=True)
        if not isinstance(source, SubtitleStream):
            survey = self._surveys[source.index]
            return audio.add_audio_encoder(output, codec, survey, self._container.required_sample_rate)
        target = cast(SubtitleStream, output.add_stream(codec))
        source.cctx.open()
        target.cctx.subtitle_header = source.cctx.subtitle_header
        target.cctx.time_base = _MILLISECOND
        return target

    def _reject(self, description: str) -> NoReturn:
        raise AcutanceError(
            f"{self._excerpt.path}: {self._container.suffixes[0]} cannot store {description}; "
            "write .mkv, or give --only-picture"
        )

    def _plan_stream(self, stream: Stream, source: InputContainer) -> None:
        if stream.type == "audio":
            self._plan_audio(stream)
        elif stream.type == "subtitle":
            self._plan_subtitles(stream, source)
        elif stream.type == "attachment" and self._container.has_attachments:
            self._target_codecs[stream.index] = None
        # QuickTime's timecode and chapters are data tracks, which the muxer creates again.
        elif not (stream.type == "data" and ("timecode" in stream.metadata or (source.chapters() and stream.name))):
            self._skip_stream(stream, "is not supported")

    def _skip_stream(self, stream: Stream, reason: str) -> None:
        self.warnings.append(f"the source's {stream.type} stream {stream.index} {reason}, and is skipped")

    def _plan_subtitles(self, stream: Stream, source: InputContainer) -> None:
        codec = _get_codec_name(stream)
        supported_codecs = self._container.subtitle_codecs
        if codec in supported_codecs or (codec and self._is_remux):
            self._target_codecs[stream.index] = None
        elif supported_codecs and codec in _TEXT_SUBTITLE_CODECS:
            self._target_codecs[stream.index] = supported_codecs[0]
            self.warnings.append(
                f"the source's {codec} subtitles are converted to {supported_codecs[0]}, "
                f"since {self._container.suffixes[0]} cannot store them"
            )
        elif codec not in (*_TEXT_SUBTITLE_CODECS, *MATROSKA.subtitle_codecs):
            self._skip_stream(stream, "is not supported")
        elif codec == "hdmv_pgs_subtitle" and _is_camera_avchd(self._excerpt.path, source):
            self._skip_stream(stream, "is the camera's date overlay, which only .mkv stores")
        else:
            self._reject(f"its {codec} subtitles")

    def _plan_audio(self, stream: Stream) -> None:
        codec = _get_codec_name(stream)
        supported_codecs = self._container.audio_codecs
        if not codec:
            raise AcutanceError(
                f"{self._excerpt.path}: FFmpeg has no decoder for its audio stream {stream.index}; give --only-picture"
            )
        survey = self._survey_audio(stream.index)
        if not survey.sample_rate:
            self._skip_stream(stream, "has no audio")
            return
        self._surveys[stream.index] = survey
        if survey.corrupt_times:
            self.warnings.append(
                f"the source's audio stream {stream.index} is corrupt at {float(survey.corrupt_times[0]):.2f} seconds; "
                f"packets that do not decode, and are silent: {len(survey.corrupt_times)}"
            )
        keeps_gaps = self._is_remux or self._container.has_audio_gaps
        if not (self._may_copy_audio and (codec in supported_codecs or self._is_remux)):
            reason = f"since {self._container.suffixes[0]} cannot store it"
        elif self._is_cut:
            reason = "to cut it at the frame"
        elif survey.is_irregular or (survey.has_gaps and not keeps_gaps):
            reason = "since its timing or its format changes"
        else:
            self._target_codecs[stream.index] = None
            return
        is_lossless = self._may_copy_audio and codec in supported_codecs and codec.startswith(audio.LOSSLESS_PREFIXES)
        self._target_codecs[stream.index] = codec if is_lossless else supported_codecs[0]
        if not is_lossless:
            self.warnings.append(f"the source's {codec} audio stream is converted to {supported_codecs[0]}, {reason}")

    def _survey_audio(self, stream_index: int) -> audio.AudioSurvey:
        with open_movie(self._excerpt.path) as source:
            stream = cast(AudioStream, source.streams[stream_index])
            packets = self._translate_errors(demux_packets(source, stream), stream)
            return audio.survey_audio(retime_audio(packets, self._excerpt.clocks), stream, self._span)

    def _cut_chapters(self, source: InputContainer) -> list[Any]:
        chapters = []
        for chapter in source.chapters():
            start, end = (tick * to_fraction(chapter["time_base"]) for tick in (chapter["start"], chapter["end"]))
            if interval := self._map_interval(start, end):
                start_ms, end_ms = (round(seconds / _MILLISECOND) for seconds in interval)
                chapters.append({**chapter, "start": start_ms, "end": end_ms, "time_base": _MILLISECOND})
        return chapters

    def _map_interval(self, start: Fraction, end: Fraction) -> tuple[Fraction, Fraction] | None:
        """Return the source seconds `start` to `end` in output time, clipped to the excerpt, or None if outside it."""
        origin = self.origin_seconds
        if self._is_cut:
            if start >= self._excerpt.end or (end <= origin and start < origin):
                return None
            end = min(end, self._excerpt.end)
        return max(start - origin, Fraction(0)), max(end - origin, Fraction(0))

    def _assign_stream(self, packets: Packets, source: Stream, target: Stream) -> Packets:
        for packet in self._translate_errors(packets, source):
            packet.stream = target
            yield packet

    def _translate_errors(self, packets: Packets, stream: Stream) -> Packets:
        try:
            yield from packets
        except av.FFmpegError as error:
            raise AcutanceError(
                f"{self._excerpt.path}: its {stream.type} stream {stream.index} is corrupt: "
                f"{get_error_message(error)}; --only-picture skips it"
            ) from error

    def _shift_to_origin(self, packets: Packets) -> Packets:
        for packet in packets:
            shift_packet(packet, -self.origin_seconds)
            yield packet

    def _cut_subtitles(self, packets: Packets, source: SubtitleStream, target: SubtitleStream | None) -> Packets:
        """Yield the `packets` of `source` that are in the excerpt, in output time, encoded for `target` if given."""
        for packet in packets:
            time_base = to_fraction(packet.time_base)
            pts = packet.pts or 0
            interval = self._map_interval(pts * time_base, (pts + (packet.duration or 0)) * time_base)
            if not interval:
                continue
            if target:
                texts = [getattr(subtitle, "ass", b"") for subtitle in source.cctx.decode(packet)]
                if not any(texts):
                    continue
                packet = target.cctx.encode_subtitle(SubtitleSet.create(texts[0], 0, 0))
            start, end = (round(seconds / time_base) for seconds in interval)
            packet.time_base = time_base
            packet.pts = packet.dts = start
            packet.duration = end - start
            yield packet


def has_timed_tracks(path: Path) -> bool:
    """Return whether the movie at `path` has audio, subtitles or chapters."""
    with open_movie(path) as source:
        return bool(source.streams.audio or source.streams.subtitles or source.chapters())


def choose_output_name(path: Path) -> str:
    """Return the name of the movie at `path` in an output directory, with the suffix of a container that stores it."""
    container = find_container(path)
    # A movie that cannot be opened is reported when it is read.
    with suppress(AcutanceError), open_movie(path) as source:
        if container is None or identify_container(source) != container:
            supported_codecs = (container or QUICKTIME).subtitle_codecs
            convertible_codecs = (*supported_codecs, *(_TEXT_SUBTITLE_CODECS if supported_codecs else ()))
            codecs = {_get_codec_name(stream) for stream in source.streams.subtitles}
            if codecs.intersection((*MATROSKA.subtitle_codecs, *_TEXT_SUBTITLE_CODECS)).difference(convertible_codecs):
                return path.stem + MATROSKA.suffixes[0]
    return path.name if container else path.stem + QUICKTIME.suffixes[0]


def _get_codec_name(stream: Stream) -> str:
    """Return FFmpeg's canonical name for the codec of `stream`, or "" if it has no decoder."""
    return stream.cctx.codec.canonical_name if stream.cctx else ""


def _is_camera_avchd(path: Path, source: InputContainer) -> bool:
    if not get_input_format(source).can_be_avchd:
        return False
    with path.open("rb") as file:
        return path.suffix.lower() == _AVCHD_SUFFIX or _AVCHD_MARKER in file.read(_AVCHD_SEARCH_BYTES)


def _remove_stale_tags(tags: dict[str, str]) -> dict[str, str]:
    return {name: text for name, text in tags.items() if not name.lower().startswith(_STALE_TAG_PREFIXES)}
