"""Symbolic vectors with the elementwise methods of a tensor. Each operation on one emits LLVM instructions.

A minimum or a maximum keeps a NaN only from its first operand, and a product and a sum may be contracted.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils

from acutance.core.compiled.simd import LANES

FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INTEGER_VECTOR = ir.VectorType(ir.IntType(32), LANES)
_MANTISSA_BITS = 23
_EXPONENT_BIAS = 127
# The bits of the float32 nearest to sqrt(1/2).
_SQRT_HALF_BITS = 0x3F3504F3
# Adding this leaves a float32 no fractional bits.
_ROUNDING_OFFSET = 1.5 * 2**_MANTISSA_BITS
# ln 2 in two parts, of which the first has an exact float32 product with any exponent.
_LN2_HIGH = 355 / 512
_LN2_LOW = math.log(2) - _LN2_HIGH
# Over this range of arguments, `exp` goes from zero to infinity.
_EXP_RANGE = (-88.0, 88.8)

type Operand = Expression | float


def _define_arithmetic(instruction: str, *, is_reflected: bool = False) -> Callable[[Expression, Operand], Expression]:
    def emit(self: Expression, other: Operand) -> Expression:
        left, right = self.value, self.convert(other).value
        operands = (right, left) if is_reflected else (left, right)
        return self.wrap(getattr(self.builder, instruction)(*operands, flags=["contract"]))

    return emit


def _define_comparison(symbol: str) -> Callable[[Expression, Any], Any]:
    def emit(self: Expression, other: Operand) -> Expression:
        return self.wrap(self.builder.fcmp_ordered(symbol, self.value, self.convert(other).value))

    return emit


class Expression:
    """The LLVM `value` of LANES floats or booleans, in the function that `builder` is writing."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder = builder
        self.value = value

    def wrap(self, value: Any) -> Expression:
        """Return the expression of another LLVM `value` in the same function."""
        return Expression(self.builder, value)

    def convert(self, operand: Operand) -> Expression:
        """Return `operand` as an expression, broadcasting a number."""
        return operand if isinstance(operand, Expression) else self.wrap(FLOAT_VECTOR(float(operand)))

    __add__ = __radd__ = _define_arithmetic("fadd")
    __mul__ = __rmul__ = _define_arithmetic("fmul")
    __sub__ = _define_arithmetic("fsub")
    __rsub__ = _define_arithmetic("fsub", is_reflected=True)
    __truediv__ = _define_arithmetic("fdiv")
    __rtruediv__ = _define_arithmetic("fdiv", is_reflected=True)
    __lt__ = _define_comparison("<")
    __le__ = _define_comparison("<=")
    __gt__ = _define_comparison(">")
    __ge__ = _define_comparison(">=")
    __eq__ = _define_comparison("==")

    def __neg__(self) -> Expression:
        return self.wrap(self.builder.fneg(self.value))

    def __or__(self, other: Expression) -> Expression:
        return self.wrap(self.builder.or_(self.value, other.value))

    def shuffle(self, lanes: Sequence[int]) -> Expression:
        """Return the vector of the values in `lanes`."""
        return self.wrap(self.builder.shuffle_vector(self.value, self.value, _INTEGER_VECTOR(list(lanes))))

    def where(self, condition: Expression, other: Operand) -> Expression:
        return self.wrap(self.builder.select(condition.value, self.value, self.convert(other).value))

    def minimum(self, other: Operand) -> Expression:
        return self.convert(other).where(self > other, self)

    def maximum(self, other: Operand) -> Expression:
        return self.convert(other).where(self < other, self)

    def clamp(self, min: Operand | None = None, max: Operand | None = None) -> Expression:
        result = self if min is None else self.maximum(min)
        return result if max is None else result.minimum(max)

    def addcmul(self, first: Expression, second: Expression) -> Expression:
        return self + first * second

    def lerp(self, end: Expression, weight: Operand) -> Expression:
        # It is exact at both ends, as torch's is.
        weight = self.convert(weight)
        return (self + weight * (end - self)).where(weight < 0.5, end - (1 - weight) * (end - self))

    def square(self) -> Expression:
        return self * self

    def abs(self) -> Expression:
        return self._call_intrinsic("fabs")

    def sqrt(self) -> Expression:
        return self._call_intrinsic("sqrt")

    def sigmoid(self) -> Expression:
        return 1 / (1 + (-self).exp())

    def exp(self) -> Expression:
        clamped = self.clamp(*_EXP_RANGE)
        shifted = clamped * (1 / math.log(2)) + (_ROUNDING_OFFSET + _EXPONENT_BIAS)
        exponent = shifted - (_ROUNDING_OFFSET + _EXPONENT_BIAS)
        remainder = clamped - exponent * _LN2_HIGH - exponent * _LN2_LOW
        power_bits = self.builder.shl(shifted._to_bits(), _INTEGER_VECTOR(_MANTISSA_BITS))
        series = remainder._evaluate_polynomial([1 / math.factorial(order) for order in range(8)])
        result: Expression = series * self.wrap(self.builder.bitcast(power_bits, FLOAT_VECTOR))
        return result

    def log(self) -> Expression:
        """Return the logarithm of positive, normal numbers. An infinity or a NaN is returned as it is."""
        builder = self.builder
        bits = self._to_bits()
        mantissa_bits = _INTEGER_VECTOR(_MANTISSA_BITS)
        integer_exponent = builder.ashr(builder.sub(bits, _INTEGER_VECTOR(_SQRT_HALF_BITS)), mantissa_bits)
        # It lies between sqrt(1/2) and sqrt(2), where log(m) = 2 atanh((m - 1) / (m + 1)) converges quickly.
        mantissa = self.wrap(
            builder.bitcast(builder.sub(bits, builder.shl(integer_exponent, mantissa_bits)), FLOAT_VECTOR)
        )
        exponent = self.wrap(builder.sitofp(integer_exponent, FLOAT_VECTOR))
        ratio = (mantissa - 1) / (mantissa + 1)
        series = ratio * ratio.square()._evaluate_polynomial([2 / (2 * order + 1) for order in range(5)])
        return (series + exponent * _LN2_LOW + exponent * _LN2_HIGH).where(self < math.inf, self)

    def sin(self) -> Expression:
        """Return the sine of angles of up to a few turns."""
        shifted = self * (1 / math.pi) + _ROUNDING_OFFSET
        angle = self - (shifted - _ROUNDING_OFFSET) * math.pi
        coefficients = [(-1) ** order / math.factorial(2 * order + 1) for order in range(6)]
        sine = angle * angle.square()._evaluate_polynomial(coefficients)
        # An odd number of half turns flips the sign.
        sign_bit = self.builder.shl(shifted._to_bits(), _INTEGER_VECTOR(31))
        return self.wrap(self.builder.bitcast(self.builder.xor(sine._to_bits(), sign_bit), FLOAT_VECTOR))

    def cos(self) -> Expression:
        return (self + math.pi / 2).sin()

    def _to_bits(self) -> Any:
        return self.builder.bitcast(self.value, _INTEGER_VECTOR)

    def _evaluate_polynomial(self, coefficients: Sequence[float]) -> Expression:
        """Return the polynomial with `coefficients`, from the constant term upwards, by Horner's rule."""
        result = self.convert(coefficients[-1])
        for coefficient in coefficients[-2::-1]:
            result = result * self + coefficient
        return result

    def _call_intrinsic(self, name: str) -> Expression:
        signature = ir.FunctionType(FLOAT_VECTOR, [FLOAT_VECTOR])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}.v{LANES}f32")
        return self.wrap(self.builder.call(function, [self.value]))
