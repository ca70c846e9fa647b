"""The properties of a movie's frame, from its own tags and from the container's."""

import struct
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path
from typing import Literal, Self

import av
import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream

from acutance.core.arrays.window import Window
from acutance.core.errors import AcutanceError
from acutance.core.io.movies import quicktime
from acutance.core.io.movies.colour_description import (
    IDENTITY_MATRIX,
    LEFT_SITING,
    MATRICES_BY_NAME,
    MATRIX_COEFFICIENTS,
    SITING_POSITIONS,
    UNSPECIFIED,
    SignalFormat,
    get_default_matrix,
)
from acutance.core.io.movies.decoder import DecodedFrame
from acutance.core.io.movies.ffmpeg import to_fraction
from acutance.core.io.movies.field_flags import read_field_order
from acutance.core.io.movies.input_formats import allows_discontinuities, get_input_format
from acutance.core.io.movies.mastering import MasteringMetadata
from acutance.core.io.movies.ycbcr import parse_pixel_format
from acutance.core.plate.orientation import convert_matrix_to_orientation
from acutance.core.video.interlace_detection import FieldOrder

AlphaMode = Literal["straight", "premultiplied", "premultiplied_white"]

# FFmpeg's AVColorRange.
VIDEO_RANGE = 1
FULL_RANGE = 2
# By FFmpeg's AVFieldOrder: the field that is displayed first.
_FIELD_ORDERS: dict[int, FieldOrder] = {2: "upper", 4: "upper", 3: "lower", 5: "lower"}
# H.273's code points that are not a tag for YCbCr: reserved, or unspecified.
_UNSET_CODE_POINTS = (0, UNSPECIFIED, 3)
_ALPHA_MODES: dict[int, AlphaMode] = {
    quicktime.PREMULTIPLIED_BLACK: "premultiplied",
    quicktime.PREMULTIPLIED_WHITE: "premultiplied_white",
}
# Data in a video stream that a plate cannot store, with FFmpeg's side data names for it in a frame or in a header.
_UNSUPPORTED_SIDE_DATA = {
    "Dolby Vision metadata": {"dovi_conf", "dovi_metadata", "dovi_rpu_buffer"},
    "HDR10+ metadata": {"dynamic_hdr_plus"},
    "closed captions": {"a53_cc"},
    "spherical projection": {"spherical"},
    "stereo layout": {"stereo3d"},
}


@dataclass(frozen=True)
class VideoProperties:
    """The properties of one frame. The size and the pixel aspect are as stored, before the EXIF `orientation`.

    `codec_name` and `profile` are FFmpeg's names. `field_order` is None unless the frame is flagged as interlaced.
    `extras` names the stream's unsupported side data. `margins` are the rows and columns outside the clean aperture:
    top, bottom, left and right.
    """

    width: int
    height: int
    signal: SignalFormat
    pixel_aspect: Fraction = Fraction(1)
    orientation: int = 1
    field_order: FieldOrder | None = None
    mastering: MasteringMetadata = field(default_factory=MasteringMetadata)
    codec_name: str = ""
    profile: str = ""
    extras: tuple[str, ...] = ()
    alpha_mode: AlphaMode = "straight"
    margins: tuple[int, ...] = (0, 0, 0, 0)

    @property
    def display_window(self) -> Window:
        top, bottom, left, right = self.margins
        return Window(0, 0, self.width - left - right, self.height - top - bottom)

    @property
    def data_window(self) -> Window:
        return Window(-self.margins[2], -self.margins[0], self.width, self.height)


@dataclass(frozen=True)
class TagOverrides:
    """Values that replace a movie's own tags. `matrix` is `601`, `709` or `2020`."""

    matrix: str | None = None
    is_full_range: bool | None = None
    alpha_mode: AlphaMode | None = None


@dataclass(frozen=True)
class PropertyReader:
    """Reads each frame's properties. Its fields are the values in the container's header, as FFmpeg probed them."""

    path: Path
    overrides: TagOverrides
    size: tuple[int, int]
    pixel_format: str | None
    codec_name: str
    profile: str
    tags: dict[str, int]
    # False if `tags` were only probed from the bitstream, and so apply to one segment.
    has_container_tags: bool
    side_data: dict[str, bytes]
    field_order: FieldOrder | None
    alpha_mode: AlphaMode
    pixel_aspect: Fraction
    # The bitstream's pixel aspect in the first frame, which the container's replaces wherever it occurs.
    first_coded_aspect: Fraction

    @classmethod
    def from_stream(
        cls,
        path: Path,
        container: InputContainer,
        stream: VideoStream,
        *,
        first_frame: DecodedFrame | None,
        overrides: TagOverrides,
    ) -> Self:
        """Return a reader for the video `stream`. `first_frame` is None if that frame does not decode."""
        codec = stream.cctx
        tags = {name: getattr(codec, name) for name in ("color_primaries", "color_trc", "colorspace", "color_range")}
        graphics_mode = quicktime.read_graphics_mode(path) if get_input_format(container).is_iso_bmff else 0
        return cls(
            path=path,
            overrides=overrides,
            size=(first_frame.image.width, first_frame.image.height) if first_frame else (codec.width, codec.height),
            pixel_format=codec.pix_fmt,
            codec_name=codec.codec.canonical_name,
            profile=codec.profile or "",
            tags=tags | {"chroma_location": codec.chroma_sample_location},
            has_container_tags=not allows_discontinuities(container),
            side_data={str(name): data for name, data in codec.coded_side_data.items()},
            field_order=_FIELD_ORDERS.get(codec.field_order),
            alpha_mode=overrides.alpha_mode or _ALPHA_MODES.get(graphics_mode, "straight"),
            pixel_aspect=_get_stream_aspect(container, stream, first_frame),
            first_coded_aspect=first_frame.pixel_aspect if first_frame else Fraction(0),
        )

    def read_properties(self, decoded: DecodedFrame | None) -> VideoProperties:
        """Return the properties of `decoded`, or the header's alone if it is None."""
        frame = decoded.image if decoded else None
        size = (frame.width, frame.height) if frame else self.size
        frame_side_data = {data_type.name: bytes(data) for data_type, data in frame.side_data.items()} if frame else {}
        matrix = self.side_data.get("display_matrix") or frame_side_data.get("DISPLAYMATRIX")
        mastering = MasteringMetadata.from_side_data(
            frame_side_data.get("MASTERING_DISPLAY_METADATA") or self.side_data.get("mastering_display_metadata"),
            frame_side_data.get("CONTENT_LIGHT_LEVEL") or self.side_data.get("content_light_level"),
        )
        pixel_aspect = self.pixel_aspect
        if (
            decoded
            and self.first_coded_aspect != decoded.pixel_aspect
            and (self.first_coded_aspect or size != self.size)
        ):
            pixel_aspect = decoded.pixel_aspect or Fraction(1)
        margins = struct.unpack("4I", self.side_data.get("frame_cropping", bytes(16)))
        if size != self.size or sum(margins[:2]) >= size[1] or sum(margins[2:]) >= size[0]:
            margins = (0, 0, 0, 0)
        field_order = read_field_order(frame) if frame and frame.interlaced_frame else self.field_order
        if field_order and margins[0] % 2:
            # Fields are named by their rows in the display window.
            field_order = "lower" if field_order == "upper" else "upper"
        side_data_names = {name.lower() for name in (*frame_side_data, *self.side_data)}
        return VideoProperties(
            *size,
            signal=self._read_signal(frame, size),
            pixel_aspect=pixel_aspect,
            orientation=convert_matrix_to_orientation(np.frombuffer(matrix, np.int32).tolist()) if matrix else 1,
            field_order=field_order,
            mastering=mastering,
            codec_name=self.codec_name,
            profile=self.profile,
            extras=tuple(extra for extra, names in _UNSUPPORTED_SIDE_DATA.items() if names & side_data_names),
            alpha_mode=self.alpha_mode,
            margins=margins,
        )

    def _read_signal(self, frame: av.VideoFrame | None, size: tuple[int, int]) -> SignalFormat:
        pixel_format = frame.format.name if frame else self.pixel_format
        if not pixel_format:
            raise AcutanceError(f"{self.path}: truncated or corrupt: its first frame does not decode")
        if pixel_format.startswith("bayer"):
            raise AcutanceError(f"{self.path}: camera raw movies cannot be read; export ProRes or an image sequence")

        def get_tag(name: str, unset: tuple[int, ...] = _UNSET_CODE_POINTS) -> int | None:
            values = [getattr(frame, name, unset[0])]
            if frame is None or self.has_container_tags:
                # Many DNxHR frames are tagged Rec. 709 whatever their contents, so the container's tag has priority.
                values.insert(0 if self.codec_name == "dnxhd" else 1, self.tags[name])
            return next((int(value) for value in values if value not in unset), None)

        signal = replace(
            parse_pixel_format(pixel_format),
            primaries=get_tag("color_primaries") or UNSPECIFIED,
            transfer=get_tag("color_trc") or UNSPECIFIED,
        )
        if signal.model == "yuv":
            matrix = MATRICES_BY_NAME[self.overrides.matrix] if self.overrides.matrix else get_tag("colorspace")
            if matrix is not None and matrix not in MATRIX_COEFFICIENTS:
                raise AcutanceError(f"{self.path}: its colour matrix, number {matrix} in H.273, cannot be read")
            siting = get_tag("chroma_location", (0,))
            matrix = matrix or get_default_matrix(*size, signal.primaries)
            signal = replace(signal, matrix=matrix, siting=siting if siting in SITING_POSITIONS else LEFT_SITING)
        is_full_range = self.overrides.is_full_range
        if is_full_range is None:
            default_range = (
                FULL_RANGE if signal.matrix == IDENTITY_MATRIX or pixel_format.startswith("yuvj") else VIDEO_RANGE
            )
            is_full_range = (get_tag("color_range", (0,)) or default_range) == FULL_RANGE
        return replace(signal, is_full_range=is_full_range)


def _get_stream_aspect(container: InputContainer, stream: VideoStream, first_frame: DecodedFrame | None) -> Fraction:
    """Return the first frame's pixel aspect: the container's if it can state one, and otherwise the bitstream's."""
    coded_aspect = first_frame.pixel_aspect if first_frame else Fraction(0)
    if coded_aspect and allows_discontinuities(container):
        # FFmpeg may have probed a later segment.
        return coded_aspect
    return to_fraction(stream.sample_aspect_ratio or coded_aspect or Fraction(1))
