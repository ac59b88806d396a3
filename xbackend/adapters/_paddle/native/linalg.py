"""How Paddle spells the linear algebra."""

from __future__ import annotations

from typing import Any

import paddle

from ...._core.errors import Unsupported
from ...._core.op import Kernel, kernel_table
from .reductions import reduce


def _solve_with(solver: Kernel, a: Any, b: Any) -> Any:
    """Paddle would read a stack with one dimension less than `a` as vectors."""
    if b.ndim == 1:
        return _solve_with(solver, a, b.unsqueeze(-1)).squeeze(-1)
    return solver(a, b.unsqueeze(0) if b.ndim == a.ndim - 1 else b)


def _lstsq(a: Any, b: Any, rtol: Any) -> tuple[Any, Any, Any]:
    columns = b.unsqueeze(-1) if b.ndim == 1 else b
    if paddle.is_tensor(rtol) or a.shape[:-2] != columns.shape[:-2]:
        raise Unsupported("Paddle's lstsq takes one rtol, and stacks of one shape")
    rtol = max(a.shape[-2:]) * paddle.finfo(a.dtype).eps if rtol is None else rtol
    solution, _, rank, values = paddle.linalg.lstsq(a, columns, rtol, "gelsd")
    return solution.squeeze(-1) if b.ndim == 1 else solution, rank.astype("int64"), values


def _lu(x: Any) -> tuple[Any, Any, Any]:
    permutation, lower, upper = paddle.linalg.lu_unpack(*paddle.linalg.lu(x))
    return paddle.argmax(permutation.abs(), -2), lower, upper


def _slogdet(x: Any) -> tuple[Any, Any]:
    """Paddle stacks the two results, so that the logarithm is complex if the sign is."""
    both = paddle.linalg.slogdet(x)
    return both[0], paddle.real(both[1]) if x.is_complex() else both[1]


def _cross(x1: Any, x2: Any, axis: int) -> Any:
    """Paddle's operands have one shape."""
    shape = paddle.broadcast_shape(x1.shape, x2.shape)
    return paddle.cross(*[x if list(x.shape) == shape else x.expand(shape) for x in (x1, x2)], axis=axis)


def _rcond(rtol: Any) -> dict[str, Any]:
    return {} if rtol is None else {"rcond": rtol.unsqueeze(-1) if paddle.is_tensor(rtol) else rtol}


LINALG = kernel_table(
    {
        "qr": lambda x, mode: paddle.linalg.qr(x, mode),
        "svd": lambda x, full_matrices: paddle.linalg.svd(x, full_matrices),
        "svdvals": lambda x: paddle.linalg.svdvals(x),
        "eigh": lambda x: paddle.linalg.eigh(x),
        "eigvalsh": lambda x: paddle.linalg.eigvalsh(x),
        "eig": lambda x: paddle.linalg.eig(x),
        "eigvals": lambda x: paddle.linalg.eigvals(x),
        "matrix_exp": lambda x: paddle.linalg.matrix_exp(x),
        "cholesky": lambda x, upper: paddle.linalg.cholesky(x, upper),
        "_lu": _lu,
        "solve": lambda a, b: _solve_with(paddle.linalg.solve, a, b),
        "solve_triangular": lambda a, b, upper: _solve_with(
            lambda a, b: paddle.linalg.triangular_solve(a, b, upper), a, b
        ),
        "cholesky_solve": lambda b, factor, upper: _solve_with(
            lambda factor, b: paddle.linalg.cholesky_solve(b, factor, upper), factor, b
        ),
        "lstsq": _lstsq,
        "inv": lambda x: paddle.linalg.inv(x),
        "pinv": lambda x, rtol: paddle.linalg.pinv(x, **_rcond(rtol)),
        "matrix_rank": lambda x, rtol: paddle.linalg.matrix_rank(x, rtol=rtol).astype("int64"),
        "det": lambda x: paddle.linalg.det(x),
        "slogdet": _slogdet,
        "matrix_power": lambda x, n: paddle.linalg.matrix_power(x, n),
        "vector_norm": lambda x, axis, keepdims, ord: reduce(
            paddle.linalg.vector_norm, x, axis, keepdims, p=ord
        ),
        "matrix_norm": lambda x, keepdims, ord: paddle.linalg.matrix_norm(x, ord, [-2, -1], keepdims),
        "diagonal": lambda x, offset: paddle.diagonal(x, offset, -2, -1),
        "trace": lambda x, offset, dtype: paddle.trace(x.astype(dtype) if dtype else x, offset, -2, -1),
        "outer": lambda x1, x2: paddle.outer(x1, x2),
        "cross": _cross,
    }
)
