"""Reading a still into a plate."""

import logging
import struct
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
import OpenImageIO as oiio

from acutance.core.arrays.array_types import Pixels, make_placeholder
from acutance.core.arrays.window import Window
from acutance.core.colour import conversion as colour
from acutance.core.errors import AcutanceError
from acutance.core.io.colour_tags import COLORSPACE_ATTRIBUTE, has_corrupt_profile
from acutance.core.io.formats import trailer
from acutance.core.io.formats.adapter import FileFormat, FormatAdapter, ImageFile, to_single_line
from acutance.core.io.formats.containers import MOVIE_SUFFIXES
from acutance.core.io.formats.registry import ALL_FORMATS, get_format_by_name
from acutance.core.io.stills.interleaving import split_planes
from acutance.core.plate import straight_alpha
from acutance.core.plate.model import Part, Plate
from acutance.core.plate.orientation import to_display_orientation
from acutance.core.plate.plane_store import Plane, PlaneStore, check_size
from acutance.core.resize.mipmaps import MIPMAPPED_ATTRIBUTE
from acutance.core.system.utf8 import escape_invalid_utf8, use_utf8_path

log = logging.getLogger(__name__)

# The common still formats, in which training images are searched for.
IMAGE_SUFFIXES = {".exr", ".sxr", ".dpx", ".cin", ".tif", ".tiff", ".png", ".jpg", ".jpeg", ".webp", ".tga", ".bmp"}
_SIGNATURE_BYTES = 32
# Decoded bytes per read, which bounds the memory for a part with many layers.
_MAX_READ_BYTES = 512 * 2**20


class _ReadableFile(NamedTuple):
    """The user's `path`, and `readable_path` for OpenImageIO. `converter` wrote that, if it is a converted copy."""

    path: Path
    readable_path: Path
    converter: FormatAdapter | None = None


def read_plate(path: Path, colorspace: str | None = None) -> Plate:
    """Read every part of the still `path`, at its largest mip level. `colorspace` overrides the file's tags."""
    with _prepare_file(path) as readable:
        with _open_file(readable) as file:
            adapter = readable.converter or _get_format(file).adapter
            headers = _read_headers(file)
        for warning in adapter.list_read_warnings(path, headers):
            log.warning("%s: %s", path, warning)
        if not colorspace and has_corrupt_profile(headers[0]):
            log.warning("%s: its ICC profile is corrupt, and is ignored", path)
        # Some readers, such as WebP's, cannot seek back after a seek past the last part.
        with _open_file(readable) as file:
            store = PlaneStore()
            parts = [
                _read_part(file, index, header, store) for index, header in enumerate(_select_parts(file, headers))
            ]
            return _create_plate(file, parts, headers[0], colorspace)


def check_decodes(path: Path) -> None:
    """Raise `AcutanceError` unless every part of `path` decodes. Only one byte per pixel is held in memory."""
    with _prepare_file(path) as readable:
        with _open_file(readable) as file:
            part_count = len(_read_headers(file))
        with _open_file(readable) as file:
            for part_index in range(part_count):
                file.read_channels(part_index, range(1), oiio.UINT8)


def describe_plate(path: Path, colorspace: str | None = None) -> Plate:
    """Return the result of `read_plate` from the headers alone, with placeholder planes that take no memory."""
    with _prepare_file(path) as readable, _open_file(readable) as file:
        headers = _read_headers(file)
        parts = [_describe_part(file, header) for header in _select_parts(file, headers)]
        return _create_plate(file, parts, headers[0], colorspace)


def describe_first_frame(path: Path, colorspace: str | None = None) -> Plate:
    """Return a description, as `describe_plate` does, with the colour space and metadata of the animation `path`."""
    with _prepare_file(path) as readable, _open_file(readable) as file:
        header = file.reader.spec().copy()
        _amend_header(file, 0, header)
        return _create_plate(file, [_describe_part(file, header)], header, colorspace)


def read_header(path: Path) -> oiio.ImageSpec:
    """Return the first header of `path`, after checking that every part has a readable type and size."""
    with _prepare_file(path) as readable, _open_file(readable) as file:
        return _read_headers(file)[0]


def has_multiple_frames(path: Path) -> bool:
    """Return whether the image file `path` is animated. Raise `AcutanceError` if it cannot be opened."""
    with _prepare_file(path) as readable, _open_file(readable) as file:
        return _get_format(file).adapter.is_animation(file)


@contextmanager
def _prepare_file(path: Path) -> Iterator[_ReadableFile]:
    """Yield `path` in a form that OpenImageIO can read, and translate decoders' errors to `AcutanceError`."""
    try:
        with path.open("rb") as file:
            signature = file.read(_SIGNATURE_BYTES)
        if not signature:
            raise AcutanceError(f"{path}: the file is empty")
        if path.suffix.lower() in MOVIE_SUFFIXES:
            raise AcutanceError(f"{path}: is a movie, where a still is needed")
        with use_utf8_path(path) as link:
            adapters = (file_format.adapter for file_format in ALL_FORMATS)
            converter = next((adapter for adapter in adapters if adapter.needs_conversion(path, link, signature)), None)
            if converter is None:
                yield _ReadableFile(path, link)
                return
            with tempfile.TemporaryDirectory() as directory:
                yield _ReadableFile(path, converter.convert_file(link, Path(directory)), converter)
    except OSError as error:
        raise AcutanceError(f"{path}: cannot read: {error.strerror or error}") from error
    except (RuntimeError, ValueError, IndexError, EOFError, SyntaxError, struct.error) as error:
        raise AcutanceError(f"{path}: truncated or corrupt: {to_single_line(str(error))}") from error


@contextmanager
def _open_file(readable: _ReadableFile) -> Iterator[ImageFile]:
    # Without these, a truncated JPEG or PNG decodes as grey, and OpenImageIO's size limits apply before ours.
    oiio.attribute("imageinput:strict", 1)
    oiio.attribute("limits:imagesize_MB", 0)
    oiio.attribute("limits:channels", 0)
    config = oiio.ImageSpec()
    config.attribute("oiio:UnassociatedAlpha", 1)
    config.attribute("oiio:reorient", 0)
    reader = oiio.ImageInput.open(str(readable.readable_path), config)
    if not reader:
        reason = to_single_line(oiio.geterror())
        raise AcutanceError(f"{readable.path}: corrupt, or not an image format that can be read: {reason}")
    try:
        yield ImageFile(readable.path, readable.readable_path, reader)
    finally:
        reader.close()
        reader.geterror()


def _get_format(file: ImageFile) -> FileFormat:
    return get_format_by_name(file.reader.format_name())


def _read_headers(file: ImageFile) -> list[oiio.ImageSpec]:
    """Return each part's amended header. Raise `AcutanceError` for a part of an unreadable type or size."""
    path = file.path
    reader = file.reader
    if _get_format(file).adapter.is_animation(file):
        raise AcutanceError(f"{path}: is an animation, where a still is needed")
    headers: list[oiio.ImageSpec] = []
    while reader.seek_subimage(len(headers), 0):
        header = reader.spec().copy()
        if header.deep:
            raise AcutanceError(f"{path}: holds deep data; flatten it first, as with DeepToImage or oiiotool --flatten")
        if header.depth > 1:
            raise AcutanceError(f"{path}: holds a volume; write its slices as a sequence")
        check_size(path, header.width, header.height, header.nchannels)
        check_size(path, header.full_width, header.full_height, 1)
        if header.tile_width and reader.seek_subimage(len(headers), 1):
            header.attribute(MIPMAPPED_ATTRIBUTE, 1)
        _amend_header(file, len(headers), header)
        headers.append(header)
    reader.geterror()
    return headers


def _amend_header(file: ImageFile, part_index: int, header: oiio.ImageSpec) -> None:
    """Correct and complete, in place, the `header` that OpenImageIO reports for part `part_index`."""
    file_format = _get_format(file)
    file_format.adapter.amend_header(file, part_index, header)
    if file_format.has_layers:
        # Its channel names and attributes are stored as they are.
        return
    if header.channelnames[0] in ("I", "R") and header.nchannels < 3:
        header.channelnames = ("Y", "A")[: header.nchannels]
    if colorspace_name := trailer.find_record(file.path, f"{COLORSPACE_ATTRIBUTE}="):
        header.attribute(COLORSPACE_ATTRIBUTE, colorspace_name)


def _select_parts(file: ImageFile, headers: list[oiio.ImageSpec]) -> list[oiio.ImageSpec]:
    """Return the `headers` of the parts that the plate contains."""
    return headers[:1] if _get_format(file).has_flattened_image else headers


def _create_plate(file: ImageFile, parts: Sequence[Part], header: oiio.ImageSpec, colorspace: str | None) -> Plate:
    """Return a plate of `parts`. `header` is the file's first.

    The colour space is `colorspace`, else that of a file rule on the name, the tags, or a file rule on the extension.
    """
    adapter = _get_format(file).adapter
    if colorspace:
        space = colour.resolve_colorspace(colorspace)
    else:
        rule_space = colour.get_file_rule_space(file.path)
        space = rule_space or adapter.read_colorspace(header, colour.get_extension_rule_space(file.path))
    return Plate(tuple(parts), space, escape_invalid_utf8(file.path), adapter.get_format_name(file, header))


def _read_part(file: ImageFile, part_index: int, header: oiio.ImageSpec, store: PlaneStore) -> Part:
    file_format = _get_format(file)
    pixel_types = [header.channelformat(index).basetype for index in range(len(header.channelnames))]
    full_dtype = np.float64 if file_format.adapter.needs_float64(header) else np.float32
    planes = _read_planes(file, part_index, header)
    channels: dict[str, Plane] = {}
    for name, pixel_type, plane in zip(header.channelnames, pixel_types, planes, strict=True):
        channels[name] = store.add_plane(
            np.ascontiguousarray(plane, np.float16 if pixel_type == oiio.HALF else full_dtype)
        )
    if file_format.has_integer_channels and oiio.UINT32 in pixel_types:
        channels |= file_format.adapter.read_integer_planes(file, part_index)
    part = _create_part(file, header, channels)
    return straight_alpha.premultiply_part(part) if straight_alpha.has_straight_alpha(part) else part


def _describe_part(file: ImageFile, header: oiio.ImageSpec) -> Part:
    """Return the result of `_read_part` with placeholder planes."""
    dtypes: dict[oiio.BASETYPE, type] = {oiio.HALF: np.float16}
    if _get_format(file).has_integer_channels:
        dtypes[oiio.UINT32] = np.uint32
    shape = header.height, header.width
    channels: dict[str, Plane] = {
        name: make_placeholder(shape, dtypes.get(header.channelformat(index).basetype, np.float32))
        for index, name in enumerate(header.channelnames)
    }
    part = _create_part(file, header, channels)
    # Premultiplication produces float32.
    colour_names = straight_alpha.get_colour_channels(part) if straight_alpha.has_straight_alpha(part) else []
    return _create_part(file, header, channels | dict.fromkeys(colour_names, make_placeholder(shape, np.float32)))


def _create_part(file: ImageFile, header: oiio.ImageSpec, channels: dict[str, Plane]) -> Part:
    """Return a part of `channels` in display orientation."""
    data_window = Window(header.x, header.y, header.width, header.height)
    display_window = Window(header.full_x, header.full_y, header.full_width, header.full_height)
    if not _get_format(file).has_data_window:
        data_window = display_window = data_window._replace(x=0, y=0)
    return to_display_orientation(Part(channels, data_window, display_window, header))


def _read_planes(file: ImageFile, part_index: int, header: oiio.ImageSpec) -> Iterator[Pixels]:
    """Yield a (height, width) plane for each channel of part `part_index`."""
    pixels = _get_format(file).adapter.read_pixels(file, part_index, header)
    if pixels is not None:
        yield from np.moveaxis(pixels, 2, 0)
        return
    channel_count = header.nchannels
    is_half = all(header.channelformat(index).basetype == oiio.HALF for index in range(channel_count))
    plane_bytes = (2 if is_half else 4) * header.width * header.height
    # Each read decompresses the entire part, so there are as few reads as memory allows.
    channels_per_read = max(4, _MAX_READ_BYTES // plane_bytes)
    for start in range(0, channel_count, channels_per_read):
        channels = range(start, min(start + channels_per_read, channel_count))
        yield from split_planes(file.read_channels(part_index, channels, oiio.HALF if is_half else oiio.FLOAT))
