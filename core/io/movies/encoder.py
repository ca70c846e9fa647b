"""Encoding plates as video packets."""

import io
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import av
import numpy as np
import OpenImageIO as oiio
from av.codec.context import Flags
from av.container import OutputContainer
from av.video.stream import VideoStream

from acutance.core.arrays.array_types import Pixels
from acutance.core.colour.conversion import DISPLAY
from acutance.core.errors import AcutanceError
from acutance.core.io.formats.registry import FileFormat
from acutance.core.io.movies.chunks import EncodedFrame
from acutance.core.io.movies.colour_description import BT2020, UNSPECIFIED
from acutance.core.io.movies.encoder_settings import EncoderSettings
from acutance.core.io.movies.ffmpeg import capture_errors, get_error_message, get_thread_count
from acutance.core.io.movies.field_flags import mark_interlaced
from acutance.core.io.movies.fitting import fit_part, is_same_aspect
from acutance.core.io.movies.properties import FULL_RANGE, VIDEO_RANGE
from acutance.core.io.movies.ycbcr import PACKED_RGB_FORMATS, convert_to_frame
from acutance.core.io.stills.conform import WriteOptions, convert_for_output, describe_clipping
from acutance.core.io.stills.flatten import flatten_plate, is_opaque
from acutance.core.plate.model import Part, Plate
from acutance.core.plate.orientation import get_pixel_aspect, is_transposed, to_stored_orientation
from acutance.core.plate.straight_alpha import unpremultiply_plane
from acutance.core.system.platform_api import preserve_thread_priority

ALPHA_SIDE_DATA: av.packet.PktSideDataT = "matroska_block_additional"
# FFmpeg's AVFieldOrder for progressive video, and for the two field orders as QuickTime stores them.
_FIELD_ORDERS = {None: 1, "upper": 4, "lower": 5}
_RGB_FORMAT = FileFormat("movie", (), DISPLAY, (), channel_counts=(3, 4))
_GREY_FORMAT = FileFormat("movie", (), DISPLAY, (), channel_counts=(1, 2, 3, 4))
# Offset of the colour volume in a DNxHR frame, and its bit for BT.2020.
_DNX_COLOUR_OFFSET = 0x2C
_DNX_BT2020_FLAG = 0x02
# Offset of the primaries, transfer and matrix in a ProRes frame (SMPTE RDD 36).
_PRORES_COLOUR_OFFSET = 22


class VideoEncoder:
    """Encodes one chunk of the movie at `path`. `losses` collects a message for each kind of data that it discards."""

    def __init__(self, path: Path, settings: EncoderSettings, options: WriteOptions, *, may_drop_alpha: bool) -> None:
        self.losses: list[str] = []
        self._path = path
        self._settings = settings
        self._options = options
        self._may_drop_alpha = may_drop_alpha
        self._frame_count = 0
        # This container is never written. It determines whether the encoder's headers are global or in-band.
        self._container = av.open(io.BytesIO(), "w", format=settings.container.name)
        self._context = add_video_stream(self._container, settings).cctx
        with self._translate_errors(), capture_errors() as records:
            try:
                with preserve_thread_priority():
                    self._context.open()
            except av.FFmpegError as error:
                raise ValueError(get_error_message(error, records)) from error

    @property
    def extradata(self) -> bytes:
        """The encoder's global headers. Only chunks with equal ones can be joined."""
        return self._context.extradata or b""

    def encode(self, plate: Plate) -> list[EncodedFrame]:
        """Encode `plate`, and return the packets that are ready, which may be those of earlier frames."""
        return self._encode_planes(self._extract_planes(plate))

    def encode_black(self) -> list[EncodedFrame]:
        """Encode a black frame, and return the packets that are ready."""
        video = self._settings.video
        return self._encode_planes([np.zeros((video.height, video.width), np.float32)] * 4)

    def flush(self) -> list[EncodedFrame]:
        return self._encode_frame(None)

    def close(self) -> None:
        """Free the encoder's buffers without waiting for the garbage collector."""
        self._container.close()

    def _encode_planes(self, planes: list[Pixels]) -> list[EncodedFrame]:
        video = self._settings.video
        pixel_format = self._context.pix_fmt or ""
        frame = convert_to_frame(planes, video.signal, pixel_format, is_interlaced=bool(video.field_order))
        for name in "color_primaries", "color_trc", "colorspace", "color_range":
            setattr(frame, name, getattr(self._context, name))
        frame.chroma_location = video.signal.siting
        frame.pts = self._frame_count
        frame.time_base = self._context.time_base
        self._frame_count += 1
        return self._encode_frame(mark_interlaced(frame, video.field_order) if video.field_order else frame)

    def _encode_frame(self, frame: av.VideoFrame | None) -> list[EncodedFrame]:
        with self._translate_errors():
            packets = self._context.encode(frame)
        return list(map(self._convert_packet, packets))

    def _convert_packet(self, packet: av.Packet[Any]) -> EncodedFrame:
        """Return the contents of `packet`, with the colour tags in its frame header corrected."""
        data = bytearray(memoryview(packet))
        signal = self._settings.video.signal
        if self._settings.codec.name == "prores":
            # FFmpeg writes the reserved value 0 for most code points.
            data[_PRORES_COLOUR_OFFSET : _PRORES_COLOUR_OFFSET + 3] = signal.primaries, signal.transfer, signal.matrix
        if self._settings.codec.name == "dnxhr" and signal.matrix == BT2020:
            # FFmpeg reads this field, but always writes Rec. 709 in it.
            data[_DNX_COLOUR_OFFSET] |= _DNX_BT2020_FLAG
        alpha = bytes(packet.get_sidedata(ALPHA_SIDE_DATA)) if packet.has_sidedata(ALPHA_SIDE_DATA) else b""
        return EncodedFrame(bytes(data), packet.is_keyframe, alpha)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except (av.FFmpegError, ValueError) as error:
            video = self._settings.video
            raise AcutanceError(
                f"{self._path}: {self._settings.codec} cannot encode {video.width}x{video.height}: "
                f"{get_error_message(error)}"
            ) from error

    def _extract_planes(self, plate: Plate) -> list[Pixels]:
        """Return the colour planes of the main layer of `plate` as they are stored, and then any alpha."""
        video = self._settings.video
        colorspace = self._settings.colorspace
        file_format = _GREY_FORMAT if video.signal.model == "gray" else _RGB_FORMAT
        part, losses = flatten_plate(convert_for_output(plate, colorspace, self._options), file_format)
        part = self._apply_stored_geometry(part, plate)
        colour_names = [name for name in part.channels if name != "A"]
        has_alpha = "A" in part.channels
        header = oiio.ImageSpec("uint16")
        if has_alpha and video.alpha_mode == "premultiplied":
            planes = [part.get_plane(name) for name in (*colour_names, "A")]
        elif has_alpha and video.signal.has_alpha:
            header.attribute("oiio:UnassociatedAlpha", 1)
            planes = [*(unpremultiply_plane(part, name) for name in colour_names), part.get_plane("A")]
        else:
            if has_alpha and not self._may_drop_alpha and not is_opaque(plate):
                raise AcutanceError(f"{self._path}: a frame has alpha, and this movie has none; give --no-alpha")
            planes = [part.get_plane(name) for name in colour_names]
            if video.signal.has_alpha:
                planes.append(np.ones_like(planes[0]))
        # YCbCr can store colours outside the RGB cube, so those from a source movie are not clipped.
        is_passed_through = plate.is_movie_frame and plate.colorspace == colorspace and video.signal.model == "yuv"
        if not is_passed_through and (
            loss := describe_clipping(replace(part, header=header), plate, file_format, colorspace)
        ):
            losses.append(f"{loss}; float EXR keeps them")
        self.losses += losses
        return [plane if np.isfinite(plane.sum()) else np.nan_to_num(plane, posinf=1, neginf=0) for plane in planes]

    def _apply_stored_geometry(self, part: Part, plate: Plate) -> Part:
        """Return `part`, from `plate`, over its display window with the movie's orientation and pixel aspect."""
        video = self._settings.video
        part = part.reframe(part.display_window) if part.data_window != part.display_window else part
        pixel_aspect = get_pixel_aspect(part)
        if video.orientation != 1:
            pixel_aspect = 1 / pixel_aspect if is_transposed(part.header) else pixel_aspect
            part = to_stored_orientation(part)
        if part.data_window[2:] != (video.width, video.height):
            raise AcutanceError(
                f"{plate.name}: gives {part.data_window.width}x{part.data_window.height} "
                f"in a movie of {video.width}x{video.height}; "
                "give --format to fit every frame to one size"
            )
        if plate.is_movie_frame and not is_same_aspect(pixel_aspect, float(video.pixel_aspect)):
            # The output has one pixel aspect for all frames.
            return fit_part(part, pixel_aspect, part.display_window, float(video.pixel_aspect))
        return part


def add_video_stream(output: OutputContainer, settings: EncoderSettings) -> VideoStream:
    """Add a stream to `output`, with an encoder that is configured by `settings`."""
    # SVT-AV1 prints its configuration unless this is set.
    os.environ.setdefault("SVT_LOG", "0")
    codec = settings.codec
    options = codec.build_options(get_thread_count(), settings.video.mastering.to_encoder_parameters(codec.name))
    stream = cast(VideoStream, output.add_stream(codec.encoder_name, settings.rate, options))
    set_stream_properties(stream, settings)
    context = stream.cctx
    context.time_base = 1 / settings.rate
    if settings.video.field_order:
        context.flags |= Flags.interlaced_dct | (Flags.interlaced_me if codec.name == "h264" else 0)
    context.thread_count = get_thread_count()
    # Slice threads would split an H.264 frame into one slice each. A mastering codec gains nothing from frame threads.
    context.thread_type = "FRAME" if codec.name == "h264" else "SLICE"
    if codec_tag := settings.container.codec_tags.get(codec.name):
        context.codec_tag = codec_tag
    return stream


def set_stream_properties(stream: VideoStream, settings: EncoderSettings) -> None:
    """Set every video property of `stream` that a container stores, so that no player has to guess one."""
    context = stream.cctx
    video = settings.video
    signal = video.signal
    context.width, context.height = video.width, video.height
    context.framerate = settings.rate
    context.pix_fmt = PACKED_RGB_FORMATS.get(signal.pixel_format, signal.pixel_format)
    context.color_primaries = signal.primaries
    context.color_trc = signal.transfer
    context.colorspace = UNSPECIFIED if signal.model == "gray" else signal.matrix
    context.color_range = FULL_RANGE if signal.is_full_range else VIDEO_RANGE
    context.chroma_sample_location = signal.siting
    context.field_order = _FIELD_ORDERS[video.field_order]
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        # Matroska's muxer reads the stream's value. PyAV warns that this attribute will stop aliasing the context's.
        stream.sample_aspect_ratio = context.sample_aspect_ratio = video.pixel_aspect
