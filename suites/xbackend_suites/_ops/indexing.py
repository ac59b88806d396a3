"""Gathers, scatters and searches."""

from typing import Any

import numpy as np

from .._model.dtypes import FLOATS, NUMBERS, REALS, Array
from .._model.fills import among, ascending, ids
from .._model.inputs import Input, given, given_indices, indices
from .._model.op import Op, Sample, sample

INF = np.inf


def _index_add(x: Array, ids: Array, values: Array, axis: int = 0) -> Array:
    result = x.astype(np.result_type(x, values))
    np.add.at(np.moveaxis(result, axis, 0), ids, np.moveaxis(values, axis, 0))
    return result


def _slice_update(x: Array, update: Array, start: int, axis: int) -> Array:
    result = x.copy()
    np.moveaxis(result, axis, 0)[start : start + update.shape[axis]] = np.moveaxis(update, axis, 0)
    return result


def _donating(b: Any, x: Any, *args: Any) -> Any:
    return b.slice_update(b.concat([x]), *args, donate=True)


def _out_of_range(call: Any, *, negative: int) -> dict[str, Sample]:
    """For an axis of length 5."""
    bad = {"past-the-end": 5, "far-out": 10**6, "negative-out": negative}
    return {name: call(given_indices([0, index])).raising("IndexError") for name, index in bad.items()}


LEVELS = among(-3, -1, 0, 0, 1, 2, 4)

OPS = [
    Op(
        "take",
        np.take,
        {
            "last-axis": sample("bmn", indices("k", ids("n")), axis=-1),
            "first-axis": sample("nbm", indices("k", ids("n")), axis=0),
            "inner-axis": sample("bnm", indices("p", ids("n")), axis=1),
            "vector": sample("n", indices("p", ids("n"))),
            "negative-indices": sample("mn", indices("p", ids("n", negative=True)), axis=1),
            **{
                f"{dtype}-indices": sample("mn", indices("p", ids("n"), dtype), axis=1).only("float32")
                for dtype in ("int32", "int8", "uint8")
            },
            **_out_of_range(lambda bad: sample("mn", bad, axis=1), negative=-6),
        },
        ("first-axis",),
        scale="exact",
        nonempty="n",
    ),
    Op(
        "take_along_axis",
        lambda x, i, axis=-1: np.take_along_axis(x, i, axis),
        {
            "last-axis": sample("bmn", indices("bmk", ids("n")), axis=-1),
            "first-axis": sample("nm", indices("pm", ids("n")), axis=0),
            "negative-indices": sample("mn", indices("mp", ids("n", negative=True))),
            "broadcast-indices": sample("bmn", indices("11k", ids("n"))),
            "broadcast-source": sample("1n", indices("mk", ids("n"))),
            "int32-indices": sample("mn", indices("mp", ids("n"), "int32")).only("float32"),
            **_out_of_range(lambda bad: sample("n", bad), negative=-6),
        },
        ("first-axis",),
        scale="exact",
        nonempty="n",
    ),
    Op(
        "embedding",
        lambda weight, ids: weight[ids],
        {
            "plain": sample("nd", indices("bt", ids("n"))),
            "0-d-id": sample("nd", indices("", ids("n"))),
            "int32-ids": sample("nd", indices("p", ids("n"), "int32")).only("float32"),
            **_out_of_range(lambda bad: sample("nd", bad), negative=-1),
        },
        dtypes=FLOATS,
        scale="exact",
        nonempty="n",
    ),
    Op(
        "index_add",
        _index_add,
        {
            "first-axis": sample("nm", indices("p", ids("n")), "pm", axis=0),
            "last-axis": sample("bmn", indices("p", ids("n")), "bmp", axis=-1),
            "vector": sample("n", indices("p", ids("n"), "int32"), "p"),
            **_out_of_range(lambda bad: sample("n", bad, "2"), negative=-1),
        },
        ("last-axis",),
        dtypes=NUMBERS,
        nonempty="n",
    ),
    Op(
        "slice_update",
        _slice_update,
        {
            "inner-axis": sample("b6n", "b2n", 3, -2),
            "at-the-start": sample("nm", "2m", 0, 0),
            "at-the-end": sample("mn", "m1", 4, 1),
            "nothing": sample("mn", "m0", 2, 1),
            "donated": sample("mn", "m2", 1, 1).having(call=_donating).value_only(),
        },
        scale="exact",
    ),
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
            "infinite": sample(given([-INF, 0, 1, INF]), given([INF, -INF, 0.5]), side="right").only(*FLOATS),
            "large-integers": sample(
                given([2**53, 2**53 + 1, 2**53 + 2]), given([2**53 + 1, 2**53 + 2])
            ).only("int64"),
        },
        dtypes=REALS,
        scale="exact",
        differentiable=False,
        result=lambda _: "int64",
        without=("special-values", "views"),
    ),
]
