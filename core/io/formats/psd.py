"""The adapter for Photoshop files, which parses them with psd-tools and reads the flattened image.

OpenImageIO converts inks to RGB, and mislabels or drops extra channels.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import OpenImageIO as oiio

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.premultiplication import unpremultiply
from acutance.core.colour import icc
from acutance.core.errors import AcutanceError
from acutance.core.io.formats.adapter import FormatAdapter, ImageFile
from acutance.core.plate.model import INKS

if TYPE_CHECKING:
    from psd_tools.psd import PSD

_SIGNATURE = b"8BPS"
_GREYSCALE, _RGB, _CMYK, _MULTICHANNEL, _DUOTONE, _LAB = 1, 3, 4, 7, 8, 9
_MODE_FIELD = slice(24, 26)
# OpenImageIO opens no file in these modes, so it reads their metadata from a copy that declares another.
# The specification says to treat a duotone as greyscale.
_SUBSTITUTE_MODES = {_DUOTONE: _GREYSCALE, _LAB: _RGB}
# By colour mode. OpenImageIO reads the other modes correctly.
_COLOUR_CHANNELS = {_GREYSCALE: ("Y",), _DUOTONE: ("Y",), _RGB: ("R", "G", "B"), _LAB: ("R", "G", "B"), _CMYK: INKS}
_SAMPLE_DTYPES = {8: ">u1", 16: ">u2", 32: ">f4"}
# Keys of the tagged blocks that declare transparency in the flattened image.
_TRANSPARENCY_KEYS = (b"Mtrn", b"Mt16", b"Mt32")
# Keys of the tagged blocks that can hold the layer list.
_LAYER_KEYS = (b"Layr", b"Lr16", b"Lr32")
_RUN_LENGTH_ENCODING = 1


class PsdAdapter(FormatAdapter):
    def needs_conversion(self, path: Path, opened_path: Path, signature: bytes) -> bool:
        mode = int.from_bytes(signature[_MODE_FIELD]) if signature.startswith(_SIGNATURE) else None
        if mode == _MULTICHANNEL:
            raise AcutanceError(
                f"{path}: is a Photoshop file in Multichannel mode; convert it to RGB, CMYK or Grayscale"
            )
        return mode in _SUBSTITUTE_MODES

    def convert_file(self, path: Path, directory: Path) -> Path:
        """Write a copy in a colour mode that OpenImageIO accepts, without the colour mode data after the header."""
        content = path.read_bytes()
        mode = _SUBSTITUTE_MODES[int.from_bytes(content[_MODE_FIELD])]
        mode_data_offset = _MODE_FIELD.stop + 4
        resources_offset = mode_data_offset + int.from_bytes(content[_MODE_FIELD.stop : mode_data_offset])
        copy_path = directory / "substitute.psd"
        copy_path.write_bytes(content[: _MODE_FIELD.start] + mode.to_bytes(2) + bytes(4) + content[resources_offset:])
        return copy_path

    def amend_header(self, file: ImageFile, part_index: int, header: oiio.ImageSpec) -> None:
        if part_index > 0 or (document := _read_document(file.path)) is None:
            return
        names = _list_channel_names(document)
        header.nchannels = len(names)
        header.channelnames = names
        header.alpha_channel = names.index("A") if "A" in names else -1
        header.attribute("oiio:UnassociatedAlpha", 1)
        if document.header.color_mode == _LAB:
            header.erase_attribute("ICCProfile")

    def list_read_warnings(self, path: Path, headers: Sequence[oiio.ImageSpec]) -> list[str]:
        layer_count = len(headers) - 1
        return [f"only the flattened image is read, and not its {layer_count} layers"] if layer_count else []

    def read_pixels(self, file: ImageFile, part_index: int, header: oiio.ImageSpec) -> Pixels | None:
        """Return the flattened image with straight alpha, or None in a mode that OpenImageIO reads correctly."""
        if (document := _read_document(file.path)) is None:
            return None
        names = _list_channel_names(document)
        bit_depth = document.header.depth
        dtype = np.dtype(_SAMPLE_DTYPES[bit_depth])
        shape = len(names), header.height, header.width
        samples = np.frombuffer(_decompress_image(document), dtype, math.prod(shape)).reshape(shape)
        planes = samples.astype(np.float32)
        planes /= np.iinfo(dtype).max if dtype.kind == "u" else 1
        if document.header.color_mode == _LAB:
            # L ranges to 100. a and b are offset by half their range, and have eight integer bits.
            chroma = samples[1:3] / 2 ** (bit_depth - 8) - 128
            planes[:3] = icc.convert_lab_to_srgb(np.dstack([100 * planes[0], *chroma]).astype(np.float32)).transpose(
                2, 0, 1
            )
        if "A" in names:
            # The flattened image is composited over white.
            alpha = planes[names.index("A")]
            for plane in planes[: names.index("A")]:
                np.copyto(plane, unpremultiply((plane - (1 - alpha)).clip(0), alpha), where=alpha > 0)
        if names[: len(INKS)] == INKS:
            planes[: len(INKS)] = 1 - planes[: len(INKS)]
        return planes.transpose(1, 2, 0)


def _read_document(path: Path) -> PSD | None:
    """Parse `path`. Return None if its colour mode or depth is left to OpenImageIO."""
    from psd_tools.psd import PSD

    with path.open("rb") as file:
        document = PSD.read(file)
    is_supported = document.header.color_mode in _COLOUR_CHANNELS and document.header.depth in _SAMPLE_DTYPES
    return document if is_supported else None


def _decompress_image(document: PSD) -> bytes:
    """Return the flattened image's samples. psd-tools would silently fill truncated or corrupt rows."""
    import imagecodecs

    image_data = document.image_data
    if image_data.compression != _RUN_LENGTH_ENCODING:
        return image_data.data
    # A table of row lengths comes first, which decoding all rows as one stream does not need. PSB's are wider.
    entry_bytes = 4 if document.header.version == 2 else 2
    table_bytes = document.header.channels * document.header.height * entry_bytes
    return bytes(imagecodecs.packbits_decode(image_data.data[table_bytes:]))


def _list_channel_names(document: PSD) -> tuple[str, ...]:
    """Return the flattened image's channel names: colour, any alpha, then `channelN` for each extra channel."""
    channel_count = document.header.channels
    alpha_names = ["A"] if _has_transparency(document) else []
    names = [*_COLOUR_CHANNELS[document.header.color_mode], *alpha_names][:channel_count]
    return (*names, *(f"channel{index}" for index in range(len(names), channel_count)))


def _has_transparency(document: PSD) -> bool:
    """Return whether the first extra channel is declared as alpha. psd-tools would assume that of any flat file."""
    section = document.layer_and_mask_information
    blocks = section.tagged_blocks
    layer_lists = [section.layer_info, *(blocks.get_data(key) for key in _LAYER_KEYS if blocks)]
    # A negative layer count declares transparency too.
    if any(getattr(layer_list, "layer_count", 0) < 0 for layer_list in layer_lists):
        return True
    return any(key in blocks for key in _TRANSPARENCY_KEYS if blocks)
