"""Elementwise comparisons, tests, logic and bit operations."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .._algorithms.complex_parts import is_complex
from .._core import dtypes as _dtypes
from .._core.arguments import broadcastable, require
from .._core.declare import (
    ALGEBRAIC,
    EXACT,
    PRIMITIVE,
    Method,
    elementwise,
)
from .._core.dtypes import ANY, FLOATING, INEXACT, INTEGER, INTEGRAL, LOGICAL, ORDERED, Domain
from .._core.op import Kernel, Tensor
from .elementwise import Operand, all_ones, binary, copy_of, only_for

if TYPE_CHECKING:
    from .._backend import Backend


def _unary(domain: Domain = ANY, **options: Any) -> Callable[[Method], Method]:
    return elementwise(EXACT, domain, differentiable=False, **options)


def _binary(domain: Domain, **options: Any) -> Callable[[Method], Method]:
    return binary(EXACT, domain, differentiable=False, **options)


def _constant(value: bool) -> Callable[..., Tensor]:
    return only_for(_dtypes.INEXACTS, lambda b, x: b.full(tuple(x.shape), value))


def _either_part(b: Backend, test: Kernel, z: Tensor) -> Tensor:
    return b.logical_or(test(b.real(z)), test(b.imag(z)))


def _shift(beyond: Callable[[Backend, Tensor], Any]) -> Callable[..., Tensor]:
    """Processors take a shift modulo the width, so counts outside it never reach a kernel."""

    def contract(b: Backend, run: Kernel, x1: Tensor, x2: Tensor) -> Tensor:
        within = b.logical_and(b.greater_equal(x2, 0), b.less(x2, _dtypes.BITS[b.dtype(x1)]))
        return b.where(within, run(x1, b.where(within, x2, 0)), beyond(b, x1))

    return contract


def _sign_fill(b: Backend, x: Tensor) -> Tensor:
    return b.where(b.less(x, 0), all_ones(b.dtype(x)), b.zeros_like(x))


def _tolerances(b: Backend, x1: Tensor, x2: Tensor, rtol: float, atol: float, equal_nan: bool) -> None:
    broadcastable(b, x1, x2)
    require(rtol >= 0 and atol >= 0, "rtol and atol must not be negative")


def _nan_to_num(b: Backend, run: Kernel, x: Tensor, nan: float, posinf: Any, neginf: Any) -> Tensor:
    if b.dtype(x) not in _dtypes.FLOATS:
        return copy_of(b, x)
    largest = b.finfo(x).max
    return run(x, nan, largest if posinf is None else posinf, -largest if neginf is None else neginf)


class Logic:
    @_binary(ANY, body=PRIMITIVE)
    def equal(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 == x2."""

    @_binary(ANY)
    def not_equal(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 != x2."""
        return self.logical_not(self.equal(x1, x2))

    @_binary(ORDERED, body=PRIMITIVE)
    def less(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 < x2."""

    @_binary(ORDERED)
    def less_equal(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 <= x2."""
        return self.logical_or(self.less(x1, x2), self.equal(x1, x2))

    @_binary(ORDERED)
    def greater(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 > x2."""
        return self.less(x2, x1)

    @_binary(ORDERED)
    def greater_equal(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 >= x2."""
        return self.less_equal(x2, x1)

    @_unary(contract=_constant(False))
    def isnan(self: Backend, x: Tensor) -> Tensor:
        """Whether x, or either part of it, is NaN."""
        return _either_part(self, self.isnan, x) if is_complex(self, x) else self.not_equal(x, x)

    @_unary(contract=_constant(False))
    def isinf(self: Backend, x: Tensor) -> Tensor:
        """Whether x, or either part of it, is infinite."""
        return _either_part(self, self.isinf, x) if is_complex(self, x) else self.equal(self.abs(x), math.inf)

    @_unary(contract=_constant(True))
    def isfinite(self: Backend, x: Tensor) -> Tensor:
        """Whether x is neither infinite nor NaN."""
        return self.logical_not(self.logical_or(self.isnan(x), self.isinf(x)))

    @_unary(FLOATING)
    def signbit(self: Backend, x: Tensor) -> Tensor:
        """Whether the sign bit is set, as it is for −0.0."""
        return self.less(self._bitcast(x, f"int{_dtypes.BITS[self.dtype(x)]}"), 0)

    @_unary(LOGICAL)
    def logical_not(self: Backend, x: Tensor) -> Tensor:
        """Whether x is zero."""
        return self.equal(x, False)

    @_binary(LOGICAL)
    def logical_and(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """Whether both are nonzero."""
        return self.where(x1, x2, False)

    @_binary(LOGICAL)
    def logical_or(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """Whether either is nonzero."""
        return self.where(x1, True, x2)

    @_binary(LOGICAL)
    def logical_xor(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """Whether just one is nonzero."""
        return self.not_equal(x1, x2)

    @_unary(INTEGRAL)
    def bitwise_invert(self: Backend, x: Tensor) -> Tensor:
        """~x."""
        return self.logical_not(x) if self.dtype(x) == "bool" else self.subtract(all_ones(self.dtype(x)), x)

    @_binary(INTEGRAL, body=PRIMITIVE)
    def bitwise_and(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 & x2."""

    @_binary(INTEGRAL)
    def bitwise_or(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 | x2."""
        return self.bitwise_invert(self.bitwise_and(self.bitwise_invert(x1), self.bitwise_invert(x2)))

    @_binary(INTEGRAL)
    def bitwise_xor(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 ^ x2."""
        return self.bitwise_and(self.bitwise_or(x1, x2), self.bitwise_invert(self.bitwise_and(x1, x2)))

    @_binary(INTEGER, body=PRIMITIVE, contract=_shift(lambda b, x: 0))
    def bitwise_left_shift(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 << x2; 0 once every bit is shifted out."""

    @_binary(INTEGER, body=PRIMITIVE, contract=_shift(_sign_fill))
    def bitwise_right_shift(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """x1 >> x2, keeping the sign; 0 or −1 once every bit is shifted out."""

    @elementwise(ALGEBRAIC, INEXACT, scalars=True, check=_tolerances, differentiable=False)
    def isclose(
        self: Backend,
        x1: Operand,
        x2: Operand,
        rtol: float = 1e-5,
        atol: float = 1e-8,
        equal_nan: bool = False,
    ) -> Tensor:
        """Whether x1 and x2 are equal, or finite with |x1 − x2| ≤ atol + rtol × |x2|."""
        gap = self.abs(self.subtract(x1, x2))
        near = self.less_equal(gap, self.add(self.multiply(self.abs(x2), rtol), atol))
        close = self.logical_or(self.equal(x1, x2), self.logical_and(near, self.isfinite(gap)))
        return (
            self.logical_or(close, self.logical_and(self.isnan(x1), self.isnan(x2))) if equal_nan else close
        )

    @elementwise(
        EXACT, ORDERED, contract=_nan_to_num, gradient=lambda b, g, y, x, *_: b.where(b.isfinite(x), g, 0)
    )
    def nan_to_num(
        self: Backend, x: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
    ) -> Tensor:
        """`x` with those numbers for NaN, inf and −inf. The last two default to the dtype's extremes."""
        assert posinf is not None
        stand_ins = self.where(
            self.isnan(x), nan, self.where(self.greater(x, 0), self.full_like(x, posinf), neginf)
        )
        return self.where(self.isfinite(x), x, stand_ins)
