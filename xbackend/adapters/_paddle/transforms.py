"""`checkpoint` on Paddle, whose own `recompute` refuses `paddle.grad`."""

from __future__ import annotations

from ..._backend import Backend
from ..._core.op import Kernel, Tensor
from .._shared.nesting import NESTING
from .._shared.recomputation import with_recomputed_gradient


def recomputing(b: Backend, fn: Kernel, *tensors: Tensor) -> list[Tensor]:
    """A gradient rule can take only a first derivative, and none through a closure."""
    if not NESTING.again and any(map(b._is_tracked, tensors)):
        outputs = fn(*[x.detach() for x in tensors])
        if not any(map(b._is_tracked, outputs)):
            return with_recomputed_gradient(b, fn, tensors, outputs)
    return list(fn(*tensors))
