"""One-frame forms of torch's ops."""

from __future__ import annotations

import torch

from ..._core.layer import Layer
from ..._core.op import Kernel, Op, Tensor, by_op, op_names
from .._shared.shortcuts import REFUSALS, in_dtypes, takes_only_operands
from .dtypes import DTYPES

# These promote as the contract says, and refuse what it refuses, so they are called before any check.
_PROMOTING = by_op({"add": torch.Tensor.add, "multiply": torch.Tensor.mul, "subtract": torch.Tensor.sub})
_PRODUCTS = op_names("matmul", "bmm")


def shortcut(op: Op, native: Kernel, layers: dict[str, list[Layer]], checked: Kernel) -> Kernel | None:
    if not takes_only_operands(op):
        return None
    if op.name in _PROMOTING and not any(layers.values()):
        return _eager_only(_call_first(_PROMOTING[op.name], checked), checked)
    if op.name in _PRODUCTS and not any(layers.values()):
        return _eager_only(_refusing_mixed_dtypes(native, checked), checked)
    dtypes = frozenset(DTYPES[dtype] for dtype, over in layers.items() if not over)
    return in_dtypes(op, native, dtypes, checked) if dtypes else None


def _eager_only(call: Kernel, checked: Kernel) -> Kernel:
    """The compiler can't catch a refusal, so it traces the checked form instead. Eager calls pay nothing."""
    call._torchdynamo_inline = checked  # type: ignore[attr-defined]
    return call


def _call_first(native: Kernel, checked: Kernel) -> Kernel:
    # torch has a 16-bit complex dtype, and rounds a number to 16 bits before it adds it.
    single = torch.float32
    narrow = frozenset((torch.complex32, torch.float16, torch.bfloat16))
    is_tensor, keeps_numbers_wide = torch.is_tensor, native is torch.Tensor.mul

    def call(x1: Tensor, x2: Tensor) -> Tensor:
        try:
            out = native(x1, x2)
            if out.dtype is single or out.dtype not in narrow:
                return out
            if x1.dtype is out.dtype and (x2.dtype is x1.dtype if is_tensor(x2) else keeps_numbers_wide):
                return out
        except REFUSALS:
            pass
        return checked(x1, x2)

    return call


def _refusing_mixed_dtypes(native: Kernel, checked: Kernel) -> Kernel:
    def call(a: Tensor, b: Tensor) -> Tensor:
        try:
            return native(a, b)
        except REFUSALS:
            pass
        return checked(a, b)

    return call
