"""MLX's faults and gaps in convolutions, pooling, resizing and norms by channel."""

from __future__ import annotations

from typing import Any

from ...._core.dtypes import HALVES
from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import argument, composed, has_empty_operand, upcast
from ...._ops.convolution import CONVOLUTIONS
from ..tracing import in_a_transform

_MAX_POOLS, _AVG_POOLS = ("max_pool1d", "max_pool2d"), ("avg_pool1d", "avg_pool2d")


def _has_max_options(site: Site, x: Tensor, *options: Any) -> bool:
    *_, dilation, ceil_mode = options
    return bool(ceil_mode or max(dilation) > 1)


def _has_avg_options(site: Site, x: Tensor, size: Any, stride: Any, padding: Any, *options: Any) -> bool:
    ceil_mode, with_margins, *divisor = options
    return bool(ceil_mode or not with_margins or any(divisor))


SPATIAL = [
    Repair(
        CONVOLUTIONS,
        composed,
        ("float64",),
        fault="float64 is computed in float32",
        case="conv1d/correctness/float64/plain",
    ),
    Repair(
        "conv3d",
        composed,
        when=argument("groups", "is over 1", lambda groups: groups > 1),
        fault="no groups",
        case="conv3d/correctness/float32/depthwise",
    ),
    Repair(
        _MAX_POOLS,
        composed,
        when=_has_max_options,
        fault="no ceil_mode or dilation",
        case="max_pool2d/correctness/float32/ceil-mode",
    ),
    Repair(
        _AVG_POOLS,
        composed,
        when=_has_avg_options,
        fault="no ceil_mode, and one divisor",
        case="avg_pool2d/correctness/float32/ceil-mode",
    ),
    Repair(
        _MAX_POOLS + _AVG_POOLS + CONVOLUTIONS,
        composed,
        when=has_empty_operand,
        fault="the gradient of an empty batch raises",
        case="max_pool2d/gradient/float32/b=0",
    ),
    Repair(
        _MAX_POOLS,
        composed,
        when=in_a_transform,
        fault="an infinite cotangent gives NaN to the other elements",
        case="max_pool2d/gradient/float32/infinite-cotangent",
    ),
    Repair(
        _AVG_POOLS,
        upcast,
        HALVES,
        when=in_a_transform,
        fault="a pixel's gradient is summed in 16 bits",
        case="avg_pool1d/gradient/bfloat16/windows-overlap-many-times",
    ),
    # MLX's layers for these are made of its other ops too, so the bodies cost no more.
    Layer("interpolate", composed),
    Repair(
        ("batch_norm", "group_norm"),
        composed,
        fault="statistics are summed in one run, 16-bit ones overflow, and float64 is computed in float32",
        case="batch_norm/correctness/float32/like-terms-n",
    ),
]
