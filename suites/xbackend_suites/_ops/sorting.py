"""Sorting and sets. Sorts are stable, with NaN as the largest value."""

from typing import Any

import numpy as np

from .._model.dtypes import BOOL, REALS, Array
from .._model.fills import Draw, among, distinct, full_range
from .._model.inputs import Input, given
from .._model.op import Op, fields, sample

ROWS = {"b": 0, "m": 1}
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


def _distinct_in_rows(draw: Draw) -> Array:
    """Free of ties even in int8 and bfloat16, however many rows there are."""
    row = distinct(draw._replace(shape=draw.shape[-1:]))
    return draw.rng.permuted(np.broadcast_to(row, draw.shape), axis=-1)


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
        "full-range": sample(Input("mn", full_range)).only("int8", "int64"),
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
    "descending-full-range": sample(Input("bmn", full_range), descending=True).only("int8", "uint8", "int64"),
    "unstable": sample(Input("mn", distinct), stable=False),
    "both-zeros": sample(given([0.0, -0.0, -1.0, 0.0, -0.0])).only("float32").value_only(),
}
KINK = given([2.0, -1.0, 2.0, 2.0])
ORDERED: dict[str, Any] = {"dtypes": BOOL + REALS, "scale": "exact", "kinked": True, "independent": ROWS}

OPS = [
    Op("sort", _sort, {**SORTS, "kink": sample(KINK).at_kink()}, ("inner-axis",), **ORDERED),
    Op(
        "argsort", _argsort, SORTS, ("inner-axis",), differentiable=False, result=lambda _: "int64", **ORDERED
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
        without=("special-values",),
        **ORDERED,
    ),
    _unique("unique_values", "values"),
    _unique("unique_counts", "values", "counts"),
    _unique("unique_inverse", "values", "inverse_indices"),
    _unique("unique_all", "values", "indices", "inverse_indices", "counts"),
]
