"""Elementwise roots, exponentials, logarithms and trigonometry. Integers give float32."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .._algorithms import complex_formulas
from .._algorithms.complex_parts import each_part, is_complex
from .._algorithms.float32 import exponentials, trigonometry
from .._core.declare import (
    ANALYTIC,
    ELEMENTARY,
    PRIMITIVE,
    elementwise,
)
from .._core.dtypes import COMPLEXES, FLOATING, INEXACT
from .._core.example import Example, Sample
from .._core.op import Tensor
from .elementwise import Operand, binary, inverse_slope, sigmoid_slope, slope

if TYPE_CHECKING:
    from .._backend import Backend


def _root_of_one_less_square(b: Backend, x: Tensor) -> Tensor:
    # Two roots, so that the branch cuts are the function's own and nothing cancels near ±1.
    return b.multiply(b.sqrt(b.subtract(1, x)), b.sqrt(b.add(x, 1)))


def _root_of_one_plus_square(b: Backend, x: Tensor) -> Tensor:
    return _root_of_one_less_square(b, b.multiply(x, 1j)) if is_complex(b, x) else b.hypot(x, 1)


def tanh_slope(b: Backend, x: Tensor) -> Tensor:
    # 1 − tanh² would cancel to 0 long before the derivative underflows.
    if not is_complex(b, x):
        return b.multiply(sigmoid_slope(b, b.multiply(x, 2)), 4)
    decay = b.exp(b.where(b.less(b.real(x), 0), x, b.negative(x)))
    return b.square(b.divide(b.multiply(decay, 2), b.add(b.square(decay), 1)))


def _atan2_gradient(b: Backend, g: Tensor, y: Tensor, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    length = b.hypot(x1, x2)
    length = b.where(b.equal(length, 0), 1, length)
    by_x1, by_x2 = (b.divide(b.divide(side, length), length) for side in (x2, b.negative(x1)))
    return b.multiply(g, by_x1), b.multiply(g, by_x2)


def _logaddexp_gradient(b: Backend, g: Tensor, y: Tensor, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    gap = b.where(b.logical_and(b.equal(x1, x2), b.isinf(x1)), 0, b.subtract(x1, x2))
    return b.multiply(g, b.sigmoid(gap)), b.multiply(g, b.sigmoid(b.negative(gap)))


def _scale_parts(b: Backend, x: Tensor, factor: float) -> Tensor:
    # A complex product would turn an infinite part into NaN.
    return (
        each_part(b, lambda part: b.multiply(part, factor), x) if is_complex(b, x) else b.multiply(x, factor)
    )


class Transcendental:
    @elementwise(
        ELEMENTARY,
        INEXACT,
        body=COMPLEXES,
        formula=exponentials.sqrt,
        gradient=inverse_slope(lambda b, x, y: b.multiply(y, 2)),
    )
    def sqrt(self: Backend, x: Tensor) -> Tensor:
        """The square root; for complex x, the one with a real part that isn't negative."""
        return complex_formulas.sqrt(self, *complex_formulas.parts(self, x))

    @elementwise(
        ELEMENTARY, INEXACT, body=COMPLEXES, formula=exponentials.exp, gradient=slope(lambda b, x, y: y)
    )
    def exp(self: Backend, x: Tensor) -> Tensor:
        """e to the power x."""
        return complex_formulas.exp(self, *complex_formulas.parts(self, x))

    @elementwise(
        ELEMENTARY,
        INEXACT,
        body=COMPLEXES,
        formula=exponentials.expm1,
        gradient=slope(lambda b, x, y: b.exp(x)),
    )
    def expm1(self: Backend, x: Tensor) -> Tensor:
        """exp(x) − 1, accurate near 0."""
        return complex_formulas.expm1(self, *complex_formulas.parts(self, x))

    @elementwise(
        ELEMENTARY,
        INEXACT,
        body=COMPLEXES,
        formula=exponentials.log,
        gradient=inverse_slope(lambda b, x, y: x),
    )
    def log(self: Backend, x: Tensor) -> Tensor:
        """The natural logarithm."""
        return complex_formulas.log(self, *complex_formulas.parts(self, x))

    @elementwise(
        ELEMENTARY,
        INEXACT,
        body=COMPLEXES,
        formula=exponentials.log1p,
        gradient=inverse_slope(lambda b, x, y: b.add(x, 1)),
    )
    def log1p(self: Backend, x: Tensor) -> Tensor:
        """log(1 + x), accurate near 0."""
        return complex_formulas.log1p(self, *complex_formulas.parts(self, x))

    @elementwise(
        ELEMENTARY,
        INEXACT,
        body=COMPLEXES,
        formula=trigonometry.sin,
        gradient=slope(lambda b, x, y: b.cos(x)),
    )
    def sin(self: Backend, x: Tensor) -> Tensor:
        """The sine."""
        return complex_formulas.sin(self, *complex_formulas.parts(self, x))

    @elementwise(
        ELEMENTARY,
        INEXACT,
        body=COMPLEXES,
        formula=trigonometry.cos,
        gradient=slope(lambda b, x, y: b.negative(b.sin(x))),
    )
    def cos(self: Backend, x: Tensor) -> Tensor:
        """The cosine."""
        return complex_formulas.cos(self, *complex_formulas.parts(self, x))

    @elementwise(
        ELEMENTARY,
        INEXACT,
        body=COMPLEXES,
        formula=trigonometry.tan,
        gradient=slope(
            lambda b, x, y: tanh_slope(b, b.multiply(x, 1j)) if is_complex(b, x) else b.add(b.square(y), 1)
        ),
    )
    def tan(self: Backend, x: Tensor) -> Tensor:
        """The tangent."""
        return complex_formulas.tan(self, *complex_formulas.parts(self, x))

    @elementwise(
        ELEMENTARY,
        INEXACT,
        body=COMPLEXES,
        formula=trigonometry.asin,
        gradient=inverse_slope(lambda b, x, y: _root_of_one_less_square(b, x)),
    )
    def asin(self: Backend, x: Tensor) -> Tensor:
        """The inverse sine."""
        return complex_formulas.asin(self, *complex_formulas.parts(self, x))

    @elementwise(
        ELEMENTARY,
        INEXACT,
        body=COMPLEXES,
        formula=trigonometry.acos,
        gradient=inverse_slope(lambda b, x, y: b.negative(_root_of_one_less_square(b, x))),
    )
    def acos(self: Backend, x: Tensor) -> Tensor:
        """The inverse cosine."""
        return complex_formulas.acos(self, *complex_formulas.parts(self, x))

    @elementwise(
        ELEMENTARY,
        INEXACT,
        body=COMPLEXES,
        formula=trigonometry.atan,
        gradient=slope(lambda b, x, y: b.square(b.reciprocal(_root_of_one_plus_square(b, x)))),
    )
    def atan(self: Backend, x: Tensor) -> Tensor:
        """The inverse tangent."""
        return complex_formulas.atan(self, *complex_formulas.parts(self, x))

    @elementwise(
        ELEMENTARY,
        INEXACT,
        body=COMPLEXES,
        formula=exponentials.sinh,
        gradient=slope(lambda b, x, y: b.cosh(x)),
    )
    def sinh(self: Backend, x: Tensor) -> Tensor:
        """The hyperbolic sine."""
        return complex_formulas.sinh(self, *complex_formulas.parts(self, x))

    @elementwise(
        ELEMENTARY,
        INEXACT,
        body=COMPLEXES,
        formula=exponentials.cosh,
        gradient=slope(lambda b, x, y: b.sinh(x)),
    )
    def cosh(self: Backend, x: Tensor) -> Tensor:
        """The hyperbolic cosine."""
        return complex_formulas.cosh(self, *complex_formulas.parts(self, x))

    @elementwise(
        ELEMENTARY,
        INEXACT,
        body=COMPLEXES,
        formula=exponentials.tanh,
        gradient=slope(lambda b, x, y: tanh_slope(b, x)),
    )
    def tanh(self: Backend, x: Tensor) -> Tensor:
        """The hyperbolic tangent."""
        return complex_formulas.tanh(self, *complex_formulas.parts(self, x))

    @elementwise(
        ELEMENTARY,
        INEXACT,
        body=COMPLEXES,
        formula=exponentials.asinh,
        gradient=inverse_slope(lambda b, x, y: _root_of_one_plus_square(b, x)),
    )
    def asinh(self: Backend, x: Tensor) -> Tensor:
        """The inverse hyperbolic sine."""
        return complex_formulas.asinh(self, *complex_formulas.parts(self, x))

    @elementwise(
        ELEMENTARY,
        INEXACT,
        body=COMPLEXES,
        formula=exponentials.acosh,
        gradient=inverse_slope(lambda b, x, y: b.multiply(b.sqrt(b.subtract(x, 1)), b.sqrt(b.add(x, 1)))),
        example=Example(Sample(4, 4, above=1)),
    )
    def acosh(self: Backend, x: Tensor) -> Tensor:
        """The inverse hyperbolic cosine."""
        return complex_formulas.acosh(self, *complex_formulas.parts(self, x))

    @elementwise(
        ELEMENTARY,
        INEXACT,
        body=COMPLEXES,
        formula=exponentials.atanh,
        gradient=slope(lambda b, x, y: b.divide(b.reciprocal(b.subtract(1, x)), b.add(x, 1))),
    )
    def atanh(self: Backend, x: Tensor) -> Tensor:
        """The inverse hyperbolic tangent."""
        return complex_formulas.atanh(self, *complex_formulas.parts(self, x))

    @elementwise(
        ELEMENTARY,
        INEXACT,
        formula=exponentials.log2,
        gradient=lambda b, g, y, x: b.divide(b.multiply(g, math.log2(math.e)), b.conj(x)),
    )
    def log2(self: Backend, x: Tensor) -> Tensor:
        """The logarithm to base 2."""
        return _scale_parts(self, self.log(x), math.log2(math.e))

    @elementwise(
        ELEMENTARY,
        INEXACT,
        formula=exponentials.log10,
        gradient=lambda b, g, y, x: b.divide(b.multiply(g, math.log10(math.e)), b.conj(x)),
    )
    def log10(self: Backend, x: Tensor) -> Tensor:
        """The logarithm to base 10."""
        return _scale_parts(self, self.log(x), math.log10(math.e))

    @binary(ELEMENTARY, FLOATING, body=PRIMITIVE, formula=trigonometry.atan2, gradient=_atan2_gradient)
    def atan2(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """The angle of the point (x2, x1), in [−π, π]."""

    @binary(ANALYTIC, FLOATING, gradient=_logaddexp_gradient)
    def logaddexp(self: Backend, x1: Operand, x2: Operand) -> Tensor:
        """log(exp(x1) + exp(x2)), with no overflow on the way."""
        first = self.greater(x1, x2)
        high, low = self.where(first, x1, x2), self.where(first, x2, x1)
        gap = self.where(
            self.isinf(high), self.where(self.isnan(low), low, -math.inf), self.subtract(low, high)
        )
        return self.add(high, self.log1p(self.exp(gap)))

    @elementwise(
        ELEMENTARY,
        FLOATING,
        body=PRIMITIVE,
        formula=exponentials.erf,
        gradient=slope(lambda b, x, y: b.multiply(b.exp(b.negative(b.square(x))), 2 / math.sqrt(math.pi))),
    )
    def _erf(self: Backend, x: Tensor) -> Tensor:
        """The error function."""
