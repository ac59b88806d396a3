"""The table of gradient rules, and the replacement that attaches one to a kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .._core.dtypes import HALVES
from .._core.layer import Site, run_in_dtype
from .._core.nests import tree_leaves
from .._core.op import Kernel, Method, Tensor

if TYPE_CHECKING:
    from .._backend import Backend

RULES: dict[str, Kernel] = {}


def rule(op: str) -> Callable[[Method], Method]:
    """Declare `fn(b, cotangent, out, *canonical args)` as the vjp of `op`.

    It gives the gradient of the op's one operand, or a tuple with one per operand. A gradient may still
    have the broadcast shape.
    """

    def declare(fn: Method) -> Method:
        RULES[op] = fn
        return fn

    return declare


def sum_to_shape(b: Backend, x: Tensor, shape: Sequence[int]) -> Tensor:
    """`x` summed over the axes along which `shape` was broadcast."""
    if tuple(x.shape) == tuple(shape):
        return x
    padded = (1,) * (x.ndim - len(shape)) + tuple(shape)
    axes = tuple(axis for axis, length in enumerate(padded) if length == 1)
    return b.reshape(b.sum(x, axis=axes), tuple(shape))


def gradient_rule(site: Site, *args: Any) -> Any:
    """The kernel below, with our rule for its gradient. 16-bit floats that round go through float32."""
    b, op = site.b, site.op
    if not any(b._is_tracked(x) for x in tree_leaves([args[at] for at in op.operands])):
        return site.inner(*args)
    if site.dtype in HALVES and not op.exact:
        wide = Site(b, op, "float32", b._kernels[op.name]["float32"])
        return run_in_dtype(b, op, lambda *given: gradient_rule(wide, *given), site.dtype, "float32", args)

    def filled(operands: Sequence[Any]) -> list[Any]:
        return [operands[op.operands.index(at)] if at in op.operands else arg for at, arg in enumerate(args)]

    def gradients(operands: tuple[Any, ...], out: Any, cotangent: Any) -> tuple[Any, ...]:
        grads = RULES[op.name](b, cotangent, out, *filled(operands))
        pairs = zip(grads if len(operands) > 1 else (grads,), operands, strict=True)
        return tuple(sum_to_shape(b, grad, x.shape) if b.is_tensor(grad) else grad for grad, x in pairs)

    differentiable = b._custom_vjp(lambda *operands: site.inner(*filled(operands)), gradients)
    return differentiable(*[args[at] for at in op.operands])
