"""Gathers, scatters and selection."""

from typing import Any

import numpy as np

import xbackend as xb

from .._model.dtypes import NUMBERS, Array
from .._model.fills import ids
from .._model.inputs import indices, mask
from .._model.op import Op, sample
from .shared.common import out_of_range


def _index_add(x: Array, ids: Array, values: Array, axis: int = 0) -> Array:
    result = x.astype(np.result_type(x, values))
    np.add.at(np.moveaxis(result, axis, 0), ids, np.moveaxis(values, axis, 0))
    return result


def _slice_update(x: Array, update: Array, start: int, axis: int) -> Array:
    result = x.copy()
    np.moveaxis(result, axis, 0)[start : start + update.shape[axis]] = np.moveaxis(update, axis, 0)
    return result


def _donating(b: xb.Backend, x: Any, update: Any, start: int, axis: int) -> Any:
    return b.slice_update(b.concat([x]), update, start, axis, donate=True)


OPS = [
    Op(
        "where",
        np.where,
        {
            "plain": sample(mask("bmn"), "bmn", "bmn"),
            "broadcast-condition": sample(mask("m1"), "bmn", "n"),
            "0-d-condition": sample(mask(()), "bmn", "bmn"),
        },
        slopes=lambda c, x, y: (0, c, 1 - c),
        scale="exact",
        elementwise=True,
        promotes=True,
    ),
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
                for dtype in ("int32", "int8", "uint8", "uint32", "uint64")
            },
            **out_of_range(lambda bad: sample("mn", bad, axis=1), negative=-6),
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
            **out_of_range(lambda bad: sample("n", bad), negative=-6),
        },
        ("first-axis",),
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
            **out_of_range(
                lambda bad: sample("n", bad, "2"), negative=-1, convention="a negative id counts from the end"
            ),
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
            "donated": sample("mn", "m2", 1, 1).overriding(call=_donating).value_only(),
        },
        scale="exact",
    ),
]
