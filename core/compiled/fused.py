"""Functions that are written once, for tensors, and that a CPU runs as one loop with no temporary images.

The function is called once with `Symbol` arguments, which record its elementwise operations and box filters.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any, NamedTuple, cast

import numpy as np

from acutance.core.arrays.dispatch import can_use_compiled
from acutance.core.compiled.row_pipeline import Program, is_uniform
from acutance.core.compiled.simd import LANES, Floats
from acutance.core.compiled.symbols import OPERAND, Operation, Statistic, Symbol, SymbolStack


class _Recording(NamedTuple):
    """A function's `program`, and what it `returned`: symbols and stacks of them, in a tuple if `is_tuple`."""

    program: Program
    returned: Sequence[Symbol | SymbolStack]
    is_tuple: bool


def fuse[F: Callable[..., Any]](function: F) -> F:
    """Return `function`, compiled whenever its operands allow that.

    Its positional arguments are numbers and float32 tensors or arrays that broadcast together, or sequences of them.
    It may use only the methods of `Expression` and the local statistics of `neighbourhood` on them. Each combination
    of keyword arguments is compiled separately. It returns a value, a `stack_results`, or a tuple of those. Each value
    must depend on enough operands to have their broadcast shape.
    """

    @wraps(function)
    def call_fused(*arguments: Any, **options: Any) -> Any:
        operands = [each for argument in arguments for each in (argument if _is_sequence(argument) else [argument])]
        if any(isinstance(operand, Symbol) for operand in operands):
            return function(*arguments, **options)
        tensors = [operand for operand in operands if hasattr(operand, "is_cpu")]
        if tensors and not (can_use_compiled(*tensors) and _has_wide_rows(tensors)):
            return function(*arguments, **options)
        arrays = [
            operand.numpy() if hasattr(operand, "is_cpu") else np.asarray(operand, np.float32) for operand in operands
        ]
        lengths = tuple(len(argument) if _is_sequence(argument) else None for argument in arguments)
        recording = _record_function(function, lengths, tuple(options.items()))
        results = _run_recording(recording, arrays)
        converted = list(map(sys.modules["torch"].from_numpy, results)) if tensors else results
        return tuple(converted) if recording.is_tuple else converted[0]

    return cast(F, call_fused)


def stack_results[Value](values: Sequence[Value], axis: int) -> Value:
    """Return tensors or symbols `values` stacked along a new `axis` below -2. A fused function needs no copy for it."""
    items: Any = values
    stack: Any = SymbolStack(items, axis) if isinstance(items[0], Symbol) else sys.modules["torch"].stack(items, axis)
    return cast(Value, stack)


@fuse
def apply_box_filter(images: Any, *, radius: int, statistic: Statistic) -> Any:
    """Return the `statistic` of the pixels within `radius`, for `images` that `fuse` compiles. Edges are replicated."""
    return images.apply_box_filter(radius, statistic)


def _is_sequence(argument: object) -> bool:
    return isinstance(argument, list | tuple)


def _has_wide_rows(tensors: Sequence[Any]) -> bool:
    return any(tensor.ndim and tensor.shape[-1] >= LANES for tensor in tensors)


@cache
def _record_function(
    function: Callable[..., Any], lengths: tuple[int | None, ...], options: tuple[tuple[str, Any], ...]
) -> _Recording:
    """Record `function` with keyword `options`, for positional arguments that are sequences of `lengths` or single."""
    operations: list[Operation] = []

    def add_operand() -> Symbol:
        return Symbol(operations, Operation(OPERAND))

    arguments = [add_operand() if length is None else [add_operand() for _ in range(length)] for length in lengths]
    returned = function(*arguments, **dict(options))
    is_tuple = not isinstance(returned, Symbol | SymbolStack)
    results = returned if is_tuple else [returned]
    symbols = [each for result in results for each in (result.symbols if isinstance(result, SymbolStack) else [result])]
    return _Recording(Program(operations, [symbol.reference.position for symbol in symbols]), results, is_tuple)


def _run_recording(recording: _Recording, arrays: list[Floats]) -> list[Floats]:
    """Return the results of `recording` for its operands `arrays`."""
    *leading_sizes, width = np.broadcast_shapes(*{array.shape for array in arrays})
    results = []
    targets = []
    for returned in recording.returned:
        shape = [*leading_sizes, max(width, LANES)]
        if isinstance(returned, SymbolStack):
            shape.insert(len(shape) + 1 + returned.axis, len(returned.symbols))
        result = np.empty(shape, np.float32)
        results.append(result[..., :width])
        targets += list(np.moveaxis(result, returned.axis, 0)) if isinstance(returned, SymbolStack) else [result]
    if results[0].size:
        operands = [array if is_uniform(array) else _pack_rows(array) for array in arrays]
        recording.program.run(operands, targets if leading_sizes else [target[None] for target in targets])
    return results


def _pack_rows(array: Floats) -> Floats:
    """Return `array` with contiguous rows of at least LANES values."""
    if array.shape[-1] < LANES:
        array = np.pad(array, [*[(0, 0)] * (array.ndim - 1), (0, LANES - array.shape[-1])], "edge")
    return array if array.strides[-1] == array.itemsize else np.ascontiguousarray(array)
