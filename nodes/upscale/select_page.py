"""The node through which Upscale analyses a later page of a file. Graph files cannot name it."""

from dataclasses import replace

from acutance.core.io.formats.registry import get_format_by_name
from acutance.core.plate.model import Plate
from acutance.nodes.declaration import ImageNode


def has_pages(plate: Plate) -> bool:
    """Return whether the parts of `plate` are unrelated images, as in a TIFF. An EXR's are layers and views of one."""
    return len(plate.parts) > 1 and bool(plate.file_type) and not get_format_by_name(plate.file_type).has_layers


class SelectPage(ImageNode):
    """Moves the part at index `page` to index 0, which is the part that an analysis reads."""

    source: ImageNode
    page: int

    def describe(self, frame: int) -> Plate:
        return self._rotate_parts(self.source.description(frame))

    def render(self, frame: int) -> Plate:
        return self._rotate_parts(self.source.plate(frame))

    def _rotate_parts(self, plate: Plate) -> Plate:
        return replace(plate, parts=plate.parts[self.page :] + plate.parts[: self.page])
