"""MLX's neural-network ops."""

from __future__ import annotations

from typing import Any

import mlx.core as mx
import mlx.nn

from ...._core.errors import Unsupported
from ...._core.op import Tensor, kernel_table


def _conv2d(x: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    """MLX has the channels last."""
    out = mx.conv2d(x.transpose(0, 2, 3, 1), weight.transpose(0, 2, 3, 1), *options)
    return (out if bias is None else out + bias).transpose(0, 3, 1, 2)


def _rope(x: Tensor, base: float, offset: Any, interleaved: bool) -> Tensor:
    """MLX needs a batch axis."""
    batched = x if x.ndim > 2 else x[None]
    out = mx.fast.rope(batched, x.shape[-1], traditional=interleaved, base=base, scale=1.0, offset=offset)
    return out.reshape(x.shape)


def _attention(q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: float | None) -> Tensor:
    """MLX takes no other mask beside a causal one."""
    if causal and mask is not None:
        seen = mx.tril(mx.ones((q.shape[2], k.shape[2]), mx.bool_), k.shape[2] - q.shape[2])
        mask = mx.where(seen, mask, False if mask.dtype == mx.bool_ else -mx.inf)
    elif causal:
        mask = "causal"
    scale = q.shape[-1] ** -0.5 if scale is None else scale
    return mx.fast.scaled_dot_product_attention(q, k, v, scale=scale, mask=mask)


def _cross_entropy(logits: Tensor, targets: Tensor, ignore_index: int, reduction: str) -> Tensor:
    if mx.any(targets == ignore_index):
        raise Unsupported("MLX has no ignore_index")
    return mlx.nn.losses.cross_entropy(logits, targets, reduction=reduction)


NN = kernel_table(
    {
        "relu": lambda x: mx.maximum(x, 0),
        "sigmoid": mx.sigmoid,
        "silu": mlx.nn.silu,
        "gelu": lambda x, approximate: mlx.nn.gelu_approx(x) if approximate else mlx.nn.gelu(x),
        "softmax": mx.softmax,
        "log_softmax": mlx.nn.log_softmax,
        "linear": lambda x, weight, bias: (
            mx.matmul(x, weight.T) if bias is None else mx.addmm(bias, x, weight.T)
        ),
        "conv2d": _conv2d,
        "rms_norm": mx.fast.rms_norm,
        "layer_norm": mx.fast.layer_norm,
        "embedding": lambda weight, ids: weight[mx.stop_gradient(ids)],
        "rope": _rope,
        "attention": _attention,
        "cross_entropy": _cross_entropy,
    }
)
