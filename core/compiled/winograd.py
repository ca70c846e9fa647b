"""3x3 convolution on a CPU by Winograd's F(6x6, 3x3), with a fifth of the multiplications (Lavin and Gray 2016).

Images are (count, height, width, channels), with any strides, and zero beyond their edges. They are fastest if each
pixel is contiguous and a multiple of LANES channels.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from acutance.core.compiled import transforms
from acutance.core.compiled.blocks import BATCH_SIZE, Batch, Format, Images, Segment, Workspace, plan_batches
from acutance.core.compiled.expressions import Expression
from acutance.core.compiled.loops import Array, Index, LoopBuilder, Pointer, generate_loop
from acutance.core.compiled.simd import HAS_AVX512, LANES, Floats, allocate_aligned
from acutance.core.compiled.transforms import INPUT_SIZE, OUTPUT_SIZE

# A transformed block has a value in each of these planes.
_PLANE_COUNT = INPUT_SIZE * INPUT_SIZE
# A product is summed in this many steps, each of which prefetches from one row of the next batch.
_STEP_COUNT = INPUT_SIZE
# The blocks, or for a gradient the inputs, whose sums fill the registers.
_BLOCKS_PER_PASS, _INPUTS_PER_PASS = (12, 8) if HAS_AVX512 else (6, 4)
_MAX_GROUP_SIZE = 4


class Filters(NamedTuple):
    """A layer's transformed `weights`, (_PLANE_COUNT, terms, lanes), and its (lanes,) `bias`.

    Few outputs would leave most lanes idle. So each has `group_size` adjacent lanes, which sum adjacent inputs.
    """

    weights: Floats
    bias: Floats
    group_size: int

    @classmethod
    def build(cls, weight: Floats, bias: Floats | None, *, is_grouped: bool = False) -> Filters:
        """Transform (outputs, inputs, 3, 3) `weight`. If `is_grouped`, a result can have no padding channels."""
        outputs, inputs = weight.shape[:2]
        group_size = _MAX_GROUP_SIZE if is_grouped else 1
        while group_size > 1 and (group_size * outputs > LANES or inputs % (group_size * _STEP_COUNT)):
            group_size //= 2
        term_count = _round_up(inputs // group_size, _STEP_COUNT)
        lane_count = _round_up(outputs, LANES)
        used_count = outputs * group_size
        taps = np.zeros((term_count, 9, lane_count), np.float32)
        grouped = weight.reshape(outputs, -1, group_size, 9).transpose(1, 3, 0, 2)
        taps[: len(grouped), :, :used_count] = grouped.reshape(-1, 9, used_count)
        weights = allocate_aligned(_PLANE_COUNT * term_count * lane_count).reshape(_PLANE_COUNT, term_count, lane_count)
        # One small product for each term: a large one would wake BLAS's threads, which then spin and take the cores.
        np.matmul(transforms.FILTER_TRANSFORM, taps, out=weights.transpose(1, 0, 2))
        offsets = np.zeros(lane_count, np.float32)
        offsets[:used_count:group_size] = 0 if bias is None else bias
        return cls(weights, offsets, group_size)


class _Layer(NamedTuple):
    """The constants of a convolution's loop."""

    source: Format
    target: Format
    term_count: int
    group_size: int
    accumulate: bool

    @property
    def lane_count(self) -> int:
        return _round_up(self.target.channel_count, LANES)

    @property
    def workspace_channel_count(self) -> int:
        return max(_round_up(self.source.channel_count, LANES), self.lane_count)


def convolve(
    images: Floats,
    filters: Filters,
    dilation: int,
    result: Floats,
    *,
    gains: Floats | None = None,
    mix: Floats | None = None,
    accumulate: bool = False,
    partition: tuple[int, int] = (0, 1),
) -> None:
    """Write the convolution of `images` with `filters`, plus their bias, to `result`, or add it if `accumulate`.

    With (1, outputs) `gains`, the value is `relu(gains * value)`. With (k, outputs) gains, each pixel has its own sum
    of them, weighted by the (count, h, w, k) `mix`. `images` may have more channels than `filters` use. `partition` is
    the index of the part of the work to do, and the number of parts.
    """
    _, term_count, lane_count = filters.weights.shape
    layer = _Layer(Format.from_images(images), Format.from_images(result), term_count, filters.group_size, accumulate)
    if (
        result.shape[:3] != images.shape[:3]
        or lane_count != _round_up(result.shape[3] * filters.group_size, LANES)
        or term_count * filters.group_size > _round_up(images.shape[3], LANES)
    ):
        raise ValueError(f"filters {filters.weights.shape} do not match images {images.shape}, result {result.shape}")
    activation = [] if gains is None else [np.ascontiguousarray(gains)] if mix is None else [gains.copy(), mix]
    row_count = 1 if mix is None else mix.shape[3]
    expected_shapes = (row_count, lane_count), (*images.shape[:3], row_count)
    if any(array.shape != shape for array, shape in zip(activation, expected_shapes, strict=False)):
        raise ValueError(f"gains and mix {[array.shape for array in activation]} do not match result {result.shape}")
    if not result.size:
        return
    tables = plan_batches(*images.shape[:3], dilation)
    batch_range = [len(tables[-1]) * (partition[0] + end) // partition[1] for end in (0, 1)]
    arrays = [images, result, filters.weights, filters.bias, Workspace.allocate(layer.workspace_channel_count)]
    _convolve(arrays, activation, tables, dilation, batch_range, layer=layer)


def compute_weight_gradient(images: Floats, gradient: Floats, dilation: int) -> Floats:
    """Return the (outputs, inputs, 3, 3) weight gradient, from the `gradient` of the convolution of `images`.

    Both are padded to a multiple of LANES channels.
    """
    inputs, outputs = images.shape[3], gradient.shape[3]
    if inputs % LANES or outputs % LANES or gradient.shape[:3] != images.shape[:3]:
        raise ValueError(
            f"images {images.shape} and gradient {gradient.shape} need one size, and multiples of {LANES} channels"
        )
    totals = allocate_aligned(_PLANE_COUNT * inputs * outputs).reshape(_PLANE_COUNT, inputs, outputs)
    _accumulate_weight_gradient(
        [images, gradient],
        [Workspace.allocate(inputs), Workspace.allocate(outputs)],
        totals,
        plan_batches(*images.shape[:3], dilation),
        dilation,
        formats=(Format.from_images(images), Format.from_images(gradient)),
    )
    # Small products, as in `Filters.build`.
    taps = transforms.FILTER_TRANSFORM.T @ totals.transpose(1, 0, 2)
    return taps.reshape(inputs, 3, 3, outputs).transpose(3, 0, 1, 2)


def _round_up(value: int, multiple: int) -> int:
    return value + -value % multiple


def _get_lanes_per_pass(lane_count: int) -> int:
    return 2 * LANES if HAS_AVX512 and not lane_count % (2 * LANES) else LANES


def _add_outer_product(
    sums: Sequence[Expression], scalars: Sequence[Pointer], vectors: Pointer, group_size: int = 1
) -> list[Expression]:
    """Return `sums`, which have a row for each of `scalars`, plus that times the consecutive `vectors`."""
    columns = [(vectors + column * LANES).load() for column in range(len(sums) // len(scalars))]
    remaining_sums = iter(sums)
    rows = (scalar.load_repeated(group_size) for scalar in scalars)
    return [next(remaining_sums) + row * column for row in rows for column in columns]


@generate_loop
def _convolve(
    code: LoopBuilder,
    arrays: list[Array],
    activation: list[Array],
    tables: list[Array],
    dilation: Index,
    batch_range: list[Index],
    *,
    layer: _Layer,
) -> None:
    images, result, weights, bias, workspace_array = arrays
    source = Images(images, layer.source, dilation)
    target = Images(result, layer.target, dilation)
    workspace = Workspace(code, workspace_array, layer.workspace_channel_count)
    with code.iterate(batch_range[1], start=batch_range[0]) as batch_index:
        batch = Batch(code, tables, batch_index)
        workspace.read_images(source, batch, transforms.transform_inputs, padding=1)
        # The products leave memory idle, so they prefetch the rows that the next batch reads and this one writes.
        streams = [
            (source, source.locate_row(batch.get_next_segment(), -1)[0], INPUT_SIZE),
            (target, target.locate_row(batch.get_first_segment(), 0)[0], OUTPUT_SIZE),
        ]
        with code.iterate(INPUT_SIZE) as row:
            workspace.fill_planes(row, batch, transforms.transform_inputs, INPUT_SIZE, source.channel_count)
            _multiply_planes(code, workspace, weights.locate(), row, streams, layer=layer)
            workspace.fill_row(row, batch, transforms.transform_sums, layer.lane_count)
        with batch.iterate_segments() as segment:
            activate = _prepare_activation(code, activation, segment, dilation, layer.lane_count)
            rows = [target.locate_row(segment, row) for row in range(OUTPUT_SIZE)]
            offsets = bias.locate()
            with code.iterate(target.get_column_range(segment, 0)[1]) as x:
                for lane in range(0, layer.lane_count, LANES):
                    sums = [(workspace.locate_column(y, segment.column + x) + lane).load() for y in range(INPUT_SIZE)]
                    # This sum has a factor of one in every output.
                    sums[1] += (offsets + lane).load()
                    values = activate(transforms.transform_sums(sums), x, lane)
                    for (pointer, is_inside), value in zip(rows, values, strict=True):
                        with code.run_if(is_inside):
                            pixel = pointer + x * target.pixel_stride
                            total = value + target.load(pixel, lane) if layer.accumulate else value
                            target.store(pixel, lane, total, layer.group_size)


def _multiply_planes(
    code: LoopBuilder,
    workspace: Workspace,
    weights: Pointer,
    row: Index,
    streams: Sequence[tuple[Images, Pointer, int]],
    *,
    layer: _Layer,
) -> None:
    """Multiply each plane by its `weights` for `row`, into the plane before it, which is still in the nearest cache.

    `streams` are the images to prefetch, each with its first pixel and its row count.
    """
    lanes_per_pass = _get_lanes_per_pass(layer.lane_count)
    lane_pass_count = layer.lane_count // lanes_per_pass
    pass_count = lane_pass_count * BATCH_SIZE // _BLOCKS_PER_PASS
    terms_per_step = layer.term_count // _STEP_COUNT
    with code.iterate(INPUT_SIZE * pass_count) as index:
        plane = index // pass_count
        lane = index % lane_pass_count * lanes_per_pass
        block = index % pass_count // lane_pass_count * _BLOCKS_PER_PASS
        scalars = workspace.locate_block(plane, block)
        vectors = weights + (row * INPUT_SIZE + plane) * (layer.term_count * layer.lane_count) + lane
        prefetches = [
            (pixel + offset, images.row_stride, row_count)
            for images, pixel, row_count in streams
            for offset in images.get_line_offsets(row * (INPUT_SIZE * pass_count) + index, _PLANE_COUNT * pass_count)
        ]

        def add_terms(step: Index, sums: list[Expression]) -> list[Expression]:
            for pointer, stride, row_count in prefetches:
                (pointer + stride * (step if row_count == _STEP_COUNT else step.minimum(row_count - 1))).prefetch()
            step_scalars = scalars + step * (terms_per_step * layer.group_size)
            step_vectors = vectors + step * (terms_per_step * layer.lane_count)
            for term in range(terms_per_step):
                offsets = (each * workspace.channel_count + term * layer.group_size for each in range(_BLOCKS_PER_PASS))
                rows = [step_scalars + offset for offset in offsets]
                sums = _add_outer_product(sums, rows, step_vectors + term * layer.lane_count, layer.group_size)
            return sums

        targets = _list_vectors(
            workspace.locate_block(plane - 1, block) + lane, workspace.channel_count, _BLOCKS_PER_PASS, lanes_per_pass
        )
        sums = code.accumulate(_STEP_COUNT, [code.broadcast(0)] * len(targets), add_terms)
        for pointer, vector in zip(targets, sums, strict=True):
            pointer.store(vector)


def _list_vectors(start: Pointer, stride: int, row_count: int, lane_count: int) -> list[Pointer]:
    """Return the address of each vector in `row_count` rows of `lane_count` floats, which are `stride` apart."""
    return [start + (row * stride + lane) for row in range(row_count) for lane in range(0, lane_count, LANES)]


def _prepare_activation(
    code: LoopBuilder, activation: Sequence[Array], segment: Segment, dilation: Index, lane_count: int
) -> Callable[[Sequence[Expression], Index, int], Sequence[Expression]]:
    """Return a function that applies any gains and mix in `activation` to a column of `segment`, at its x and lane."""
    if not activation:
        return lambda values, _x, _lane: values
    gains = activation[0].locate()
    if len(activation) == 1:
        return lambda values, _x, lane: [(value * (gains + lane).load()).maximum(0) for value in values]
    mix = Images(activation[1], Format(1, is_packed=False), dilation)
    mix_rows = [mix.locate_row(segment, row)[0] for row in range(OUTPUT_SIZE)]
    gain_count, gain_stride = activation[1].get_size(3), activation[1].get_stride(3)

    def activate(values: Sequence[Expression], x: Index, lane: int) -> list[Expression]:
        def add_gain(index: Index, sums: list[Expression]) -> list[Expression]:
            offset = x * mix.pixel_stride + index * gain_stride
            return _add_outer_product(sums, [row + offset for row in mix_rows], gains + index * lane_count + lane)

        pixel_gains = code.accumulate(gain_count, [code.broadcast(0)] * OUTPUT_SIZE, add_gain)
        return [(value * gain).maximum(0) for value, gain in zip(values, pixel_gains, strict=True)]

    return activate


@generate_loop
def _accumulate_weight_gradient(
    code: LoopBuilder,
    arrays: list[Array],
    workspace_arrays: list[Array],
    totals: Array,
    tables: list[Array],
    dilation: Index,
    *,
    formats: tuple[Format, Format],
) -> None:
    images, gradient = (Images(*arguments, dilation) for arguments in zip(arrays, formats, strict=True))
    input_count, output_count = images.channel_count, gradient.channel_count
    input_space = Workspace(code, workspace_arrays[0], input_count)
    gradient_space = Workspace(code, workspace_arrays[1], output_count)
    lanes_per_pass = _get_lanes_per_pass(output_count)
    with code.iterate(tables[-1].get_size(0)) as batch_index:
        batch = Batch(code, tables, batch_index)
        input_space.read_images(images, batch, transforms.transform_inputs, padding=1)
        gradient_space.read_images(gradient, batch, transforms.transform_gradients, padding=0)
        with code.iterate(INPUT_SIZE) as row:
            input_space.fill_planes(row, batch, transforms.transform_inputs, INPUT_SIZE, input_count)
            gradient_space.fill_planes(row, batch, transforms.transform_gradients, OUTPUT_SIZE, output_count)
            with (
                code.iterate(INPUT_SIZE) as plane,
                code.iterate(input_count, step=_INPUTS_PER_PASS) as channel,
                code.iterate(output_count, step=lanes_per_pass) as lane,
            ):

                def add_block(block: Index, sums: list[Expression]) -> list[Expression]:
                    scalars = input_space.locate_block(plane, block) + channel
                    rows = [scalars + offset for offset in range(_INPUTS_PER_PASS)]
                    return _add_outer_product(sums, rows, gradient_space.locate_block(plane, block) + lane)

                start = totals.locate(row * INPUT_SIZE + plane, channel) + lane
                targets = _list_vectors(start, output_count, _INPUTS_PER_PASS, lanes_per_pass)
                sums = code.accumulate(BATCH_SIZE, [pointer.load() for pointer in targets], add_block)
                for pointer, vector in zip(targets, sums, strict=True):
                    pointer.store(vector)
