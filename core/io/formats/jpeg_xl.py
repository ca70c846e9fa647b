"""The adapter for JPEG XL. It rejects animations, of which OpenImageIO silently reads one frame."""

import OpenImageIO as oiio

from acutance.core.errors import AcutanceError
from acutance.core.io.formats.adapter import ImageFile, StraightAlphaAdapter


class JpegXlAdapter(StraightAlphaAdapter):
    def amend_header(self, file: ImageFile, part_index: int, header: oiio.ImageSpec) -> None:
        if _has_second_frame(file.path.read_bytes()):
            raise AcutanceError(
                f"{file.path}: is a JPEG XL animation, which cannot be read; convert it to APNG or a sequence"
            )
        super().amend_header(file, part_index, header)


def _has_second_frame(content: bytes) -> bool:
    import imagecodecs

    try:
        imagecodecs.jpegxl_decode(content, index=1)
    except IndexError:
        return False
    return True
