"""The adapters for DPX (SMPTE 268) and Cineon.

They correct OpenImageIO's handling of user data, the file name field and 10-bit greyscale.
"""

import os
import re
import struct
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import OpenImageIO as oiio

from acutance.core.arrays.array_types import Pixels
from acutance.core.colour import conversion as colour
from acutance.core.colour.conversion import DISPLAY, LINEAR, LOG
from acutance.core.colour.icc import ProfileSpace
from acutance.core.io.colour_tags import COLORSPACE_ATTRIBUTE, resolve_tag_name
from acutance.core.io.formats.adapter import FileFormat, FormatAdapter, ImageFile
from acutance.core.plate.model import Part
from acutance.core.video.timing import read_frame_rate

# Byte offsets of header fields.
_DATA_OFFSET_FIELD = 4
_FILE_SIZE_FIELD = 16
_FILE_NAME_FIELD = 36
_PACKING_FIELD = 804
_FILE_NAME_BYTES = 100
_FILLED_METHOD_A, _FILLED_METHOD_B = 1, 2
_MAX_CODE = 1023
# The bit positions of a 32-bit word's three greyscale samples, above any filling.
_SAMPLE_SHIFTS = np.array([0, 10, 20], np.uint32)
# FFmpeg assumes unpadded rows if the creator or the input device field, by offset and size, starts with these.
_UNPADDED_SCANNERS = {(160, 100): b"Lasergraphics Inc.", (1556, 32): b"Scanity"}
# User data starts with a field that identifies its owner.
_USER_ID = b"Acutance".ljust(32, b"\0")
# Acutance's entries in user data: a provenance record, or a line with a colour space's name.
_ACUTANCE_ENTRY = re.compile(rb"acutance-1:\w+:\w{8}|acutance:colorspace=(.*)\n")
_TRANSFER_NAMES = {LINEAR: "Linear", LOG: "Printing density", DISPLAY: "ITU-R 709-4"}


class CineonAdapter(FormatAdapter):
    def read_colorspace(self, header: oiio.ImageSpec, default: str | None = None) -> str:
        """Return the transfer type that `header` declares, refined by a named colour space of that type."""
        transfer_type = _read_transfer_type(header)
        space = resolve_tag_name(header.get_string_attribute(COLORSPACE_ATTRIBUTE))
        if space and (colour.is_data(space) or colour.get_transfer_type(space) == transfer_type):
            return space
        is_unspecified = header.get_string_attribute("dpx:Transfer").lower() in ("", "user defined", "undefined")
        if default and (is_unspecified or colour.get_transfer_type(default) == transfer_type):
            return default
        return transfer_type


class DpxAdapter(CineonAdapter):
    def amend_header(self, file: ImageFile, part_index: int, header: oiio.ImageSpec) -> None:
        """Remove Acutance's entries from the user data, since they describe only the file that contains them."""
        user_data = _get_user_data(header)
        for name in filter(None, _ACUTANCE_ENTRY.findall(user_data)):
            header.attribute(COLORSPACE_ATTRIBUTE, name.decode(errors="replace"))
        remainder = _ACUTANCE_ENTRY.sub(b"", user_data)
        _set_user_data(header, b"" if remainder == _USER_ID else remainder)

    def read_pixels(self, file: ImageFile, part_index: int, header: oiio.ImageSpec) -> Pixels | None:
        return _read_filled_greyscale(file.path, header) if part_index == 0 and _is_10_bit_greyscale(header) else None

    def prepare_header(self, header: oiio.ImageSpec, *, is_same_format: bool) -> None:
        if not is_same_format and (frame_rate := read_frame_rate(header)):
            header.attribute("dpx:FrameRate", float(frame_rate))

    def can_declare_colorspace(self, file_format: FileFormat, space: str) -> bool:
        return not isinstance(space, ProfileSpace)

    def set_colour_tags(
        self, file_format: FileFormat, header: oiio.ImageSpec, source_header: oiio.ImageSpec, space: str
    ) -> None:
        transfer_type = colour.get_transfer_type(space)
        header.attribute("dpx:Transfer", _TRANSFER_NAMES[transfer_type])
        if _read_transfer_type(source_header) == transfer_type:
            for name in "dpx:Transfer", "dpx:Colorimetric":
                if value := source_header.get_string_attribute(name):
                    header.attribute(name, value)
        if space != transfer_type:
            header.attribute(COLORSPACE_ATTRIBUTE, space)

    def finalise_headers(self, headers: Sequence[oiio.ImageSpec], source_header: oiio.ImageSpec, space: str) -> None:
        for header in headers:
            # OpenImageIO would derive tags from this, and overwrite ours.
            header.erase_attribute("oiio:ColorSpace")

    def embed_colorspace_name(self, header: oiio.ImageSpec, name: str) -> None:
        _append_user_data(header, f"{COLORSPACE_ATTRIBUTE}={name}\n")

    def embed_provenance(self, header: oiio.ImageSpec, record: str) -> None:
        _append_user_data(header, record)

    def patch_file(self, path: Path, final_name: str, parts: Sequence[Part]) -> None:
        if _is_10_bit_greyscale(parts[0].header):
            _write_filled_greyscale(path, parts[0].pixels()[..., 0])
        # OpenImageIO records the temporary file's name.
        with path.open("r+b") as file:
            file.seek(_FILE_NAME_FIELD)
            file.write(os.fsencode(final_name)[: _FILE_NAME_BYTES - 1].ljust(_FILE_NAME_BYTES, b"\0"))


def _read_transfer_type(header: oiio.ImageSpec) -> str:
    transfer = header.get_string_attribute("dpx:Transfer").lower()
    if transfer == "linear":
        return LINEAR
    return DISPLAY if any(word in transfer for word in ("itu", "smpte", "video")) else LOG


def _append_user_data(header: oiio.ImageSpec, text: str) -> None:
    _set_user_data(header, (_get_user_data(header) or _USER_ID).ljust(len(_USER_ID), b"\0") + text.encode())


def _is_10_bit_greyscale(header: oiio.ImageSpec) -> bool:
    return header.nchannels == 1 and header.get_int_attribute("oiio:BitsPerSample") == 10


def _read_filled_greyscale(path: Path, header: oiio.ImageSpec) -> Pixels | None:
    """Return (h, w, 1) pixels, or None if the samples are packed or too few.

    OpenImageIO shears the unpadded rows that film scanners write, and misreads a padded row's last word.
    """
    height, width = header.height, header.width
    content = path.read_bytes()
    byte_order = _get_byte_order(content)
    (offset,) = struct.unpack_from(f"{byte_order}I", content, _DATA_OFFSET_FIELD)
    (packing,) = struct.unpack_from(f"{byte_order}H", content, _PACKING_FIELD)
    if packing not in (_FILLED_METHOD_A, _FILLED_METHOD_B):
        return None
    words = np.frombuffer(content, f"{byte_order}u4", (len(content) - offset) // 4, offset)
    shifts = _SAMPLE_SHIFTS + np.uint32(2 if packing == _FILLED_METHOD_A else 0)
    codes = (words[:, None] >> shifts & _MAX_CODE).astype(np.int16).ravel()
    padded_width = -(-width // 3) * 3
    if len(codes) < height * width:
        return None
    rows = codes[: height * width].reshape(height, width)
    # No field declares the row layout. If both fit its size, the wrong one is sheared, so its rows differ more.
    if len(codes) >= height * padded_width:
        padded = codes[: height * padded_width].reshape(height, padded_width)
        padded = padded[:, :width]
        if np.abs(np.diff(padded, axis=0)).sum() <= np.abs(np.diff(rows, axis=0)).sum():
            rows = padded
    pixels: Pixels = rows[..., None] / np.float32(_MAX_CODE)
    return pixels


def _write_filled_greyscale(path: Path, plane: Pixels) -> None:
    """Replace a 10-bit greyscale file's pixels with filled words and padded rows. OpenImageIO only packs them."""
    codes = np.round(np.nan_to_num(plane).clip(0, 1) * _MAX_CODE).astype(np.uint32)
    # OpenImageIO reads a row's last word backwards if it is partly filled. Padding with its first sample suits it too.
    width = codes.shape[1]
    columns = [*range(width), *[width // 3 * 3] * (-width % 3)]
    triplets = codes[:, columns].reshape(-1, 3)
    words = np.bitwise_or.reduce(triplets << (_SAMPLE_SHIFTS + np.uint32(2)), 1)
    content = path.read_bytes()
    byte_order = _get_byte_order(content)
    (offset,) = struct.unpack_from(f"{byte_order}I", content, _DATA_OFFSET_FIELD)
    file_header = bytearray(content[:offset])
    struct.pack_into(f"{byte_order}I", file_header, _FILE_SIZE_FIELD, offset + words.nbytes)
    struct.pack_into(f"{byte_order}H", file_header, _PACKING_FIELD, _FILLED_METHOD_A)
    for (start, size), scanner in _UNPADDED_SCANNERS.items():
        if file_header.startswith(scanner, start):
            struct.pack_into(f"{size - 1}sx", file_header, start, b"from " + file_header[start : start + size])
    path.write_bytes(file_header + words.astype(f"{byte_order}u4").tobytes())


def _get_byte_order(content: bytes) -> str:
    return ">" if content.startswith(b"SDPX") else "<"


def _get_user_data(header: oiio.ImageSpec) -> bytes:
    data = header.getattribute("dpx:UserData")
    return b"" if data is None else bytes(data)


def _set_user_data(header: oiio.ImageSpec, data: bytes) -> None:
    header.erase_attribute("dpx:UserData")
    if data:
        header.attribute("dpx:UserData", f"uint8[{len(data)}]", np.frombuffer(data, np.uint8))
