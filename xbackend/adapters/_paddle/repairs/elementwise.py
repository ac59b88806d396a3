"""Paddle's faults in creation and elementwise ops."""

from __future__ import annotations

import math

import numpy as np

from ...._core.dtypes import COMPLEXES, FLOATS, HALVES, INEXACTS, INTEGERS, WIDE
from ...._core.layer import Layer, Repair, Site
from ...._core.op import Tensor
from ...._core.replacements import (
    argument,
    composed,
)
from ...._transforms.gradient_rule import gradient_rule
from ..._shared.fault_probes import misses, misses_at
from ..._shared.remedies import in_float64, signed_like_divisor


def _exactly_equal(site: Site, x1: Tensor, x2: Tensor) -> Tensor:
    b = site.b
    if site.dtype in COMPLEXES:
        return b.logical_and(b.equal(b.real(x1), b.real(x2)), b.equal(b.imag(x1), b.imag(x2)))
    return b.logical_and(b.less_equal(x1, x2), b.greater_equal(x1, x2))


def _underflowing(site: Site, x: Tensor, dtype: str, copy: bool) -> Tensor:
    b = site.b
    wide = b._cast(x, "float32") if site.dtype == "bfloat16" else x
    kept = b._cast(b.greater(b.abs(wide), 2.0**-26), b.dtype(wide))
    return site.inner(b.multiply(wide, kept), dtype, copy)


def _involves_float16(site: Site, x: Tensor, dtype: str, copy: bool) -> bool:
    return "float16" in (site.dtype, dtype) and dtype in FLOATS


def _down_to_zero(site: Site, x: Tensor) -> Tensor:
    b = site.b
    above_floor = b.greater(x, math.log(b.finfo(x).smallest_normal) - 1)
    return b.multiply(site.inner(x), b._cast(above_floor, site.dtype))


def _may_underflow(site: Site, x: Tensor) -> bool:
    return site.b.device != "cpu" or 0 in x.shape or x.ndim > 6 or not site.b.to_host(x).min() > -80


def _fails_to_underflow(site: Site) -> bool:
    return misses(site, 0.0, np.geomspace(1e-30, 1e-9, 200), "float16", False)


def _stays_above_zero(site: Site) -> bool:
    return misses_at(site, -math.inf, 0.0)


def _loses_inf(site: Site) -> bool:
    return misses_at(site, math.inf, math.inf)


def _is_beyond_eye(site: Site, n_rows: int, n_cols: int, k: int, dtype: str) -> bool:
    return k != 0 or dtype not in WIDE or 0 in (n_rows, n_cols)


ELEMENTWISE = [
    Repair(
        "astype",
        _underflowing,
        ("bfloat16", "float32", "float64"),
        devices=("cpu",),
        when=argument("dtype", "is float16", lambda dtype: dtype == "float16"),
        fault="values near 1e-25 become float16s as large as 1e-4",
        case="astype/correctness/float32/to-float16-underflow",
        gpu_probe=_fails_to_underflow,
    ),
    # The gradient of a cast is a cast too.
    Layer("astype", gradient_rule, FLOATS, when=_involves_float16),
    Repair(
        "exp",
        _down_to_zero,
        ("float32", "float64"),
        devices=("cpu",),
        when=_may_underflow,
        fault="never falls below 3e-39, even at −inf",
        case="exp/correctness/float32/minus-inf-is-zero",
        gpu_probe=_stays_above_zero,
    ),
    Repair(
        "exp",
        composed,
        ("complex128",),
        fault="complex128 is computed in float32",
        case="exp/correctness/complex128/plain",
    ),
    Repair(
        ("expm1", "log1p"),
        composed,
        COMPLEXES,
        fault="the complex forms cancel near 0",
        case="log1p/correctness/complex64/tiny",
    ),
    Repair(
        "pow", composed, COMPLEXES, fault="complex 0⁰ is NaN", case="pow/correctness/complex64/on-the-axes"
    ),
    Layer(("exp", "expm1", "log1p"), gradient_rule, COMPLEXES),
    Repair(
        ("full", "full_like"),
        composed,
        ("int64",),
        when=argument("fill_value", "is beyond 2⁵³", lambda value: abs(value) > 2**53),
        fault="the value passes through a float",
        case="full_like/correctness/int64/large-integer",
    ),
    Repair(
        ("arange", "linspace"),
        composed,
        fault="the step is added up in the result's dtype, and some dtypes have no kernel",
        case="arange/correctness/float32/tenths",
    ),
    Repair(
        "eye",
        composed,
        when=_is_beyond_eye,
        fault="only the main diagonal, and no bfloat16 kernel",
        case="eye/correctness/float32/3x5-k=1",
    ),
    Repair(
        "equal",
        _exactly_equal,
        INEXACTS,
        fault="values within 1e-8 are equal",
        case="equal/correctness/float32/tiny",
    ),
    Repair(
        "not_equal",
        composed,
        INEXACTS,
        fault="values within 1e-8 are equal",
        case="not_equal/correctness/float32/tiny",
    ),
    Repair(
        "negative",
        lambda site, x: site.b.multiply(x, -1.0),
        FLOATS,
        fault="the negative of 0 is +0",
        case="negative/correctness/float32/signed-zeros",
    ),
    Layer("negative", composed, COMPLEXES),
    Repair(
        "remainder",
        signed_like_divisor,
        FLOATS,
        fault="a zero has the sign of the dividend",
        case="remainder/correctness/float32/signed-zeros",
    ),
    Repair(
        "pow",
        composed,
        INTEGERS,
        fault="integers pass through a float",
        case="pow/correctness/int64/large-integers",
    ),
    Repair(
        "sqrt",
        in_float64,
        ("float32",),
        devices=("cpu",),
        fault="the root of inf is NaN, and that of a subnormal 0",
        case="sqrt/correctness/float32/inf",
        gpu_probe=_loses_inf,
    ),
    Repair(
        ("hypot", "logaddexp"),
        composed,
        fault="infinite operands give NaN, and hypot's squares overflow",
        case="hypot/correctness/float32/huge",
    ),
    # The body is written for its values: its own gradient overflows on the way.
    Layer("hypot", gradient_rule, FLOATS),
    Repair(
        "clip", composed, fault="the bounds must be single numbers", case="clip/correctness/float32/plain"
    ),
    Repair(
        "nextafter", composed, HALVES, fault="no 16-bit kernel", case="nextafter/correctness/float16/plain"
    ),
    Repair(
        ("atan2", "asinh", "acosh"),
        gradient_rule,
        FLOATS,
        fault="the gradient squares its operands, which overflows",
        case="atan2/gradient/float32/huge",
    ),
    Repair(
        "remainder",
        gradient_rule,
        FLOATS,
        fault="the gradient loses a quotient that underflows",
        case="remainder/gradient/float32/far-apart",
    ),
    Repair(
        "pow",
        gradient_rule,
        COMPLEXES,
        fault="the complex gradient isn't conjugated",
        case="pow/gradient/complex64/plain",
    ),
    Repair(
        "acosh",
        gradient_rule,
        COMPLEXES,
        fault="the complex gradient has the wrong sign left of the imaginary axis",
        case="acosh/gradient/complex64/every-quadrant",
    ),
    Repair(
        ("maximum", "minimum", "sign", "floor", "ceil", "trunc", "round"),
        gradient_rule,
        FLOATS,
        fault="a dropped gradient is multiplied by 0, which makes NaN of an infinite one",
        case="maximum/gradient/float32/infinite-cotangent",
    ),
]
