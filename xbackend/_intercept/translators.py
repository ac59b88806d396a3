"""Translations that more than one framework needs."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeAlias

from .._core.op import Kernel, Tensor
from .calls import OpCall, Steps

if TYPE_CHECKING:
    from .._backend import Backend

AxisList: TypeAlias = int | Sequence[int] | None

ELEMENTARY_FUNCTIONS = (
    *("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "sigmoid"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)


def is_integral(x: Any) -> bool:
    """Whether a tensor of any framework, or a Python number, holds integers or bools."""
    dtype: Any = getattr(x, "dtype", type(x))
    return _is_integral_type(dtype)


@lru_cache(maxsize=None, typed=True)
def _is_integral_type(dtype: Any) -> bool:
    return "float" not in str(dtype) and "complex" not in str(dtype)


def in_float32(b: Backend, function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """A formula of several steps, rounded once for a 16-bit `x`."""
    dtype = b.dtype(x)
    if dtype in ("float16", "bfloat16"):
        return b.astype(function(b.astype(x, "float32")), dtype)
    return function(x)


def rsqrt(b: Backend, x: Tensor) -> Steps:
    return Steps(lambda step: in_float32(b, lambda wide: step("divide", 1.0, step("sqrt", wide)), x))


def add_product(step: Kernel, base: Tensor, product: Tensor, beta: Any, alpha: Any) -> Tensor:
    """beta·base + alpha·product, as BLAS has it: a beta of 0 ignores even NaN."""
    product = product if alpha == 1 else step("multiply", product, alpha)
    return product if beta == 0 else step("add", product, base if beta == 1 else step("multiply", base, beta))


def is_linear_layer(x: Tensor, matrix: Tensor, bias: Tensor) -> bool:
    """Whether `x @ matrix + bias` is the op `linear`."""
    fits = matrix.ndim == 2 and bias.ndim == 1 and bias.shape[0] == matrix.shape[1]
    return fits and x.dtype == matrix.dtype


def axes_of(x: Tensor, axis: AxisList) -> tuple[int, ...] | None:
    """No axis, or an empty list of them, is every axis, as in torch and Paddle."""
    axes = (axis,) if isinstance(axis, int) else tuple(int(each) for each in axis or ())
    return axes if axes and x.ndim else None


def reduction(op: str, x: Tensor, axis: AxisList, keepdims: bool) -> OpCall:
    dtype = (None,) if op in ("sum", "prod") else ()
    return OpCall(op, (x, axes_of(x, axis), *dtype, keepdims))


def spread(op: str, x: Tensor, axis: AxisList, correction: float, keepdims: bool) -> OpCall:
    return OpCall(op, (x, axes_of(x, axis), correction, keepdims))


def cumulative_sum(x: Tensor, axis: int) -> OpCall | None:
    return OpCall("cumulative_sum", (x, axis, None, False)) if x.ndim else None


def norm(op: str, b: Backend, x: Tensor, axes: int, *scales: Tensor | None, eps: float) -> OpCall:
    """`layer_norm` or `rms_norm` over the last `axes` axes, keeping the dtype of `x`."""
    if axes == 1:
        return OpCall(op, (x, *scales, eps), lambda out: b._cast(out, b.dtype(x)))
    shape = tuple(x.shape)
    lead = shape[: len(shape) - axes]
    rows = (*lead, math.prod(shape[len(lead) :]))
    flat = (scale if scale is None else b.reshape(scale, (-1,)) for scale in scales)
    return OpCall(
        op,
        (b.reshape(x, rows), *flat, eps),
        lambda out: b._cast(b.reshape(out, shape), b.dtype(x)),
        lambda out: b.reshape(out, rows),
    )


def top_left_attention_args(
    b: Backend, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float | None
) -> tuple[Any, ...]:
    """For attention on (B,H,T,D) whose causal mask starts at the first key, as torch's and Paddle's do."""
    queries, keys = q.shape[-2], k.shape[-2]
    if causal and queries != keys:
        seen, causal = b.tril(b.ones((queries, keys), dtype="bool")), False
        if mask is None:
            mask = seen
        elif b.dtype(mask) == "bool":
            mask = b.logical_and(mask, seen)
        else:
            mask = b.where(seen, mask, -math.inf)
    return q, k, v, mask, causal, scale
