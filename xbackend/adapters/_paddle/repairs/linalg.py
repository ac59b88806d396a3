from ...._dtypes import COMPLEXES, HALVES
from ...._layer import Repair, composed, upcast

_FACTORIZATIONS = "qr svd svdvals eigh eigvalsh cholesky solve solve_triangular inv pinv det slogdet"
LINALG = [
    Repair("pinv", composed, fault="", case=""),
    Repair("cholesky solve svdvals", composed, COMPLEXES, fault="", case=""),
    Repair(
        _FACTORIZATIONS + " matrix_rank matrix_power vector_norm matrix_norm",
        upcast,
        HALVES,
        fault="",
        case="",
    ),
]
