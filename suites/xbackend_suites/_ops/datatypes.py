"""Questions about dtypes."""

from typing import Any

import xbackend as xb

from .._model.dtypes import (
    ALL,
    BOOL,
    COMPLEX,
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    SIGNED,
    UNSIGNED,
    WIDE_UNSIGNED,
    limits,
    promote,
    promote_pair,
    real_dtype,
)
from .._model.op import CASE_DTYPE, Function, Op, sample
from .shared.common import exact_value


def _finfo(dtype: str) -> dict[str, Any]:
    info = limits(dtype)
    return {name: float(getattr(info, name)) for name in FINFO} | {"dtype": real_dtype(dtype)}


def _about_dtypes(name: str, reference: Function, call: Function, dtypes: tuple[str, ...] = ALL) -> Op:
    return exact_value(
        name, reference, {"plain": sample(dtype=CASE_DTYPE)}, call=call, dtypes=dtypes, plain=True
    )


def _info(name: str, attributes: tuple[str, ...], convert: Function) -> Function:
    def call(b: xb.Backend, dtype: str) -> dict[str, Any]:
        info = getattr(b, name)(dtype)
        return {attribute: convert(getattr(info, attribute)) for attribute in attributes} | {
            "dtype": info.dtype
        }

    return call


FINFO, IINFO = ("bits", "eps", "max", "min", "smallest_normal"), ("bits", "max", "min")
KINDS: dict[Any, tuple[str, ...]] = {
    "bool": BOOL,
    "signed integer": SIGNED,
    "unsigned integer": UNSIGNED,
    "integral": INTEGERS,
    "real floating": FLOATS,
    "complex floating": COMPLEX,
    "numeric": NUMBERS,
    "float32": ("float32",),
    ("bool", "complex floating"): BOOL + COMPLEX,
}
# The standard says nothing of casts between kinds.
FAMILIES = (BOOL, INTEGERS, INEXACT)


def _partners(dtype: str, among: tuple[str, ...] = ALL) -> list[str]:
    """The wide unsigned integers are paired in their own cases alone. uint64 has no signed partner."""
    left_out = SIGNED if dtype == "uint64" else () if dtype in WIDE_UNSIGNED else WIDE_UNSIGNED
    return [other for other in among if other not in left_out]


def _targets(dtype: str) -> list[str]:
    return _partners(dtype, next(family for family in FAMILIES if dtype in family))


OPS = [
    _about_dtypes("finfo", _finfo, _info("finfo", FINFO, float), INEXACT),
    _about_dtypes(
        "iinfo",
        lambda dtype: {name: int(getattr(limits(dtype), name)) for name in IINFO} | {"dtype": dtype},
        _info("iinfo", IINFO, int),
        INTEGERS,
    ),
    _about_dtypes(
        "isdtype",
        lambda dtype: {kind: dtype in names for kind, names in KINDS.items()},
        lambda b, dtype: {kind: b.isdtype(dtype, kind) for kind in KINDS},
    ),
    _about_dtypes(
        "can_cast",
        lambda dtype: {to: promote_pair(dtype, to) == to for to in _targets(dtype)},
        lambda b, dtype: {to: b.can_cast(dtype, to) for to in _targets(dtype)},
    ),
    _about_dtypes(
        "result_type",
        lambda dtype: (
            {other: promote_pair(dtype, other) for other in _partners(dtype)}
            | {str(x): promote([dtype], scalars=[x]) for x in (True, 1, 1.0, 1j)}
        ),
        lambda b, dtype: (
            {other: b.result_type(dtype, other) for other in _partners(dtype)}
            | {str(x): b.result_type(dtype, x) for x in (True, 1, 1.0, 1j)}
        ),
    ),
]
