"""Searching, sorting and sets. Sorts are stable, and NaN is the largest value."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np

from .._core.arguments import index_tensor, integer, one_axis, require, with_length
from .._core.declare import (
    EXACT,
    PRIMITIVE,
    SPREADING,
    movement,
    reduction,
)
from .._core.dtypes import ORDERED
from .._core.example import MATRIX, VECTOR, Example
from .._core.op import Kernel, Tensor

if TYPE_CHECKING:
    from .._backend import Backend


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


class UniqueAll(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCounts(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverse(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def _arg_extreme(b: Backend, run: Kernel, x: Tensor, axis: int | None, keepdims: bool) -> Tensor:
    if axis is None:
        out = _arg_extreme(b, run, b.reshape(x, (math.prod(x.shape),)), 0, False)
        return b.reshape(out, (1,) * x.ndim) if keepdims else out
    axis = one_axis(axis, x.ndim)
    require(x.shape[axis] > 0, "an empty axis has no extreme")
    return b._cast(run(x, axis, keepdims), "int64")


def _first_position(b: Backend, x: Tensor, extreme: Kernel, axis: Any, keepdims: bool) -> Tensor:
    x, length = b.stop_gradient(x), x.shape[axis]
    found = b.logical_or(b.equal(x, extreme(x, axis=axis, keepdims=True)), b.isnan(x))
    positions = b.reshape(b.arange(length), with_length((1,) * x.ndim, axis, length))
    return b.min(b.where(found, positions, length), axis=axis, keepdims=keepdims)


def _sort(b: Backend, run: Kernel, x: Tensor, axis: int, descending: bool, stable: bool) -> Tensor:
    return run(x, one_axis(axis, x.ndim), bool(descending), True)


def _top_k(b: Backend, run: Kernel, x: Tensor, k: int, axis: int) -> tuple[Tensor, Tensor]:
    axis = one_axis(axis, x.ndim)
    require(0 <= integer(k, "k") <= x.shape[axis], f"k must be from 0 to {x.shape[axis]}, not {k}")
    values, indices = run(x, k, axis)
    return values, b._cast(indices, "int64")


def _nonzero(b: Backend, run: Kernel, x: Tensor) -> tuple[Tensor, ...]:
    require(x.ndim > 0, "needs at least 1 dimension")
    return tuple(run(x))


def _searchsorted(
    b: Backend, run: Kernel, x1: Tensor, x2: Tensor, side: str, sorter: Tensor | None
) -> Tensor:
    require(x1.ndim == 1, "x1 must have one dimension")
    require(side in ("left", "right"), f"side must be 'left' or 'right', not {side!r}")
    if sorter is not None:
        require(
            tuple(index_tensor(b, sorter, "sorter").shape) == tuple(x1.shape), "sorter must have x1's shape"
        )
        x1 = b.take(x1, sorter)
    if 0 in x1.shape or 0 in x2.shape:
        return b.zeros_like(x2, dtype="int64")
    return b._cast(run(x1, x2, side, None), "int64")


def _of_constant(b: Backend, run: Kernel, x: Tensor) -> Any:
    return run(b.stop_gradient(x))


class Searching:
    @reduction(EXACT, ORDERED, contract=_arg_extreme, differentiable=False)
    def argmax(self: Backend, x: Tensor, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
        """The position of the first largest element, or of the first NaN."""
        return _first_position(self, x, self.max, axis, keepdims)

    @reduction(EXACT, ORDERED, contract=_arg_extreme, differentiable=False)
    def argmin(self: Backend, x: Tensor, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
        """The position of the first smallest element, or of the first NaN."""
        return _first_position(self, x, self.min, axis, keepdims)

    @movement(
        EXACT,
        ORDERED,
        body=PRIMITIVE,
        contract=lambda b, *args: b._cast(_sort(b, *args), "int64"),
        differentiable=False,
    )
    def argsort(
        self: Backend, x: Tensor, *, axis: int = -1, descending: bool = False, stable: bool = True
    ) -> Tensor:
        """The positions that sort `x` along `axis`. Equal elements always keep their order."""

    @movement(SPREADING, ORDERED, contract=_sort)
    def sort(
        self: Backend, x: Tensor, *, axis: int = -1, descending: bool = False, stable: bool = True
    ) -> Tensor:
        """`x` sorted along `axis`, with NaN as the largest value."""
        return self._gather(x, self.argsort(self.stop_gradient(x), axis=axis, descending=descending), axis)

    @movement(SPREADING, ORDERED, contract=_top_k, returns=TopK, example=Example(MATRIX, 2))
    def top_k(self: Backend, x: Tensor, k: int, axis: int = -1) -> TopK:
        """The `k` largest values along `axis`, descending, and their positions. Equals keep their order."""
        indices = self._slice(self.argsort(self.stop_gradient(x), axis=axis, descending=True), axis, 0, k)
        return TopK(self._gather(x, indices, axis), indices)

    @movement(EXACT, contract=_nonzero, differentiable=False)
    def nonzero(self: Backend, x: Tensor) -> tuple[Tensor, ...]:
        """The positions of the nonzero elements, a vector per axis. The shape depends on the values."""
        return tuple(self.asarray(ids, "int64") for ids in np.nonzero(self.to_numpy(self.not_equal(x, 0))))

    @movement(
        EXACT,
        ORDERED,
        operands=("x1", "x2"),
        scalars=True,
        contract=_searchsorted,
        differentiable=False,
        example=Example(VECTOR, MATRIX),
    )
    def searchsorted(
        self: Backend,
        x1: Tensor,
        x2: Tensor,
        *,
        side: Literal["left", "right"] = "left",
        sorter: Tensor | None = None,
    ) -> Tensor:
        """Where each of x2 would go in the ascending vector x1, before or after its equals."""
        length, queries = x1.shape[0], self.reshape(self.stop_gradient(x2), (-1,))

        def precedes(first: Tensor, second: Tensor) -> Tensor:
            return self.logical_not(self.logical_or(self.greater_equal(first, second), self.isnan(first)))

        count = self.zeros_like(queries, dtype="int64")
        for bit in reversed(range(length.bit_length())):
            tried = self.minimum(self.add(count, 1 << bit), length)
            last = self._take(self.stop_gradient(x1), self.subtract(tried, 1), 0)
            passed = precedes(last, queries) if side == "left" else self.logical_not(precedes(queries, last))
            count = self.where(passed, tried, count)
        return self.reshape(count, tuple(x2.shape))

    @movement(EXACT, returns=UniqueAll, differentiable=False)
    def unique_all(self: Backend, x: Tensor) -> UniqueAll:
        """The distinct values, ascending; where each first occurs; which one each element is; and how many
        there are of each. Every NaN is distinct."""
        size = math.prod(x.shape)
        flat = self.reshape(self.stop_gradient(x), (size,))
        order = self.argsort(self.imag(flat))
        order = self._take(order, self.argsort(self._take(self.real(flat), order, 0)), 0)
        ordered = self._take(flat, order, 0)
        changes = self.not_equal(self._slice(ordered, 0, 1, None), self._slice(ordered, 0, 0, -1))
        is_first = self._pad(changes, 0, min(size, 1), 0, True)
        (starts,) = self.nonzero(is_first)
        group = self.subtract(self.cumulative_sum(is_first), 1)
        return UniqueAll(
            self._take(ordered, starts, 0),
            self._take(order, starts, 0),
            self.reshape(self._take(group, self.argsort(order), 0), tuple(x.shape)),
            self.diff(self._pad(starts, 0, 0, 1, size)),
        )

    @movement(EXACT, contract=_of_constant, returns=UniqueCounts, differentiable=False)
    def unique_counts(self: Backend, x: Tensor) -> UniqueCounts:
        """The values and counts of `unique_all`."""
        found = self.unique_all(x)
        return UniqueCounts(found.values, found.counts)

    @movement(EXACT, contract=_of_constant, returns=UniqueInverse, differentiable=False)
    def unique_inverse(self: Backend, x: Tensor) -> UniqueInverse:
        """The values and inverse indices of `unique_all`."""
        found = self.unique_all(x)
        return UniqueInverse(found.values, found.inverse_indices)

    @movement(EXACT, contract=_of_constant, differentiable=False)
    def unique_values(self: Backend, x: Tensor) -> Tensor:
        """The values of `unique_all`."""
        return self.unique_all(x).values
