"""Reading a movie or an animation as plates."""

import threading
import zlib
from contextlib import closing, suppress
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import OpenImageIO as oiio
from av.container import InputContainer
from av.video.reformatter import VideoReformatter

from acutance.core.arrays.array_types import Pixels, make_placeholder
from acutance.core.colour import conversion as colour
from acutance.core.errors import AcutanceError
from acutance.core.io.colour_tags import COLORSPACE_ATTRIBUTE
from acutance.core.io.formats import trailer
from acutance.core.io.movies.colour_description import UNSPECIFIED
from acutance.core.io.movies.decoder import CorruptFrameError, DecodedFrame, FrameDecoder
from acutance.core.io.movies.demuxer import get_video_stream, open_movie
from acutance.core.io.movies.ffmpeg import to_fraction
from acutance.core.io.movies.fitting import fit_part
from acutance.core.io.movies.index import FrameIndex
from acutance.core.io.movies.input_formats import get_input_format
from acutance.core.io.movies.properties import PropertyReader, TagOverrides, VideoProperties
from acutance.core.io.movies.ycbcr import convert_to_channels
from acutance.core.io.stills.read import describe_first_frame
from acutance.core.plate import straight_alpha
from acutance.core.plate.metadata import remove_attributes
from acutance.core.plate.model import Part, Plate
from acutance.core.plate.orientation import to_display_orientation
from acutance.core.plate.plane_store import check_size
from acutance.core.system.utf8 import escape_invalid_utf8
from acutance.core.video.thumbnails import THUMBNAIL_HEIGHT, THUMBNAIL_WIDTH, Thumbnail, make_blank_thumbnail
from acutance.core.video.timing import Timecode, Timeline


class Movie:
    """Random access to the frames of the movie at `path`, numbered from `first_frame`. It is thread-safe.

    `colorspace` and `overrides` replace the file's tags. With `fit_size`, every frame has the first frame's size.
    `video` has the first frame's properties, and `extras` has the unsupported data of every frame read so far.

    While `conceals_errors` is set, a corrupt frame raises no error: it is concealed, and entered in `concealed_frames`
    with the cause.
    """

    def __init__(
        self,
        path: Path,
        *,
        first_frame: int = 1,
        colorspace: str | None = None,
        overrides: TagOverrides | None = None,
        fit_size: bool = True,
    ) -> None:
        self.path = path
        self._file_version = _get_file_version(path)
        self._fit_size = fit_size
        self._lock = threading.RLock()
        self._index = FrameIndex.from_file(path)
        self._decoder = FrameDecoder(self._index)
        # The search for cuts runs ahead of the render, so sharing a decoder would make both seek.
        self._thumbnail_decoder = FrameDecoder(self._index)
        self._reformatter = VideoReformatter()
        self.frames = range(first_frame, first_frame + self._index.frame_count)
        self.clocks = self._index.clocks
        self.conceals_errors = False
        self.concealed_frames: dict[int, str] = {}
        # The indices known so far in a run of corrupt frames, and the frame that replaces them.
        self._substitute: tuple[range, DecodedFrame] | None = None
        with open_movie(path) as container:
            stream = get_video_stream(container, path)
            check_size(path, stream.cctx.width, stream.cctx.height, 4)
            first_decoded = _try_decoding(self._decoder, 0)
            self._property_reader = PropertyReader.from_stream(
                path, container, stream, first_frame=first_decoded, overrides=overrides or TagOverrides()
            )
            self.video = self._property_reader.read_properties(first_decoded)
            self._extradata_checksum = zlib.crc32(stream.cctx.extradata or b"")
            timecode = _read_timecode(container, self._index.rate)
            self.timeline = Timeline(self._index.ticks, to_fraction(stream.time_base), self._index.rate, timecode)
            self._input_format = get_input_format(container)
        self.extras = dict.fromkeys(self.video.extras)
        self._segment_properties = {self._get_configuration(0): self.video}
        self._declared_colorspace: str | None
        if self.is_animation:
            still = describe_first_frame(path, colorspace)
            self._declared_colorspace = still.colorspace
            self._header = remove_attributes(still.parts[0].header, "oiio:subimages|gif:.*")
        else:
            self.timeline = self.timeline.snap_to_rate()
            self._declared_colorspace = self._find_declared_colorspace(colorspace)
            self._header = oiio.ImageSpec()
        self.colorspace = self._get_colorspace(self.video)

    @property
    def file_type(self) -> str:
        return self._input_format.file_type

    @property
    def is_animation(self) -> bool:
        return self._input_format.is_animation

    @property
    def decoded_packet_count(self) -> int:
        return self._decoder.decoded_packet_count

    def check_unchanged(self) -> None:
        """Raise if the file has been replaced, modified or deleted since it was indexed."""
        if _get_file_version(self.path) != self._file_version:
            raise AcutanceError(f"{self.path}: the file changed during the render; run again with --resume")

    def close(self) -> None:
        """Release the file and the decoded frames. Requesting a frame opens it again."""
        with self._lock:
            self._substitute = None
            self._decoder.close()
            self._thumbnail_decoder.close()

    def __del__(self) -> None:
        with suppress(AttributeError):
            self._decoder.close()
            self._thumbnail_decoder.close()

    def describe(self, frame: int) -> Plate:
        """Return `frame` with placeholder planes. At most the first frame of its segment is decoded, and only once."""
        index = self._get_index(frame)
        video = self._get_segment_properties(index)
        names = ("Y" if video.signal.model == "gray" else "RGB") + ("A" if video.signal.has_alpha else "")
        channels = dict.fromkeys(names, make_placeholder((video.height, video.width)))
        return self._make_plate(self._make_part(index, video, channels), video)

    def read_frame(self, frame: int, *, is_interlaced: bool | None = None, omits_chroma: bool = False) -> Plate:
        """Decode `frame`, and return it with its orientation applied.

        `is_interlaced` says whether rows of chroma alternate between fields. It defaults to the frame's flag.
        `omits_chroma` is as in `convert_to_channels`, which is then several times as fast.
        """
        index = self._get_index(frame)
        try:
            with self._lock:
                decoded = self._decode_or_conceal(index)
                video = self._property_reader.read_properties(decoded)
                self.extras |= dict.fromkeys(video.extras)
        finally:
            self.check_unchanged()
        if is_interlaced is None:
            is_interlaced = decoded.image.interlaced_frame
        channels = convert_to_channels(
            decoded.image, video.signal, is_interlaced=is_interlaced, omits_chroma=omits_chroma
        )
        part = _premultiply(self._make_part(index, video, channels), video)
        expected = self._get_segment_properties(index)
        if (video.width, video.height) != (expected.width, expected.height):
            part = fit_part(part, float(video.pixel_aspect), expected.display_window, float(expected.pixel_aspect))
            part.header.attribute("PixelAspectRatio", float(expected.pixel_aspect))
        return self._make_plate(part, video)

    def read_thumbnail(self, frame: int) -> Thumbnail:
        """Return the thumbnail of `frame`, which is blank if it is corrupt. It is several times as fast as a plate."""
        with self._lock:
            decoded = _try_decoding(self._thumbnail_decoder, self._get_index(frame))
            if decoded is None:
                return make_blank_thumbnail()
            image = self._reformatter.reformat(
                decoded.image, THUMBNAIL_WIDTH, THUMBNAIL_HEIGHT, "gray", interpolation="AREA"
            )
            return np.array(image.to_ndarray(), np.uint8)

    def find_key_frame(self, frame: int) -> int:
        """Return the nearest key frame at or before `frame`."""
        order = self._index.order
        entries = self._index.table.entries
        indices = range(min(self._get_index(frame), len(order) - 1), 0, -1)
        return self.frames[next((index for index in indices if entries[order[index]].is_key), 0)]

    def compute_fingerprint(self, frame: int) -> object:
        """Return plain values that change if the plate of `frame` would, and depend on no unrelated frame."""
        index = frame - self.frames.start
        if not 0 <= index < len(self._index.order):
            return None
        entries = self._index.table.entries
        entry = entries[self._index.order[index]]
        if entry.checksum is None:
            with self.path.open("rb") as file:
                file.seek(entry.position or 0)
                checksums = [zlib.crc32(file.read(entry.size))]
        else:
            checksums = [entries[number].checksum or 0 for number in self._decoder.get_group_ends(index)]
        timecode = self.timeline.timecode and str(self.timeline.timecode.add_frames(index))
        configuration = [self._extradata_checksum, repr(self._get_configuration(index))]
        return [repr(self.video), configuration, str(self.colorspace), str(self.timeline.rate), timecode, checksums]

    def _get_index(self, frame: int) -> int:
        if frame not in self.frames:
            raise AcutanceError(f"{self.path}: has no frame {frame}; its frames are {self.frames[0]}-{self.frames[-1]}")
        return frame - self.frames.start

    def _decode_or_conceal(self, index: int) -> DecodedFrame:
        try:
            return self._decoder.decode_frame(index)
        except CorruptFrameError as error:
            frame = self.frames[index]
            concealed = self.conceals_errors and (error.concealed or self._find_substitute(index))
            if concealed:
                self.concealed_frames[frame] = str(error)
                return concealed
            cause = str(error)
            if error.index is not None and error.index != index:
                cause = f"it is decoded after frame {self.frames[error.index]}, and there {cause}"
            raise AcutanceError(f"{self.path}: frame {frame} is truncated or corrupt: {cause}") from error

    def _find_substitute(self, index: int) -> DecodedFrame | None:
        """Return the last intact frame before `index` or, if there is none, the first after it."""
        frame_count = len(self._index.order)
        known_run, substitute = self._substitute or (range(0), None)
        with closing(FrameDecoder(self._index)) as decoder:
            for candidate in (*range(min(index, frame_count - 1), -1, -1), *range(index + 1, frame_count)):
                if substitute and candidate in known_run:
                    self._substitute = range(known_run.start, max(index + 1, known_run.stop)), substitute
                    return substitute
                if candidate != index and (decoded := _try_decoding(decoder, candidate)):
                    self._substitute = range(candidate if candidate < index else 0, max(index, candidate) + 1), decoded
                    return decoded
        return None

    def _get_configuration(self, index: int) -> object:
        order = self._index.order
        return self._index.table.get_segment(order[min(index, len(order) - 1)]).configuration

    def _get_segment_properties(self, index: int) -> VideoProperties:
        """Return the properties of the segment that has frame `index`, with the size that its frames are given."""
        configuration = self._get_configuration(index)
        with self._lock:
            if configuration not in self._segment_properties:
                indices = range(len(self._index.order))
                first_index = next(other for other in indices if self._get_configuration(other) == configuration)
                with closing(FrameDecoder(self._index)) as decoder:
                    decoded = _try_decoding(decoder, first_index)
                video = self._property_reader.read_properties(decoded) if decoded else self.video
                check_size(self.path, video.width, video.height, 4)
                if self._fit_size and (video.width, video.height) != (self.video.width, self.video.height):
                    display = self.video.display_window
                    video = replace(
                        video, width=display.width, height=display.height, pixel_aspect=self.video.pixel_aspect
                    )
                self._segment_properties[configuration] = video
            return self._segment_properties[configuration]

    def _find_declared_colorspace(self, override: str | None) -> str | None:
        """Return the colour space from `override`, an OCIO file rule or the file's note, or None to use the tags."""
        name = (
            override
            or colour.get_file_rule_space(self.path)
            or trailer.find_record(self.path, f"{COLORSPACE_ATTRIBUTE}=", self._input_format.name)
        )
        if not name and self.video.signal.transfer == self.video.signal.primaries == UNSPECIFIED:
            name = colour.get_extension_rule_space(self.path) or ""
        return colour.resolve_colorspace(name) if name else None

    def _get_colorspace(self, video: VideoProperties) -> str:
        return self._declared_colorspace or video.signal.colorspace

    def _make_part(self, index: int, video: VideoProperties, channels: dict[str, Pixels]) -> Part:
        pixel_type = "uint8" if video.signal.bit_depth == 8 else "uint16"
        header = oiio.ImageSpec(video.width, video.height, len(channels), pixel_type)
        header.channelnames = tuple(channels)
        header.extra_attribs = self._header.extra_attribs
        header.attribute("oiio:UnassociatedAlpha", int(video.alpha_mode == "straight"))
        header.attribute("oiio:BitsPerSample", video.signal.bit_depth)
        if not self.is_animation:
            header.attribute("PixelAspectRatio", float(video.pixel_aspect))
        # A rotation in the bitstream is stated only in the first frame.
        if self.video.orientation != 1:
            header.attribute("Orientation", self.video.orientation)
        self.timeline.write_attributes(header, index)
        return Part(dict(channels), video.data_window, video.display_window, header)

    def _make_plate(self, part: Part, video: VideoProperties) -> Plate:
        return Plate(
            (to_display_orientation(part),), self._get_colorspace(video), escape_invalid_utf8(self.path), self.file_type
        )


def _try_decoding(decoder: FrameDecoder, index: int) -> DecodedFrame | None:
    try:
        return decoder.decode_frame(index)
    except CorruptFrameError:
        return None


def _premultiply(part: Part, video: VideoProperties) -> Part:
    """Return `part`, which has a frame's stored values, premultiplied over black."""
    if not video.signal.has_alpha or video.alpha_mode == "premultiplied":
        return part
    if video.alpha_mode == "straight":
        return straight_alpha.premultiply_part(part)
    return part.with_pixels("RGB", part.pixels("RGB") + part.get_plane("A")[..., None] - 1)


def _get_file_version(path: Path) -> tuple[int, ...] | None:
    """Return the inode, size and modification time of `path`, or None if it cannot be accessed."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _read_timecode(container: InputContainer, rate: Fraction) -> Timecode | None:
    """Return the first timecode in the tags of any stream of `container` or in its own, counted at `rate`."""
    tag_sets = [*(stream.metadata for stream in container.streams), container.metadata]
    texts = (text for tags in tag_sets for name, text in tags.items() if name.lower() == "timecode")
    return Timecode.parse(next(texts, ""), rate)
