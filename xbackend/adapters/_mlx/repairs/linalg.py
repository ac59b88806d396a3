"""MLX's faults in linear algebra."""

from __future__ import annotations

from typing import Any

from ...._dtypes import COMPLEXES, HALVES, INEXACTS
from ...._layer import Repair, Site, composed, routed, upcast
from ...._op import Tensor
from ...._ops.linalg import algorithms
from ...._ops.linalg.matrices import split
from ...._rules import own_gradient

_FACTORIZATIONS = "qr svd svdvals eigh eigvalsh cholesky solve solve_triangular inv pinv det slogdet"
_WIDE = tuple(dtype for dtype in INEXACTS if dtype not in HALVES)


@routed("composed")
def _as_real_system(site: Site, matrix: Tensor, right: Tensor) -> Tensor:
    """A complex system, as a real one of twice the order."""
    b = site.b
    real, imag = b.real(matrix), b.imag(matrix)
    halves = [b.concat([real, b.negative(imag)], axis=-1), b.concat([imag, real], axis=-1)]
    solution = b.solve(b.concat(halves, axis=-2), b.concat([b.real(right), b.imag(right)], axis=-2))
    return b._complex(*split(b, solution, -2, matrix.shape[-1]))


def _padded_to_square(site: Site, x: Tensor, mode: str) -> Any:
    rows, columns = x.shape[-2:]
    q, r = site.inner(site.b._pad(x, -1, 0, rows - columns), "reduced")
    return q, site.b._slice(r, -1, 0, columns)


def _is_oblong(site: Site, x: Tensor, full_matrices: bool) -> bool:
    return not full_matrices and max(x.shape[-2:]) > 2 * min(x.shape[-2:])


def _through_qr(site: Site, x: Tensor, full_matrices: bool) -> Any:
    return algorithms.svd_by_qr(site.b, x, full_matrices)


LINALG = [
    Repair("qr", _padded_to_square, when=lambda site, x, mode: mode == "complete", fault="", case=""),
    Repair("svd", _through_qr, when=_is_oblong, fault="", case=""),
    Repair("svd svdvals", composed, before="0.30", fault="", case=""),
    Repair("_lu", composed, before="0.32", fault="", case=""),
    Repair("solve inv pinv vector_norm matrix_norm trace", composed, fault="", case=""),
    Repair("qr cholesky _lu solve_triangular det slogdet", composed, COMPLEXES, fault="", case=""),
    Repair("solve", _as_real_system, COMPLEXES, fault="", case=""),
    Repair(_FACTORIZATIONS, own_gradient, _WIDE, fault="", case=""),
    Repair(_FACTORIZATIONS, upcast, HALVES, fault="", case=""),
]
