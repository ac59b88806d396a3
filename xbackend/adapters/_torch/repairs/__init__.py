"""The repairs, from the innermost out."""

from ..._shared.always_composed import ALWAYS_COMPOSED
from ..._shared.long_sums import CROWDED_IDS
from .amx import ROWS_THAT_LEAK
from .arrays import ARRAYS
from .compiler import COMPILER
from .contexts import CONTEXTS
from .cuda import CUDA
from .cudnn import CUDNN
from .elementwise import ELEMENTWISE
from .functions import FUNCTIONS
from .linalg import LINALG
from .nn import NN
from .spatial import SPATIAL
from .speed import SPEED
from .unsigned import UNSIGNED

REPAIRS = [
    *COMPILER,
    *CUDNN,
    *CUDA,
    ROWS_THAT_LEAK,
    *ELEMENTWISE,
    *ARRAYS,
    *NN,
    *SPATIAL,
    *FUNCTIONS,
    *ALWAYS_COMPOSED,
    *LINALG,
    *SPEED,
    *UNSIGNED,
    *CROWDED_IDS,
    *CONTEXTS,
]
