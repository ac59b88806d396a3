"""Linear systems, inverses and determinants.

16-bit floats are computed in float32, and NaN or inf in a matrix is a LinAlgError. A matrix is singular
when elimination meets a pivot of exactly zero.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from ..._algorithms.linalg import elimination, solver_gradients
from ..._algorithms.linalg.matrices import (
    above_cutoff,
    adjoint,
    as_column,
    as_row,
    divide_by_real,
    identity_like,
    one_for_zero,
    rows_in_order,
)
from ..._algorithms.linalg.screening import (
    SINGULAR,
    constant,
    has_pivots,
    if_finite,
    if_sound,
    is_empty,
    require_matrices,
    require_square,
)
from ..._core.arguments import broadcast_shapes, integer, require
from ..._core.declare import (
    ANALYTIC,
    ELIMINATION,
    ITERATION,
    matrix,
)
from ..._core.dtypes import FLOATS, HALVES, INEXACT, INTEGERS, REAL_OF
from ..._core.errors import DTypeError
from ..._core.example import MATRIX, Example
from ..._core.op import Kernel, Tensor

if TYPE_CHECKING:
    from ..._backend import Backend


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


class LstsqResult(NamedTuple):
    solution: Tensor
    rank: Tensor
    singular_values: Tensor


def _as_matrices(b: Backend, compute: Kernel, matrix: Tensor, right: Tensor) -> Tensor:
    """`compute` on two stacks of as many dimensions, of which `right` has the shape of the solution."""
    require_square(matrix)
    require(right.ndim > 0, "the right side must be a vector or matrices")
    if right.ndim == 1:
        return b.squeeze(_as_matrices(b, compute, matrix, as_column(b, right)), -1)
    size = matrix.shape[-1]
    require(right.shape[-2] == size, f"the right side must have {size} rows, not {right.shape[-2]}")
    shape = (*broadcast_shapes(matrix.shape[:-2], right.shape[:-2]), *right.shape[-2:])
    if tuple(right.shape) != shape:
        right = b.broadcast_to(right, shape)
    if matrix.ndim < right.ndim:
        matrix = b.reshape(matrix, (*(1,) * (right.ndim - matrix.ndim), *matrix.shape))
    # An empty solution still depends on both operands, for the framework's autograd.
    return b.add(right, b.sum(matrix)) if is_empty(right) else compute(matrix, right)


def _solve(b: Backend, run: Kernel, x1: Tensor, x2: Tensor) -> Tensor:
    return _as_matrices(b, lambda matrix, right: if_finite(b, lambda x: run(x, right), matrix), x1, x2)


def _solve_triangular(b: Backend, run: Kernel, triangle: Tensor, right: Tensor, upper: bool) -> Tensor:
    def screened(triangle: Tensor, right: Tensor) -> Tensor:
        def unless_singular(x: Tensor) -> Tensor:
            return if_sound(b, lambda x: run(x, right, bool(upper)), x, has_pivots(b, x), SINGULAR)

        return if_finite(b, unless_singular, triangle, b.triu if upper else b.tril)

    return _as_matrices(b, screened, triangle, right)


def _cholesky_solve(b: Backend, run: Kernel, right: Tensor, factor: Tensor, upper: bool) -> Tensor:
    return _solve_triangular(b, lambda factor, right, upper: run(right, factor, upper), factor, right, upper)


def _inv(b: Backend, run: Kernel, x: Tensor) -> Tensor:
    require_square(x)
    return x if is_empty(x) else if_finite(b, run, x)


def _det(b: Backend, run: Kernel, x: Tensor) -> Tensor:
    require_square(x)
    return constant(b, x, 1) if is_empty(x) else if_finite(b, run, x)


def _slogdet(b: Backend, run: Kernel, x: Tensor) -> Any:
    require_square(x)
    return (constant(b, x, 1), constant(b, x, 0, real=True)) if is_empty(x) else if_finite(b, run, x)


def _matrix_power(b: Backend, run: Kernel, x: Tensor, n: int) -> Tensor:
    require_square(x)
    n, dtype = integer(n, "n"), b.dtype(x)
    if is_empty(x):
        return x
    if n >= 0:
        return run(x, n)
    return b._cast(run(b.inv(b._cast(x, "float32") if dtype in HALVES else x), -n), dtype)


def _tolerance(b: Backend, x: Tensor, rtol: Any) -> Any:
    """`rtol` as a number, or as a real tensor with one value for each matrix."""
    require_matrices(x)
    dtype = "float32" if b.dtype(x) in HALVES else REAL_OF[b.dtype(x)]
    if rtol is None:
        return max(x.shape[-2:]) * b.finfo(dtype).eps
    if not b.is_tensor(rtol):
        require(float(rtol) >= 0, f"rtol must not be negative, but is {rtol}")
        return float(rtol)
    if b.dtype(rtol) not in INTEGERS + FLOATS:
        raise DTypeError(f"rtol must be real, not {b.dtype(rtol)}")
    stack = tuple(x.shape[:-2])
    require(broadcast_shapes(stack, rtol.shape) == stack, f"rtol must broadcast to the shape {stack}")
    return b.broadcast_to(b._cast(b.stop_gradient(rtol), dtype), stack)


def _pinv(b: Backend, run: Kernel, x: Tensor, rtol: Any) -> Tensor:
    tolerance = _tolerance(b, x, rtol)
    return b.matrix_transpose(x) if is_empty(x) else if_finite(b, lambda x: run(x, tolerance), x)


def _matrix_rank(b: Backend, run: Kernel, x: Tensor, rtol: Any) -> Tensor:
    tolerance = _tolerance(b, x, rtol)
    if is_empty(x):
        return b.zeros(tuple(x.shape[:-2]), dtype="int64")
    return if_finite(b, lambda x: run(x, tolerance), b.stop_gradient(x))


def _lstsq(b: Backend, run: Kernel, matrix: Tensor, right: Tensor, rtol: Any) -> Any:
    tolerance, rows = _tolerance(b, matrix, rtol), matrix.shape[-2]
    require(right.ndim > 0, "the right side must be a vector or matrices")
    columns = as_column(b, right) if right.ndim == 1 else right
    require(columns.shape[-2] == rows, f"the right side must have {rows} rows, not {columns.shape[-2]}")
    broadcast_shapes(matrix.shape[:-2], columns.shape[:-2])
    solution, rank, values = if_finite(b, lambda x: run(x, columns, tolerance), matrix)
    return b.squeeze(solution, -1) if right.ndim == 1 else solution, rank, values


class Solvers:
    @matrix(ELIMINATION, INEXACT, contract=_solve, gradient=solver_gradients.solve)
    def solve(self: Backend, x1: Tensor, x2: Tensor) -> Tensor:
        """X with x1 X = x2, where x2 is one vector (M,) or matrices (..., M, K). The stacks broadcast.

        A singular x1 is a LinAlgError.
        """
        order, lower, upper = self._lu(x1)
        halfway = self.solve_triangular(lower, rows_in_order(self, x2, order))
        return self.solve_triangular(upper, halfway, upper=True)

    @matrix(
        ELIMINATION,
        INEXACT,
        operands=("a", "b"),
        contract=_solve_triangular,
        gradient=solver_gradients.solve_triangular,
    )
    def solve_triangular(self: Backend, a: Tensor, b: Tensor, upper: bool = False) -> Tensor:
        """`solve` with the lower triangle of `a`, or the `upper` one. The rest of `a` is not read."""
        return elimination.substitute(self, a, b, upper)

    @matrix(ANALYTIC, INEXACT, operands=("b", "factor"), contract=_cholesky_solve)
    def cholesky_solve(self: Backend, b: Tensor, factor: Tensor, upper: bool = False) -> Tensor:
        """X with A X = b, from A's `cholesky` factor. Only its lower or `upper` triangle is read."""
        lower = adjoint(self, factor) if upper else factor
        return self.solve_triangular(adjoint(self, lower), self.solve_triangular(lower, b), upper=True)

    @matrix(ANALYTIC, INEXACT, operands=("a", "b"), contract=_lstsq, returns=LstsqResult)
    def lstsq(self: Backend, a: Tensor, b: Tensor, rtol: float | Tensor | None = None) -> LstsqResult:
        """The X of least norm that minimizes ‖a X − b‖, with the rank and the singular values of `a`.

        `b` is as for `solve`, and `rtol` as for `pinv`. The rank and the values have the stack of `a`, and
        no gradient.
        """
        values = self.svdvals(self.stop_gradient(a))
        rank = self.sum(above_cutoff(self, values, rtol), axis=-1)
        return LstsqResult(self.matmul(self.pinv(a, rtol=rtol), b), rank, values)

    @matrix(ELIMINATION, INEXACT, contract=_inv, gradient=solver_gradients.inv)
    def inv(self: Backend, x: Tensor) -> Tensor:
        """The inverse of each matrix. A singular one is a LinAlgError."""
        return self.solve(x, identity_like(self, x))

    @matrix(ITERATION, INEXACT, operands=("x",), contract=_pinv, gradient=solver_gradients.pinv)
    def pinv(self: Backend, x: Tensor, *, rtol: float | Tensor | None = None) -> Tensor:
        """The pseudo-inverse, with singular values of up to `rtol` times the largest taken as zero.

        `rtol` is a number or one for each matrix; by default max(M, N) × eps, float32's for 16-bit floats.
        """
        u, values, vh = self.svd(x, full_matrices=False)
        kept = as_row(self, above_cutoff(self, values, rtol))
        v = divide_by_real(self, adjoint(self, vh), self.where(kept, as_row(self, values), 1))
        return self.matmul(self.where(kept, v, 0), adjoint(self, u))

    @matrix(ITERATION, INEXACT, operands=("x",), contract=_matrix_rank, differentiable=False)
    def matrix_rank(self: Backend, x: Tensor, *, rtol: float | Tensor | None = None) -> Tensor:
        """The number of singular values that `pinv` keeps, as int64."""
        return self.sum(above_cutoff(self, self.svdvals(x), rtol), axis=-1)

    @matrix(ELIMINATION, INEXACT, contract=_det, gradient=solver_gradients.det)
    def det(self: Backend, x: Tensor) -> Tensor:
        """The determinant of each matrix. It has a gradient at singular matrices too."""
        order, _, upper = self._lu(x)
        sign = elimination.parity(self, order, self.dtype(x))
        return self.multiply(sign, self.prod(self.diagonal(upper), axis=-1))

    @matrix(ELIMINATION, INEXACT, contract=_slogdet, returns=SlogdetResult, gradient=solver_gradients.slogdet)
    def slogdet(self: Backend, x: Tensor) -> SlogdetResult:
        """The sign (or phase) of each determinant, and the log of its size: 0 and −inf if it is zero."""
        order, _, upper = self._lu(x)
        pivots = self.diagonal(upper)
        sizes = self.abs(pivots)
        phase = self.prod(divide_by_real(self, pivots, one_for_zero(self, sizes)), axis=-1)
        sign = self.multiply(elimination.parity(self, order, self.dtype(x)), phase)
        return SlogdetResult(sign, self.sum(self.log(sizes), axis=-1))

    @matrix(ANALYTIC, INEXACT, contract=_matrix_power, example=Example(MATRIX, 3))
    def matrix_power(self: Backend, x: Tensor, n: int) -> Tensor:
        """The product of `n` copies of each matrix, or of −`n` copies of its inverse."""
        if n == 0:
            # Selected from x, so that the framework's autograd finds a gradient of zero.
            return self.where(self.ones((), dtype="bool"), identity_like(self, x), x)
        # Views keep each tensor to two readers, whose gradients add up the same in either order.
        power = self._view(x)
        for digit in range(n.bit_length() - 2, -1, -1):
            power = self.matmul(power, power)
            if n >> digit & 1:
                x = self._view(x)
                power = self.matmul(power, x)
        return power
