"""Gathering each neighbouring frame's nearest pixels onto the current frame's grid, without interpolation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from acutance.core.arrays.array_types import Pixels
from acutance.core.arrays.dispatch import is_readable
from acutance.core.arrays.transfer import to_tensor
from acutance.core.arrays.window import Window
from acutance.core.blind.temporal.frames import COLOUR_STEP, PixelOffset, TemporalFrame
from acutance.core.blind.temporal.motion import Motion
from acutance.core.compiled.jit import compile_cached


@dataclass(frozen=True)
class Neighbour:
    """Another frame of the shot, and the motion to it from the current frame."""

    frame: TemporalFrame
    motion: Motion


class NeighbourTensors(NamedTuple):
    """The arrays of a `Neighbour` that gathering reads, as tensors that can be uploaded, and their positions."""

    luma: Tensor
    colour: Tensor | None
    origin: PixelOffset
    flow: Tensor
    flow_origin: PixelOffset
    flow_step: int

    @classmethod
    def from_neighbour(cls, neighbour: Neighbour, *, needs_colour: bool = True) -> Self:
        frame = neighbour.frame
        motion = neighbour.motion
        colour = to_tensor(frame.colour) if needs_colour and frame.colour is not None else None
        return cls(to_tensor(frame.luma), colour, frame.origin, to_tensor(motion.flow), motion.origin, motion.step)


@dataclass(frozen=True)
class NeighbourSamples:
    """For each of a plate's pixels, the nearest pixel of each frame. The plate itself is the first frame.

    `values` and `validity`, which is 0 where a frame has no such pixel, are (n, frames, h, w). `offsets` are
    (n, frames, 2, h, w): each sample's position relative to the plate pixel's centre, as x then y in plate pixels.
    """

    values: Tensor
    offsets: Tensor
    validity: Tensor


@dataclass(frozen=True)
class TemporalContext:
    """The `neighbours` of a frame that covers `frame_window`, and that starts at `origin` in the shot's coordinates."""

    neighbours: Sequence[Neighbour | NeighbourTensors]
    origin: PixelOffset
    frame_window: Window

    def gather_window(self, plate: Tensor, window: Window, colour_index: int | None = None) -> NeighbourSamples:
        """Call `gather_samples` for a (1, 1, h, w) `plate` that covers `window`, which may extend beyond the frame."""
        frame_mask = plate.new_zeros(window.height, window.width)
        frame_mask[window.intersect(self.frame_window).to_slices(window)].fill_(1)
        origin = self.origin[0] + window.y, self.origin[1] + window.x
        return gather_samples(plate, frame_mask, origin, self.neighbours, colour_index)


def gather_samples(
    plate: Tensor,
    frame_mask: Tensor,
    origin: PixelOffset,
    neighbours: Sequence[Neighbour | NeighbourTensors],
    colour_index: int | None = None,
) -> NeighbourSamples:
    """Gather the samples of `neighbours` for a (1, 1, h, w) encoded `plate` that starts at `origin`.

    `frame_mask` is (h, w): 1 inside the frame, and 0 in any padding. `plate` is luma, or the colour difference at
    `colour_index`.
    """
    frame_count = 1 + len(neighbours)
    size = plate.shape[2:]
    values = plate.new_empty(frame_count, *size)
    offsets = plate.new_empty(frame_count, 2, *size)
    validity = plate.new_empty(frame_count, *size)
    values[0] = plate[0, 0]
    offsets[0].zero_()
    validity[0].fill_(1)
    for index, each in enumerate(neighbours, 1):
        neighbour = NeighbourTensors.from_neighbour(each) if isinstance(each, Neighbour) else each
        plane = neighbour.luma
        if colour_index is not None:
            assert neighbour.colour is not None
            plane = neighbour.colour[colour_index]
        plane_start = origin[0] - neighbour.origin[0], origin[1] - neighbour.origin[1]
        rows, columns = (
            _locate_in_flow(torch.arange(start, start + count, device=plate.device), neighbour.flow_step, flow_size)
            for start, count, flow_size in zip(
                np.subtract(origin, neighbour.flow_origin).tolist(), size, neighbour.flow.shape, strict=False
            )
        )
        outputs = values[index], offsets[index], validity[index]
        if is_readable(plate):
            arrays = (tuple(tensor.numpy() for tensor in group) for group in (rows, columns, outputs))
            buffers = np.empty(neighbour.flow.shape[1], np.float32), np.empty((2, size[1]), np.int32)
            _gather_plane(plane.numpy(), plane_start, neighbour.flow.numpy(), buffers, *arrays)
        else:
            flow = _interpolate_flow(neighbour.flow.to(plate.device), rows, columns)
            for output, result in zip(outputs, _gather_tensor(plane.to(plate.device), plane_start, flow), strict=True):
                output.copy_(result)
    if colour_index is not None:
        values[1:] *= COLOUR_STEP
    return NeighbourSamples(values[None], offsets[None], validity[None].mul_(frame_mask))


def _locate_in_flow(pixels: Tensor, step: int, size: int) -> tuple[Tensor, Tensor, Tensor]:
    """Return the flow's indices before and after each of `pixels` along one axis, and its fraction between them."""
    # Integers, in half pixels, give the same positions on every device. A last bit could select another sample.
    positions = (2 * pixels + (1 - step)).clamp(0, 2 * step * (size - 1))
    before = positions // (2 * step)
    return before, (before + 1).clamp(max=size - 1), (positions % (2 * step)).float() * (1 / (2 * step))


def _interpolate_flow(flow: Tensor, rows: Sequence[Tensor], columns: Sequence[Tensor]) -> Tensor:
    """Return (2, h, w) bilinear samples of `flow`, at `rows` and `columns` from `_locate_in_flow`."""
    flow = flow.permute(2, 0, 1)
    for axis, (before, after, fractions) in (1, rows), (2, columns):
        start = flow.index_select(axis, before)
        flow = start + (fractions[:, None] if axis == 1 else fractions) * (flow.index_select(axis, after) - start)
    return flow


def _gather_tensor(plane: Tensor, plane_start: PixelOffset, flow: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the values, offsets and validity of the pixels of `plane` that are nearest to the (2, h, w) `flow`."""
    nearest = flow.round()
    flow_x, flow_y = nearest.long()
    top, left = plane_start
    rows = flow_y + torch.arange(top, top + flow.shape[1], device=flow.device)[:, None]
    columns = flow_x + torch.arange(left, left + flow.shape[2], device=flow.device)
    clamped_rows = rows.clamp(0, plane.shape[0] - 1)
    clamped_columns = columns.clamp(0, plane.shape[1] - 1)
    is_inside = (rows == clamped_rows) & (columns == clamped_columns)
    return plane[clamped_rows, clamped_columns] * is_inside, nearest - flow, is_inside


@compile_cached(error_model="numpy", _nrt=False)
def _gather_plane(  # noqa: PLR0917
    plane: np.ndarray, plane_start: PixelOffset, flow: Pixels, buffers: Any, rows: Any, columns: Any, outputs: Any
) -> None:
    """Fill `outputs` as `_gather_tensor` and `_interpolate_flow` would. `plane_start` is their first pixel in `plane`.

    `buffers` hold a row of the flow, and a row of the outputs' integer flow in x and in y.
    """
    values, offsets, validity = outputs
    height, width = values.shape
    tops, bottoms, fractions_y = rows
    lefts, rights, fractions_x = columns
    flow_row, integer_flow = buffers
    for y in range(height):
        for axis in range(2):
            above = flow[tops[y]]
            below = flow[bottoms[y]]
            offset = offsets[axis, y]
            for x in range(lefts[0], rights[-1] + 1):
                flow_row[x] = above[x, axis] + fractions_y[y] * (below[x, axis] - above[x, axis])
            for x in range(width):
                left = flow_row[np.uint64(lefts[x])]
                offset[x] = left + fractions_x[x] * (flow_row[np.uint64(rights[x])] - left)
            for x in range(width):
                nearest = np.rint(offset[x])
                integer_flow[axis, x] = nearest
                offset[x] = nearest - offset[x]
        for x in range(width):
            row = plane_start[0] + y + integer_flow[1, x]
            column = plane_start[1] + x + integer_flow[0, x]
            is_inside = 0 <= row < plane.shape[0] and 0 <= column < plane.shape[1]
            values[y, x] = plane[np.uint32(row), np.uint32(column)] if is_inside else 0
            validity[y, x] = 1 if is_inside else 0
