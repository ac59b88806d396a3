"""How torch spells the linear algebra."""

from __future__ import annotations

from typing import Any

import torch

from ...._core.errors import Unsupported
from ...._core.op import Kernel, kernel_table
from .reductions import reduce


def _solve_with(solver: Kernel, a: Any, b: Any) -> Any:
    """torch would read a stack with one dimension less than `a` as vectors."""
    if b.ndim == 1:
        return _solve_with(solver, a, b.unsqueeze(-1)).squeeze(-1)
    return solver(a, b.expand(*torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]), *b.shape[-2:]))


def _lstsq(a: Any, b: Any, rtol: Any) -> tuple[Any, Any, Any]:
    """Only this driver gives all three results. torch takes stacks of one rank, and one tolerance."""
    columns = b.unsqueeze(-1) if b.ndim == 1 else b
    if torch.is_tensor(rtol) or torch.broadcast_shapes(a.shape[:-2], columns.shape[:-2]) != a.shape[:-2]:
        raise Unsupported("torch's lstsq takes one rtol, and gives a rank for each right side")
    solution, _, rank, values = torch.linalg.lstsq(
        a, columns.expand(*a.shape[:-2], *columns.shape[-2:]), rtol, driver="gelsd"
    )
    return solution.squeeze(-1) if b.ndim == 1 else solution, rank, values


def _lu(x: Any) -> tuple[Any, Any, Any]:
    permutation, lower, upper = torch.linalg.lu(x)
    return permutation.real.argmax(-2), lower, upper


LINALG = kernel_table(
    {
        "qr": lambda x, mode: torch.linalg.qr(x, mode),
        "svd": lambda x, full_matrices: torch.linalg.svd(x, full_matrices),
        "svdvals": lambda x: torch.linalg.svdvals(x),
        "eigh": lambda x: torch.linalg.eigh(x),
        "eigvalsh": lambda x: torch.linalg.eigvalsh(x),
        "eig": lambda x: torch.linalg.eig(x),
        "eigvals": lambda x: torch.linalg.eigvals(x),
        "matrix_exp": lambda x: torch.linalg.matrix_exp(x),
        "cholesky": lambda x, upper: torch.linalg.cholesky(x, upper=upper),
        "_lu": _lu,
        "solve": lambda a, b: _solve_with(torch.linalg.solve, a, b),
        "solve_triangular": lambda a, b, upper: _solve_with(
            lambda a, b: torch.linalg.solve_triangular(a, b, upper=upper), a, b
        ),
        "cholesky_solve": lambda b, factor, upper: _solve_with(
            lambda factor, b: torch.cholesky_solve(b, factor, upper), factor, b
        ),
        "lstsq": _lstsq,
        "inv": lambda x: torch.linalg.inv(x),
        "pinv": lambda x, rtol: torch.linalg.pinv(x, rtol=rtol),
        "matrix_rank": lambda x, rtol: torch.linalg.matrix_rank(x, rtol=rtol),
        "det": lambda x: torch.linalg.det(x),
        "slogdet": lambda x: torch.linalg.slogdet(x),
        "matrix_power": lambda x, n: torch.linalg.matrix_power(x, n),
        "vector_norm": lambda x, axis, keepdims, ord: reduce(
            torch.linalg.vector_norm, x, axis, keepdims, ord=ord
        ),
        "matrix_norm": lambda x, keepdims, ord: torch.linalg.matrix_norm(x, ord, keepdim=keepdims),
        "diagonal": lambda x, offset: torch.diagonal(x, offset, -2, -1),
        "trace": lambda x, offset, dtype: torch.diagonal(x, offset, -2, -1).sum(
            -1, dtype=dtype and getattr(torch, dtype)
        ),
        "outer": lambda x1, x2: torch.outer(x1, x2),
        "cross": lambda x1, x2, axis: torch.linalg.cross(*torch.broadcast_tensors(x1, x2), dim=axis),
    }
)
