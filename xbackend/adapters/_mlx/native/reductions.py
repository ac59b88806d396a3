"""MLX's reductions, scans and products."""

from __future__ import annotations

from typing import Any

import mlx.core as mx

from ...._core.arguments import as_tuple
from ...._core.errors import Unsupported
from ...._core.op import Axes, Kernel, Tensor, kernel_table
from ..dtypes import DTYPES


def _accumulate(fn: Kernel, x: Tensor, dtype: str | None, *options: Any) -> Tensor:
    """MLX has no `dtype` argument."""
    return fn(x, *options) if dtype is None else fn(x.astype(DTYPES[dtype]), *options).astype(DTYPES[dtype])


def _spread(fn: Kernel, x: Tensor, axis: Axes, correction: float, keepdims: bool) -> Tensor:
    if correction != int(correction):
        raise Unsupported("MLX takes only a whole correction")
    return fn(x, axis, keepdims, int(correction))


def _scan(
    fn: Kernel, initial: int, x: Tensor, axis: int | None, dtype: str | None, include_initial: bool
) -> Tensor:
    out, at = _accumulate(fn, x, dtype, axis or 0), (axis or 0) % x.ndim
    if not include_initial:
        return out
    return mx.concatenate([mx.full((*x.shape[:at], 1, *x.shape[at + 1 :]), initial, out.dtype), out], at)


def _diff(x: Tensor, axis: int, n: int, prepend: Tensor | None, append: Tensor | None) -> Tensor:
    return mx.diff(
        mx.concatenate([part for part in (prepend, x, append) if part is not None], axis), n=n, axis=axis
    )


REDUCTIONS = kernel_table(
    {
        "sum": lambda x, axis, dtype, keepdims: _accumulate(mx.sum, x, dtype, axis, keepdims),
        "prod": lambda x, axis, dtype, keepdims: _accumulate(mx.prod, x, dtype, axis, keepdims),
        "mean": mx.mean,
        "var": lambda x, *options: _spread(mx.var, x, *options),
        "std": lambda x, *options: _spread(mx.std, x, *options),
        "max": mx.max,
        "min": mx.min,
        "all": mx.all,
        "any": mx.any,
        "count_nonzero": lambda x, axis, keepdims: mx.count_nonzero(x, axis=axis, keepdims=keepdims).astype(
            mx.int64
        ),
        "logsumexp": mx.logsumexp,
        "cumulative_sum": lambda x, *options: _scan(mx.cumsum, 0, x, *options),
        "cumulative_prod": lambda x, *options: _scan(mx.cumprod, 1, x, *options),
        "diff": _diff,
        "matmul": mx.matmul,
        "bmm": mx.matmul,
        "tensordot": lambda x1, x2, axes: mx.tensordot(
            x1, x2, axes if isinstance(axes, int) else [list(as_tuple(side)) for side in axes]
        ),
        "vecdot": lambda x1, x2, axis: mx.vecdot(x1, x2, axis=axis),
        "einsum": lambda spec, arrays: mx.einsum(spec, *arrays),
    }
)
