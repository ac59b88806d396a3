"""The repairs, from the innermost out."""

from .arrays import ARRAYS
from .elementwise import ELEMENTWISE
from .linalg import LINALG
from .nn import NN
from .older import OLDER

REPAIRS = [*OLDER, *ELEMENTWISE, *ARRAYS, *NN, *LINALG]
