"""The Regrain node."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.window import reframe
from acutance.core.colour.conversion import convert_plate
from acutance.core.errors import AcutanceError
from acutance.core.plate import mattes
from acutance.core.plate.model import Plate
from acutance.nodes.declaration import ImageNode
from acutance.nodes.framework.context import memoised
from acutance.nodes.framework.fields import Prominent
from acutance.nodes.framework.parameters import Layers
from acutance.nodes.framework.request import STILL_FRAME
from acutance.nodes.grain.analysis import GrainAnalysisNode
from acutance.nodes.upscale.channel_groups import ChannelGroup, list_channel_groups
from acutance.nodes.upscale.regions import render_matte

# Separates the seeds of a frame's channel groups from those of other frames.
_SEEDS_PER_FRAME = 2**16


class Regrain(GrainAnalysisNode):
    """Puts a plate's own grain back over finished work, adapted to its new brightness.

    A pixel that still equals the denoised plate returns to the plate's value exactly.
    """

    source: ImageNode
    """The finished comp, made over the denoised plate."""
    original: ImageNode
    """The plate, with its grain."""
    denoised: ImageNode
    """The denoised plate, from Denoise or from any other denoiser."""
    matte: ImageNode | None = None
    """Where to use matching synthetic grain in place of the plate's. Cover what was painted out or replaced, where the
    plate's grain would leave a trace of it."""
    amount: Annotated[float, Prominent] = Field(1.0, ge=0, le=2)
    """Multiplies the grain. Only 1 returns untouched pixels to the plate's values."""
    seed: int = Field(0, ge=0, le=9999)
    """Selects another pattern of synthetic grain."""

    @property
    def grainy_input(self) -> ImageNode:
        return self.original

    @property
    def grainy_layers(self) -> Layers:
        # `layers` names the comp's layers, which the plate need not have.
        return {}

    @property
    @memoised
    def _comp_colorspace(self) -> str:
        return self.source.description((self.source.frames or [STILL_FRAME])[0]).colorspace

    def get_measurement_parameters(self) -> dict[str, Any]:
        return {"colorspace": self._comp_colorspace}

    def read_grainy_plate(self, frame: int) -> Plate:
        return _convert_if_needed(self.original.plate(frame), self._comp_colorspace)

    @property
    def varies_with_time(self) -> bool:
        return self.matte is not None

    def outside(self, frame: int) -> list[object]:
        # The frame number seeds the synthetic grain.
        return [*super().outside(frame), frame]

    def check_frame(self, frame: int) -> None:
        comp = self.source.description(frame)
        for name, node in ("plate", self.original), ("denoised plate", self.denoised):
            self._match_groups(comp, node.description(frame), name)
        if self.matte:
            mattes.extract_matte(self.matte.description(frame))

    def _match_groups(self, comp: Plate, plate: Plate, name: str) -> list[ChannelGroup]:
        """Return the channel group of `plate` for each of those in `comp`. Errors call `plate` by `name`."""
        if plate.display_window != comp.display_window:
            sizes = [f"{each.display_window.width}x{each.display_window.height}" for each in (plate, comp)]
            raise AcutanceError(
                f"{plate.name}: the {name}'s display window ({sizes[0]}) differs from the comp's ({sizes[1]}); "
                "regrain at the plate's format, or use Degrade to add matching grain"
            )
        groups = list_channel_groups(plate, {})
        comp_groups = list_channel_groups(comp, self.layers)
        # A stereo comp may hold only some of the plate's views, in any order.
        views = {group.layer.view for group in comp_groups}
        if views <= {group.layer.view for group in groups}:
            view_order = list(dict.fromkeys(group.layer.view for group in comp_groups))
            groups = [group for view in view_order for group in groups if group.layer.view == view]
        if len(groups) < len(comp_groups):
            raise AcutanceError(f"{plate.name}: the {name} lacks some of the comp's views or colour channels")
        return groups

    def render(self, frame: int) -> Plate:
        comp = self.source.plate(frame)
        if not self.amount:
            return comp
        plate = _convert_if_needed(self.original.plate(frame), comp.colorspace)
        denoised = _convert_if_needed(self.denoised.plate(frame), comp.colorspace)
        result = comp
        for group, plate_group, denoised_group in zip(
            list_channel_groups(comp, self.layers),
            self._match_groups(comp, plate, "plate"),
            self._match_groups(comp, denoised, "denoised plate"),
            strict=False,
        ):
            planes = self._regrain_group(frame, (comp, group), (plate, plate_group), (denoised, denoised_group))
            result = group.write_planes(result, planes)
        return result

    def _regrain_group(self, frame: int, *inputs: tuple[Plate, ChannelGroup]) -> Pixels:
        """Return the comp's stored planes with grain. `inputs` are the comp, the plate and the denoised plate."""
        from acutance.core.blind.grain.regrain import adapt_grain, blend_grain

        (comp, group), (plate, plate_group), (denoised, denoised_group) = inputs
        part = comp.parts[group.layer.part]
        window = part.data_window
        stored = [each_group.read_planes(each, window) for each, each_group in inputs]
        comp_codes, plate_codes, denoised_codes = (group.encode(comp, planes) for planes in stored)
        channels = slice(3) if len(group.channels) == 3 else slice(1, 2)
        comp_planes, plate_planes, denoised_planes = (
            np.broadcast_to(planes, comp_codes.shape)[channels] for planes in stored
        )
        group_index = list_channel_groups(plate, {}).index(plate_group)
        grain = self.get_grain(frame, group_index)
        change = adapt_grain(plate_codes, denoised_codes, comp_codes, grain)

        # Outside either plate's data window there is no grain to restore.
        covered = plate_group.get_data_window(plate).intersect(denoised_group.get_data_window(denoised))
        matte = 1 - reframe(np.ones((covered.height, covered.width), np.float32), covered, window)
        matte *= (comp_planes != denoised_planes).any(0)
        if self.matte:
            matte = np.maximum(matte, render_matte(self.matte, frame, part))
        if matte.any():
            seed = (frame * _SEEDS_PER_FRAME + self.seed) * _SEEDS_PER_FRAME + group_index
            change = blend_grain(change, grain.synthesise(comp_codes, seed, (window.y, window.x)), matte)

        # Grain adds no negative values that the plate does not have.
        floor = np.minimum(np.minimum(comp_codes, plate_codes), 0)
        change = np.maximum(self.amount * change, floor - comp_codes)
        if group.layer.alpha:
            change *= (part.get_plane(group.layer.alpha) != 0) | comp_planes.any(0)
        result = group.add_change(comp, comp_planes, comp_codes, change)
        is_untouched = (comp_planes == denoised_planes) & (matte == 0) & (self.amount == 1)
        return np.where(is_untouched, plate_planes, result)


def _convert_if_needed(plate: Plate, colorspace: str) -> Plate:
    """Return `plate` in `colorspace`. Unlike `convert_plate`, this keeps inks that need no conversion."""
    return plate if plate.colorspace == colorspace else convert_plate(plate, colorspace)
