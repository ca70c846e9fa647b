"""The loop that runs a fused function's recorded operations, a row at a time.

A box filter's row needs its source's later rows, so it runs that many rows behind. The operations with one delay form
a stage. A value that a later stage reads is kept in a ring of a few rows, which stays in the cache.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import accumulate
from typing import Any

from acutance.core.compiled.expressions import Expression
from acutance.core.compiled.loops import Array, Index, LoopBuilder, Pointer, generate_loop
from acutance.core.compiled.simd import LANES, Floats, allocate_aligned
from acutance.core.compiled.symbols import BOX_FILTER, OPERAND, Operation, Reference


class Program:
    """The schedule of `operations`, which start with the operands. Those at `result_positions` are written out."""

    def __init__(self, operations: Sequence[Operation], result_positions: Sequence[int]) -> None:
        self.operations = operations
        self.result_positions = result_positions
        # In rows, for each operation.
        self.delays: list[int] = []
        # In rows, by position. A box filter also has a row for its vertical pass.
        self.ring_sizes: dict[int, int] = {}
        for operation in operations:
            sources = operation.list_sources()
            delay = max((self.delays[source] for source in sources), default=0) + operation.radius
            self.delays.append(delay)
            for source in sources:
                lag = delay + operation.radius - self.delays[source]
                if lag and operations[source].name != OPERAND:
                    self.ring_sizes[source] = max(self.ring_sizes.get(source, 0), lag + 1)
        self.box_filters = [position for position, operation in enumerate(operations) if operation.radius]
        # In floats, on each side of a row of the workspace.
        self.padding = -(-max(operation.radius for operation in operations) // LANES) * LANES

    def __repr__(self) -> str:
        return repr((self.operations, self.result_positions))

    def run(self, operands: list[Floats], results: list[Floats]) -> None:
        """Fill `results`, which have one shape. Each of `operands` broadcasts to it, and may be uniform in its rows.

        Other rows are contiguous, and at least LANES long.
        """
        are_uniform = tuple(map(is_uniform, operands))
        workspace = []
        if self.box_filters:
            row_size = results[0].shape[-1] // LANES * LANES + LANES + 2 * self.padding
            row_count = len(self.box_filters) + sum(self.ring_sizes.values())
            workspace = [allocate_aligned(row_count * row_size).reshape(row_count, row_size)]
        _run_program(operands, results, workspace, program=self, are_uniform=are_uniform)


def is_uniform(array: Floats) -> bool:
    """Return whether `array` is broadcast along its rows."""
    return not array.ndim or array.shape[-1] == 1 or not array.strides[-1]


@generate_loop
def _run_program(
    code: LoopBuilder,
    operands: list[Array],
    results: list[Array],
    workspace: list[Array],
    *,
    program: Program,
    are_uniform: tuple[bool, ...],
) -> None:
    *plane_counts, height, _ = map(results[0].get_size, range(results[0].axis_count))
    stages = _StageEmitter(code, program, [*operands, *results], workspace, are_uniform)
    with ExitStack() as loops:
        if not program.box_filters:
            # Rows are outermost, so that an operand which is broadcast over channels or phases stays in the cache.
            y, *plane = (loops.enter_context(code.iterate(size)) for size in (height, *plane_counts))
            stages.emit_row(0, plane, y)
            return
        *plane, step = (
            loops.enter_context(code.iterate(size)) for size in (*plane_counts, height + max(program.delays))
        )
        for delay in sorted(set(program.delays)):
            with code.run_if((step - delay).is_within(height)):
                stages.emit_row(delay, plane, step - delay)


class _StageEmitter:
    """Emits the stages of `program`. `arrays` are its operands, followed by its results."""

    def __init__(
        self,
        code: LoopBuilder,
        program: Program,
        arrays: list[Array],
        workspace: list[Array],
        are_uniform: Sequence[bool],
    ) -> None:
        self._code = code
        self._program = program
        self._operands, self._results = arrays[: len(are_uniform)], arrays[len(are_uniform) :]
        self._workspace = workspace
        self._are_uniform = are_uniform
        self._height, self._width = arrays[-1].get_size(-2), arrays[-1].get_size(-1)
        first_rows = accumulate(program.ring_sizes.values(), initial=len(program.box_filters))
        self._first_ring_rows = dict(zip(program.ring_sizes, first_rows, strict=False))

    def emit_row(self, delay: int, plane: Sequence[Index], y: Index) -> None:
        """Emit row `y` of the operations that have `delay`, at the leading indices `plane`."""
        program = self._program
        operations = {
            position: operation
            for position, operation in enumerate(program.operations)
            if program.delays[position] == delay and operation.name != OPERAND
        }
        lines = {
            position: self._filter_columns(position, plane, y)
            for position in program.box_filters
            if position in operations
        }
        targets = [
            (position, result.locate(*plane, y))
            for position, result in zip(program.result_positions, self._results, strict=True)
            if program.delays[position] == delay
        ]
        targets += [(each, self._locate_row(each, plane, y)) for each in program.ring_sizes if each in operations]
        sources = [source for each in operations.values() if not each.radius for source in each.list_sources()]
        rows = {
            position: self._locate_row(position, plane, y)
            for position in sorted({*sources, *(position for position, _ in targets)} - operations.keys())
        }
        if not targets:
            return
        with self._code.iterate_vectors(self._width) as x:
            values: dict[int, Expression] = {}

            def resolve(argument: Any) -> Any:
                if not isinstance(argument, Reference):
                    return argument
                position = argument.position
                return values[position] if position in values else self._load(position, rows[position], x)

            for position, operation in operations.items():
                if operation.name == BOX_FILTER:
                    values[position] = _filter_line(operation, lines[position] + x)
                else:
                    keywords = {key: resolve(value) for key, value in operation.keywords}
                    values[position] = getattr(Expression, operation.name)(
                        *map(resolve, operation.arguments), **keywords
                    )
            for position, target in targets:
                (target + x).store(resolve(Reference(position)))

    def _filter_columns(self, position: int, plane: Sequence[Index], y: Index) -> Pointer:
        """Emit the vertical pass of the box filter at `position`, and return its row, with replicated ends."""
        (source,), radius, statistic = self._program.operations[position].arguments
        taps = range(-radius, radius + 1)
        rows = [self._locate_row(source, plane, (y + tap).clamp_to_size(self._height)) for tap in taps]
        line = self._workspace[0].locate(self._program.box_filters.index(position)) + self._program.padding
        with self._code.iterate_vectors(self._width) as x:
            (line + x).store(_reduce_taps(range(len(rows)), lambda tap: self._load(source, rows[tap], x), statistic))
        end = line + self._width
        for offset in range(0, radius, LANES):
            (line + (-LANES - offset)).store(line.load_repeated())
            (end + offset).store((end + -1).load_repeated())
        return line

    def _locate_row(self, position: int, plane: Sequence[Index], y: Index) -> Pointer:
        if position < len(self._operands):
            operand = self._operands[position]
            indices = [*plane, y]
            return operand.locate(*indices[len(indices) + 1 - operand.axis_count :])
        row = y % self._program.ring_sizes[position] + self._first_ring_rows[position]
        return self._workspace[0].locate(row)

    def _load(self, position: int, row: Pointer, x: Index) -> Expression:
        is_broadcast = position < len(self._operands) and self._are_uniform[position]
        return row.load_repeated() if is_broadcast else (row + x).load()


def _filter_line(operation: Operation, centre: Pointer) -> Expression:
    """Return the horizontal pass of the box filter `operation`, around `centre` in the row of its vertical pass."""
    _, radius, statistic = operation.arguments
    taps = range(-radius, radius + 1)
    result = _reduce_taps(taps, lambda tap: (centre + tap).load(), statistic)
    return result * (1 / len(taps) ** 2) if statistic == "mean" else result


def _reduce_taps(taps: range, load: Callable[[int], Expression], statistic: str) -> Expression:
    """Return the sum, minimum or maximum of `load` at `taps`, in a tree, whose branches run in parallel."""
    if len(taps) == 1:
        return load(taps[0])
    halves = (_reduce_taps(half, load, statistic) for half in (taps[: len(taps) // 2], taps[len(taps) // 2 :]))
    result: Expression = getattr(Expression, "__add__" if statistic == "mean" else statistic)(*halves)
    return result
