"""Small operations on stacks of matrices, for the composed defaults and the gradient rules."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..._core.op import Tensor
from ..complex_parts import is_complex

if TYPE_CHECKING:
    from ..._backend import Backend


def conjugate(b: Backend, x: Tensor) -> Tensor:
    return b.conj(x) if is_complex(b, x) else x


def real_part(b: Backend, x: Tensor) -> Tensor:
    return b.real(x) if is_complex(b, x) else x


def squared_size(b: Backend, x: Tensor) -> Tensor:
    """|x|², which unlike `abs` is smooth at zero."""
    return b.add(b.square(b.real(x)), b.square(b.imag(x))) if is_complex(b, x) else b.square(x)


def divide_by_real(b: Backend, x: Tensor, size: Tensor) -> Tensor:
    """`x` over the real `size`. A complex division would square it, and might overflow."""
    if is_complex(b, x):
        return b._complex(b.divide(b.real(x), size), b.divide(b.imag(x), size))
    return b.divide(x, size)


def one_for_zero(b: Backend, x: Tensor) -> Tensor:
    return b.where(b.equal(x, 0), 1, x)


def adjoint(b: Backend, x: Tensor) -> Tensor:
    return conjugate(b, b.matrix_transpose(x))


def hermitian_part(b: Backend, x: Tensor) -> Tensor:
    return b.multiply(b.add(x, adjoint(b, x)), 0.5)


def from_lower(b: Backend, x: Tensor) -> Tensor:
    """The Hermitian matrices that have the lower triangles of `x`."""
    below = b.tril(x, k=-1)
    return b.add(b.add(below, adjoint(b, below)), diagonal_matrix(b, real_part(b, b.diagonal(x))))


def diagonal_matrix(b: Backend, values: Tensor) -> Tensor:
    return b.where(b.eye(values.shape[-1], dtype="bool"), as_row(b, values), 0)


def as_row(b: Backend, values: Tensor) -> Tensor:
    return b.expand_dims(values, -2)


def as_column(b: Backend, values: Tensor) -> Tensor:
    return b.expand_dims(values, -1)


def per_matrix(b: Backend, values: Tensor) -> Tensor:
    """One value for each matrix, shaped to broadcast against the stack."""
    return b.reshape(values, (*values.shape, 1, 1))


def identity_like(b: Backend, x: Tensor) -> Tensor:
    """Ones on the diagonal, in the shape and dtype of `x`."""
    return b.broadcast_to(b.eye(*x.shape[-2:], dtype=b.dtype(x)), tuple(x.shape))


def product(b: Backend, first: Tensor, *rest: Tensor) -> Tensor:
    for factor in rest:
        first = b.matmul(first, factor)
    return first


def split(b: Backend, x: Tensor, axis: int, at: int) -> tuple[Tensor, Tensor]:
    return b._slice(x, axis, 0, at), b._slice(x, axis, at, None)


def rows_in_order(b: Backend, x: Tensor, order: Tensor) -> Tensor:
    """Row i of each result is row `order[..., i]` of `x`. `order` broadcasts against the stack."""
    return b._gather(x, b.broadcast_to(as_column(b, order), tuple(x.shape)), -2)


def above_cutoff(b: Backend, values: Tensor, rtol: Any) -> Tensor:
    """Which singular values exceed `rtol` times the largest."""
    return b.greater(
        values, b.multiply(b._slice(values, -1, 0, 1), as_column(b, rtol) if b.is_tensor(rtol) else rtol)
    )
