"""Elementwise arithmetic, rounding and complex parts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from .._algorithms import complex_formulas
from .._algorithms.complex_parts import each_part, is_complex
from .._algorithms.float32 import exponentials
from .._core import dtypes as _dtypes
from .._core.arguments import broadcast_shapes, broadcastable
from .._core.declare import (
    ALGEBRAIC,
    ELEMENTARY,
    EXACT,
    ONCE,
    PRIMITIVE,
    SPREADING,
    elementwise,
)
from .._core.dtypes import ANY, COMPLEXES, FLOATING, FLOATS, INEXACT, INTEGERS, NUMERIC, ORDERED, REAL
from .._core.errors import Unsupported
from .._core.example import CALL_DTYPE, MATRIX, VECTOR, Example, Sample
from .._core.op import Kernel, Tensor
from .elementwise import Operand, all_ones, binary, copy_of, only_for, slope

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
    zero = b.equal(x2, 0)
    if dtype in _dtypes.UNSIGNED:
        return b.where(zero, 0, run(x1, b.where(zero, 1, x2)))
    minus_one = b.equal(x2, -1)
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


def _no_slope(b: Backend, g: Tensor, y: Tensor, x: Tensor) -> None:
    return None


def _no_slopes(b: Backend, g: Tensor, y: Tensor, x1: Tensor, x2: Tensor) -> tuple[None, None]:
    return None, None


def _divide_gradient(b: Backend, g: Tensor, y: Tensor, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    top = b.divide(g, b.conj(x2))
    return top, b.negative(b.multiply(top, b.conj(y)))


def _remainder_gradient(b: Backend, g: Tensor, y: Tensor, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    times = b.floor_divide(b.stop_gradient(x1), b.stop_gradient(x2))
    return g, b.negative(b.multiply(b.where(b.equal(times, 0), 0, g), times))


def _pow_gradient(b: Backend, g: Tensor, y: Tensor, base: Tensor, exponent: Tensor) -> tuple[Tensor, Tensor]:
    # At a zero base, x⁰ is constant in x and 0ᵉ is constant in e; the formulas would give 0 × inf.
    zero = b.equal(base, 0)
    lowered = b.where(b.logical_and(zero, b.equal(exponent, 0)), 0, b.subtract(exponent, 1))
    by_base = b.multiply(exponent, b.pow(base, lowered))
    by_exponent = b.multiply(y, b.log(b.where(zero, 1, base)))
    return b.multiply(g, b.conj(by_base)), b.multiply(g, b.conj(by_exponent))


def _share_at_ties(b: Backend, g: Tensor, wins: Tensor, loses: Tensor) -> tuple[Tensor, Tensor]:
    # A selection costs a CPU more than these three steps.
    share = b.multiply(g, b.multiply(b.add(b._cast(b.logical_or(wins, loses), b.dtype(g)), 1.0), 0.5))
    return b.where(loses, 0, share), b.where(wins, 0, share)


def _hypot_gradient(b: Backend, g: Tensor, y: Tensor, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    length = b.where(b.equal(y, 0), 1, y)
    return b.multiply(g, b.divide(x1, length)), b.multiply(g, b.divide(x2, length))


def _sign_gradient(b: Backend, g: Tensor, y: Tensor, x: Tensor) -> Tensor | None:
    if not is_complex(b, x):
        return None
    turn = b.divide(b.imag(b.multiply(g, b.conj(y))), b.where(b.equal(x, 0), 1, b.abs(x)))
    return b.multiply(y, b._complex(0, turn))


class Arithmetic:
    @binary(ONCE, ANY, body=PRIMITIVE, gradient=lambda b, g, y, x1, x2: (g, g))
    def add(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 + x2. Integers wrap."""

    @binary(ONCE, NUMERIC, gradient=lambda b, g, y, x1, x2: (g, b.negative(g)))
    def subtract(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 − x2. Integers wrap."""
        return self.add(x1, self.negative(x2))

    @binary(
        ONCE,
        ANY,
        body=PRIMITIVE,
        gradient=lambda b, g, y, x1, x2: (b.multiply(g, b.conj(x2)), b.multiply(g, b.conj(x1))),
    )
    def multiply(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 × x2. Integers wrap."""

    @binary(ONCE, INEXACT, body=COMPLEXES, gradient=_divide_gradient)
    def divide(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 / x2. Integers give float32."""
        return complex_formulas.divide(self, x1, x2)

    @binary(ONCE, FLOATING, gradient=_divide_gradient)
    def _ieee_divide(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 / x2, correctly rounded whatever the shapes are."""
        return self.divide(x1, x2)

    @binary(ALGEBRAIC, REAL, body=FLOATS, contract=_floor_divide, gradient=_no_slopes)
    def floor_divide(self: Backend, x1: Tensor, x2: Tensor) -> Tensor:
        """The floor of x1 / x2, as Python's `//`, at infinities too. An integer divided by 0 gives 0."""
        if self.dtype(x1) in _dtypes.INTEGERS:
            raise Unsupported(f"{self.name} has no integer division")
        quotient = self.divide(x1, x2)
        # A quotient that rounds up to an integer is one too high; the exact remainder shows it.
        remainder = self.remainder(x1, x2)
        share = self.where(self.isinf(remainder), 1, self.divide(remainder, x2))
        exact = self.round(self.subtract(quotient, share))
        return self.copysign(self.where(self.equal(x2, 0), quotient, exact), quotient)

    @binary(
        ONCE,
        REAL,
        body=PRIMITIVE,
        contract=lambda b, run, x1, x2: _nonzero_divisor(b, run, x1, x2, lambda: 0),
        gradient=_remainder_gradient,
    )
    def remainder(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 mod x2 with the sign of x2, as Python's `%`. An integer mod 0 gives 0."""

    @binary(
        ELEMENTARY,
        NUMERIC,
        body=INTEGERS + COMPLEXES,
        contract=_pow,
        formula=exponentials.pow,
        gradient=_pow_gradient,
    )
    def pow(self: Backend, x1: Tensor, x2: Tensor) -> Tensor:
        """x1 to the power x2. An integer to a negative power gives 0, unless it is ±1."""
        if self.dtype(x1) not in _dtypes.INTEGERS:
            return complex_formulas.power(self, x1, x2)
        out = self.ones(broadcast_shapes(x1.shape, x2.shape), dtype=self.dtype(x1))
        for _ in range(_dtypes.BITS[self.dtype(x1)]):
            out = self.where(self.equal(self.bitwise_and(x2, 1), 1), self.multiply(out, x1), out)
            x1, x2 = self.multiply(x1, x1), self.bitwise_right_shift(x2, 1)
        return out

    @binary(
        EXACT,
        ORDERED,
        gradient=lambda b, g, y, x1, x2: _share_at_ties(b, g, b.greater(x1, x2), b.less(x1, x2)),
    )
    def maximum(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """The larger of each pair, and NaN where either is."""
        return _extreme(self, self.greater, x1, x2)

    @binary(
        EXACT,
        ORDERED,
        gradient=lambda b, g, y, x1, x2: _share_at_ties(b, g, b.less(x1, x2), b.greater(x1, x2)),
    )
    def minimum(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """The smaller of each pair, and NaN where either is."""
        return _extreme(self, self.less, x1, x2)

    @elementwise(
        SPREADING,
        REAL,
        operands=("x",),
        contract=_clip,
        example=Example(MATRIX, VECTOR, Sample(4, 4, above=1)),
    )
    def clip(self: Backend, x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
        """`x` within [min, max], in its own dtype, and NaN where any of the three is."""
        x = x if min is None else self.maximum(x, min)
        return x if max is None else self.minimum(x, max)

    @binary(
        ONCE,
        FLOATING,
        gradient=lambda b, g, y, x1, x2: (b.multiply(g, b.multiply(b.sign(x1), b.sign(y))), None),
    )
    def copysign(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """The magnitude of x1 with the sign bit of x2."""
        return self.where(self.equal(self.signbit(x1), self.signbit(x2)), x1, self.negative(x1))

    @binary(EXACT, FLOATING, gradient=_no_slopes)
    def nextafter(self: Backend, x1: Operand, x2: Operand) -> Tensor:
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

    @binary(ELEMENTARY, FLOATING, formula=exponentials.hypot, gradient=_hypot_gradient)
    def hypot(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """√(x1² + x2²), with no overflow or underflow on the way."""
        largest = self.stop_gradient(self.maximum(self.abs(x1), self.abs(x2)))
        zero, infinite = self.equal(largest, 0), self.logical_or(self.isinf(x1), self.isinf(x2))
        scale = self.where(self.logical_or(zero, infinite), 1, largest)
        total = self.add(self.square(self.divide(x1, scale)), self.square(self.divide(x2, scale)))
        length = self.multiply(self.sqrt(self.where(zero, 1, total)), scale)
        return self.where(infinite, math.inf, self.where(zero, 0, length))

    @elementwise(EXACT, NUMERIC, gradient=lambda b, g, y, x: b.negative(g))
    def negative(self: Backend, x: Tensor) -> Tensor:
        """−x."""
        if is_complex(self, x):
            return each_part(self, self.negative, x)
        return self.multiply(x, all_ones(self.dtype(x)))

    @elementwise(EXACT, NUMERIC, gradient=lambda b, g, y, x: g)
    def positive(self: Backend, x: Tensor) -> Tensor:
        """+x."""
        return copy_of(self, x)

    @elementwise(EXACT, NUMERIC, gradient=lambda b, g, y, x: b.multiply(g, b.sign(x)))
    def abs(self: Backend, x: Tensor) -> Tensor:
        """|x|, which is real for complex x."""
        if is_complex(self, x):
            return self.hypot(self.real(x), self.imag(x))
        return self.where(self.equal(x, 0), 0, self.where(self.less(x, 0), self.negative(x), x))

    @elementwise(EXACT, NUMERIC, gradient=_sign_gradient)
    def sign(self: Backend, x: Tensor) -> Tensor:
        """x / |x|: −1, 0 or 1 for real x, and NaN for NaN."""
        if is_complex(self, x):
            length = self.where(self.equal(x, 0), 1, self.abs(x))
            return each_part(self, lambda part: self.divide(part, length), x)
        below = self.where(self.less(x, 0), all_ones(self.dtype(x)), self.stop_gradient(x))
        return self.where(self.greater(x, 0), 1, below)

    @elementwise(ALGEBRAIC, NUMERIC, gradient=slope(lambda b, x, y: b.multiply(x, 2)))
    def square(self: Backend, x: Tensor) -> Tensor:
        """x × x."""
        return self.multiply(x, x)

    @elementwise(ALGEBRAIC, INEXACT, gradient=slope(lambda b, x, y: b.negative(b.square(y))))
    def reciprocal(self: Backend, x: Tensor) -> Tensor:
        """1 / x."""
        return self.divide(1.0, x)

    @elementwise(EXACT, REAL, body=PRIMITIVE, contract=_rounds, gradient=_no_slope)
    def floor(self: Backend, x: Tensor) -> Tensor:
        """The greatest integer not above x, in x's dtype."""

    @elementwise(EXACT, REAL, contract=_rounds, gradient=_no_slope)
    def ceil(self: Backend, x: Tensor) -> Tensor:
        """The least integer not below x, in x's dtype."""
        return self.negative(self.floor(self.negative(x)))

    @elementwise(EXACT, REAL, contract=_rounds, gradient=_no_slope)
    def trunc(self: Backend, x: Tensor) -> Tensor:
        """x rounded toward zero, in x's dtype."""
        return self.where(self.less(x, 0), self.ceil(x), self.floor(x))

    @elementwise(ONCE, NUMERIC, contract=_rounds, gradient=_no_slope)
    def round(self: Backend, x: Tensor) -> Tensor:
        """The nearest integer, and the even one of two; each part of a complex number apart."""
        if is_complex(self, x):
            return each_part(self, self.round, x)
        size = self.abs(self.stop_gradient(x))
        # From this magnitude on every float is an integer, so adding it rounds.
        whole = 1 / self.finfo(x).eps
        rounded = self.where(self.less(size, whole), self.subtract(self.add(size, whole), whole), size)
        return self.copysign(rounded, self.stop_gradient(x))

    @elementwise(
        EXACT,
        body=PRIMITIVE,
        contract=only_for(_dtypes.COMPLEXES, copy_of),
        gradient=lambda b, g, y, x: b._complex(g, 0),
    )
    def real(self: Backend, x: Tensor) -> Tensor:
        """The real part."""

    @elementwise(
        EXACT,
        body=PRIMITIVE,
        contract=only_for(_dtypes.COMPLEXES, lambda b, x: b.zeros_like(x)),
        gradient=lambda b, g, y, x: b._complex(0, g),
    )
    def imag(self: Backend, x: Tensor) -> Tensor:
        """The imaginary part: zeros for real x."""

    @elementwise(
        EXACT, contract=only_for(_dtypes.COMPLEXES, lambda b, x: x), gradient=lambda b, g, y, x: b.conj(g)
    )
    def conj(self: Backend, x: Tensor) -> Tensor:
        """The complex conjugate."""
        return self._complex(self.real(x), self.negative(self.imag(x)))

    @binary(
        ONCE,
        FLOATING,
        contract=lambda b, run, x1, x2: run(*b.broadcast_arrays(x1, x2)),
        gradient=lambda b, g, y, x1, x2: (b.real(g), b.imag(g)),
    )
    def _complex(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 + i x2."""
        return self.add(x1, self.multiply(x2, 1j))

    @elementwise(EXACT, body=PRIMITIVE, differentiable=False, example=Example(MATRIX, CALL_DTYPE))
    def _bitcast(self: Backend, x: Tensor, dtype: str) -> Tensor:
        """The bits of `x` as a dtype of the same width. It has no gradient."""
