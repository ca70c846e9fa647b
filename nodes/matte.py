"""The Matte node."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from acutance.core.arrays.window import Window
from acutance.core.colour import conversion
from acutance.core.errors import AcutanceError
from acutance.core.plate import mattes
from acutance.core.plate.model import Part, Plate
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.context import memoised
from acutance.nodes.framework.sampling import sample_frames
from acutance.nodes.read import Read

# The number of frames that are searched for a Cryptomatte name that one frame lacks.
_SEARCH_FRAME_COUNT = 15


class Matte(ImageNode):
    """Takes a matte from an image's alpha, from any channel, or from a Cryptomatte."""

    in_hosts: ClassVar[bool] = False

    source: ImageNode
    """The image that holds the matte."""
    channel: str | None = None
    """A channel, a layer, or a Cryptomatte name, in which `*` matches anything. By default the alpha, else the only
    channel."""
    invert: bool = False
    """Swap black and white, to take everything but the object, such as the set behind an actor."""

    def describe(self, frame: int) -> Plate:
        plate = self.source.description(frame)
        if mattes.has_cryptomatte(plate):
            # A name need not be in the manifest, so only pixels show that it is absent. A file's are cheap to read.
            if isinstance(self.source, Read):
                return self.render(frame)
            return self._extract_matte(plate, allow_missing=True)
        return self._extract_matte(plate)

    def render(self, frame: int) -> Plate:
        return self._extract_matte(self.source.plate(frame))

    def _extract_matte(self, plate: Plate, *, allow_missing: bool = False) -> Plate:
        """Return the matte in `plate`. With `allow_missing`, a name that it lacks gives a transparent matte."""
        try:
            part = mattes.extract_matte(plate, self.channel)
        except mattes.NoSuchMatteError:
            # A Cryptomatte lists only the objects that are visible in its frame.
            if not (allow_missing or (mattes.has_cryptomatte(plate) and self._is_in_other_frames)):
                raise
            part = Part({"A": np.zeros((1, 1), np.float32)}, Window(0, 0, 1, 1), plate.display_window)
        if self.invert:
            part = part.reframe(part.data_window.merge(part.display_window).merge(plate.parts[0].data_window))
            part = replace(part, channels={"A": 1 - part.get_plane("A")})
        return Plate((part,), conversion.LINEAR, plate.name)

    @property
    @memoised
    def _is_in_other_frames(self) -> bool:
        for frame in sample_frames(self.source.frames, _SEARCH_FRAME_COUNT):
            try:
                mattes.extract_matte(self.source.plate(frame), self.channel)
            except AcutanceError:
                continue
            return True
        return False
