"""torch's neural-network ops."""

from __future__ import annotations

import torch
from torch.nn import functional

from ...._core.op import Tensor, kernel_table


def _attention(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float | None
) -> Tensor:
    """torch aligns a causal mask top left, and takes no other mask beside it."""
    queries, keys = q.shape[2], k.shape[2]
    if causal and (mask is not None or queries != keys):
        seen = torch.ones(queries, keys, dtype=torch.bool, device=q.device).tril(keys - queries)
        hidden = False if mask is None or mask.dtype is torch.bool else -torch.inf
        mask, causal = seen if mask is None else torch.where(seen, mask, hidden), False
    grouped = q.shape[1] != k.shape[1]
    return functional.scaled_dot_product_attention(
        q, k, v, mask, is_causal=causal, scale=scale, enable_gqa=grouped
    )


def _cross_entropy(
    logits: Tensor, targets: Tensor, ignore_index: int, reduction: str, smoothing: float = 0.0
) -> Tensor:
    """torch has the classes on axis 1."""
    rows, ids = logits.reshape(-1, logits.shape[-1]), targets.reshape(-1).long()
    loss = functional.cross_entropy(
        rows, ids, ignore_index=ignore_index, reduction=reduction, label_smoothing=smoothing
    )
    return loss.reshape(targets.shape) if reduction == "none" else loss


NN = kernel_table(
    {
        "relu": torch.relu,
        "sigmoid": torch.sigmoid,
        "silu": functional.silu,
        "gelu": lambda x, approximate: functional.gelu(x, approximate="tanh" if approximate else "none"),
        "softmax": torch.softmax,
        "log_softmax": torch.log_softmax,
        "linear": functional.linear,
        "rms_norm": lambda x, weight, eps: functional.rms_norm(x, x.shape[-1:], weight, eps),
        "layer_norm": lambda x, weight, bias, eps: functional.layer_norm(x, x.shape[-1:], weight, bias, eps),
        "embedding": lambda weight, ids: functional.embedding(ids, weight),
        "attention": _attention,
        "cross_entropy": _cross_entropy,
        "_cross_entropy_with_options": _cross_entropy,
    }
)
