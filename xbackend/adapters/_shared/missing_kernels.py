"""Finding what a GPU lacks by trying each op's example once, so that no table goes out of date."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import TYPE_CHECKING, Any

from ..._core.dtypes import INEXACTS
from ..._core.errors import Unsupported
from ..._core.nests import tree_leaves, tree_map
from ..._core.op import Kernel, Op, Tensor

if TYPE_CHECKING:
    from ..._backend import Backend


def example_arguments(b: Backend, op: Op, dtype: str) -> list[Any]:
    """Without its optional tensors: a weight or a mask can abort a kernel that isn't repaired yet."""
    assert op.example is not None
    args = op.canonical(*op.example.arguments(b, dtype))
    pairs = zip(args, op.defaults, strict=True)
    return [default if default is not Parameter.empty and b.is_tensor(arg) else arg for arg, default in pairs]


def only_host_has_kernel(
    op: Op, dtype: str, device: tuple[Backend, Kernel], host: tuple[Backend, Kernel], gradient: Kernel
) -> bool:
    """Whether the host has a kernel for `op`, or for its gradient, where the device says that it has none.

    Each side is a backend and its native kernel. `gradient(b, fn, inputs)` differentiates `fn(*inputs)`.
    """

    def value(b: Backend, native: Kernel, args: list[Any]) -> Any:
        return native(*args)

    def slopes(b: Backend, native: Kernel, args: list[Any]) -> Any:
        operands = [args[at] for at in op.operands]

        def outputs(*inputs: Tensor) -> list[Tensor]:
            rest = iter(inputs)
            given = dict(zip(op.operands, tree_map(lambda _: next(rest), operands), strict=True))
            out = native(*[given.get(at, arg) for at, arg in enumerate(args)])
            return [x for x in tree_leaves(out) if b.dtype(x) in INEXACTS]

        return gradient(b, outputs, tree_leaves(operands))

    def refuses(stage: Callable[..., Any], b: Backend, native: Kernel) -> bool:
        args = example_arguments(b, op, dtype)
        try:
            b._wait(tree_leaves(stage(b, native, args)))
        except Exception as error:
            # Any other error is about the example, and says nothing of the kernel.
            return b.error_class(error) is Unsupported
        return False

    has_gradient = dtype in INEXACTS and op.operands and op.differentiable
    stages: Sequence[Callable[..., Any]] = (value, slopes) if has_gradient else (value,)
    return any(refuses(stage, *device) and not refuses(stage, *host) for stage in stages)
