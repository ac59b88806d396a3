"""Paddle's faults in neural-network ops."""

from __future__ import annotations

from typing import Any

import numpy as np
import paddle
from paddle import _C_ops

from ...._core.dtypes import WIDE
from ...._core.layer import Layer, Repair, Site, takes_route
from ...._core.op import Tensor
from ...._core.replacements import (
    argument,
    composed,
)
from ...._ops.nn import reduced_losses
from ...._transforms.gradient_rule import gradient_rule
from .speed import may_not_be_finite


def _may_be_clipped(site: Site, x: Tensor, *_: Any) -> bool:
    if site.b.device != "cpu" or 0 in x.shape:
        return True
    values = site.b.to_host(x)
    return not float(values.max()) - float(values.min()) < 56  # 64, less the logarithm of a long row's length


def _row_by_row(site: Site, logits: Tensor, targets: Tensor, ignore_index: int, reduction: str) -> Tensor:
    b = site.b
    kept = b.not_equal(targets, ignore_index)
    return reduced_losses(b, site.inner(logits, b.where(kept, targets, 0), -1, "none"), kept, reduction)


@takes_route("composed")
def _attention(site: Site, q: Tensor, k: Tensor, v: Tensor, mask: Any, causal: bool, scale: float) -> Tensor:
    """Where nothing is clipped but the masked keys, Paddle's softmax serves, with those set to 0 after it."""
    (batch, heads, queries, width), (_, groups, keys, _) = q.shape, k.shape
    if mask is None and queries <= keys and site.dtype == "float32":
        # The query heads that share a key head become more rows of one product.
        rows = _C_ops.reshape(_C_ops.scale(q, scale, -0.0, True), [batch, groups, -1, width])
        scores = _C_ops.matmul(rows, k, False, True)
        if not _may_be_clipped(site, scores):
            if causal:
                seen = paddle.tril(site.b.ones((queries, keys)), keys - queries)
                hidden, seen = (paddle.tile(x, [heads // groups, 1]) for x in (paddle.log(seen), seen))
                hidden, seen = (paddle.expand(x, scores.shape) for x in (hidden, seen))
            weights = _C_ops.softmax(scores + hidden, -1) * seen if causal else _C_ops.softmax(scores, -1)
            return _C_ops.reshape(_C_ops.matmul(weights, v, False, False), [batch, heads, queries, -1])
    return composed(site, q, k, v, mask, causal, scale)


def _beyond_the_kernel(site: Site, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float) -> bool:
    return site.dtype == "float64" or eps > 1e-3 or 0 in x.shape or x.ndim == 1


def _with_all_gradients(
    site: Site, x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    """Adding a zero that hangs on x makes Paddle compute the gradients of weight and bias whenever x's is."""
    b = site.b
    (zero,) = b.with_gradient(lambda x: (b.zeros(x.shape[-1]),), lambda *_: [None], [x])
    return site.inner(x, *[None if part is None else part + zero for part in (weight, bias)], eps)


def _as_one_row(site: Site, x: Tensor, *rest: Any) -> Tensor:
    return site.b.squeeze(site.inner(site.b.expand_dims(x, 0), *rest), 0)


def _input_is_tracked(site: Site, x: Tensor, *_: Any) -> bool:
    return site.b._is_tracked(x)


def _may_overflow(site: Site, x: Tensor, approximate: bool) -> bool:
    return site.b.device != "cpu" or not (0 in x.shape or site.b.to_host(x).max() < site.b.finfo(x).max / 2)


def _may_be_large(site: Site, x: Tensor) -> bool:
    is_readable = site.b.device == "cpu" and 0 not in x.shape and site.b._is_tracked(x)
    return not (is_readable and np.abs(site.b.to_host(x)).max() < 40)


def _is_beyond_relu(site: Site, x: Tensor) -> bool:
    """Its gradient is a product too, which makes NaN of an infinite cotangent."""
    return site.dtype not in WIDE or site.b._is_tracked(x) or may_not_be_finite(site, x)


NN = [
    # Autograd would keep every block of the dense matrix.
    Layer("quantized_linear", gradient_rule),
    Repair(
        "_cross_entropy_with_options",
        composed,
        fault="with label_smoothing, ignore_index is ignored and the shares are float32",
        case="cross_entropy/correctness/float32/smoothed-all-options",
    ),
    Repair(
        "gelu",
        composed,
        when=_may_overflow,
        fault="infinite for the largest inputs",
        case="gelu/correctness/float64/huge",
    ),
    Layer("gelu", gradient_rule, when=_may_overflow),
    Repair(
        "relu",
        composed,
        when=_is_beyond_relu,
        fault="NaN gives 0, and there is no integer kernel",
        case="relu/correctness/float32/nan",
    ),
    # The body's two selections would be slow ones, since their operands need a gradient.
    Layer("relu", gradient_rule, ("float32",), ("cpu",), since="3.3"),
    Repair(
        "silu",
        gradient_rule,
        when=_may_be_large,
        fault="the gradient is NaN for large negative inputs",
        case="silu/gradient/float32/large",
    ),
    Repair(
        "cross_entropy",
        _row_by_row,
        fault="rows with a negative ignore_index are counted in the mean",
        case="cross_entropy/correctness/float32/mean-over-kept-rows",
    ),
    Repair(
        ("softmax", "log_softmax", "cross_entropy"),
        composed,
        when=_may_be_clipped,
        fault="a gap below the largest value is clipped at 64",
        case="log_softmax/correctness/float32/gap-of-200",
    ),
    Repair(
        "attention",
        _attention,
        fault="a fully masked row gives NaN, and masked keys leak through softmax's clipping",
        case="attention/correctness/float32/fully-masked-row",
    ),
    Repair(
        "layer_norm",
        _with_all_gradients,
        ("float32",),
        when=_input_is_tracked,
        fault="the gradient of x is wrong where that of the weight isn't wanted",
        case="layer_norm/gradient/float32/only-input-0",
    ),
    Repair(
        "layer_norm",
        _as_one_row,
        when=argument("x", "is a vector", lambda x: x.ndim == 1),
        fault="a vector is refused",
        case="layer_norm/correctness/float32/one-sample",
    ),
    Repair(
        "layer_norm",
        composed,
        when=_beyond_the_kernel,
        fault="eps is a float32 of at most 0.001",
        case="layer_norm/correctness/float32/eps",
    ),
]
