"""The steps through which Upscale uses neighbouring frames. Each frame is prepared once, and each pair matched once."""

import logging
from functools import partial
from typing import TYPE_CHECKING, Annotated, NamedTuple

from pydantic import InstanceOf

from acutance.core.blind.shot import BlurDomain, Shot
from acutance.core.errors import AcutanceError, OutOfMemoryError
from acutance.core.plate.layers import Layer, Treatment, classify_layers, select_beauties
from acutance.core.plate.model import Plate
from acutance.core.resize.wrap_modes import EdgeMode, pad_wrapped_edges
from acutance.core.system.progress import suppress_progress
from acutance.kernels.space import NEUTRAL
from acutance.nodes.declaration import ImageNode, Request, Step
from acutance.nodes.framework.context import memoised
from acutance.nodes.framework.fields import Indirect
from acutance.nodes.framework.parameters import Layers
from acutance.nodes.upscale.lineariser import Lineariser
from acutance.nodes.upscale.select_page import has_pages

# These need torch and OpenCV, which are slow to import.
if TYPE_CHECKING:
    from acutance.core.blind.temporal.frames import TemporalFrame
    from acutance.core.blind.temporal.gather import Neighbour
    from acutance.core.blind.temporal.motion import Motion

log = logging.getLogger(__name__)

# A beauty and its plate's colour space. Frames are compared only where both are equal.
BeautyKey = tuple[Layer, str]
# For each beauty, the motion by offset in frames.
MotionsByBeauty = dict[BeautyKey, dict[int, "Motion"]]


class PreparedFrame(Step[dict[BeautyKey, "TemporalFrame"]]):
    """The luma of each of a frame's beauties, inside any letterbox bars. It is empty if the frame is unreadable.

    It depends on only the exposure and the domain of the analysis, so editing a kernel does not invalidate it.
    """

    source: ImageNode
    layers: Layers
    edges: EdgeMode
    exposure: float
    peak: float | None = None
    blurred_in: BlurDomain | None = None

    def compute(self, frame: int) -> dict[BeautyKey, TemporalFrame]:
        try:
            plate = pad_wrapped_edges(self.source.plate(frame), self.edges)
            all_beauties = select_beauties(classify_layers(plate, self.layers)).values()
        except OutOfMemoryError:
            raise
        except AcutanceError as error:
            log.warning("skipped as a neighbouring frame: %s", error)
            return {}
        # A file's later pages are unrelated images, which are analysed separately.
        layers = [layer for layer in all_beauties if not (layer.part and has_pages(plate))]
        with suppress_progress():
            return {(layer, plate.colorspace): self._prepare_layer(plate, layer) for layer in layers}

    def _prepare_layer(self, plate: Plate, layer: Layer) -> TemporalFrame:
        from acutance.core.blind.estimation.measure import build_value_transform
        from acutance.core.blind.physics.letterbox import find_active_area
        from acutance.core.blind.temporal.frames import prepare_frame

        lineariser = Lineariser.from_plate(plate)
        part = plate.parts[layer.part]
        colours = lineariser.decode_layer(part, layer)[: len(layer.channels)]
        area = find_active_area(colours, linear=lineariser.is_linear, kernels=[NEUTRAL.taps()])
        shot = Shot.of(NEUTRAL).model_copy(update={"exposure": self.exposure, "peak": self.peak})
        origin = part.data_window.y + area.y, part.data_window.x + area.x
        return prepare_frame(
            colours[:, *area.to_slices()],
            build_value_transform(shot, linear=lineariser.is_linear, blurred_in=self.blurred_in),
            origin,
        )


class MatchedFrame(Step[MotionsByBeauty]):
    """The motion from a frame to each informative neighbour within `temporal_radius` frames.

    In an edit, the neighbours are among `shot_frames`. Elsewhere that is empty.
    """

    prepared: PreparedFrame
    temporal_radius: int
    shot_frames: Annotated[InstanceOf[range], Indirect] = range(0)

    @property
    def frames(self) -> list[int] | None:
        return self.prepared.frames

    def list_frames_in_radius(self, frame: int) -> list[int]:
        """Return `frame` and its neighbours. There are fewer at the ends of a shot and beside a missing frame."""
        candidates = range(frame - self.temporal_radius, frame + self.temporal_radius + 1)
        frame_set = get_frame_set(self.prepared.source)
        return [each for each in candidates if each in frame_set and each in (self.shot_frames or candidates)]

    def needs(self, request: Request) -> list[Request]:
        return [Request(self.prepared, frame) for frame in self.list_frames_in_radius(request.frame)]

    def compute(self, frame: int) -> MotionsByBeauty:
        from acutance.core.arrays.parallel import map_parallel
        from acutance.core.blind.temporal.frames import select_neighbours
        from acutance.core.blind.temporal.motion import estimate_motion

        frames_by_offset = {other - frame: self.prepared.result(other) for other in self.list_frames_in_radius(frame)}
        motions_by_beauty: MotionsByBeauty = {}
        for key, current_frame in frames_by_offset.get(0, {}).items():
            candidates = {offset: prepared[key] for offset, prepared in frames_by_offset.items() if key in prepared}
            offsets = select_neighbours(candidates, self.temporal_radius)
            with suppress_progress():
                motions = map_parallel(
                    [candidates[offset] for offset in offsets],
                    partial(estimate_motion, current_frame, is_for_fusion=True),
                )
            motions_by_beauty[key] = {offset: motion for offset, motion in zip(offsets, motions, strict=True) if motion}
        return motions_by_beauty

    def get_neighbours(self, frame: int, key: BeautyKey) -> list[Neighbour]:
        """Return the usable neighbours of the beauty `key` at `frame`, each with the motion to it."""
        from acutance.core.blind.temporal.gather import Neighbour

        motions = self.result(frame).get(key, {})
        return [Neighbour(self.prepared.result(frame + offset)[key], motion) for offset, motion in motions.items()]


class MatchingSettings(NamedTuple):
    """The parameters of `PreparedFrame`, in a form that can be hashed."""

    layers: tuple[tuple[str, Treatment], ...]
    edges: EdgeMode
    exposure: float
    peak: float | None
    blurred_in: BlurDomain | None


@memoised
def get_matching_step(source: ImageNode, settings: MatchingSettings, radius: int, shot_frames: range) -> MatchedFrame:
    """Return the one step for a shot of `source`. The evaluator retains results by the step's identity."""
    return MatchedFrame(prepared=_get_preparing_step(source, settings), temporal_radius=radius, shot_frames=shot_frames)


@memoised
def _get_preparing_step(source: ImageNode, settings: MatchingSettings) -> PreparedFrame:
    return PreparedFrame.create(source=source, **settings._asdict() | {"layers": dict(settings.layers)})


@memoised
def get_frame_set(source: ImageNode) -> frozenset[int]:
    return frozenset(source.frames or ())
