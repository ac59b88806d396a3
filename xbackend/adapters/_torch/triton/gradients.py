"""How torch's autograd learns a kernel's gradient."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ...._backend import Backend
from ...._core.op import Kernel
from .availability import has_memory


class _Launch(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, forward: Kernel, gradients: Kernel, kept: Kernel, *operands: Tensor) -> Tensor:
        out, ctx.gradients = forward(*operands), gradients
        ctx.save_for_backward(*kept(operands, out))
        return out

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Any, ...]:
        return None, None, None, *ctx.gradients(ctx.saved_tensors, cotangent)


def is_recorded(*operands: Tensor | None) -> bool:
    return torch._C._any_requires_grad(*operands) and torch.is_grad_enabled()


def _kernel_may_take(cotangent: Tensor) -> bool:
    """A kernel has no gradient of its own, and can't read the cotangents of a vectorized Jacobian."""
    is_dense = torch._C._has_storage(cotangent) and not cotangent._is_zerotensor()
    return not torch.is_grad_enabled() and is_dense and has_memory(cotangent)


def with_gradient(
    b: Backend,
    forward: Kernel,
    backward: Kernel,
    composed: Kernel,
    *operands: Tensor,
    reads_result: bool = False,
) -> Tensor:
    """`forward(*operands)`. Where the kernel `backward` can't give its gradients, those of `composed` serve.

    That takes the operands, the result if it `reads_result`, and the cotangent. Nothing else is kept, so that
    a program may write into the result.
    """
    if not is_recorded(*operands):
        return forward(*operands)
    count = len(operands)

    def gradients(kept: Sequence[Tensor], cotangent: Tensor) -> Any:
        if _kernel_may_take(cotangent):
            return backward(*kept, cotangent)
        return b.vjp(composed, tuple(kept[:count]), cotangent)[1]

    return _Launch.apply(forward, gradients, lambda given, out: given + (out,) * reads_result, *operands)


def linear_map(
    b: Backend, forward: Kernel, adjoint: Callable[[Tensor], Tensor], composed: Kernel, x: Tensor
) -> Tensor:
    """The same for a function that is linear in `x`, whose gradient needs no tensor to be kept."""
    if not is_recorded(x):
        return forward(x)
    shape, like = x.shape, {"dtype": x.dtype, "device": x.device}

    def gradients(_: Any, cotangent: Tensor) -> Any:
        if _kernel_may_take(cotangent):
            return [adjoint(cotangent)]
        return b.vjp(composed, (torch.zeros(shape, **like),), cotangent)[1]

    return _Launch.apply(forward, gradients, lambda *_: (), x)
