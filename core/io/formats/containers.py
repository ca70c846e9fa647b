"""The writable movie containers, and their capabilities."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class Container:
    """A writable movie container. `name` is that of FFmpeg's muxer.

    The first of `video_codecs` is the default. A stream whose codec is in `audio_codecs` or `subtitle_codecs` is
    copied, and any other is converted to the first.
    """

    name: str
    suffixes: tuple[str, ...]
    video_codecs: tuple[str, ...]
    audio_codecs: tuple[str, ...]
    subtitle_codecs: tuple[str, ...] = ()
    # It consists of ISO base media boxes, and has a movie timescale and a timecode track.
    is_iso_bmff: bool = False
    has_rotation: bool = True
    has_chapters: bool = True
    has_attachments: bool = False
    has_variable_rate: bool = True
    # It stores each stream's start time. Otherwise audio is cut to the video's duration.
    has_stream_offsets: bool = True
    # Players honour gaps in audio timestamps. QuickTime players treat audio as contiguous.
    has_audio_gaps: bool = False
    # It has a block addition for the alpha of a codec that encodes it as a second stream.
    has_side_data_alpha: bool = False
    has_premultiplied_alpha: bool = False
    # It stores the range and chroma siting for a codec whose bitstream does not.
    has_sample_tags: bool = False
    # The muxer accepts any stream from a source in the same container.
    can_remux: bool = True
    # In hertz: the only audio sample rate that it accepts, if there is just one.
    required_sample_rate: int | None = None
    # By video codec: the FourCC that replaces the muxer's default.
    codec_tags: Mapping[str, str] = field(default_factory=dict)
    # Video codecs whose mastering metadata is stored only in the bitstream.
    bitstream_mastering_codecs: tuple[str, ...] = ()
    # Video codecs whose pixel aspect the muxer ignores, so that the MXF picture descriptor must be patched.
    aspect_patch_codecs: tuple[str, ...] = ()
    # The muxer writes only Macintosh language codes, so the media headers must be patched.
    needs_language_patch: bool = False
    # The limit on packets muxed in a trial, if the muxer buffers all audio that has no video beside it.
    max_trial_packets: int | None = None


_PCM_CODECS = ("pcm_s24le", "pcm_s16le", "pcm_s16be", "pcm_s24be", "pcm_s32le", "pcm_s32be", "pcm_f32le")
_MPEG_AUDIO_CODECS = ("aac", "mp3", "ac3", "eac3", "alac")
# Apple's players accept H.265 with no other tag.
_APPLE_CODEC_TAGS = {"h265": "hvc1"}

QUICKTIME = Container(
    name="mov",
    suffixes=(".mov", ".qt"),
    video_codecs=("prores", "dnxhr", "h264", "h265"),
    audio_codecs=_PCM_CODECS + _MPEG_AUDIO_CODECS,
    subtitle_codecs=("mov_text",),
    is_iso_bmff=True,
    has_premultiplied_alpha=True,
    codec_tags=_APPLE_CODEC_TAGS,
    needs_language_patch=True,
)
MP4 = Container(
    name="mp4",
    suffixes=(".mp4", ".m4v"),
    video_codecs=("h264", "h265", "av1", "vp9"),
    audio_codecs=(*_MPEG_AUDIO_CODECS, "opus", "flac"),
    subtitle_codecs=("mov_text",),
    is_iso_bmff=True,
    codec_tags=_APPLE_CODEC_TAGS,
)
MXF = Container(
    name="mxf",
    suffixes=(".mxf",),
    video_codecs=("dnxhr", "prores", "h264", "ffv1"),
    audio_codecs=_PCM_CODECS[:2],
    has_rotation=False,
    has_chapters=False,
    has_variable_rate=False,
    has_stream_offsets=False,
    can_remux=False,
    required_sample_rate=48_000,
    # Its H.264 layout differs from MP4's, so the stream cannot be copied from a template.
    bitstream_mastering_codecs=("h264",),
    aspect_patch_codecs=("dnxhr",),
    max_trial_packets=16,
)
MATROSKA = Container(
    name="matroska",
    suffixes=(".mkv",),
    video_codecs=("ffv1", "prores", "h264", "h265", "av1", "vp9"),
    audio_codecs=(*_PCM_CODECS, *_MPEG_AUDIO_CODECS, "mp2", "opus", "vorbis", "flac", "dts", "truehd"),
    subtitle_codecs=("ass", "subrip", "webvtt", "dvd_subtitle", "dvb_subtitle", "hdmv_pgs_subtitle"),
    has_attachments=True,
    has_audio_gaps=True,
    has_side_data_alpha=True,
    has_sample_tags=True,
)
WEBM = Container(
    name="webm",
    suffixes=(".webm",),
    video_codecs=("vp9", "av1"),
    audio_codecs=("opus", "vorbis"),
    subtitle_codecs=("webvtt",),
    has_rotation=False,
    has_audio_gaps=True,
    has_side_data_alpha=True,
    has_sample_tags=True,
)
CONTAINERS = (QUICKTIME, MP4, MXF, MATROSKA, WEBM)

_CONTAINERS_BY_SUFFIX = {suffix: container for container in CONTAINERS for suffix in container.suffixes}
# A file with any other suffix is a movie if FFmpeg identifies it as one. With these, a corrupt one is reported as such.
READ_ONLY_SUFFIXES = {
    *(".avi", ".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2ts", ".m2t", ".m2v", ".dv", ".ogv", ".ogg", ".wmv"),
    *(".3gp", ".3g2", ".flv", ".y4m"),
}
MOVIE_SUFFIXES = {*_CONTAINERS_BY_SUFFIX, *READ_ONLY_SUFFIXES}
# By animation suffix: the suffix of the stills that its frames are stored as until they are joined.
ANIMATION_SUFFIXES = {".png": ".png", ".apng": ".png", ".gif": ".png", ".webp": ".webp"}


def find_container(path: Path) -> Container | None:
    """Return the container for the suffix of `path`, or None if it is not that of a writable movie."""
    return _CONTAINERS_BY_SUFFIX.get(path.suffix.lower())
