"""The writable video codecs, their capabilities and their encoder options."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

from acutance.core.schema.name_matching import normalise_name


@dataclass(frozen=True)
class SampleSupport:
    """The samples that a codec, or one of its profiles, can store. `subsamplings` are in order from coarse to fine."""

    bit_depths: tuple[int, ...]
    subsamplings: tuple[str, ...]
    has_alpha: bool = False


@dataclass(frozen=True, kw_only=True)
class Codec:
    """A video codec. `ffmpeg_name` and `encoder_name` are FFmpeg's names for the codec and for its encoder.

    `quality` is a key of `profiles`, or a constant rate factor from 0 to `max_rate_factor`, or empty.
    """

    name: str
    ffmpeg_name: str
    encoder_name: str
    # The union over all profiles.
    overall_support: SampleSupport
    quality: str = ""
    profiles: Mapping[str, SampleSupport] = field(default_factory=dict)
    max_rate_factor: int = 0
    can_interlace: bool = False
    has_rgb: bool = False
    # Its bitstream can signal matrices other than BT.709 and BT.2020.
    has_any_matrix: bool = True
    # Its bitstream signals the chroma siting.
    has_siting: bool = False
    # It has no colour tags, and relies on the container's.
    uses_container_tags: bool = False
    # It encodes alpha as a second stream, which is stored as packet side data.
    uses_side_data_alpha: bool = False
    # The frame size need not be a multiple of the chroma block size.
    allows_partial_blocks: bool = False
    # The encoder to use instead if the default rejects odd widths.
    odd_width_encoder_name: str = ""

    @property
    def support(self) -> SampleSupport:
        """The samples that it can store at `quality`."""
        return self.profiles.get(self.quality, self.overall_support)

    @property
    def is_for_delivery(self) -> bool:
        """Whether it is a delivery codec, of which few players decode more than 4:2:0."""
        return self.max_rate_factor > 0

    def __str__(self) -> str:
        return f"{self.name}:{self.quality}" if self.quality else self.name

    def select_quality(self, text: str) -> Self:
        """Return this codec with the profile or rate factor `text`. Raise ValueError if it has no such setting."""
        profile = _PROFILE_ALIASES.get(normalise_name(text), normalise_name(text))
        if profile in self.profiles:
            return replace(self, quality=profile)
        if not self.max_rate_factor:
            choices = ", ".join(self.profiles) or "no setting"
        elif text.isascii() and text.isdigit() and int(text) <= self.max_rate_factor:
            return replace(self, quality=str(int(text)))
        else:
            choices = f"a rate factor from 0, the best, to {self.max_rate_factor}"
        raise ValueError(f"{self.name} has no setting {text!r}; it has {choices}")

    def build_options(self, thread_count: int, parameters: list[str]) -> dict[str, str]:
        """Return the encoder's options. `parameters` are additional `name=value` settings of x264, x265 or SVT-AV1.

        B-frames are disabled, so decode order equals display order and chunks can be concatenated.
        """
        match self.name:
            case "prores":
                return {"profile": str(list(self.profiles).index(self.quality))}
            case "dnxhr":
                return {"profile": f"dnxhr_{self.quality}"}
            case "h264":
                return {"crf": self.quality, "x264-params": ":".join(["bframes=0", "stitchable=1", *parameters])}
            case "h265":
                runtime = ["log-level=none", "info=0", f"pools={thread_count}", "frame-threads=1"]
                x265_parameters = ":".join(["bframes=0", "open-gop=0", *runtime, *parameters])
                return {"crf": self.quality, "x265-params": x265_parameters}
            case "av1":
                # SVT-AV1 treats a rate factor of 0 as its default.
                return {"crf": str(max(1, int(self.quality))), "svtav1-params": ":".join(["lp=1", *parameters])}
            case "vp9":
                return {"crf": self.quality, "b": "0", "cpu-used": "3", "row-mt": "1", "auto-alt-ref": "0"}
        # FFV1 is written intra-only, with a checksum in each slice.
        return {"level": "3", "g": "1", "slicecrc": "1"}


_422_8_BIT = SampleSupport((8,), ("422",))
_422 = SampleSupport((10,), ("422",))
_444 = SampleSupport((10,), ("444",))
_4444 = replace(_444, has_alpha=True)
_ALL_SUBSAMPLINGS = ("420", "422", "444")
_PROFILE_ALIASES = {"standard": "422", "422proxy": "proxy", "422lt": "lt", "422hq": "hq", "xq": "4444xq"}
_CODEC_ALIASES = {"dnxhd": "dnxhr", "hevc": "h265", "avc": "h264", "x264": "h264", "x265": "h265"}

# Each default rate factor keeps grainy luma within about 2.5 dB of ProRes 422 HQ, so that recovered detail and
# grain survive.
CODECS = {
    codec.name: codec
    for codec in (
        Codec(
            name="prores",
            ffmpeg_name="prores",
            # This is twice as fast as `prores_ks`.
            encoder_name="prores_aw",
            odd_width_encoder_name="prores_ks",
            overall_support=SampleSupport((10,), ("422", "444"), has_alpha=True),
            profiles={"proxy": _422, "lt": _422, "422": _422, "hq": _422, "4444": _4444, "4444xq": _4444},
            can_interlace=True,
        ),
        Codec(
            name="dnxhr",
            ffmpeg_name="dnxhd",
            encoder_name="dnxhd",
            overall_support=SampleSupport((8, 10), ("422", "444")),
            profiles={"lb": _422_8_BIT, "sq": _422_8_BIT, "hq": _422_8_BIT, "hqx": _422, "444": _444},
            has_any_matrix=False,
        ),
        Codec(
            name="h264",
            ffmpeg_name="h264",
            encoder_name="libx264",
            overall_support=SampleSupport((8, 10), _ALL_SUBSAMPLINGS),
            quality="6",
            max_rate_factor=51,
            can_interlace=True,
            has_siting=True,
        ),
        Codec(
            name="h265",
            ffmpeg_name="hevc",
            encoder_name="libx265",
            overall_support=SampleSupport((8, 10, 12), _ALL_SUBSAMPLINGS),
            quality="8",
            max_rate_factor=51,
            has_siting=True,
        ),
        Codec(
            name="av1",
            ffmpeg_name="av1",
            encoder_name="libsvtav1",
            overall_support=SampleSupport((8, 10), ("420",)),
            quality="2",
            max_rate_factor=63,
            allows_partial_blocks=True,
        ),
        Codec(
            name="vp9",
            ffmpeg_name="vp9",
            encoder_name="libvpx-vp9",
            overall_support=SampleSupport((8,), _ALL_SUBSAMPLINGS, has_alpha=True),
            quality="2",
            max_rate_factor=63,
            uses_side_data_alpha=True,
            allows_partial_blocks=True,
        ),
        Codec(
            name="ffv1",
            ffmpeg_name="ffv1",
            encoder_name="ffv1",
            overall_support=SampleSupport((8, 10, 12, 16), _ALL_SUBSAMPLINGS, has_alpha=True),
            can_interlace=True,
            has_rgb=True,
            uses_container_tags=True,
            allows_partial_blocks=True,
        ),
    )
}


def parse_codec(text: str) -> Codec | None:
    """Parse `text`, such as `prores:4444`. Return None for an unknown codec, and raise ValueError for a bad setting."""
    name, _, quality = text.partition(":")
    name = normalise_name(name.replace(".", ""))
    codec = CODECS.get(_CODEC_ALIASES.get(name, name))
    return codec.select_quality(quality.strip()) if codec and quality else codec
