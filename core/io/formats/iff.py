"""The adapter for Maya IFF, which is always tiled."""

import OpenImageIO as oiio

from acutance.core.io.formats.adapter import FormatAdapter

_TILE_SIZE = 64


class IffAdapter(FormatAdapter):
    def prepare_header(self, header: oiio.ImageSpec, *, is_same_format: bool) -> None:
        header.tile_width = header.tile_height = _TILE_SIZE
        header.tile_depth = 1
