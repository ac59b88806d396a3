"""Arithmetic, rounding, and the parts of complex numbers."""

from typing import Any

import numpy as np
from numpy import hypot, log

from .._model.dtypes import ALL, BOOL, COMPLEX, FLOATS, INEXACT, INTEGERS, REALS, UNSIGNED, Array
from .._model.fills import (
    Draw,
    among,
    as_fill,
    between,
    distinct,
    full_range,
    nonzero,
    normal,
    quarters,
    scaled,
)
from .._model.inputs import Input, given
from .._model.op import Function, sample
from .shared.common import INF, NAN
from .shared.elementwise import ORDERED, PAIR, elementwise, exact, floating, kink, step
from .shared.reasons import ANY_ZERO


def _steps(function: Function) -> Function:
    return lambda x: x if x.dtype.kind in "iu" else function(x)


def _flat_between(jumps: Function) -> Function:
    return lambda x: np.where(jumps(x), NAN, 0.0)


def _whole(x: Array) -> Array:
    return x == np.round(x)


def _sign(x: Array) -> Array:
    return np.where(x == 0, 0, x / abs(x)) if x.dtype.kind == "c" else np.sign(x)


def _alike(x: Array, y: Array) -> tuple[Array, Array]:
    """A Python integer has become an int64, which NumPy can't join with a uint64."""
    return (x.astype(np.uint64), y.astype(np.uint64)) if np.uint64 in (x.dtype, y.dtype) else (x, y)


def _pow(x: Any, y: Any) -> Array:
    x, y = np.asarray(x), np.asarray(y)
    if x.dtype.kind in "iu" and y.dtype.kind in "iu":
        x, y = _alike(x, y)
        return np.where((y < 0) & (abs(x) != 1), 0, x ** np.where(y < 0, y % 2, y))
    # An array of exponents keeps NumPy from taking sqrt for 0.5, which differs at −0 and −inf.
    return np.power(*[np.array(z) for z in np.broadcast_arrays(x * 1.0, y * 1.0)])


def _pow_slopes(x: Array, y: Array) -> tuple[Array, Array]:
    by_base = np.where(y == 0, 0, y * _pow(x, y - 1))
    return by_base, np.where((x == 0) & (y.real > 0), 0, _pow(x, y) * log(x))


def _rounded_exponent(x: Any, y: Any) -> tuple[Array, float]:
    """The y − 1 of y xʸ⁻¹ is rounded, and log x magnifies that."""
    return abs(y * _pow(x, y - 1) * log(abs(x))) / 2, 0


def _floor_divide(x: Any, y: Any) -> Array:
    x, y = np.asarray(x), np.asarray(y)
    if x.dtype.kind in "iu" and y.dtype.kind in "iu":
        return np.floor_divide(*_alike(x, y))
    return np.where(np.isinf(x / y), x / y, x // y)


def _nextafter(x: Array, y: Array) -> Array:
    """NumPy's float16 gives x for two zeros, where C gives y."""
    return np.where(x == y, y, np.nextafter(x, y))


def _clip(x: Array, min: Any = None, max: Any = None) -> Array:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


def _clip_slopes(x: Array, min: Any = None, max: Any = None) -> tuple[Array, ...]:
    low, high = -INF if min is None else min, INF if max is None else max
    tie = (x == low) | (x == high) | (low >= high)
    return step((low < x) & (x < high), tie), step(x < low, tie), step(x > high, tie)


@as_fill
def _nonzero_full_range(draw: Draw) -> Array:
    values = full_range(draw)
    return values + (values == 0)


APART = (distinct, scaled(distinct, 1.0, 1 / 16))
# Forward mode may choose between two tangents as s + (t − s).
BLENDED: dict[str, Any] = {**ORDERED, "dtypes": BOOL + REALS, "slope_cancellation": lambda x, y: 0.25}
ROUNDING: dict[str, Any] = {"inputs": (scaled(distinct, 3),), "kinked": True}
DIVISION = {
    "full-range": sample(Input("bmn", full_range), Input("bmn", among(2, 3, 7, 100, -3, -7))).only(*INTEGERS),
    "large-divisors": sample(Input("bmn", full_range), Input("bmn", _nonzero_full_range)).only(*UNSIGNED),
    "minus-one": sample(Input("bmn", full_range), Input("bmn", among(-1))).only("int32", "int64"),
    "by-zero": sample(given([7, -7, 0]), given([0, 0, 0]))
    .only("int32")
    .having(convention="integer division by 0"),
}

OPS = [
    elementwise("add", np.add, lambda x, y: (1, 1), PAIR, scale="rounded", dtypes=ALL),
    elementwise("subtract", np.subtract, lambda x, y: (1, -1), PAIR, scale="rounded"),
    elementwise("multiply", np.multiply, lambda x, y: (y, x), PAIR, scale="rounded", dtypes=ALL),
    floating("divide", np.divide, lambda x, y: (1 / y, -x / y / y), (normal, nonzero)),
    elementwise(
        "floor_divide",
        _floor_divide,
        None,
        (quarters, quarters),
        DIVISION,
        dtypes=REALS,
        # The standard allows Python's answers at infinities, and a quotient may round up to an integer.
        unspecified=lambda x, y: np.isinf(x) | np.isinf(y),
    ),
    elementwise(
        "remainder",
        np.remainder,
        lambda x, y: (step(1.0, _whole(x / y)), np.where(_whole(x / y), NAN, -(x // y))),
        (scaled(quarters, 1.0, 1 / 32), quarters),
        DIVISION,
        dtypes=REALS,
        kinked=True,
    ),
    elementwise(
        "pow",
        _pow,
        _pow_slopes,
        (between(0.3, 3), between(0, 3)),
        {
            "negative-base": sample(
                Input("bmn", between(-3, -0.5)), Input("bmn", among(0, 1, 2, 3, 5), frozen=True)
            ).only("float32", "int8", "int32"),
            "negative-exponent": sample(given([1, -1, -1, 2, -3]), given([-2, -2, -3, -1, -2]))
            .only("int32")
            .having(convention="a negative integer power"),
            "large-integers": sample(given([3, 7, -5, 10]), given([39, 22, 27, 18])).only("int64"),
            **{
                f"exponent={y}": sample(Input("bmn", between(0.3, 3)), y).only("float32")
                for y in (0, 1, 3, -1, -2, 0.5, -0.5)
            },
            **{f"zero-to-{y}": sample(given([0.0, -2.0]), y).only("float32") for y in (0, 1, 2)},
        },
        scale="conditioned",
        slope_cancellation=_rounded_exponent,
    ),
    elementwise("square", np.square, lambda x: 2 * x, scale="rounded"),
    floating("reciprocal", np.reciprocal, lambda x: -1 / x / x, (nonzero,)),
    exact("negative", np.negative, lambda x: -1),
    exact("positive", np.positive, lambda x: 1),
    elementwise(
        "abs",
        np.abs,
        lambda x: np.where(x == 0, NAN, np.conj(x) / abs(x)),
        (distinct,),
        {**kink([0.0, -0.0, 1.5]), "complex-kink": sample(given([0j, 3 + 4j])).at_kink().only("complex64")},
        kinked=True,
    ),
    elementwise(
        "sign",
        _sign,
        None,
        (distinct,),
        differentiable=True,
        kinked=True,
        slope_cancellation=lambda x: 1 / abs(x),
        without=ANY_ZERO,
    ),
    exact("real", np.real, None, dtypes=INEXACT, differentiable=True),
    exact("imag", np.imag, None, dtypes=COMPLEX, differentiable=True),
    exact("conj", np.conj, None, differentiable=True),
    exact("floor", _steps(np.floor), _flat_between(_whole), dtypes=REALS, **ROUNDING),
    exact("ceil", _steps(np.ceil), _flat_between(_whole), dtypes=REALS, **ROUNDING),
    exact("trunc", _steps(np.trunc), _flat_between(_whole), dtypes=REALS, **ROUNDING),
    exact(
        "round",
        _steps(np.rint),
        _flat_between(lambda x: _whole(x - 0.5)),
        more={
            "just-off-half": sample(given([0.5 - 2**-25, 2**-25 - 0.5, 2**23 + 1, -(2**23) - 1, 2**22 + 0.5]))
            .only("float32")
            .value_only(),
        },
        **ROUNDING,
    ),
    exact(
        "copysign",
        lambda x, y: np.copysign(x * 1.0, y),
        lambda x, y: (np.where(x * y == 0, NAN, np.sign(x * y)), np.where(y == 0, NAN, 0)),
        (nonzero, nonzero),
        kink([0.0, 0.0], [2.0, -1.0]),
        dtypes=FLOATS,
        unspecified=lambda x, y: np.isnan(y),
    ),
    exact("nextafter", _nextafter, None, PAIR, dtypes=FLOATS, narrow=True, promotes=False),
    exact(
        "maximum",
        np.maximum,
        lambda x, y: (step(x > y, x == y), step(y > x, x == y)),
        APART,
        kink([1.0, -2.0], [1.0, -2.0]),
        **BLENDED,
    ),
    exact(
        "minimum",
        np.minimum,
        lambda x, y: (step(x < y, x == y), step(y < x, x == y)),
        APART,
        kink([1.0, -2.0], [1.0, -2.0]),
        **BLENDED,
    ),
    exact(
        "clip",
        _clip,
        _clip_slopes,
        (distinct, among(-2, -1, 0), among(1, 2)),
        {
            "numbers": sample(Input("bmn", distinct), min=-1, max=2).only("float32", "bfloat16", "int32"),
            "min-only": sample(Input("bmn", distinct), min=0),
            "max-only": sample(Input("bmn", distinct), max=1),
            "no-bounds": sample("bmn"),
            "fine-bounds": sample("bmn", min=-0.1234567890123456, max=0.7654321098765432).only("float64"),
            "large-bounds": sample(Input("bmn", full_range), min=-(2**53) - 1, max=2**53 + 1).only("int64"),
            "nan-in-x": sample(given([NAN, 3.0, -3.0]), min=-1.0, max=1.0).only(*FLOATS).value_only(),
            "kink-of-numbers": sample(given([-1.0, 2.0, 0.5]), min=-1.0, max=2.0).at_kink(),
            **kink([-1.0, 2.0], [-1.0, 0.0], [3.0, 2.0]),
        },
        unspecified=lambda x, min=None, max=None: min is not None and max is not None and min > max,
        **ORDERED,
    ),
    floating(
        "hypot",
        hypot,
        lambda x, y: (x / hypot(x, y), y / hypot(x, y)),
        (nonzero, nonzero),
        kink([0.0], [0.0]),
        dtypes=REALS,
    ),
]
