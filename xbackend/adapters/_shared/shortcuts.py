"""One-frame forms of the ops that take only tensors. Whatever fails in one is left to the checked form."""

from __future__ import annotations

from collections.abc import Set
from typing import Any

from ..._core.op import Kernel, Op, Tensor

# Not `Exception`: activation checkpointing stops a recomputation by raising one of its own through the op.
REFUSALS = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    LookupError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def takes_only_operands(op: Op) -> bool:
    plain = op.contract is None and op.returns is None and not op.variadic and op.family != "linalg"
    return plain and len(op.operands) == len(op.parameters) <= 2


def in_dtypes(op: Op, native: Kernel, dtypes: Set[Any], checked: Kernel) -> Kernel:
    """Calls `native` for operands of one of the framework's `dtypes`, which no other object has."""

    def unary(x: Tensor) -> Tensor:
        try:
            if x.dtype in dtypes:
                return native(x)
        except REFUSALS:
            pass
        return checked(x)

    def binary(x1: Tensor, x2: Tensor) -> Tensor:
        try:
            dtype = x1.dtype
            if dtype in dtypes and x2.dtype == dtype:
                return native(x1, x2)
        except REFUSALS:
            pass
        return checked(x1, x2)

    return unary if len(op.parameters) == 1 else binary
