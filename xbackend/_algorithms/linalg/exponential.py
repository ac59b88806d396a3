"""The matrix exponential, by scaling and squaring."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from ..._core.dtypes import REAL_OF
from ..._core.op import Tensor
from .matrices import divide_by_real, identity_like, per_matrix

if TYPE_CHECKING:
    from ..._backend import Backend

# By dtype, the terms of the series that a matrix of norm 1 needs.
_TERMS = {"float32": 11, "float64": 18}
# After more squarings than this no digit is left. A compiled call, which can't count, runs them all.
_MOST_SQUARINGS = 60


def matrix_exp(b: Backend, x: Tensor) -> Tensor:
    """Each matrix has its own number of squarings, so that a small one beside a large one loses nothing."""
    dtype, identity = REAL_OF[b.dtype(x)], identity_like(b, x)
    norm = per_matrix(b, b.max(b.sum(b.abs(b.stop_gradient(x)), axis=-2), axis=-1))
    largest = b._peek(b.max(norm))
    most = _MOST_SQUARINGS if largest is None else max(math.frexp(min(float(largest), 2.0**126))[1], 0)
    scale = b.ones_like(norm)
    for done in range(most):
        scale = b.where(b.greater(norm, 2.0**done), 2.0 ** (done + 1), scale)
    x = divide_by_real(b, x, scale)
    series = identity
    for order in range(_TERMS[dtype], 0, -1):
        series = b.add(identity, divide_by_real(b, b.matmul(x, series), order))
    for done in range(most):
        # A matrix that is finished must not be squared: its overflow would reach the gradient.
        goes_on = b.greater(norm, 2.0**done)
        factor = b.where(goes_on, series, 0)
        series = b.where(goes_on, b.matmul(factor, factor), series)
    return series
