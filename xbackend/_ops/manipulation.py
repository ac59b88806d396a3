"""Changing shapes and arranging elements."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._core.arguments import (
    as_shape,
    as_tuple,
    broadcast_shapes,
    index_tensor,
    integer,
    many_axes,
    one_axis,
    require,
    with_length,
)
from .._core.declare import (
    EXACT,
    PRIMITIVE,
    SPREADING,
    movement,
)
from .._core.example import MATRIX, VECTOR, Example, Sample
from .._core.op import Axes, Kernel, Scalar, Shape, Tensor

if TYPE_CHECKING:
    from .._backend import Backend


def _reshape(b: Backend, run: Kernel, x: Tensor, shape: Shape, copy: bool | None) -> Tensor:
    lengths = [integer(n, "a length") for n in as_tuple(shape)]
    size, known = math.prod(x.shape), -math.prod(lengths)
    if lengths.count(-1) == 1 and known > 0:
        lengths[lengths.index(-1)] = size // known
    if math.prod(lengths) != size or min([0, *lengths]) < 0:
        raise ValueError(f"can't arrange {size} elements as {shape}")
    return run(b._adopt(x, True) if copy else x, tuple(lengths), None)


def _permute_dims(b: Backend, run: Kernel, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    order = many_axes(as_tuple(axes), x.ndim)
    require(len(order) == x.ndim, "axes must name every axis once")
    return run(x, order) if order else x


def _moveaxis(b: Backend, run: Kernel, x: Tensor, source: Axes, destination: Axes) -> Tensor:
    moved, places = many_axes(source, x.ndim), many_axes(destination, x.ndim)
    require(len(moved) == len(places), "source and destination must name equally many axes")
    return run(x, moved, places) if moved else x


def _broadcast_to(b: Backend, run: Kernel, x: Tensor, shape: Shape) -> Tensor:
    lengths = as_shape(shape)
    if broadcast_shapes(x.shape, lengths) != lengths:
        raise ValueError(f"can't broadcast to {lengths}")
    return x if tuple(x.shape) == lengths else run(x, lengths)


def _broadcast_arrays(b: Backend, run: Kernel, arrays: Sequence[Tensor]) -> list[Tensor]:
    for x in arrays:
        b._require_tensor(x, "each argument")
    shape = broadcast_shapes(*[x.shape for x in arrays])
    return list(arrays if all(tuple(x.shape) == shape for x in arrays) else run(arrays))


def _concat(b: Backend, run: Kernel, arrays: Sequence[Tensor], axis: int | None) -> Tensor:
    if axis is None:
        arrays, axis = [b.reshape(x, (math.prod(x.shape),)) for x in arrays], 0
    first = arrays[0]
    axis = one_axis(axis, first.ndim)
    alike = all(
        x.ndim == first.ndim and with_length(x.shape, axis) == with_length(first.shape, axis) for x in arrays
    )
    require(alike, f"the shapes may differ only along axis {axis}")
    return run([x for x in arrays if x.shape[axis]] or [first], axis)


def _stack(b: Backend, run: Kernel, arrays: Sequence[Tensor], axis: int) -> Tensor:
    require(all(x.shape == arrays[0].shape for x in arrays), "the shapes must be the same")
    return run(list(arrays), one_axis(axis, arrays[0].ndim + 1))


def _unstack(b: Backend, run: Kernel, x: Tensor, axis: int) -> tuple[Tensor, ...]:
    axis = one_axis(axis, x.ndim)
    return tuple(run(x, axis)) if x.shape[axis] else ()


def _squeeze(b: Backend, run: Kernel, x: Tensor, axis: Axes) -> Tensor:
    axes = many_axes(as_tuple(axis), x.ndim)
    require(all(x.shape[at] == 1 for at in axes), f"axis {axis} must have length 1")
    return run(x, axes) if axes else x


def _flip(b: Backend, run: Kernel, x: Tensor, axis: Axes) -> Tensor:
    axes = many_axes(axis, x.ndim)
    return run(x, axes) if axes else x


def _roll(b: Backend, run: Kernel, x: Tensor, shift: Shape, axis: Axes) -> Tensor:
    if axis is None:
        return b.reshape(b.roll(b.reshape(x, (math.prod(x.shape),)), shift, axis=0), tuple(x.shape))
    axes = [one_axis(at, x.ndim) for at in as_tuple(axis)]
    shifts = tuple(shift) if isinstance(shift, (tuple, list)) else (shift,) * len(axes)
    require(len(shifts) == len(axes), "shift and axis must have the same length")
    if 0 in x.shape or not axes:
        return x
    return run(
        x, tuple(integer(by, "shift") % x.shape[at] for by, at in zip(shifts, axes, strict=True)), tuple(axes)
    )


def _repeat(b: Backend, run: Kernel, x: Tensor, repeats: Any, axis: int | None) -> Tensor:
    if axis is None:
        x, axis = b.reshape(x, (math.prod(x.shape),)), 0
    axis = one_axis(axis, x.ndim)
    if isinstance(repeats, (int, np.integer)):
        require(int(repeats) >= 0, "repeats must not be negative")
        return run(x, int(repeats), axis)
    repeats = b.broadcast_to(index_tensor(b, repeats, "repeats"), (x.shape[axis],))
    require(bool((b.to_numpy(repeats) >= 0).all()), "repeats must not be negative")
    return run(x, repeats, axis)


def _tile(b: Backend, run: Kernel, x: Tensor, repetitions: tuple[int, ...]) -> Tensor:
    counts = as_shape(repetitions)
    counts = (1,) * (x.ndim - len(counts)) + counts
    return run(b.reshape(x, (1,) * (len(counts) - x.ndim) + tuple(x.shape)), counts) if counts else x


def _concat_gradient(b: Backend, g: Tensor, y: Tensor, arrays: Sequence[Tensor], axis: int) -> list[Tensor]:
    grads, start = [], 0
    for x in arrays:
        grads.append(b._slice(g, axis, start, start + x.shape[axis]))
        start += x.shape[axis]
    return grads


class Manipulation:
    @movement(
        EXACT,
        body=PRIMITIVE,
        contract=_reshape,
        gradient=lambda b, g, y, x, shape, copy: b.reshape(g, tuple(x.shape)),
        example=Example(MATRIX, (2, -1)),
    )
    def reshape(self: Backend, x: Tensor, shape: tuple[int, ...], *, copy: bool | None = None) -> Tensor:
        """`x` in another shape, of which one length may be −1."""

    @movement(
        EXACT,
        body=PRIMITIVE,
        contract=_permute_dims,
        gradient=lambda b, g, y, x, axes: b.permute_dims(g, tuple(axes.index(at) for at in range(len(axes)))),
        example=Example(MATRIX, (1, 0)),
    )
    def permute_dims(self: Backend, x: Tensor, axes: tuple[int, ...]) -> Tensor:
        """`x` with its axes in the order `axes`."""

    @movement(EXACT, check=lambda b, x: require(x.ndim >= 2, "needs at least 2 dimensions"), in_linalg=True)
    def matrix_transpose(self: Backend, x: Tensor) -> Tensor:
        """`x` with its last two axes swapped."""
        return self.permute_dims(x, (*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))

    @movement(EXACT, contract=_moveaxis, example=Example(MATRIX, 0, 1))
    def moveaxis(self: Backend, x: Tensor, source: Shape, destination: Shape) -> Tensor:
        """`x` with the axes `source` at the positions `destination`."""
        moved = dict(zip(as_tuple(destination), as_tuple(source), strict=True))
        rest = [axis for axis in range(x.ndim) if axis not in as_tuple(source)]
        return self.permute_dims(x, tuple(moved[at] if at in moved else rest.pop(0) for at in range(x.ndim)))

    @movement(
        EXACT,
        body=PRIMITIVE,
        contract=_broadcast_to,
        gradient=lambda b, g, y, x, shape: g,
        example=Example(MATRIX, (2, 4, 4)),
    )
    def broadcast_to(self: Backend, x: Tensor, shape: tuple[int, ...]) -> Tensor:
        """`x` broadcast to `shape`."""

    @movement(SPREADING, operands=(), contract=_broadcast_arrays, example=Example(MATRIX, VECTOR))
    def broadcast_arrays(self: Backend, *arrays: Tensor) -> list[Tensor]:
        """The tensors broadcast to one shape, each in its own dtype."""
        shape = broadcast_shapes(*[x.shape for x in arrays])
        return [self.broadcast_to(x, shape) for x in arrays]

    @movement(
        EXACT, body=PRIMITIVE, contract=_concat, gradient=_concat_gradient, example=Example([MATRIX, MATRIX])
    )
    def concat(self: Backend, arrays: Sequence[Tensor], *, axis: int | None = 0) -> Tensor:
        """The tensors joined along `axis`; None flattens them first."""

    @movement(EXACT, contract=_stack, example=Example([MATRIX, MATRIX]))
    def stack(self: Backend, arrays: Sequence[Tensor], *, axis: int = 0) -> Tensor:
        """Tensors of one shape joined along a new `axis`."""
        return self.concat([self.expand_dims(x, axis=axis) for x in arrays], axis=axis)

    @movement(EXACT, contract=_unstack)
    def unstack(self: Backend, x: Tensor, *, axis: int = 0) -> tuple[Tensor, ...]:
        """The slices of `x` along `axis`, without that axis."""
        return tuple(self.squeeze(self._slice(x, axis, at, at + 1), axis) for at in range(x.shape[axis]))

    @movement(EXACT, contract=lambda b, run, x, axis: run(x, one_axis(axis, x.ndim + 1)))
    def expand_dims(self: Backend, x: Tensor, axis: int = 0) -> Tensor:
        """`x` with a new axis of length 1."""
        return self.reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))

    @movement(EXACT, contract=_squeeze, example=Example(Sample(1, 4), 0))
    def squeeze(self: Backend, x: Tensor, axis: Shape) -> Tensor:
        """`x` without `axis`, which must have length 1."""
        return self.reshape(x, tuple(length for at, length in enumerate(x.shape) if at not in as_tuple(axis)))

    @movement(EXACT, contract=_flip, gradient=lambda b, g, y, x, axis: b.flip(g, axis=axis))
    def flip(self: Backend, x: Tensor, *, axis: Axes = None) -> Tensor:
        """`x` reversed along `axis`, or along every axis."""
        for at in as_tuple(axis):
            x = self._take(x, self.arange(x.shape[at] - 1, -1, -1), at)
        return x

    @movement(EXACT, contract=_roll, example=Example(MATRIX, 1))
    def roll(self: Backend, x: Tensor, shift: Shape, *, axis: Axes = None) -> Tensor:
        """`x` rotated by `shift` along `axis`; None rotates the flattened tensor."""
        for by, at in zip(as_tuple(shift), as_tuple(axis), strict=True):
            cut = x.shape[at] - by
            x = self.concat([self._slice(x, at, cut, x.shape[at]), self._slice(x, at, 0, cut)], axis=at)
        return x

    @movement(SPREADING, operands=("x",), contract=_repeat, example=Example(MATRIX, 2, axis=1))
    def repeat(self: Backend, x: Tensor, repeats: int | Tensor, *, axis: int | None = None) -> Tensor:
        """Each element `repeats` times along `axis`; None flattens first."""
        assert axis is not None
        length = x.shape[axis]
        if not isinstance(repeats, int):
            return self._take(x, self.asarray(np.repeat(np.arange(length), self.to_numpy(repeats))), axis)
        spread = self.broadcast_to(self.expand_dims(x, axis + 1), with_length(x.shape, axis, length, repeats))
        return self.reshape(spread, with_length(x.shape, axis, length * repeats))

    @movement(SPREADING, contract=_tile, example=Example(MATRIX, (2, 1)))
    def tile(self: Backend, x: Tensor, repetitions: tuple[int, ...]) -> Tensor:
        """The whole of `x`, repeated along each axis."""
        for axis, count in enumerate(repetitions):
            length = x.shape[axis]
            spread = self.broadcast_to(self.expand_dims(x, axis), with_length(x.shape, axis, count, length))
            x = self.reshape(spread, with_length(x.shape, axis, count * length))
        return x

    def _view(self: Backend, x: Tensor) -> Tensor:
        """`x` as a new node of the graph, where its readers' gradients meet before they reach `x`."""
        return self.squeeze(self.expand_dims(x, 0), 0)

    def _pad(self: Backend, x: Tensor, axis: int, before: int, after: int, value: Scalar = 0) -> Tensor:
        """`x` between two runs of `value` along `axis`."""
        axis, dtype = axis % x.ndim, self.dtype(x)

        def margin(length: int) -> list[Tensor]:
            return [self.full(with_length(x.shape, axis, length), value, dtype=dtype)] if length else []

        return self.concat([*margin(before), x, *margin(after)], axis=axis) if before or after else x
