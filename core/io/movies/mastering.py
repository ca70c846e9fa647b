"""HDR mastering metadata: the mastering display (SMPTE ST 2086) and the content light levels (CTA-861.3)."""

import struct
from dataclasses import dataclass
from typing import Self

# FFmpeg's AVMasteringDisplayMetadata: ten rationals, then the flags has_primaries and has_luminance.
_FFMPEG_DISPLAY_LAYOUT = "22i"
# ST 2086 units in a chromaticity of one, and in one candela per square metre.
_UNITS_PER_CHROMATICITY = 50_000
_UNITS_PER_NIT = 10_000
# The boxes that contain a QuickTime track's sample entry, each with the offset of its first child in bytes.
_SAMPLE_ENTRY_PATH = ((b"moov", 8), (b"trak", 8), (b"mdia", 8), (b"minf", 8), (b"stbl", 8), (b"stsd", 16))
# The size of the sample entry's fixed fields, which its child boxes follow.
_SAMPLE_ENTRY_BYTES = 86
# By codec: the encoder's parameters for the display and for the light levels.
_PARAMETER_NAMES = {
    "h264": ("mastering-display", "cll"),
    "h265": ("master-display", "max-cll"),
    "av1": ("mastering-display", "content-light"),
}


@dataclass(frozen=True)
class MasteringMetadata:
    """A movie's mastering metadata. Either field is empty if the movie does not state it.

    `display` is in ST 2086's order and units: x and y of green, blue, red and white, then maximum and minimum
    luminance. `light_levels` are MaxCLL and MaxFALL.
    """

    display: tuple[int, ...] = ()
    light_levels: tuple[int, ...] = ()

    @classmethod
    def from_side_data(cls, display_data: bytes | None, light_level_data: bytes | None) -> Self:
        """Parse FFmpeg's mastering display and content light level side data."""
        display: tuple[int, ...] = ()
        if display_data and all((fields := struct.unpack_from(_FFMPEG_DISPLAY_LAYOUT, display_data))[-2:]):
            rationals = zip(fields[:20:2], fields[1:20:2], strict=True)
            values = [numerator / (denominator or 1) for numerator, denominator in rationals]
            points = [round(values[index] * _UNITS_PER_CHROMATICITY) & 0xFFFF for index in (2, 3, 4, 5, 0, 1, 6, 7)]
            luminances = [round(values[index] * _UNITS_PER_NIT) & 0xFFFFFFFF for index in (9, 8)]
            display = (*points, *luminances)
        light_levels = struct.unpack_from("2I", light_level_data) if light_level_data else ()
        return cls(display, tuple(min(level, 0xFFFF) for level in light_levels))

    def __bool__(self) -> bool:
        return bool(self.display or self.light_levels)

    def to_encoder_parameters(self, codec_name: str) -> list[str]:
        """Return the settings that make the encoder for `codec_name` write this in its bitstream, as HDR10 requires."""
        if codec_name not in _PARAMETER_NAMES:
            return []
        display_name, light_level_name = _PARAMETER_NAMES[codec_name]
        parameters = ["{}={},{}".format(light_level_name, *self.light_levels)] if self.light_levels else []
        if self.display:
            units = [_UNITS_PER_CHROMATICITY] * 8 + [_UNITS_PER_NIT] * 2
            decimals = [f"{value / unit:.5f}" for value, unit in zip(self.display, units, strict=True)]
            values = decimals if codec_name == "av1" else self.display
            parameters.append("{}=G({},{})B({},{})R({},{})WP({},{})L({},{})".format(display_name, *values))
        return parameters

    def insert_boxes(self, movie: bytes) -> bytes:
        """Return `movie` with this metadata in its sample entry. It is a one-track MOV or MP4 that ends with `moov`."""
        boxes = struct.pack(">I4s8H2I", 32, b"mdcv", *self.display) if self.display else b""
        boxes += struct.pack(">I4s2H", 12, b"clli", *self.light_levels) if self.light_levels else b""
        content = bytearray(movie)

        def grow_box(box_offset: int) -> None:
            (size,) = struct.unpack_from(">I", content, box_offset)
            struct.pack_into(">I", content, box_offset, size + len(boxes))

        offset = 0
        for box_type, child_offset in _SAMPLE_ENTRY_PATH:
            while content[offset + 4 : offset + 8] != box_type:
                offset += struct.unpack_from(">I", content, offset)[0]
            grow_box(offset)
            offset += child_offset
        grow_box(offset)
        offset += _SAMPLE_ENTRY_BYTES
        return bytes(content[:offset] + boxes + content[offset:])
