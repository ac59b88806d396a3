"""How Paddle spells each op: conventions translated, nothing repaired. Arguments come in canonical form."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ...._core.op import Kernel, kernel_table
from ..._shared.native_optimizer import per_parameter
from ..optimizers import native_step
from .arrays import ARRAYS
from .creation import creation
from .elementwise import ELEMENTWISE
from .fft import FOURIER
from .functions import FUNCTIONS
from .linalg import LINALG
from .nn import NN
from .reductions import REDUCTIONS
from .spatial import SPATIAL
from .subscripts import SUBSCRIPTS

if TYPE_CHECKING:
    from ..backend import PaddleBackend


def natives(b: PaddleBackend) -> dict[str, Kernel]:
    # Paddle has no forward mode: its own jvp is two vjps, as ours is.
    utilities = kernel_table({"optimizer_step": per_parameter(native_step)})
    return {
        **creation(b),
        **ELEMENTWISE,
        **ARRAYS,
        **REDUCTIONS,
        **LINALG,
        **NN,
        **SPATIAL,
        **FOURIER,
        **FUNCTIONS,
        **SUBSCRIPTS,
        **utilities,
    }
