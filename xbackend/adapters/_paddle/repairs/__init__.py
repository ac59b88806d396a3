"""The repairs, from the innermost out."""

from .arrays import ARRAYS
from .derivatives import HIGHER_DERIVATIVES
from .dtypes import DTYPES
from .elementwise import ELEMENTWISE
from .linalg import LINALG
from .nn import NN
from .older import OLDER

REPAIRS = [*OLDER, *ELEMENTWISE, *ARRAYS, *NN, *LINALG, *HIGHER_DERIVATIVES, *DTYPES]
