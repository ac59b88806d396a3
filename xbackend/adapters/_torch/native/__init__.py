"""How torch spells each op: conventions translated, nothing repaired. Arguments come in canonical form."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import torch

from ...._core.op import Kernel, kernel_table
from ..._shared.native_optimizer import per_parameter
from ..autodiff import forward_mode
from ..optimizers import native_step
from .arrays import ARRAYS
from .creation import creation
from .elementwise import ELEMENTWISE
from .fft import fourier
from .functions import FUNCTIONS
from .linalg import LINALG
from .nn import NN
from .reductions import REDUCTIONS
from .spatial import SPATIAL
from .subscripts import SUBSCRIPTS

if TYPE_CHECKING:
    from ..backend import TorchBackend


def natives(b: TorchBackend) -> dict[str, Kernel]:
    utilities = kernel_table(
        {
            "jvp": forward_mode,
            "optimizer_step": per_parameter(native_step),
            "vmap": torch.func.vmap,
            "compile": lambda fn: torch.compile(fn),
            "checkpoint": lambda fn: partial(torch.utils.checkpoint.checkpoint, fn, use_reentrant=False),
        }
    )
    return {
        **creation(b),
        **ELEMENTWISE,
        **ARRAYS,
        **REDUCTIONS,
        **LINALG,
        **NN,
        **SPATIAL,
        **fourier(b),
        **FUNCTIONS,
        **SUBSCRIPTS,
        **utilities,
    }
