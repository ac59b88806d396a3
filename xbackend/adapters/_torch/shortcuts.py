"""One-frame forms of torch's ops."""

from __future__ import annotations

import torch

from ..._core.dtypes import COMPLEXES, HALVES, WIDE_UNSIGNED
from ..._core.layer import Layer
from ..._core.op import Kernel, Op, Tensor, by_op, op_names
from ..._modes.common import sums_a_gradient
from .._shared.long_sums import LONG, LONG_PRODUCTS, is_thin_and_long
from .._shared.nesting import differentiated_again
from .._shared.shortcuts import REFUSALS, in_dtypes, takes_only_operands
from . import layer_shortcuts
from .dtypes import DTYPES
from .repairs.amx import ROWS_THAT_LEAK, TILE_DEPTH

# These promote as the contract says, and refuse what it refuses, so they are called before any check.
_PROMOTING = by_op({"add": torch.Tensor.add, "multiply": torch.Tensor.mul, "subtract": torch.Tensor.sub})
_CHECKED = COMPLEXES + WIDE_UNSIGNED
_PRODUCTS = op_names("matmul", "bmm")
# A layer with one of these conditions does nothing for operands that need no gradient.
_FOR_GRADIENTS = (differentiated_again, sums_a_gradient)


def shortcut(op: Op, native: Kernel, layers: dict[str, list[Layer]], checked: Kernel) -> Kernel | None:
    if not takes_only_operands(op):
        form = layer_shortcuts.shortcut(op, layers, checked)
        return form and _eager_only(form, checked)
    for_constants = {
        dtype: [layer for layer in over if layer.when not in _FOR_GRADIENTS] for dtype, over in layers.items()
    }
    if all(for_constants[dtype] for dtype in layers if layers[dtype]):
        return _of_operands(op, native, layers, checked)
    form = _of_operands(op, native, for_constants, checked)
    return form and _eager_only(_unless_tracked(form, checked), checked)


def _of_operands(op: Op, native: Kernel, layers: dict[str, list[Layer]], checked: Kernel) -> Kernel | None:
    if op.name in _PROMOTING and not any(layers[dtype] for dtype in layers if dtype not in _CHECKED):
        return _eager_only(_call_first(_PROMOTING[op.name], checked), checked)
    if op.name in _PRODUCTS and all(
        set(layers[dtype]) <= {*LONG_PRODUCTS, ROWS_THAT_LEAK}
        for dtype in layers
        if dtype not in WIDE_UNSIGNED
    ):
        leaky = torch.bfloat16 if ROWS_THAT_LEAK in layers["bfloat16"] else None
        return _eager_only(_in_one_dtype(native, checked, leaky), checked)
    dtypes = frozenset(DTYPES[dtype] for dtype, over in layers.items() if not over)
    return in_dtypes(op, native, dtypes, checked) if dtypes else None


def _unless_tracked(form: Kernel, checked: Kernel) -> Kernel:
    requires_grad = torch._C._any_requires_grad

    def call(*operands: Tensor, **named: Tensor) -> Tensor:
        return checked(*operands, **named) if named or requires_grad(*operands) else form(*operands)

    return call


def _eager_only(call: Kernel, checked: Kernel) -> Kernel:
    """The compiler can't catch a refusal, so it traces the checked form instead. Eager calls pay nothing."""
    call._torchdynamo_inline = checked  # type: ignore[attr-defined]
    return call


def _call_first(native: Kernel, checked: Kernel) -> Kernel:
    # torch rounds a number to 16 bits before it adds it, and gives an integer beside one its default dtype.
    single, narrow = torch.float32, (torch.float16, torch.bfloat16)
    plain = frozenset(DTYPES[dtype] for dtype in DTYPES if dtype not in (*HALVES, *_CHECKED))
    is_tensor, keeps_numbers_wide = torch.is_tensor, native is torch.Tensor.mul

    def call(x1: Tensor, x2: Tensor) -> Tensor:
        try:
            out = native(x1, x2)
            dtype = out.dtype
            if dtype is single or (dtype in plain and x1.dtype is dtype):
                return out
            is_alike = x1.dtype is dtype and (x2.dtype is dtype if is_tensor(x2) else keeps_numbers_wide)
            if dtype in narrow and is_alike:
                return out
        except REFUSALS:
            pass
        return checked(x1, x2)

    return call


def _in_one_dtype(native: Kernel, checked: Kernel, leaky: torch.dtype | None) -> Kernel:
    def call(a: Tensor, b: Tensor) -> Tensor:
        try:
            # With nothing to compute, torch doesn't look at the dtypes.
            if (
                (dtype := a.dtype) is b.dtype
                and (dtype is not leaky or a.shape[-1] % TILE_DEPTH == 0)
                and (a.numel() <= LONG >= b.numel() or not is_thin_and_long(a.shape, b.shape))
            ):
                return native(a, b)
        except REFUSALS:
            pass
        return checked(a, b)

    return call
