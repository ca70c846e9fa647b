"""The adapter for TIFF. OpenImageIO misreads or mislabels inks, min-is-white, Lab, and grey with extra channels."""

import os
import struct
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO as oiio
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.colour import icc
from acutance.core.io.formats import camera_raw
from acutance.core.io.formats.adapter import Depth, FormatAdapter, ImageFile
from acutance.core.plate.model import INKS, Part

COMPRESSIONS = ("zip", "lzw", "packbits", "none")
# From the TIFF 6.0 specification: photometric interpretations, extra sample types, tags and their types.
_MIN_IS_WHITE, _MIN_IS_BLACK, _SEPARATED, _LAB = 0, 1, 5, 8
_UNSPECIFIED, _PREMULTIPLIED, _STRAIGHT = 0, 1, 2
_PHOTOMETRIC, _INK_SET, _INK_NAMES, _NUMBER_OF_INKS, _EXTRA_SAMPLES = 262, 332, 333, 334, 338
_ASCII, _SHORT = 2, 3
_NOT_CMYK = 2

_WIDE_DTYPES = {oiio.UINT32: "uint32", oiio.INT32: "int32", oiio.DOUBLE: "float64"}
_PROCESS_INK_NAMES = (["c", "m", "y", "k"], ["cyan", "magenta", "yellow", "black"])
# The attribute that lists the ink names, one per line, unless they are exactly the four process inks.
_INK_NAMES_ATTRIBUTE = "tiff:InkNames"


class TiffAdapter(FormatAdapter):
    def amend_header(self, file: ImageFile, part_index: int, header: oiio.ImageSpec) -> None:
        if part_index == 0:
            camera_raw.check_tiff(file.path, header)
        is_float = header.format.basetype in (oiio.HALF, oiio.FLOAT, oiio.DOUBLE)
        if is_float or header.get_int_attribute("Exif:ColorSpace") != 1:
            # OpenImageIO reports sRGB for any page that has Exif.
            header.erase_attribute("oiio:ColorSpace")
        if header.get_string_attribute("tiff:ColorSpace") == "CIELAB":
            header.attribute("tiff:PhotometricInterpretation", _LAB)
        if _is_misread(header):
            _amend_channels(file.path, part_index, header)

    def read_pixels(self, file: ImageFile, part_index: int, header: oiio.ImageSpec) -> Pixels | None:
        if _is_misread(header):
            return _decode_page(file.path, part_index, header)
        if not _has_wide_samples(header):
            return None
        samples: NDArray[Any] = file.read_channels(part_index, range(header.nchannels), header.format.basetype)
        return samples if samples.dtype.kind == "f" else samples / np.iinfo(samples.dtype).max

    def needs_float64(self, header: oiio.ImageSpec) -> bool:
        return _has_wide_samples(header)

    def set_pixel_types(
        self, header: oiio.ImageSpec, part: Part, requested_depth: Depth | None, data_channels: Collection[str]
    ) -> None:
        header.attribute("tiff:half", int(header.format.basetype == oiio.HALF))
        # The source's predictor may not suit this pixel type.
        header.erase_attribute("tiff:Predictor")

    def choose_compression(self, requested: str, inherited: str) -> str:
        compression = requested or inherited
        return compression if compression.partition(":")[0] in COMPRESSIONS else COMPRESSIONS[0]

    def encode_samples(self, planes: Sequence[NDArray[Any]], header: oiio.ImageSpec) -> NDArray[Any] | None:
        """Convert 32-bit integers and doubles here, since OpenImageIO's conversion passes through float32."""
        if not _has_wide_samples(header):
            return None
        values = np.dstack(planes)
        dtype = np.dtype(_WIDE_DTYPES[header.format.basetype])
        if dtype.kind == "f":
            return values.astype(dtype)
        limits = np.iinfo(dtype)
        scaled: NDArray[Any] = np.round(values.astype(np.float64) * limits.max)
        return scaled.clip(limits.min, limits.max).astype(dtype)

    def patch_file(self, path: Path, final_name: str, parts: Sequence[Part]) -> None:
        for page_index, page in enumerate(parts):
            _relabel_page(path, page_index, page)


def _has_wide_samples(header: oiio.ImageSpec) -> bool:
    return header.format.basetype in _WIDE_DTYPES


def _is_misread(header: oiio.ImageSpec) -> bool:
    """Return whether OpenImageIO would decode the page of `header` wrongly."""
    photometric = header.get_int_attribute("tiff:PhotometricInterpretation", -1)
    if photometric in (_MIN_IS_WHITE, _MIN_IS_BLACK):
        # OpenImageIO inverts only samples of up to eight bits, and then inverts alpha too.
        return header.nchannels > 1 or (photometric == _MIN_IS_WHITE and header.format.basetype != oiio.UINT8)
    return photometric in (_SEPARATED, _LAB)


def has_unknown_inks(part: Part) -> bool:
    return "ink0" in part.channels and bool(part.header.get_string_attribute(_INK_NAMES_ATTRIBUTE))


def _amend_channels(path: Path, page_index: int, header: oiio.ImageSpec) -> None:
    """Set the true channels and pixel type in the `header` of a page that OpenImageIO misreads."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages[page_index].aspage()
        channel_count = page.samplesperpixel
        extra_types = list(page.extrasamples)
        dtype = page.dtype
        has_named_inks = page.tags.valueof(_INK_SET) == _NOT_CMYK
        ink_names = str(page.tags.valueof(_INK_NAMES, "")).split("\0")
        photometric = int(page.photometric)
    first_extra_index = channel_count - len(extra_types)
    if photometric == _SEPARATED:
        names = _assign_ink_channel_names(header, first_extra_index, ink_names, has_named_inks=has_named_inks)
    else:
        names = ["R", "G", "B"] if photometric == _LAB else ["Y"]
    if photometric == _LAB:
        header.erase_attribute("ICCProfile")
    if not extra_types and names == ["Y"] and channel_count == 2:
        # By convention, an undeclared second channel beside grey is alpha.
        extra_types = [_PREMULTIPLIED]
        first_extra_index = 1
    extra_channels = enumerate(extra_types, first_extra_index)
    alpha_index = next((index for index, extra_type in extra_channels if extra_type != _UNSPECIFIED), -1)
    names += ["A" if index == alpha_index else f"channel{index}" for index in range(len(names), channel_count)]
    header.nchannels = channel_count
    header.channelnames = tuple(names)
    header.alpha_channel = alpha_index
    header.attribute("oiio:UnassociatedAlpha", int(_STRAIGHT in extra_types))
    header.attribute("tiff:PhotometricInterpretation", photometric)
    if photometric == _LAB and dtype == np.uint16:
        header.set_format(oiio.UINT16)


def _assign_ink_channel_names(
    header: oiio.ImageSpec, ink_count: int, ink_names: list[str], *, has_named_inks: bool
) -> list[str]:
    """Return the channel names of `ink_count` inks. Store `ink_names` in `header`, unless the page is plain CMYK."""
    has_process_names = [name.lower() for name in ink_names[:4]] in _PROCESS_INK_NAMES
    is_process = ink_count >= 4 and (not has_named_inks or has_process_names)
    if has_named_inks or not is_process:
        padded_names = [*filter(None, ink_names), *(f"Ink {index + 1}" for index in range(ink_count))]
        header.attribute(_INK_NAMES_ATTRIBUTE, "\n".join(padded_names[:ink_count]))
    return list(INKS) if is_process else [f"ink{index}" for index in range(ink_count)]


def _decode_page(path: Path, index: int, header: oiio.ImageSpec) -> Pixels:
    """Return page `index` as (height, width, channels). Grey has 0 for black, and Lab is converted to sRGB."""
    import tifffile

    with tifffile.TiffFile(path) as file:
        page = file.pages[index].aspage()
        # Either the first axis or the last holds the channels, and the other has one entry.
        samples = np.concatenate(list(page.asarray(squeeze=False)[:, 0]), axis=2)
        bits = page.bitspersample
        photometric = page.photometric
    magnitude_bits = bits - 1 if samples.dtype.kind == "i" else bits
    white = 1 if samples.dtype.kind == "f" else 2**magnitude_bits - 1
    pixels: Pixels = np.divide(samples, white, dtype=np.float64 if _has_wide_samples(header) else np.float32)
    if photometric == _MIN_IS_WHITE:
        premultiplied = header.alpha_channel > 0 and not header.get_int_attribute("oiio:UnassociatedAlpha")
        pixels[..., 0] = (pixels[..., header.alpha_channel] if premultiplied else 1) - pixels[..., 0]
    elif photometric == _LAB:
        # L ranges to 100. a and b are signed, and have eight integer bits.
        chroma = samples[..., 1:3].astype(f"i{samples.itemsize}") / 2 ** (bits - 8)
        pixels[..., :3] = icc.convert_lab_to_srgb(np.dstack([100 * pixels[..., 0], chroma]).astype(np.float32))
    return pixels


def _relabel_page(path: Path, page_index: int, page: Part) -> None:
    """Correct the tags of a `page` that OpenImageIO wrote as RGB, though it has inks or grey with extra channels."""
    names = list(page.channels)
    ink_names = page.header.get_string_attribute(_INK_NAMES_ATTRIBUTE).splitlines()
    tags: dict[int, Sequence[int] | bytes]
    if ink_names and (page.has_inks or has_unknown_inks(page)):
        colour_count = len(ink_names)
        tags = {
            _PHOTOMETRIC: [_SEPARATED],
            _INK_SET: [_NOT_CMYK],
            _INK_NAMES: "".join(f"{name}\0" for name in ink_names).encode(),
            _NUMBER_OF_INKS: [colour_count],
        }
    elif page.has_inks:
        colour_count = len(INKS)
        tags = {_PHOTOMETRIC: [_SEPARATED]}
    elif names[0] == "Y" and names[1:] not in ([], ["A"]):
        colour_count = 1
        tags = {_PHOTOMETRIC: [_MIN_IS_BLACK]}
    else:
        return
    alpha_type = _STRAIGHT if page.header.get_int_attribute("oiio:UnassociatedAlpha") else _PREMULTIPLIED
    tags[_EXTRA_SAMPLES] = [alpha_type if name == "A" else _UNSPECIFIED for name in names[colour_count:]]
    _set_tags(path, page_index, tags)


def _set_tags(path: Path, index: int, tags: dict[int, Sequence[int] | bytes]) -> None:
    """Add or replace a page's tags, or delete those given as empty. tifffile can only replace them.

    The page's directory is rewritten at the end of the file, and the pointer to it is updated.
    """
    import tifffile

    with tifffile.TiffFile(path) as source:
        layout = source.tiff
        directory_offsets = [page.offset for page in source.pages]
    with path.open("r+b") as file:

        def read_value(struct_format: str) -> Any:
            return struct.unpack(struct_format, file.read(struct.calcsize(struct_format)))[0]

        def read_entries(offset: int) -> dict[int, bytes]:
            file.seek(offset)
            raw_entries = [file.read(layout.tagsize) for _ in range(read_value(layout.tagnoformat))]
            return {struct.unpack_from(f"{layout.byteorder}H", entry)[0]: entry for entry in raw_entries}

        def append_data(data: bytes) -> bytes:
            """Append `data` at an even offset, and return that offset, packed."""
            file.write(bytes(file.seek(0, os.SEEK_END) % 2))
            offset = struct.pack(layout.offsetformat, file.tell())
            file.write(data)
            return offset

        # The first directory's offset follows a header of its own size, and each other's follows the last directory.
        pointer = layout.offsetsize
        if index:
            read_entries(directory_offsets[index - 1])
            pointer = file.tell()
        entries = read_entries(directory_offsets[index])
        next_directory_offset = file.read(layout.offsetsize)
        for code, values in tags.items():
            entries.pop(code, None)
            if values:
                is_text = isinstance(values, bytes)
                data = bytes(values) if is_text else struct.pack(f"{layout.byteorder}{len(values)}H", *values)
                value = data.ljust(layout.offsetsize, b"\0") if len(data) <= layout.offsetsize else append_data(data)
                entry_header = struct.pack(f"{layout.byteorder}HH", code, _ASCII if is_text else _SHORT)
                entries[code] = entry_header + struct.pack(layout.offsetformat, len(values)) + value
        listing = b"".join(entries[code] for code in sorted(entries))
        offset = append_data(struct.pack(layout.tagnoformat, len(entries)) + listing + next_directory_offset)
        file.seek(pointer)
        file.write(offset)
