"""The repairs, from the innermost out."""

from ..._shared.always_composed import ALWAYS_COMPOSED
from ..._shared.donation import LENDING
from ..._shared.long_sums import CROWDED_IDS, LONG_SUMS
from .arrays import ARRAYS
from .derivatives import HIGHER_DERIVATIVES
from .dtypes import DTYPES
from .elementwise import ELEMENTWISE
from .functions import FUNCTIONS
from .linalg import LINALG
from .nn import NN
from .older import OLDER
from .spatial import SPATIAL
from .speed import BFLOAT16_ROWS, SPEED

REPAIRS = [
    *OLDER,
    *ELEMENTWISE,
    *ARRAYS,
    *NN,
    *SPATIAL,
    *FUNCTIONS,
    *ALWAYS_COMPOSED,
    *LINALG,
    *SPEED,
    LENDING,
    *LONG_SUMS,
    *CROWDED_IDS,
    *HIGHER_DERIVATIVES,
    *DTYPES,
    *BFLOAT16_ROWS,
]
