"""The Denoise node."""

import logging
from functools import partial
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field, InstanceOf

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import Window
from acutance.core.errors import AcutanceError, OutOfMemoryError
from acutance.core.plate.layers import Treatment
from acutance.core.plate.model import Plate
from acutance.core.system.progress import suppress_progress
from acutance.nodes.declaration import ImageNode, Request, RunsNetworks, Step
from acutance.nodes.framework.context import memoised
from acutance.nodes.framework.fields import Indirect, ListedLast, Prominent, Runtime, Unit
from acutance.nodes.framework.parameters import Layers
from acutance.nodes.framework.step import create_result_cache
from acutance.nodes.grain.analysis import GrainAnalysisNode
from acutance.nodes.upscale.channel_groups import ChannelGroup, list_channel_groups

# These need torch and OpenCV, which are slow to import.
if TYPE_CHECKING:
    from acutance.core.blind.grain.alignment import EncodedImage
    from acutance.core.blind.temporal.motion import Motion

log = logging.getLogger(__name__)

# A channel group and its plate's colour space. Frames are compared only where both are equal.
_ImageKey = tuple[ChannelGroup, str]


class _EncodedFrame(Step[dict[_ImageKey, "EncodedImage"]]):
    """The code values of each of a frame's channel groups. It is empty if the frame is unreadable."""

    source: ImageNode
    layers: Layers

    def compute(self, frame: int) -> dict[_ImageKey, EncodedImage]:
        try:
            plate = self.source.plate(frame)
            groups = list_channel_groups(plate, self.layers)
        except OutOfMemoryError:
            raise
        except AcutanceError as error:
            log.warning("skipped as a neighbouring frame: %s", error)
            return {}
        return {(group, plate.colorspace): group.extract_image(plate) for group in groups}


class _FrameMotion(Step[dict[_ImageKey, dict[int, "Motion"]]]):
    """The motion from a frame to each usable neighbour among `shot_frames`, by offset, for grain of `deviation`."""

    encoded: _EncodedFrame
    temporal_radius: int
    deviation: float
    shot_frames: Annotated[InstanceOf[frozenset[int]], Indirect]

    @property
    def frames(self) -> list[int] | None:
        return self.encoded.frames

    def _list_frames_in_radius(self, frame: int) -> list[int]:
        candidates = range(frame - self.temporal_radius, frame + self.temporal_radius + 1)
        return [each for each in candidates if each == frame or {frame, each} <= self.shot_frames]

    def needs(self, request: Request) -> list[Request]:
        return [Request(self.encoded, frame) for frame in self._list_frames_in_radius(request.frame)]

    def compute(self, frame: int) -> dict[_ImageKey, dict[int, Motion]]:
        from acutance.core.blind.grain.denoise import match_neighbours

        frames = {other - frame: self.encoded.result(other) for other in self._list_frames_in_radius(frame)}
        # Matching is too small a fraction of a frame to count towards its progress.
        with suppress_progress():
            return {
                key: match_neighbours(
                    {offset: images[key] for offset, images in frames.items() if key in images},
                    self.temporal_radius,
                    self.deviation,
                )
                for key in frames[0]
            }


@memoised
def _get_encoding_step(source: ImageNode, layers: tuple[tuple[str, Treatment], ...]) -> _EncodedFrame:
    """Return the one step for `source`. The evaluator retains results by the step's identity."""
    return _EncodedFrame(source=source, layers=dict(layers))


@memoised
def _get_motion_step(encoded: _EncodedFrame, radius: int, deviation: float, shot_frames: range) -> _FrameMotion:
    frames = frozenset(frame for frame in encoded.frames or () if frame in shot_frames)
    return _FrameMotion(encoded=encoded, temporal_radius=radius, deviation=deviation, shot_frames=frames)


class Denoise(RunsNetworks, GrainAnalysisNode):
    """Removes grain and sensor noise from a plate, at its own size, and leaves its sharpness alone.

    The grain is measured once for each shot. Only each view's beauty changes, and not its alpha.
    """

    models: ClassVar[tuple[str, ...]] = ("denoiser",)

    strength: Annotated[float, Prominent] = Field(1.0, ge=0, le=4)
    """Multiplies the measured grain. Raise it if grain remains, and lower it if the `grain` view shows the image."""
    mix: Annotated[float, Prominent] = Field(1.0, ge=0, le=1)
    """Dials the result back towards the plate, at 0. Lower it to keep some of the grain."""
    neighbours: Annotated[int, Prominent, Unit("frames")] = Field(3, ge=0, le=4)
    """How many frames on each side to average where they match, which keeps more detail and is steadier. 0 is faster,
    and treats each frame alone."""
    view: Annotated[Literal["result", "grain"], Prominent] = "result"
    """`grain` gives the plate minus the `result`, with zero alpha. It is signed, so write it to a floating-point
    file."""
    tile: Annotated[int | None, Runtime, ListedLast, Unit("pixels")] = Field(None, ge=32, le=8192)
    """The size of the network's tiles. Smaller ones need less memory and more time, and give the same image."""

    def check_frame(self, frame: int) -> None:
        list_channel_groups(self.source.description(frame), self.layers)

    @property
    def _encoding_step(self) -> _EncodedFrame:
        return _get_encoding_step(self.source, tuple(self.layers.items()))

    def _get_motion_step(self, frame: int) -> _FrameMotion | None:
        if not (self.neighbours and self.source.frames):
            return None
        from acutance.core.blind.grain.alignment import compute_guide_deviation

        deviation = compute_guide_deviation(self.get_grain(frame, 0))
        shot_frames = self.shot_list.find_span(frame).unmixed_frames
        return _get_motion_step(self._encoding_step, self.neighbours, deviation, shot_frames)

    def needs(self, request: Request) -> list[Request]:
        requests = [*super().needs(request), Request(self._encoding_step, request.frame)]
        if step := self._get_motion_step(request.frame):
            motion_request = Request(step, request.frame)
            requests += [motion_request, *step.needs(motion_request)]
        return requests

    def render(self, frame: int) -> Plate:
        return self._render_area(frame, None)

    def render_window(self, frame: int, window: Window) -> Plate:
        return self._render_area(frame, window)

    def _render_area(self, frame: int, window: Window | None) -> Plate:
        plate = self.source.plate(frame)
        result = plate.crop(window) if window else plate
        cache = create_result_cache(Request(self, frame, window), ("mix", "view"))
        for index, group in enumerate(list_channel_groups(plate, self.layers)):
            area = group.get_data_window(result)
            planes = group.read_planes(plate, area)
            denoised = planes
            if self.mix and self.strength and not self.get_grain(frame, index).is_zero:
                key = group, plate.colorspace
                image = self._encoding_step.result(frame)[key]
                code_values = image.code_values[area.to_slices(image.window)].transpose(2, 0, 1)
                grain = cache(index, partial(self._estimate_grain, frame, key, index, area))
                denoised = group.add_change(plate, planes, code_values, -self.mix * grain)
            if self.view == "grain":
                is_changed = np.isfinite(planes) & (planes != denoised)
                denoised = np.subtract(planes, denoised, np.zeros_like(planes), where=is_changed)
                if group.layer.alpha:
                    alpha_group = ChannelGroup(group.layer, (group.layer.alpha,))
                    result = alpha_group.write_planes(result, np.zeros_like(planes[:1]))
            result = group.write_planes(result, denoised)
        return result

    def _estimate_grain(self, frame: int, key: _ImageKey, group_index: int, area: Window) -> Pixels:
        """Return the (3, h, w) grain of the channel group `key` over `area`, in code values."""
        from acutance.core.blind.grain.denoise import AlignedNeighbour, estimate_grain
        from acutance.core.blind.grain.network import Denoiser

        step = self._get_motion_step(frame)
        neighbours = [
            AlignedNeighbour(self._encoding_step.result(frame + offset)[key], motion)
            for offset, motion in (step.result(frame)[key] if step else {}).items()
        ]
        return estimate_grain(
            self._encoding_step.result(frame)[key],
            neighbours,
            self.get_grain(frame, group_index).scale(self.strength),
            self.network(Denoiser),
            window=area,
            tile_size=self.tile,
        )
