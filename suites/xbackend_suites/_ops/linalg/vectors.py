"""Diagonals, traces, and the products and norms of vectors."""

from typing import Any

import numpy as np

from ..._model.dtypes import HALVES, INEXACT, Array
from ..._model.fills import Draw, among, as_fill, distinct, identity, signs
from ..._model.inputs import Input, given
from ..._model.op import sample
from ..shared.common import INF, NAN, ROWS, last_length, movement, product
from ..shared.reductions import beyond_squares, pairwise_sum, reduction


def _vector_norm(x: Array, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Array:
    sizes = abs(x)
    if ord in (INF, -INF):
        return (np.max if ord > 0 else np.min)(sizes, axis, keepdims=keepdims)
    if ord == 0:
        return np.sum(sizes != 0, axis, keepdims=keepdims) * 1.0
    return pairwise_sum(sizes**ord, axis, keepdims) ** (1 / ord)


@as_fill
def _distinct_sizes(draw: Draw) -> Array:
    """No two moduli tie, as those of x and −x would."""
    return (1 + draw.rng.permutation(draw.size).reshape(draw.shape)) / 8 * signs(draw)


def _diagonal(x: Array, offset: int = 0) -> Array:
    return np.diagonal(x, np.clip(offset, -x.shape[-2], x.shape[-1]), -2, -1)


def _trace(x: Array, offset: int = 0, dtype: str | None = None) -> Array:
    return _diagonal(x * 1.0 if dtype in INEXACT else x, offset).sum(-1)


OPS = [
    reduction(
        "vector_norm",
        _vector_norm,
        more={
            **{
                f"ord={ord}": sample(Input("bmn", _distinct_sizes), axis=-1, ord=ord)
                for ord in (1, 3, 0.5, -1, -2, INF, -INF)
            },
            **beyond_squares("mn"),
            "ord=0": sample(Input("bmn", among(0, 1.5, -2)), axis=-1, ord=0).value_only(),
            **{
                f"ord={ord}-with-nan": sample(given([1.0, NAN, -2.0]), ord=ord)
                .only(*INEXACT)
                .value_only()
                .alone()
                for ord in (INF, -INF)
            },
            "ord=1-two-axes": sample(Input("bmn", distinct), axis=(0, 2), ord=1),
            "ord=inf-all-axes": sample(Input("bmn", _distinct_sizes), ord=INF, keepdims=True),
            "ord=3-with-zeros": sample(given([0.0, 2.0, -1.0]), ord=3).only("float32"),
            "kink": sample(given([0.0, 0.0])).at_kink(),
            "ord=1-kink": sample(given([0.0, 2.0, 0.0]), ord=1).at_kink(),
            "ord=inf-kink": sample(given([-2.0, 2.0, 1.0]), ord=INF).at_kink(),
        },
        options={"ord": 3},
        dtypes=INEXACT,
    ),
    movement(
        "diagonal",
        _diagonal,
        {
            "plain": sample("bmn"),
            **{f"offset={k}": sample("bmn", offset=k) for k in (1, 3, -1, 6, -4)},
            "all-options": sample("bmn", offset=2).crossed(),
        },
    ),
    product("outer", np.outer, {"plain": sample("m", "n")}, lambda x, y: 1, independent={"m": 0}),
    product(
        "cross",
        np.cross,
        {
            "last-axis": sample("bm3", "bm3", axis=-1),
            "inner-axis": sample("b3n", "b3n", axis=-2),
            "three-by-three": sample("33", "33"),
            "broadcast-batch": sample("b13", "m3"),
            "bad-length": sample("mk", "mk").raising("ValueError"),
            "all-options": sample("b3n", "b3n", axis=-2).crossed(),
        },
        lambda *_, **__: 2,
        broadcasts="bm",
        independent=ROWS,
    ),
    product(
        "trace",
        _trace,
        {
            "plain": sample("bmn"),
            "square": sample("bnn"),
            **{f"offset={k}": sample("bmn", offset=k) for k in (1, -2, 9)},
            "long": sample(Input((600, 600), identity)).only("bfloat16").value_only(),
            "as-float32": sample("bmn", dtype="float32").only("bfloat16", "int32"),
            "all-options": sample("bnn", offset=1, dtype="float32").only(*HALVES, "int32").crossed(),
        },
        last_length,
        result=lambda dtype: dtype if dtype in (*INEXACT, "uint64") else "int64",
        independent={"b": 0},
    ),
]
