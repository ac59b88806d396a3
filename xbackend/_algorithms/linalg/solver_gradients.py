"""Gradients of the solvers, inverses and determinants."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core.op import Tensor
from ..complex_parts import is_complex
from .matrices import above_cutoff, adjoint, as_column, as_row, per_matrix, product
from .screening import identity_unless_sound, nan_unless_sound

if TYPE_CHECKING:
    from ..._backend import Backend

# A pivot that cancels to less than this share of its terms has too few digits left to divide by.
_SOUND_PIVOT = 0.01


def solve(b: Backend, cotangent: Tensor, out: Tensor, x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    grad_right = b.solve(adjoint(b, x1), cotangent)
    return b.negative(b.matmul(grad_right, adjoint(b, out))), grad_right


def solve_triangular(
    b: Backend, cotangent: Tensor, out: Tensor, triangle: Tensor, right: Tensor, upper: bool
) -> tuple[Tensor, Tensor]:
    grad_right = b.solve_triangular(adjoint(b, triangle), cotangent, upper=not upper)
    return (b.triu if upper else b.tril)(b.negative(b.matmul(grad_right, adjoint(b, out)))), grad_right


def inv(b: Backend, cotangent: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return b.negative(product(b, adjoint(b, out), cotangent, adjoint(b, out)))


def pinv(b: Backend, cotangent: Tensor, out: Tensor, x: Tensor, rtol: Any) -> Tensor:
    if x.shape[-2] < x.shape[-1]:
        return adjoint(b, pinv(b, adjoint(b, cotangent), adjoint(b, out), adjoint(b, x), rtol))
    # The derivative at constant rank, grouped so that no product is square in the longer side.
    inverse, grad = adjoint(b, out), adjoint(b, cotangent)
    within = b.matmul(inverse, b.matmul(cotangent, inverse))
    # Nor does any hold three inverses, which could underflow.
    along = b.matmul(out, grad)
    left = b.matmul(b.subtract(grad, b.matmul(x, along)), b.matmul(out, inverse))
    right = b.matmul(inverse, along)
    right = b.subtract(right, b.matmul(right, b.matmul(out, x)))
    return b.add(b.subtract(b.add(left, right), within), _truncation(b, grad, x, rtol))


def _truncation(b: Backend, grad: Tensor, x: Tensor, rtol: Any) -> Tensor:
    """What the formula for constant rank misses where the singular values that `pinv` drops are not zero."""
    u, values, vh = b.svd(x, full_matrices=False)
    kept = above_cutoff(b, values, rtol)
    pairs = b.logical_and(as_column(b, kept), b.logical_not(as_row(b, kept)))
    larger = b.where(pairs, as_column(b, values), 1)
    ratio = b.where(pairs, b.divide(as_row(b, values), larger), 0)
    weight = b.divide(b.divide(b.divide(ratio, b.subtract(1, b.square(ratio))), larger), larger)
    ratio, weight = (b.add(half, b.matrix_transpose(half)) for half in (ratio, weight))
    inner = product(b, adjoint(b, u), grad, adjoint(b, vh))
    return product(b, u, b.multiply(weight, b.add(adjoint(b, inner), b.multiply(ratio, inner))), vh)


def slogdet(b: Backend, cotangent: tuple[Tensor, ...], out: tuple[Tensor, ...], x: Tensor) -> Tensor:
    """NaN for a singular matrix, where the logarithm has no derivative."""
    grad_sign, weight = cotangent
    if is_complex(b, x):
        weight = b._complex(weight, b.imag(b.multiply(b.conj(out[0]), grad_sign)))
    regular = b.isfinite(out[1])
    inverse = adjoint(b, b.inv(identity_unless_sound(b, x, regular)))
    return nan_unless_sound(b, b.multiply(per_matrix(b, weight), inverse), regular)


def det(b: Backend, cotangent: Tensor, out: Tensor, x: Tensor) -> Tensor:
    _, lower, upper = b._lu(b.stop_gradient(x))
    terms = b.sum(b.multiply(b.abs(lower), b.matrix_transpose(b.abs(upper))), axis=-1)
    regular = b.all(b.greater(b.abs(b.diagonal(upper)), b.multiply(terms, _SOUND_PIVOT)), axis=-1)
    adjugate = b.multiply(per_matrix(b, out), b.inv(identity_unless_sound(b, x, regular)))
    known = b._peek(regular)
    if known is None or not known.all():
        some = _adjugate(b, x) if known is None or not known.any() else _adjugate_of_members(b, x, ~known)
        adjugate = b.where(per_matrix(b, regular), adjugate, some)
    return b.multiply(per_matrix(b, cotangent), adjoint(b, adjugate))


def _adjugate_of_members(b: Backend, x: Tensor, wanted: np.ndarray) -> Tensor:
    """Only the `wanted` matrices of the stack are factored. Each of the rest gets a copy of one of those."""
    members = b._take(b.reshape(x, (wanted.size, *x.shape[-2:])), b.asarray(np.flatnonzero(wanted)), 0)
    sources = b.asarray(np.maximum(np.cumsum(wanted) - 1, 0))
    return b.reshape(b._take(_adjugate(b, members), sources, 0), tuple(x.shape))


def _adjugate(b: Backend, x: Tensor) -> Tensor:
    """det(x) x⁻¹ without a division, for any rank. Its value and its first derivative are exact.

    In the fixed bases of its singular vectors x is diagonal, and the adjugate is expanded around that.
    """
    u, _, vh = b.svd(b.stop_gradient(x))
    core = product(b, adjoint(b, u), x, adjoint(b, vh))
    values, on_diagonal = b.diagonal(core), b.eye(x.shape[-1], dtype="bool")
    # Element (i, j) is the product of all the values but the i-th and the j-th.
    others = _products_without_each(b, b.where(on_diagonal, 1, as_row(b, values)))
    inner = b.where(on_diagonal, others, b.negative(b.multiply(core, others)))
    phase = b.multiply(b.slogdet(u)[0], b.slogdet(vh)[0])
    return b.multiply(per_matrix(b, phase), product(b, adjoint(b, vh), inner, adjoint(b, u)))


def _products_without_each(b: Backend, x: Tensor) -> Tensor:
    """Along the last axis, by multiplications alone: `cumulative_prod`'s derivatives divide."""
    length = x.shape[-1]

    def products_before(x: Tensor) -> Tensor:
        def shifted(x: Tensor, places: int) -> Tensor:
            return b._slice(b._pad(x, -1, places, 0, 1), -1, 0, length)

        x = shifted(x, 1)
        for doubling in range((length - 1).bit_length()):
            x = b.multiply(x, shifted(x, 1 << doubling))
        return x

    return b.multiply(products_before(x), b.flip(products_before(b.flip(x, axis=-1)), axis=-1))
