from ...._dtypes import HALVES
from ...._layer import Repair, upcast

_FACTORIZATIONS = "qr svd svdvals eigh eigvalsh cholesky solve solve_triangular inv pinv det slogdet"
LINALG = [
    Repair(_FACTORIZATIONS + " matrix_rank matrix_power matrix_norm", upcast, HALVES, fault="", case=""),
]
