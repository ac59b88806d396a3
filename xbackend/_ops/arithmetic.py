"""Elementwise arithmetic, rounding and complex parts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._algorithms import complex_formulas
from .._core import dtypes as _dtypes
from .._core.arguments import broadcast_shapes, broadcastable
from .._core.dtypes import ANY, FLOATING, INEXACT, NUMERIC, ORDERED, REAL
from .._core.errors import Unsupported
from .._core.op import Kernel, Tensor, op
from .elementwise import Operand, binary, copy_of, each_part, is_complex, only_for

if TYPE_CHECKING:
    from .._backend import Backend

_rounds = only_for(_dtypes.INEXACTS, copy_of)


def _clip(b: Backend, run: Kernel, x: Tensor, low: Any, high: Any) -> Tensor:
    dtype, bounds = b.dtype(x), []
    for bound in (low, high):
        if bound is not None and b.is_tensor(bound):
            bound = b._cast(bound, dtype)
        elif bound is not None:
            if not isinstance(bound, (int, float, np.number)):
                b._require_tensor(bound, "a bound")
            if dtype in _dtypes.INTEGERS:
                least, most = _dtypes.INTEGER_RANGE[dtype]
                bound = min(max(bound, least), most)
            bound = b._scalar(bound, dtype)
        bounds.append(bound)
    broadcastable(b, x, *bounds)
    return copy_of(b, x) if low is None and high is None else run(x, *bounds)


def _nonzero_divisor(
    b: Backend, run: Kernel, x1: Tensor, x2: Tensor, by_minus_one: Callable[[], Any]
) -> Tensor:
    """Keep from an integer kernel the two divisors at which processors trap: 0 and -1."""
    dtype = b.dtype(x1)
    if dtype not in _dtypes.INTEGERS:
        return run(x1, x2)
    zero, minus_one = b.equal(x2, 0), b.equal(x2, -1)
    out = run(x1, b.where(b.logical_or(zero, minus_one), 1, x2))
    return b.where(zero, 0, b.where(minus_one, by_minus_one(), out))


def _floor_divide(b: Backend, run: Kernel, x1: Tensor, x2: Tensor) -> Tensor:
    # The slope is 0, which torch's kernel doesn't know.
    return _nonzero_divisor(b, run, b.stop_gradient(x1), b.stop_gradient(x2), lambda: b.negative(x1))


def _pow(b: Backend, run: Kernel, x1: Tensor, x2: Tensor) -> Tensor:
    if b.dtype(x1) not in _dtypes.SIGNED:
        return run(x1, x2)
    negative = b.less(x2, 0)
    out = run(x1, b.where(negative, b.bitwise_and(x2, 1), x2))
    return b.where(b.logical_and(negative, b.not_equal(b.abs(x1), 1)), 0, out)


def _extreme(b: Backend, wins: Kernel, x1: Tensor, x2: Tensor) -> Tensor:
    return b.where(b.logical_or(wins(x1, x2), b.isnan(x1)), x1, x2)


class Arithmetic:
    @binary(ANY, composable=False)
    def add(self: Backend, x1: Operand, x2: Operand, /) -> Tensor:
        """x1 + x2. Integers wrap."""

    @binary(NUMERIC)
    def subtract(self: Backend, x1: Operand, x2: Operand, /) -> Tensor:
        """x1 − x2. Integers wrap."""
        return self.add(x1, self.negative(x2))

    @binary(ANY, composable=False)
    def multiply(self: Backend, x1: Operand, x2: Operand, /) -> Tensor:
        """x1 × x2. Integers wrap."""

    @binary(INEXACT)
    def divide(self: Backend, x1: Operand, x2: Operand, /) -> Tensor:
        """x1 / x2. Integers give float32."""
        return complex_formulas.divide(self, x1, x2)

    @binary(REAL, contract=_floor_divide)
    def floor_divide(self: Backend, x1: Tensor, x2: Tensor, /) -> Tensor:
        """The floor of x1 / x2, as Python's `//`. An integer divided by 0 gives 0."""
        if self.dtype(x1) in _dtypes.INTEGERS:
            raise Unsupported(f"{self.name} has no integer division")
        quotient = self.divide(x1, x2)
        floor = self.floor(quotient)
        # A quotient that rounds up to an integer is one too high; the exact remainder shows it.
        exact = self.round(self.subtract(quotient, self.divide(self.remainder(x1, x2), x2)))
        return self.copysign(self.where(self.isfinite(exact), exact, floor), quotient)

    @binary(
        REAL, composable=False, contract=lambda b, run, x1, x2: _nonzero_divisor(b, run, x1, x2, lambda: 0)
    )
    def remainder(self: Backend, x1: Operand, x2: Operand, /) -> Tensor:
        """x1 mod x2 with the sign of x2, as Python's `%`. An integer mod 0 gives 0."""

    @binary(NUMERIC, contract=_pow)
    def pow(self: Backend, x1: Tensor, x2: Tensor, /) -> Tensor:
        """x1 to the power x2. An integer to a negative power gives 0, unless it is ±1."""
        if self.dtype(x1) not in _dtypes.INTEGERS:
            return complex_formulas.power(self, x1, x2)
        out = self.ones(broadcast_shapes(x1.shape, x2.shape), dtype=self.dtype(x1))
        for _ in range(_dtypes.BITS[self.dtype(x1)]):
            out = self.where(self.equal(self.bitwise_and(x2, 1), 1), self.multiply(out, x1), out)
            x1, x2 = self.multiply(x1, x1), self.bitwise_right_shift(x2, 1)
        return out

    @binary(ORDERED, exact=True)
    def maximum(self: Backend, x1: Operand, x2: Operand, /) -> Tensor:
        """The larger of each pair, and NaN where either is."""
        return _extreme(self, self.greater, x1, x2)

    @binary(ORDERED, exact=True)
    def minimum(self: Backend, x1: Operand, x2: Operand, /) -> Tensor:
        """The smaller of each pair, and NaN where either is."""
        return _extreme(self, self.less, x1, x2)

    @op(REAL, exact=True, contract=_clip)
    def clip(self: Backend, x: Tensor, /, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        """`x` within [min, max], in its own dtype, and NaN where any of the three is."""
        x = x if min is None else self.maximum(x, min)
        return x if max is None else self.minimum(x, max)

    @binary(FLOATING)
    def copysign(self: Backend, x1: Operand, x2: Operand, /) -> Tensor:
        """The magnitude of x1 with the sign bit of x2."""
        return self.where(self.equal(self.signbit(x1), self.signbit(x2)), x1, self.negative(x1))

    @binary(FLOATING, exact=True)
    def nextafter(self: Backend, x1: Operand, x2: Operand, /) -> Tensor:
        """The next value after x1, in the operands' dtype, toward x2. It has no gradient."""
        dtype = self.dtype(x1)
        signed = f"int{_dtypes.BITS[dtype]}"
        x1, x2 = self.stop_gradient(x1), self.stop_gradient(x2)
        outward = self.equal(self.greater(x2, x1), self.greater(x1, 0))
        moved = self.add(self._bitcast(x1, signed), self.astype(self.where(outward, 1, -1), signed))
        least = self.bitwise_or(self.bitwise_and(self._bitcast(x2, signed), self.iinfo(signed).min), 1)
        out = self.where(
            self.equal(x1, x2), x2, self._bitcast(self.where(self.equal(x1, 0), least, moved), dtype)
        )
        return self.where(self.logical_or(self.isnan(x1), self.isnan(x2)), math.nan, out)

    @binary(FLOATING)
    def hypot(self: Backend, x1: Operand, x2: Operand, /) -> Tensor:
        """√(x1² + x2²), with no overflow or underflow on the way."""
        largest = self.stop_gradient(self.maximum(self.abs(x1), self.abs(x2)))
        zero, infinite = self.equal(largest, 0), self.logical_or(self.isinf(x1), self.isinf(x2))
        scale = self.where(self.logical_or(zero, infinite), 1, largest)
        total = self.add(self.square(self.divide(x1, scale)), self.square(self.divide(x2, scale)))
        length = self.multiply(self.sqrt(self.where(zero, 1, total)), scale)
        return self.where(infinite, math.inf, self.where(zero, 0, length))

    @op(NUMERIC, exact=True)
    def negative(self: Backend, x: Tensor, /) -> Tensor:
        """−x."""
        if is_complex(self, x):
            return each_part(self, self.negative, x)
        return self.multiply(x, -1)

    @op(NUMERIC, exact=True)
    def positive(self: Backend, x: Tensor, /) -> Tensor:
        """+x."""
        return copy_of(self, x)

    @op(NUMERIC, exact=True)
    def abs(self: Backend, x: Tensor, /) -> Tensor:
        """|x|, which is real for complex x."""
        if is_complex(self, x):
            return self.hypot(self.real(x), self.imag(x))
        return self.where(self.equal(x, 0), 0, self.where(self.less(x, 0), self.negative(x), x))

    @op(NUMERIC, exact=True)
    def sign(self: Backend, x: Tensor, /) -> Tensor:
        """x / |x|: −1, 0 or 1 for real x, and NaN for NaN."""
        if is_complex(self, x):
            length = self.where(self.equal(x, 0), 1, self.abs(x))
            return each_part(self, lambda part: self.divide(part, length), x)
        return self.where(self.greater(x, 0), 1, self.where(self.less(x, 0), -1, self.stop_gradient(x)))

    @op(NUMERIC)
    def square(self: Backend, x: Tensor, /) -> Tensor:
        """x × x."""
        return self.multiply(x, x)

    @op(INEXACT)
    def reciprocal(self: Backend, x: Tensor, /) -> Tensor:
        """1 / x."""
        return self.divide(1.0, x)

    @op(REAL, composable=False, exact=True, contract=_rounds)
    def floor(self: Backend, x: Tensor, /) -> Tensor:
        """The greatest integer not above x, in x's dtype."""

    @op(REAL, exact=True, contract=_rounds)
    def ceil(self: Backend, x: Tensor, /) -> Tensor:
        """The least integer not below x, in x's dtype."""
        return self.negative(self.floor(self.negative(x)))

    @op(REAL, exact=True, contract=_rounds)
    def trunc(self: Backend, x: Tensor, /) -> Tensor:
        """x rounded toward zero, in x's dtype."""
        return self.where(self.less(x, 0), self.ceil(x), self.floor(x))

    @op(NUMERIC, contract=_rounds)
    def round(self: Backend, x: Tensor, /) -> Tensor:
        """The nearest integer, and the even one of two; each part of a complex number apart."""
        if is_complex(self, x):
            return each_part(self, self.round, x)
        size = self.abs(self.stop_gradient(x))
        # From this magnitude on every float is an integer, so adding it rounds.
        whole = 1 / self.finfo(x).eps
        rounded = self.where(self.less(size, whole), self.subtract(self.add(size, whole), whole), size)
        return self.copysign(rounded, self.stop_gradient(x))

    @op(composable=False, exact=True, contract=only_for(_dtypes.COMPLEXES, copy_of))
    def real(self: Backend, x: Tensor, /) -> Tensor:
        """The real part."""

    @op(composable=False, exact=True, contract=only_for(_dtypes.COMPLEXES, lambda b, x: b.zeros_like(x)))
    def imag(self: Backend, x: Tensor, /) -> Tensor:
        """The imaginary part: zeros for real x."""

    @op(exact=True, contract=only_for(_dtypes.COMPLEXES, lambda b, x: x))
    def conj(self: Backend, x: Tensor, /) -> Tensor:
        """The complex conjugate."""
        return self._complex(self.real(x), self.negative(self.imag(x)))

    @binary(FLOATING, contract=lambda b, run, x1, x2: run(*b.broadcast_arrays(x1, x2)))
    def _complex(self: Backend, x1: Operand, x2: Operand, /) -> Tensor:
        """x1 + i x2."""
        return self.add(x1, self.multiply(x2, 1j))

    @op(composable=False, exact=True)
    def _bitcast(self: Backend, x: Tensor, dtype: str, /) -> Tensor:
        """The bits of `x` as a dtype of the same width. It has no gradient."""
