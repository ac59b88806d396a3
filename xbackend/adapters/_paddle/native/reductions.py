"""Paddle's reductions, scans and products."""

from __future__ import annotations

from typing import Any

import paddle

from ...._core.arguments import as_tuple
from ...._core.errors import Unsupported
from ...._core.op import Axes, Kernel, Tensor, kernel_table


def reduce(fn: Kernel, x: Tensor, axis: Axes, keepdims: bool, **options: Any) -> Tensor:
    """Paddle reads an empty tuple of axes as all of them."""
    if axis == ():
        return fn(x.unsqueeze(-1), axis=[-1], **options)
    return fn(x, axis=None if axis is None else list(as_tuple(axis)), keepdim=keepdims, **options)


def _spread(fn: Kernel, x: Tensor, axis: Axes, correction: float, keepdims: bool) -> Tensor:
    if correction in (0, 1):
        return reduce(fn, x, axis, keepdims, unbiased=bool(correction))
    if "correction" not in str(fn.__doc__):
        raise Unsupported("Paddle's correction is 0 or 1")
    return reduce(fn, x, axis, keepdims, correction=correction)


def _scan(
    fn: Kernel, initial: int, x: Tensor, axis: int | None, dtype: str | None, include_initial: bool
) -> Tensor:
    out, at = fn(x, axis or 0, dtype=dtype), (axis or 0) % x.ndim
    if not include_initial:
        return out
    return paddle.concat([paddle.full([*x.shape[:at], 1, *x.shape[at + 1 :]], initial, out.dtype), out], at)


REDUCTIONS = kernel_table(
    {
        "sum": lambda x, axis, dtype, keepdims: reduce(paddle.sum, x, axis, keepdims, dtype=dtype),
        "prod": lambda x, axis, dtype, keepdims: reduce(paddle.prod, x, axis, keepdims, dtype=dtype),
        "mean": lambda x, axis, keepdims: reduce(paddle.mean, x, axis, keepdims),
        "var": lambda x, *options: _spread(paddle.var, x, *options),
        "std": lambda x, *options: _spread(paddle.std, x, *options),
        "max": lambda x, axis, keepdims: reduce(paddle.amax, x, axis, keepdims),
        "min": lambda x, axis, keepdims: reduce(paddle.amin, x, axis, keepdims),
        "all": lambda x, axis, keepdims: reduce(paddle.all, x, axis, keepdims),
        "any": lambda x, axis, keepdims: reduce(paddle.any, x, axis, keepdims),
        "count_nonzero": lambda x, axis, keepdims: reduce(paddle.count_nonzero, x, axis, keepdims),
        "logsumexp": lambda x, axis, keepdims: reduce(paddle.logsumexp, x, axis, keepdims),
        "cumulative_sum": lambda x, *options: _scan(paddle.cumsum, 0, x, *options),
        "cumulative_prod": lambda x, *options: _scan(paddle.cumprod, 1, x, *options),
        "diff": lambda x, axis, n, prepend, append: paddle.diff(x, n, axis, prepend, append),
        "matmul": paddle.matmul,
        "bmm": paddle.bmm,
        "tensordot": lambda x1, x2, axes: paddle.tensordot(
            x1, x2, axes if isinstance(axes, int) else [list(as_tuple(side)) for side in axes]
        ),
        "vecdot": lambda x1, x2, axis: paddle.linalg.vecdot(x1, x2, axis),
        "einsum": lambda spec, arrays: paddle.einsum(spec, *arrays),
    }
)
