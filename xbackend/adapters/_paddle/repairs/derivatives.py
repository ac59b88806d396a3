"""Paddle's missing second derivatives."""

from __future__ import annotations

from typing import Any

from ...._core.dtypes import HALVES, INEXACTS
from ...._core.layer import Layer, Repair, Site, composed, upcast
from ...._core.op import DECLARED, Tensor
from ...._rules import RULES, gradient_rule
from ..._shared.nesting import differentiated_again
from ..autodiff import SCRATCH

# Their results have no gradient.
_CONSTANT_FAMILIES = ("logic", "random")
_CONSTANT = ("stop_gradient", "argmax", "argmin", "nonzero", "searchsorted", "count_nonzero", "_lu")


def _twice_differentiable(site: Site, *args: Any) -> Any:
    return (gradient_rule if site.op.name in RULES else composed)(site, *args)


SECOND_DERIVATIVES = Repair(
    " ".join(
        name
        for name, op in DECLARED.items()
        if name in RULES
        or (op.operands and op.composable and op.family not in _CONSTANT_FAMILIES and name not in _CONSTANT)
    ),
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
        devices=("cpu",),
        when=differentiated_again,
        fault="16-bit gradients that have a graph can't be added",
        case="jvp/correctness/bfloat16/two-results",
    ),
    Layer("reshape", upcast, HALVES, devices=("cpu",), when=differentiated_again),
]
