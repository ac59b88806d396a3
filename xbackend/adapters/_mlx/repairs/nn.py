"""MLX's faults in neural-network ops."""

from __future__ import annotations

from typing import Any

import mlx.core as mx

from ...._core.dtypes import HALVES
from ...._core.layer import Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import (
    argument,
    composed,
    has_empty_operand,
    upcast,
)
from ...._transforms.gradient_rule import gradient_rule
from ..._shared.remedies import may_mask_a_whole_row
from ..tracing import in_a_transform


def _relu_when_large(site: Site, x: Tensor, approximate: bool) -> Tensor:
    large = site.b.greater(site.b.abs(x), 40)
    return site.b.where(large, site.b.relu(x), site.inner(site.b.where(large, 0, x), approximate))


def _is_made_of_tanh_in_a_transform(site: Site, x: Tensor, approximate: bool) -> bool:
    return approximate and in_a_transform()


def _has_one_logit(site: Site, x: Tensor, axis: int) -> bool:
    return bool(x.shape[axis] == 1)


def _of_one_logit(site: Site, x: Tensor, axis: int) -> Tensor:
    """0, or NaN for what isn't finite."""
    return site.b.add(site.b.multiply(x, 0.0), 0.0)


def _nan_without_a_finite_score(site: Site, q: Tensor, k: Tensor, *rest: Any) -> Tensor:
    """Keeps the fused kernel. A row has none if its query, or each key that it sees, isn't finite."""
    finite_query, finite_key = (mx.isfinite(mx.stop_gradient(x)).all(-1, keepdims=True) for x in (q, k))
    sees_one = mx.cummax(finite_key, axis=2)[:, :, k.shape[2] - q.shape[2] :]
    has_one = mx.logical_and(finite_query, mx.repeat(sees_one, q.shape[1] // k.shape[1], axis=1))
    return mx.where(has_one, site.inner(q, k, *rest), mx.nan)


NN = [
    Repair(
        "_rope_with_options",
        composed,
        when=argument("positions", "are given", lambda positions: positions is not None),
        fault="no positions",
        case="rope/correctness/float32/positions",
    ),
    Repair(
        ("cross_entropy", "_cross_entropy_with_options"),
        composed,
        fault="no ignore_index",
        case="cross_entropy/correctness/float32/ignored",
    ),
    Repair(
        "linear",
        composed,
        when=has_empty_operand,
        fault="an empty tensor is refused",
        case="linear/correctness/float32/k=0",
    ),
    Repair(
        "attention",
        _nan_without_a_finite_score,
        when=argument("causal", "is set", bool),
        fault="a hidden score is the least finite number, which outweighs a visible −inf",
        case="attention/correctness/float32/causal-inf",
    ),
    Repair(
        "attention",
        composed,
        when=may_mask_a_whole_row,
        fault="a fully masked row gives the mean of v, or NaN",
        case="attention/correctness/float32/fully-masked-row",
    ),
    Repair(
        ("rms_norm", "layer_norm", "attention"),
        composed,
        ("float64",),
        fault="float64 is computed in float32",
        case="rms_norm/correctness/float64/weight",
    ),
    Repair(
        "gelu",
        _relu_when_large,
        fault="infinite for the largest inputs",
        case="gelu/correctness/float16/huge",
    ),
    Repair(
        "gelu",
        gradient_rule,
        when=_is_made_of_tanh_in_a_transform,
        fault="the second derivative is NaN where cosh overflows",
        case="gelu/gradient/float16/tanh-tail-vjp-of-vjp",
    ),
    Repair(
        "log_softmax",
        _of_one_logit,
        when=_has_one_logit,
        fault="along an axis of length 1, its compiled kernel crashes",
        case="log_softmax/correctness/float32/one-class",
    ),
    Repair(
        "silu",
        gradient_rule,
        when=in_a_transform,
        fault="the gradient multiplies the cotangent by x first, which overflows",
        case="silu/gradient/float32/near-overflow",
    ),
    Repair(
        ("softmax", "log_softmax", "sigmoid", "silu"),
        upcast,
        HALVES,
        fault="exponentials and their sum are kept in 16 bits",
        case="softmax/correctness/bfloat16/4096-zeros",
    ),
    Repair(
        "attention",
        upcast,
        HALVES,
        fault="the scores are rounded to 16 bits, and overflow in float16",
        case="attention/correctness/float16/scores-overflow",
    ),
]
