"""Norms of vectors and of matrices. They are real, and 16-bit floats are computed in float32."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal

from ..._algorithms.linalg.matrices import divide_by_real, per_matrix, squared_size
from ..._algorithms.linalg.scaling import rescaling
from ..._algorithms.linalg.screening import constant, if_finite, is_empty, require_matrices
from ..._core.arguments import many_axes, require
from ..._core.declare import (
    ANALYTIC,
    matrix,
    reduction,
)
from ..._core.dtypes import INEXACT
from ..._core.op import Axes, Kernel, Tensor

if TYPE_CHECKING:
    from ..._backend import Backend

_SPECTRAL = (2, -2, "nuc")
_MATRIX_ORDERS = ("fro", 1, -1, math.inf, -math.inf, *_SPECTRAL)


def _vector_norm(b: Backend, run: Kernel, x: Tensor, axis: Axes, keepdims: bool, ord: Any) -> Tensor:
    require(not math.isnan(ord), "ord must be a number, not NaN")
    axes = many_axes(axis, x.ndim)
    if is_empty(x):
        return b.add(b.sum(b.abs(x), axis=axes, keepdims=keepdims), math.inf if ord < 0 else 0)
    if not axes:
        return run(b.expand_dims(x, 0), (0,), False, ord)
    return run(x, axes, keepdims, ord)


def _matrix_norm(b: Backend, run: Kernel, x: Tensor, keepdims: bool, ord: Any) -> Tensor:
    require_matrices(x)
    ord = "fro" if ord is None else ord
    require(ord in _MATRIX_ORDERS, f"ord must be 'fro', 'nuc', ±1, ±2 or ±inf, not {ord!r}")
    if is_empty(x):
        # The least of no sums, or of no singular values, is infinite.
        counts = {-1: x.shape[-1], -math.inf: x.shape[-2], -2: min(x.shape[-2:])}
        return constant(b, x, 0 if counts.get(ord, 1) else math.inf, *(1, 1) * keepdims, real=True)
    return if_finite(b, lambda x: run(x, keepdims, ord), x) if ord in _SPECTRAL else run(x, keepdims, ord)


def _power_norm(b: Backend, x: Tensor, axes: Axes, ord: float) -> Tensor:
    """(Σ|x|^ord)^(1/ord), with the axes kept. Its gradient is zero at a norm or an element of zero."""
    sizes = b.abs(b.stop_gradient(x))
    leading = (b.max if ord > 0 else b.min)(sizes, axis=axes, keepdims=True)
    # These settle the norm alone, and would put NaN in the gradient.
    settled = b.logical_or(b.equal(leading, 0), b.isinf(leading))
    scale = rescaling(b, leading, ord)
    x = divide_by_real(b, x, scale)
    if ord == 2:
        norm = b.sqrt(b.where(settled, 1, b.sum(squared_size(b, x), axis=axes, keepdims=True)))
    else:
        zero = b.equal(x, 0)
        powers = b.where(zero, 0, b.pow(b.abs(b.where(zero, 1, x)), ord))
        norm = b.pow(b.where(settled, 1, b.sum(powers, axis=axes, keepdims=True)), 1 / ord)
    return b.where(settled, leading, b.multiply(norm, scale))


class Norms:
    @reduction(ANALYTIC, INEXACT, contract=_vector_norm)
    def vector_norm(
        self: Backend, x: Tensor, *, axis: Axes = None, keepdims: bool = False, ord: float = 2
    ) -> Tensor:
        """(Σ|x|^ord)^(1/ord) over `axis`, without overflow on the way.

        `ord` may be ±inf, for the largest or least size, or 0, for the number of nonzero elements.
        """
        if ord == 0:
            sizes = self.abs(x)
            return self.sum(self.where(self.isnan(sizes), 1, self.sign(sizes)), axis=axis, keepdims=keepdims)
        if ord in (1, math.inf, -math.inf):
            reduce = self.sum if ord == 1 else self.max if ord > 0 else self.min
            return reduce(self.abs(x), axis=axis, keepdims=keepdims)
        norm = _power_norm(self, x, axis, ord)
        return norm if keepdims else self.squeeze(norm, many_axes(axis, x.ndim))

    @matrix(ANALYTIC, INEXACT, contract=_matrix_norm)
    def matrix_norm(
        self: Backend,
        x: Tensor,
        *,
        keepdims: bool = False,
        ord: float | Literal["fro", "nuc"] | None = "fro",
    ) -> Tensor:
        """A norm of each matrix, by `ord`.

        "fro": the 2-norm of the elements. "nuc", 2, −2: the sum, largest or least of the singular values,
        with LinAlgError for NaN or inf. ±1, ±inf: the largest or least sum of sizes of a column, or a row.
        """
        if isinstance(ord, str) or ord is None:
            norm = self.sum(self.svdvals(x), axis=-1) if ord == "nuc" else self.vector_norm(x, axis=(-2, -1))
        else:
            sizes = (
                self.svdvals(x) if abs(ord) == 2 else self.sum(self.abs(x), axis=-2 if abs(ord) == 1 else -1)
            )
            norm = (self.max if ord > 0 else self.min)(sizes, axis=-1)
        return per_matrix(self, norm) if keepdims else norm
