"""torch's reductions, scans and products."""

from __future__ import annotations

from typing import Any

import torch

from ...._core.arguments import many_axes
from ...._core.op import Axes, Kernel, Tensor, kernel_table
from ..dtypes import DTYPES


def reduce(fn: Kernel, x: Tensor, axis: Axes, keepdims: bool, **options: Any) -> Tensor:
    """torch reads an empty tuple of axes as all of them."""
    axes = many_axes(axis, x.ndim)
    return fn(x, dim=axes, keepdim=keepdims, **options) if axes else fn(x[..., None], dim=-1, **options)


def _prod(x: Tensor, axis: Axes, dtype: str | None, keepdims: bool) -> Tensor:
    """torch.prod takes one axis."""
    axes, wanted = sorted(many_axes(axis, x.ndim), reverse=True), DTYPES.get(dtype or "")
    if not axes:
        return torch.prod(x[..., None], -1, dtype=wanted)
    for at in axes:
        x = torch.prod(x, at, keepdims, dtype=wanted)
    return x


def _scan(
    fn: Kernel, initial: int, x: Tensor, axis: int | None, dtype: str | None, include_initial: bool
) -> Tensor:
    out = fn(x, axis or 0, dtype=DTYPES.get(dtype or ""))
    if not include_initial:
        return out
    return torch.cat(
        [torch.full_like(out.sum(axis or 0, keepdim=True), initial, dtype=out.dtype), out], axis or 0
    )


def _count_nonzero(x: Tensor, dim: Axes, keepdim: bool = False) -> Tensor:
    out = torch.count_nonzero(x, dim)
    return (
        out.reshape([1 if at in many_axes(dim, x.ndim) else n for at, n in enumerate(x.shape)])
        if keepdim
        else out
    )


REDUCTIONS = kernel_table(
    {
        "sum": lambda x, axis, dtype, keepdims: reduce(
            torch.sum, x, axis, keepdims, dtype=DTYPES.get(dtype or "")
        ),
        "prod": _prod,
        "mean": lambda x, axis, keepdims: reduce(torch.mean, x, axis, keepdims),
        "var": lambda x, axis, correction, keepdims: reduce(
            torch.var, x, axis, keepdims, correction=correction
        ),
        "std": lambda x, axis, correction, keepdims: reduce(
            torch.std, x, axis, keepdims, correction=correction
        ),
        "max": lambda x, axis, keepdims: reduce(torch.amax, x, axis, keepdims),
        "min": lambda x, axis, keepdims: reduce(torch.amin, x, axis, keepdims),
        "all": lambda x, axis, keepdims: reduce(torch.all, x, axis, keepdims).bool(),
        "any": lambda x, axis, keepdims: reduce(torch.any, x, axis, keepdims).bool(),
        "count_nonzero": lambda x, axis, keepdims: reduce(_count_nonzero, x, axis, keepdims),
        "logsumexp": lambda x, axis, keepdims: reduce(torch.logsumexp, x, axis, keepdims),
        "cumulative_sum": lambda x, *options: _scan(torch.cumsum, 0, x, *options),
        "cumulative_prod": lambda x, *options: _scan(torch.cumprod, 1, x, *options),
        "diff": lambda x, axis, n, prepend, append: torch.diff(x, n, axis, prepend, append),
        "matmul": torch.matmul,
        "bmm": torch.bmm,
        "tensordot": lambda x1, x2, axes: torch.tensordot(x1, x2, axes),
        "vecdot": lambda x1, x2, axis: torch.linalg.vecdot(x1, x2, dim=axis),
        "einsum": lambda spec, arrays: torch.einsum(spec, *arrays),
    }
)
