"""MLX's shape ops, indexing, searching and sorting. MLX gives positions as uint32."""

from __future__ import annotations

import mlx.core as mx

from ...._core.arguments import as_tuple
from ...._core.errors import Unsupported
from ...._core.op import Shape, Tensor, kernel_table


def _moveaxis(x: Tensor, source: Shape, destination: Shape) -> Tensor:
    """MLX moves one axis at a time."""
    moved = {to % x.ndim: at % x.ndim for at, to in zip(as_tuple(source), as_tuple(destination), strict=True)}
    rest = [at for at in range(x.ndim) if at not in moved.values()]
    return mx.transpose(x, [moved[at] if at in moved else rest.pop(0) for at in range(x.ndim)])


def _repeat(x: Tensor, repeats: int | Tensor, axis: int | None) -> Tensor:
    if not isinstance(repeats, int):
        raise Unsupported("MLX repeats every element equally often")
    return mx.repeat(x, repeats, axis)


def _reverse(x: Tensor, axis: int) -> Tensor:
    return x[(slice(None),) * (axis % x.ndim) + (slice(None, None, -1),)]


def _argsort(x: Tensor, axis: int, descending: bool, stable: bool) -> Tensor:
    """MLX sorts only upward."""
    if not descending:
        return mx.argsort(x, axis).astype(mx.int64)
    return x.shape[axis] - 1 - _reverse(mx.argsort(_reverse(x, axis), axis), axis).astype(mx.int64)


ARRAYS = kernel_table(
    {
        "reshape": lambda x, shape, copy: mx.reshape(x, as_tuple(shape)),
        "permute_dims": mx.transpose,
        "matrix_transpose": lambda x: mx.swapaxes(x, -1, -2),
        "moveaxis": _moveaxis,
        "broadcast_to": mx.broadcast_to,
        "broadcast_arrays": lambda arrays: list(mx.broadcast_arrays(*arrays)),
        "concat": lambda arrays, axis: mx.concatenate(list(arrays), axis),
        "stack": lambda arrays, axis: mx.stack(list(arrays), axis),
        "unstack": lambda x, axis: tuple(mx.unstack(x, axis=axis)),
        "expand_dims": mx.expand_dims,
        "squeeze": mx.squeeze,
        "flip": lambda x, axis: mx.flip(x, axis),
        "roll": mx.roll,
        "repeat": _repeat,
        "tile": mx.tile,
        "tril": mx.tril,
        "triu": mx.triu,
        "meshgrid": lambda arrays, indexing: list(mx.meshgrid(*arrays, indexing=indexing)),
        "stop_gradient": mx.stop_gradient,
        "where": mx.where,
        "take": lambda x, indices, axis: mx.take(x, mx.stop_gradient(indices), axis),
        "take_along_axis": lambda x, indices, axis: mx.take_along_axis(x, mx.stop_gradient(indices), axis),
        "index_add": lambda x, ids, values, axis: x.at[
            (slice(None),) * (axis % x.ndim) + (mx.stop_gradient(ids),)
        ].add(values),
        "slice_update": lambda x, update, start, axis, donate: mx.slice_update(
            x, update, mx.array([start]), (axis,)
        ),
        "argmax": lambda x, axis, keepdims: mx.argmax(x, axis, keepdims).astype(mx.int64),
        "argmin": lambda x, axis, keepdims: mx.argmin(x, axis, keepdims).astype(mx.int64),
        "argsort": _argsort,
        "sort": lambda x, axis, descending, stable: (
            _reverse(mx.sort(x, axis), axis) if descending else mx.sort(x, axis)
        ),
        "searchsorted": lambda x1, x2, side, sorter: mx.searchsorted(
            x1 if sorter is None else x1[sorter], x2, side=side
        ).astype(mx.int64),
    }
)
