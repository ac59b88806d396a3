"""Eigenvalues and the exponential of general matrices."""

from typing import Any

import numpy as np
import scipy.linalg

from ..._model.dtypes import Array
from ..._model.fills import indefinite, normal, scaled, well_conditioned
from ..._model.inputs import Input, given
from ..._model.op import fields, sample
from ..shared.reasons import OVERFLOWS_AT_ONCE
from .matrices import DEAR, EMPTY, NOT_SQUARE, WIDE, general, matrix_op, not_finite

Properties = dict[str, tuple[Any, Any, Any]]


def _norm(a: Array) -> Array:
    return np.sqrt(np.sum(abs(a) ** 2, (-2, -1)))


def _eig(a: Array) -> tuple[Array, Array]:
    values, vectors = np.linalg.eig(a)
    return values.astype(complex), vectors.astype(complex)


def _value_properties(results: list[Array], a: Array) -> Properties:
    """Each is an eigenvalue of a matrix near `a`, and the traces show that none is there twice."""
    w, size, order = results[0], _norm(a), a.shape[-1]
    shifted = a[..., None, :, :] - np.nan_to_num(w)[..., None, None] * np.eye(order)
    return {
        "the least singular value of A − w I": (
            np.linalg.svd(shifted, compute_uv=False).min(-1, initial=np.inf),
            0,
            size[..., None],
        ),
        "Σ w": (w.sum(-1), np.trace(a, 0, -2, -1) + 0j, size),
        "Σ w²": ((w * w).sum(-1), np.trace(a @ a, 0, -2, -1) + 0j, size**2),
    }


def _eig_properties(results: list[Array], a: Array) -> Properties:
    w, v = results
    return {
        **_value_properties(results, a),
        "A V": (a @ v, v * w[..., None, :], _norm(a)[..., None, None]),
        "the lengths of V": (np.linalg.norm(v, axis=-2), 1, 1),
    }


def _of_values(xp: Any, w: Any) -> Any:
    """The same in any order. The shift tells a value from its conjugate."""
    return xp.sum(xp.multiply(xp.square(xp.add(w, 0.5j)), xp.conj(w)), axis=-1)


def _of_vectors(xp: Any, w: Any, v: Any) -> Any:
    """The same for any phases too."""
    weights = xp.multiply(xp.add(w, 0.5j), xp.conj(xp.sum(v, axis=-2)))
    return xp.sum(xp.multiply(v, xp.expand_dims(weights, axis=-2)), axis=-1)


def _complex(dtype: str) -> str:
    return "complex128" if dtype in ("float64", "complex128") else "complex64"


def _expm(a: Array) -> Array:
    """SciPy alone loses three digits at a norm of 40, by scaling too little."""
    if not a.size:
        return a * 1.0
    halvings = max(np.frexp(np.max(abs(a).sum(-2)))[1], 0)
    return np.linalg.matrix_power(scipy.linalg.expm(a / 2.0**halvings), 2 ** int(halvings))


_SPECTRA = {
    "plain": sample(general("bnn")),
    "real-spectrum": sample(Input("bnn", indefinite)),
    "rotation": sample(given([[0.0, -1], [1, 0]])).only(*WIDE),
    "triangular": sample(given([[1.0, 2, 3], [0, -1, 5], [0, 0, 0]])).only(*WIDE),
    "order-80": sample(general((80, 80))).only(*WIDE).value_only(),
    "defective": sample(given([[1.0, 1], [0, 1]])).only(*WIDE).value_only(),
    "zero": sample(given(np.zeros((2, 3, 3)))).only("float32").value_only(),
    **EMPTY,
    **NOT_SQUARE,
    **not_finite(normal),
}

OPS = [
    matrix_op(
        "eig",
        _eig,
        _SPECTRA,
        call=fields("eig", "eigenvalues", "eigenvectors"),
        result=_complex,
        properties=_eig_properties,
        outputs=2,
        longest=DEAR,
        observable=lambda xp, f: (_of_values(xp, f[0]), _of_vectors(xp, *f)),
    ),
    matrix_op(
        "eigvals",
        lambda a: _eig(a)[0],
        _SPECTRA,
        result=_complex,
        properties=_value_properties,
        longest=DEAR,
        observable=lambda xp, f: _of_values(xp, f[0]),
    ),
    matrix_op(
        "matrix_exp",
        _expm,
        {
            "plain": sample(general("bnn")),
            **{
                f"norm-{norm}": sample(Input("nn", scaled(well_conditioned, norm / 2))).only(*WIDE)
                for norm in (1e-4, 0.02, 0.3, 30)
            },
            "uneven-batch": sample(given(np.multiply.outer([1e-3, 20], [[0.5, -1], [1, -0.25]]))).only(*WIDE),
            "zero": sample(given(np.zeros((2, 3, 3)))).only(*WIDE),
            "order-80": sample(general((80, 80))).only(*WIDE).value_only(),
            "nilpotent": sample(given([[0.0, 100], [0, 0]])).only(*WIDE),
            **EMPTY,
            **NOT_SQUARE,
            **not_finite(normal),
        },
        longest=DEAR,
        without=OVERFLOWS_AT_ONCE,
    ),
]
