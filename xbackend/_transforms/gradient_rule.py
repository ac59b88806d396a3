"""The replacement that attaches an op's gradient rule to its kernel."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._core.dtypes import HALVES
from .._core.layer import Site, serves
from .._core.op import Tensor
from .._core.replacements import is_tracked, run_in_dtype

if TYPE_CHECKING:
    from .._backend import Backend


def sum_to_shape(b: Backend, x: Tensor, shape: Sequence[int]) -> Tensor:
    """`x` summed over the axes along which `shape` was broadcast."""
    if tuple(x.shape) == tuple(shape):
        return x
    padded = (1,) * (x.ndim - len(shape)) + tuple(shape)
    axes = tuple(axis for axis, length in enumerate(padded) if length == 1)
    return b.reshape(b.sum(x, axis=axes), tuple(shape))


@serves("a gradient rule", lambda op, dtype: op.gradient)
def gradient_rule(site: Site, *args: Any) -> Any:
    """The kernel below, with the op's rule for its gradient. 16-bit floats may go through float32."""
    b, op = site.b, site.op
    if site.dtype in HALVES and op.widens and is_tracked(site, *args):
        wide = Site(b, op, "float32", b._kernels[op.name]["float32"])
        return run_in_dtype(b, op, lambda *given: gradient_rule(wide, *given), site.dtype, "float32", args)
    return unwidened_gradient_rule(site, *args)


@serves("a gradient rule", lambda op, dtype: op.gradient)
def unwidened_gradient_rule(site: Site, *args: Any) -> Any:
    """For a rule that rounds nothing."""
    b, op = site.b, site.op
    if not is_tracked(site, *args):
        return site.inner(*args)

    def with_operands(operands: Sequence[Any]) -> list[Any]:
        return [operands[op.operands.index(at)] if at in op.operands else arg for at, arg in enumerate(args)]

    def gradients(operands: tuple[Any, ...], out: Any, cotangent: Any) -> tuple[Any, ...]:
        assert op.gradient is not None
        grads = op.gradient(b, cotangent, out, *with_operands(operands))
        pairs = zip(grads if len(operands) > 1 else (grads,), operands, strict=True)
        return tuple(sum_to_shape(b, grad, x.shape) if b.is_tensor(grad) else grad for grad, x in pairs)

    differentiable = b._custom_vjp(lambda *operands: site.inner(*with_operands(operands)), gradients)
    return differentiable(*[args[at] for at in op.operands])
