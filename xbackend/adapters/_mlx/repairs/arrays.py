"""MLX's faults in indexing, reductions and products."""

from __future__ import annotations

from typing import Any

from ...._core.dtypes import HALVES, INEXACTS, INTEGERS, WIDE
from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import (
    argument,
    composed,
    has_empty_operand,
    upcast,
)
from ...._transforms.gradient_rule import gradient_rule
from ..tracing import in_a_transform


def _no_positions(site: Site, x: Tensor, axis: int, keepdims: bool) -> Tensor:
    return site.b.count_nonzero(x, axis=axis, keepdims=keepdims)


def _may_meet_a_product_fault(site: Site, *_: Any) -> bool:
    return site.b.device != "cpu" or site.dtype not in WIDE or in_a_transform()


ARRAYS = [
    Repair(
        "repeat",
        composed,
        when=argument("repeats", "is a tensor", lambda repeats: not isinstance(repeats, int)),
        fault="no count per element",
        case="repeat/correctness/float32/counts",
    ),
    # The gradient of a gather scatters, and MLX refuses to scatter into nothing.
    Layer(("take", "take_along_axis", "embedding"), gradient_rule, INEXACTS, when=has_empty_operand),
    Repair(
        ("argmax", "argmin"),
        _no_positions,
        when=has_empty_operand,
        fault="an empty batch is refused",
        case="argmax/correctness/float32/b=0",
    ),
    Repair(
        "logsumexp",
        composed,
        when=has_empty_operand,
        fault="an empty tensor is refused",
        case="logsumexp/correctness/float32/b=0",
    ),
    Repair(
        "index_add",
        lambda site, x, *_: x,
        when=has_empty_operand,
        fault="an empty tensor is refused",
        case="index_add/correctness/float32/last-axis-b=0",
    ),
    Repair(
        ("var", "std"),
        composed,
        fault="std's gradient is NaN for equal values, 16-bit squares overflow, and corrections are whole",
        case="std/gradient/float32/kink",
    ),
    Repair(
        ("prod", "cumulative_prod"),
        composed,
        INEXACTS,
        when=_may_meet_a_product_fault,
        fault="gradients are wrong at zeros, for complex factors and in 16 bits",
        case="cumulative_prod/gradient/complex64/last-axis",
    ),
    Repair(
        ("mean", "logsumexp", "cumulative_sum", "index_add"),
        upcast,
        HALVES,
        fault="the sum is kept in 16 bits",
        case="cumulative_sum/correctness/bfloat16/long-n",
    ),
    # As below, but the rule would spell out each element's position.
    Layer("take_along_axis", upcast, HALVES, when=in_a_transform),
    Repair(
        ("take", "embedding"),
        gradient_rule,
        HALVES,
        fault="the gradient is summed in 16 bits",
        case="embedding/gradient/bfloat16/one-id-2048-times",
    ),
    Repair(
        "einsum",
        composed,
        when=has_empty_operand,
        fault="an axis of length 1 isn't broadcast to one of length 0",
        case="einsum/correctness/float32/empty-under-an-ellipsis",
    ),
    Repair(
        ("matmul", "bmm", "tensordot", "einsum", "linear"),
        composed,
        INTEGERS,
        fault="no integer kernel",
        case="matmul/correctness/int32/batched",
    ),
    Repair(
        "vecdot",
        composed,
        fault="operands of different ranks are refused",
        case="vecdot/correctness/float32/broadcast-batch",
    ),
]
