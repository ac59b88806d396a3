"""Ops that move elements without changing them."""

from typing import Any

import numpy as np

from .._model.dtypes import HALVES
from .._model.fills import positive
from .._model.inputs import Input, given_indices
from .._model.op import Sample, sample
from .shared.common import movement


def _copies(*args: Any, **kwargs: Any) -> Sample:
    """A sample that copies each element thousands of times, so that its gradient is a long sum."""
    return sample(*args, **kwargs).only(*HALVES).having(cotangent=Input((), positive))


OPS = [
    movement(
        "reshape",
        lambda x, shape, copy=None: x.reshape(shape),
        {
            "flatten": sample("bmn", (-1,)),
            "split": sample("bmn", (5, -1, 2)),
            "copy": sample("bmn", (6, 5), copy=True).at_this_size(),
            "to-0-d": sample("11", ()),
            "empty": sample("20n", (0, 7)),
            "empty-last": sample("30", (5, 0)),
            "bad-size": sample("bmn", (7, 4)).raising("ValueError"),
        },
    ),
    movement(
        "permute_dims",
        np.transpose,
        {
            "cycle": sample("bmn", (2, 0, 1)),
            "rank-6": sample("2b1m2n", (4, 0, 5, 2, 1, 3)),
            "0-d": sample("", ()),
            "repeated-axis": sample("bmn", (0, 0, 1)).raising("ValueError"),
        },
        any_rank=False,
    ),
    movement("matrix_transpose", lambda x: np.swapaxes(x, -1, -2), {"plain": sample("bmn")}),
    movement(
        "moveaxis",
        np.moveaxis,
        {
            "last-to-first": sample("bmn", -1, 0),
            "first-to-last": sample("bmn", 0, 2),
            "several": sample("bmnk", (0, -1), (2, 0)),
        },
    ),
    movement(
        "expand_dims",
        lambda x, axis=0: np.expand_dims(x, axis),
        {
            "inner-axis": sample("bmn", axis=-2),
            "first": sample("mn", axis=0),
            "last": sample("mn", axis=2),
            "0-d": sample("", axis=-1),
        },
    ),
    movement(
        "squeeze",
        np.squeeze,
        {
            "inner-axis": sample("bm1n", axis=-2),
            "several": sample("1m1n1", axis=(0, -1)),
            "to-0-d": sample("1", axis=0),
            "not-one": sample("mn", axis=0).raising("ValueError").having(convention="a longer axis stays"),
        },
    ),
    movement(
        "flip",
        np.flip,
        {
            "last-axis": sample("bmn", axis=-1),
            "all-axes": sample("bmn"),
            "two-axes": sample("bmn", axis=(0, -2)),
            "0-d": sample(""),
        },
    ),
    movement(
        "roll",
        np.roll,
        {
            "last-axis": sample("bmn", 2, axis=-1),
            "flat": sample("bmn", 7),
            "backwards": sample("bmn", -1, axis=1),
            "past-the-end": sample("bmn", -13, axis=2),
            "two-axes": sample("bmn", (1, -2), axis=(0, -1)),
            "one-shift-two-axes": sample("bmn", 1, axis=(1, 2)),
            "no-shift": sample("bmn", 0, axis=0),
        },
    ),
    movement(
        "broadcast_to",
        np.broadcast_to,
        {
            "plain": sample("315", (2, 3, 4, 5)),
            "0-d": sample("", (2, 3)),
            "to-empty": sample("15", (0, 5)),
            "long": _copies("2", (4100, 2)),
            "bad-shape": sample("mn", (3, 4)).raising("ValueError"),
        },
    ),
    movement(
        "broadcast_arrays",
        np.broadcast_arrays,
        {
            "plain": sample("b1n", "m1"),
            "three": sample("n", "", "m1"),
            "one": sample("mn"),
        },
        outputs=2,
    ),
    movement(
        "concat",
        lambda arrays, axis=0: np.concatenate(arrays, axis),
        {
            "last-axis": sample([Input("bmn"), Input("bmk")], axis=-1),
            "first-axis": sample([Input("mn"), Input("1n"), Input("kn")]),
            "flat": sample([Input("mn"), Input("k")], axis=None),
            "one": sample([Input("mn")], axis=1),
            "bad-shapes": sample([Input("mn"), Input("mk")]).raising("ValueError"),
        },
        promotes=True,
    ),
    movement(
        "stack",
        np.stack,
        {
            "inner-axis": sample([Input("bmn"), Input("bmn")], axis=-2),
            "first": sample([Input("mn"), Input("mn"), Input("mn")]),
            "last": sample([Input("mn"), Input("mn")], axis=2),
            "0-d": sample([Input(""), Input("")]),
            "bad-shapes": sample([Input("mn"), Input("mk")]).raising("ValueError"),
        },
        promotes=True,
    ),
    movement(
        "unstack",
        lambda x, axis=0: tuple(np.moveaxis(x, axis, 0)),
        {
            "inner-axis": sample("b3n", axis=-2),
            "first": sample("mn"),
            "vector": sample("m"),
        },
        outputs=3,
    ),
    movement(
        "tile",
        np.tile,
        {
            "plain": sample("bmn", (2, 1, 3)),
            "fewer": sample("bmn", (2,)),
            "more": sample("n", (2, 1, 2)),
            "none": sample("mn", (0, 2)),
            "long": _copies("2", (4100,)),
        },
    ),
    movement(
        "repeat",
        np.repeat,
        {
            "inner-axis": sample("bmn", 2, axis=-2),
            "flat": sample("mn", 3),
            "none": sample("mn", 0, axis=1),
            "counts": sample("mn", given_indices([2, 0, 3]), axis=0),
            "one-count": sample("mn", given_indices([2]), axis=-1),
            "flat-counts": sample("22", given_indices([1, 2, 0, 3])),
            "long": _copies("2", 4100),
        },
    ),
]
