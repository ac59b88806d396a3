"""Solvers, determinants and matrix norms."""

from typing import Any

import numpy as np

from ..._model.dtypes import Array
from ..._model.fills import (
    Draw,
    adjoint,
    as_fill,
    constant,
    distinct,
    normal,
    scaled,
    spectrum,
    well_conditioned,
)
from ..._model.inputs import Input, given
from ..._model.op import Sample, fields, sample
from ..shared.common import INF
from ..shared.reasons import NEAR_THE_CUTOFF, OUT_OF_RANGE, REFUSES_NAN
from ..shared.reductions import beyond_squares
from .matrices import (
    DEAR,
    EMPTY,
    NOT_SQUARE,
    WIDE,
    degenerate,
    general,
    matrix_op,
    not_finite,
    rank_two,
    svdvals,
    three_shapes,
)


def _solve(a: Array, b: Array) -> Array:
    if b.ndim == 1:
        return _solve(a, b[:, None])[..., 0]
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    return np.linalg.solve(a, np.broadcast_to(b, batch + b.shape[-2:]))


def _cutoff(values: Array, rtol: Any) -> Array:
    """The inputs leave a wide gap around every dtype's default."""
    return values[..., :1] * np.asarray(1e-7 if rtol is None else rtol)[..., None]


def _pinv(a: Array, rtol: Any = None) -> Array:
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return (adjoint(vh) * np.where(s > _cutoff(s, rtol), 1 / s, 0)[..., None, :]) @ adjoint(u)


def _matrix_rank(a: Array, rtol: Any = None) -> Array:
    s = svdvals(a)
    return np.sum(s > _cutoff(s, rtol), -1)


def _cholesky_solve(b: Array, factor: Array, upper: bool = False) -> Array:
    lower = adjoint(np.triu(factor)) if upper else np.tril(factor)
    return _solve(lower @ adjoint(lower), b)


def _lstsq(a: Array, b: Array, rtol: Any = None) -> tuple[Array, Array, Array]:
    return _pinv(a, rtol) @ b, _matrix_rank(a, rtol), svdvals(a)


def _matrix_norm(a: Array, keepdims: bool = False, ord: Any = "fro") -> Array:
    return np.linalg.norm(a, ord, (-2, -1), keepdims)


@as_fill
def _dominant(draw: Draw) -> Array:
    """Both triangles are well conditioned; the one that isn't asked for must be ignored."""
    order = draw.shape[-1]
    return (
        normal(draw) / (order + 1) + np.eye(order) * draw.rng.choice([-1.5, 1, 2], draw.shape[:-1])[..., None]
    )


@as_fill
def _distinct_sums(draw: Draw) -> Array:
    """No two rows or columns tie in their 1-norms."""
    return distinct(draw) * draw.rng.uniform(1, 1.1, draw.shape)


def _solves(a: Any, **kwargs: Any) -> dict[str, Sample]:
    return {
        "plain": sample(Input("bnn", a), "bnk", **kwargs),
        "vector": sample(Input("nn", a), "n", **kwargs),
        "batch-and-vector": sample(Input("bnn", a), "n", **kwargs),
        "shared-right-side": sample(Input("bnn", a), "nk", **kwargs),
        "shared-matrix": sample(Input("nn", a), "bnk", **kwargs),
        "broadcast-batch": sample(Input("21mm", a), "13m2", **kwargs),
        "square-batch": sample(Input("mmm", a), "mm", **kwargs),
        "no-right-sides": sample(Input("bnn", a), "bn0", **kwargs).value_only(),
        "bad-shapes": sample(Input("nn", a), "km", **kwargs).raising("ValueError"),
    }


SINGULAR = given([[1.0, 2.0], [2.0, 4.0]])
PIVOTING = {"needs-pivoting": sample(given([[0.0, 1, 0], [0, 0, 2], [-3, 0, 1e-6]])).only(*WIDE)}
GAPPED = Input("bkk", spectrum(constant([1, 0.5, 0.02, 0.01])))
CUTOFFS = {
    "rtol": sample(GAPPED, rtol=0.1).only(*WIDE).at_this_size(),
    "rtol-of-large": sample(Input("bkk", scaled(GAPPED.values, 1e3)), rtol=0.1).only("float32").value_only(),
    "rtol-for-each": sample(GAPPED, rtol=given([0.1, 0.001], "float32", auxiliary=True))
    .at_this_size()
    .only("float32")
    .value_only(),
}

OPS = [
    matrix_op(
        "solve",
        _solve,
        {
            **_solves(well_conditioned),
            "needs-pivoting": sample(*PIVOTING["needs-pivoting"].args, "32").only(*WIDE),
            "singular": sample(SINGULAR, "22").raising("LinAlgError").having(profile="full"),
            **not_finite(well_conditioned, Input((40, 2))),
        },
        broadcasts="b",
        promotes=True,
    ),
    matrix_op(
        "solve_triangular",
        lambda a, b, upper=False: _solve(np.triu(a) if upper else np.tril(a), b),
        {
            **_solves(_dominant, upper=False),
            "upper": sample(Input("bnn", _dominant), "bnk", upper=True),
            **not_finite(_dominant, Input((40, 2)), upper=False, below_diagonal=True),
            "singular": sample(given([[1.0, 0.0], [2.0, 0.0]]), "22", upper=False)
            .raising("LinAlgError")
            .having(profile="full"),
        },
        varied=("upper",),
        promotes=True,
        without=REFUSES_NAN,
    ),
    matrix_op(
        "cholesky_solve",
        _cholesky_solve,
        {
            "plain": sample("bnk", Input("bnn", _dominant)),
            "upper": sample("bnk", Input("bnn", _dominant), upper=True),
            "vector": sample("n", Input("nn", _dominant)),
            "shared-factor": sample("bnk", Input("nn", _dominant)),
            "singular": sample("22", given([[1.0, 0.0], [2.0, 0.0]]))
            .raising("LinAlgError")
            .having(profile="full"),
            "bad-shapes": sample("km", Input("nn", _dominant)).raising("ValueError"),
        },
        promotes=True,
        longest=DEAR,
        without=REFUSES_NAN,
    ),
    matrix_op(
        "lstsq",
        _lstsq,
        {
            "tall": sample(general("bnm"), "bnk"),
            "wide": sample(general("bmn"), "bmk"),
            "vector": sample(general("nm"), "n"),
            "shared-matrix": sample(general("nm"), "bnk"),
            "rtol": sample(GAPPED, "bkm", rtol=0.1).only(*WIDE).at_this_size(),
            "rank-deficient": sample(Input("bnk", rank_two), "bnm").only(*WIDE).value_only(),
            "one-singular": sample(given([np.eye(2), [[1.0, 2], [2, 4]], np.zeros((2, 2))]), "321")
            .only(*WIDE)
            .value_only(),
            "130-by-65": sample(general((130, 65)), Input((130, 2))).only(*WIDE).value_only(),
            "no-rows": sample("b0n", "b0k").only("float32").value_only(),
            "bad-shapes": sample(general("nm"), "mk").raising("ValueError"),
            **not_finite(normal, Input((40, 2))),
        },
        call=fields("lstsq", "solution", "rank", "singular_values"),
        observable=lambda xp, results: results[:1],
        longest=DEAR,
        promotes=True,
        without=NEAR_THE_CUTOFF,
    ),
    matrix_op(
        "inv",
        np.linalg.inv,
        {
            "plain": sample(general("bnn")),
            **PIVOTING,
            **EMPTY,
            **NOT_SQUARE,
            **not_finite(well_conditioned),
        },
    ),
    matrix_op(
        "pinv", _pinv, {**three_shapes(), **degenerate(), **CUTOFFS, **not_finite(normal)}, varied=("wide",)
    ),
    matrix_op(
        "matrix_rank",
        _matrix_rank,
        {**three_shapes(), **degenerate(), **CUTOFFS, **not_finite(normal)},
        scale="exact",
        differentiable=False,
        result=lambda _: "int64",
        without=NEAR_THE_CUTOFF,
    ),
    matrix_op(
        "det",
        np.linalg.det,
        {
            "plain": sample(general("bnn")),
            **{f"order-{n}": sample(general(f"b{n}{n}")) for n in (2, 3, 4)},
            **PIVOTING,
            **EMPTY,
            **NOT_SQUARE,
            **not_finite(well_conditioned),
            "singular": sample(SINGULAR).only(*WIDE),
            "singular-order-3": sample(Input("bmm", rank_two)).only(*WIDE),
            "singular-order-4": sample(
                given([[1.0, 2, 0, 1], [0, 1, 3, 1], [2, 0, 1, 1], [1, 2, 0, 1]])
            ).only(*WIDE),
        },
        without=OUT_OF_RANGE,
    ),
    matrix_op(
        "slogdet",
        np.linalg.slogdet,
        {
            "plain": sample(general("bnn")),
            **{f"order-{n}": sample(general(f"b{n}{n}")) for n in (2, 3)},
            **PIVOTING,
            **EMPTY,
            **NOT_SQUARE,
            **not_finite(well_conditioned),
            "singular": sample(SINGULAR).only("float32").value_only(),
            "overflowing-order-3": sample(Input("b33", scaled(well_conditioned, 1e20))).only("float32"),
        },
        call=fields("slogdet", "sign", "logabsdet"),
        cancellation=lambda a: 1,
    ),
    matrix_op(
        "matrix_power",
        np.linalg.matrix_power,
        {
            "cube": sample(general("bnn"), 3),
            **{f"power={n}": sample(general("bkk"), n) for n in (0, 1, 2, 6, -1, -3)},
            "not-square": sample("mn", 2).raising("ValueError"),
        },
        without=OUT_OF_RANGE,
    ),
    matrix_op(
        "matrix_norm",
        _matrix_norm,
        {
            "frobenius": sample("bmn"),
            **beyond_squares("bmn"),
            "keepdims": sample("bmn", keepdims=True),
            **{f"ord={ord}": sample(general("bmn"), ord=ord) for ord in ("nuc", 2, -2)},
            **{
                f"ord={ord}": sample(Input("bmn", _distinct_sums), ord=ord).only(*WIDE)
                for ord in (1, -1, INF, -INF)
            },
            "ord=nuc-keepdims": sample(general("2bnm"), ord="nuc", keepdims=True),
            "ord=1-keepdims": sample("2bnm", ord=1, keepdims=True).value_only(),
            "kink": sample(given([[0.0, 0.0]])).at_kink(),
            "all-options": sample(general("bmn"), ord="nuc", keepdims=True).crossed(),
        },
        longest=2**17,
    ),
]
