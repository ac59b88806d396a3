"""Reductions and scans."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from .._model.dtypes import FLOATS, HALVES, INEXACT, NUMBERS, Array
from .._model.fills import (
    Draw,
    Fill,
    among,
    constant,
    distinct,
    fill_maker,
    near_one,
    normal,
    positive,
    scaled,
)
from .._model.inputs import Input, given
from .._model.op import Function, Op, Sample, sample
from .shared.common import INF, ROWS
from .shared.reasons import ANY_ZERO, OUT_OF_RANGE
from .shared.reductions import EXTREME, pairwise_sum, reduction


def scan(
    name: str, function: Function, start: int, fill: Fill, more: Mapping[str, Sample], **fields: Any
) -> Op:
    def reference(x: Array, axis: int = 0, dtype: str | None = None, include_initial: bool = False) -> Array:
        result = function(x * 1.0 if dtype in INEXACT else x, axis)
        return np.insert(result, 0, start, axis) if include_initial else result

    samples = {
        "last-axis": sample(Input("bmn", fill), axis=-1),
        "inner-axis": sample(Input("bnm", fill), axis=-2),
        "first-axis": sample(Input("bmn", fill), axis=0),
        "vector": sample(Input("n", fill)),
        "include-initial": sample(Input("bmn", fill), axis=1, include_initial=True),
        "include-initial-empty": sample(Input("m0", fill), axis=1, include_initial=True),
        **_accumulating_in(Input("bmn", fill)),
        **more,
        "all-options": sample(Input("bnm", fill), axis=-2, include_initial=True).crossed(),
        "all-options-as-float32": _widened(Input("bnm", fill), include_initial=True),
    }
    return Op(
        name,
        reference,
        samples,
        ("inner-axis",),
        result=_accumulator_dtype,
        terms=lambda x, axis=0, **_: x.shape[axis],
        independent=ROWS,
        **fields,
    )


def _accumulator_dtype(dtype: str) -> str:
    return dtype if dtype in (*INEXACT, "uint64") else "int64"


def _accumulating_in(x: Input) -> dict[str, Sample]:
    return {
        "as-float32": sample(x, axis=-1, dtype="float32").only(*HALVES, "int32"),
        "as-float64": sample(x, axis=-1, dtype="float64").only("float32"),
        "as-int16": sample(x, axis=-1, dtype="int16").only("int8"),
    }


def _widened(x: Input, **options: Any) -> Sample:
    return sample(x, axis=-2, dtype="float32", **options).only(*HALVES, "int32").crossed()


def _total(function: Function) -> Function:
    return lambda x, dtype=None, **kw: function(x * 1.0 if dtype in INEXACT else x, **kw)


def _var(x: Array, axis: Any = None, correction: float = 0, keepdims: bool = False) -> Array:
    centred = x - _mean(x, axis, keepdims=True)
    # The second mean takes out the first one's rounding, which shows in float64 where all terms are alike.
    squares = abs(centred - _mean(centred, axis, keepdims=True)) ** 2
    freedom = np.sum(np.ones(x.shape), axis, keepdims=keepdims) - correction
    return np.where(freedom > 0, pairwise_sum(squares, axis, keepdims) / freedom, np.nan)


def _no_freedom(x: Array, axis: Any = None, correction: float = 0, **_: Any) -> str | None:
    """torch documents a divisor of 0 there, which gives inf."""
    return "no degrees of freedom" if np.any(np.sum(np.ones(x.shape), axis) <= correction) else None


def _mean(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    return pairwise_sum(x * 1.0, axis, keepdims) / np.sum(np.ones(x.shape), axis, keepdims=keepdims)


def log_sum_exp(x: Array, axis: Any = None, keepdims: bool = False) -> Array:
    peak = np.max(x, axis, keepdims=True, initial=-INF)
    peak = np.where(np.isfinite(peak), peak, 0)
    result = np.log(np.sum(np.exp(x - peak), axis, keepdims=True)) + peak
    return result if keepdims else np.squeeze(result, axis)


def _quantile(
    x: Array, q: Any, axis: Any = None, keepdims: bool = False, interpolation: str = "linear"
) -> Array:
    """NumPy's own multiplies an infinite neighbour by a weight of 0."""
    quantile: Function = partial(np.quantile, x, q, axis, keepdims=keepdims)
    low, high = quantile(method="lower"), quantile(method="higher")
    return np.asarray(np.where(low == high, low, quantile(method=interpolation)))


def _at_the_quantile(function: Function) -> Function:
    """`function` of the two elements that it lies between."""

    def of_neighbours(x: Array, interpolation: str = "linear", **options: Any) -> Array:
        return function(*[_quantile(x, **options, interpolation=side) for side in ("lower", "higher")])

    return of_neighbours


def _quantile_of(shape: str, q: Any = 0.3, **options: Any) -> Sample:
    return sample(Input(shape, distinct), q=q, **options)


def _diff(x: Array, axis: int = -1, n: int = 1, **ends: Array) -> Array:
    return np.diff(x, n, axis, **ends)


@fill_maker
def _mostly(draw: Draw, value: bool) -> Array:
    """So that some rows hold nothing else, and others one exception."""
    odds = 0.7 / max(draw.shape, default=1) if draw.size else 0
    usual = draw.rng.random(draw.shape) > odds
    return (
        (usual == value) * draw.rng.choice([1, 2, -1, 4], draw.shape) * (0.25 if draw.dtype in INEXACT else 1)
    )


TIES = {
    "kink": sample(given([[2.0, 2.0, -1.0, -1.0], [0.0, 3.0, 3.0, -4.0]]), axis=-1).at_kink(),
    "kink-of-all": sample(given([[1.0, 1.0], [1.0, 1.0]])).at_kink(),
}
COUNTING: dict[str, Any] = {"scale": "exact", "differentiable": False}
TRUTH = {
    "imaginary": sample(given([[1j, 2j], [0, 1j], [0, 0]]), axis=-1).only("complex64"),
    "minus-zero-and-tiny": sample(given([[-0.0] * 19, [1e-4] * 19, [1.0] * 18 + [-0.0]]), axis=-1).only(
        *FLOATS
    ),
}
SPREAD = {
    "correction": sample("bmn", axis=-1, correction=1),
    "fractional-correction": sample("bmn", axis=(1, 2), correction=1.5),
    "correction-of-all": sample("b1", axis=-1, correction=1).value_only().only("float32"),
    "correction-past-all": sample("b2", axis=-1, correction=3).value_only().only("float32").at_this_size(),
    "integers": sample("bmn", axis=-1).only("int32"),
    "constant": sample(Input("mn", constant(0.75)), axis=-1).only(*FLOATS).value_only(),
}
ZEROS = given([[0.0, 2, 3, 0.5], [1.5, 0, 2, 0], [2, 3, 4, 0], [0, 0, 0, 0]])
WITH_ZEROS = {
    "zero-factors": sample(ZEROS, axis=-1).only(*FLOATS),
    "zero-factors-down": sample(ZEROS, axis=0).only("float32"),
    "past-int32": sample(Input("m4", among(100, -120, 127)), axis=-1).only("int8", "int32"),
}

OPS = [
    reduction(
        "sum",
        _total(pairwise_sum),
        more={
            **_accumulating_in(Input("bmn")),
            "all-options-as-float32": _widened(Input("bnm"), keepdims=True),
            "ones": sample(Input((70_000,), constant(1)))
            .only("bool", "uint8", "int16", "bfloat16")
            .value_only(),
        },
        result=_accumulator_dtype,
    ),
    reduction(
        "prod",
        _total(np.prod),
        near_one,
        {
            **_accumulating_in(Input("bmn", near_one)),
            **WITH_ZEROS,
            "all-options-as-float32": _widened(Input("bnm", near_one), keepdims=True),
        },
        result=_accumulator_dtype,
        without=OUT_OF_RANGE,
    ),
    reduction(
        "mean",
        _mean,
        more={
            "sum-overflows": sample(Input((3, 300), scaled(positive, 2e4)), axis=-1).only("float16"),
            "count-overflows": sample(Input((70_000,), positive)).only("float16").value_only(),
        },
    ),
    reduction("var", _var, more=SPREAD, options={"correction": 2}, dtypes=INEXACT, convention=_no_freedom),
    reduction(
        "std",
        lambda x, **kw: np.sqrt(_var(x, **kw)),
        more={**SPREAD, "kink": sample(given([1.0, 1.0, 1.0])).at_kink()},
        options={"correction": 2},
        dtypes=INEXACT,
        convention=_no_freedom,
    ),
    reduction("max", np.max, more=TIES, **EXTREME),
    reduction("min", np.min, more=TIES, **EXTREME),
    reduction("all", np.all, _mostly(True), TRUTH, **COUNTING),
    reduction("any", np.any, _mostly(False), TRUTH, **COUNTING),
    reduction(
        "count_nonzero",
        lambda x, **kw: np.sum(x != 0, **kw),
        among(0, 0, 1, -2),
        TRUTH,
        result=lambda _: "int64",
        **COUNTING,
    ),
    reduction(
        "logsumexp",
        log_sum_exp,
        more={
            "masked": sample(given([[0.5, -INF, 2.0], [-INF, -INF, 1.0]]), axis=-1).only(*FLOATS),
        },
        dtypes=FLOATS,
        cancellation=lambda x, **_: 1,
    ),
    scan("cumulative_sum", np.cumsum, 0, normal, {}),
    scan("cumulative_prod", np.cumprod, 1, near_one, WITH_ZEROS, without=OUT_OF_RANGE),
    Op(
        "diff",
        _diff,
        {
            "last-axis": sample("bmn", axis=-1),
            "first-axis": sample("nm", axis=0),
            "twice": sample("bmn", n=2),
            "no-times": sample("mn", n=0),
            "more-than-length": sample("m2", n=3),
            "ends": sample("bmn", axis=1, prepend=Input("b2n"), append=Input("b1n")),
            "all-options": sample("bmn", axis=-2, n=2, prepend=Input("b2n"), append=Input("b1n")).crossed(),
        },
        dtypes=NUMBERS,
        independent=ROWS,
    ),
    Op(
        "logcumsumexp",
        lambda x, axis=-1: np.logaddexp.accumulate(x, axis),
        {
            "last-axis": sample("bmn", axis=-1),
            "inner-axis": sample("bnm", axis=-2),
            "vector": sample("n"),
            "far-apart": sample(given([-300.0, -200, 0, 90, 10, 400])).only(*FLOATS),
            "masked": sample(given([[0.5, -INF, 2.0], [-INF, -INF, 1.0]])).only(*FLOATS).value_only(),
        },
        ("inner-axis",),
        dtypes=FLOATS,
        terms=lambda x, axis=-1: x.shape[axis],
        cancellation=lambda x, **_: 1,
        independent=ROWS,
        without=ANY_ZERO,
    ),
    Op(
        "quantile",
        _quantile,
        {
            "last-axis": _quantile_of("bmn", axis=-1),
            "all-axes": _quantile_of("mn", 0.9),
            "median": _quantile_of("nm", 0.5, axis=0),
            "several": _quantile_of("mn", (0.0, 0.6, 1.0), axis=1),
            "keepdims": _quantile_of("mn", 0.75, keepdims=True),
            **{
                way: _quantile_of("mn", 0.4, axis=1, interpolation=way).at_this_size()
                for way in ("lower", "higher", "nearest", "midpoint")
            },
            "all-options": _quantile_of(
                "bnm", 0.25, axis=-2, keepdims=True, interpolation="midpoint"
            ).crossed(),
        },
        dtypes=FLOATS,
        terms=lambda x, **_: 2,
        cancellation=_at_the_quantile(lambda low, high: abs(low) + abs(high)),
        unspecified=_at_the_quantile(lambda low, high: np.isinf(low) | np.isinf(high)),
        kinked=True,
        independent=ROWS,
        nonempty="mn",
        without=ANY_ZERO,
    ),
]
