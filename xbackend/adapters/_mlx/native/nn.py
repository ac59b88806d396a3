"""MLX's neural-network ops."""

from __future__ import annotations

from typing import Any

import mlx.core as mx
import mlx.nn

from ...._core.errors import Unsupported
from ...._core.op import Tensor, kernel_table


def _rope(
    x: Tensor, base: Any, offset: Any, interleaved: bool, rates: Any = None, positions: Any = None
) -> Tensor:
    """MLX needs a batch axis, and takes positions per radian."""
    if positions is not None:
        raise Unsupported("MLX's rope takes no positions")
    batched, spans = x if x.ndim > 2 else x[None], None if rates is None else mx.reciprocal(mx.array(rates))
    out = mx.fast.rope(
        batched,
        x.shape[-1],
        traditional=interleaved,
        base=base if spans is None else None,
        scale=1.0,
        offset=offset,
        freqs=spans,
    )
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


def _cross_entropy(
    logits: Tensor, targets: Tensor, ignore_index: int, reduction: str, smoothing: float = 0.0
) -> Tensor:
    if mx.any(targets == ignore_index):
        raise Unsupported("MLX has no ignore_index")
    if smoothing == 1:
        raise Unsupported("MLX's label_smoothing is less than 1")
    return mlx.nn.losses.cross_entropy(logits, targets, label_smoothing=smoothing, reduction=reduction)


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
        "rms_norm": mx.fast.rms_norm,
        "layer_norm": mx.fast.layer_norm,
        "embedding": lambda weight, ids: weight[mx.stop_gradient(ids)],
        "rope": _rope,
        "_rope_with_options": _rope,
        "attention": _attention,
        "cross_entropy": _cross_entropy,
        "_cross_entropy_with_options": _cross_entropy,
    }
)
