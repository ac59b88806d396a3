"""Special functions, and the reciprocal root. Integers give float32."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from .._algorithms import gamma
from .._algorithms.erfinv import erfinv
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

    @elementwise(
        ANALYTIC, FLOATING, gradient=slope(lambda b, x, y: b.multiply(b.exp(b.square(y)), _HALF_ROOT_OF_PI))
    )
    def erfinv(self: Backend, x: Tensor) -> Tensor:
        """The inverse of `erf`: infinite at ±1, and NaN beyond."""
        return erfinv(self, x)

    @elementwise(ANALYTIC, FLOATING, gradient=slope(lambda b, x, y: gamma.digamma(b, x)))
    def lgamma(self: Backend, x: Tensor) -> Tensor:
        """log |Γ(x)|, and inf at the poles. Near its zeros, such as 1 and 2, the error is absolute."""
        return gamma.lgamma(self, x)

    @elementwise(ANALYTIC, FLOATING, gradient=slope(lambda b, x, y: b.divide(b.multiply(y, -0.5), x)))
    def rsqrt(self: Backend, x: Tensor) -> Tensor:
        """1 / √x."""
        return self.divide(1.0, self.sqrt(x))
