"""Gradients of the factorizations. Each is linear in its cotangents and written in differentiable ops."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._core.op import Tensor
from ..complex_parts import is_complex
from .matrices import (
    adjoint,
    as_column,
    as_row,
    diagonal_matrix,
    divide_by_real,
    from_lower,
    hermitian_part,
    product,
    split,
)
from .scaling import rescaling
from .screening import has_pivots, identity_unless_sound, nan_unless_sound

if TYPE_CHECKING:
    from ..._backend import Backend

# Values closer than this many eps of the largest are one repeated value, split by rounding.
_RESOLUTION = 8


def _reciprocal_gaps(b: Backend, gaps: Tensor, values: Tensor) -> Tensor:
    """1 / `gaps`, and 0 where a gap is rounding noise.

    The vectors of a repeated value can be mixed at will, so a loss that has a derivative there does not
    depend on the mix, and its term is 0 / 0.
    """
    largest = b.max(b.abs(b.stop_gradient(values)), axis=-1, keepdims=True)
    noise = b.multiply(as_column(b, largest), _RESOLUTION * b.finfo(b.dtype(values)).eps)
    closed = b.less_equal(b.abs(gaps), noise)
    return b.where(closed, 0, b.reciprocal(b.where(closed, 1, gaps)))


def _differences(b: Backend, values: Tensor) -> Tensor:
    return b.subtract(as_row(b, values), as_column(b, values))


def _skew_part(b: Backend, x: Tensor) -> Tensor:
    return b.multiply(b.subtract(x, adjoint(b, x)), 0.5)


def _leading_columns(b: Backend, basis: Tensor, cotangent: Tensor, rank: int) -> tuple[Tensor, Tensor]:
    """The first `rank` columns of a full basis, and their cotangent.

    Only the span of the other columns is determined. They follow the first ones by the least rotation.
    """
    if basis.shape[-1] == rank:
        return basis, cotangent
    (span, complement), (direct, indirect) = split(b, basis, -1, rank), split(b, cotangent, -1, rank)
    return span, b.subtract(direct, b.matmul(complement, b.matmul(adjoint(b, indirect), span)))


def qr(b: Backend, cotangent: tuple[Tensor, ...], out: tuple[Tensor, ...], x: Tensor, mode: str) -> Tensor:
    (q, r), (grad_q, grad_r), (rows, columns) = out, cotangent, x.shape[-2:]
    # The leading columns of x fix Q. The last column of a real square Q is fixed by the others, so the
    # last pivot, which may be tiny or zero, need not be divided by.
    rank = min(columns, rows if is_complex(b, x) else rows - 1)
    parts = []
    if rank < columns:
        # The rest of R is Qᴴ times the rest of x.
        grad_rest = b._slice(grad_r, -1, rank, None)
        grad_q = b.add(grad_q, b.matmul(b._slice(x, -1, rank, None), adjoint(b, grad_rest)))
        parts.append(b.matmul(q, grad_rest))
    if rank:
        q, grad_q = _leading_columns(b, q, grad_q, rank)
        r, grad_r = (b._slice(b._slice(whole, -2, 0, rank), -1, 0, rank) for whole in (r, grad_r))
        parts.insert(0, _tall_qr(b, q, r, grad_q, grad_r))
    return b.concat(parts, axis=-1)


def _tall_qr(b: Backend, q: Tensor, r: Tensor, grad_q: Tensor, grad_r: Tensor) -> Tensor:
    """NaN for a matrix with dependent columns, where Q has no derivative."""
    # The product of R and its cotangent may overflow where the gradient doesn't.
    scale = rescaling(b, b.max(b.abs(b.stop_gradient(r)), axis=(-2, -1), keepdims=True), 2)
    r, grad_q = divide_by_real(b, r, scale), divide_by_real(b, grad_q, scale)
    inner = b.subtract(b.matmul(r, adjoint(b, grad_r)), b.matmul(adjoint(b, grad_q), q))
    right = adjoint(b, b.add(grad_q, b.matmul(q, from_lower(b, inner))))
    sound = b.logical_and(has_pivots(b, r), b.all(b.isfinite(r), axis=(-2, -1)))
    return nan_unless_sound(
        b, adjoint(b, b.solve_triangular(identity_unless_sound(b, r, sound), right, upper=True)), sound
    )


def svd(b: Backend, cotangent: tuple[Tensor, ...], out: tuple[Tensor, ...], x: Tensor, full: bool) -> Tensor:
    values, (rows, columns) = out[1], x.shape[-2:]
    u, grad_u = _leading_columns(b, out[0], cotangent[0], min(rows, columns))
    v, grad_v = _leading_columns(b, adjoint(b, out[2]), adjoint(b, cotangent[2]), min(rows, columns))
    left, right = b.matmul(adjoint(b, u), grad_u), b.matmul(adjoint(b, v), grad_v)

    # Turning U and V together goes with the differences of the values, and turning them apart with the sums.
    sums = b.add(as_row(b, values), as_column(b, values))
    together = b.multiply(
        _skew_part(b, b.add(left, right)), _reciprocal_gaps(b, _differences(b, values), values)
    )
    apart = b.multiply(_skew_part(b, b.subtract(left, right)), _reciprocal_gaps(b, sums, values))
    inner = b.add(b.add(together, apart), diagonal_matrix(b, cotangent[1]))

    def outside(basis: Tensor, grad: Tensor, within: Tensor) -> Tensor:
        leaving = b.subtract(grad, b.matmul(basis, within))
        return b.multiply(leaving, _reciprocal_gaps(b, as_row(b, values), values))

    if rows < columns:
        return b.matmul(u, adjoint(b, b.add(b.matmul(v, adjoint(b, inner)), outside(v, grad_v, right))))
    inner = b.matmul(u, inner)
    return b.matmul(b.add(inner, outside(u, grad_u, left)) if rows > columns else inner, adjoint(b, v))


def svdvals(b: Backend, cotangent: Tensor, out: Tensor, x: Tensor) -> Tensor:
    u, _, vh = b.svd(x, full_matrices=False)
    return b.matmul(b.multiply(u, as_row(b, cotangent)), vh)


def eigh(b: Backend, cotangent: tuple[Tensor, ...], out: tuple[Tensor, ...], x: Tensor) -> Tensor:
    values, vectors = out
    turn = _skew_part(b, b.matmul(adjoint(b, vectors), cotangent[1]))
    inner = b.multiply(turn, _reciprocal_gaps(b, _differences(b, values), values))
    return product(b, vectors, b.add(inner, diagonal_matrix(b, cotangent[0])), adjoint(b, vectors))


def eigvalsh(b: Backend, cotangent: Tensor, out: Tensor, x: Tensor) -> Tensor:
    vectors = b.eigh(x)[1]
    return b.matmul(b.multiply(vectors, as_row(b, cotangent)), adjoint(b, vectors))


def cholesky(b: Backend, cotangent: Tensor, out: Tensor, x: Tensor, upper: bool) -> Tensor:
    factor = adjoint(b, out)
    inner = b.multiply(from_lower(b, b.matmul(factor, cotangent)), 0.5)
    halfway = b.solve_triangular(factor, inner, upper=True)
    return hermitian_part(b, b.solve_triangular(factor, adjoint(b, halfway), upper=True))


def _in_eigenbasis(b: Backend, vectors: Tensor, inner: Tensor, x: Tensor) -> Tensor:
    """V⁻ᴴ inner Vᴴ, as a gradient of `x`. NaN for a matrix whose eigenvectors are dependent."""
    regular = b.isfinite(b.slogdet(b.stop_gradient(vectors))[1])
    left = adjoint(b, identity_unless_sound(b, vectors, regular))
    grad = nan_unless_sound(b, b.solve(left, b.matmul(inner, left)), regular)
    return grad if is_complex(b, x) else b.real(grad)


def eig(b: Backend, cotangent: tuple[Tensor, ...], out: tuple[Tensor, ...], x: Tensor) -> Tensor:
    (values, vectors), (grad_values, grad_vectors) = out, cotangent
    mixing = b.matmul(adjoint(b, vectors), grad_vectors)
    # The vectors keep their length.
    lengthening = b.multiply(b.matmul(adjoint(b, vectors), vectors), as_row(b, b.real(b.diagonal(mixing))))
    gaps = _reciprocal_gaps(b, b.conj(_differences(b, values)), values)
    inner = b.add(b.multiply(b.subtract(mixing, lengthening), gaps), diagonal_matrix(b, grad_values))
    return _in_eigenbasis(b, vectors, inner, x)


def eigvals(b: Backend, cotangent: Tensor, out: Tensor, x: Tensor) -> Tensor:
    """The values that come with vectors may be in another order, so each is matched with the nearest."""
    values, vectors = b.eig(x)
    distances = b.abs(b.stop_gradient(b.subtract(as_column(b, values), as_row(b, out))))
    matched = b._gather(cotangent, b.argmin(distances, axis=-1), -1)
    return _in_eigenbasis(b, vectors, diagonal_matrix(b, matched), x)
