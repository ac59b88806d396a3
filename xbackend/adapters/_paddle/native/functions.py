"""Paddle's special functions, activations and further statistics."""

from __future__ import annotations

from typing import Any

import paddle
from paddle.nn import functional

from ...._core.errors import Unsupported
from ...._core.op import Tensor, kernel_table


def _quantile(x: Tensor, q: Any, axis: int | None, keepdims: bool, interpolation: str) -> Tensor:
    """Paddle leaves out the shares' axis where there is one share."""
    if not isinstance(q, (tuple, list)):
        return paddle.quantile(x, q, axis, keepdims, interpolation)
    out = paddle.quantile(x, list(q), axis, keepdims, interpolation)
    return out if len(q) > 1 else out.unsqueeze(0)


def _nan_to_num(x: Tensor, nan: float, posinf: float | None, neginf: float | None) -> Tensor:
    """Paddle's refusal is an assertion with no message."""
    if x.dtype not in (paddle.float32, paddle.float64):
        raise Unsupported("Paddle's nan_to_num is for float32 and float64")
    return paddle.nan_to_num(x, nan, posinf, neginf)


FUNCTIONS = kernel_table(
    {
        "erf": paddle.erf,
        "erfinv": paddle.erfinv,
        "lgamma": paddle.lgamma,
        "rsqrt": paddle.rsqrt,
        "softplus": lambda x, beta, threshold: functional.softplus(x, beta, threshold),
        "log_sigmoid": functional.log_sigmoid,
        "elu": lambda x, alpha: functional.elu(x, alpha),
        "leaky_relu": lambda x, negative_slope: functional.leaky_relu(x, negative_slope),
        "binary_cross_entropy_with_logits": lambda logits, targets, weight, reduction, pos_weight: (
            functional.binary_cross_entropy_with_logits(
                logits, targets, weight=weight, reduction=reduction, pos_weight=pos_weight
            )
        ),
        "nan_to_num": _nan_to_num,
        "isclose": lambda x1, x2, rtol, atol, equal_nan: paddle.isclose(
            *paddle.broadcast_tensors([x1, x2]), float(rtol), float(atol), equal_nan
        ),
        "logcumsumexp": lambda x, axis: paddle.logcumsumexp(x, axis),
        "quantile": _quantile,
    }
)
