"""float32 arithmetic with operators, for formulas whose every step is correctly rounded.

Only +, −, ×, /, comparisons, selections and bit operations appear here. IEEE 754 fixes their results, so
a formula made of them has the same bits on every device, in a vector loop as in its tail.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from ..._core.op import Tensor

if TYPE_CHECKING:
    from ..._backend import Backend

Operand: TypeAlias = "Real | float"

MANTISSA = 2.0**23
BIAS = 127
LEAST_NORMAL = 2.0**-126
_SQRT_HALF_BITS = 0x3F3504F3


def _operator(name: str) -> Callable[[Real, Operand], Real]:
    def apply(self: Real, other: Operand) -> Real:
        return self.call(name, self, other)

    return apply


class Real:
    """A tensor, and the ordinary backend that computes with it. It may also hold a mask or integers."""

    __slots__ = ("b", "tensor")

    def __init__(self, b: Backend, tensor: Tensor) -> None:
        self.b, self.tensor = b, tensor

    def call(self, name: str, *args: Any) -> Real:
        return Real(self.b, getattr(self.b, name)(*[x.tensor if isinstance(x, Real) else x for x in args]))

    __add__ = __radd__ = _operator("add")
    __mul__ = __rmul__ = _operator("multiply")
    __sub__ = _operator("subtract")
    __lt__, __gt__, equals = _operator("less"), _operator("greater"), _operator("equal")
    __and__, __or__ = _operator("bitwise_and"), _operator("bitwise_or")
    __rshift__, with_sign_of = _operator("bitwise_right_shift"), _operator("copysign")

    # Given a Python number, frameworks multiply by a reciprocal, which rounds twice.
    def __truediv__(self, other: Operand) -> Real:
        return self.call("_ieee_divide", self, self._as_tensor(other))

    def __rtruediv__(self, other: float) -> Real:
        return self.call("_ieee_divide", self._as_tensor(other), self)

    def __rsub__(self, other: float) -> Real:
        return self.call("subtract", self._as_tensor(other), self)

    def __neg__(self) -> Real:
        return self.call("negative", self)

    def __abs__(self) -> Real:
        return self.call("abs", self)

    def _as_tensor(self, value: Operand) -> Tensor:
        return value if isinstance(value, Real) else self.b._scalar(value, "float32")

    def choose(self, yes: Operand, no: Operand) -> Real:
        """`yes` where this mask holds, and `no` elsewhere."""
        return self.call("where", self, yes, no)

    def within(self, low: float, high: float) -> Real:
        return self.call("clip", self, low, high)

    def to(self, dtype: str) -> Real:
        return self.call("astype", self, dtype)

    def bits_as(self, dtype: str) -> Real:
        return self.call("_bitcast", self, dtype)

    def rounded(self, quantum: float = 1.0) -> Real:
        """The nearest multiple of a power of two, ties to even, for values below 2²² such quanta."""
        shift = 1.5 * MANTISSA * quantum
        return (self + shift) - shift

    def halves(self) -> tuple[Real, Real]:
        """The leading 12 bits and the rest. The product of any two such parts is exact."""
        high = (self.bits_as("int32") & -(2**12)).bits_as("float32")
        return high, self - high


def polynomial(x: Real, coefficients: Sequence[float]) -> Real:
    """c₀ + c₁x + c₂x² + ..., by Horner's rule."""
    total = x * coefficients[-1] + coefficients[-2]
    for coefficient in reversed(coefficients[:-2]):
        total = total * x + coefficient
    return total


def power_of_two(n: Real) -> Real:
    """2ⁿ, for whole n from −126 to 127."""
    return ((n + BIAS) * MANTISSA).to("int32").bits_as("float32")


def times_power_of_two(x: Real, n: Real) -> Real:
    """x × 2ⁿ, for whole n from −252 to 254."""
    half = (n * 0.5).rounded()
    return x * power_of_two(half) * power_of_two(n - half)


def decomposed(x: Real) -> tuple[Real, Real]:
    """m in [√½, √2) and whole k with x = m × 2ᵏ, for positive and finite x."""
    subnormal = x < LEAST_NORMAL
    bits = subnormal.choose(x * MANTISSA, x).bits_as("int32")
    exponent_bits = (bits - _SQRT_HALF_BITS) & -(2**23)
    exponent = exponent_bits.to("float32") * (1 / MANTISSA)
    return (bits - exponent_bits).bits_as("float32"), subnormal.choose(exponent - 23, exponent)
