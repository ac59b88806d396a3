"""torch's faults in convolutions, resizing and norms by channel."""

from __future__ import annotations

from typing import Any

import torch

from ...._core.dtypes import HALVES
from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import argument, composed, has_empty_operand, is_tracked, upcast
from ...._ops.convolution import CONVOLUTIONS
from ..._shared.nesting import differentiated_again
from ..._shared.resizing import RESIZING
from .amx import in_float32_if_nan


def _has_only_a_bias(site: Site, x: Tensor, groups: int, weight: Any, bias: Any, eps: float) -> bool:
    return weight is None and bias is not None


def _smooths_to_one_column(site: Site, x: Tensor, size: Any, *options: Any) -> bool:
    return bool(options[-1] and size and size[-1] == 1)


def _may_step_over_x(
    site: Site, x: Tensor, size: Any, stride: Any, padding: Any, dilation: Any, _: bool
) -> bool:
    return any(gap > length for gap, length in zip(dilation, x.shape[2:], strict=True))


def on_a_copy_by_rows(site: Site, x: Tensor, *options: Any) -> Any:
    """Unlike `contiguous`, it also gives an axis of length 1 its usual stride."""
    return site.inner(x.clone(memory_format=torch.contiguous_format), *options)


SPATIAL = [
    *RESIZING,
    Repair(
        CONVOLUTIONS,
        in_float32_if_nan,
        HALVES,
        ("cpu",),
        fault="an inf is multiplied by the zeros that fill a vector, which makes NaN even in other groups",
        case="conv_transpose2d/correctness/bfloat16/inf-in-one-group",
        varies_by_machine=True,
    ),
    Repair(
        "stft",
        on_a_copy_by_rows,
        when=argument("x", "is broadcast", lambda x: 0 in x.stride()),
        fault="the gradient is shared out evenly among elements that share memory",
        case="stft/gradient/float32/broadcast-uncentred",
    ),
    Repair(
        ("max_pool1d", "max_pool2d"),
        composed,
        when=_may_step_over_x,
        fault="the gradient of a window that holds only padding is written beyond its channel",
        case="max_pool1d/gradient/float32/only-padding",
    ),
    Repair(
        "interpolate",
        composed,
        when=_smooths_to_one_column,
        fault="with antialias, every row of a result of one column is the first",
        case="interpolate/correctness/float32/antialias-to-one-column",
        before={"cpu": "2.16"},
    ),
    Repair(
        "group_norm",
        composed,
        when=argument("x", "has few values", lambda x: x.numel() <= x.shape[1]),
        fault="one sample with one value in each group is refused",
        case="group_norm/correctness/float32/one-value",
    ),
    Repair(
        "interpolate",
        upcast,
        HALVES,
        when=argument("antialias", "is set", bool),
        fault="no 16-bit kernel",
        case="interpolate/correctness/bfloat16/bilinear-antialias",
    ),
    Repair(
        "group_norm",
        composed,
        when=_has_only_a_bias,
        fault="the gradient raises for a bias without a weight",
        case="group_norm/gradient/float32/bias",
        before={"cpu": "2.16"},
    ),
    Repair(
        "batch_norm",
        composed,
        when=differentiated_again,
        fault="higher derivatives in training are wrong",
        case="batch_norm/gradient/float32/jvp-of-jvp",
    ),
    # MPS's gradients of these are closed source, so nothing shows how it sums them.
    Repair(
        (*CONVOLUTIONS, "batch_norm", "group_norm"),
        upcast,
        HALVES,
        ("cpu", "mps"),
        when=is_tracked,
        fault="the gradients of weight and bias are summed in 16 bits",
        case="conv1d/gradient/float16/long-b",
    ),
    Repair(
        "interpolate",
        upcast,
        HALVES,
        ("cuda", "mps"),
        when=is_tracked,
        fault="a pixel's gradient is summed in 16 bits",
        case="interpolate/gradient/float16/enlarged-many-times",
    ),
    Repair(
        ("adaptive_avg_pool2d", "avg_pool1d", "avg_pool2d", "max_pool1d", "max_pool2d"),
        upcast,
        HALVES,
        when=is_tracked,
        fault="a pixel's gradient is summed in 16 bits",
        case="adaptive_avg_pool2d/gradient/float16/enlarged-many-times",
    ),
    Repair(
        CONVOLUTIONS,
        composed,
        when=argument("x", "has no pixels", lambda x: 0 in x.shape[2:]),
        fault="an input that is all padding is refused",
        case="conv3d/correctness/float32/only-padding",
    ),
    Repair(
        "stft",
        composed,
        when=has_empty_operand,
        fault="an empty batch is refused",
        case="stft/correctness/float32/b=0",
        before={"cpu": "2.16"},
    ),
    # Older releases refuse an empty axis that has widths of 0.
    Layer("pad", composed, before="2.13", when=has_empty_operand),
]
