"""Linear algebra: the standard's `linalg` extension, and `solve_triangular`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .entries import Entries
from .factorizations import Factorizations
from .norms import Norms
from .solvers import Solvers

if TYPE_CHECKING:
    from ..._backend import Backend

# The ops that LAPACK computes and that have a gradient rule, as a layer names them.
LAPACK_OPS = "qr svd svdvals eigh eigvalsh cholesky solve solve_triangular inv pinv det slogdet"


class Linalg(Factorizations, Solvers, Norms, Entries):
    """Ops on the last two axes of a stack of matrices."""


class LinalgNamespace:
    """`b.linalg`: the backend's own methods, under the names that the standard's extension has."""

    def __init__(self, b: Backend) -> None:
        self.cholesky = b.cholesky
        self.cross = b.cross
        self.det = b.det
        self.diagonal = b.diagonal
        self.eigh = b.eigh
        self.eigvalsh = b.eigvalsh
        self.inv = b.inv
        self.matmul = b.matmul
        self.matrix_norm = b.matrix_norm
        self.matrix_power = b.matrix_power
        self.matrix_rank = b.matrix_rank
        self.matrix_transpose = b.matrix_transpose
        self.outer = b.outer
        self.pinv = b.pinv
        self.qr = b.qr
        self.slogdet = b.slogdet
        self.solve = b.solve
        self.solve_triangular = b.solve_triangular
        self.svd = b.svd
        self.svdvals = b.svdvals
        self.tensordot = b.tensordot
        self.trace = b.trace
        self.vecdot = b.vecdot
        self.vector_norm = b.vector_norm
