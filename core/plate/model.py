"""A plate: one frame, with all its parts, channels, windows and metadata."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import OpenImageIO as oiio
from numpy.typing import NDArray

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.index_sampling import sample_indices_evenly
from acutance.core.arrays.window import Window, reframe
from acutance.core.errors import AcutanceError
from acutance.core.plate.plane_store import Plane

INKS = ("C", "M", "Y", "K")
_SAMPLE_ROW_COUNT = 61
_SAMPLE_COLUMN_COUNT = 251
_DEFAULT_CHANNELS = {1: ("Y",), 2: ("Y", "A"), 3: ("R", "G", "B"), 4: ("R", "G", "B", "A")}


@dataclass(frozen=True)
class Part:
    """Channels that share a data window. Colour is premultiplied, and integer images are scaled to 0..1.

    `header` is as read from the file. It supplies only the metadata, tiling and pixel types for writing. Planes are
    shared between plates, so they are never modified in place. `hidden_planes` holds, by channel, the colour that a
    file with straight alpha has where alpha is zero.
    """

    channels: dict[str, Plane]
    data_window: Window
    display_window: Window
    # numba keeps this class alive past exit. If the class held ImageSpec, OpenImageIO would then report a leak.
    header: oiio.ImageSpec = field(default_factory=lambda: oiio.ImageSpec())
    hidden_planes: dict[str, Plane] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.header.get_string_attribute("name")

    @property
    def has_inks(self) -> bool:
        return tuple(self.channels)[: len(INKS)] == INKS

    def get_plane(self, channel: str, window: Window | None = None) -> Pixels:
        """Return `channel` as (height, width) float32 over `window`, by default the data window."""
        return reframe(self.channels[channel][:], self.data_window, window or self.data_window).astype(
            np.float32, copy=False
        )

    def sample_channel(self, channel: str, window: Window | None = None) -> Pixels:
        """Return a few thousand finite values of `channel`, from a grid over `window`, by default the data window."""
        window = window or self.data_window
        plane = self.channels[channel]
        rows = np.array(sample_indices_evenly(window.height, _SAMPLE_ROW_COUNT)) + window.y - self.data_window.y
        columns = np.array(sample_indices_evenly(window.width, _SAMPLE_COLUMN_COUNT)) + window.x - self.data_window.x
        values = np.zeros((len(rows), len(columns)), np.float32)
        is_inside = (columns >= 0) & (columns < self.data_window.width)
        for row_values, row in zip(values, rows, strict=True):
            if 0 <= row < self.data_window.height:
                row_values[is_inside] = plane[row : row + 1][0, columns[is_inside]]
        return np.nan_to_num(values.ravel(), posinf=0, neginf=0)

    def pixels(self, channels: Sequence[str] | None = None) -> Pixels:
        """Return `channels`, by default all, as a new (height, width, channels) array with contiguous planes."""
        names = list(self.channels if channels is None else channels)
        return np.stack([self.channels[name][:] for name in names], dtype=np.float32).transpose(1, 2, 0)

    def with_pixels(self, channels: Sequence[str], pixels: NDArray[Any]) -> Self:
        """Return a copy with `channels` replaced or added from (height, width, channels) `pixels`."""
        return replace(self, channels=self.channels | dict(zip(channels, np.moveaxis(pixels, 2, 0), strict=True)))

    def to_rgb(self, channels: Sequence[str]) -> Self:
        """Return a copy with the grey channel in `channels` replaced by R, G and B. Three channels are unchanged."""
        if len(channels) == 3:
            return self
        other_channels = {name: plane for name, plane in self.channels.items() if name not in channels}
        return replace(self, channels=dict.fromkeys("RGB", self.channels[channels[0]]) | other_channels)

    def reframe(self, window: Window) -> Self:
        """Return a copy that is cropped or zero-padded to the data window `window`."""
        return self.map_planes(lambda plane: reframe(plane, self.data_window, window), window)

    def slice_rows(self, top: int, bottom: int) -> Self:
        """Return rows `top` to `bottom`, relative to the data window. A disk-backed plane reads no other rows."""
        top, bottom = max(top, 0), min(bottom, self.data_window.height)
        channels: dict[str, Plane] = {name: plane[top:bottom] for name, plane in self.channels.items()}
        hidden: dict[str, Plane] = {name: plane[top:bottom] for name, plane in self.hidden_planes.items()}
        data = self.data_window._replace(y=self.data_window.y + top, height=bottom - top)
        return replace(self, channels=channels, hidden_planes=hidden, data_window=data)

    def map_planes(self, transform: Callable[[NDArray[Any]], NDArray[Any]], data_window: Window) -> Self:
        """Return a copy with `transform` applied to every plane, hidden ones included, to cover `data_window`."""
        channels: dict[str, Plane] = {name: transform(plane[:]) for name, plane in self.channels.items()}
        hidden: dict[str, Plane] = {name: transform(plane[:]) for name, plane in self.hidden_planes.items()}
        return replace(self, channels=channels, hidden_planes=hidden, data_window=data_window)


@dataclass(frozen=True)
class Plate:
    """One frame, as a tuple of parts.

    `colorspace` is a name that `get_transfer_type` accepts. `name` identifies the plate in messages. `file_type` is
    OpenImageIO's name for the source's format.
    """

    parts: tuple[Part, ...]
    colorspace: str
    name: str = "image"
    file_type: str = ""

    @property
    def display_window(self) -> Window:
        return self.parts[0].display_window

    @property
    def has_named_layers(self) -> bool:
        """Whether the parts are layers of one image, as in an EXR, and not separate pages."""
        return self.file_type == "openexr"

    @property
    def is_movie_frame(self) -> bool:
        return self.file_type == "movie"

    @classmethod
    def from_pixels(cls, pixels: NDArray[Any], colorspace: str, channels: Sequence[str] | None = None) -> Self:
        """Build a plate from (height, width) or (height, width, 1 to 4) `pixels`. Unsigned integers scale to 0..1."""
        pixels = np.asarray(pixels)
        image = pixels[..., None] if pixels.ndim == 2 else pixels
        if image.ndim != 3 or not image.size or (channels is None and image.shape[2] not in _DEFAULT_CHANNELS):
            raise AcutanceError(
                f"an image's shape must be (height, width) or (height, width, 1 to 4 channels), not {pixels.shape}"
            )
        if image.dtype.kind not in "fub":
            raise AcutanceError(f"an image must hold floats or unsigned integers, not {image.dtype}")
        values = image.astype(np.float32, copy=False)
        if image.dtype.kind == "u":
            values = values / np.float32(np.iinfo(image.dtype).max)
        window = Window.from_shape(image.shape[:2])
        part = Part({}, window, window).with_pixels(channels or _DEFAULT_CHANNELS[image.shape[2]], values)
        return cls((part,), colorspace)

    def crop(self, window: Window) -> Self:
        """Return a copy with every part cropped to `window`. A part with no data there keeps one pixel."""
        parts = []
        for part in self.parts:
            intersection = part.data_window.intersect(window)
            parts.append(
                part.reframe(part.data_window._replace(width=1, height=1) if intersection.is_empty else intersection)
            )
        return replace(self, parts=tuple(parts))

    def with_part(self, index: int, part: Part) -> Self:
        """Return a copy with the part at `index` replaced by `part`."""
        return replace(self, parts=(*self.parts[:index], part, *self.parts[index + 1 :]))
