"""Finding what a GPU lacks by trying each op once on a small input, so that no table goes out of date."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..._core.dtypes import INEXACTS, NUMPY
from ..._core.errors import Unsupported
from ..._core.nests import tree_leaves, tree_map
from ..._core.op import Kernel, Op, Tensor

if TYPE_CHECKING:
    from ..._backend import Backend

# Positive definite, and whole numbers, so that it serves every op in every dtype.
_MATRIX = np.ones((3, 3)) + np.eye(3)
_OPERANDS = {
    "bmm": _MATRIX[None],
    "attention": _MATRIX[None, None],
    "conv2d": _MATRIX[None, None],
    "outer": _MATRIX[0],
    "meshgrid": _MATRIX[0],
}
_IDS = np.arange(3, dtype=np.int64)
_REQUIRED: dict[str, Any] = {
    "condition": _MATRIX > 1,
    "ids": _IDS,
    "targets": _IDS,
    "indices": _IDS,
    "spec": "ij,jk->ik",
    "shape": (3, 3),
    **dict.fromkeys(("start", "axis"), 0),
    **dict.fromkeys(("fill_value", "shift", "k"), 1),
    **dict.fromkeys(("n", "n_rows", "num", "stop", "repeats"), 2),
}


def sample_arguments(b: Backend, op: Op, dtype: str) -> list[Any] | None:
    """Canonical arguments for a small call of `op` in `dtype`; None if it needs one that we can't guess."""
    operand = _OPERANDS.get(op.name, _MATRIX).astype(NUMPY[dtype])
    args: list[Any] = []
    for at, (name, default) in enumerate(zip(op.parameters, op.defaults, strict=True)):
        if name == "dtype":
            args.append(dtype)
        elif default is not inspect.Parameter.empty:
            args.append(default)
        elif at in op.operands:
            args.append([operand, operand] if name == "arrays" else operand)
        elif (op.name, name) == ("take_along_axis", "indices"):
            args.append(_IDS[None])
        elif name in _REQUIRED:
            args.append(_REQUIRED[name])
        else:
            return None
    return tree_map(lambda x: b.from_host(x.copy()) if isinstance(x, np.ndarray) else x, args)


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
        args = sample_arguments(b, op, dtype)
        try:
            if args is not None:
                b._wait(tree_leaves(stage(b, native, args)))
        except Exception as error:
            # Any other error is about the sample, and says nothing of the kernel.
            return b.error_class(error) is Unsupported
        return False

    stages: Sequence[Callable[..., Any]] = (value, slopes) if dtype in INEXACTS and op.operands else (value,)
    return any(refuses(stage, *device) and not refuses(stage, *host) for stage in stages)
