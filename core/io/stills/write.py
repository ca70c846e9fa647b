"""Writing a plate as a still, atomically."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import OpenImageIO as oiio
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.tiles import split_into_bands
from acutance.core.errors import AcutanceError
from acutance.core.io.colour_tags import COLORSPACE_ATTRIBUTE
from acutance.core.io.formats import trailer
from acutance.core.io.formats.adapter import INCOMPLETE_FILE_MESSAGE, FileFormat, to_single_line
from acutance.core.io.formats.registry import get_output_format
from acutance.core.io.stills import clipping, provenance
from acutance.core.io.stills.conform import ConformedPlate, WriteOptions, conform_plate
from acutance.core.io.stills.interleaving import interleave_planes
from acutance.core.io.stills.read import check_decodes
from acutance.core.plate import straight_alpha
from acutance.core.plate.metadata import remove_attributes
from acutance.core.plate.model import Part, Plate
from acutance.core.resize import mipmaps
from acutance.core.system.atomic import write_atomically
from acutance.core.system.utf8 import escape_invalid_utf8, use_utf8_path

log = logging.getLogger(__name__)

# Samples that are interleaved for the writer at a time, which bounds its memory.
_BAND_SAMPLES = 2**23
# Rows that DWAB compresses together.
_DWAB_ROWS = 256
# A multiple of the rows that every other compression groups.
_BLOCK_ROWS = 64


def write_plate(plate: Plate, path: Path, options: WriteOptions | None = None, digest: str | None = None) -> None:
    """Write `plate` to the still `path`, and log a warning for whatever the format cannot store.

    `digest` covers all that determines the pixels. It is stored for `provenance.is_up_to_date`.
    """
    for loss in write_still(plate, path, options or WriteOptions(), digest):
        log.warning("%s: %s", path, loss)


def write_still(plate: Plate, path: Path, options: WriteOptions, digest: str | None = None) -> list[str]:
    """Write as `write_plate` does, but return the warnings."""
    file_format = get_output_format(path)
    if file_format.is_vector:
        raise AcutanceError(f"{path}: is a vector format, which only a Write node can write")
    adapter = file_format.adapter
    conformed = conform_plate(plate, path, options)
    header = conformed.parts[0].header
    colorspace_name = header.get_string_attribute(COLORSPACE_ATTRIBUTE)
    if colorspace_name:
        adapter.embed_colorspace_name(header, colorspace_name)
    if digest:
        adapter.embed_provenance(header, provenance.format_blank_record(digest))
    with write_atomically(path) as hidden_path, use_utf8_path(hidden_path) as temporary_path:
        try:
            if file_format.has_custom_writer:
                pixels = _quantise_to_uint8(conformed.parts[0], file_format)
                adapter.write_image(temporary_path, remove_attributes(header, COLORSPACE_ATTRIBUTE), pixels)
            else:
                _write_with_oiio(temporary_path, file_format, conformed)
                _check_free_space(temporary_path)
                adapter.patch_file(temporary_path, escape_invalid_utf8(path.name), conformed.parts)
                _check_free_space(temporary_path)
        except (RuntimeError, ValueError) as error:
            message = to_single_line(str(error)).replace(str(temporary_path), path.name)
            raise OSError(message or INCOMPLETE_FILE_MESSAGE) from error
        if colorspace_name and file_format.has_colorspace_trailer:
            trailer.append_record(temporary_path, file_format.name, f"{COLORSPACE_ATTRIBUTE}={colorspace_name}")
        provenance.finalise_record(temporary_path, file_format.name, digest)
        _check_complete(temporary_path, file_format)
    return conformed.losses


def _write_with_oiio(path: Path, file_format: FileFormat, conformed: ConformedPlate) -> None:
    """Write every part and mip level. Raise `RuntimeError` with the writer's message on failure."""
    parts = conformed.parts
    headers = file_format.adapter.get_writer_headers(parts)
    writer = oiio.ImageOutput.create(file_format.name)
    assert writer is not None

    def check_status(status: object) -> None:
        if not status:
            raise RuntimeError(writer.geterror())

    def write_rows(part: Part, header: oiio.ImageSpec) -> None:
        for top, band in _iterate_bands(part, file_format, _choose_band_height(header)):
            # The writer of an unsigned format would wrap negative values.
            pixels = band.clip(0) if file_format.is_unsigned else band
            rows = header.y + top, header.y + top + len(band)
            if header.tile_width:
                check_status(writer.write_tiles(header.x, header.x + header.width, *rows, 0, 1, pixels))
            else:
                check_status(writer.write_scanlines(*rows, 0, pixels))

    try:
        check_status(writer.open(str(path), tuple(headers)) if len(headers) > 1 else writer.open(str(path), headers[0]))
        write_rows(parts[0], headers[0])
        for part, header in zip(parts[1:], headers[1:], strict=True):
            check_status(writer.open(str(path), header, "AppendSubimage"))
            write_rows(part, header)
        if headers[0].get_int_attribute(mipmaps.MIPMAPPED_ATTRIBUTE):
            for level in mipmaps.generate_mip_levels(parts[0], conformed.data_channels[0]):
                check_status(writer.open(str(path), level.header, file_format.mip_level_mode))
                write_rows(level, level.header)
        check_status(writer.close())
    finally:
        writer.close()
        writer.geterror()


def _check_free_space(path: Path) -> None:
    """Raise `OSError` if `path` cannot grow by one byte. C writers lose that error if the disk fills as they close."""
    with path.open("r+b", buffering=0) as file:
        size = file.seek(0, os.SEEK_END)
        file.write(b"\0")
        file.truncate(size)


def _check_complete(path: Path, file_format: FileFormat) -> None:
    """Raise `OSError` if `path` is truncated. A full disk may have had space again by `_check_free_space`."""
    is_complete = file_format.adapter.is_complete(path)
    if is_complete is None:
        try:
            check_decodes(path)
        except AcutanceError as error:
            raise OSError(INCOMPLETE_FILE_MESSAGE) from error
    elif not is_complete:
        raise OSError(INCOMPLETE_FILE_MESSAGE)


def _choose_band_height(header: oiio.ImageSpec) -> int:
    """Return a row count of complete tiles, or of enough complete compression blocks to divide among threads."""
    block_rows = _DWAB_ROWS if header.get_string_attribute("compression").startswith("dwab") else _BLOCK_ROWS
    row_multiple = header.tile_height if header.tile_width else block_rows
    return row_multiple * max(1, _BAND_SAMPLES // (row_multiple * header.width * header.nchannels))


def _iterate_bands(part: Part, file_format: FileFormat, band_height: int) -> Iterator[tuple[int, Pixels]]:
    """Yield each band's first row and pixels. The next band is prepared while the caller compresses this one."""
    bands = split_into_bands(part.data_window.height, band_height)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(_encode_band, part, file_format, bands[0])
        for next_index, rows in enumerate(bands, 1):
            pixels = future.result()
            if next_index < len(bands):
                future = pool.submit(_encode_band, part, file_format, bands[next_index])
            yield rows.start, pixels


def _encode_band(part: Part, file_format: FileFormat, rows: slice) -> Pixels:
    """Return `rows` of `part` as (rows, width, channels), with the file's alpha mode and value range."""
    straight_names = straight_alpha.get_colour_channels(part) if straight_alpha.has_straight_alpha(part) else []
    planes = []
    for index, (name, full_plane) in enumerate(part.channels.items()):
        plane = straight_alpha.unpremultiply_plane(part, name, rows) if name in straight_names else full_plane[rows]
        pixel_type = part.header.channelformat(index)
        is_narrowed = pixel_type.basetype == oiio.HALF and plane.dtype != np.float16
        if is_narrowed and not np.abs(plane).max() <= clipping.HALF_MAX:
            # A finite highlight would overflow to infinity.
            plane = np.where(np.isfinite(plane), plane.clip(-clipping.HALF_MAX, clipping.HALF_MAX), plane)
        elif clipping.is_integer(pixel_type):
            plane = np.nan_to_num(plane)
        planes.append(plane)
    samples = file_format.adapter.encode_samples(planes, part.header)
    return interleave_planes(planes) if samples is None else samples


def _quantise_to_uint8(part: Part, file_format: FileFormat) -> NDArray[np.uint8]:
    """Return all of `part` as (height, width, channels) 8-bit code values."""
    bands = (band for _, band in _iterate_bands(part, file_format, _choose_band_height(part.header)))
    return np.concatenate([np.round(np.float32(255) * band.clip(0, 1)).astype(np.uint8) for band in bands])
