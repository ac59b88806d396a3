"""Diagonals, traces, and the outer and cross products."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._algorithms.linalg.matrices import as_column
from ..._algorithms.linalg.screening import is_empty, require_matrices
from ..._core.arguments import broadcastable, integer, nearest_diagonal, one_axis, require
from ..._core.declare import (
    ALGEBRAIC,
    EXACT,
    movement,
    product,
    reduction,
)
from ..._core.dtypes import NUMERIC
from ..._core.example import VECTOR, Example, Sample
from ..._core.op import Kernel, Tensor

if TYPE_CHECKING:
    from ..._backend import Backend


def _diagonal_length(x: Tensor, offset: int) -> int:
    return max(min(x.shape[-2] + min(offset, 0), x.shape[-1] - max(offset, 0)), 0)


def _diagonal(b: Backend, run: Kernel, x: Tensor, offset: int) -> Tensor:
    require_matrices(x)
    offset = integer(offset, "offset")
    length = _diagonal_length(x, offset)
    if length == 0 or is_empty(x):
        return b.reshape(b._slice(x, -1, 0, 0), (*x.shape[:-2], length))
    return run(x, offset)


def _outer(b: Backend, x1: Tensor, x2: Tensor) -> None:
    require(x1.ndim == x2.ndim == 1, "needs two vectors")


def _cross(b: Backend, run: Kernel, x1: Tensor, x2: Tensor, axis: int) -> Tensor:
    ndim = max(x1.ndim, x2.ndim)
    axis = one_axis(axis, ndim) - ndim
    fits = -axis <= min(x1.ndim, x2.ndim) and x1.shape[axis] == x2.shape[axis] == 3
    require(fits, f"both must have length 3 along axis {axis}")
    broadcastable(b, x1, x2)
    if tuple(x1.shape) != tuple(x2.shape):
        x1, x2 = b.broadcast_arrays(x1, x2)
    return run(x1, x2, axis)


def _trace(b: Backend, run: Kernel, x: Tensor, offset: int, dtype: str | None) -> Tensor:
    require_matrices(x)
    return run(x, nearest_diagonal(x.shape, offset), dtype and b._require_dtype(dtype))


class Entries:
    @movement(EXACT, contract=_diagonal)
    def diagonal(self: Backend, x: Tensor, *, offset: int = 0) -> Tensor:
        """The diagonal of each matrix, or the one `offset` places above it."""
        rows, columns = x.shape[-2:]
        start, step = offset if offset >= 0 else -offset * columns, columns + 1
        stop = start + (_diagonal_length(x, offset) - 1) * step + 1
        return self._slice(self.reshape(x, (*x.shape[:-2], rows * columns)), -1, start, stop, step)

    @reduction(ALGEBRAIC, widens=False, contract=_trace)
    def trace(self: Backend, x: Tensor, *, offset: int = 0, dtype: str | None = None) -> Tensor:
        """The `sum` of that `diagonal` of each matrix."""
        return self.sum(self.diagonal(x, offset=offset), axis=-1, dtype=dtype)

    @product(ALGEBRAIC, NUMERIC, check=_outer, example=Example(VECTOR, VECTOR))
    def outer(self: Backend, x1: Tensor, x2: Tensor) -> Tensor:
        """The matrix of x1[i] × x2[j], for two vectors. Nothing is conjugated."""
        return self.multiply(as_column(self, x1), x2)

    @product(ALGEBRAIC, NUMERIC, contract=_cross, example=Example(Sample(4, 3), Sample(4, 3)))
    def cross(self: Backend, x1: Tensor, x2: Tensor, *, axis: int = -1) -> Tensor:
        """The cross product of the 3-vectors along `axis`. The other axes broadcast."""

        def turned(x: Tensor) -> Tensor:
            return self.roll(x, -1, axis=axis)

        return turned(self.subtract(self.multiply(x1, turned(x2)), self.multiply(turned(x1), x2)))
