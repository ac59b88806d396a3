"""Solvers, determinants and matrix norms, and what all of linalg's declarations share."""

from typing import Any

import numpy as np

from .._checks.bounds import lapack_terms
from .._model.dtypes import INEXACT, Array
from .._model.fills import Draw, adjoint, distinct, normal, spectrum, well_conditioned, with_entries
from .._model.inputs import Input, given
from .._model.op import Function, Op, Sample, fields, sample
from .reductions import beyond_squares

NAN, INF = np.nan, np.inf
WIDE = ("float32", "float64", "complex64")


def op(name: str, reference: Function, samples: dict[str, Sample], **more: Any) -> Op:
    defaults = {"scale": "normwise", "independent": {"b": 0}, "nonempty": "mnk", "longest": 65}
    return Op(name, reference, samples, dtypes=INEXACT, terms=_terms, **{**defaults, **more})


def _terms(a: Array, *_: Any, **__: Any) -> float:
    return lapack_terms(max(a.shape[-2:]))


def svdvals(a: Array) -> Array:
    return np.linalg.svd(a, compute_uv=False)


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


def _matrix_norm(a: Array, keepdims: bool = False, ord: Any = "fro") -> Array:
    return np.linalg.norm(a, ord, (-2, -1), keepdims)


def _dominant(draw: Draw) -> Array:
    """Both triangles are well conditioned; the one that isn't asked for must be ignored."""
    order = draw.shape[-1]
    return (
        normal(draw) / (order + 1) + np.eye(order) * draw.rng.choice([-1.5, 1, 2], draw.shape[:-1])[..., None]
    )


def _rank_two(draw: Draw) -> Array:
    """Small integers, so that it is singular in every dtype and not just nearly."""
    *batch, rows, columns = draw.shape
    left, right = draw.rng.integers(-2, 3, (*batch, rows, 2)), draw.rng.integers(-2, 3, (*batch, 2, columns))
    left[..., :2, :], right[..., :2] = 3 * np.eye(2), 3 * np.eye(2)
    return left @ right


def general(shape: Any) -> Input:
    return Input(shape, well_conditioned)


def not_finite(fill: Any, *rest: Any, below_diagonal: bool = False, **kwargs: Any) -> dict[str, Sample]:
    """Large enough that LAPACK gives up, where on a small matrix it loops for ever."""
    bad = {"with-nan": NAN, "with-inf": INF}
    return {
        name: sample(
            Input((40, 40), with_entries(fill, [1, 1, value] if below_diagonal else [value])), *rest, **kwargs
        )
        .raising("LinAlgError")
        .having(profile="full")
        for name, value in bad.items()
    }


def degenerate(**kwargs: Any) -> dict[str, Sample]:
    return {
        "rank-deficient": sample(Input("bnk", _rank_two), **kwargs).only(*WIDE).value_only(),
        "zero": sample(given(np.zeros((2, 4, 3))), **kwargs).only("float32").value_only(),
        "all-ones": sample(given(np.ones((9, 9))), **kwargs).only(*WIDE).value_only(),
        "no-rows": sample("b0n", **kwargs).only("float32").value_only(),
        "no-columns": sample("bn0", **kwargs).only("float32").value_only(),
    }


def three_shapes(**kwargs: Any) -> dict[str, Sample]:
    return {name: sample(general(shape), **kwargs) for name, shape in SHAPES.items()}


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


SHAPES = {"tall": "bnm", "wide": "bmn", "square": "bkk"}
SINGULAR = given([[1.0, 2.0], [2.0, 4.0]])
NOT_SQUARE = {"not-square": sample("mn").raising("ValueError")}
EMPTY = {"order-0": sample("b00").only("float32").value_only()}
PIVOTING = {"needs-pivoting": sample(given([[0.0, 1, 0], [0, 0, 2], [-3, 0, 1e-6]])).only(*WIDE)}
GAPPED = Input("bkk", spectrum(lambda n: [1, 0.5, 0.02, 0.01]))
CUTOFFS = {
    "rtol": sample(GAPPED, rtol=0.1).only(*WIDE),
    "rtol-of-large": sample(Input("bkk", lambda draw: 1e3 * GAPPED.values(draw)), rtol=0.1)
    .only("float32")
    .value_only(),
    "rtol-for-each": sample(GAPPED, rtol=given([0.1, 0.001], "float32", auxiliary=True))
    .only("float32")
    .value_only(),
}

OPS = [
    op(
        "solve",
        _solve,
        {
            **_solves(well_conditioned),
            "needs-pivoting": sample(*PIVOTING["needs-pivoting"].args, "32").only(*WIDE),
            "singular": sample(SINGULAR, "22").raising("LinAlgError").having(profile="full"),
            **not_finite(well_conditioned, Input((40, 2))),
        },
        promotes=True,
    ),
    op(
        "solve_triangular",
        lambda a, b, upper: _solve(np.triu(a) if upper else np.tril(a), b),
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
        without=("special-values",),
    ),
    op(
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
    op("pinv", _pinv, {**three_shapes(), **degenerate(), **CUTOFFS, **not_finite(normal)}, varied=("wide",)),
    op(
        "matrix_rank",
        _matrix_rank,
        {**three_shapes(), **degenerate(), **CUTOFFS, **not_finite(normal)},
        scale="exact",
        differentiable=False,
        result=lambda _: "int64",
        without=("matrices",),
    ),
    op(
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
            "singular-order-3": sample(Input("bmm", _rank_two)).only(*WIDE),
            "singular-order-4": sample(
                given([[1.0, 2, 0, 1], [0, 1, 3, 1], [2, 0, 1, 1], [1, 2, 0, 1]])
            ).only(*WIDE),
        },
        without=("magnitudes",),
    ),
    op(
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
            "overflowing-order-3": sample(Input("b33", lambda draw: 1e20 * well_conditioned(draw))).only(
                "float32"
            ),
        },
        call=fields("slogdet", "sign", "logabsdet"),
        cancellation=lambda a: 1,
    ),
    op(
        "matrix_power",
        np.linalg.matrix_power,
        {
            "cube": sample(general("bnn"), 3),
            **{f"power={n}": sample(general("bkk"), n) for n in (0, 1, 2, 6, -1, -3)},
            "not-square": sample("mn", 2).raising("ValueError"),
        },
        without=("magnitudes",),
    ),
    op(
        "matrix_norm",
        _matrix_norm,
        {
            "frobenius": sample("bmn"),
            **beyond_squares("bmn"),
            "keepdims": sample("bmn", keepdims=True),
            **{f"ord={ord}": sample(general("bmn"), ord=ord) for ord in ("nuc", 2, -2)},
            **{
                f"ord={ord}": sample(
                    Input("bmn", lambda draw: distinct(draw) * draw.rng.uniform(1, 1.1, draw.shape)), ord=ord
                ).only(*WIDE)
                for ord in (1, -1, INF, -INF)
            },
            "ord=nuc-keepdims": sample(general("2bnm"), ord="nuc", keepdims=True),
            "ord=1-keepdims": sample("2bnm", ord=1, keepdims=True).value_only(),
            "kink": sample(given([[0.0, 0.0]])).at_kink(),
        },
        longest=2**17,
    ),
]
