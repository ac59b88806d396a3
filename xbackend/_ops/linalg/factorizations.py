"""Factorizations. 16-bit floats are computed in float32; NaN or inf is a LinAlgError."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ..._algorithms.linalg import elimination, factor_gradients
from ..._algorithms.linalg.matrices import adjoint, real_part
from ..._algorithms.linalg.screening import (
    INDEFINITE,
    confirm_sound,
    constant,
    constant_eye,
    if_finite,
    is_empty,
    nan_unless_sound,
    require_matrices,
    require_square,
)
from ..._core.arguments import require
from ..._core.declare import (
    ELIMINATION,
    ITERATION,
    PRIMITIVE,
    matrix,
)
from ..._core.dtypes import INEXACT
from ..._core.op import Kernel, Tensor

if TYPE_CHECKING:
    from ..._backend import Backend


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


class EighResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def _no_values(b: Backend, x: Tensor) -> Tensor:
    return constant(b, x, 0, min(x.shape[-2:]), real=True)


def _qr(b: Backend, run: Kernel, x: Tensor, mode: str) -> Any:
    require_matrices(x)
    require(mode in ("reduced", "complete"), f"mode must be 'reduced' or 'complete', not {mode!r}")
    rows, columns = x.shape[-2:]
    if is_empty(x):
        width = rows if mode == "complete" else min(rows, columns)
        return constant_eye(b, x, rows, width), constant(b, x, 0, width, columns)
    return if_finite(b, lambda x: run(x, mode if rows > columns else "reduced"), x)


def _svd(b: Backend, run: Kernel, x: Tensor, full_matrices: bool) -> Any:
    require_matrices(x)
    rows, columns = x.shape[-2:]
    if is_empty(x):
        left, right = (rows, columns) if full_matrices else (min(rows, columns),) * 2
        return constant_eye(b, x, rows, left), _no_values(b, x), constant_eye(b, x, right, columns)
    return if_finite(b, lambda x: run(x, bool(full_matrices)), x)


def _svdvals(b: Backend, run: Kernel, x: Tensor) -> Tensor:
    require_matrices(x)
    return _no_values(b, x) if is_empty(x) else if_finite(b, run, x)


def _eigh(b: Backend, run: Kernel, x: Tensor) -> Any:
    require_square(x)
    return (_no_values(b, x), x) if is_empty(x) else if_finite(b, run, x, b.tril)


def _eigvalsh(b: Backend, run: Kernel, x: Tensor) -> Tensor:
    require_square(x)
    return _no_values(b, x) if is_empty(x) else if_finite(b, run, x, b.tril)


def _cholesky(b: Backend, run: Kernel, x: Tensor, upper: bool) -> Tensor:
    require_square(x)

    def lower_factor(x: Tensor) -> Tensor:
        # LAPACK stops at the first pivot that isn't positive, and not every framework says so.
        factor = run(x, False)
        definite = b.all(b.greater(real_part(b, b.diagonal(factor)), 0), axis=-1)
        return factor if confirm_sound(b, definite, INDEFINITE) else nan_unless_sound(b, factor, definite)

    factor = x if is_empty(x) else if_finite(b, lower_factor, x, b.tril)
    return adjoint(b, factor) if upper else factor


class Factorizations:
    @matrix(ELIMINATION, INEXACT, contract=_qr, returns=QRResult, gradient=factor_gradients.qr)
    def qr(self: Backend, x: Tensor, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
        """x = Q R. Q has min(M, N) orthonormal columns, or M if "complete"; R is upper triangular.

        The diagonal of R is real, and its signs may differ between backends.
        """
        width = x.shape[-2] if mode == "complete" else min(x.shape[-2:])
        return QRResult(*elimination.householder_qr(self, x, width))

    @matrix(ITERATION, INEXACT, contract=_svd, returns=SVDResult, gradient=factor_gradients.svd)
    def svd(self: Backend, x: Tensor, *, full_matrices: bool = True) -> SVDResult:
        """x = U diag(S) Vh, with S real and descending. U and Vh are square if `full_matrices`.

        The signs, or phases, of the vectors may differ between backends.
        """
        if x.shape[-1] == x.shape[-2]:
            return SVDResult(*elimination.svd_by_eigh(self, x))
        return SVDResult(*elimination.svd_by_qr(self, x, full_matrices))

    @matrix(ITERATION, INEXACT, contract=_svdvals, gradient=factor_gradients.svdvals)
    def svdvals(self: Backend, x: Tensor) -> Tensor:
        """The singular values, in descending order."""
        return self.svd(x, full_matrices=False)[1]

    @matrix(
        ITERATION, INEXACT, body=PRIMITIVE, contract=_eigh, returns=EighResult, gradient=factor_gradients.eigh
    )
    def eigh(self: Backend, x: Tensor) -> EighResult:
        """The ascending eigenvalues of Hermitian matrices, and their eigenvectors as columns.

        Only the lower triangle is read. The gradient is Hermitian. The signs, or phases, of the vectors may
        differ between backends.
        """

    @matrix(ITERATION, INEXACT, contract=_eigvalsh, gradient=factor_gradients.eigvalsh)
    def eigvalsh(self: Backend, x: Tensor) -> Tensor:
        """The eigenvalues that `eigh` gives."""
        return self.eigh(x)[0]

    @matrix(ELIMINATION, INEXACT, contract=_cholesky, gradient=factor_gradients.cholesky)
    def cholesky(self: Backend, x: Tensor, *, upper: bool = False) -> Tensor:
        """The lower triangular L with x = L Lᴴ, or Lᴴ if `upper`. LinAlgError unless x is positive definite.

        Only the lower triangle is read. The gradient is Hermitian.
        """
        return elimination.cholesky_by_columns(self, x)

    @matrix(ELIMINATION, INEXACT, differentiable=False)
    def _lu(self: Backend, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """(order, L, U) with x[order] = L U, for finite square matrices, singular ones too."""
        return elimination.eliminate(self, x)
