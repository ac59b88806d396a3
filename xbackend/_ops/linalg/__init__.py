"""Linear algebra: the standard's `linalg` extension, and some of torch's that it lacks."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._core.op import Kernel, Rounding, ops_that_round, ops_where
from .entries import Entries
from .factorizations import Factorizations
from .general import GeneralMatrices
from .norms import Norms
from .solvers import Solvers

if TYPE_CHECKING:
    from ..._backend import Backend

# The ops that LAPACK computes and that have a gradient rule.
LAPACK_OPS = ops_where(lambda op: op.gradient, ops_that_round(Rounding.ELIMINATION, Rounding.ITERATION))


class Linalg(Factorizations, GeneralMatrices, Solvers, Norms, Entries):
    """Ops on the last two axes of a stack of matrices."""


class LinalgNamespace:
    """`b.linalg`: the backend's own methods, under the names that the standard's extension has."""

    def __init__(self, b: Backend) -> None:
        for name in ops_where(lambda op: op.in_linalg):
            setattr(self, name, getattr(b, name))

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Kernel: ...
