"""Keeping bad matrices from the kernels: LAPACK hangs on some, and ends the process on others."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core.arguments import nan_unless_valid, require
from ..._core.dtypes import NUMPY
from ..._core.errors import LinAlgError
from ..._core.op import Kernel, Tensor
from .matrices import identity_like, per_matrix

if TYPE_CHECKING:
    from ..._backend import Backend

SINGULAR = "is singular"
INDEFINITE = "is not positive definite"
NOT_FINITE = "is not finite"


def require_matrices(x: Tensor) -> None:
    require(x.ndim >= 2, "needs a matrix, or a stack of matrices")


def require_square(x: Tensor) -> None:
    require(x.ndim >= 2 and x.shape[-1] == x.shape[-2], "needs a square matrix, or a stack of them")


def confirm_sound(b: Backend, sound: Tensor, problem: str) -> bool:
    """True if `sound` holds for every matrix, and False if it can't be read. Otherwise LinAlgError."""
    values = b._peek(sound)
    if values is None:
        return False
    if not values.all():
        place = f" at {tuple(int(at) for at in np.argwhere(~values)[0])}" if values.size > 1 else ""
        raise LinAlgError(f"the matrix{place} {problem}")
    return True


def nan_unless_sound(b: Backend, out: Any, sound: Tensor) -> Any:
    """The results `out`, with NaN for each matrix that is not `sound`."""
    if isinstance(out, (tuple, list)):
        return tuple(nan_unless_sound(b, part, sound) for part in out)
    return nan_unless_valid(b, out, b.reshape(sound, (*sound.shape, *(1,) * (out.ndim - sound.ndim))))


def identity_unless_sound(b: Backend, x: Tensor, sound: Tensor) -> Tensor:
    """`x`, with the identity for each matrix that is not `sound`."""
    return b.where(per_matrix(b, sound), x, identity_like(b, x))


def if_sound(b: Backend, compute: Kernel, x: Tensor, sound: Tensor, problem: str) -> Any:
    """`compute(x)`, which never sees a matrix that is not `sound`."""
    if confirm_sound(b, sound, problem):
        return compute(x)
    return nan_unless_sound(b, compute(identity_unless_sound(b, x, sound)), sound)


def if_finite(b: Backend, compute: Kernel, x: Tensor, read: Callable[[Tensor], Tensor] | None = None) -> Any:
    """`compute(x)`, which never sees NaN or inf. `read` picks the triangle that counts."""
    # A finite sum clears every element in one pass, with one number fetched from the device.
    total = b._peek(b.sum(x))
    if total is not None and np.isfinite(total.astype(NUMPY["complex128"])):
        return compute(x)
    finite = b.all(b.isfinite(x if read is None else read(x)), axis=(-2, -1))
    return if_sound(b, compute, x, finite, NOT_FINITE)


def has_pivots(b: Backend, triangle: Tensor) -> Tensor:
    """Whether each triangular matrix is invertible."""
    return b.all(b.not_equal(b.diagonal(triangle), 0), axis=-1)


def is_empty(x: Tensor) -> bool:
    return math.prod(x.shape) == 0


def constant(b: Backend, x: Tensor, value: Tensor, *lengths: int, real: bool = False) -> Tensor:
    """`value` as the result, of shape `lengths`, for each matrix of the empty stack `x`.

    Adding the sum of nothing gives it the dtype of `x`, and a place in the framework's autograd graph.
    """
    zero = b.sum(b.abs(x) if real else x)
    return b.broadcast_to(b.add(zero, value), (*x.shape[:-2], *lengths))


def constant_eye(b: Backend, x: Tensor, rows: int, columns: int) -> Tensor:
    return constant(b, x, b.eye(rows, columns, dtype=b.dtype(x)), rows, columns)
