"""Paddle's convolutions, pooling, resizing and norms by channel."""

from __future__ import annotations

import inspect
import math
from functools import partial
from typing import Any

import paddle
from paddle.nn import functional

from ...._core.arguments import as_tuple
from ...._core.errors import Unsupported
from ...._core.op import Kernel, Tensor, kernel_table

_RESIZING_OPTIONS = set(inspect.signature(functional.interpolate).parameters)


def _transposed(
    kernel: Kernel,
    x: Tensor,
    weight: Tensor,
    bias: Any,
    stride: Any,
    padding: Any,
    extra: Any,
    groups: int,
    dilation: Any,
) -> Tensor:
    return kernel(x, weight, bias, stride, padding, extra, groups=groups, dilation=dilation)


def _max_pool(
    kernel: Kernel, x: Tensor, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> Tensor:
    if max(as_tuple(dilation)) > 1:
        raise Unsupported("Paddle's pooling has no dilation")
    return kernel(x, size, stride, padding, ceil_mode=ceil_mode)


def _avg_pool(
    kernel: Kernel,
    x: Tensor,
    size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    with_margins: bool,
    divisor: Any = None,
) -> Tensor:
    more = {"divisor_override": divisor} if divisor else {}
    return kernel(x, size, stride, padding, ceil_mode=ceil_mode, exclusive=not with_margins, **more)


def _interpolate(
    x: Tensor, size: Any, factors: Any, mode: str, aligned: Any, recompute: Any, antialias: bool
) -> Tensor:
    if mode == "nearest-exact":
        raise Unsupported("Paddle has no 'nearest-exact'")
    more = {
        name: True
        for name, given in (("recompute_scale_factor", recompute), ("antialias", antialias))
        if given
    }
    if lacking := sorted(more.keys() - _RESIZING_OPTIONS):
        raise Unsupported(f"this release of Paddle takes no {lacking[0]}")
    size = (size,) * (x.ndim - 2) if isinstance(size, int) else size
    layout = ("NCW", "NCHW", "NCDHW")[x.ndim - 3]
    return functional.interpolate(x, size, factors, mode, bool(aligned), data_format=layout, **more)


def _batch_norm(
    x: Tensor, mean: Any, var: Any, weight: Any, bias: Any, training: bool, momentum: float, eps: float
) -> Any:
    """Paddle updates the statistics in place, with the biased variance. Its momentum is 1 − ours."""
    if mean is None:
        mean, var, momentum = *[paddle.zeros([x.shape[1]], x.dtype)] * 2, 1.0
    count = math.prod(x.shape) / x.shape[1]
    bessel = count / (count - 1) if training and count > 1 else 1
    mean, var = paddle.assign(mean), var / bessel
    y = functional.batch_norm(x, mean, var, weight, bias, training, 1 - momentum, eps)
    return y, mean, var * bessel


SPATIAL = kernel_table(
    {
        "conv1d": functional.conv1d,
        "conv2d": functional.conv2d,
        "conv3d": functional.conv3d,
        "conv_transpose1d": partial(_transposed, functional.conv1d_transpose),
        "conv_transpose2d": partial(_transposed, functional.conv2d_transpose),
        "max_pool1d": partial(_max_pool, functional.max_pool1d),
        "max_pool2d": partial(_max_pool, functional.max_pool2d),
        "avg_pool1d": partial(_avg_pool, functional.avg_pool1d),
        "avg_pool2d": partial(_avg_pool, functional.avg_pool2d),
        "adaptive_avg_pool2d": lambda x, size: functional.adaptive_avg_pool2d(x, size),
        "interpolate": _interpolate,
        "batch_norm": _batch_norm,
        "group_norm": lambda x, groups, weight, bias, eps: functional.group_norm(
            x, groups, epsilon=eps, weight=weight, bias=bias
        ),
    }
)
