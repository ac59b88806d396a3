"""Factorizations, judged as LAPACK's tests do: by residual and orthogonality, never by their vectors."""

from typing import Any

import numpy as np

from ..._model.dtypes import Array
from ..._model.fills import (
    Draw,
    Fill,
    adjoint,
    definite,
    fill_maker,
    hermitian_part,
    indefinite,
    normal,
    spectrum,
    staircase,
)
from ..._model.inputs import Input, given
from ..._model.op import Function, Sample, fields, sample
from ..shared.reductions import beyond_squares
from .matrices import (
    EMPTY,
    NOT_SQUARE,
    WIDE,
    degenerate,
    general,
    matrix_op,
    not_finite,
    svdvals,
    three_shapes,
)

Properties = dict[str, tuple[Any, Any, Any]]


def _size(a: Array) -> Array:
    return abs(a).max((-2, -1), keepdims=True, initial=0)


def _orthonormal(columns: Array) -> tuple[Array, Array, float]:
    return adjoint(columns) @ columns, np.eye(columns.shape[-1]), 1.0


def _qr_properties(results: list[Array], a: Array, mode: str = "reduced") -> Properties:
    q, r = results
    return {
        "Q R": (q @ r, a, 2 * _size(a)),
        "Qᴴ Q": _orthonormal(q),
        "R below its diagonal": (np.tril(r, -1), 0, 0),
    }


def _svd_properties(results: list[Array], a: Array, full_matrices: bool = True) -> Properties:
    u, s, vh = results
    rank, values = s.shape[-1], svdvals(a)
    size = values.max(-1, keepdims=True, initial=0)
    return {
        "S": (s, values, size),
        "U S Vh": ((u[..., :rank] * s[..., None, :]) @ vh[..., :rank, :], a, size[..., None]),
        "Uᴴ U": _orthonormal(u),
        "Vh Vhᴴ": _orthonormal(adjoint(vh)),
    }


def _eigh_properties(results: list[Array], a: Array) -> Properties:
    w, v = results
    values, a = np.linalg.eigvalsh(a), _from_lower(a)
    size = abs(values).max(-1, keepdims=True, initial=0)
    return {
        "eigenvalues": (w, values, size),
        "V W Vᴴ": ((v * w[..., None, :]) @ adjoint(v), a, size[..., None]),
        "Vᴴ V": _orthonormal(v),
    }


# A vector times the conjugate of its own sum is the same whatever its sign or phase.
def _columns(xp: Any, vectors: Any) -> Any:
    return xp.multiply(vectors, xp.conj(xp.sum(vectors, axis=-2, keepdims=True)))


def _rows(xp: Any, vectors: Any) -> Any:
    return xp.multiply(vectors, xp.conj(xp.sum(vectors, axis=-1, keepdims=True)))


def _joint_phase(xp: Any, left: Any, right: Any) -> Any:
    """Depends on how the phases of the two factors go together."""
    return xp.multiply(left, xp.expand_dims(xp.sum(right, axis=-1), axis=-2))


def _svd_observable(xp: Any, factors: Any) -> tuple[Any, ...]:
    u, s, vh = factors
    full = u.shape[-1] != vh.shape[-2]  # then the extra vectors are arbitrary, and only S is used
    return _columns(xp, u), s, _rows(xp, vh), s if full else _joint_phase(xp, u, vh)


def _from_lower(a: Array) -> Array:
    return np.tril(a) + adjoint(np.tril(a, -1))


def _cholesky(a: Array, upper: bool = False) -> Array:
    factor = np.linalg.cholesky(hermitian_part(a))
    return adjoint(factor) if upper else factor


def hermitian(shape: Any, fill: Any = indefinite) -> Input:
    return Input(shape, fill, structure="hermitian")


@fill_maker
def _noise_above_diagonal(draw: Draw, fill: Fill) -> Array:
    return np.tril(fill(draw)) + np.triu(normal(draw), 1)


def _lower_only(fill: Fill, reference: Function) -> dict[str, Sample]:
    garbled = Input("bnn", _noise_above_diagonal(fill))
    return {"lower-triangle": sample(garbled).only(*WIDE).value_only().overriding(reference=reference)}


REPEATED = {
    "repeated-eigenvalues": sample(hermitian("bnn", spectrum(staircase(0, 1, repeats=3), hermitian=True)))
    .only(*WIDE)
    .value_only()
}

OPS = [
    matrix_op(
        "qr",
        np.linalg.qr,
        {
            **three_shapes(),
            **{f"complete-{name}": one.value_only() for name, one in three_shapes(mode="complete").items()},
            "complete-r-only": sample(general("bnm"), mode="complete").only(*WIDE).having(used=(1,)),
            **beyond_squares("bnm"),
            **not_finite(normal),
            **degenerate(),
        },
        varied=("wide",),
        call=fields("qr", "Q", "R"),
        properties=_qr_properties,
        outputs=2,
        observable=lambda xp, f: (_columns(xp, f[0]), _rows(xp, f[1]), _joint_phase(xp, *f)),
    ),
    matrix_op(
        "svd",
        np.linalg.svd,
        {
            **three_shapes(full_matrices=False),
            **{f"full-{name}": one.value_only() for name, one in three_shapes().items()},
            **degenerate(full_matrices=False),
            "full-values-only": sample(general("bnm")).only(*WIDE).having(used=(1,)),
            **not_finite(normal),
        },
        varied=("wide",),
        call=fields("svd", "U", "S", "Vh"),
        properties=_svd_properties,
        outputs=3,
        observable=_svd_observable,
    ),
    matrix_op("svdvals", svdvals, {**three_shapes(), **degenerate(), **not_finite(normal)}, varied=("wide",)),
    matrix_op(
        "eigh",
        lambda a: np.linalg.eigh(hermitian_part(a)),
        {
            "plain": sample(hermitian("bnn")),
            **REPEATED,
            **_lower_only(indefinite, np.linalg.eigh),
            **EMPTY,
            **NOT_SQUARE,
            **not_finite(indefinite),
        },
        call=fields("eigh", "eigenvalues", "eigenvectors"),
        properties=_eigh_properties,
        outputs=2,
        observable=lambda xp, f: (f[0], _columns(xp, f[1])),
    ),
    matrix_op(
        "eigvalsh",
        lambda a: np.linalg.eigvalsh(hermitian_part(a)),
        {
            "plain": sample(hermitian("bnn")),
            **REPEATED,
            **_lower_only(indefinite, np.linalg.eigvalsh),
            **EMPTY,
            **NOT_SQUARE,
            **not_finite(indefinite),
        },
    ),
    matrix_op(
        "cholesky",
        _cholesky,
        {
            "plain": sample(hermitian("bnn", definite)),
            "upper": sample(hermitian("bnn", definite), upper=True),
            **_lower_only(definite, np.linalg.cholesky),
            **EMPTY,
            **NOT_SQUARE,
            **not_finite(definite),
            "one-indefinite": sample(given([np.eye(2), [[1, 2], [2, 1]]])).only(*WIDE).raising("LinAlgError"),
        },
        varied=("upper",),
    ),
]
