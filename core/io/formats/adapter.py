"""The interface between a still format and the code that reads and writes plates: capabilities, and an adapter."""

from collections.abc import Collection, Sequence
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import OpenImageIO as oiio
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.colour.conversion import DISPLAY
from acutance.core.errors import AcutanceError
from acutance.core.io import colour_tags
from acutance.core.plate.model import Part
from acutance.core.plate.plane_store import MAX_IMAGE_SIZE

Depth = Literal["uint8", "uint10", "uint12", "uint16", "half", "float"]

INCOMPLETE_FILE_MESSAGE = "the file does not read back; is the disk full?"
PROVENANCE_ATTRIBUTE = "acutance:seal"
_MAX_MESSAGE_LENGTH = 300


def to_single_line(message: str) -> str:
    """Return a library's error `message` as one short line, without duplicates."""
    lines = dict.fromkeys(line.strip() for line in message.splitlines() if line.strip())
    return "; ".join(lines)[:_MAX_MESSAGE_LENGTH]


def has_integer_planes(parts: Sequence[Part]) -> bool:
    return any(plane.dtype == np.uint32 for part in parts for plane in part.channels.values())


@dataclass(frozen=True)
class ImageFile:
    """An open still. `path` is the user's. `opened_path` is what `reader` has open: that file, a link or a copy."""

    path: Path
    opened_path: Path
    reader: oiio.ImageInput

    def read_channels(self, part_index: int, channels: range, pixel_type: oiio.BASETYPE) -> Pixels:
        """Return `channels` of part `part_index` as (height, width, channels) of `pixel_type`."""
        pixels = self.reader.read_image(part_index, 0, channels.start, channels.stop, pixel_type)
        if pixels is None or self.reader.has_error:
            raise AcutanceError(f"{self.path}: truncated or corrupt: {to_single_line(self.reader.geterror())}")
        return pixels


class FormatAdapter:
    """The steps of reading and writing that depend on the format. The defaults leave the work to OpenImageIO.

    A method that takes a `header` and returns nothing edits it in place.
    """

    # Reading.

    def needs_conversion(self, path: Path, opened_path: Path, signature: bytes) -> bool:
        """Return whether a file that starts with `signature` is in this format, and needs `convert_file`.

        Every adapter is asked about every file, and may raise `AcutanceError`, naming `path`, to reject it.
        """
        return False

    def convert_file(self, path: Path, directory: Path) -> Path:
        """Write a copy of `path` that OpenImageIO can read into `directory`, and return its path."""
        raise NotImplementedError

    def is_animation(self, file: ImageFile) -> bool:
        return False

    def get_format_name(self, file: ImageFile, header: oiio.ImageSpec) -> str:
        """Return the format name that the plate records."""
        return file.reader.format_name()

    def amend_header(self, file: ImageFile, part_index: int, header: oiio.ImageSpec) -> None:
        """Correct and complete the `header` that OpenImageIO reports for part `part_index`."""

    def list_read_warnings(self, path: Path, headers: Sequence[oiio.ImageSpec]) -> list[str]:
        """Return a message for each feature of `path` that is not read."""
        return []

    def list_sidecar_files(self, path: Path) -> list[Path]:
        """Return the other files that are read with `path`."""
        return []

    def read_colorspace(self, header: oiio.ImageSpec, default: str | None = None) -> str:
        """Return the colour space that the tags of `header` declare, else `default`, else the conventional one."""
        return colour_tags.read_standard_tags(header, default)

    def read_pixels(self, file: ImageFile, part_index: int, header: oiio.ImageSpec) -> Pixels | None:
        """Return a part's (height, width, channels) pixels, or None to have OpenImageIO decode them."""
        return None

    def needs_float64(self, header: oiio.ImageSpec) -> bool:
        """Return whether float32 would round the samples of the part that `header` describes."""
        return False

    def read_integer_planes(self, file: ImageFile, part_index: int) -> dict[str, NDArray[np.uint32]]:
        """Return a part's integer channels exactly, by name, if the format `has_integer_channels`."""
        return {}

    # Preparing headers for writing.

    def prepare_header(self, header: oiio.ImageSpec, *, is_same_format: bool) -> None:
        """Set the attributes that the writer needs. `is_same_format`: the source's own attributes are retained."""

    def set_pixel_types(
        self, header: oiio.ImageSpec, part: Part, requested_depth: Depth | None, data_channels: Collection[str]
    ) -> None:
        """Refine the single pixel type of `header`, which is for `part`. `data_channels` must not lose precision."""

    def choose_compression(self, requested: str, inherited: str) -> str:
        """Return the compression, given the user's and the source's in lower case. Any of the three may be empty."""
        return requested or inherited

    def can_declare_colorspace(self, file_format: FileFormat, space: str) -> bool:
        """Return whether other programs could tell from a file that it is in colour space `space`."""
        return file_format.has_icc_profile

    def set_colour_tags(
        self, file_format: FileFormat, header: oiio.ImageSpec, source_header: oiio.ImageSpec, space: str
    ) -> None:
        """Declare `space` in `header`, which is `source_header` without its colour tags."""
        colour_tags.set_standard_tags(header, space, has_icc_profile=file_format.has_icc_profile)

    def finalise_headers(self, headers: Sequence[oiio.ImageSpec], source_header: oiio.ImageSpec, space: str) -> None:
        """Edit the `headers` of all parts last. `source_header` is the first as it was before tagging with `space`."""

    def embed_colorspace_name(self, header: oiio.ImageSpec, name: str) -> None:
        """Store colour space `name` in `header`, if an attribute is not enough."""

    def embed_provenance(self, header: oiio.ImageSpec, record: str) -> None:
        """Store a provenance `record` in `header`, if the format `has_header_provenance`."""

    # Writing.

    def write_image(self, path: Path, header: oiio.ImageSpec, pixels: NDArray[np.uint8]) -> None:
        """Write (height, width, channels) `pixels` and `header` to `path`, if the format `has_custom_writer`."""
        raise NotImplementedError

    def get_writer_headers(self, parts: Sequence[Part]) -> list[oiio.ImageSpec]:
        """Return the headers with which OpenImageIO's writer is opened for `parts`."""
        return [part.header for part in parts]

    def encode_samples(self, planes: Sequence[NDArray[Any]], header: oiio.ImageSpec) -> NDArray[Any] | None:
        """Return `planes` as (height, width, channels) stored samples, or None to have OpenImageIO convert them."""
        return None

    def patch_file(self, path: Path, final_name: str, parts: Sequence[Part]) -> None:
        """Correct the file that OpenImageIO wrote to `path` from `parts`. It will be renamed to `final_name`."""

    def is_complete(self, path: Path) -> bool | None:
        """Return whether `path` was written to its end, or None if only decoding all of it can tell."""
        return None

    def has_valid_checksums(self, path: Path) -> bool:
        """Return whether `path` is intact, if the format `has_checksums`."""
        raise NotImplementedError


class StraightAlphaAdapter(FormatAdapter):
    """An adapter for a format whose alpha is straight, though OpenImageIO does not always report that."""

    def amend_header(self, file: ImageFile, part_index: int, header: oiio.ImageSpec) -> None:
        header.attribute("oiio:UnassociatedAlpha", 1)


@dataclass(frozen=True)
class FileFormat:
    """A still format's capabilities, and its adapter.

    `name` is OpenImageIO's. The first of `depths` and of `compressions` is the default. A format that has no `depths`
    is read-only.
    """

    name: str
    suffixes: tuple[str, ...]
    default_colorspace: str = DISPLAY
    depths: tuple[Depth, ...] = ()
    _: KW_ONLY
    adapter: FormatAdapter = field(default_factory=FormatAdapter)

    compressions: tuple[str, ...] = ()
    # Compressions that would corrupt data layers.
    lossy_compressions: tuple[str, ...] = ()
    # OpenImageIO's names for further pixel types, which a source retains but the user cannot request.
    retained_depths: tuple[str, ...] = ()
    # The default depth for a render in a data colour space, whose range an integer type would clip.
    data_depth: Depth | None = None
    # The depth for a source whose own the format lacks, if that has more than 12 bits.
    high_precision_depth: Depth | None = None
    # Which of grey, grey and alpha, RGB and RGBA it stores.
    channel_counts: tuple[int, ...] = (1, 2, 3, 4)
    # "either" follows the source.
    alpha_mode: Literal["premultiplied", "straight", "either"] = "premultiplied"
    # In pixels, for the width and for the height.
    max_size: int = MAX_IMAGE_SIZE
    # Its floats have no sign bit.
    is_unsigned: bool = False

    # Arbitrary named channels, in any number of parts.
    has_layers: bool = False
    # Its parts are independent images, each with its own size and colour space.
    has_pages: bool = False
    # Its first part is the flattened image, and the others are not read.
    has_flattened_image: bool = False
    # Its offsets define overscan. Other formats' offsets only position an image on a page.
    has_data_window: bool = False
    # Its integer channels are IDs, and are not normalised.
    has_integer_channels: bool = False
    # All its readers honour an orientation tag. Other formats are written in display orientation.
    has_orientation: bool = False
    has_gain_map: bool = False
    # CMYK, which is retained if the source has this format too.
    has_process_inks: bool = False
    # Any inks, from any source.
    has_named_inks: bool = False
    # OpenImageIO's open mode for each lower mip level.
    mip_level_mode: str = "AppendSubimage"

    has_icc_profile: bool = False
    # It can name a colour space that no config defines.
    has_interop_id: bool = False
    # It stores PQ, HLG or log in 16 bits, and declares that.
    has_hdr_transfer: bool = False
    # A colour space's name is appended to the file, if no tag declares it.
    has_colorspace_trailer: bool = True
    # The provenance record is in the header, not in a trailer.
    has_header_provenance: bool = False
    # It has checksums of its own, which filling in the provenance record's would invalidate.
    has_checksums: bool = False
    # The adapter encodes it, in 8 bits, in place of OpenImageIO.
    has_custom_writer: bool = False

    is_vector: bool = False
    # It stands for a frame that was decoded from a movie.
    is_video: bool = False
    # For a read-only format: the suffix of the nearest lossless format, which is written by default.
    substitute_suffix: str = ".tif"
    # For a read-only format: the name of the format that retains its colour space and depth.
    equivalent_format_name: str = "tiff"

    @property
    def is_writable(self) -> bool:
        return bool(self.depths)

    def is_equivalent_to(self, source_format: FileFormat) -> bool:
        """Return whether a plate from `source_format` retains its colour space and depth in this format."""
        return self.name == (source_format.name if source_format.is_writable else source_format.equivalent_format_name)
