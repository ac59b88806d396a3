"""What every dispatch mode needs to know of a kernel's arguments."""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from ...._backend import Backend
from ...._registry import shared_instance
from ..backend import ADAPTER
from ..eager import PLAIN

# Under a mode torch stops resolving lazily conjugated and negated views, even inside its own `pinv`, which
# then answers wrongly. So each mode stops `excluding` those two keys.
Key, excluding = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard


@cache
def backend_on(device: torch.device, mode: str | None) -> Backend:
    return shared_instance(ADAPTER, str(device).removesuffix(":0"), mode)


def is_ordinary(*values: Any) -> bool:
    """Whether the tensors among these are dense ones with data: no subclass, sparse, nested or meta."""
    for x in values:
        if isinstance(x, Tensor):
            is_dense = type(x) in PLAIN and x.layout is torch.strided and not x.is_nested
            if not (is_dense and (x.is_cpu or x.is_cuda or x.is_mps)):
                return False
    return True


def leading_tensor(*values: Any) -> Tensor | None:
    """The one whose device the call runs on: a scalar on the CPU may join tensors elsewhere."""
    first = None
    for x in values:
        if isinstance(x, Tensor):
            if not x.is_cpu:
                return x
            first = x if first is None else first
    return first
