"""MLX's convolutions, pooling, resizing and norms by channel. It has the channels last."""

from __future__ import annotations

from functools import partial
from typing import Any

import mlx.core as mx
import mlx.nn
import numpy as np

from ...._core.arguments import as_tuple
from ...._core.errors import Unsupported
from ...._core.op import Kernel, Tensor, kernel_table


def _channels_last(layer: Kernel, x: Tensor) -> Tensor:
    return mx.moveaxis(layer(mx.moveaxis(x, 1, -1)), -1, 1)


def _for_axes(value: Any, x: Tensor) -> Any:
    """The forms for one axis take no tuple."""
    return as_tuple(value)[0] if x.ndim == 3 else value


def _convolution(name: str, x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    if isinstance(options[1], str):
        raise Unsupported("MLX takes no word as padding")

    def layer(x: Tensor) -> Tensor:
        out = getattr(mx, name)(x, mx.moveaxis(weight, 1, -1), *[_for_axes(one, x) for one in options])
        return out if bias is None else out + bias

    return _channels_last(layer, x)


def _transposed(
    name: str,
    x: Tensor,
    weight: Tensor,
    bias: Any,
    stride: Any,
    padding: Any,
    extra: Any,
    groups: int,
    dilation: Any,
) -> Tensor:
    """Its weight has the outputs first, as a forward convolution's."""
    by_group = mx.swapaxes(mx.unflatten(weight, 0, (groups, -1)), 1, 2)
    return _convolution(name, x, mx.flatten(by_group, 0, 1), bias, stride, padding, dilation, extra, groups)


def _max_pool(
    layer: Any, x: Tensor, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> Tensor:
    if ceil_mode or max(as_tuple(dilation)) > 1:
        raise Unsupported("MLX has no ceil_mode or dilation")
    return _channels_last(layer(size, stride, padding), x)


def _avg_pool(
    layer: Any,
    x: Tensor,
    size: Any,
    stride: Any,
    padding: Any,
    ceil_mode: bool,
    with_margins: bool,
    divisor: Any = None,
) -> Tensor:
    if ceil_mode or not with_margins or divisor:
        raise Unsupported("MLX has no ceil_mode, count_include_pad or divisor_override")
    return _channels_last(layer(size, stride, padding), x)


def _interpolate(
    x: Tensor, size: Any, factors: Any, mode: str, aligned: Any, recompute: Any, antialias: bool
) -> Tensor:
    """Its "nearest" takes the pixel under a result's centre."""
    kind = {"nearest": "nearest", "nearest-exact": "nearest", "bicubic": "cubic"}.get(mode, "linear")
    if size is not None or recompute or mode == "area":
        raise Unsupported("MLX resizes only by a factor, and not by 'area'")
    scaled = np.multiply(factors, 1 if mode == "nearest" else x.shape[2:])
    if (scaled % 1).any() and not aligned:
        raise Unsupported("where a fraction of a pixel is left, MLX has a grid of its own")
    return _channels_last(
        mlx.nn.Upsample(factors, kind, bool(aligned), **({"antialias": True} if antialias else {})), x
    )


def _with_vectors(layer: Any, x: Tensor, weight: Tensor | None, bias: Tensor | None) -> Tensor:
    layer.weight = mx.ones(x.shape[1], x.dtype) if weight is None else weight
    layer.bias = mx.zeros(x.shape[1], x.dtype) if bias is None else bias
    return _channels_last(layer, x)


def _batch_norm(
    x: Tensor, mean: Any, var: Any, weight: Any, bias: Any, training: bool, momentum: float, eps: float
) -> Any:
    if x.ndim > 4:
        raise Unsupported("MLX's BatchNorm takes up to 4 dimensions")
    layer = mlx.nn.BatchNorm(x.shape[1], eps, 1.0 if mean is None else momentum).train(training)
    layer.running_mean, layer.running_var = (
        [mx.zeros(x.shape[1], x.dtype)] * 2 if mean is None else (mean, var)
    )
    return _with_vectors(layer, x, weight, bias), layer.running_mean, layer.running_var


SPATIAL = kernel_table(
    {
        "conv1d": partial(_convolution, "conv1d"),
        "conv2d": partial(_convolution, "conv2d"),
        "conv3d": partial(_convolution, "conv3d"),
        "conv_transpose1d": partial(_transposed, "conv_transpose1d"),
        "conv_transpose2d": partial(_transposed, "conv_transpose2d"),
        "max_pool1d": partial(_max_pool, mlx.nn.MaxPool1d),
        "max_pool2d": partial(_max_pool, mlx.nn.MaxPool2d),
        "avg_pool1d": partial(_avg_pool, mlx.nn.AvgPool1d),
        "avg_pool2d": partial(_avg_pool, mlx.nn.AvgPool2d),
        "interpolate": _interpolate,
        "batch_norm": _batch_norm,
        "group_norm": lambda x, groups, weight, bias, eps: _with_vectors(
            mlx.nn.GroupNorm(groups, x.shape[1], eps, pytorch_compatible=True), x, weight, bias
        ),
    }
)
