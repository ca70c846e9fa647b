"""Writing vector loops as Python functions that emit LLVM instructions.

An emitter runs once for each variant of its loop. Python's own `for` therefore unrolls, and keyword arguments are
constants. LLVM compiles the result in a tenth of the time that numba takes. Nothing checks bounds.
"""

# mypy: allow-untyped-calls

import ctypes
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, wraps
from itertools import count
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils

from acutance.core.compiled.expressions import FLOAT_VECTOR, Expression
from acutance.core.compiled.machine_code import FUNCTION_NAME, MachineCode, load_or_compile
from acutance.core.compiled.simd import LANES

_INTEGER = ir.IntType(64)
_LANE_INDEX = ir.IntType(32)
_ELEMENT_TYPES = {"f": ir.FloatType(), "i": _INTEGER}
_DTYPE_CODES = {np.dtype(np.float32): "f", np.dtype(np.int64): "i"}
# Threads that need one variant at once compile it only once.
_variants_lock = threading.Lock()

type Integer = Index | int
# What a loop is compiled for: None for an integer, an array's code and axis count such as "f4", or a list's of these.
type ArgumentType = str | tuple[ArgumentType, ...] | None


def _convert_integer(integer: Integer) -> Any:
    return integer.value if isinstance(integer, Index) else _INTEGER(integer)


def _define_operation(emit: Callable[[Any, Any, Any], Any]) -> Callable[[Index, Integer], Index]:
    return lambda self, other: Index(self.builder, emit(self.builder, self.value, _convert_integer(other)))


class Index:
    """The LLVM `value` of a 64-bit integer or a boolean. Only non-negative values may be divided."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder = builder
        self.value = value

    __add__ = __radd__ = _define_operation(ir.IRBuilder.add)
    __sub__ = _define_operation(ir.IRBuilder.sub)
    __mul__ = __rmul__ = _define_operation(ir.IRBuilder.mul)
    __floordiv__ = _define_operation(ir.IRBuilder.udiv)
    __mod__ = _define_operation(ir.IRBuilder.urem)
    __lt__ = _define_operation(lambda builder, left, right: builder.icmp_signed("<", left, right))
    __gt__ = _define_operation(lambda builder, left, right: builder.icmp_signed(">", left, right))

    def is_within(self, size: Index) -> Index:
        """Return whether this index lies in `range(size)`."""
        # As an unsigned integer, a negative one is too large.
        return Index(self.builder, self.builder.icmp_unsigned("<", self.value, size.value))

    def where(self, condition: Index, other: Integer) -> Index:
        return Index(self.builder, self.builder.select(condition.value, self.value, _convert_integer(other)))

    def minimum(self, other: Integer) -> Index:
        return self.where(self < other, other)

    def maximum(self, other: Integer) -> Index:
        return self.where(self > other, other)

    def clamp_to_size(self, size: Index) -> Index:
        """Return the nearest index in `range(size)`."""
        return self.minimum(size - 1).maximum(0)

    def to_expression(self) -> Expression:
        """Return this boolean as a vector of ones or zeros."""
        return _broadcast(self.builder, self.builder.uitofp(self.value, ir.FloatType()))


def _broadcast(builder: Any, number: Any) -> Expression:
    first_lane = builder.insert_element(FLOAT_VECTOR(None), number, _LANE_INDEX(0))
    return Expression(builder, first_lane).shuffle([0] * LANES)


class Pointer:
    """The LLVM `value` of an element's address. Offsets are in elements."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder = builder
        self.value = value

    def __add__(self, offset: Integer) -> Pointer:
        return Pointer(self.builder, self.builder.gep(self.value, [_convert_integer(offset)]))

    def load_index(self) -> Index:
        return Index(self.builder, self.builder.load(self.value))

    def load(self) -> Expression:
        """Return the vector that starts here."""
        return Expression(self.builder, self.builder.load(self._cast(FLOAT_VECTOR), align=4))

    def load_repeated(self, length: int = 1) -> Expression:
        """Return the `length` floats that start here, repeated to fill a vector."""
        floats = self.builder.load(self._cast(ir.VectorType(ir.FloatType(), length)), align=4)
        return Expression(self.builder, floats).shuffle([lane % length for lane in range(LANES)])

    def load_strided(self, offsets: Sequence[Integer]) -> Expression:
        """Return the floats at `offsets` from here, followed by zeros."""
        vector = FLOAT_VECTOR(None)
        for lane, offset in enumerate(offsets):
            vector = self.builder.insert_element(vector, self.builder.load((self + offset).value), _LANE_INDEX(lane))
        return Expression(self.builder, vector)

    def store(self, vector: Expression) -> None:
        self.builder.store(vector.value, self._cast(FLOAT_VECTOR), align=4)

    def store_lane(self, vector: Expression, lane: int) -> None:
        self.builder.store(self.builder.extract_element(vector.value, _LANE_INDEX(lane)), self.value)

    def prefetch(self) -> None:
        """Start reading this address into the second-level cache. It may lie outside any array."""
        signature = ir.FunctionType(ir.VoidType(), [self.value.type, *[_LANE_INDEX] * 3])
        function = cgutils.get_or_insert_function(self.builder.module, signature, "llvm.prefetch.p0")
        self.builder.call(function, [self.value, *map(_LANE_INDEX, (0, 2, 1))])

    def _cast(self, value_type: Any) -> Any:
        return self.builder.bitcast(self.value, value_type.as_pointer())


class Array:
    """An array argument of a loop, with `axis_count` axes. Its description starts at `fields`."""

    def __init__(self, fields: Pointer, element_type: Any, axis_count: int) -> None:
        self.axis_count = axis_count
        self._fields = fields
        self._element_type = element_type

    def get_size(self, axis: int) -> Index:
        return self._load_field(1 + axis % self.axis_count)

    def get_stride(self, axis: int) -> Index:
        """Return the stride of `axis` in elements. It is zero for a size of one, so that the axis is broadcast."""
        return self._load_field(1 + self.axis_count + axis % self.axis_count)

    def locate(self, *indices: Integer) -> Pointer:
        """Return the address at `indices` along the leading axes."""
        address = self._load_field(0)
        pointer = Pointer(address.builder, address.builder.inttoptr(address.value, self._element_type.as_pointer()))
        for axis, index in enumerate(indices):
            pointer += self.get_stride(axis) * index
        return pointer

    def _load_field(self, offset: int) -> Index:
        field = (self._fields + offset).load_index()
        # This lets LLVM move the load out of any loop.
        field.value.set_metadata("invariant.load", field.builder.module.add_metadata([]))
        return field


class LoopBuilder:
    """Emits the control flow of a loop, through llvmlite's `builder`."""

    def __init__(self, builder: Any) -> None:
        self.builder = builder

    def broadcast(self, number: float) -> Expression:
        return Expression(self.builder, FLOAT_VECTOR(float(number)))

    @contextmanager
    def iterate(self, stop: Integer, *, start: Integer = 0, step: int = 1) -> Iterator[Index]:
        """Run the block for each index in `range(start, stop, step)`."""
        with cgutils.for_range_slice(self.builder, *map(_convert_integer, (start, stop, step))) as (index, _):
            yield Index(self.builder, index)

    @contextmanager
    def iterate_vectors(self, width: Index) -> Iterator[Index]:
        """Run the block at the start of each vector in `width` >= LANES floats. The last overlaps the one before."""
        last = width - LANES
        with self.iterate(width, step=LANES) as start:
            yield start.minimum(last)

    @contextmanager
    def run_if(self, condition: Index) -> Iterator[None]:
        with self.builder.if_then(condition.value, likely=True):
            yield

    def accumulate(
        self,
        step_count: Integer,
        initial: Sequence[Expression],
        update: Callable[[Index, list[Expression]], list[Expression]],
    ) -> list[Expression]:
        """Return the vectors after `vectors = update(index, vectors)` for each index below `step_count` >= 1."""
        builder = self.builder
        entry = builder.block
        body = builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        initial_values = [_INTEGER(0), *(vector.value for vector in initial)]
        phis = [builder.phi(value.type) for value in initial_values]
        index = Index(builder, phis[0])
        vectors = update(index, [Expression(builder, phi) for phi in phis[1:]])
        index += 1
        next_values = [index.value, *(vector.value for vector in vectors)]
        for phi, initial_value, next_value in zip(phis, initial_values, next_values, strict=True):
            phi.add_incoming(initial_value, entry)
            phi.add_incoming(next_value, builder.block)
        end = builder.append_basic_block()
        builder.cbranch((index < step_count).value, body, end)
        builder.position_at_end(end)
        return vectors


def generate_loop(emitter: Callable[..., None]) -> Callable[..., None]:
    """Return a function that runs the loop which `emitter` writes with the `LoopBuilder` that is its first argument.

    Positional arguments are integers, float32 or int64 arrays, or lists of these. `emitter` gets an `Index` or an
    `Array` for each. Keyword arguments are passed on as they are, and their `repr` must identify them.
    """

    @wraps(emitter)
    def run_loop(*arguments: Any, **constants: Any) -> None:
        fields: list[int] = []
        argument_types = _pack_arguments(arguments, fields)
        with _variants_lock:
            machine_code = _compile_variant(emitter, argument_types, tuple(constants.items()))
        machine_code.run((ctypes.c_int64 * len(fields))(*fields))

    return run_loop


def _pack_arguments(arguments: Sequence[Any], fields: list[int]) -> tuple[ArgumentType, ...]:
    """Append each integer in `arguments`, and each array's address, shape and strides, to `fields`. Return types."""
    argument_types: list[ArgumentType] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            item_size = argument.itemsize
            axes = zip(argument.shape, argument.strides, strict=True)
            strides = [stride // item_size if size > 1 else 0 for size, stride in axes]
            fields += argument.ctypes.data, *argument.shape, *strides
            argument_types.append(f"{_DTYPE_CODES[argument.dtype]}{argument.ndim}")
        elif isinstance(argument, list):
            argument_types.append(_pack_arguments(argument, fields))
        else:
            fields.append(argument)
            argument_types.append(None)
    return tuple(argument_types)


@cache
def _compile_variant(
    emitter: Callable[..., None], argument_types: tuple[ArgumentType, ...], constants: tuple[tuple[str, Any], ...]
) -> MachineCode:
    def build_assembly() -> str:
        module = ir.Module()
        function = ir.Function(module, ir.FunctionType(ir.VoidType(), [_INTEGER.as_pointer()]), FUNCTION_NAME)
        function.args[0].add_attribute("noalias")
        builder = ir.IRBuilder(function.append_basic_block())
        arguments = _unpack_argument(argument_types, Pointer(builder, function.args[0]), count())
        emitter(LoopBuilder(builder), *arguments, **dict(constants))
        builder.ret_void()
        return str(module)

    return load_or_compile(emitter, repr((argument_types, constants)), build_assembly)


def _unpack_argument(argument_type: ArgumentType, fields: Pointer, offsets: Iterator[int]) -> Any:
    """Return the argument that `_pack_arguments` wrote at the next of the `offsets` in `fields`."""
    if isinstance(argument_type, tuple):
        return [_unpack_argument(each, fields, offsets) for each in argument_type]
    if argument_type is None:
        return (fields + next(offsets)).load_index()
    axis_count = int(argument_type[1:])
    first_offset, *_ = (next(offsets) for _ in range(1 + 2 * axis_count))
    return Array(fields + first_offset, _ELEMENT_TYPES[argument_type[0]], axis_count)
