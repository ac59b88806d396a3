"""How MLX spells each op: conventions translated, nothing repaired. Arguments come in canonical form."""

from __future__ import annotations

from typing import TYPE_CHECKING

import mlx.core as mx

from ...._core.op import Kernel, kernel_table, op_names
from ..._shared.native_optimizer import per_parameter
from ..autodiff import forward_mode
from ..optimizers import native_step
from .arrays import ARRAYS
from .creation import creation
from .elementwise import ELEMENTWISE
from .fft import FOURIER
from .functions import FUNCTIONS
from .linalg import LINALG
from .nn import NN
from .quantization import QUANTIZATION
from .reductions import REDUCTIONS
from .spatial import SPATIAL
from .subscripts import SUBSCRIPTS

if TYPE_CHECKING:
    from ..backend import MlxBackend

# Ops that came to mlx.core after the oldest supported release.
_RECENT = op_names(
    "positive",
    "trunc",
    "logical_xor",
    "flip",
    "unstack",
    "searchsorted",
    "count_nonzero",
    "diff",
    "vecdot",
)
_ABSENT = [name for name in _RECENT if not hasattr(mx, name)]
_ABSENT += [name for name in op_names("det", "slogdet") if not hasattr(mx.linalg, name)]


def natives(b: MlxBackend) -> dict[str, Kernel]:
    utilities = kernel_table(
        {
            "jvp": forward_mode,
            "optimizer_step": per_parameter(native_step),
            "vmap": mx.vmap,
            "checkpoint": mx.checkpoint,
            "compile": mx.compile,
        }
    )
    table = {
        **creation(b),
        **ELEMENTWISE,
        **ARRAYS,
        **REDUCTIONS,
        **LINALG,
        **NN,
        **SPATIAL,
        **FOURIER,
        **QUANTIZATION,
        **FUNCTIONS,
        **SUBSCRIPTS,
        **utilities,
    }
    return {name: kernel for name, kernel in table.items() if name not in _ABSENT}
