"""The node through which the array API and hosts pass in their pixels. Graph files cannot name it."""

from typing import Annotated, Any

from acutance.core.errors import AcutanceError
from acutance.core.plate.model import Plate
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.context import memoised
from acutance.nodes.framework.digests import compute_plate_digest
from acutance.nodes.framework.fields import Indirect


class ArraySource(ImageNode):
    """Outputs `plates`, which are in memory and keyed by frame. A single plate is a still."""

    plates: Annotated[Any, Indirect]

    @property
    @memoised
    def frames(self) -> list[int] | None:
        return sorted(self.plates) if len(self.plates) > 1 else None

    def outside(self, frame: int) -> list[object]:
        return [compute_plate_digest(self.render(frame))]

    def describe(self, frame: int) -> Plate:
        return self.render(frame)

    def render(self, frame: int) -> Plate:
        if self.frames and frame not in self.plates:
            raise AcutanceError(f"there is no frame {frame}")
        plate: Plate = self.plates[frame] if self.frames else next(iter(self.plates.values()))
        return plate
