"""Elementwise roots, exponentials, logarithms and trigonometry. Integers give float32."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .._algorithms import complex_formulas
from .._core.dtypes import FLOATING, INEXACT
from .._core.op import Tensor, op
from .elementwise import Operand, binary, each_part, is_complex

if TYPE_CHECKING:
    from .._backend import Backend


class Transcendental:
    @op(INEXACT)
    def sqrt(self: Backend, x: Tensor, /) -> Tensor:
        """The square root; for complex x, the one with a real part that isn't negative."""
        return complex_formulas.sqrt(self, *complex_formulas.parts(self, x))

    @op(INEXACT)
    def exp(self: Backend, x: Tensor, /) -> Tensor:
        """e to the power x."""
        return complex_formulas.exp(self, *complex_formulas.parts(self, x))

    @op(INEXACT)
    def expm1(self: Backend, x: Tensor, /) -> Tensor:
        """exp(x) − 1, accurate near 0."""
        return complex_formulas.expm1(self, *complex_formulas.parts(self, x))

    @op(INEXACT)
    def log(self: Backend, x: Tensor, /) -> Tensor:
        """The natural logarithm."""
        return complex_formulas.log(self, *complex_formulas.parts(self, x))

    @op(INEXACT)
    def log1p(self: Backend, x: Tensor, /) -> Tensor:
        """log(1 + x), accurate near 0."""
        return complex_formulas.log1p(self, *complex_formulas.parts(self, x))

    @op(INEXACT)
    def sin(self: Backend, x: Tensor, /) -> Tensor:
        """The sine."""
        return complex_formulas.sin(self, *complex_formulas.parts(self, x))

    @op(INEXACT)
    def cos(self: Backend, x: Tensor, /) -> Tensor:
        """The cosine."""
        return complex_formulas.cos(self, *complex_formulas.parts(self, x))

    @op(INEXACT)
    def tan(self: Backend, x: Tensor, /) -> Tensor:
        """The tangent."""
        return complex_formulas.tan(self, *complex_formulas.parts(self, x))

    @op(INEXACT)
    def asin(self: Backend, x: Tensor, /) -> Tensor:
        """The inverse sine."""
        return complex_formulas.asin(self, *complex_formulas.parts(self, x))

    @op(INEXACT)
    def acos(self: Backend, x: Tensor, /) -> Tensor:
        """The inverse cosine."""
        return complex_formulas.acos(self, *complex_formulas.parts(self, x))

    @op(INEXACT)
    def atan(self: Backend, x: Tensor, /) -> Tensor:
        """The inverse tangent."""
        return complex_formulas.atan(self, *complex_formulas.parts(self, x))

    @op(INEXACT)
    def sinh(self: Backend, x: Tensor, /) -> Tensor:
        """The hyperbolic sine."""
        return complex_formulas.sinh(self, *complex_formulas.parts(self, x))

    @op(INEXACT)
    def cosh(self: Backend, x: Tensor, /) -> Tensor:
        """The hyperbolic cosine."""
        return complex_formulas.cosh(self, *complex_formulas.parts(self, x))

    @op(INEXACT)
    def tanh(self: Backend, x: Tensor, /) -> Tensor:
        """The hyperbolic tangent."""
        return complex_formulas.tanh(self, *complex_formulas.parts(self, x))

    @op(INEXACT)
    def asinh(self: Backend, x: Tensor, /) -> Tensor:
        """The inverse hyperbolic sine."""
        return complex_formulas.asinh(self, *complex_formulas.parts(self, x))

    @op(INEXACT)
    def acosh(self: Backend, x: Tensor, /) -> Tensor:
        """The inverse hyperbolic cosine."""
        return complex_formulas.acosh(self, *complex_formulas.parts(self, x))

    @op(INEXACT)
    def atanh(self: Backend, x: Tensor, /) -> Tensor:
        """The inverse hyperbolic tangent."""
        return complex_formulas.atanh(self, *complex_formulas.parts(self, x))

    @op(INEXACT)
    def log2(self: Backend, x: Tensor, /) -> Tensor:
        """The logarithm to base 2."""
        return _scale_parts(self, self.log(x), math.log2(math.e))

    @op(INEXACT)
    def log10(self: Backend, x: Tensor, /) -> Tensor:
        """The logarithm to base 10."""
        return _scale_parts(self, self.log(x), math.log10(math.e))

    @binary(FLOATING, composable=False)
    def atan2(self: Backend, x1: Operand, x2: Operand, /) -> Tensor:
        """The angle of the point (x2, x1), in [−π, π]."""

    @binary(FLOATING)
    def logaddexp(self: Backend, x1: Operand, x2: Operand, /) -> Tensor:
        """log(exp(x1) + exp(x2)), with no overflow on the way."""
        first = self.greater(x1, x2)
        high, low = self.where(first, x1, x2), self.where(first, x2, x1)
        gap = self.where(
            self.isinf(high), self.where(self.isnan(low), low, -math.inf), self.subtract(low, high)
        )
        return self.add(high, self.log1p(self.exp(gap)))

    @op(FLOATING, composable=False)
    def _erf(self: Backend, x: Tensor, /) -> Tensor:
        """The error function."""


def _scale_parts(b: Backend, x: Tensor, factor: float) -> Tensor:
    # A complex product would turn an infinite part into NaN.
    return (
        each_part(b, lambda part: b.multiply(part, factor), x) if is_complex(b, x) else b.multiply(x, factor)
    )
