"""Eigenvalues and the exponential of matrices that need not be Hermitian. NaN or inf is a LinAlgError."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from ..._algorithms.linalg import factor_gradients
from ..._algorithms.linalg.exponential import matrix_exp
from ..._algorithms.linalg.screening import constant, if_finite, is_empty, require_square
from ..._core.declare import ANALYTIC, ITERATION, PRIMITIVE, matrix
from ..._core.dtypes import COMPLEX_OF, INEXACT
from ..._core.op import Kernel, Tensor

if TYPE_CHECKING:
    from ..._backend import Backend


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


def _complex_dtype(b: Backend, x: Tensor) -> str:
    require_square(x)
    return b._require_dtype(COMPLEX_OF[b.dtype(x)])


def _eigvals(b: Backend, run: Kernel, x: Tensor) -> Tensor:
    dtype = _complex_dtype(b, x)
    return b._cast(constant(b, x, 0, x.shape[-1]), dtype) if is_empty(x) else if_finite(b, run, x)


def _eig(b: Backend, run: Kernel, x: Tensor) -> Any:
    dtype = _complex_dtype(b, x)
    return (_eigvals(b, run, x), b._cast(x, dtype)) if is_empty(x) else if_finite(b, run, x)


def _matrix_exp(b: Backend, run: Kernel, x: Tensor) -> Tensor:
    require_square(x)
    return b._adopt(x, True) if is_empty(x) else if_finite(b, run, x)


class GeneralMatrices:
    @matrix(
        ITERATION, INEXACT, body=PRIMITIVE, contract=_eig, returns=EigResult, gradient=factor_gradients.eig
    )
    def eig(self: Backend, x: Tensor) -> EigResult:
        """The eigenvalues of each matrix, and eigenvectors of length 1 as columns. Both are complex.

        Their order, and the phases of the vectors, may differ between backends. The gradient needs vectors
        that are independent.
        """

    @matrix(ITERATION, INEXACT, contract=_eigvals, gradient=factor_gradients.eigvals)
    def eigvals(self: Backend, x: Tensor) -> Tensor:
        """The eigenvalues that `eig` gives, in any order."""
        return self.eig(x)[0]

    @matrix(ANALYTIC, INEXACT, contract=_matrix_exp)
    def matrix_exp(self: Backend, x: Tensor) -> Tensor:
        """Σ xᵏ / k! for each matrix. Where an element overflows, that matrix's others may be NaN."""
        return matrix_exp(self, x)
