"""Conforming a plate to a file format: its colour space, channels and parts, and the warnings for what is lost."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from acutance.core.colour import conversion as colour
from acutance.core.colour.hdr_space import get_still_space
from acutance.core.errors import AcutanceError
from acutance.core.io.formats import gain_map
from acutance.core.io.formats.adapter import Depth as Depth
from acutance.core.io.formats.adapter import FileFormat, has_integer_planes
from acutance.core.io.formats.registry import get_format_by_name, get_output_format
from acutance.core.io.formats.tiff import has_unknown_inks
from acutance.core.io.stills import clipping
from acutance.core.io.stills.flatten import flatten_plate
from acutance.core.io.stills.header_builder import HeaderBuilder, set_mip_levels
from acutance.core.plate import straight_alpha
from acutance.core.plate.layers import classify_layers, find_beauty
from acutance.core.plate.metadata import remove_attributes
from acutance.core.plate.model import Part, Plate
from acutance.core.plate.orientation import remove_orientation_tag, to_stored_orientation
from acutance.core.resize.headers import GAIN_MAP_EXTENT
from acutance.core.resize.normal_maps import find_normal_maps


@dataclass(frozen=True)
class WriteOptions:
    """Options for writing a plate. Any that is None follows the source file."""

    colorspace: str | None = None
    depth: Depth | None = None
    compression: str | None = None

    def check_format(self, path: Path) -> FileFormat:
        """Return the still format of `path`. Raise `AcutanceError` if an option is invalid for it."""
        file_format = get_output_format(path)
        if self.depth and self.depth not in file_format.depths:
            choices = ", ".join(file_format.depths)
            raise AcutanceError(f"{path}: this format has no depth {self.depth}; it has {choices}")
        method, _, level = (self.compression or "").lower().partition(":")
        if method and (method not in file_format.compressions or (level and not level.isdigit())):
            choices = ", ".join(file_format.compressions) or "no choice"
            raise AcutanceError(f"{path}: this format has no compression {self.compression!r}; it has {choices}")
        if self.colorspace:
            colour.resolve_colorspace(self.colorspace)
        return file_format


@dataclass(frozen=True)
class ConformedPlate:
    """Parts as they will be stored, with their final headers and the names of each one's data channels.

    `losses` has a warning for each feature of the plate that the file cannot store.
    """

    parts: list[Part]
    data_channels: list[set[str]]
    losses: list[str]


def check_storable(plate: Plate, path: Path) -> None:
    """Raise `AcutanceError` if the format of `path` cannot store `plate` at all. `plate` may be a description."""
    file_format = get_output_format(path)
    if max(plate.display_window.width, plate.display_window.height) > file_format.max_size:
        raise AcutanceError(
            f"{path}: this format is limited to {file_format.max_size} pixels in width and height, and the image is "
            f"{plate.display_window.width}x{plate.display_window.height}; write TIFF or EXR"
        )
    if not file_format.has_interop_id:
        colour.check_convertible(plate.colorspace, plate.name)
    if not file_format.has_named_inks and any(map(has_unknown_inks, plate.parts)):
        raise AcutanceError(f"{plate.name}: its inks are not CMYK, so their colours are unknown; write TIFF")


def conform_plate(source: Plate, path: Path, options: WriteOptions) -> ConformedPlate:
    """Return `source` as the still format of `path` will store it under `options`."""
    file_format = options.check_format(path)
    check_storable(source, path)
    source_format = get_format_by_name(source.file_type)
    builder = HeaderBuilder(file_format, source_format)
    space = _choose_colorspace(source, file_format, options)
    depth = options.depth or (file_format.data_depth if colour.is_data(space) and source_format.has_layers else None)

    retains_inks = file_format.has_named_inks or (file_format.has_process_inks and builder.is_same_format)
    plate = source
    if file_format.has_layers and source_format.has_pages:
        plate = _convert_pages(source, space)
    elif space != source.colorspace or not retains_inks:
        plate = convert_for_output(source, space, options)

    losses: list[str] = []
    if file_format.has_layers or (file_format.has_pages and builder.is_same_format):
        parts = list(plate.parts)
        data_channels = [_find_data_channels(plate, index) for index in range(len(parts))]
    else:
        flat_part, losses = flatten_plate(plate, file_format)
        parts = [flat_part]
        data_channels = [set()]
    if file_format.has_data_window and not source_format.has_data_window:
        parts = _unify_display_windows(parts)

    can_have_mip_levels = builder.is_same_format and len(parts) == 1 and not has_integer_planes(parts)
    retains_orientation = file_format.has_orientation and source_format.name == file_format.name
    can_retain_gain_map = file_format.has_gain_map and space == source.colorspace
    for index, part in enumerate(parts):
        if not file_format.has_data_window and part.data_window != part.display_window:
            part = part.reframe(part.display_window)
        part = to_stored_orientation(part) if retains_orientation else remove_orientation_tag(part)
        header = builder.create_header(part)
        if header.getattribute(GAIN_MAP_EXTENT) and not (can_retain_gain_map and gain_map.is_covering_image(header)):
            header = remove_attributes(header, f"{gain_map.PAYLOAD_ATTRIBUTE}.*")
            losses.append(gain_map.LOSS_WARNING)
        set_mip_levels(header, is_allowed=can_have_mip_levels)
        builder.set_pixel_types(header, part, depth, data_channels[index])
        losses += builder.set_compression(header, options.compression, data_channels[index])
        if straight_alpha.has_hidden_image(part) and not header.get_int_attribute("oiio:UnassociatedAlpha"):
            losses.append("this format is premultiplied, so the colour under zero alpha is lost; PNG or TIFF keeps it")
        parts[index] = replace(part, header=header)

    headers = builder.apply_colour_tags([part.header for part in parts], space)
    parts = [replace(part, header=header) for part, header in zip(parts, headers, strict=True)]
    losses += [
        f"{loss}; float EXR keeps them"
        for part in parts
        if (loss := describe_clipping(part, source, file_format, space))
    ]
    return ConformedPlate(parts, data_channels, list(dict.fromkeys(losses)))


def convert_for_output(plate: Plate, space: str, options: WriteOptions) -> Plate:
    """Return `plate` in the output colour space `space`. Normal maps are converted only if `options` names it."""
    normal_maps = find_normal_maps(plate) if space != plate.colorspace and not options.colorspace else None
    return colour.convert_plate(plate, space, normal_maps)


def describe_clipping(part: Part, source: Plate, file_format: FileFormat, space: str) -> str:
    """Describe what the pixel types in the final header of `part` clip. It is `source` converted to `space`."""
    is_converted = space != source.colorspace
    had_same_range = not is_converted and bool(source.file_type) and clipping.is_integer(source.parts[0].header.format)
    should_report_linear = is_converted and find_beauty(source) is not None

    def to_reported_value(channel: str, value: float) -> float:
        if not (should_report_linear and channel in ("R", "G", "B", "Y")):
            return value
        return float(colour.convert_pixels(np.full((1, 1, 3), value, np.float32), space, colour.LINEAR)[0, 0, 1])

    tolerance = clipping.OVERSHOOT_TOLERANCE if had_same_range else clipping.ROUNDING_TOLERANCE
    return clipping.describe_clipped_pixels(part, file_format, tolerance, to_reported_value)


def _choose_colorspace(plate: Plate, file_format: FileFormat, options: WriteOptions) -> str:
    """Return the colour space of `options`, else that of `plate` if it suits `file_format`, else the format's."""
    source_format = get_format_by_name(plate.file_type)
    if options.colorspace and not colour.is_data(plate.colorspace):
        return colour.resolve_colorspace(options.colorspace)
    if file_format.is_equivalent_to(source_format) or colour.is_data(plate.colorspace):
        return plate.colorspace
    transfer_type = colour.get_transfer_type(plate.colorspace)
    if source_format.is_video and file_format.has_hdr_transfer and transfer_type == "log":
        # As sRGB, an HDR movie's frame would lose all its highlights.
        return get_still_space(plate.colorspace)
    default_space = file_format.default_colorspace
    if default_space == colour.DISPLAY and options.depth in ("half", "float"):
        default_space = colour.LINEAR
    if transfer_type == default_space and file_format.adapter.can_declare_colorspace(file_format, plate.colorspace):
        return plate.colorspace
    return default_space


def _convert_pages(plate: Plate, target: str) -> Plate:
    """Convert each page of `plate` to `target` by its own tags, unless the user overrode the first page's."""
    adapter = get_format_by_name(plate.file_type).adapter
    spaces = [adapter.read_colorspace(page.header) for page in plate.parts]
    if spaces[0] != plate.colorspace:
        return colour.convert_plate(plate, target)
    pages = [replace(plate, parts=(page,), colorspace=space) for page, space in zip(plate.parts, spaces, strict=True)]
    return replace(plate, parts=tuple(colour.convert_plate(page, target).parts[0] for page in pages), colorspace=target)


def _unify_display_windows(pages: list[Part]) -> list[Part]:
    """Return `pages` with one display window and pixel aspect, which the parts of an EXR must share."""
    display_window = pages[0].display_window
    for page in pages:
        display_window = display_window.merge(page.display_window)
    parts = []
    for page in pages:
        header = page.header.copy()
        header.attribute("PixelAspectRatio", pages[0].header.get_float_attribute("PixelAspectRatio", 1))
        parts.append(replace(page, display_window=display_window, header=header))
    return parts


def _find_data_channels(plate: Plate, part_index: int) -> set[str]:
    layers = [layer for layer in classify_layers(plate) if layer.part == part_index]
    return {channel for layer in layers if layer.treatment not in ("colour", "matte") for channel in layer.channels}
