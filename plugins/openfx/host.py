"""The OpenFX host during one action: its property sets, parameters, messages and images."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import mmh3
import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.premultiplication import unpremultiply
from acutance.core.arrays.window import Window
from acutance.core.errors import AcutanceError
from acutance.core.io.stills.interleaving import interleave_planes, split_planes
from acutance.core.plate.plane_store import check_size
from acutance.plugins.openfx.channel import PropertySet, RequestChannel
from acutance.plugins.openfx.planes import COLOUR_PLANE, count_channels
from acutance.plugins.openfx.protocol import MessageField, get_type_code
from acutance.plugins.openfx.traits import HostTraits

_BYTES_PER_SAMPLE = 4


def convert_rectangle_to_window(x1: int, y1: int, x2: int, y2: int) -> Window:
    """Return the window of an OpenFX rectangle, whose y axis points up.

    Negating y preserves the origin, so scaling about the origin is the same in both coordinate systems.
    """
    return Window.from_edges(x1, -y2, x2, -y1)


def convert_window_to_rectangle(window: Window) -> tuple[int, int, int, int]:
    """Return `window` as an OpenFX rectangle, (x1, y1, x2, y2)."""
    return window.x, -window.bottom, window.right, -window.y


class _ImageLayout(NamedTuple):
    """The properties of a fetched image. `has_straight_alpha` is true if it is tagged as unpremultiplied."""

    bounds: Window
    channel_count: int
    has_straight_alpha: bool


class Host:
    """The host's interface. Each method sends requests over `channel`, which the shim executes."""

    def __init__(self, channel: RequestChannel) -> None:
        self._channel = channel
        self.disconnected = channel.disconnected
        self.properties = PropertySet(channel, ("host",))
        self.effect_properties = PropertySet(channel, ("effect",))
        self.in_arguments = PropertySet(channel, ("in",))
        self.out_arguments = PropertySet(channel, ("out",))
        self.traits = HostTraits.from_properties(self.properties)

    @property
    def is_headless(self) -> bool:
        return bool(self.properties.get_value("OfxImageEffectHostPropIsBackground", "i"))

    def get_parameter_properties(self, name: str) -> PropertySet:
        return PropertySet(self._channel, ("parameter", name))

    def get_clip_properties(self, clip: str) -> PropertySet:
        return PropertySet(self._channel, ("clip", clip))

    def get_parameter(self, name: str, type_code: str, time: float) -> Any:
        """Return the value of parameter `name` at `time`, or None if the host does not have it."""
        return next(iter(self._channel.request_values(type_code, "value", type_code, name, time)), None)

    def set_parameter(self, name: str, value: MessageField) -> None:
        self._channel.request("assign", get_type_code(value), name, value)

    @contextmanager
    def group_edits(self, label: str) -> Iterator[None]:
        """Make the block's parameter changes one undo step, named `label`."""
        self._channel.request("begin edit", label)
        yield
        self._channel.request("end edit")

    def show_warning(self, text: str) -> None:
        """Show `text` on the node until `clear_message` is called, unless that would block renders."""
        if self.traits.renders_with_warning:
            self._channel.request("warn", text)

    def clear_message(self) -> None:
        self._channel.request("clear")

    def show_progress(self, label: str, progress_fraction: float) -> None:
        self._channel.send("progress", label, progress_fraction)

    def is_connected(self, clip: str) -> bool:
        return self.get_clip_properties(clip).get_values("OfxImageClipPropConnected", "i") == [1]

    def get_region_of_definition(self, clip: str, time: float) -> list[float]:
        """Return the region of definition of `clip` at `time`, in canonical coordinates; empty on failure."""
        return self._channel.request_values("d", "region", clip, time)

    def has_image(self, clip: str, time: float) -> bool:
        return self._channel.fetch_image(clip, "", time) is not None

    def read_image(
        self, clip: str, time: float, region: Sequence[float], plane: str = ""
    ) -> tuple[list[Pixels], Window] | None:
        """Return the (height, width) channels of `plane` and their window, or None if the host has no image.

        `region` is in canonical coordinates. An empty `plane` selects colour, which is returned premultiplied.
        """
        if not (layout := self._fetch_input(clip, time, region, plane)):
            return None
        channels = split_planes(self._copy_input(clip, layout))
        # An `opaque` tag is ignored: Natron sets it on any file that has extra layers.
        if not plane and len(channels) == 4 and layout.has_straight_alpha:
            channels[:3] = [channel * channels[3] for channel in channels[:3]]
        return channels, layout.bounds

    def hash_image(self, clip: str, time: float, region: Sequence[float], plane: str = "") -> str:
        """Return a hash of the result of `read_image` with the same arguments, in a fraction of its time."""
        if not (layout := self._fetch_input(clip, time, region, plane)):
            return ""
        if not (reply := self._request_pixels("hash", layout.bounds, layout.channel_count)):
            raise AcutanceError(f"{clip}: cannot read the host's image at time {time:g}")
        return f"{reply[0].hex()} {tuple(layout.bounds)} {layout.channel_count} {layout.has_straight_alpha}"

    def compute_stored_hash(self, clip: str, time: float, region: Sequence[float]) -> str:
        """Return a hash as `hash_image` does, but more slowly. Projects store this one, so it must never change."""
        if not (layout := self._fetch_input(clip, time, region, "")):
            return ""
        pixel_hash = mmh3.mmh3_x64_128_digest(self._copy_input(clip, layout)[::-1].data).hex()
        return f"{pixel_hash} {tuple(layout.bounds)} {layout.has_straight_alpha}"

    def write_image(self, time: float, window: Window, channels: Sequence[Pixels], plane: str = "") -> None:
        """Write `channels` to `window` of the output's `plane`. An empty `plane` takes premultiplied RGBA."""
        layout = self._fetch_output(time, plane)
        overlap = window.intersect(layout.bounds)
        if overlap.is_empty:
            return
        channel_count = layout.channel_count
        channels = [channel[overlap.to_slices(window)] for channel in channels]
        if not plane and channel_count == 4 and layout.has_straight_alpha:
            channels[:3] = [unpremultiply(channel, channels[3]) for channel in channels[:3]]
        # Natron allocates any plane as RGBA, reads a single channel from its alpha, and may unpremultiply the others.
        padding = channels[0] if len(channels) == 1 else np.ones_like(channels[0])
        channels += [padding] * (channel_count - len(channels))
        is_alpha_only = channel_count == 1 and not plane
        interleave_planes(
            channels[3:] if is_alpha_only else channels[:channel_count], self._map_pixels(overlap, channel_count)
        )
        if self._request_pixels("write", overlap, channel_count) is None:
            raise AcutanceError("cannot copy the result to the host; memory may be exhausted")

    def _fetch_output(self, time: float, plane: str) -> _ImageLayout:
        # Unless colour is named, Natron returns the plane that it needs first. Hosts without planes reject the name.
        for name in [plane] if plane else [COLOUR_PLANE, ""]:
            if properties := self._channel.fetch_image("Output", name, time):
                return _read_layout("Output", properties)
        raise AcutanceError(f"the host returned no output image for time {time:g}")

    def _fetch_input(self, clip: str, time: float, region: Sequence[float], plane: str) -> _ImageLayout | None:
        """Fetch an image as `read_image` specifies it, and return its layout, or None if it is absent or empty."""
        if not (properties := self._channel.fetch_image(clip, plane, time, *region)):
            return None
        layout = _read_layout(clip, properties)
        return None if layout.bounds.is_empty else layout

    def _copy_input(self, clip: str, layout: _ImageLayout) -> Pixels:
        """Copy the fetched image of `clip` to shared memory, and return a view that the next copy overwrites."""
        if self._request_pixels("read", layout.bounds, layout.channel_count) is None:
            raise AcutanceError(f"{clip}: cannot copy the host's image; memory may be exhausted")
        return self._map_pixels(layout.bounds, layout.channel_count)

    def _request_pixels(self, request: str, window: Window, channel_count: int) -> list[bytes] | None:
        """Send `request`, which is read, hash or write, for `window` of the fetched image. Return None on failure."""
        return self._channel.request(request, *convert_window_to_rectangle(window), _BYTES_PER_SAMPLE * channel_count)

    def _map_pixels(self, window: Window, channel_count: int) -> Pixels:
        """Return a (height, width, channel_count) view of the shared memory for `window`, top row first."""
        memory = self._channel.connection.map_memory(window.width * window.height * channel_count * _BYTES_PER_SAMPLE)
        return np.frombuffer(memory, np.float32).reshape(window.height, window.width, channel_count)[::-1]


def _read_layout(clip: str, properties: PropertySet) -> _ImageLayout:
    """Read and validate the `properties` of an image that was just fetched from `clip`."""
    depth = properties.get_value("OfxImageEffectPropPixelDepth", "s")
    components = properties.get_value("OfxImageEffectPropComponents", "s")
    channel_count = count_channels(components or "")
    if depth != "OfxBitDepthFloat" or not channel_count:
        raise AcutanceError(f"{clip}: needs float RGBA or alpha, but the host returned {depth} {components}")
    bounds = convert_rectangle_to_window(*properties.get_values("OfxImagePropBounds", "i", 4))
    check_size(clip, bounds.width, bounds.height, 4)
    premultiplication = properties.get_value("OfxImageEffectPropPreMultiplication", "s")
    return _ImageLayout(bounds, channel_count, premultiplication == "OfxImageAlphaUnPremultiplied")
