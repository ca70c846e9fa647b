"""Choosing a movie's video encoding: the source's, as far as the codec and the container allow."""

from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path

from acutance.core.colour import conversion as colour
from acutance.core.errors import AcutanceError
from acutance.core.io.formats.containers import Container
from acutance.core.io.movies.codecs import CODECS, Codec, parse_codec
from acutance.core.io.movies.colour_description import (
    BT709,
    BT2020,
    CHROMA_BLOCK_SIZES,
    LEFT_SITING,
    UNSPECIFIED,
    SignalFormat,
    get_code_points,
)
from acutance.core.io.movies.mastering import MasteringMetadata
from acutance.core.io.movies.properties import VideoProperties
from acutance.core.io.stills.conform import WriteOptions
from acutance.core.plate.layers import classify_layers, find_beauty
from acutance.core.plate.model import Plate
from acutance.core.plate.orientation import get_pixel_aspect, is_transposed
from acutance.core.video.interlace_detection import FieldOrder

# HDR needs this depth, and every mastering codec has it.
_HDR_BIT_DEPTH = 10
# Matroska and H.264 store a pixel aspect as a ratio of two small integers.
_MAX_ASPECT_DENOMINATOR = 5000
_BIT_DEPTHS = {"uint8": 8, "uint10": 10, "uint12": 12, "uint16": 16}


@dataclass(frozen=True, kw_only=True)
class EncodingRequest:
    """The movie to be written at `path`.

    `plate` describes its frames. `source` has the source movie's properties, and is None for stills.
    """

    path: Path
    container: Container
    plate: Plate
    source: VideoProperties | None
    options: WriteOptions
    rate: Fraction
    has_alpha: bool
    field_order: FieldOrder | None


@dataclass(frozen=True, kw_only=True)
class EncoderSettings:
    """All settings for encoding frames. `video` is what the file will declare, and `colorspace` is that of its pixels.

    `warnings` has a message for each property of the source that is not kept.
    """

    container: Container
    codec: Codec
    video: VideoProperties
    colorspace: str
    rate: Fraction
    warnings: tuple[str, ...] = ()

    @property
    def needs_colorspace_note(self) -> bool:
        """Whether the colour tags cannot identify `colorspace`, as for a camera's log encoding."""
        return not colour.is_same_space(self.video.signal.colorspace, self.colorspace)


def choose_encoder_settings(request: EncodingRequest) -> EncoderSettings:
    """Return the settings for `request`. Raise `AcutanceError` if its container and options cannot store the frames."""
    container = request.container
    source = request.source
    colorspace = _choose_colorspace(request.plate, request.options)
    preferred = _get_preferred_signal(request, colorspace)
    codec = _choose_codec(request, preferred)
    is_same_codec = source is not None and source.codec_name == codec.ffmpeg_name
    signal = _fit_signal(preferred, codec, container, is_same_codec=is_same_codec)
    _check_bit_depth(request, codec, preferred, signal)

    warnings = []
    if source and signal.bit_depth < preferred.bit_depth:
        warnings.append(f"{codec} is written with {signal.bit_depth} bits, and the source has {preferred.bit_depth}")
    if source and not is_same_codec and not request.options.compression:
        warnings.append(f"the source's {source.codec_name} is written as {codec}")
    video = _get_stored_geometry(request, signal)
    subsampling = _choose_subsampling(request.path, codec, video)
    if subsampling != signal.subsampling:
        warnings.append(
            f"{video.width}x{video.height} cannot be subsampled as {':'.join(signal.subsampling)}, "
            f"so it is {':'.join(subsampling)}"
        )
    if codec.profiles and subsampling not in codec.support.subsamplings:
        profile = next(name for name, support in codec.profiles.items() if subsampling in support.subsamplings)
        codec = replace(codec, quality=profile)
    if codec.odd_width_encoder_name and video.width % 2:
        codec = replace(codec, encoder_name=codec.odd_width_encoder_name)

    is_source_premultiplied = source is not None and source.alpha_mode != "straight"
    is_premultiplied = request.has_alpha and container.has_premultiplied_alpha and is_source_premultiplied
    video = replace(
        video,
        signal=replace(signal, subsampling=subsampling),
        mastering=source.mastering if source and source.signal.colorspace == colorspace else MasteringMetadata(),
        alpha_mode="premultiplied" if is_premultiplied else "straight",
    )
    return EncoderSettings(
        container=container,
        codec=codec,
        video=video,
        colorspace=colorspace,
        rate=request.rate,
        warnings=tuple(warnings),
    )


def _choose_colorspace(plate: Plate, options: WriteOptions) -> str:
    """Return the colour space in `options`, else that of `plate` if it is a video colour space, else `display`."""
    if options.colorspace:
        return colour.resolve_colorspace(options.colorspace)
    colorspace = plate.colorspace
    is_video = UNSPECIFIED not in get_code_points(colorspace) and colour.get_transfer_type(colorspace) != "linear"
    return colorspace if plate.is_movie_frame or is_video else colour.DISPLAY


def _get_preferred_signal(request: EncodingRequest, colorspace: str) -> SignalFormat:
    """Return the format that would store the source of `request` in `colorspace` losslessly, whatever the codec."""
    signal = request.source.signal if request.source else _get_still_signal(request.plate)
    # The source's tags are kept, even if unspecified, if they are read as `colorspace`.
    if not colour.is_same_space(signal.colorspace, colorspace):
        primaries, transfer = get_code_points(colorspace)
        signal = replace(signal, primaries=primaries, transfer=transfer)
    if depth := request.options.depth:
        if depth not in _BIT_DEPTHS:
            raise AcutanceError(f"{request.path}: a movie has no depth {depth}; write EXR to keep floating point")
        bit_depth = _BIT_DEPTHS[depth]
    else:
        bit_depth = max(signal.bit_depth, _HDR_BIT_DEPTH) if signal.is_hdr else signal.bit_depth
    return replace(signal, bit_depth=bit_depth, has_alpha=request.has_alpha)


def _get_still_signal(plate: Plate) -> SignalFormat:
    """Return RGB at the bit depth of the still `plate`, clamped to between 8 and 16."""
    header = plate.parts[0].header
    bit_depth = header.get_int_attribute("oiio:BitsPerSample") or 8 * header.format.size()
    return SignalFormat("rgb", min(max(bit_depth, 8), 16))


def _choose_codec(request: EncodingRequest, preferred: SignalFormat) -> Codec:
    """Return the codec in the options. By default, the source's or else the container's first that fits `preferred`."""
    container = request.container
    source = request.source
    if request.options.compression:
        candidates = [_parse_compression(request.path, container, request.options.compression)]
    else:
        candidates = [CODECS[name] for name in container.video_codecs]
        candidates.sort(key=lambda codec: not source or codec.ffmpeg_name != source.codec_name)
    first_choice = candidates[0]
    if preferred.has_alpha:
        candidates = [
            codec
            for codec in candidates
            if codec.support.has_alpha and (container.has_side_data_alpha or not codec.uses_side_data_alpha)
        ]
        if not candidates:
            raise AcutanceError(
                f"{request.path}: {first_choice} has no alpha in {container.suffixes[0]}; write prores:4444 in a .mov, "
                "or give --no-alpha to drop it"
            )
    if request.field_order and not (candidates := [codec for codec in candidates if codec.can_interlace]):
        raise AcutanceError(f"{request.path}: {first_choice} cannot be interlaced; prores, h264 and ffv1 can")
    min_bit_depth = min(preferred.bit_depth, _HDR_BIT_DEPTH)
    codec = next((codec for codec in candidates if max(codec.support.bit_depths) >= min_bit_depth), candidates[0])
    if codec.quality or not codec.profiles:
        return codec
    return replace(codec, quality=_choose_profile(codec, preferred, source))


def _choose_profile(codec: Codec, preferred: SignalFormat, source: VideoProperties | None) -> str:
    """Return the default profile of `codec`, which is ProRes or DNxHR."""
    # A source movie's 4:4:4 is kept. Stills get the usual 4:2:2, unless they have alpha.
    is_source_444 = source is not None and preferred.model != "gray" and preferred.subsampling == "444"
    needs_444 = preferred.has_alpha or is_source_444
    if codec.name == "prores":
        if source and source.profile == "XQ":
            return "4444xq"
        return "4444" if needs_444 else "hq"
    if preferred.bit_depth == 8:
        return "hq"
    return "444" if needs_444 else "hqx"


def _parse_compression(path: Path, container: Container, compression: str) -> Codec:
    try:
        codec = parse_codec(compression)
    except ValueError as error:
        raise AcutanceError(f"{path}: {error}") from error
    if codec is None or codec.name not in container.video_codecs:
        raise AcutanceError(
            f"{path}: this format has no compression {compression!r}; it has {', '.join(container.video_codecs)}"
        )
    return codec


def _fit_signal(preferred: SignalFormat, codec: Codec, container: Container, *, is_same_codec: bool) -> SignalFormat:
    """Return the format nearest to `preferred` that `codec` in `container` can both store and signal."""
    support = codec.support
    bit_depth = next((depth for depth in support.bit_depths if depth >= preferred.bit_depth), support.bit_depths[-1])
    signal = replace(preferred, bit_depth=bit_depth)
    if signal.model != "yuv":
        if codec.has_rgb:
            return replace(signal, is_full_range=True, model="rgb" if signal.has_alpha else signal.model)
        matrix = BT2020 if signal.primaries == BT2020 else BT709
        signal = replace(signal, model="yuv", is_full_range=False, matrix=matrix)
    coarsest = "420" if codec.is_for_delivery and not is_same_codec else signal.subsampling
    max_block_width, max_block_height = CHROMA_BLOCK_SIZES[coarsest]
    matches = (
        name
        for name in support.subsamplings
        if CHROMA_BLOCK_SIZES[name][0] <= max_block_width and CHROMA_BLOCK_SIZES[name][1] <= max_block_height
    )
    subsampling = next(matches, support.subsamplings[-1])
    if signal.has_alpha and (bit_depth, subsampling) == (12, "420"):
        # FFmpeg has no such pixel format.
        subsampling = "422"
    has_container_tags = codec.uses_container_tags and container.has_sample_tags
    return replace(
        signal,
        subsampling=subsampling,
        matrix=signal.matrix if codec.has_any_matrix or signal.matrix == BT2020 else BT709,
        is_full_range=signal.is_full_range and (codec.is_for_delivery or has_container_tags),
        siting=signal.siting if subsampling == "420" and (codec.has_siting or has_container_tags) else LEFT_SITING,
    )


def _check_bit_depth(request: EncodingRequest, codec: Codec, preferred: SignalFormat, signal: SignalFormat) -> None:
    """Raise `AcutanceError` if `signal` lacks the depth in the options, or has too few bits for HDR."""
    if signal.bit_depth != preferred.bit_depth and request.options.depth:
        depths = ", ".join(f"uint{bit_depth}" for bit_depth in codec.support.bit_depths)
        raise AcutanceError(f"{request.path}: {codec} has no depth {request.options.depth}; it has {depths}")
    if signal.bit_depth < min(preferred.bit_depth, _HDR_BIT_DEPTH) and signal.is_hdr:
        raise AcutanceError(f"{request.path}: {codec} has 8 bits, too few for HDR; choose another --compression")


def _get_stored_geometry(request: EncodingRequest, signal: SignalFormat) -> VideoProperties:
    """Return properties with `signal`, and the size, pixel aspect, orientation and field order to store."""
    plate = request.plate
    part = plate.parts[(find_beauty(plate) or classify_layers(plate)[0]).part]
    # Fields are rows of the displayed image, so an interlaced movie is never stored rotated.
    keeps_orientation = request.container.has_rotation and request.source is not None and not request.field_order
    width, height = plate.display_window.width, plate.display_window.height
    pixel_aspect = get_pixel_aspect(part)
    if keeps_orientation and is_transposed(part.header):
        width, height = height, width
        pixel_aspect = 1 / pixel_aspect
    return VideoProperties(
        width,
        height,
        signal,
        pixel_aspect=Fraction(pixel_aspect).limit_denominator(_MAX_ASPECT_DENOMINATOR),
        orientation=part.header.get_int_attribute("Orientation", 1) if keeps_orientation else 1,
        field_order=request.field_order,
    )


def _choose_subsampling(path: Path, codec: Codec, video: VideoProperties) -> str:
    """Return the subsampling of `video`, or the next finer one whose blocks divide its size, which never changes."""
    if codec.allows_partial_blocks:
        return video.signal.subsampling
    subsamplings = codec.overall_support.subsamplings
    field_count = 2 if video.field_order else 1
    for subsampling in subsamplings[subsamplings.index(video.signal.subsampling) :]:
        block_width, block_height = CHROMA_BLOCK_SIZES[subsampling]
        if video.width % block_width == 0 and video.height % (block_height * field_count) == 0:
            return subsampling
    raise AcutanceError(f"{path}: interlaced video needs an even height, not {video.height}")
