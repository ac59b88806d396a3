"""One-frame forms of Paddle's busiest ops, for float32 outside higher derivatives."""

from __future__ import annotations

import math
from typing import Any

import paddle
from paddle import _C_ops

from ..._core.layer import Layer
from ..._core.op import Kernel, Op, Tensor, by_op
from .._shared.long_sums import (
    LONG,
    LONG_BROADCASTS,
    LONG_PRODUCTS,
    SHARED_WEIGHTS,
    broadcasts_widely,
    is_thin_and_long,
)
from .._shared.nesting import NESTING
from .repairs.arrays import EMPTY_PRODUCTS, UNEQUAL_RANKS
from .repairs.derivatives import SECOND_DERIVATIVES

_FLOAT32 = paddle.float32
# Paddle broadcasts a 0-d tensor ten times slower than it scales by a number. Adding −0.0 keeps a zero's sign.
_ARITHMETIC: dict[str, tuple[Kernel, Kernel | None]] = by_op(
    {
        "add": (_C_ops.add, lambda x, number: _C_ops.scale(x, 1.0, number, True)),
        "subtract": (_C_ops.subtract, lambda x, number: _C_ops.scale(x, 1.0, -number, True)),
        "multiply": (_C_ops.multiply, lambda x, number: _C_ops.scale(x, number, -0.0, True)),
        "divide": (_C_ops.divide, None),
    }
)
# The layers whose conditions the forms rule out.
_RULED_OUT = {
    SECOND_DERIVATIVES,
    UNEQUAL_RANKS,
    EMPTY_PRODUCTS,
    LONG_BROADCASTS,
    SHARED_WEIGHTS,
    *LONG_PRODUCTS,
}


def shortcut(op: Op, native: Kernel, layers: dict[str, list[Layer]], checked: Kernel) -> Kernel | None:
    if not set(layers.get("float32", ())) <= _RULED_OUT:
        return None
    if op.name in _FORMS:
        return _FORMS[op.name](checked)
    return _arithmetic(*_ARITHMETIC[op.name], checked) if op.name in _ARITHMETIC else None


def _arithmetic(of_tensors: Kernel, with_number: Kernel | None, checked: Kernel) -> Kernel:
    def call(x1: Tensor, x2: Tensor) -> Tensor:
        try:
            if x1.dtype is _FLOAT32 and not NESTING.again:
                if type(x2) is float and with_number:
                    return with_number(x1, x2)
                constant = x1.stop_gradient and x2.stop_gradient
                if x2.dtype is _FLOAT32 and (constant or not broadcasts_widely(x1.shape, x2.shape)):
                    return of_tensors(x1, x2)
        except Exception:
            pass
        return checked(x1, x2)

    return call


def _product(checked: Kernel) -> Kernel:
    matmul = _C_ops.matmul

    def call(x1: Tensor, x2: Tensor) -> Tensor:
        try:
            left, right = x1.shape, x2.shape
            if x1.dtype is _FLOAT32 is x2.dtype and not NESTING.again and not is_thin_and_long(left, right):
                constant = x1.stop_gradient and x2.stop_gradient
                if (constant or len(right) in (len(left), 2)) and 0 not in left and 0 not in right:
                    return matmul(x1, x2, False, False)
        except Exception:
            pass
        return checked(x1, x2)

    return call


def _linear(checked: Kernel) -> Kernel:
    matmul = _C_ops.matmul

    def call(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        try:
            if bias is None and x.dtype is _FLOAT32 is weight.dtype and not NESTING.again:
                (*lead, depth), (rows, columns) = x.shape, weight.shape
                if 0 < math.prod(lead) <= LONG and 0 < rows <= LONG and 0 < depth == columns <= LONG:
                    return matmul(x, weight, False, True)
        except Exception:
            pass
        return checked(x, weight, bias)

    return call


def _reshape(checked: Kernel) -> Kernel:
    def call(x: Tensor, shape: Any, *, copy: Any = None) -> Tensor:
        try:
            # To Paddle, a length of 0 means the length that x has there.
            is_plain = copy is None and {*map(type, shape)} == {int} and 0 not in shape
            if (
                is_plain
                and type(shape) is tuple
                and x.dtype is _FLOAT32
                and not NESTING.again
                and 0 not in x.shape
            ):
                return _C_ops.reshape(x, list(shape))
        except Exception:
            pass
        return checked(x, shape, copy=copy)

    return call


def _permute_dims(checked: Kernel) -> Kernel:
    def call(x: Tensor, axes: Any) -> Tensor:
        try:
            is_plain = type(axes) is tuple and {*map(type, axes)} == {int}
            if (
                is_plain
                and x.dtype is _FLOAT32
                and not NESTING.again
                and sorted(axes) == [*range(len(x.shape))]
            ):
                return _C_ops.transpose(x, list(axes))
        except Exception:
            pass
        return checked(x, axes)

    return call


_FORMS = by_op({"matmul": _product, "linear": _linear, "reshape": _reshape, "permute_dims": _permute_dims})
