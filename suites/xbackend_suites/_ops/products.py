"""Matrix and vector products."""

from typing import Any

import numpy as np

from .._model.dtypes import Array
from .._model.fills import adjoint
from .._model.inputs import Input
from .._model.op import Sample, sample
from .shared.common import ROWS, last_length, product


def _largest(*args: Any, **_: Any) -> int:
    return max(max(arg.shape, default=1) for arg in args if isinstance(arg, np.ndarray))


def _bmm_pullback(cotangent: Array, a: Array, b: Array) -> tuple[Array, Array]:
    return cotangent @ adjoint(b), adjoint(a) @ cotangent


def _vecdot(x: Array, y: Array, axis: int = -1) -> Array:
    return np.sum(np.conj(x) * y, axis)


def _einsum(spec: str, *shapes: str) -> Sample:
    return Sample(spec, *map(Input, shapes))


OPS = [
    product(
        "bmm",
        np.matmul,
        {
            "plain": sample("bmk", "bkn"),
            "bad-inner": sample("bmk", "bnk").raising("ValueError"),
            "bad-batch": sample("2mk", "3kn").raising("ValueError"),
        },
        last_length,
        pullback=_bmm_pullback,
        independent=ROWS,
        any_rank=False,
    ),
    product(
        "matmul",
        np.matmul,
        {
            "batched": sample("bmk", "bkn"),
            "shared-right": sample("bmk", "kn"),
            "matrix-vector": sample("bmk", "k"),
            "vector-matrix": sample("k", "bkn"),
            "vectors": sample("k", "k"),
            "matrices": sample("mk", "kn"),
            "shared-left": sample("mk", "bkn"),
            "broadcast-batch": sample("21mk", "13kn"),
            "tiles": sample(Input((65, 129)), Input((129, 67))).only(
                "float32", "float16", "bfloat16", "complex64"
            ),
            "bad-inner": sample("mk", "nk").raising("ValueError"),
            "bad-batch": sample("2mk", "3kn").raising("ValueError"),
        },
        last_length,
        varied=("shared-right", "matrix-vector", "vector-matrix"),
        broadcasts="b",
        independent=ROWS,
    ),
    product(
        "vecdot",
        _vecdot,
        {
            "last-axis": sample("bmk", "bmk", axis=-1),
            "inner-axis": sample("bkm", "bkm", axis=-2),
            "broadcast-batch": sample("b1k", "mk"),
            "vectors": sample("k", "k"),
            "bad-lengths": sample("mk", "mn").raising("ValueError"),
            "all-options": sample("bkn", "bkn", axis=-2).crossed(),
        },
        _largest,
        broadcasts="bm",
        independent=ROWS,
    ),
    product(
        "tensordot",
        np.tensordot,
        {
            "one-axis": sample("bmk", "kn", axes=1),
            "two-axes": sample("bmk", "mkn"),
            "outer": sample("m", "kn", axes=0),
            "listed": sample("kbm", "mnk", axes=((0, 2), (2, 0))),
            "negative-axes": sample("bkm", "nk", axes=((-2,), (-1,))),
            "everything": sample("mk", "mk"),
        },
        _largest,
        independent=ROWS,
    ),
    product(
        "einsum",
        np.einsum,
        {
            "batched": _einsum("bmk,bkn->bmn", "bmk", "bkn"),
            "transposed-result": _einsum("mk,nk->nm", "mk", "nk"),
            "implicit": _einsum("zk,ka", "mk", "kn"),
            "ellipsis": _einsum("...mk,...k->...m", "2bmk", "bk"),
            "trace": _einsum("ii", "nn"),
            "diagonal": _einsum("bii->bi", "bnn"),
            "repeated-and-summed": _einsum("iij,jk->ik", "mmk", "kn"),
            "permutation": _einsum("ijk->kij", "bmn"),
            "sum": _einsum("ijk->j", "bmn"),
            "summed-in-one-operand": _einsum("ij,jk->k", "mk", "kn"),
            "outer": _einsum("i,j->ij", "m", "n"),
            "three-operands": _einsum("ij,jk,kl->il", "mk", "kn", "np"),
            "heads": _einsum("bhtd, bhsd -> bhts", "bhtd", "bhsd"),
            "0-d-operand": _einsum(",ij->ij", "", "mn"),
            "broadcast-axis": _einsum("ij,ij->i", "m1", "mn"),
            "bad-lengths": _einsum("ij,jk->ik", "mk", "nk").raising("ValueError"),
        },
        _largest,
        independent=ROWS,
        any_rank=False,
        broadcasts="bk",
    ),
]
