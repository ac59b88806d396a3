"""Paddle's missing second derivatives."""

from __future__ import annotations

from typing import Any

from ...._core.dtypes import HALVES, INEXACTS
from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor, ops_where
from ...._core.replacements import (
    composed,
    upcast,
)
from ...._transforms.gradient_rule import gradient_rule
from ..._shared.nesting import differentiated_again
from ..autodiff import SCRATCH


def _twice_differentiable(site: Site, *args: Any) -> Any:
    return (gradient_rule if site.op.gradient else composed)(site, *args)


SECOND_DERIVATIVES = Repair(
    ops_where(lambda op: op.gradient or (op.differentiable and op.operands and op.body_dtypes)),
    _twice_differentiable,
    dtypes=INEXACTS,
    when=differentiated_again,
    fault="most gradient kernels have no gradient themselves, and some crash when they are asked for one",
    case="softmax/gradient/float32/jvp",
)


def _through_one_copy(site: Site, x: Tensor, dtype: str, copy: bool) -> Tensor:
    """Every use of a 16-bit tensor reads one float32 copy, so that its gradients are added in float32."""
    if not site.b._is_tracked(x):
        return site.inner(x, dtype, copy)
    if id(x) not in SCRATCH.widened:
        SCRATCH.widened[id(x)] = x, site.inner(x, "float32", copy)
    return site.b._cast(SCRATCH.widened[id(x)][1], dtype)


HIGHER_DERIVATIVES = [
    SECOND_DERIVATIVES,
    Repair(
        "astype",
        _through_one_copy,
        HALVES,
        when=differentiated_again,
        fault="16-bit gradients that have a graph can't be added",
        case="jvp/correctness/bfloat16/two-results",
    ),
    Layer("reshape", upcast, HALVES, when=differentiated_again),
]
