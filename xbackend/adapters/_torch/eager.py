"""Whether torch simply runs a call. Only then may a kernel that it knows nothing of stand in."""

import torch
from torch.autograd import forward_ad

PLAIN = (torch.Tensor, torch.nn.Parameter)

_is_compiling, _is_tracing = torch.compiler.is_compiling, torch._C._is_tracing
_transforms_active = torch._C._are_functorch_transforms_active


def is_eager() -> bool:
    """Whether no compiler, tracer, transform or forward mode is at work."""
    return not (_is_compiling() or _is_tracing() or _transforms_active() or forward_ad._current_level >= 0)
