"""A host's input clips, as nodes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import InstanceOf

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import Window, reframe
from acutance.core.plate.model import Part, Plate
from acutance.core.plate.plane_store import Plane
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.context import memoised
from acutance.nodes.framework.fields import Indirect
from acutance.nodes.framework.request import Request
from acutance.nodes.framework.step import create_result_cache
from acutance.plugins.openfx.host import Host
from acutance.plugins.openfx.planes import get_channel_names

_COLOUR_CHANNELS_BY_COUNT = {1: "A", 2: "YA", 3: "RGB", 4: "RGBA"}
_ONE_PIXEL = Window(0, 0, 1, 1)


@dataclass(frozen=True, kw_only=True)
class ClipReader:
    """A reader of one clip's frames from the host.

    `get_time` maps a frame to the host's time, and `get_region` to the region to fetch, in canonical coordinates.
    `get_data_window` gives a frame's full-resolution window, which the host reduces by the x and y `render_scales`.
    `extra_planes` are fetched only for `current_frame`, since neighbouring frames need only colour.
    """

    host: Host
    name: str
    get_time: Callable[[int], float]
    get_region: Callable[[int], list[float]]
    get_data_window: Callable[[int], Window]
    render_scales: tuple[float, float]
    display_window: Window
    colorspace: str
    extra_planes: tuple[str, ...]
    current_frame: int

    def _get_extra_planes(self, frame: int) -> tuple[str, ...]:
        return self.extra_planes if frame == self.current_frame else ()

    def compute_fingerprint(self, frame: int) -> list[object]:
        """Return values that identify the content of `frame`. Hosts provide no such identifier."""
        time = self.get_time(frame)
        region = self.get_region(frame)
        planes = ("", *self._get_extra_planes(frame))
        hashes = {plane: self.host.hash_image(self.name, time, region, plane) for plane in planes}
        return [hashes, self.display_window, self.colorspace]

    def read_frame(self, frame: int) -> Plate:
        """Return `frame`. If the host has no image, it is transparent, as OpenFX specifies."""
        time = self.get_time(frame)
        region = self.get_region(frame)
        image = self.host.read_image(self.name, time, region)
        colour, data_window = image or ([np.zeros((1, 1), np.float32)] * 4, _ONE_PIXEL)
        channels: dict[str, Plane] = dict(zip(_COLOUR_CHANNELS_BY_COUNT[len(colour)], colour, strict=True))
        for plane in self._get_extra_planes(frame):
            plane_channels, window = self.host.read_image(self.name, time, region, plane) or ([], data_window)
            for name, pixels in zip(get_channel_names(plane), plane_channels, strict=False):
                channels[name] = reframe(pixels, window, data_window)
        if self.render_scales != (1, 1):
            covered = self._get_covered_window(frame).intersect(data_window)
            channels = {name: _repeat_edges(plane[:], data_window, covered) for name, plane in channels.items()}
        return Plate((Part(channels, data_window, self.display_window),), self.colorspace, self.name)

    def _get_covered_window(self, frame: int) -> Window:
        """Return the reduced pixels that `frame` covers entirely. The host leaves garbage in those that it does not."""
        window = self.get_data_window(frame)
        scale_x, scale_y = self.render_scales
        left, top = math.ceil(window.x * scale_x), math.ceil(window.y * scale_y)
        return Window.from_edges(left, top, math.floor(window.right * scale_x), math.floor(window.bottom * scale_y))


def _repeat_edges(plane: Pixels, window: Window, valid: Window) -> Pixels:
    """Return the (h, w) `plane` over `window`, with each pixel outside `valid` replaced by the nearest inside."""
    if valid.is_empty or valid == window:
        return plane
    padding = (valid.y - window.y, window.bottom - valid.bottom), (valid.x - window.x, window.right - valid.right)
    return np.pad(plane[valid.to_slices(window)], padding, "edge")


class HostClip(ImageNode):
    """One of the host's inputs, limited to the frames of `span`."""

    reader: Annotated[InstanceOf[ClipReader], Indirect]
    span: Annotated[InstanceOf[range], Indirect]

    @property
    @memoised
    def frames(self) -> list[int]:
        return list(self.span)

    def outside(self, frame: int) -> list[object]:
        return self.reader.compute_fingerprint(frame)

    def describe(self, frame: int) -> Plate:
        return self.plate(frame)

    def render(self, frame: int) -> Plate:
        result_cache = create_result_cache(Request(self, frame))
        plate: Plate = result_cache(self.reader.name, lambda: self.reader.read_frame(frame))
        return plate
