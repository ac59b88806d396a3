"""MLX's faults in linear algebra."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...._algorithms.linalg import elimination
from ...._algorithms.linalg.matrices import from_lower, split
from ...._algorithms.linalg.screening import SINGULAR, has_pivots, if_sound
from ...._core.dtypes import COMPLEXES, HALVES
from ...._core.layer import Layer, Repair, Site, takes_route
from ...._core.op import Tensor
from ...._core.replacements import (
    argument,
    composed,
    upcast,
)
from ...._ops.linalg import LAPACK_OPS
from ...._transforms.gradient_rule import gradient_rule


@takes_route("composed")
def _as_real_system(site: Site, matrix: Tensor, right: Tensor) -> Tensor:
    """A complex system, as a real one of twice the order."""
    b = site.b
    real, imag = b.real(matrix), b.imag(matrix)
    halves = [b.concat([real, b.negative(imag)], axis=-1), b.concat([imag, real], axis=-1)]
    solution = b.solve(b.concat(halves, axis=-2), b.concat([b.real(right), b.imag(right)], axis=-2))
    return b._complex(*split(b, solution, -2, matrix.shape[-1]))


def _unless_singular(site: Site, x: Tensor) -> Tensor:
    """MLX's inverse factorizes the transpose, so these are the very pivots that it will meet."""
    b = site.b
    return if_sound(b, site.inner, x, has_pivots(b, b._lu(b.matrix_transpose(x))[2]), SINGULAR)


def _padded_to_square(site: Site, x: Tensor, mode: str) -> Any:
    rows, columns = x.shape[-2:]
    q, r = site.inner(site.b._pad(x, -1, 0, rows - columns), "reduced")
    return q, site.b._slice(r, -1, 0, columns)


def _is_oblong(site: Site, x: Tensor, full_matrices: bool) -> bool:
    return not full_matrices and max(x.shape[-2:]) > 2 * min(x.shape[-2:])


def _through_qr(site: Site, x: Tensor, full_matrices: bool) -> Any:
    return elimination.svd_by_qr(site.b, x, full_matrices)


def _with_conjugated_vectors(site: Site, x: Tensor) -> Any:
    values, vectors = site.inner(x)
    return values, site.b.conj(vectors)


def _conjugates_eigenvectors(site: Site) -> bool:
    matrix = np.array([[1, 1j], [0, 2]], np.complex64)
    values, vectors = map(site.b.to_host, site.inner(site.b.from_host(matrix.copy())))
    return not np.allclose(matrix @ vectors, vectors * values, atol=0.01)


LINALG = [
    Repair(
        "eig",
        _with_conjugated_vectors,
        COMPLEXES,
        probe=_conjugates_eigenvectors,
        fault="a complex matrix's eigenvectors are conjugated",
        case="eig/correctness/complex64/plain",
    ),
    # Not a fault: MLX has only the full SVD, whose square factor for a long side may not fit in memory.
    Layer("svd", _through_qr, when=_is_oblong),
    Repair(
        "qr",
        _padded_to_square,
        when=argument("mode", "is 'complete'", lambda mode: mode == "complete"),
        fault="no complete form",
        case="qr/correctness/float32/complete-tall",
    ),
    Repair(
        ("svd", "svdvals"),
        composed,
        before="0.31.1",
        fault="no complex kernel, and repeated singular values corrupt memory",
        case="svd/correctness/complex64/tall",
    ),
    Repair(
        ("eigh", "eigvalsh"),
        lambda site, x: site.inner(from_lower(site.b, x)),
        before="0.32.3",
        fault="reads the upper triangle",
        case="eigh/correctness/float32/lower-triangle",
    ),
    Repair(
        "diagonal",
        composed,
        before="0.32",
        fault="misreads a permuted stack",
        case="diagonal/correctness/float32/high-rank-rotated",
    ),
    Repair(
        "outer",
        composed,
        HALVES,
        before="0.32.3",
        fault="the gradient is summed in 16 bits",
        case="outer/gradient/bfloat16/long-m",
    ),
    Repair(
        ("_lu", "inv"),
        composed,
        before="0.32",
        fault="a singular matrix aborts the process",
        case="solve/correctness/float32/singular",
    ),
    Repair(
        "inv",
        _unless_singular,
        since="0.32",
        fault="a singular matrix can hang the process",
        case="inv/correctness/float32/singular-again",
        varies_by_machine=True,
    ),
    Repair(
        "solve",
        composed,
        fault="the stacks don't broadcast, and a singular matrix can hang the process",
        case="solve/correctness/float32/shared-right-side",
    ),
    Repair("pinv", composed, fault="no rtol", case="pinv/correctness/float32/rtol"),
    Repair(
        ("det", "slogdet"),
        composed,
        when=argument("x", "is of order 3 or less", lambda x: x.shape[-1] <= 3),
        fault="up to order 3 a closed form is used, which overflows and cancels",
        case="slogdet/correctness/float32/overflowing-order-3",
    ),
    Repair(
        ("vector_norm", "matrix_norm"),
        composed,
        fault="powers overflow, a complex input's norm may be complex, and the gradient at zero is NaN",
        case="vector_norm/correctness/float16/large",
    ),
    Repair("trace", composed, fault="no gradient for an empty diagonal", case="trace/gradient/float32/m=0"),
    Repair(
        ("qr", "cholesky", "_lu", "solve_triangular", "inv", "det", "slogdet"),
        composed,
        COMPLEXES,
        fault="no complex kernels",
        case="qr/correctness/complex64/tall",
    ),
    Repair(
        "solve",
        _as_real_system,
        COMPLEXES,
        fault="no complex kernel",
        case="solve/correctness/complex64/plain",
    ),
    Repair(LAPACK_OPS, gradient_rule, fault="no gradients", case="qr/gradient/float32/tall"),
    Repair(LAPACK_OPS, upcast, HALVES, fault="no 16-bit kernels", case="qr/correctness/bfloat16/tall"),
]
