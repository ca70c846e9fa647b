"""How Winograd's convolution divides images into blocks, and emitters that read and write those blocks' pixels.

A block is 6x6 pixels that are `dilation` apart, so a dilated convolution costs no more. Blocks are processed in
batches. A segment is a batch's consecutive blocks in one row, which share the columns of their padding.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from acutance.core.compiled.expressions import Expression
from acutance.core.compiled.loops import Array, Index, Integer, LoopBuilder, Pointer
from acutance.core.compiled.simd import LANES, Floats, allocate_aligned
from acutance.core.compiled.transforms import INPUT_SIZE, OUTPUT_SIZE

# Few enough blocks for one row of their transforms to stay in the first-level cache.
BATCH_SIZE = 12

Transform = Callable[[Sequence[Expression]], Sequence[Expression]]


@lru_cache(maxsize=64)
def plan_batches(count: int, height: int, width: int, dilation: int) -> list[NDArray[np.int64]]:
    """Return the tables from which a `Batch` reads its layout, for `count` images of `height` by `width`.

    They are each segment's fields; each batch's first segment, followed by the segment count; and the (batches,
    BATCH_SIZE) columns of the `Workspace` at which the blocks start.
    """
    span = OUTPUT_SIZE * dilation
    shape = count, -(-height // span), dilation, dilation, -(-width // span)
    block_count = math.prod(shape)
    blocks = np.arange(block_count + -block_count % BATCH_SIZE)
    image, row, phase_y, phase_x, column = np.unravel_index(blocks % block_count, shape)
    # The blocks that fill the last batch lie below the image.
    top = np.where(blocks < block_count, row * span + phase_y, height + dilation)
    is_start = (column == 0) | (blocks % BATCH_SIZE == 0)
    segment_indices = (is_start.cumsum() - 1).reshape(-1, BATCH_SIZE)
    padding = (INPUT_SIZE - OUTPUT_SIZE) * (segment_indices - segment_indices[:, :1])
    columns = OUTPUT_SIZE * np.arange(BATCH_SIZE) + padding
    starts = np.flatnonzero(is_start)
    fields = [field[starts] for field in (image, top, column * span + phase_x, columns.ravel())]
    segments = np.stack([*fields, OUTPUT_SIZE * np.diff(starts, append=len(blocks))], 1)
    return [table.astype(np.int64) for table in (segments, np.append(segment_indices[:, 0], len(starts)), columns)]


class Segment(NamedTuple):
    """The `image`, `top` and `left` of its first pixel, its first `column` in a `Workspace`, and its `length`."""

    image: Index
    top: Index
    left: Index
    column: Index
    length: Index


class Batch:
    """The batch at `index` in the `tables` of `plan_batches`."""

    def __init__(self, code: LoopBuilder, tables: Sequence[Array], index: Index) -> None:
        self._code = code
        self._segments, first_segments, columns = tables
        self._start, self._stop = ((first_segments.locate() + index + offset).load_index() for offset in (0, 1))
        self._columns = columns.locate(index)

    def get_first_segment(self) -> Segment:
        return self._load_segment(self._start)

    def get_next_segment(self) -> Segment:
        """Return the first segment of the next batch, or the last of all."""
        return self._load_segment(self._stop.clamp_to_size(self._segments.get_size(0)))

    @contextmanager
    def iterate_segments(self) -> Iterator[Segment]:
        with self._code.iterate(self._stop, start=self._start) as index:
            yield self._load_segment(index)

    @contextmanager
    def iterate_blocks(self) -> Iterator[tuple[Index, Index]]:
        """Run the block with each block's index and its first column."""
        with self._code.iterate(BATCH_SIZE) as block:
            yield block, (self._columns + block).load_index()

    def _load_segment(self, index: Index) -> Segment:
        fields = self._segments.locate(index)
        return Segment(*((fields + offset).load_index() for offset in range(len(Segment._fields))))


class Format(NamedTuple):
    """The `channel_count` of (count, h, w, channels) images. If `is_packed`, a pixel is contiguous whole vectors."""

    channel_count: int
    is_packed: bool

    @classmethod
    def from_images(cls, images: Floats) -> Format:
        return cls(images.shape[3], images.strides[3] == images.itemsize and not images.shape[3] % LANES)


class Images:
    """A (count, h, w, channels) `array` in `pixel_format`, whose blocks have pixels that are `dilation` apart."""

    def __init__(self, array: Array, pixel_format: Format, dilation: Index) -> None:
        self.channel_count, self._is_packed = pixel_format
        self._array = array
        self._dilation = dilation
        self._height, self._width = array.get_size(1), array.get_size(2)
        self._channel_stride = array.get_stride(3)
        # In floats, from one pixel of a block to the next.
        self.pixel_stride = array.get_stride(2) * dilation
        self.row_stride = array.get_stride(1) * dilation

    def locate_row(self, segment: Segment, row: Integer) -> tuple[Pointer, Index]:
        """Return the first pixel in `row` of `segment`, or in the image's nearest row, and whether `row` is inside."""
        y = segment.top + self._dilation * row
        return self._array.locate(segment.image, y.clamp_to_size(self._height), segment.left), y.is_within(self._height)

    def get_column_range(self, segment: Segment, padding: int) -> tuple[Index, Index]:
        """Return the start and stop of the columns of `segment`, with `padding` on each side, that are inside."""
        start = (segment.left // self._dilation).minimum(padding) * -1
        inside_count = (self._width - segment.left + self._dilation - 1).maximum(0) // self._dilation
        return start, inside_count.minimum(segment.length + padding)

    def load(self, pixel: Pointer, lane: int) -> Expression:
        """Return the channels of `pixel` from `lane` on, followed by zeros."""
        if self._is_packed:
            return (pixel + lane).load()
        channels = range(lane, min(lane + LANES, self.channel_count))
        return pixel.load_strided([self._channel_stride * channel for channel in channels])

    def store(self, pixel: Pointer, lane: int, vector: Expression, group_size: int = 1) -> None:
        """Write `vector` to the channels of `pixel` from `lane` on. Each is the sum of `group_size` adjacent lanes."""
        if self._is_packed:
            (pixel + lane).store(vector)
            return
        for step in range(group_size.bit_length() - 1):
            vector += vector.shuffle([index ^ 2**step for index in range(LANES)])
        for channel in range(lane, min(lane + LANES, self.channel_count)):
            (pixel + self._channel_stride * channel).store_lane(vector, (channel - lane) * group_size)

    def get_line_offsets(self, step: Index, step_count: int) -> list[Index]:
        """Return the offsets to prefetch at `step` of `step_count`, which together cover most of a batch's row."""
        line_count = -(-self.channel_count * INPUT_SIZE**2 // (LANES * step_count))
        lines = [step * line_count + line for line in range(line_count)]
        if self._is_packed:
            return [line * LANES for line in lines]
        return [line % self.channel_count * self._channel_stride + line // self.channel_count * LANES for line in lines]


class Workspace:
    """A batch's partly transformed pixels, each of `channel_count` floats, in the `array` from `allocate`.

    It has INPUT_SIZE rows of columns that are transformed in y. For one of those rows at a time, it has INPUT_SIZE
    planes of blocks that are transformed in x too, and a spare plane at index -1.
    """

    def __init__(self, code: LoopBuilder, array: Array, channel_count: int) -> None:
        self.channel_count = channel_count
        self._code = code
        self._row_size, self._plane_size = self._get_sizes(channel_count)
        self._rows = array.locate()
        self._planes = self._rows + (INPUT_SIZE * self._row_size + self._plane_size)

    @classmethod
    def allocate(cls, channel_count: int) -> Floats:
        row_size, plane_size = cls._get_sizes(channel_count)
        return allocate_aligned(INPUT_SIZE * row_size + (INPUT_SIZE + 1) * plane_size)

    @staticmethod
    def _get_sizes(channel_count: int) -> tuple[int, int]:
        # The extra vector keeps rows and planes from falling on the same cache sets.
        return BATCH_SIZE * INPUT_SIZE * channel_count + LANES, BATCH_SIZE * channel_count + LANES

    def locate_column(self, row: Integer, column: Index) -> Pointer:
        return self._rows + column * self.channel_count + row * self._row_size

    def locate_block(self, plane: Integer, block: Integer) -> Pointer:
        return self._planes + block * self.channel_count + plane * self._plane_size

    def read_images(self, images: Images, batch: Batch, transform: Transform, padding: int) -> None:
        """Fill the rows with the `transform` in y of the blocks of `images`, with `padding` pixels on each edge."""
        code = self._code
        lanes = range(0, images.channel_count, LANES)
        with batch.iterate_segments() as segment:
            rows = [images.locate_row(segment, row) for row in range(-padding, OUTPUT_SIZE + padding)]
            weights = [is_inside.to_expression() for _, is_inside in rows]
            start, stop = images.get_column_range(segment, padding)

            def store_column(x: Index, lane: int, vectors: Sequence[Expression]) -> None:
                for row, vector in enumerate(vectors):
                    (self.locate_column(row, segment.column + padding + x) + lane).store(vector)

            with code.iterate(stop, start=start) as x:
                for lane in lanes:
                    values = [images.load(pointer + x * images.pixel_stride, lane) for pointer, _ in rows]
                    store_column(x, lane, transform([v * weight for v, weight in zip(values, weights, strict=True)]))
            for outside_start, outside_stop in (-padding, start), (stop, segment.length + padding):
                with code.iterate(outside_stop, start=outside_start) as x:
                    for lane in lanes:
                        store_column(x, lane, [code.broadcast(0)] * INPUT_SIZE)

    def fill_planes(self, row: Index, batch: Batch, transform: Transform, size: int, channel_count: int) -> None:
        """Fill the planes with the `transform` of each block's `size` columns in `row`."""
        with batch.iterate_blocks() as (block, column):
            source = self.locate_column(row, column)
            for lane in range(0, channel_count, LANES):
                values = [(source + (x * self.channel_count + lane)).load() for x in range(size)]
                for plane, vector in enumerate(transform(values)):
                    (self.locate_block(plane, block) + lane).store(vector)

    def fill_row(self, row: Index, batch: Batch, transform: Transform, channel_count: int) -> None:
        """Fill each block's columns in `row` with the `transform` of the planes from the spare one on."""
        with batch.iterate_blocks() as (block, column):
            target = self.locate_column(row, column)
            for lane in range(0, channel_count, LANES):
                sums = [(self.locate_block(plane - 1, block) + lane).load() for plane in range(INPUT_SIZE)]
                for x, vector in enumerate(transform(sums)):
                    (target + (x * self.channel_count + lane)).store(vector)
