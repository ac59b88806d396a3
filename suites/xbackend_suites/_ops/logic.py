"""Comparisons, tests, and logical and bitwise ops."""

from typing import Any

import numpy as np

from .._model.dtypes import ALL, BOOL, COMPLEX, FLOATS, INEXACT, INTEGERS, REALS, limits
from .._model.fills import among, between, full_range, normal, sprinkled
from .._model.inputs import Input, given
from .._model.op import Function, Sample, sample
from .shared.common import INF, NAN
from .shared.elementwise import PAIR, exact


def _shift(function: Function) -> Function:
    return lambda x, y: function(x, np.minimum(y, 63).astype(np.result_type(x, y)))


def _of_numbers(count: int) -> dict[str, Sample]:
    numbers = [Input("bmn", among(0, 0, 2, -0.25, 256))] * count
    return {"numbers": Sample(*numbers).only("float32", "int32")}


def _is_borderline(x: Any, y: Any, rtol: float = 1e-5, atol: float = 1e-8, **_: Any) -> Any:
    """The tolerance is rounded too."""
    limit = atol + rtol * abs(y * 1.0)
    return np.isfinite(limit) & (abs(abs(x * 1.0 - y) - limit) < limit / 64)


def _nan_to_num(x: Any, nan: float = 0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.name not in FLOATS:
        return x
    largest = float(limits(x.dtype.name).max)
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return np.nan_to_num(x.astype(np.float64), nan=nan, posinf=high, neginf=low)


def _within(**tolerances: Any) -> Sample:
    ones = given([1.0, 1, 1, 1, 0, 100, 4, 2, INF, INF, NAN])
    others = given([1.0, 1 + 2.0**-20, 1 + 2.0**-6, 1.5, 2.0**-28, 104, 2, 4, INF, 1, NAN])
    return sample(ones, others, **tolerances).only(*INEXACT)


HOLES = Input("bmn", sprinkled(normal, 0.4, [NAN, INF, -INF]))
COMPARED = (among(-2, -1, 0, 1, 1.5, 3),) * 2
NOT_FINITE = {
    "complex-special": sample(
        given([complex(a, b) for a in (0, INF, -INF, NAN) for b in (1, INF, NAN)])
    ).only(*COMPLEX)
}
WIDE_PAIR = {"full-range": sample(Input("bmn", full_range), Input("bmn", full_range)).only(*INTEGERS)}
SHIFT: dict[str, Any] = {
    "inputs": (normal, between(0, 6)),
    "dtypes": INTEGERS,
    "unspecified": lambda x, y: np.asarray(y) > 62,
    "more": {"far": sample(Input("bmn", full_range), Input("bmn", between(30, 62))).only("int64", "uint64")},
}

OPS = [
    exact("equal", np.equal, None, COMPARED, WIDE_PAIR, dtypes=ALL),
    exact("not_equal", np.not_equal, None, COMPARED, WIDE_PAIR, dtypes=ALL),
    exact("less", np.less, None, COMPARED, WIDE_PAIR, dtypes=BOOL + REALS),
    exact("less_equal", np.less_equal, None, COMPARED, WIDE_PAIR, dtypes=BOOL + REALS),
    exact("greater", np.greater, None, COMPARED, WIDE_PAIR, dtypes=BOOL + REALS),
    exact("greater_equal", np.greater_equal, None, COMPARED, WIDE_PAIR, dtypes=BOOL + REALS),
    exact("isnan", np.isnan, more=NOT_FINITE),
    exact("isinf", np.isinf, more=NOT_FINITE),
    exact("isfinite", np.isfinite, more=NOT_FINITE),
    exact("signbit", np.signbit, dtypes=FLOATS, unspecified=np.isnan),
    exact("logical_and", np.logical_and, None, PAIR, _of_numbers(2), dtypes=BOOL),
    exact("logical_or", np.logical_or, None, PAIR, _of_numbers(2), dtypes=BOOL),
    exact("logical_xor", np.logical_xor, None, PAIR, _of_numbers(2), dtypes=BOOL),
    exact("logical_not", np.logical_not, more=_of_numbers(1), dtypes=BOOL),
    exact("bitwise_and", np.bitwise_and, None, PAIR, dtypes=BOOL + INTEGERS),
    exact("bitwise_or", np.bitwise_or, None, PAIR, dtypes=BOOL + INTEGERS),
    exact("bitwise_xor", np.bitwise_xor, None, PAIR, dtypes=BOOL + INTEGERS),
    exact("bitwise_invert", np.invert, dtypes=BOOL + INTEGERS),
    exact("bitwise_left_shift", _shift(np.left_shift), **SHIFT),
    exact("bitwise_right_shift", _shift(np.right_shift), **SHIFT),
    exact(
        "isclose",
        np.isclose,
        None,
        COMPARED,
        {
            "default": _within(),
            "rtol": _within(rtol=0.6),
            "atol": _within(atol=0.1),
            "equal-nan": _within(equal_nan=True),
            "all-options": sample("bmn", "bmn", rtol=0.5, atol=0.25, equal_nan=True).crossed(),
        },
        dtypes=INEXACT,
        unspecified=_is_borderline,
    ),
    exact(
        "nan_to_num",
        _nan_to_num,
        lambda x, **_: np.isfinite(x) * 1.0,
        more={
            "plain": sample("bmn", posinf=8.0, neginf=-8.0),
            "defaults": sample(HOLES).only(*FLOATS).value_only().overriding(narrow=True),
            "all-options": sample(HOLES, nan=0.5, posinf=3.0, neginf=-2.0)
            .only(*FLOATS)
            .value_only()
            .crossed(),
        },
        dtypes=REALS,
    ),
]
