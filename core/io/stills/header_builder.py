"""Building a still's headers: windows, metadata, pixel types, compression and colour tags."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import OpenImageIO as oiio

from acutance.core.colour import conversion as colour
from acutance.core.colour import icc
from acutance.core.io.colour_tags import is_profile_applicable, set_profile
from acutance.core.io.formats.adapter import PROVENANCE_ATTRIBUTE, Depth, FileFormat
from acutance.core.plate.metadata import get_icc_profile, is_tagged_as_data, remove_attributes, remove_colour_tags
from acutance.core.plate.model import Part
from acutance.core.resize.mipmaps import MIPMAPPED_ATTRIBUTE

# OpenEXR's level mode for a file without mip levels.
_ONE_LEVEL = 0
# Depths that OpenImageIO represents as uint16 with a bit count.
_PACKED_BIT_COUNTS = {"uint10": 10, "uint12": 12}
# Attributes that describe the source file's layout.
_LAYOUT_ATTRIBUTES = (
    "openexr:(chunkCount|levelmode|roundingmode)|"
    "oiio:(miplevels|subimages|SHA-1|RawColor|AverageColor|ConstantColor|RowsPerChunk)|thumbnail_.*|"
    "tiff:(RowsPerStrip|Compression|ColorMap.*|ColorSpace|PhotometricInterpretation)|Exif:Pixel[XY]Dimension|"
    f"cineon:.*|{PROVENANCE_ATTRIBUTE}"
)
# Attributes that apply only to the source's format.
_FORMAT_ATTRIBUTES = "compression|planarconfig|(tiff|jpeg|png|dpx|openexr|targa):(?!ColorSpace|sRGB|Transfer).*"


@dataclass(frozen=True)
class HeaderBuilder:
    """A builder of headers in `file_format`, for parts that were read from `source_format`."""

    file_format: FileFormat
    source_format: FileFormat

    @property
    def is_same_format(self) -> bool:
        """Whether the output has the source's format or its equivalent."""
        return self.file_format.is_equivalent_to(self.source_format)

    def create_header(self, part: Part) -> oiio.ImageSpec:
        """Return the header of `part` with its current windows and channels, without the source file's layout."""
        header = part.header.copy()
        header.x, header.y, header.width, header.height = part.data_window
        header.full_x, header.full_y, header.full_width, header.full_height = part.display_window
        if not self.file_format.has_data_window:
            header.x = header.y = header.full_x = header.full_y = 0
        names = tuple(part.channels)
        header.nchannels = len(names)
        header.channelnames = names
        header.alpha_channel = names.index("A") if "A" in names else -1
        header.z_channel = names.index("Z") if "Z" in names else -1
        header = remove_attributes(header, _LAYOUT_ATTRIBUTES)
        if header.get_string_attribute("openexr:lineOrder") != "increasingY":
            header = remove_attributes(header, "openexr:lineOrder")
        if not self.is_same_format:
            header = remove_attributes(header, _FORMAT_ATTRIBUTES)
        if self.source_format.name != self.file_format.name:
            header.tile_width = header.tile_height = header.tile_depth = 0
        is_straight = self.file_format.alpha_mode == "straight"
        if self.file_format.alpha_mode == "either":
            is_straight = bool(header.get_int_attribute("oiio:UnassociatedAlpha"))
        header.attribute("oiio:UnassociatedAlpha", int(is_straight))
        self.file_format.adapter.prepare_header(header, is_same_format=self.is_same_format)
        return header

    def set_pixel_types(
        self, header: oiio.ImageSpec, part: Part, requested_depth: Depth | None, data_channels: Collection[str]
    ) -> None:
        """Set `header` to `requested_depth`, else to the default for `part`. `data_channels` never lose precision."""
        depth = requested_depth or self._choose_default_depth(part)
        header.erase_attribute("oiio:BitsPerSample")
        header.channelformats = ()
        if bit_count := _PACKED_BIT_COUNTS.get(depth):
            header.attribute("oiio:BitsPerSample", bit_count)
        header.set_format(oiio.TypeDesc("uint16" if bit_count else depth))
        self.file_format.adapter.set_pixel_types(header, part, requested_depth, data_channels)

    def set_compression(
        self, header: oiio.ImageSpec, requested: str | None, data_channels: Collection[str]
    ) -> list[str]:
        """Set the compression of `header`. Return a warning if `data_channels` rule out the requested one."""
        requested = (requested or "").lower()
        inherited = header.get_string_attribute("compression").lower()
        method = (requested or inherited).partition(":")[0]
        if data_channels and method in self.file_format.lossy_compressions:
            lossless_method = self.file_format.compressions[0]
            header.attribute("compression", lossless_method)
            return [f"{method} would damage data layers, so their part is compressed with {lossless_method}"]
        if compression := self.file_format.adapter.choose_compression(requested, inherited):
            header.attribute("compression", compression)
        return []

    def apply_colour_tags(self, headers: Sequence[oiio.ImageSpec], space: str) -> list[oiio.ImageSpec]:
        """Return copies of one file's `headers` that declare `space`. The source's tags stay if they already do."""
        file_format = self.file_format
        are_tags_valid = colour.is_same_space(self.source_format.adapter.read_colorspace(headers[0]), space)
        if are_tags_valid and self.source_format.name == file_format.name and is_profile_applicable(headers[0]):
            new_headers = [header.copy() for header in headers]
        else:
            new_headers = [remove_colour_tags(header) for header in headers]
            for index, (source_header, header) in enumerate(zip(headers, new_headers, strict=True)):
                profile = get_icc_profile(source_header)
                is_profile_valid = are_tags_valid or icc.get_device_space(profile) == "cmyk"
                is_data_part = file_format.has_layers and index > 0 and is_tagged_as_data(source_header)
                if (
                    profile
                    and file_format.has_icc_profile
                    and is_profile_valid
                    and is_profile_applicable(source_header)
                ):
                    set_profile(header, profile)
                elif not is_data_part:
                    file_format.adapter.set_colour_tags(file_format, header, source_header, space)
        file_format.adapter.finalise_headers(new_headers, headers[0], space)
        return new_headers

    def _choose_default_depth(self, part: Part) -> str:
        """Return the source depth of the first channel of `part` if it suits the format, else the format's default."""
        file_format = self.file_format
        header = part.header
        bit_count = header.get_int_attribute("oiio:BitsPerSample")
        is_packed = bit_count in _PACKED_BIT_COUNTS.values()
        depths = {name: str(header.channelformat(index)) for index, name in enumerate(header.channelnames)}
        depth = depths.get(next(iter(part.channels)), str(header.format)) if depths else "float"
        if is_packed and f"uint{bit_count}" in file_format.depths:
            depth = f"uint{bit_count}"
        if self.is_same_format:
            is_suitable = depth in (*file_format.depths, *file_format.retained_depths)
        else:
            # Display-encoded and log values are conventionally integers, and eight bits are too few for log.
            needs_integers = file_format.default_colorspace != colour.LINEAR and depth in ("half", "float")
            needs_more_bits = file_format.default_colorspace == colour.LOG and depth == "uint8"
            is_suitable = depth in file_format.depths and not needs_integers and not needs_more_bits
        if is_suitable:
            return depth
        if file_format.high_precision_depth and depth != "uint8" and not is_packed:
            return file_format.high_precision_depth
        return file_format.depths[0]


def set_mip_levels(header: oiio.ImageSpec, *, is_allowed: bool) -> None:
    """Declare in `header` whether there will be mip levels. By default OpenImageIO expects them of any texture."""
    is_mipmapped = bool(is_allowed and header.tile_width and header.get_int_attribute(MIPMAPPED_ATTRIBUTE))
    header.attribute(MIPMAPPED_ATTRIBUTE, int(is_mipmapped))
    if is_mipmapped:
        header.attribute("textureformat", header.get_string_attribute("textureformat") or "Plain Texture")
    elif "Environment" in header.get_string_attribute("textureformat"):
        header.attribute("openexr:levelmode", _ONE_LEVEL)
    else:
        header.erase_attribute("textureformat")
