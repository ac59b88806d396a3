"""Paddle's faults and gaps in convolutions, pooling, resizing and norms by channel."""

from __future__ import annotations

import math
from typing import Any

from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import argument, composed
from ...._ops.convolution import TRANSPOSED_CONVOLUTIONS
from ..._shared.long_sums import BLOCK, LONG
from ..._shared.resizing import RESIZING
from .speed import may_not_be_finite

_MAX_POOLS, _AVG_POOLS = ("max_pool1d", "max_pool2d"), ("avg_pool1d", "avg_pool2d")


def _pads_a_whole_stride(
    site: Site, x: Tensor, weight: Tensor, bias: Any, stride: Any, _: Any, extra: Any, *rest: Any
) -> bool:
    return any(more >= step for more, step in zip(extra, stride, strict=True))


def _is_beyond_the_kernel(
    site: Site, x: Tensor, mean: Tensor, var: Tensor, weight: Any, bias: Any, training: bool, *_: Any
) -> bool:
    """Its eps is a float32 too, and it sums each image, and then the images, in one run."""
    wanted = [t is not None and site.b._is_tracked(t) for t in (x, weight, bias)]
    if site.dtype == "float64" or any(wanted) != all(wanted):
        return True
    is_short = site.b.device == "cpu" and x.shape[0] <= BLOCK and math.prod(x.shape[2:]) <= LONG
    return (training or all(wanted)) and not is_short


def _picks_along_a_line(site: Site, x: Tensor, size: Any, factors: Any, mode: str, *_: Any) -> bool:
    return x.ndim == 3 and mode == "nearest"


SPATIAL = [
    Repair(
        TRANSPOSED_CONVOLUTIONS,
        composed,
        when=_pads_a_whole_stride,
        fault="output_padding must be less than stride",
        case="conv_transpose1d/correctness/float32/output-padding-by-dilation",
    ),
    Repair(
        _MAX_POOLS,
        composed,
        when=may_not_be_finite,
        fault="NaN is passed over",
        case="max_pool2d/correctness/float32/nan",
    ),
    Repair(
        _MAX_POOLS,
        composed,
        when=argument("dilation", "is over 1", lambda gaps: max(gaps) > 1),
        fault="no dilation",
        case="max_pool2d/correctness/float32/dilation",
    ),
    Repair(
        _MAX_POOLS + _AVG_POOLS,
        composed,
        when=argument("ceil_mode", "is set", bool),
        fault="a last window may lie wholly outside the input",
        case="max_pool2d/correctness/float32/ceil-mode-past-the-end",
    ),
    Repair(
        "avg_pool2d",
        composed,
        when=argument("divisor_override", "is set", bool),
        fault="the mean is multiplied by the kernel's size, whatever it was divided by",
        case="avg_pool2d/correctness/float32/all-options",
    ),
    Repair(
        (*_AVG_POOLS, "adaptive_avg_pool2d"),
        composed,
        ("float64",),
        fault="the gradient's divisor is a float32",
        case="avg_pool2d/gradient/float64/plain",
    ),
    *RESIZING,
    Repair(
        "interpolate",
        composed,
        when=_picks_along_a_line,
        fault="no 'nearest' for one axis",
        case="interpolate/correctness/float32/nearest-line",
    ),
    Repair(
        "interpolate",
        composed,
        when=argument("size", "has a length of 1", lambda size: size and 1 in size),
        fault="one pixel is the first, and not the middle",
        case="interpolate/correctness/float32/bilinear-to-one-pixel",
    ),
    Layer(
        "interpolate",
        composed,
        when=argument("mode", "is 'nearest-exact'", lambda mode: mode == "nearest-exact"),
    ),
    Repair(
        "batch_norm",
        composed,
        when=_is_beyond_the_kernel,
        fault="gradients are 0, or a segmentation fault, unless all three are wanted",
        case="batch_norm/gradient/float32/volumes",
    ),
    Repair(
        "group_norm",
        composed,
        fault="the variance is taken in one pass, and the gradient is wrong without a weight",
        case="group_norm/correctness/float32/large-mean",
    ),
]
