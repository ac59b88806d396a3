"""The ATen overloads that the dispatch mode takes, and how each returns its result."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._decomp import decomposition_table

from ...._intercept.calls import Translator
from .kernels import CONDITIONS, ELEMENTWISE, PRODUCTS, REDUCTIONS, laid_out_like

# Fused kernels for which torch has a formula in the translated kernels and exact ones.
_FUSED = (
    *("_safe_softmax", "_softmax_backward_data", "_log_softmax_backward_data"),
    *("gelu_backward", "silu_backward", "tanh_backward", "sigmoid_backward"),
    *("softplus", "softplus_backward", "elu", "celu", "elu_backward"),
    *("mish", "mish_backward", "glu", "glu_backward", "native_group_norm_backward"),
)


class AtenKernel(NamedTuple):
    translator: Translator
    condition: Callable[..., bool] | None
    is_product: bool
    is_elementwise: bool
    in_place: bool

    def deliver(self, args: Any, out: Tensor | None, result: Any) -> Any:
        """`result` with the kernel's layout and its way of returning: new, in place, or in `out`."""
        if not isinstance(result, Tensor):
            return result
        target = args[0] if self.in_place else out
        if target is not None:
            if not torch.can_cast(result.dtype, target.dtype):
                return NotImplemented  # torch has an error for it
            fits = self.in_place or target.shape == result.shape
            return (target if fits else target.resize_(result.shape)).copy_(result)
        if any(isinstance(x, Tensor) and torch._C._is_alias_of(x, result) for x in args):
            result = result.clone()  # as the sum over an axis of length 1 may be
        return laid_out_like(args[0], result) if self.is_elementwise else result.contiguous()


@functools.cache
def is_composite(op: Any) -> bool:
    """Whether an ATen op has no kernel, only a C++ body that calls others."""
    if op.namespace != "aten" or not torch._C._dispatch_has_kernel(op.name()):
        return False
    has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    return has("CompositeImplicitAutograd") and not any(map(has, ("CPU", "CUDA", "MPS")))


def _overloads(name: str) -> Iterator[Any]:
    """A name's real kernels with at most one `out`: not TorchScript's, nor those made of other kernels."""
    packet = getattr(torch.ops.aten, name, None)
    for overload in (getattr(packet, each) for each in (packet.overloads() if packet else ())):
        outs = [argument.name for argument in overload._schema.arguments if argument.is_out]
        is_kernel = torch._C._dispatch_has_kernel(overload.name()) and outs in ([], ["out"])
        if is_kernel and not is_composite(overload):
            yield overload


KERNELS = {
    overload: AtenKernel(translator, CONDITIONS.get(name), name in PRODUCTS, name in ELEMENTWISE, in_place)
    for name, translator in (PRODUCTS | ELEMENTWISE | REDUCTIONS).items()
    for in_place in (False, True)
    for overload in _overloads(name + "_" * in_place)
}
DECOMPOSITIONS = {
    overload: decomposition_table[overload]
    for name in _FUSED
    for overload in _overloads(name)
    if overload in decomposition_table
}
