"""torch's own `vmap`, `checkpoint` and `compile`, where each is right."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import torch
import torch.utils.checkpoint

from ..._core.op import Kernel, Tensor
from .._shared.nesting import NESTING, mapping

_transforms_active = torch._C._are_functorch_transforms_active


def vectorized(fn: Kernel, stacks: list[Tensor]) -> list[Tensor] | None:
    if torch.compiler.is_compiling():
        return None
    try:
        with mapping(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "There is a performance drop")
            return list(torch.func.vmap(fn)(*stacks))
    except Exception:
        # Such as from a shape that depends on values. The loop raises a true mistake again.
        return None


def recomputing(fn: Kernel, *tensors: Tensor) -> list[Tensor]:
    # It rests on hooks that torch.func refuses, and on a GPU it runs in a thread that knows of no nesting.
    if torch.compiler.is_compiling() or _transforms_active() or NESTING.again or not torch.is_grad_enabled():
        return list(fn(*tensors))
    return list(torch.utils.checkpoint.checkpoint(fn, *tensors, use_reentrant=False))


def compiled(fn: Kernel) -> Kernel:
    fast = torch.compile(fn)

    @functools.wraps(fn)
    def call(*args: Any, **keywords: Any) -> Any:
        # A compiled gradient has no gradient itself.
        is_plain = torch.compiler.is_compiling() or _transforms_active() or NESTING.again
        return (fn if is_plain else fast)(*args, **keywords)

    return call
