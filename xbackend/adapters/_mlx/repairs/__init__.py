"""The repairs, from the innermost out."""

from ..._shared.always_composed import ALWAYS_COMPOSED
from ..._shared.long_sums import CROWDED_IDS, LONG_SUMS
from .arrays import ARRAYS
from .branchless import BRANCHLESS
from .elementwise import ELEMENTWISE
from .functions import FUNCTIONS
from .linalg import LINALG
from .nn import NN
from .older import OLDER
from .quantization import QUANTIZATION
from .spatial import SPATIAL
from .speed import SPEED
from .vmap import VMAP

REPAIRS = [
    *OLDER,
    *BRANCHLESS,
    *ELEMENTWISE,
    *ARRAYS,
    *NN,
    *SPATIAL,
    *QUANTIZATION,
    *FUNCTIONS,
    *ALWAYS_COMPOSED,
    *LINALG,
    *SPEED,
    *LONG_SUMS,
    *CROWDED_IDS,
    *VMAP,
]
