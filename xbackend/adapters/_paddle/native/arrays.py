"""Paddle's shape ops, indexing, searching and sorting."""

from __future__ import annotations

import paddle

from ...._core.arguments import as_tuple
from ...._core.op import Axes, Shape, Tensor, kernel_table


def _roll(x: Tensor, shift: Shape, axis: Axes) -> Tensor:
    if axis is None:
        return paddle.roll(x, shift)
    return paddle.roll(x, shift if isinstance(shift, tuple) else (shift,) * len(as_tuple(axis)), axis)


def _concat(arrays: list[Tensor], axis: int | None) -> Tensor:
    return paddle.concat([x.flatten() for x in arrays]) if axis is None else paddle.concat(list(arrays), axis)


def _meshgrid(arrays: tuple[Tensor, ...], indexing: str) -> list[Tensor]:
    """Paddle's grids are "ij"."""
    if indexing == "ij" or len(arrays) < 2:
        return list(paddle.meshgrid(*arrays))
    second, first, *rest = paddle.meshgrid(arrays[1], arrays[0], *arrays[2:])
    return [first, second, *rest]


def _slice_update(x: Tensor, update: Tensor, start: int, axis: int, donate: bool) -> Tensor:
    return paddle.slice_scatter(x, update, [axis % x.ndim], [start], [start + update.shape[axis]], [1])


def _searchsorted(x1: Tensor, x2: Tensor, side: str, sorter: Tensor | None) -> Tensor:
    return paddle.searchsorted(x1 if sorter is None else x1[sorter], x2, right=side == "right")


ARRAYS = kernel_table(
    {
        "reshape": lambda x, shape, copy: paddle.reshape(x, as_tuple(shape)),
        "permute_dims": lambda x, axes: paddle.transpose(x, list(axes)),
        "matrix_transpose": paddle.matrix_transpose,
        "moveaxis": paddle.moveaxis,
        "broadcast_to": paddle.broadcast_to,
        "broadcast_arrays": lambda arrays: list(paddle.broadcast_tensors(list(arrays))),
        "concat": _concat,
        "stack": lambda arrays, axis: paddle.stack(list(arrays), axis),
        "unstack": lambda x, axis: tuple(paddle.unbind(x, axis)),
        "expand_dims": paddle.unsqueeze,
        "squeeze": paddle.squeeze,
        "flip": lambda x, axis: paddle.flip(x, list(range(x.ndim) if axis is None else as_tuple(axis))),
        "roll": _roll,
        "repeat": paddle.repeat_interleave,
        "tile": paddle.tile,
        "tril": paddle.tril,
        "triu": paddle.triu,
        "meshgrid": _meshgrid,
        "stop_gradient": lambda x: x.detach(),
        "where": paddle.where,
        "take": lambda x, indices, axis: paddle.index_select(x, indices.astype("int64"), axis or 0),
        "take_along_axis": lambda x, indices, axis: paddle.take_along_axis(x, indices.astype("int64"), axis),
        "index_add": lambda x, ids, values, axis: paddle.index_add(x, ids, axis, values),
        "slice_update": _slice_update,
        "argmax": paddle.argmax,
        "argmin": paddle.argmin,
        "argsort": paddle.argsort,
        "sort": paddle.sort,
        "top_k": paddle.topk,
        "nonzero": lambda x: tuple(ids.reshape([-1]) for ids in paddle.nonzero(x, as_tuple=True)),
        "searchsorted": _searchsorted,
        "unique_values": paddle.unique,
        "unique_counts": lambda x: paddle.unique(x, return_counts=True),
    }
)
