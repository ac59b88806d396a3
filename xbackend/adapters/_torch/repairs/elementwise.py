"""torch's faults in elementwise ops."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

from ...._core.dtypes import COMPLEXES, FLOATS, HALVES, WIDE
from ...._core.layer import Layer, Repair, Site
from ...._core.replacements import (
    by_parts,
    composed,
    upcast,
)
from ...._transforms.gradient_rule import gradient_rule
from ..._shared.fault_probes import misses_at, overflows_early
from ..._shared.nesting import differentiated_again, is_mapping
from ..._shared.remedies import hyperbolic_in_halves, remainder_in_stages, signed_like_divisor


def _quotient_overflows(site: Site) -> bool:
    huge = 2.0 ** (1000 if site.dtype == "float64" else 120)
    return misses_at(site, huge, 1 / huge, site.b._scalar(3 / huge, site.dtype))


def _quotient_may_overflow(site: Site, x1: Any, x2: Any) -> bool:
    if site.b.device != "cpu" or not (x1.numel() and x2.numel()):
        return True
    return not site.b._peek(x1.detach().abs().amax() / x2.detach().abs().amin() < 2.0**100)


def _may_near_overflow(site: Site, x: Any) -> bool:
    if site.b.device != "cpu" or not x.numel():
        return True
    least, most = x.detach().aminmax()
    return not site.b._peek((least > -80) & (most < 80))


def _in_halves_with_the_rule(site: Site, x: Any) -> Any:
    """The halves are written for their values alone."""
    return gradient_rule(replace(site, inner=partial(hyperbolic_in_halves, site)), x)


def _has_unlike_bounds(site: Site, x: Any, low: Any, high: Any) -> bool:
    both = site.b.is_tensor(low) and site.b.is_tensor(high)
    return both and not x.shape == low.shape == high.shape and any(map(site.b._is_tracked, (x, low, high)))


ELEMENTWISE = [
    Repair(
        "clip",
        composed,
        when=is_mapping,
        fault="under vmap, the gradient raises if only a bound is mapped",
        case="vmap/correctness/float32/bounds",
        before={"cpu": "2.16"},
    ),
    Repair(
        "remainder",
        remainder_in_stages,
        WIDE,
        devices=("cpu",),
        when=_quotient_may_overflow,
        fault="NaN where the quotient overflows",
        case="remainder/correctness/float32/far-apart",
        gpu_probe=_quotient_overflows,
        varies_by_machine=True,
    ),
    Repair(
        "remainder",
        signed_like_divisor,
        WIDE,
        fault="a zero has the sign of the dividend",
        case="remainder/correctness/float32/signed-zeros",
    ),
    Repair(
        "pow", composed, COMPLEXES, fault="complex 0⁰ is NaN", case="pow/correctness/complex64/on-the-axes"
    ),
    Repair(
        ("add", "subtract", "negative"),
        by_parts,
        COMPLEXES,
        fault="an operand is multiplied by a complex 1, which spreads an inf and loses a zero's sign",
        case="add/correctness/complex64/parts-apart",
    ),
    Repair("sign", composed, FLOATS, fault="the sign of NaN is 0", case="sign/correctness/float32/nan"),
    Repair("round", composed, COMPLEXES, fault="no complex kernel", case="round/correctness/complex64/plain"),
    Repair(
        ("sinh", "cosh"),
        _in_halves_with_the_rule,
        WIDE,
        devices=("cpu",),
        before="2.16",
        when=_may_near_overflow,
        fault="infinite just short of overflow",
        case="sinh/correctness/float32/large",
        gpu_probe=overflows_early,
        varies_by_machine=True,
    ),
    Repair(
        ("sinh", "cosh"),
        _in_halves_with_the_rule,
        ("float64",),
        devices=("cpu",),
        since="2.16",
        when=_may_near_overflow,
        fault="infinite just short of overflow",
        case="sinh/correctness/float64/large",
        varies_by_machine=True,
    ),
    Repair(
        ("atan", "atanh"),
        composed,
        COMPLEXES,
        devices=("cuda",),
        fault="a difference of logarithms cancels near 0",
        case="atanh/correctness/complex64/tiny",
    ),
    Layer(("atan", "atanh"), gradient_rule, COMPLEXES, devices=("cuda",)),
    # Its stand-ins above are written for their values alone.
    Layer("remainder", gradient_rule, WIDE),
    Layer("remainder", upcast, HALVES),
    Repair(
        ("atan2", "asinh", "acosh"),
        gradient_rule,
        FLOATS,
        fault="the gradient squares its operands, which overflows",
        case="atan2/gradient/float32/huge",
    ),
    Repair(
        "clip",
        composed,
        FLOATS,
        before={"cpu": "2.16"},
        when=_has_unlike_bounds,
        fault="no gradient where the upper bound broadcasts the others",
        case="clip/gradient/float32/unlike-bounds",
    ),
    Repair(
        "hypot",
        gradient_rule,
        FLOATS,
        fault="the gradient is NaN at the origin",
        case="hypot/gradient/float32/kink",
    ),
    Repair(
        "logaddexp",
        gradient_rule,
        FLOATS,
        when=differentiated_again,
        fault="the second derivative is NaN where the operands are far apart",
        case="logaddexp/gradient/float32/far-apart-vjp-of-vjp",
    ),
    Repair(
        "atan",
        upcast,
        ("float16",),
        when=differentiated_again,
        fault="the second derivative is NaN where 2x overflows",
        case="atan/gradient/float16/far-jvp-of-jvp",
    ),
    # Their slopes come from the result, which 16 bits round to 1 while there is still a curvature.
    Layer(("tanh", "sigmoid"), upcast, HALVES, when=differentiated_again),
    # torch's forward mode is right for these, but our jvp is two vjps, and their derivatives aren't.
    Layer(
        "abs",
        gradient_rule,
        COMPLEXES,
        when=differentiated_again,
    ),
    # torch gives it a slope of 1, and the others none.
    Layer("nextafter", gradient_rule, FLOATS),
    Layer(
        ("pow", "silu", "gelu", "copysign"),
        gradient_rule,
        FLOATS,
        when=differentiated_again,
    ),
]
