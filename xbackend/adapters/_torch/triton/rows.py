"""Launching the kernels that work on rows. Every tensor here has elements."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ...._ops.statistics import count_of
from . import row_kernels as kernels
from .compiled import start

_MOST_LANES = 1024
# A lane adds no more terms than this holds, so a sum of like terms doesn't drift.
_SEGMENT = 32 * _MOST_LANES
_KINDS = {
    "softmax": kernels.SOFTMAX.value,
    "log_softmax": kernels.LOG_SOFTMAX.value,
    "cross_entropy": kernels.CROSS_ENTROPY.value,
}


def _lanes(length: int) -> int:
    """Few different numbers, since each is compiled apart."""
    return 16 if length <= 16 else 128 if length <= 128 else _MOST_LANES


def _over_rows(kernel: Any, tensors: tuple[Tensor | None, ...], *scalars: float, kind: int) -> None:
    x = tensors[0]
    assert x is not None
    width = x.shape[-1]
    count, lanes = x.numel() // width, _lanes(width)
    rows = _MOST_LANES // lanes
    start(kernel, -(-count // rows), tensors, (count, width, *scalars), (kind, rows, lanes))


def _dense(x: Tensor | None) -> Any:
    return x if x is None or (x.is_contiguous() and not x.is_neg()) else x.resolve_neg().contiguous()


def sum_of_runs(
    x: Tensor, length: int, inner: int, shape: Sequence[int], dtype: torch.dtype, divisor: float = 1.0
) -> Tensor:
    """x, read as (outer, length, inner), summed over the middle and divided. The result has `shape`."""
    segments, lanes = -(-length // _SEGMENT), _lanes(length)
    count, is_last = x.numel() // length * segments, segments == 1
    out = x.new_empty(shape, dtype=dtype) if is_last else x.new_empty(count, dtype=torch.float32)
    # Neighbouring sums of an inner axis are neighbours in memory, so a program takes many.
    rows, warps = (_MOST_LANES // lanes, 4) if inner == 1 else (8 * _MOST_LANES // lanes, 8)
    numbers = count, segments, length, inner, divisor if is_last else 1.0
    start(kernels.segment_sums, -(-count // rows), (_dense(x), out), numbers, (_SEGMENT, rows, lanes), warps)
    return out if is_last else sum_of_runs(out, segments, inner, shape, dtype, divisor)


def total(x: Tensor, axes: tuple[int, ...], averaged: bool, shape: Sequence[int]) -> Tensor:
    """The sum or the mean over `axes`, which are in order."""
    length, inner = count_of(x, axes), math.prod(x.shape[axes[-1] + 1 :])
    if axes[-1] - axes[0] >= len(axes):
        x = x.movedim(axes, tuple(range(axes[-1] + 1 - len(axes), axes[-1] + 1)))
    return sum_of_runs(x, length, inner, shape, x.dtype, float(length) if averaged else 1.0)


def norm(x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float, centred: bool) -> Tensor:
    out = torch.empty_like(x := _dense(x))
    _over_rows(kernels.norm, (x, _dense(weight), _dense(bias), out), eps, kind=centred)
    return out


def norm_gradients(
    x: Tensor, weight: Tensor | None, cotangent: Tensor, eps: float, centred: bool, wanted: tuple[bool, bool]
) -> tuple[Tensor, Tensor | None, Tensor | None]:
    """Of x, and of the weight and the bias where those are `wanted`."""
    x, cotangent, width = _dense(x), _dense(cotangent), x.shape[-1]
    of_x, terms = torch.empty_like(x), torch.empty_like(x, dtype=torch.float32) if wanted[0] else None
    _over_rows(kernels.norm_gradient, (x, _dense(weight), cotangent, of_x, terms), eps, kind=centred)
    of_weight, of_bias = (
        None if rows is None else sum_of_runs(rows, x.numel() // width, width, (width,), x.dtype)
        for rows in (terms, cotangent if wanted[1] else None)
    )
    return of_x, of_weight, of_bias


def softmax(op: str, x: Tensor, targets: Tensor | None = None) -> Tensor:
    """Along the last axis. With `targets`, which are in range, it gives each row's loss in float32."""
    x = _dense(x)
    out = torch.empty_like(x) if targets is None else x.new_empty(targets.shape, dtype=torch.float32)
    _over_rows(kernels.softmax, (x, _dense(targets), out), kind=_KINDS[op])
    return out


def softmax_gradient(op: str, x: Tensor, cotangent: Tensor, targets: Tensor | None = None) -> Tensor:
    of_x = torch.empty_like(x := _dense(x))
    _over_rows(kernels.softmax_gradient, (x, _dense(targets), _dense(cotangent), of_x), kind=_KINDS[op])
    return of_x
