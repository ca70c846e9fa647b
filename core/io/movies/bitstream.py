"""Parsing a video packet without decoding it: sequence headers, field coding and illegal data."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_START_CODE = b"\0\0\1"
# NAL unit types, from ITU-T H.264 table 7-1 and H.265 table 7-1.
_SLICE_TYPES = {"h264": range(1, 6), "hevc": range(32)}
_SPS_TYPES = {"h264": 7, "hevc": 33}
# Offset of the byte in an avcC or hvcC record that gives the size of each NAL unit's length prefix.
_LENGTH_SIZE_OFFSETS = {"h264": 4, "hevc": 21}
# H.264 profiles whose SPS states chroma format, bit depths and scaling lists.
_HIGH_PROFILES = (44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244)
_SLICE_HEADER_BYTES = 24
# An MPEG-1 or MPEG-2 sequence header's size, aspect ratio and frame rate, and a sequence display extension's colour.
_MPEG_SEQUENCE_FIELDS = re.compile(rb"\x00\x00\x01(?:\xb3.{4}|\xb5[\x21\x23\x25\x27\x29\x2b].{3})", re.DOTALL)
_MPEG_HEADER_BYTES = 512
_VP8_SHOW_FRAME = 0x10


class PacketHeader(NamedTuple):
    """`parameters` is the CRC-32 of the packet's sequence header, or None if it has none.

    `is_second_field`: it completes the frame that the previous packet began. `is_shown` is False for a reference
    frame that is never displayed.
    """

    parameters: int | None = None
    is_second_field: bool = False
    is_shown: bool = True


class _FieldSyntax(NamedTuple):
    """The SPS values that locate field_pic_flag in an H.264 slice header."""

    frame_number_bits: int
    has_colour_plane_id: bool


class BitstreamParser:
    """Parses the packets of one video stream, in file order. `codec_name` is FFmpeg's canonical name."""

    def __init__(self, codec_name: str, extradata: bytes) -> None:
        self._codec_name = codec_name
        self._field_syntax: _FieldSyntax | None = None
        # The frame_num and bottom_field_flag of a field that has no pair yet.
        self._unpaired_field: tuple[int, int] | None = None
        self.set_extradata(extradata)

    def set_extradata(self, extradata: bytes) -> None:
        offset = _LENGTH_SIZE_OFFSETS.get(self._codec_name, len(extradata))
        is_record = len(extradata) > offset and not extradata.startswith((_START_CODE, b"\0" + _START_CODE))
        self._length_size = (extradata[offset] & 3) + 1 if is_record else 0
        if self._codec_name == "h264" and is_record:
            self._field_syntax = _parse_sps(extradata[9 : 8 + int.from_bytes(extradata[6:8])])

    def parse_header(self, data: bytes) -> PacketHeader:
        if self._codec_name in ("mpeg1video", "mpeg2video"):
            fields = _MPEG_SEQUENCE_FIELDS.findall(data, 0, _MPEG_HEADER_BYTES)
            return PacketHeader(zlib.crc32(b"".join(fields)) if fields else None)
        if self._codec_name == "vp8":
            return PacketHeader(is_shown=bool(data[0] & _VP8_SHOW_FRAME))
        parameters = None
        coded_fields = []
        for unit_type, unit in self._split_nal_units(data):
            if unit_type == _SPS_TYPES[self._codec_name]:
                parameters = zlib.crc32(unit.rstrip(b"\0"), parameters or 0)
                if self._codec_name == "h264":
                    self._field_syntax = _parse_sps(unit[1:])
            elif self._field_syntax and unit_type in _SLICE_TYPES["h264"]:
                coded_fields += _parse_field(unit[1:_SLICE_HEADER_BYTES], self._field_syntax)
        field = coded_fields[0] if len(coded_fields) == 1 else None
        is_second_field = field is not None and self._unpaired_field == (field[0], 1 - field[1])
        self._unpaired_field = None if is_second_field else field
        return PacketHeader(parameters, is_second_field=is_second_field)

    def has_zero_run(self, data: bytes) -> bool:
        """Return whether a slice contains the bytes 00 00 00, which H.264 and H.265 forbid and FFmpeg accepts."""
        # Some encoders pad slices with zeros, so trailing ones are not counted.
        return any(
            unit_type in _SLICE_TYPES[self._codec_name] and b"\0\0\0" in unit.replace(b"\0\0\0\1", b"\1").rstrip(b"\0")
            for unit_type, unit in self._split_nal_units(data)
        )

    def _split_nal_units(self, data: bytes) -> Iterator[tuple[int, bytes]]:
        """Yield the type and the bytes of each NAL unit; nothing for a codec that has none."""
        if self._codec_name not in _SLICE_TYPES:
            return
        units = _split_by_length(data, self._length_size) if self._length_size else data.split(_START_CODE)[1:]
        for unit in filter(None, units):
            yield (unit[0] & 0x1F if self._codec_name == "h264" else unit[0] >> 1 & 0x3F), unit


def _split_by_length(data: bytes, length_size: int) -> Iterator[bytes]:
    offset = 0
    while offset + length_size < len(data):
        start = offset + length_size
        offset = start + int.from_bytes(data[offset:start])
        yield data[start:offset]


class _BitReader:
    """Reads a NAL unit's payload. Raises ValueError past its end."""

    def __init__(self, payload: bytes) -> None:
        unescaped = payload.replace(b"\0\0\3", b"\0\0")
        self._bits = f"{int.from_bytes(unescaped):0{8 * len(unescaped)}b}"
        self._offset = 0

    def read_bits(self, count: int) -> int:
        self._offset += count
        return int(self._bits[self._offset - count : self._offset], 2)

    def read_golomb(self) -> int:
        zero_count = self._bits.index("1", self._offset) - self._offset
        return self.read_bits(2 * zero_count + 1) - 1

    def skip_golombs(self, count: int) -> None:
        for _ in range(count):
            self.read_golomb()


def _parse_sps(payload: bytes) -> _FieldSyntax | None:
    """Parse an H.264 SPS (section 7.3.2.1.1). Return None if it permits no field coding, or is malformed."""
    bits = _BitReader(payload)
    has_colour_plane_id = False
    with suppress(ValueError):
        profile = bits.read_bits(24) >> 16
        bits.skip_golombs(1)
        if profile in _HIGH_PROFILES:
            is_444 = bits.read_golomb() == 3
            has_colour_plane_id = is_444 and bool(bits.read_bits(1))
            bits.skip_golombs(2)
            if bits.read_bits(2) & 1:
                _skip_scaling_lists(bits, 12 if is_444 else 8)
        frame_number_bits = bits.read_golomb() + 4
        picture_order_type = bits.read_golomb()
        if picture_order_type == 0:
            bits.skip_golombs(1)
        elif picture_order_type == 1:
            bits.read_bits(1)
            bits.skip_golombs(2)
            bits.skip_golombs(bits.read_golomb())
        # The reference count, the gaps flag, the width and the height precede frame_mbs_only_flag.
        bits.skip_golombs(1)
        bits.read_bits(1)
        bits.skip_golombs(2)
        if not bits.read_bits(1):
            return _FieldSyntax(frame_number_bits, has_colour_plane_id)
    return None


def _skip_scaling_lists(bits: _BitReader, list_count: int) -> None:
    for list_index in range(list_count):
        if not bits.read_bits(1):
            continue
        scale = 8
        for _ in range(16 if list_index < 6 else 64):
            code = bits.read_golomb()
            scale = (scale + ((code + 1) // 2 if code % 2 else -code // 2)) % 256
            if scale == 0:
                break


def _parse_field(slice_header: bytes, syntax: _FieldSyntax) -> list[tuple[int, int]]:
    """Return [(frame_num, bottom_field_flag)] for the first slice of a field, and [] for any other slice."""
    bits = _BitReader(slice_header)
    with suppress(ValueError):
        if bits.read_golomb() == 0:
            bits.skip_golombs(2)
            if syntax.has_colour_plane_id:
                bits.read_bits(2)
            frame_number = bits.read_bits(syntax.frame_number_bits)
            if bits.read_bits(1):
                return [(frame_number, bits.read_bits(1))]
    return []
