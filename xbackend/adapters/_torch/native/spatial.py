"""torch's convolutions, pooling, resizing and norms by channel."""

from __future__ import annotations

from typing import Any

from torch.nn import functional

from ...._core.op import Tensor, kernel_table


def _batch_norm(
    x: Tensor, mean: Any, var: Any, weight: Any, bias: Any, training: bool, momentum: float, eps: float
) -> Any:
    """torch updates the statistics in place, and gives none if it has none."""
    if mean is None:
        mean, var, momentum = x.new_zeros(x.shape[1]), x.new_zeros(x.shape[1]), 1.0
    mean, var = mean.clone(), var.clone()
    return functional.batch_norm(x, mean, var, weight, bias, training, momentum, eps), mean, var


SPATIAL = kernel_table(
    {
        "conv1d": functional.conv1d,
        "conv2d": functional.conv2d,
        "conv3d": functional.conv3d,
        "conv_transpose1d": functional.conv_transpose1d,
        "conv_transpose2d": functional.conv_transpose2d,
        "max_pool1d": functional.max_pool1d,
        "max_pool2d": functional.max_pool2d,
        "avg_pool1d": lambda x, size, stride, *rest: functional.avg_pool1d(x, size, stride or size, *rest),
        "avg_pool2d": lambda x, size, stride, *rest: functional.avg_pool2d(x, size, stride or size, *rest),
        "adaptive_avg_pool2d": functional.adaptive_avg_pool2d,
        "interpolate": functional.interpolate,
        "batch_norm": _batch_norm,
        "group_norm": functional.group_norm,
    }
)
