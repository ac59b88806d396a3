"""Factorizations from elementary ops, for the dtypes and releases that have no sound kernel.

Each works on a whole stack at once and never branches on a value, so it can be compiled.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._core.op import Tensor
from .matrices import (
    adjoint,
    as_row,
    divide_by_real,
    one_for_zero,
    real_part,
    rows_in_order,
    split,
    squared_size,
)

if TYPE_CHECKING:
    from ..._backend import Backend


def eliminate(b: Backend, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Gaussian elimination with partial pivoting, which goes on past a zero pivot."""
    size = x.shape[-1]
    ids = b.arange(size)
    row_ids = b.reshape(ids, (size, 1))
    order = b.broadcast_to(ids, tuple(x.shape[:-1]))
    for j in range(size - 1):
        candidates = b.abs(b._slice(b._slice(x, -1, j, j + 1), -2, j, None))
        largest = b.add(b.argmax(candidates, axis=-2), j)
        swap = b.where(b.equal(ids, j), largest, b.where(b.equal(ids, largest), j, ids))
        x, order = rows_in_order(b, x, swap), b._gather(order, swap, -1)

        row, column = b._slice(x, -2, j, j + 1), b._slice(x, -1, j, j + 1)
        multipliers = b.divide(column, one_for_zero(b, b._slice(row, -1, j, j + 1)))
        reduced = b.where(b.equal(ids, j), multipliers, b.subtract(x, b.multiply(multipliers, row)))
        x = b.where(b.logical_and(b.greater(row_ids, j), b.greater_equal(ids, j)), reduced, x)
    return order, b.add(b.tril(x, k=-1), b.eye(size, dtype=b.dtype(x))), b.triu(x)


def parity(b: Backend, order: Tensor, dtype: str) -> Tensor:
    """The sign of each permutation, from its number of inversions."""
    inversions = b.triu(b.greater(b.expand_dims(order, -1), as_row(b, order)))
    odd = b.bitwise_and(b.sum(inversions, axis=(-2, -1)), 1)
    return b._cast(b.subtract(1, b.add(odd, odd)), dtype)


def substitute(b: Backend, triangle: Tensor, right: Tensor, upper: bool) -> Tensor:
    """Forward or back substitution by halves, so that matrix products do the work."""
    half = triangle.shape[-1] // 2
    if half == 0:
        return b.divide(right, triangle)
    top, bottom = (split(b, rows, -1, half) for rows in split(b, triangle, -2, half))
    above, below = split(b, right, -2, half)
    if upper:
        below = substitute(b, bottom[1], below, upper)
        above = substitute(b, top[0], b.subtract(above, b.matmul(top[1], below)), upper)
    else:
        above = substitute(b, top[0], above, upper)
        below = substitute(b, bottom[1], b.subtract(below, b.matmul(bottom[0], above)), upper)
    return b.concat([above, below], axis=-2)


def cholesky_by_columns(b: Backend, x: Tensor) -> Tensor:
    """The lower factor. That of a matrix that isn't positive definite has NaN or 0 on its diagonal."""
    columns = []
    for j in range(x.shape[-1]):
        first, rest = split(b, x, -1, 1)
        corner, below = split(b, first, -2, 1)
        root = b.sqrt(real_part(b, corner))
        below = divide_by_real(b, below, root)
        columns.append(b._pad(b.concat([b._cast(root, b.dtype(x)), below], axis=-2), -2, j, 0))
        x = b.subtract(b._slice(rest, -2, 1, None), b.multiply(below, adjoint(b, below)))
    return b.concat(columns, axis=-1)


def householder_qr(b: Backend, x: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Q with `width` columns, and R with a real diagonal, as LAPACK's."""
    rows, dtype = x.shape[-2], b.dtype(x)
    row_ids = b.reshape(b.arange(rows), (rows, 1))

    def reflected(left: Tensor, right: Tensor, matrix: Tensor) -> Tensor:
        return b.subtract(matrix, b.multiply(left, b.matmul(adjoint(b, right), matrix)))

    reflectors = []
    for j in range(min(x.shape[-2:])):
        column = b.where(b.greater_equal(row_ids, j), b._slice(x, -1, j, j + 1), 0)
        vector, scaled = _reflector(b, column, j, b.equal(row_ids, j))
        reflectors.append((scaled, vector))
        x = reflected(vector, scaled, x)
    q = b.eye(rows, width, dtype=dtype)
    for scaled, vector in reversed(reflectors):
        q = reflected(scaled, vector, q)
    r = b.triu(b._slice(x, -2, 0, width))
    return q, b.where(b.eye(*r.shape[-2:], dtype="bool"), real_part(b, r), r)


def _reflector(b: Backend, column: Tensor, j: int, at_j: Tensor) -> tuple[Tensor, Tensor]:
    """v and τv, such that the adjoint of I − τvvᴴ takes `column` to a real multiple of the j-th axis."""
    peak = b.max(b.abs(b.stop_gradient(column)), axis=-2, keepdims=True)
    # A zero column stands as the axis itself, which any reflector serves.
    column = b.where(b.equal(peak, 0), at_j, divide_by_real(b, column, one_for_zero(b, peak)))
    head = b._slice(column, -2, j, j + 1)
    length = b.sqrt(b.sum(squared_size(b, column), axis=-2, keepdims=True))
    image = b.where(b.less(real_part(b, head), 0), length, b.negative(length))
    step = b.subtract(head, image)
    vector = b.where(at_j, 1, b.divide(column, step))
    return vector, b.multiply(vector, divide_by_real(b, step, b.negative(image)))


def svd_by_qr(b: Backend, x: Tensor, full_matrices: bool) -> tuple[Tensor, Tensor, Tensor]:
    """The SVD of matrices that aren't square, from that of their triangular factor."""
    if x.shape[-2] < x.shape[-1]:
        v, values, uh = svd_by_qr(b, adjoint(b, x), full_matrices)
        return adjoint(b, uh), values, adjoint(b, v)
    rank = x.shape[-1]
    q, r = b.qr(x, mode="complete" if full_matrices else "reduced")
    u, values, vh = b.svd(b._slice(r, -2, 0, rank))
    span, complement = split(b, q, -1, rank)
    u = b.matmul(span, u)
    return b.concat([u, complement], axis=-1) if full_matrices else u, values, vh


def svd_by_eigh(b: Backend, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The SVD of square matrices A, from [[0, Aᴴ], [A, 0]], whose eigenpairs are ±σ and (v, ±u)."""
    size = x.shape[-1]
    values, vectors = b.eigh(b.concat([b._pad(adjoint(b, x), -1, size, 0), b._pad(x, -1, 0, size)], axis=-2))
    values, vectors = (b.flip(b._slice(part, -1, size, None), axis=-1) for part in (values, vectors))

    # The vectors of σ and −σ mix where σ is tiny. QR parts them again, and leaves those of large σ alone.
    def orthonormal(columns: Tensor) -> Tensor:
        q, r = b.qr(columns)
        return b.where(as_row(b, b.less(real_part(b, b.diagonal(r)), 0)), b.negative(q), q)

    v, u = map(orthonormal, split(b, vectors, -2, size))
    return u, b.where(b.less_equal(values, 0), 0, values), adjoint(b, v)
