"""Special functions, and the reciprocal root. Integers give float32."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .._algorithms import gamma
from .._algorithms.float32 import exponentials
from .._algorithms.float32.real import Real
from .._core.declare import ANALYTIC, elementwise
from .._core.dtypes import FLOATING
from .._core.op import DECLARED, Tensor
from . import transcendental  # noqa: F401 (declares _erf)
from .elementwise import slope

if TYPE_CHECKING:
    from .._backend import Backend

_HALF_ROOT_OF_PI = math.sqrt(math.pi) / 2
# Winitzki's constant, with which his formula for erfinv is within 0.2 %.
_SHAPE = 0.147


def _erfinv_slope(b: Backend, y: Tensor) -> Tensor:
    return b.multiply(b.exp(b.square(y)), _HALF_ROOT_OF_PI)


def _near_erfinv(b: Backend, x: Tensor) -> Tensor:
    depth = b.negative(b.log(b.multiply(b.add(x, 1), b.subtract(1, x))))
    middle = b.subtract(2 / (math.pi * _SHAPE), b.multiply(depth, 0.5))
    root = b.sqrt(b.add(b.square(middle), b.divide(depth, _SHAPE)))
    far = b.copysign(b.sqrt(b.subtract(root, middle)), x)
    return b.where(b.less(b.abs(x), 0.1), b.multiply(x, _HALF_ROOT_OF_PI), far)


class Special:
    @elementwise(ANALYTIC, FLOATING, gradient=DECLARED["_erf"].gradient)
    def erf(self: Backend, x: Tensor) -> Tensor:
        """The error function."""
        if self.dtype(x) != "float32":
            return self._erf(x)
        # A kernel's error may be absolute, which serves `gelu` and loses a small result.
        is_small = self.less(self.abs(x), 1)
        series = exponentials.erf_near_zero(Real(self, self.where(is_small, x, 0)))
        return self.where(is_small, series.tensor, self._erf(x))

    @elementwise(ANALYTIC, FLOATING, gradient=slope(lambda b, x, y: _erfinv_slope(b, y)))
    def erfinv(self: Backend, x: Tensor) -> Tensor:
        """The inverse of `erf`: infinite at ±1, and NaN beyond."""
        y = _near_erfinv(self, self.stop_gradient(x))
        for _ in range(3 if self.dtype(x) == "float64" else 2):  # Halley's method
            step = self.multiply(self.subtract(self.erf(y), x), _erfinv_slope(self, y))
            y = self.subtract(y, self.divide(step, self.add(self.multiply(y, step), 1)))
        return self.copysign(self.where(self.equal(self.abs(x), 1), math.inf, y), x)

    @elementwise(ANALYTIC, FLOATING, gradient=slope(lambda b, x, y: gamma.digamma(b, x)))
    def lgamma(self: Backend, x: Tensor) -> Tensor:
        """log |Γ(x)|, and inf at the poles. Near its zeros, such as 1 and 2, the error is absolute."""
        return gamma.lgamma(self, x)

    @elementwise(ANALYTIC, FLOATING, gradient=slope(lambda b, x, y: b.divide(b.multiply(y, -0.5), x)))
    def rsqrt(self: Backend, x: Tensor) -> Tensor:
        """1 / √x."""
        return self.divide(1.0, self.sqrt(x))
