"""Reading and writing by index."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._core.arguments import (
    broadcast_shapes,
    broadcastable,
    ids_in_range,
    integer,
    nan_unless_valid,
    one_axis,
    require,
    with_length,
)
from .._core.declare import (
    EXACT,
    PRIMITIVE,
    SUMMING,
    elementwise,
    movement,
)
from .._core.dtypes import NUMERIC
from .._core.example import IDS, MATRIX, Example, Fixed, Sample
from .._core.op import Kernel, Tensor
from .elementwise import Operand

if TYPE_CHECKING:
    from .._backend import Backend


def _slice(
    b: Backend, run: Kernel, x: Tensor, axis: int, start: int | None, stop: int | None, step: int
) -> Tensor:
    axis = one_axis(axis, x.ndim)
    length = x.shape[axis]

    def within(bound: int) -> int:
        return min(bound, length) if bound >= 0 else max(length + bound, 0)

    start, stop = within(start or 0), length if stop is None else within(stop)
    return x if (start, stop, step) == (0, length, 1) else run(x, axis, start, max(start, stop), step)


def _take(b: Backend, run: Kernel, x: Tensor, indices: Tensor, axis: int | None) -> Tensor:
    require(axis is not None or x.ndim == 1, "axis is needed unless x has one dimension")
    axis = one_axis(axis or 0, x.ndim)
    ids, valid = ids_in_range(b, indices, x.shape[axis], "indices", wrap=True)
    if ids.ndim == 1:
        out = run(x, ids, axis)
    else:
        out = b.reshape(
            run(x, b.reshape(ids, (math.prod(ids.shape),)), axis), with_length(x.shape, axis, *ids.shape)
        )
    return (
        out
        if valid is None
        else nan_unless_valid(b, out, b.reshape(valid, (*ids.shape, *[1] * (x.ndim - axis - 1))))
    )


def _take_along_axis(b: Backend, run: Kernel, x: Tensor, indices: Tensor, axis: int) -> Tensor:
    axis = one_axis(axis, x.ndim)
    ids, valid = ids_in_range(b, indices, x.shape[axis], "indices", wrap=True)
    require(ids.ndim == x.ndim, f"indices of shape {tuple(ids.shape)} must have as many dimensions as x")
    shape = broadcast_shapes(with_length(x.shape, axis, 1), ids.shape)
    out = run(b.broadcast_to(x, with_length(shape, axis, x.shape[axis])), b.broadcast_to(ids, shape), axis)
    return nan_unless_valid(b, out, valid)


def _index_add(b: Backend, run: Kernel, x: Tensor, ids: Tensor, values: Tensor, axis: int) -> Tensor:
    axis = one_axis(axis, x.ndim)
    ids, valid = ids_in_range(b, ids, x.shape[axis], "ids")
    shape = with_length(x.shape, axis, *ids.shape)
    require(ids.ndim == 1, f"ids must have one dimension, not the shape {tuple(ids.shape)}")
    require(tuple(values.shape) == shape, f"values must have the shape {shape}")
    return nan_unless_valid(b, run(x, ids, values, axis), None if valid is None else b.all(valid))


def _slice_update(
    b: Backend, run: Kernel, x: Tensor, update: Tensor, start: int, axis: int, donate: bool
) -> Tensor:
    axis, start = one_axis(axis, x.ndim), integer(start, "start")
    alike = update.ndim == x.ndim and with_length(update.shape, axis) == with_length(x.shape, axis)
    require(alike, f"the shapes may differ only along axis {axis}")
    if not 0 <= start <= x.shape[axis] - update.shape[axis]:
        raise ValueError(f"{update.shape[axis]} elements from start {start} don't fit in {x.shape[axis]}")
    return run(x, update, start, axis, donate)


def _where(b: Backend, run: Kernel, condition: Tensor, x1: Tensor, x2: Tensor) -> Tensor:
    b._require_tensor(condition, "condition")
    broadcastable(b, condition, x1, x2)
    return run(b._cast(condition, "bool"), x1, x2)


def flat_positions(b: Backend, shape: Sequence[int], indices: Tensor, axis: int) -> Tensor:
    """Where `take_along_axis` reads in a flattened tensor of `shape`."""
    outer, inner = math.prod(shape[:axis]), math.prod(shape[axis + 1 :])
    starts = b.add(
        b.reshape(b.multiply(b.arange(outer), shape[axis] * inner), (outer, 1, 1)), b.arange(inner)
    )
    positions = b.add(starts, b.multiply(b.reshape(indices, (outer, indices.shape[axis], inner)), inner))
    return b.reshape(positions, (math.prod(indices.shape),))


def _slice_gradient(
    b: Backend, g: Tensor, y: Tensor, x: Tensor, axis: int, start: int, stop: int, step: int
) -> Tensor:
    if step > 1:
        spaced = b._pad(b.expand_dims(g, axis + 1), axis + 1, 0, step - 1)
        g = b._slice(
            b.reshape(spaced, with_length(g.shape, axis, g.shape[axis] * step)), axis, 0, stop - start
        )
    return b._pad(g, axis, start, x.shape[axis] - stop)


def _take_along_axis_gradient(b: Backend, g: Tensor, y: Tensor, x: Tensor, ids: Tensor, axis: int) -> Tensor:
    positions, flat = flat_positions(b, x.shape, ids, axis), b.zeros((math.prod(x.shape),), dtype=b.dtype(x))
    return b.reshape(b.index_add(flat, positions, b.reshape(g, tuple(positions.shape))), tuple(x.shape))


class Indexing:
    @elementwise(
        EXACT,
        operands=("x1", "x2"),
        scalars=True,
        body=PRIMITIVE,
        contract=_where,
        gradient=lambda b, g, y, condition, x1, x2: (b.where(condition, g, 0), b.where(condition, 0, g)),
        example=Example(Fixed([True, False, False, True]), MATRIX, MATRIX),
    )
    def where(self: Backend, condition: Tensor, x1: Operand, x2: Operand) -> Tensor:
        """x1 where `condition` holds, and x2 elsewhere."""

    @movement(
        EXACT,
        operands=("x",),
        contract=_take,
        gradient=lambda b, g, y, x, ids, axis: b.index_add(b.zeros_like(x), ids, g, axis),
        example=Example(MATRIX, Fixed([1, -1, 1, 2]), axis=1),
    )
    def take(self: Backend, x: Tensor, indices: Tensor, *, axis: int | None = None) -> Tensor:
        """The slices of `x` at `indices` along `axis`. An index outside [−n, n) is an IndexError."""
        return x[(slice(None),) * (axis or 0) + (indices,)]

    @movement(
        EXACT,
        operands=("x",),
        contract=_take_along_axis,
        gradient=_take_along_axis_gradient,
        example=Example(MATRIX, Fixed([[2], [0], [2], [3]])),
    )
    def take_along_axis(self: Backend, x: Tensor, indices: Tensor, *, axis: int = -1) -> Tensor:
        """From each line of `x` along `axis`, the elements that its line of `indices` names."""
        flat = self._take(
            self.reshape(x, (math.prod(x.shape),)), flat_positions(self, x.shape, indices, axis), 0
        )
        return self.reshape(flat, tuple(indices.shape))

    @movement(
        SUMMING,
        NUMERIC,
        operands=("x", "values"),
        body=PRIMITIVE,
        contract=_index_add,
        gradient=lambda b, g, y, x, ids, values, axis: (g, b._take(g, ids, axis)),
        example=Example(MATRIX, IDS, MATRIX),
    )
    def index_add(self: Backend, x: Tensor, ids: Tensor, values: Tensor, axis: int = 0) -> Tensor:
        """`x` with each slice of `values` added at its id along `axis`. Ids are in [0, n) and may repeat."""

    @movement(
        EXACT, operands=("x", "update"), contract=_slice_update, example=Example(MATRIX, Sample(2, 4), 1, 0)
    )
    def slice_update(
        self: Backend, x: Tensor, update: Tensor, start: int, axis: int, donate: bool = False
    ) -> Tensor:
        """`x` with `update` written from `start` along `axis`. With `donate`, `x` may be overwritten."""
        before, after = self._slice(x, axis, 0, start), self._slice(x, axis, start + update.shape[axis], None)
        return self.concat([before, update, after], axis=axis)

    @movement(EXACT, contract=_slice, gradient=_slice_gradient, example=Example(MATRIX, 0, 1, 3))
    def _slice(
        self: Backend, x: Tensor, axis: int, start: int | None, stop: int | None, step: int = 1
    ) -> Tensor:
        """`x[start:stop:step]` along `axis`, for a positive step."""
        return x[(slice(None),) * axis + (slice(start, stop, step),)]

    def _take(self: Backend, x: Tensor, ids: Tensor, axis: int) -> Tensor:
        """`take` of a vector of int64 ids that are known to be in [0, n)."""
        if self.mode == "raw":
            return self.take(x, ids, axis=axis)
        return self._kernels["take"][self.dtype(x)](x, ids, axis)

    def _gather(self: Backend, x: Tensor, ids: Tensor, axis: int) -> Tensor:
        """`take_along_axis` of int64 ids that are known to be in [0, n) and need no broadcasting."""
        return self._kernels["take_along_axis"][self.dtype(x)](x, ids, axis % x.ndim)
