"""The adapter for PNM and PFM, which OpenImageIO reads as one format."""

import OpenImageIO as oiio

from acutance.core.io.formats.adapter import FormatAdapter, ImageFile


class PnmAdapter(FormatAdapter):
    def get_format_name(self, file: ImageFile, header: oiio.ImageSpec) -> str:
        return "pfm" if header.format.basetype == oiio.FLOAT else "pnm"

    def amend_header(self, file: ImageFile, part_index: int, header: oiio.ImageSpec) -> None:
        # OpenImageIO reports Rec. 709 video for every file, which is rarely true.
        header.erase_attribute("oiio:ColorSpace")
