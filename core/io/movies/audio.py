"""Surveying an audio stream, and converting it with every sample at its own time."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import chain
from typing import NamedTuple, cast

import av
import numpy as np
from av.audio.codeccontext import AudioCodecContext
from av.audio.stream import AudioStream
from av.container import InputContainer, OutputContainer
from numpy.typing import NDArray

from acutance.core.io.movies.ffmpeg import to_fraction
from acutance.core.io.movies.input_formats import get_input_format
from acutance.core.io.movies.retiming import JITTER_SECONDS, Packets, TimedPacket

LOSSLESS_PREFIXES = ("pcm_", "flac", "alac")
# Audio is decoded from this long before a cut, since a compressed packet overlaps those before it.
_PRE_ROLL_SECONDS = 1
# A timestamp this far past the video's end is treated as corrupt, and no silence is inserted to reach it.
_MAX_OVERRUN_SECONDS = 10
# In hertz: a rate that every encoder accepts.
_FALLBACK_SAMPLE_RATE = 48_000
# In bits a second for each channel: enough that a second generation is inaudible.
_LOSSY_BIT_RATE = 160_000
_ENCODER_NAMES = {"opus": "libopus"}
_MAX_SILENCE_SAMPLES = 2**16


class AudioSpan(NamedTuple):
    """The source interval that the output covers, in seconds. Unless `is_cut`, audio may continue past `end`."""

    start: Fraction
    end: Fraction
    is_cut: bool


class _TimedFrame(NamedTuple):
    """`frame` is None for a packet that does not decode. `start` is in seconds, and None if the file gives none."""

    frame: av.AudioFrame | None
    start: Fraction | None
    follows_cut: bool


@dataclass
class AudioSurvey:
    """The result of decoding all of an audio stream. `layout` is the one with the most channels.

    `is_irregular`: its packets overlap, are edited or change format, so no container accepts them unchanged.
    `corrupt_times` are the seconds at which packets do not decode.
    """

    layout: str = ""
    sample_rate: int = 0
    sample_format: str = ""
    is_irregular: bool = False
    has_gaps: bool = False
    corrupt_times: list[Fraction] = field(default_factory=list)


def survey_audio(packets: Iterator[TimedPacket], stream: AudioStream, span: AudioSpan) -> AudioSurvey:
    """Decode the `packets` of `stream` that are in `span`, and return their format and irregularities."""
    survey = AudioSurvey()
    previous_end = None
    formats: dict[tuple[int, str, int], str] = {}

    def check_order() -> Iterator[TimedPacket]:
        previous_dts = None
        for timed in packets:
            dts = timed.packet.dts
            survey.is_irregular |= (
                timed.follows_cut or dts is None or (previous_dts is not None and dts <= previous_dts)
            )
            previous_dts = dts
            yield timed

    for frame, start, _ in _decode_frames(check_order(), stream, span):
        if frame is None:
            survey.corrupt_times.append(start or Fraction(0))
            previous_end = None
            continue
        formats[frame.layout.nb_channels, frame.layout.name, frame.sample_rate] = frame.format.name
        if start is not None and previous_end is not None:
            survey.is_irregular |= start < previous_end - _get_tolerance(stream)
            survey.has_gaps |= start > previous_end + JITTER_SECONDS
        previous_end = None if start is None else start + Fraction(frame.samples, frame.sample_rate)
    survey.is_irregular |= len(formats) > 1
    if formats:
        (_, survey.layout, survey.sample_rate), survey.sample_format = max(formats.items())
    elif stream.cctx.layout.nb_channels:
        survey.layout, survey.sample_rate = stream.cctx.layout.name, stream.cctx.sample_rate
    return survey


def add_audio_encoder(
    output: OutputContainer, codec: str, survey: AudioSurvey, required_sample_rate: int | None
) -> AudioStream:
    """Add a stream for `codec` to `output`, with the rate and layout in `survey` or the nearest that it accepts.

    `required_sample_rate` is the container's only rate, if it has just one.
    """
    encoder = av.Codec(_ENCODER_NAMES.get(codec, codec), "w")
    is_rate_supported = codec != "opus" and survey.sample_rate in (encoder.audio_rates or [survey.sample_rate])
    sample_rate = required_sample_rate or (survey.sample_rate if is_rate_supported else _FALLBACK_SAMPLE_RATE)
    formats = [sample_format.name for sample_format in encoder.audio_formats or ()]
    sample_format = survey.sample_format if survey.sample_format in formats else formats[0]
    stream = cast(AudioStream, output.add_stream(encoder.name, sample_rate))
    stream.cctx.format = sample_format
    stream.cctx.layout = survey.layout if codec.startswith("pcm_") else _choose_layout(stream.cctx, survey.layout)
    if not codec.startswith(LOSSLESS_PREFIXES):
        stream.cctx.bit_rate = _LOSSY_BIT_RATE * stream.cctx.layout.nb_channels
    return stream


def _choose_layout(encoder: AudioCodecContext, layout: str) -> str:
    channel_count = av.AudioLayout(layout).nb_channels
    # One or two labelled channels, such as FL or Lt/Rt, are mono or stereo, and unlabelled ones get the usual layout.
    if channel_count <= 2 or layout.endswith(" channels"):
        layout = av.AudioLayout(f"{channel_count}c").name
    candidates = [layout.removesuffix("(side)"), layout]
    if channel_count <= 8:
        candidates.append("5.1" if channel_count <= 6 else "7.1")
    for candidate in candidates:
        trial = cast(AudioCodecContext, av.CodecContext.create(encoder.name, "w"))
        trial.sample_rate = encoder.sample_rate
        trial.format = encoder.format or "fltp"
        trial.layout = candidate
        with suppress(av.FFmpegError):
            trial.open()
            return candidate
    return layout


def convert_audio(
    packets: Iterator[TimedPacket], source: AudioStream, target: AudioStream, *, survey: AudioSurvey, span: AudioSpan
) -> Packets:
    """Yield `target`'s packets for `span`, cut at the sample. Silence fills any gap, and the end of a cut."""
    rate = survey.sample_rate
    source_layout = av.AudioLayout(survey.layout)
    # Mono, stereo and unlabelled channels are relabelled, where mixing would change their level.
    is_relabelled = source_layout.nb_channels <= 2 or survey.layout.endswith(" channels")
    is_same_count = source_layout.nb_channels == target.cctx.layout.nb_channels
    layout = target.cctx.layout if is_relabelled and is_same_count else source_layout
    blocks = _align_samples(_decode_frames(packets, source, span), survey, span, _get_tolerance(source))
    sample_count = 0
    for block in _join_blocks(blocks, source_layout.nb_channels, span, rate):
        frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(block).reshape(1, -1), "dbl", layout.name)
        frame.sample_rate = rate
        frame.pts = sample_count
        frame.time_base = Fraction(1, rate)
        sample_count += len(block)
        yield from target.encode(frame)
    yield from target.encode(None)


def _get_tolerance(stream: AudioStream) -> Fraction:
    """Return the largest timestamp error, in seconds, that is jitter. QuickTime's PCM has none: there it is an edit."""
    is_exact = get_input_format(cast(InputContainer, stream.container)).is_iso_bmff and stream.cctx.name.startswith(
        "pcm_"
    )
    return Fraction(1, 1000) if is_exact else JITTER_SECONDS


def _decode_frames(packets: Iterator[TimedPacket], stream: AudioStream, span: AudioSpan) -> Iterator[_TimedFrame]:
    time_base = to_fraction(stream.time_base)
    is_cut_pending = False
    for packet, follows_cut in chain(packets, [(None, False)]):
        start = packet.pts * time_base if packet and packet.pts is not None else None
        if span.is_cut and packet and start is not None:
            end = start + (packet.duration or 0) * time_base
            if start > span.end + _PRE_ROLL_SECONDS or end < span.start - _PRE_ROLL_SECONDS:
                continue
        is_cut_pending |= follows_cut
        try:
            frames = stream.cctx.decode(packet)
        except MemoryError:
            raise
        except av.FFmpegError:
            is_cut_pending = True
            yield _TimedFrame(None, start, follows_cut=False)
            continue
        previous_pts = None
        for frame in frames:
            # Some decoders give a packet's timestamp to each of its frames.
            frame_start = None if frame.pts in (None, previous_pts) else (frame.pts or 0) * time_base
            previous_pts = frame.pts
            yield _TimedFrame(frame, frame_start, is_cut_pending)
            is_cut_pending = False


def _align_samples(
    frames: Iterator[_TimedFrame], survey: AudioSurvey, span: AudioSpan, tolerance: Fraction
) -> Iterator[tuple[int, NDArray[np.float64]]]:
    """Yield (index of the first sample from `span.start`, samples by channels) in the surveyed layout and rate."""
    rate = survey.sample_rate
    channel_count = av.AudioLayout(survey.layout).nb_channels
    resampler = av.AudioResampler()
    source_format = None
    next_index = None
    for frame, start, follows_cut in frames:
        if frame is None:
            continue
        if source_format != (frame_format := (frame.format.name, frame.layout.name, frame.sample_rate)):
            resampler = av.AudioResampler("dbl", survey.layout, rate)
            source_format = frame_format
        if start is not None and start <= span.end + _MAX_OVERRUN_SECONDS:
            stated_index = round((start - span.start) * rate)
            if next_index is None or follows_cut or abs(stated_index - next_index) > tolerance * rate:
                next_index = stated_index
        frame.pts = None
        for converted in resampler.resample(frame):
            yield next_index or 0, converted.to_ndarray().reshape(-1, channel_count).astype(np.float64, copy=False)
            next_index = (next_index or 0) + converted.samples


def _join_blocks(
    blocks: Iterator[tuple[int, NDArray[np.float64]]], channel_count: int, span: AudioSpan, rate: int
) -> Iterator[NDArray[np.float64]]:
    """Yield contiguous samples from index 0, and at least one. A block replaces the end of one that it overlaps."""
    end_index = max(1, round((span.end - span.start) * rate)) if span.is_cut else None
    written_count = 0
    pending = np.zeros((0, channel_count))
    for index, block in blocks:
        index = index if end_index is None else min(index, end_index)
        # `pending` starts at `written_count`.
        pending = pending[: max(0, index - written_count)]
        yield from [pending] if len(pending) else []
        written_count += len(pending)
        yield from _generate_silence(index - written_count, channel_count)
        written_count = max(written_count, index)
        pending = block[written_count - index : None if end_index is None else end_index - index]
    yield from [pending] if len(pending) else []
    yield from _generate_silence((end_index or 1) - written_count - len(pending), channel_count)


def _generate_silence(sample_count: int, channel_count: int) -> Iterator[NDArray[np.float64]]:
    for start in range(0, sample_count, _MAX_SILENCE_SAMPLES):
        yield np.zeros((min(_MAX_SILENCE_SAMPLES, sample_count - start), channel_count))
