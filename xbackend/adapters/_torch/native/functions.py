"""torch's special functions, activations and further statistics."""

from __future__ import annotations

from typing import Any

import torch
from torch.nn import functional

from ...._core.op import Tensor, kernel_table


def _quantile(x: Tensor, q: Any, axis: int | None, keepdims: bool, interpolation: str) -> Tensor:
    shares = x.new_tensor(q) if isinstance(q, (tuple, list)) else q
    return torch.quantile(x, shares, axis, keepdims, interpolation=interpolation)


FUNCTIONS = kernel_table(
    {
        "erf": torch.erf,
        "erfinv": torch.erfinv,
        "lgamma": torch.lgamma,
        "rsqrt": torch.rsqrt,
        "softplus": functional.softplus,
        "log_sigmoid": functional.logsigmoid,
        "elu": lambda x, alpha: functional.elu(x, alpha),
        "leaky_relu": lambda x, negative_slope: functional.leaky_relu(x, negative_slope),
        "binary_cross_entropy_with_logits": lambda logits, targets, weight, reduction, pos_weight: (
            functional.binary_cross_entropy_with_logits(
                logits, targets, weight, reduction=reduction, pos_weight=pos_weight
            )
        ),
        "nan_to_num": torch.nan_to_num,
        "isclose": torch.isclose,
        "logcumsumexp": torch.logcumsumexp,
        "quantile": _quantile,
    }
)
