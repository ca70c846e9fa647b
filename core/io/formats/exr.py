"""The adapter for OpenEXR. What OpenImageIO cannot read or write goes through OpenEXR's own module."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import OpenImageIO as oiio
from numpy.typing import NDArray

from acutance.core.arrays.non_finite import fill_non_finite
from acutance.core.colour import conversion as colour
from acutance.core.colour import icc
from acutance.core.colour.icc import ProfileSpace
from acutance.core.colour.interop_ids import UnknownSpace
from acutance.core.compiled.resample import resample, resample_nearest
from acutance.core.io.colour_tags import (
    COLORSPACE_ATTRIBUTE,
    LOG_INTEROP_ID,
    UNKNOWN_INTEROP_ID,
    identify_colorspace,
    resolve_tag_name,
)
from acutance.core.io.formats import cryptomatte_manifests
from acutance.core.io.formats.adapter import (
    PROVENANCE_ATTRIBUTE,
    Depth,
    FileFormat,
    FormatAdapter,
    ImageFile,
    has_integer_planes,
)
from acutance.core.plate.metadata import INTEROP_ID, is_tagged_as_data
from acutance.core.plate.model import Part

DEPTHS: tuple[Depth, ...] = ("half", "float")
_SIGNATURE = b"\x76\x2f\x31\x01"
# OpenEXR's default level takes 40% longer, for a file that is 1% smaller.
_ZIP_LEVEL = 1


class ExrAdapter(FormatAdapter):
    def needs_conversion(self, path: Path, opened_path: Path, signature: bytes) -> bool:
        """Return whether any channel is subsampled, which OpenImageIO rejects, or is chroma, which it leaves as is."""
        if not signature.startswith(_SIGNATURE):
            return False
        reader = oiio.ImageInput.open(str(opened_path))
        if not reader:
            return "Subsampled" in oiio.geterror()
        channel_names = set[str]()
        part_index = 0
        while reader.seek_subimage(part_index, 0):
            channel_names.update(reader.spec().channelnames)
            part_index += 1
        return "Subsampled" in reader.geterror() or bool(_find_chroma_layers(channel_names))

    def convert_file(self, path: Path, directory: Path) -> Path:
        """Write a copy with every channel at full resolution, and with luminance and chroma converted to RGB."""
        import OpenEXR

        parts = []
        for part in OpenEXR.File(str(path), separate_channels=True).parts:
            header = {name: value for name, value in part.header.items() if name != "channels"}
            width, height = header["dataWindow"][1] - header["dataWindow"][0] + 1
            planes = {name: _upsample_channel(name, channel, height, width) for name, channel in part.channels.items()}
            for layer in _find_chroma_layers(planes):
                luminance_chroma = [planes.pop(layer + name) for name in ("Y", "RY", "BY")]
                rgb = _convert_to_rgb(luminance_chroma, header.get("chromaticities", icc.REC_709))
                planes |= {layer + name: plane for name, plane in zip("RGB", rgb, strict=True)}
            # A lossy compression would add a second generation of loss.
            parts.append(OpenEXR.Part(header | {"compression": OpenEXR.ZIP_COMPRESSION}, planes, part.name() or ""))
        copy_path = directory / "expanded.exr"
        OpenEXR.File(parts).write(str(copy_path))
        return copy_path

    def amend_header(self, file: ImageFile, part_index: int, header: oiio.ImageSpec) -> None:
        cryptomatte_manifests.embed_manifests(file.path, header)

    def list_sidecar_files(self, path: Path) -> list[Path]:
        return cryptomatte_manifests.list_manifest_files(path)

    def read_colorspace(self, header: oiio.ImageSpec, default: str | None = None) -> str:
        return _read_declared_colorspace(header) or default or colour.LINEAR

    def read_integer_planes(self, file: ImageFile, part_index: int) -> dict[str, NDArray[np.uint32]]:
        """Read through OpenEXR, since OpenImageIO passes mixed types through float, which changes large IDs."""
        import OpenEXR

        channels = OpenEXR.File(str(file.opened_path), separate_channels=True).parts[part_index].channels
        return {name: channel.pixels for name, channel in channels.items() if channel.pixels.dtype == np.uint32}

    def set_pixel_types(
        self, header: oiio.ImageSpec, part: Part, requested_depth: Depth | None, data_channels: Collection[str]
    ) -> None:
        default_depth = str(header.format)
        source_depths = {
            name: str(part.header.channelformat(index)) for index, name in enumerate(part.header.channelnames)
        }

        def choose_depth(name: str) -> str:
            if part.channels[name].dtype == np.uint32:
                return "uint"
            source_depth = source_depths[name] if source_depths.get(name) in DEPTHS else None
            if name in data_channels:
                return "float" if requested_depth == "float" else source_depth or "float"
            return requested_depth or source_depth or default_depth

        depths = [choose_depth(name) for name in part.channels]
        is_mixed = len(set(depths)) > 1
        header.set_format(oiio.TypeDesc("float" if is_mixed else depths[0]))
        if is_mixed:
            header.channelformats = tuple(map(oiio.TypeDesc, depths))

    def choose_compression(self, requested: str, inherited: str) -> str:
        compression = requested or inherited or "zip"
        return f"{compression}:{_ZIP_LEVEL}" if compression in ("zip", "zips") else compression

    def can_declare_colorspace(self, file_format: FileFormat, space: str) -> bool:
        return not isinstance(space, ProfileSpace) or space.chromaticities is not None

    def set_colour_tags(
        self, file_format: FileFormat, header: oiio.ImageSpec, source_header: oiio.ImageSpec, space: str
    ) -> None:
        header.erase_attribute(INTEROP_ID)
        if space == colour.LOG:
            header.attribute(INTEROP_ID, LOG_INTEROP_ID)
        elif isinstance(space, UnknownSpace):
            header.attribute(INTEROP_ID, str(space))
        elif interop_id := colour.get_interop_id(space):
            header.attribute(INTEROP_ID, interop_id)
        elif not isinstance(space, ProfileSpace) and space != colour.LINEAR:
            header.attribute(INTEROP_ID, colour.generate_local_id(space) or UNKNOWN_INTEROP_ID)
            header.attribute(COLORSPACE_ATTRIBUTE, space)
        _add_chromaticities(header, space)

    def finalise_headers(self, headers: Sequence[oiio.ImageSpec], source_header: oiio.ImageSpec, space: str) -> None:
        needs_chromaticities = source_header.get_string_attribute(INTEROP_ID) and space != colour.LINEAR
        for header in headers:
            if needs_chromaticities and not is_tagged_as_data(header):
                _add_chromaticities(header, space)
            if header.get_int_attribute("acesImageContainerFlag"):
                header.erase_attribute("acesImageContainerFlag")
                # Under this policy OpenImageIO writes ACES's tags, and the flag only if the container's rules are met.
                header.attribute("openexr:ACESContainerPolicy", "relaxed")

    def embed_provenance(self, header: oiio.ImageSpec, record: str) -> None:
        header.attribute(PROVENANCE_ATTRIBUTE, record)

    def get_writer_headers(self, parts: Sequence[Part]) -> list[oiio.ImageSpec]:
        if not _has_tiles_and_scanlines(parts):
            return super().get_writer_headers(parts)
        headers = [part.header.copy() for part in parts]
        for header in headers:
            header.tile_width = header.tile_height = header.tile_depth = 0
        return headers

    def patch_file(self, path: Path, final_name: str, parts: Sequence[Part]) -> None:
        """Restore what OpenImageIO cannot write: exact integer channels, and tiled parts among scanline ones."""
        if not (has_integer_planes(parts) or _has_tiles_and_scanlines(parts)):
            return
        import OpenEXR

        file = OpenEXR.File(str(path), separate_channels=True)
        for file_part, part in zip(file.parts, parts, strict=True):
            for name, plane in part.channels.items():
                if plane.dtype == np.uint32:
                    file_part.channels[name].pixels[:] = plane[:]
            if part.header.tile_width:
                tiles = OpenEXR.TileDescription()
                tiles.xSize, tiles.ySize = part.header.tile_width, part.header.tile_height
                file_part.header.update(type=OpenEXR.tiledimage, tiles=tiles)
                file_part.header.pop("chunkCount", None)
        file.write(str(path))

    def is_complete(self, path: Path) -> bool:
        """Return whether the last rows decode, which are what a full disk loses. Decoding all would cost far more."""
        reader = oiio.ImageInput.open(str(path))
        if not reader:
            oiio.geterror()
            return False
        part = level = 0
        while reader.seek_subimage(part + 1, 0):
            part += 1
        while reader.seek_subimage(part, level + 1):
            level += 1
        header = reader.spec(part, level)
        row_step = header.tile_height or 1
        top = header.y + (header.height - 1) // row_step * row_step
        bottom = header.y + header.height
        if header.tile_width:
            right = header.x + header.width
            rows = reader.read_tiles(part, level, header.x, right, top, bottom, 0, 1, 0, 1, oiio.FLOAT)
        else:
            rows = reader.read_scanlines(part, level, top, bottom, 0, 0, 1, oiio.FLOAT)
        reader.geterror()
        return rows is not None


def _has_tiles_and_scanlines(parts: Sequence[Part]) -> bool:
    return len({bool(part.header.tile_width) for part in parts}) > 1


def _read_declared_colorspace(header: oiio.ImageSpec) -> str | None:
    interop_id = header.get_string_attribute(INTEROP_ID)
    if interop_id == UNKNOWN_INTEROP_ID:
        interop_id = header.get_string_attribute(COLORSPACE_ATTRIBUTE)
    if space := resolve_tag_name(interop_id or header.get_string_attribute("oiio:ColorSpace")):
        return space
    unknown_space = UnknownSpace(interop_id) if interop_id else None
    if unknown_space and not unknown_space.is_linear:
        return unknown_space
    return identify_colorspace(header.getattribute("chromaticities"), 1.0) or unknown_space


def _add_chromaticities(header: oiio.ImageSpec, space: str) -> None:
    # A studio's custom space may have no known relation to any other, and a wrong tag is worse than none.
    is_known = isinstance(space, ProfileSpace) or colour.get_interop_id(space) not in ("", "data")
    if is_known and header.getattribute("chromaticities") is None and colour.get_transfer_type(space) == "linear":
        header.attribute("chromaticities", "float[8]", colour.compute_chromaticities(space))


def _find_chroma_layers(channel_names: Collection[str]) -> list[str]:
    """Return the prefixes of the layers that are stored as luminance and chroma."""
    prefixes = [name.removesuffix("RY") for name in channel_names if name.rpartition(".")[2] == "RY"]
    return [prefix for prefix in prefixes if f"{prefix}Y" in channel_names and f"{prefix}BY" in channel_names]


def _upsample_channel(name: str, channel: Any, height: int, width: int) -> NDArray[Any]:
    """Return an OpenEXR `channel`, which may be subsampled, as a (height, width) plane."""
    plane: NDArray[Any] = channel.pixels
    if plane.shape == (height, width):
        return plane
    # Each sample is sited on the first pixel of its block.
    rows = np.arange(height) / channel.ySampling
    columns = np.arange(width) / channel.xSampling
    if name.rpartition(".")[2] not in ("RY", "BY"):
        return resample_nearest(plane, np.floor(rows), np.floor(columns))
    finite = fill_non_finite(plane.astype(np.float32))
    return resample(finite, rows, columns, "lanczos").clip(finite.min(), finite.max())


def _convert_to_rgb(planes: Sequence[NDArray[Any]], chromaticities: Sequence[float]) -> list[NDArray[Any]]:
    """Return R, G and B in the dtype of Y, from the `planes` Y, RY = (R - Y) / Y and BY = (B - Y) / Y."""
    luminance, red_ratio, blue_ratio = (plane.astype(np.float32) for plane in planes)
    weights = icc.compute_xyz_matrix(chromaticities)[1]
    red = (red_ratio + 1) * luminance
    blue = (blue_ratio + 1) * luminance
    green = (luminance - weights[0] * red - weights[2] * blue) / weights[1]
    limit = np.finfo(planes[0].dtype).max
    return [plane.clip(-limit, limit).astype(planes[0].dtype) for plane in (red, green, blue)]
