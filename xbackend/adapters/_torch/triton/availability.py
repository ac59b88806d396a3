"""Whether a kernel can be launched: on this machine at all, and on a call's tensors."""

from typing import Any

import torch
from torch import Tensor

from ...._backend import Backend
from ...._core.probe import Probe
from ..eager import PLAIN, is_eager
from . import pointwise


@Probe
def can_launch(b: Backend) -> bool:
    """Triton needs a C compiler and a recent GPU, which the ordinary adapter must do without."""
    if torch.version.hip or torch.cuda.get_device_capability(b.device)[0] < 8:
        return False
    try:
        pointwise.dropout((0, 0), 0, 1.0, b.ones(16))
    except Exception:
        return False
    return True


def is_unwatched(*_: Any) -> bool:
    """Whether no dispatch mode is on, which might be recording torch's kernels and would miss ours."""
    return not torch.compiler.is_compiling() and not torch._C._len_torch_dispatch_stack()


def has_memory(*args: Any) -> bool:
    """Whether these tensors have elements on one GPU, with no compiler, transform or subclass in between."""
    if not is_eager():
        return False
    device = args[0].get_device()
    for x in args:
        if isinstance(x, Tensor) and not (type(x) in PLAIN and x.get_device() == device and x.numel()):
            return False
    return bool(args[0].is_cuda)
