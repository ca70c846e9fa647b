"""The step that repairs a compressed shot's frames before Upscale enlarges them."""

from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple

import numpy as np

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import Window, reframe
from acutance.core.colour.conversion import get_transfer_type
from acutance.core.plate.layers import Layer, classify_layers, find_beauty, select_beauties
from acutance.core.plate.model import Part, Plate
from acutance.core.resize.wrap_modes import EdgeMode, pad_wrapped_edges
from acutance.core.system.progress import suppress_progress
from acutance.kernels.space import NEUTRAL
from acutance.nodes.declaration import ImageNode, Request, RunsNetworks, Step
from acutance.nodes.framework.parameters import Layers
from acutance.nodes.upscale.lineariser import Lineariser
from acutance.nodes.upscale.neighbours import MatchedFrame
from acutance.nodes.upscale.select_page import has_pages

# These need torch, which is slow to import.
if TYPE_CHECKING:
    from acutance.core.blind.compression.repair import StoredFrame
    from acutance.core.blind.physics.encoding import ValueTransform

Compression = Literal["auto", "none", "chroma", "light", "medium", "heavy"]
# The level that each choice stands for, as in `Shot.compression`.
COMPRESSION_LEVELS = {"none": 0.0, "chroma": 0.001, "light": 0.007, "medium": 0.016, "heavy": 0.03}


class Correction(NamedTuple):
    """The (channels, h, w) `planes` to add to a beauty's stored colours over `window`."""

    planes: Pixels
    window: Window

    def apply_to(self, part: Part, layer: Layer) -> Part:
        """Return `part`, which may be cropped, with its beauty `layer` corrected."""
        channels = {
            name: part.get_plane(name) + reframe(self.planes[index], self.window, part.data_window)
            for index, name in enumerate(layer.channels)
        }
        return replace(part, channels=part.channels | channels)


def build_codec_transform(plate: Plate, exposure: float, peak: float | None) -> ValueTransform:
    """Return the transform whose working values are those that a codec would have stored for `plate`.

    Log and display-encoded values are compressed as they are. Scene-linear values were decoded from a display curve.
    """
    from acutance.core.blind.physics.encoding import ValueTransform

    is_linear = get_transfer_type(plate.colorspace) == "linear"
    return ValueTransform(linear=is_linear, in_light=False, exposure=exposure, peak=peak)


def is_repairable(layer: Layer) -> bool:
    """Return whether the beauty `layer` is grey or RGB."""
    return len(layer.channels) in (1, 3)


def extract_codec_patches(plate: Plate, treatments: Layers) -> Pixels | None:
    """Return the detector's patches of the beauty of `plate`, or None if it has none that is repairable."""
    from acutance.core.blind.compression.detection import extract_patches

    layer = find_beauty(plate, treatments)
    if not (layer and is_repairable(layer)):
        return None
    part = plate.parts[layer.part]
    return extract_patches(_read_colours(part, layer), part.get_plane(layer.alpha) if layer.alpha else None)


class RepairedFrame(RunsNetworks, Step[dict[Layer, Correction]]):
    """The correction of each of a frame's beauties, for a codec's error of `level`.

    `matched` has the motion to the neighbouring frames. Without it, each frame is repaired alone.
    """

    models: ClassVar[tuple[str, ...]] = ("codec",)

    source: ImageNode
    matched: MatchedFrame | None = None
    layers: Layers
    edges: EdgeMode
    level: float
    exposure: float
    peak: float | None = None

    def needs(self, request: Request) -> list[Request]:
        frames = self.matched.list_frames_in_radius(request.frame) if self.matched else [request.frame]
        matching_requests = [Request(self.matched, request.frame)] if self.matched else []
        return [*(Request(self.source, frame) for frame in frames), *matching_requests]

    def compute(self, frame: int) -> dict[Layer, Correction]:
        plate = self._read_plate(frame)
        beauties = select_beauties(classify_layers(plate, self.layers)).values()
        # A file's later pages are unrelated images, which are analysed separately.
        layers = [layer for layer in beauties if is_repairable(layer) and not (layer.part and has_pages(plate))]
        with suppress_progress():
            return {layer: self._repair_layer(plate, layer, frame) for layer in layers}

    def _read_plate(self, frame: int) -> Plate:
        return pad_wrapped_edges(self.source.plate(frame), self.edges)

    def _repair_layer(self, plate: Plate, layer: Layer, frame: int) -> Correction:
        from acutance.core.blind.compression.network import CodecRepairNetwork
        from acutance.core.blind.compression.repair import CodecRepairer, MatchedNeighbour
        from acutance.core.blind.physics.letterbox import find_active_area

        motions = self.matched.result(frame).get((layer, plate.colorspace), {}) if self.matched else {}
        neighbours = [
            MatchedNeighbour(_extract_frame(self._read_plate(frame + offset), layer), motion, abs(offset))
            for offset, motion in motions.items()
        ]
        transform = build_codec_transform(plate, self.exposure, self.peak)
        repairer = CodecRepairer(network=self.network(CodecRepairNetwork), transform=transform, level=self.level)
        planes = repairer.compute_correction(_extract_frame(plate, layer), neighbours)

        part = plate.parts[layer.part]
        # Colour stays premultiplied. An alpha that is zero everywhere is an unused channel.
        if layer.alpha and (alpha := np.nan_to_num(part.get_plane(layer.alpha))).any():
            planes *= alpha.clip(0, 1)
        lineariser = Lineariser.from_plate(plate)
        colours = lineariser.decode_layer(part, layer)[: len(layer.channels)]
        area = find_active_area(colours, linear=lineariser.is_linear, kernels=[NEUTRAL.taps()])
        return Correction(planes[:, *area.to_slices()], area.translate(part.data_window.x, part.data_window.y))


def _read_colours(part: Part, layer: Layer) -> Pixels:
    return part.pixels(layer.channels).transpose(2, 0, 1)


def _extract_frame(plate: Plate, layer: Layer) -> StoredFrame:
    from acutance.core.blind.compression.repair import StoredFrame

    part = plate.parts[layer.part]
    return StoredFrame(_read_colours(part, layer), part.data_window)
