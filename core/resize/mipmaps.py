"""The lower levels of a mipmapped texture, regenerated from its resized top level."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from acutance.core.arrays.window import Placement
from acutance.core.compiled.resample import resample, resample_nearest
from acutance.core.plate.model import Part
from acutance.core.plate.plane_store import Plane

# The header attribute that is set on a part with mip levels.
MIPMAPPED_ATTRIBUTE = "oiio:mipmapped"


def generate_mip_levels(part: Part, data_channels: Collection[str]) -> Iterator[Part]:
    """Yield the mip levels below `part`, each half the previous size, rounded down, until one pixel remains.

    The channels in `data_channels` are never blended.
    """
    while max(part.data_window.width, part.data_window.height) > 1:
        source = part.data_window
        target = source._replace(width=max(1, source.width // 2), height=max(1, source.height // 2))
        # A single row or column has no spacing to widen the filter by, so it samples the source's centre.
        positions = Placement(source, target).compute_positions(source, target)
        channels: dict[str, Plane] = {
            name: resample_nearest(plane[:], *positions)
            if name in data_channels
            else resample(plane[:], *positions, "box")
            for name, plane in part.channels.items()
        }
        hidden: dict[str, Plane] = {
            name: resample(plane[:], *positions, "box") for name, plane in part.hidden_planes.items()
        }
        header = part.header.copy()
        header.width = header.full_width = target.width
        header.height = header.full_height = target.height
        part = replace(part, channels=channels, hidden_planes=hidden, data_window=target, header=header)
        yield part
