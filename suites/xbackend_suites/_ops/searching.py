"""Searching, sorting and sets. Sorts are stable, with NaN as the largest value."""

from typing import Any

import numpy as np

from .._model.dtypes import BOOL, FLOATS, REALS, UNSIGNED, Array
from .._model.fills import Draw, among, as_fill, ascending, distinct, full_range
from .._model.inputs import Input, given, given_indices
from .._model.op import Op, fields, sample
from .shared.common import INF, ROWS
from .shared.reasons import MAKES_TIES, NEEDS_ORDER
from .shared.reductions import EXTREME, reduction

POSITION: dict[str, Any] = {**EXTREME, "several": False, "differentiable": False, "result": lambda _: "int64"}
LEVELS = among(-3, -1, 0, 0, 1, 2, 4)
TIED = among(-2, 0, 1, 1, 3)


def _argsort(x: Array, axis: int = -1, descending: bool = False, stable: bool = True) -> Array:
    if not descending:
        return np.argsort(x, axis, kind="stable")
    return x.shape[axis] - 1 - np.flip(np.argsort(np.flip(x, axis), axis, kind="stable"), axis)


def _sort(x: Array, axis: int = -1, **options: bool) -> Array:
    return np.take_along_axis(x, _argsort(x, axis, **options), axis)


def _top_k(x: Array, k: int, axis: int = -1) -> tuple[Array, Array]:
    order = _argsort(x, axis, descending=True).take(np.arange(k), axis)
    return np.take_along_axis(x, order, axis), order


@as_fill
def _distinct_in_rows(draw: Draw) -> Array:
    """Free of ties even in int8 and bfloat16, however many rows there are."""
    row = distinct(draw._replace(shape=draw.shape[-1:]))
    return draw.rng.permuted(np.broadcast_to(row, draw.shape), axis=-1)


@as_fill
def _distinct_in_columns(draw: Draw) -> Array:
    *batch, rows, columns = draw.shape
    return np.swapaxes(_distinct_in_rows(draw._replace(shape=(*batch, columns, rows))), -1, -2)


def _unique(name: str, *parts: str) -> Op:
    """The standard leaves the order open, so the results are sorted before they are compared."""

    def everything(x: Array) -> dict[str, Array]:
        values, first, inverse, counts = np.unique(x, True, True, True, equal_nan=False)
        return {
            "values": values,
            "indices": first,
            "inverse_indices": inverse.reshape(x.shape),
            "counts": counts,
        }

    def properties(results: list[Array], x: Array) -> dict[str, Any]:
        got, right = dict(zip(parts, results, strict=True)), everything(x)
        order = np.lexsort((got.get("indices", np.zeros(len(got["values"]))), got["values"]))
        found = {part: (got[part][order], right[part], 0) for part in parts if part != "inverse_indices"}
        if "inverse_indices" in got:
            padded = np.append(got["values"], np.array(99).astype(x.dtype))
            inverse = got["inverse_indices"]
            inverse = np.where((inverse >= 0) & (inverse < len(order)), inverse, -1)
            found["values[inverse_indices]"] = padded[inverse], x, 0
        return found

    samples = {
        "plain": sample(Input("bmn", TIED)),
        "0-d": sample(""),
        "all-different": sample(Input("mn", distinct)),
        "both-zeros": sample(given([0.0, -0.0, 1.0, -0.0])).only("float32"),
        "full-range": sample(Input("mn", full_range)).only("int8", "int64", "uint64"),
    }
    return Op(
        name,
        lambda x: [everything(x)[part] for part in parts],
        samples,
        call=fields(name, *parts) if len(parts) > 1 else None,
        result=lambda dtype: (dtype, *["int64"] * (len(parts) - 1)),
        properties=properties,
        scale="exact",
        differentiable=False,
    )


SORTS = {
    "last-axis": sample(Input("bmn", distinct), axis=-1),
    "inner-axis": sample(Input("bnm", distinct), axis=-2),
    "first-axis": sample(Input("bmn", distinct), axis=0),
    "descending": sample(Input("bmn", distinct), descending=True),
    "descending-ties": sample(Input((3, 40), TIED), descending=True).value_only(),
    "descending-full-range": sample(Input("bmn", full_range), descending=True).only(
        "int8", "int64", *UNSIGNED
    ),
    "unstable": sample(Input("mn", distinct), stable=False),
    "both-zeros": sample(given([0.0, -0.0, -1.0, 0.0, -0.0])).only("float32").value_only(),
    "all-options": sample(Input("bnm", distinct), axis=-2, descending=True).crossed(),
    "all-options-unstable": sample(Input((5, 3), distinct), axis=0, descending=True, stable=False),
}
KINK = given([2.0, -1.0, 2.0, 2.0])
SORTING: dict[str, Any] = {"dtypes": BOOL + REALS, "scale": "exact", "kinked": True, "independent": ROWS}

OPS = [
    reduction("argmax", np.argmax, **POSITION),
    reduction("argmin", np.argmin, **POSITION),
    Op(
        "nonzero",
        np.nonzero,
        {
            "plain": sample(Input("bmn", among(0, 0, 1, -2))),
            "vector": sample(Input("p", among(0, 1))),
            "none": sample(Input("mn", among(0))),
            "imaginary": sample(given([0, 1j, 2, 0])).only("complex64"),
            "minus-zero": sample(given([-0.0, 1e-30, 0.0])).only("float32"),
        },
        scale="exact",
        differentiable=False,
        result=lambda _: "int64",
    ),
    Op(
        "searchsorted",
        np.searchsorted,
        {
            "plain": sample(Input("p", ascending), "bmn"),
            "ties-left": sample(given([-1, 0, 0, 0, 2, 2]), Input("mn", LEVELS)),
            "ties-right": sample(given([-1, 0, 0, 0, 2, 2]), Input("mn", LEVELS), side="right"),
            "sorter": sample(given([2, -1, 4, 0]), Input("mn", LEVELS), sorter=given_indices([1, 3, 0, 2])),
            "all-options": sample(
                given([2, 0, 4, 0]), Input("bmn", LEVELS), side="right", sorter=given_indices([1, 3, 0, 2])
            ).crossed(),
            "infinite": sample(given([-INF, 0, 1, INF]), given([INF, -INF, 0.5]), side="right").only(*FLOATS),
            "large-integers": sample(
                given([2**53, 2**53 + 1, 2**53 + 2]), given([2**53 + 1, 2**53 + 2])
            ).only("int64"),
        },
        dtypes=REALS,
        scale="exact",
        differentiable=False,
        result=lambda _: "int64",
        without=NEEDS_ORDER,
    ),
    Op("sort", _sort, {**SORTS, "kink": sample(KINK).at_kink()}, ("inner-axis",), **SORTING),
    Op(
        "argsort", _argsort, SORTS, ("inner-axis",), differentiable=False, result=lambda _: "int64", **SORTING
    ),
    Op(
        "top_k",
        _top_k,
        {
            "last-axis": sample(Input("bmn", _distinct_in_rows), 1, axis=-1),
            "three": sample(Input("bmn", distinct), 3),
            "all": sample(Input("bmn", distinct), 5),
            "none": sample(Input("bmn", distinct), 0).value_only(),
            "first-axis": sample(Input("nm", distinct), 2, axis=0),
            "all-options": sample(Input("b5n", _distinct_in_columns), 2, axis=-2)
            .only(*FLOATS, "int32")
            .crossed(),
            "many": sample(Input((2, 250), _distinct_in_rows), 70).only("float32", "bfloat16"),
            "full-range": sample(Input("bmn", full_range), 3)
            .only("int8", "int64")
            .having(convention="the order of ties"),
            "three-with-nan": sample(given([1.0, np.nan, 3.0, -np.inf, np.inf]), 3)
            .only("float32", "bfloat16")
            .value_only(),
            "three-of-ties": sample(Input((3, 40), TIED), 3)
            .value_only()
            .having(convention="the order of ties"),
            "kink": sample(KINK, 2).at_kink().having(convention="the order of ties"),
            "too-many": sample("mn", 6).raising("ValueError"),
        },
        result=lambda dtype: (dtype, "int64"),
        nonempty="n",
        without=MAKES_TIES,
        **SORTING,
    ),
    _unique("unique_values", "values"),
    _unique("unique_counts", "values", "counts"),
    _unique("unique_inverse", "values", "inverse_indices"),
    _unique("unique_all", "values", "indices", "inverse_indices", "counts"),
]
