"""How MLX spells the linear algebra."""

from __future__ import annotations

import math
from typing import Any

import mlx.core as mx

from ...._core.errors import Unsupported
from ...._core.op import kernel_table


def _qr(x: Any, mode: str) -> Any:
    if mode == "complete" and x.shape[-2] > x.shape[-1]:
        raise Unsupported("MLX has no complete QR")
    return mx.linalg.qr(x)


def _svd(x: Any, full_matrices: bool) -> Any:
    u, values, vh = mx.linalg.svd(x)
    return (
        (u, values, vh)
        if full_matrices
        else (u[..., : values.shape[-1]], values, vh[..., : values.shape[-1], :])
    )


def _pinv(x: Any, rtol: Any) -> Any:
    if rtol is not None:
        raise Unsupported("MLX's pinv takes no rtol")
    return mx.linalg.pinv(x)


def _lu(x: Any) -> tuple[Any, Any, Any]:
    places, lower, upper = mx.linalg.lu(x)
    return mx.argsort(places, axis=-1).astype(mx.int64), lower, upper


def _vector_norm(x: Any, axis: Any, keepdims: bool, ord: float) -> Any:
    """`mx.linalg.norm` takes two axes for a matrix, so several are made one."""
    if isinstance(axis, int):
        return mx.linalg.norm(x, ord, axis, keepdims)
    axes = [at % x.ndim for at in (range(x.ndim) if axis is None else axis)]
    kept = [at for at in range(x.ndim) if at not in axes]
    shape = [*(x.shape[at] for at in kept), math.prod(x.shape[at] for at in axes)]
    norm = mx.linalg.norm(x.transpose([*kept, *axes]).reshape(shape), ord, -1)
    return mx.expand_dims(norm, axes) if keepdims else norm


LINALG = kernel_table(
    {
        "qr": _qr,
        "svd": _svd,
        "svdvals": lambda x: mx.linalg.svd(x, compute_uv=False),
        "eigh": lambda x: mx.linalg.eigh(x),
        "eigvalsh": lambda x: mx.linalg.eigvalsh(x),
        "eig": lambda x: mx.linalg.eig(x),
        "eigvals": lambda x: mx.linalg.eigvals(x),
        "cholesky": lambda x, upper: mx.linalg.cholesky(x, upper),
        "_lu": _lu,
        "solve": lambda a, b: mx.linalg.solve(a, b),
        "solve_triangular": lambda a, b, upper: mx.linalg.solve_triangular(a, b, upper=upper),
        "inv": lambda x: mx.linalg.inv(x),
        "pinv": _pinv,
        "vector_norm": _vector_norm,
        "matrix_norm": lambda x, keepdims, ord: mx.linalg.norm(x, ord, (-2, -1), keepdims),
        "diagonal": lambda x, offset: mx.diagonal(x, offset, -2, -1),
        "trace": lambda x, offset, dtype: mx.trace(x, offset, -2, -1, dtype and getattr(mx, dtype)),
        "outer": lambda x1, x2: mx.outer(x1, x2),
        "cross": lambda x1, x2, axis: mx.linalg.cross(x1, x2, axis),
        "det": lambda x: mx.linalg.det(x),
        "slogdet": lambda x: mx.linalg.slogdet(x),
    }
)
