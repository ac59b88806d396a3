"""Matrix and vector products."""

from typing import Any

import numpy as np

from .._model.dtypes import INEXACT, NUMBERS, Array
from .._model.fills import adjoint
from .._model.inputs import Input
from .._model.op import Function, Op, Sample, sample

ROWS = {"b": 0, "m": 1}


def op(name: str, reference: Function, samples: dict[str, Sample], terms: Function, **fields: Any) -> Op:
    return Op(name, reference, samples, terms=terms, **{"dtypes": NUMBERS, "promotes": True, **fields})


def last_length(x: Array, *_: Any, **__: Any) -> int:
    return x.shape[-1]


def _largest(*args: Any, **_: Any) -> int:
    return max(max(arg.shape, default=1) for arg in args if isinstance(arg, np.ndarray))


def _bmm_pullback(cotangent: Array, a: Array, b: Array) -> tuple[Array, Array]:
    return cotangent @ adjoint(b), adjoint(a) @ cotangent


def _vecdot(x: Array, y: Array, axis: int = -1) -> Array:
    return np.sum(np.conj(x) * y, axis)


def _trace(x: Array, offset: int = 0, dtype: str | None = None) -> Array:
    return np.trace(x * 1.0 if dtype in INEXACT else x, offset, -2, -1)


def _einsum(spec: str, *shapes: str) -> Sample:
    return Sample(spec, *map(Input, shapes))


OPS = [
    op(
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
    op(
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
        independent=ROWS,
    ),
    op(
        "vecdot",
        _vecdot,
        {
            "last-axis": sample("bmk", "bmk", axis=-1),
            "inner-axis": sample("bkm", "bkm", axis=-2),
            "broadcast-batch": sample("b1k", "mk"),
            "vectors": sample("k", "k"),
            "bad-lengths": sample("mk", "mn").raising("ValueError"),
        },
        _largest,
        independent=ROWS,
    ),
    op(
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
    op("outer", np.outer, {"plain": sample("m", "n")}, lambda x, y: 1, independent={"m": 0}),
    op(
        "cross",
        np.cross,
        {
            "last-axis": sample("bm3", "bm3", axis=-1),
            "inner-axis": sample("b3n", "b3n", axis=-2),
            "three-by-three": sample("33", "33"),
            "broadcast-batch": sample("b13", "m3"),
            "bad-length": sample("mk", "mk").raising("ValueError"),
        },
        lambda *_, **__: 2,
        independent=ROWS,
    ),
    op(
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
    ),
    op(
        "trace",
        _trace,
        {
            "plain": sample("bmn"),
            "square": sample("bnn"),
            **{f"offset={k}": sample("bmn", offset=k) for k in (1, -2, 9)},
            "long": sample(Input((600, 600), lambda draw: np.eye(600))).only("bfloat16").value_only(),
            "as-float32": sample("bmn", dtype="float32").only("bfloat16", "int32"),
        },
        last_length,
        result=lambda dtype: dtype if dtype in INEXACT else "int64",
        independent={"b": 0},
    ),
]
