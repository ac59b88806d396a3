"""One-frame forms of MLX's ops."""

from __future__ import annotations

import mlx.core as mx

from ..._core.dtypes import INTEGERS
from ..._core.layer import Layer
from ..._core.op import Kernel, Op, Tensor, by_op
from .._shared.shortcuts import in_dtypes, takes_only_operands
from .dtypes import DTYPES

# Each of these refuses the dtypes listed for it, and those outside its domain.
_REFUSED = by_op({"add": (), "multiply": (), "matmul": INTEGERS})


def shortcut(op: Op, native: Kernel, layers: dict[str, list[Layer]], checked: Kernel) -> Kernel | None:
    # MLX has no bmm: its matmul would take any rank.
    if not takes_only_operands(op) or op.name == "bmm":
        return None
    if op.name in _REFUSED and all(dtype in _REFUSED[op.name] for dtype, over in layers.items() if over):
        return _in_one_dtype(native, checked)
    dtypes = frozenset(DTYPES[dtype] for dtype, over in layers.items() if not over)
    return in_dtypes(op, native, dtypes, checked) if dtypes else None


def _in_one_dtype(native: Kernel, checked: Kernel) -> Kernel:
    """MLX takes other frameworks' tensors, and promotes 0-d operands its own way."""
    array = mx.array

    def call(x1: Tensor, x2: Tensor) -> Tensor:
        if type(x1) is array is type(x2) and x1.dtype == x2.dtype:
            try:
                return native(x1, x2)
            except ValueError:
                pass
        return checked(x1, x2)

    return call
