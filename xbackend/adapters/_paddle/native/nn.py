"""Paddle's neural-network ops."""

from __future__ import annotations

import paddle
from paddle.nn import functional

from ...._core.op import Tensor, kernel_table


def _attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float | None
) -> Tensor:
    """Paddle has the layout (B, T, H, D), aligns a causal mask top left and takes no other beside it."""
    queries, keys = q.shape[2], k.shape[2]
    if causal and (mask is not None or queries != keys):
        seen = paddle.tril(paddle.ones([queries, keys], "bool"), keys - queries)
        if mask is None or mask.dtype == paddle.bool:
            mask = seen if mask is None else paddle.logical_and(seen, mask)
        else:
            mask = mask + paddle.log(seen.astype(mask.dtype))
        causal = False
    q = q if scale is None else q * (scale * q.shape[-1] ** 0.5)
    k, v = (paddle.repeat_interleave(x, q.shape[1] // x.shape[1], 1) for x in (k, v))
    q, k, v = (x.transpose([0, 2, 1, 3]) for x in (q, k, v))
    return functional.scaled_dot_product_attention(q, k, v, mask, is_causal=causal).transpose([0, 2, 1, 3])


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Paddle's own linear has the weight as (in, out), and would copy a transposed one."""
    out = paddle.matmul(x, weight, transpose_y=True)
    return out if bias is None else out + bias


def _cross_entropy(
    logits: Tensor, targets: Tensor, ignore_index: int, reduction: str, smoothing: float = 0.0
) -> Tensor:
    loss = functional.cross_entropy(
        logits, targets, ignore_index=ignore_index, reduction=reduction, label_smoothing=smoothing
    )
    return loss.reshape(targets.shape) if reduction == "none" else loss


NN = kernel_table(
    {
        "relu": functional.relu,
        "sigmoid": functional.sigmoid,
        "silu": functional.silu,
        "gelu": functional.gelu,
        "softmax": functional.softmax,
        "log_softmax": functional.log_softmax,
        "linear": _linear,
        "layer_norm": lambda x, weight, bias, eps: functional.layer_norm(
            x, x.shape[-1:], weight=weight, bias=bias, epsilon=eps
        ),
        "embedding": lambda weight, ids: functional.embedding(ids, weight),
        "attention": _attention,
        "cross_entropy": _cross_entropy,
        "_cross_entropy_with_options": _cross_entropy,
    }
)
