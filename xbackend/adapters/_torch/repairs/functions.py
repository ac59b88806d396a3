"""torch's faults in special functions, activations and further statistics."""

from __future__ import annotations

from typing import Any

from ...._core.dtypes import HALVES, WIDE
from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import composed, is_tracked, upcast
from ..._shared.nesting import differentiated_again


def _learns_a_weight(
    site: Site, logits: Tensor, targets: Tensor, weight: Any, _: str, pos_weight: Any
) -> bool:
    return any(x is not None and site.b._is_tracked(x) for x in (weight, pos_weight))


def _may_broadcast_nans(
    site: Site, x1: Tensor, x2: Tensor, rtol: float, atol: float, equal_nan: bool
) -> bool:
    return equal_nan and x1.shape != x2.shape


def _with_a_slope_by_tails(site: Site, x: Tensor) -> Tensor:
    """The slope of a sigmoid cancels where that is near 1."""
    b = site.b

    def gradient(primals: tuple[Tensor], _: Tensor, cotangent: Tensor) -> Tensor:
        is_right = primals[0] > 0
        small = b.sigmoid(b.where(is_right, -primals[0], primals[0]))
        return cotangent * b.where(is_right, small, 1 - small)

    return b._custom_vjp(site.inner, gradient)(x)


FUNCTIONS = [
    Repair(
        "isclose",
        composed,
        before="2.13",
        when=_may_broadcast_nans,
        fault="with equal_nan, it raises where the first operand is broadcast",
        case="isclose/correctness/float32/equal-nan-broadcast",
    ),
    Repair(
        "erf",
        upcast,
        HALVES,
        ("cpu",),
        fault="the 16-bit kernel's error is absolute, so small results are lost",
        case="erf/correctness/bfloat16/tiny",
        varies_by_machine=True,
    ),
    Repair(
        "log_sigmoid",
        _with_a_slope_by_tails,
        WIDE,
        when=differentiated_again,
        fault="the second derivative cancels in the tails",
        case="log_sigmoid/gradient/float32/tail-vjp-of-vjp",
    ),
    Layer("log_sigmoid", upcast, HALVES, when=differentiated_again),
    Repair(
        "binary_cross_entropy_with_logits",
        composed,
        when=_learns_a_weight,
        fault="the weights have no gradient",
        case="binary_cross_entropy_with_logits/gradient/float32/learnt-weights",
    ),
    Repair(
        "logcumsumexp",
        composed,
        when=is_tracked,
        fault="the gradient is found from rounded logarithms, and is lost for large inputs",
        case="logcumsumexp/gradient/float32/large",
    ),
]
