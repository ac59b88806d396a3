"""The repairs, from the innermost out."""

from .arrays import ARRAYS
from .cuda import CUDA
from .elementwise import ELEMENTWISE
from .linalg import LINALG
from .nn import NN

REPAIRS = [*CUDA, *ELEMENTWISE, *ARRAYS, *NN, *LINALG]
