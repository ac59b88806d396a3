"""Gradients of the ops that move, select or reduce elements, and of the matrix product."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .._core.arguments import with_length
from .._core.op import Tensor
from .._ops.indexing import flat_positions
from .._ops.statistics import reduced_shape
from .._transforms.gradient_rule import RULES, rule

if TYPE_CHECKING:
    from .._backend import Backend


def _spread(b: Backend, reduced: Tensor, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    return b.broadcast_to(b.reshape(reduced, reduced_shape(x, axes, True)), tuple(x.shape))


RULES.update(
    reshape=lambda b, g, y, x, shape, copy: b.reshape(g, tuple(x.shape)),
    permute_dims=lambda b, g, y, x, axes: b.permute_dims(g, tuple(axes.index(at) for at in range(len(axes)))),
    broadcast_to=lambda b, g, y, x, shape: g,
    flip=lambda b, g, y, x, axis: b.flip(g, axis=axis),
    astype=lambda b, g, y, x, dtype, copy: g,
    where=lambda b, g, y, condition, x1, x2: (b.where(condition, g, 0), b.where(condition, 0, g)),
    take=lambda b, g, y, x, ids, axis: b.index_add(b.zeros_like(x), ids, g, axis),
    index_add=lambda b, g, y, x, ids, values, axis: (g, b._take(g, ids, axis)),
    sum=lambda b, g, y, x, axis, dtype, keepdims: _spread(b, g, x, axis),
    cumulative_sum=lambda b, g, y, x, axis, *_: b.flip(
        b.cumulative_sum(b.flip(g, axis=axis), axis=axis), axis=axis
    ),
    softmax=lambda b, g, y, x, axis: b.multiply(
        y, b.subtract(g, b.sum(b.multiply(g, y), axis=axis, keepdims=True))
    ),
    log_softmax=lambda b, g, y, x, axis: b.subtract(
        g, b.multiply(b.softmax(x, axis), b.sum(g, axis=axis, keepdims=True))
    ),
)


@rule("concat")
def _concat(b: Backend, g: Tensor, y: Tensor, arrays: Sequence[Tensor], axis: int) -> list[Tensor]:
    grads, start = [], 0
    for x in arrays:
        grads.append(b._slice(g, axis, start, start + x.shape[axis]))
        start += x.shape[axis]
    return grads


@rule("_slice")
def _slice(
    b: Backend, g: Tensor, y: Tensor, x: Tensor, axis: int, start: int, stop: int, step: int
) -> Tensor:
    if step > 1:
        spaced = b._pad(b.expand_dims(g, axis + 1), axis + 1, 0, step - 1)
        g = b._slice(
            b.reshape(spaced, with_length(g.shape, axis, g.shape[axis] * step)), axis, 0, stop - start
        )
    return b._pad(g, axis, start, x.shape[axis] - stop)


@rule("take_along_axis")
def _take_along_axis(b: Backend, g: Tensor, y: Tensor, x: Tensor, ids: Tensor, axis: int) -> Tensor:
    positions, flat = flat_positions(b, x.shape, ids, axis), b.zeros((math.prod(x.shape),), dtype=b.dtype(x))
    return b.reshape(b.index_add(flat, positions, b.reshape(g, tuple(positions.shape))), tuple(x.shape))


@rule("max")
@rule("min")
def _extreme(b: Backend, g: Tensor, y: Tensor, x: Tensor, axis: tuple[int, ...], keepdims: bool) -> Tensor:
    chosen = b.logical_or(b.equal(x, _spread(b, y, x, axis)), b.isnan(x))
    return b.where(chosen, _spread(b, b.divide(g, b.sum(chosen, axis=axis, keepdims=keepdims)), x, axis), 0)


@rule("logsumexp")
def _logsumexp(
    b: Backend, g: Tensor, y: Tensor, x: Tensor, axis: tuple[int, ...], keepdims: bool
) -> Tensor | None:
    if 0 in x.shape:
        return None
    # exp(x − y) would lose the digits that rounding took from a large y.
    weights = b.exp(b.subtract(x, b.max(b.stop_gradient(x), axis=axis, keepdims=True)))
    return b.multiply(_spread(b, g, x, axis), b.divide(weights, b.sum(weights, axis=axis, keepdims=True)))


@rule("matmul")
def _matmul(b: Backend, g: Tensor, y: Tensor, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    left, right = x1, x2
    if x2.ndim == 1:
        g, right = b.expand_dims(g, -1), b.expand_dims(x2, -1)
    if x1.ndim == 1:
        g, left = b.expand_dims(g, -2), b.expand_dims(x1, -2)
    by_left = b.matmul(g, b.conj(b.matrix_transpose(right)))
    if right.ndim == 2:
        # One product over all the rows, in place of a product per batch entry and their sum.
        rows = math.prod(g.shape[:-1])
        left, g = b.reshape(left, (rows, left.shape[-1])), b.reshape(g, (rows, g.shape[-1]))
    by_right = b.matmul(b.conj(b.matrix_transpose(left)), g)
    return by_left, b.squeeze(by_right, -1) if x2.ndim == 1 else by_right


@rule("embedding")
def _embedding(b: Backend, g: Tensor, y: Tensor, weight: Tensor, ids: Tensor) -> Tensor:
    count = math.prod(ids.shape)
    return b.index_add(b.zeros_like(weight), b.reshape(ids, (count,)), b.reshape(g, (count, weight.shape[1])))
