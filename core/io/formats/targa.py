"""The adapter for TGA, whose alpha is straight unless its extension area declares otherwise."""

import OpenImageIO as oiio

from acutance.core.io.formats.adapter import FormatAdapter, ImageFile

_PREMULTIPLIED_ALPHA_TYPE = 4


class TargaAdapter(FormatAdapter):
    def amend_header(self, file: ImageFile, part_index: int, header: oiio.ImageSpec) -> None:
        is_straight = header.get_int_attribute("targa:alpha_type") != _PREMULTIPLIED_ALPHA_TYPE
        header.attribute("oiio:UnassociatedAlpha", int(is_straight))
