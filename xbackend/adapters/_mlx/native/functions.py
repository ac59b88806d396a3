"""MLX's special functions, activations and further statistics."""

from __future__ import annotations

from typing import Any

import mlx.core as mx
import mlx.nn

from ...._core.errors import Unsupported
from ...._core.op import Tensor, kernel_table


def _softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    """MLX has neither option."""
    z = x * beta
    return mx.where(z > threshold, x, mlx.nn.softplus(z) / beta)


def _binary_loss(logits: Tensor, targets: Tensor, weight: Any, reduction: str, pos_weight: Any) -> Tensor:
    if pos_weight is not None:
        raise Unsupported("MLX has no pos_weight")
    weights = None if weight is None else mx.broadcast_to(weight, logits.shape)
    return mlx.nn.losses.binary_cross_entropy(logits, targets, weights, reduction=reduction)


FUNCTIONS = kernel_table(
    {
        "erf": mx.erf,
        "erfinv": mx.erfinv,
        "rsqrt": mx.rsqrt,
        "softplus": _softplus,
        "log_sigmoid": mlx.nn.log_sigmoid,
        "elu": mlx.nn.elu,
        "leaky_relu": mlx.nn.leaky_relu,
        "binary_cross_entropy_with_logits": _binary_loss,
        "nan_to_num": mx.nan_to_num,
        "isclose": lambda x1, x2, rtol, atol, equal_nan: mx.isclose(x1, x2, rtol, atol, equal_nan=equal_nan),
        "logcumsumexp": mx.logcumsumexp,
    }
)
