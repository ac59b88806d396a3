"""One-frame forms of MLX's ops."""

from __future__ import annotations

import mlx.core as mx

from ..._core.dtypes import INTEGERS
from ..._core.layer import Layer
from ..._core.op import Kernel, Op, Tensor, by_op
from .._shared.long_sums import LONG, LONG_BROADCASTS, LONG_PRODUCTS, broadcasts_widely, is_thin_and_long
from .._shared.shortcuts import in_dtypes, takes_only_operands
from .dtypes import DTYPES

# Each of these refuses the dtypes listed for it, and those outside its domain.
_REFUSED = by_op({"add": (), "multiply": (), "matmul": INTEGERS})


def shortcut(op: Op, native: Kernel, layers: dict[str, list[Layer]], checked: Kernel) -> Kernel | None:
    # MLX has no bmm: its matmul would take any rank.
    if not takes_only_operands(op) or op.name == "bmm":
        return None
    layered = {dtype for dtype, over in layers.items() if set(over) - {LONG_BROADCASTS, *LONG_PRODUCTS}}
    if op.name in _REFUSED and layered <= set(_REFUSED[op.name]):
        return _in_one_dtype(native, checked, is_thin_and_long if op.name == "matmul" else broadcasts_widely)
    dtypes = frozenset(DTYPES[dtype] for dtype, over in layers.items() if not over)
    return in_dtypes(op, native, dtypes, checked) if dtypes else None


def _in_one_dtype(native: Kernel, checked: Kernel, is_long: Kernel) -> Kernel:
    """MLX takes other frameworks' tensors, and promotes 0-d operands its own way."""
    array = mx.array

    def call(x1: Tensor, x2: Tensor) -> Tensor:
        if type(x1) is array is type(x2) and x1.dtype == x2.dtype:
            try:
                if x1.size <= LONG >= x2.size or not is_long(x1.shape, x2.shape):
                    return native(x1, x2)
            except (ValueError, IndexError):
                pass
        return checked(x1, x2)

    return call
