"""A plate's beauties as the grain model takes them: three channels of sRGB code values."""

import logging
from collections.abc import Callable, Container, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.non_finite import fill_non_finite
from acutance.core.arrays.srgb import decode_srgb, encode_srgb
from acutance.core.arrays.window import Window
from acutance.core.errors import AcutanceError, OutOfMemoryError
from acutance.core.plate.layers import Layer, Treatment, classify_layers, select_beauties
from acutance.core.plate.model import Plate
from acutance.nodes.framework.sampling import sample_frames
from acutance.nodes.upscale.lineariser import Lineariser

# These need torch and OpenCV, which are slow to import.
if TYPE_CHECKING:
    from acutance.core.blind.grain.alignment import EncodedImage
    from acutance.core.blind.grain.model import Grain

log = logging.getLogger(__name__)

# Stored values are clamped to this, so that the squares of their code values fit in a float32 at any gain.
_MAX_STORED_VALUE = 1e12
# The number of pairs of frames from which a shot's grain is measured.
_PAIR_COUNT = 4


class ChannelGroup(NamedTuple):
    """`channels` of the beauty `layer` that are processed together: RGB, or one grey channel or ink."""

    layer: Layer
    channels: tuple[str, ...]

    def get_data_window(self, plate: Plate) -> Window:
        return plate.parts[self.layer.part].data_window

    def read_planes(self, plate: Plate, window: Window) -> Pixels:
        """Return the (channels, h, w) stored values of `plate` over `window`, as a new array."""
        return np.stack([plate.parts[self.layer.part].get_plane(channel, window) for channel in self.channels])

    def write_planes(self, plate: Plate, planes: Pixels) -> Plate:
        """Return `plate` with these channels replaced by (channels, h, w) `planes`, which cover its data window."""
        part = plate.parts[self.layer.part]
        return plate.with_part(self.layer.part, part.with_pixels(self.channels, planes.transpose(1, 2, 0)))

    def encode(self, plate: Plate, planes: Pixels) -> Pixels:
        """Convert (channels, h, w) stored `planes` of `plate` to finite (3, h, w) code values."""
        lineariser = Lineariser.from_plate(plate)
        values = lineariser.decode_planes(
            fill_non_finite(planes).clip(-_MAX_STORED_VALUE, _MAX_STORED_VALUE), self.layer
        )
        values = encode_srgb(values) if lineariser.is_linear else values
        return np.broadcast_to(values, (3, *values.shape[1:]))

    def add_change(self, plate: Plate, planes: Pixels, code_values: Pixels, change: Pixels) -> Pixels:
        """Return stored `planes` of `plate` after their (3, h, w) `code_values` gain `change`.

        A value that is not finite, or whose change is zero, is returned exactly.
        """
        channels = slice(3) if len(planes) == 3 else slice(1, 2)
        lineariser = Lineariser.from_plate(plate)
        changed = code_values[channels] + change[channels]
        stored = lineariser.encode_planes(decode_srgb(changed) if lineariser.is_linear else changed, self.layer)
        return np.where((change[channels] != 0) & (np.abs(planes) < _MAX_STORED_VALUE), stored, planes)

    def extract_image(self, plate: Plate) -> EncodedImage:
        """Return the code values of `plate` over its data window."""
        import cv2

        from acutance.core.blind.grain.alignment import EncodedImage

        window = self.get_data_window(plate)
        planes = self.encode(plate, self.read_planes(plate, window))
        return EncodedImage(np.asarray(cv2.merge(list(planes)), np.float32), (window.y, window.x))


def list_channel_groups(plate: Plate, treatments: Mapping[str, Treatment]) -> list[ChannelGroup]:
    """Return the groups of each view's beauty in `plate`."""
    return [
        ChannelGroup(layer, channels)
        for layer in select_beauties(classify_layers(plate, treatments)).values()
        for channels in ([layer.channels] if len(layer.channels) == 3 else [(name,) for name in layer.channels])
    ]


def select_frame_pairs(frames: Sequence[int]) -> list[tuple[int, ...]]:
    """Return a few of a shot's `frames`, each followed by an adjacent frame if it has one."""
    available: Container[int] = set(frames)
    firsts = [frame for frame in frames if frame + 1 in available]
    if firsts:
        return [(frame, frame + 1) for frame in sample_frames(firsts, _PAIR_COUNT)]
    return [(frame,) for frame in sample_frames(list(frames), _PAIR_COUNT)] if frames else []


def measure_grain(
    read_plate: Callable[[int], Plate], frames: Sequence[int], treatments: Mapping[str, Treatment]
) -> list[Grain]:
    """Return the grain of each channel group in the shot of `frames`. Unreadable frames are skipped."""
    from acutance.core.blind.grain.measurement import GrainSampler

    samplers: dict[int, GrainSampler] = {}
    errors = []
    for pair in select_frame_pairs(frames):
        images = []
        for frame in pair:
            try:
                plate = read_plate(frame)
                images.append([group.extract_image(plate) for group in list_channel_groups(plate, treatments)])
            except OutOfMemoryError:
                raise
            except AcutanceError as error:
                errors.append(error)
        for index, group_images in enumerate(zip(*images, strict=False)):
            samplers.setdefault(index, GrainSampler()).add_frame(*group_images)
    if errors and not samplers:
        raise errors[0]
    for frame_error in errors:
        log.warning("skipped in the measurement of grain: %s", frame_error)
    return [sampler.fit_grain() for sampler in samplers.values()]
