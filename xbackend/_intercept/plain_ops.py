"""Translations that only observers need, and that more than one framework shares."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from .._core.op import Tensor
from .calls import OpCall, Translator, declared

if TYPE_CHECKING:
    from .._backend import Backend


def plain(op: str, b: Backend, *args: Any) -> OpCall:
    """For a function whose arguments are the op's first ones."""
    return OpCall(op, args)


def mirrored(op: str, b: Backend, second: Any, first: Any) -> OpCall:
    """For an operator such as `__rsub__`."""
    return OpCall(op, (first, second))


def named(translator: Translator, **ops: str) -> dict[str, Translator]:
    """A table from the framework's name of each op, and a translator that takes the op first."""
    return {name: partial(translator, declared(op)) for name, op in ops.items()}


def first_of(results: Sequence[Tensor]) -> Tensor:
    return results[0]


def to_floats(b: Backend, x: Tensor, dtype: str) -> OpCall | None:
    """A float that no integer holds has no defined conversion, so only those to floats are ops."""
    return OpCall("astype", (x, dtype)) if "float" in dtype and "complex" not in b.dtype(x) else None


def nan_to_num(
    b: Backend, x: Tensor, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> OpCall | None:
    """The defaults are spelled out, since a reference in float64 can't tell them."""
    if not b.dtype(x).startswith(("float", "bfloat")):
        return None
    largest = b.finfo(x).max
    return OpCall(
        "nan_to_num", (x, nan, largest if posinf is None else posinf, -largest if neginf is None else neginf)
    )


def resized(
    x: Tensor, size: Any, factors: Sequence[Any], mode: str, aligned: Any, antialias: bool
) -> OpCall | None:
    """A kernel gets the size, or the factors that decide where its pixels lie, or both."""
    has_factors = len(factors) == x.ndim - 2 and all(factors)
    given = (None, tuple(factors)) if has_factors else (size, None)
    return (
        None
        if aligned and antialias
        else OpCall("interpolate", (x, *given, mode, aligned or None, None, antialias))
    )


def batch_norm(
    b: Backend, x: Tensor, mean: Any, var: Any, weight: Any, bias: Any, training: bool, eps: float
) -> OpCall:
    """Only y is the kernel's: the running statistics change in place, by each framework's own rule."""
    if training:
        mean = var = b.ones((x.shape[1],), dtype=b.dtype(x))
    return OpCall(
        "batch_norm",
        (x, mean, var, weight, bias, training, 0.0, eps),
        from_framework=lambda out: (out if b.is_tensor(out) else out[0], mean, var),
    )


def real_signal(x: Tensor, axes: Sequence[int], length: int, norm: str) -> OpCall:
    return OpCall("irfftn", (x, (*[x.shape[axis] for axis in axes[:-1]], length), tuple(axes), norm))


def position(op: str, x: Tensor, axis: int | None, keepdims: bool) -> OpCall:
    return OpCall(op, (x, axis if x.ndim else None, keepdims))


COMPARISON_OPERATORS = named(
    plain,
    __eq__="equal",
    __ne__="not_equal",
    __lt__="less",
    __le__="less_equal",
    __gt__="greater",
    __ge__="greater_equal",
)
_ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "pow",
    "matmul": "matmul",
}
ARITHMETIC_OPERATORS = {
    f"__{prefix}{name}__": partial(translator, declared(op))
    for prefix, translator in (("", plain), ("i", plain), ("r", mirrored))
    for name, op in _ARITHMETIC.items()
}
# Ops that all three frameworks name as the library does, and give the same arguments.
NAMED_ALIKE = (
    *("abs", "sign", "reciprocal", "floor", "ceil", "maximum", "minimum", "floor_divide", "remainder"),
    *("isnan", "logical_and", "logical_or", "logical_xor", "logical_not", "bitwise_and", "bitwise_or"),
    *("bitwise_xor", "where", "tril", "triu"),
)
