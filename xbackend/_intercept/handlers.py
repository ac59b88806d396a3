"""What the adapters' `intercept` modules share: native calls, spelled in `+invariant` ops."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import xbackend as xb

from .._core.errors import DTypeError

if TYPE_CHECKING:
    from .. import Backend

Axes = int | Sequence[int] | None

# The functions that a vector loop and its scalar tail may round differently, by the library's names.
TRANSCENDENTAL = (
    *("exp", "expm1", "log", "log1p", "log2", "log10", "sqrt", "sigmoid"),
    *("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
)


def invariant(tensor: Any) -> "Backend":
    return xb.backend_of(tensor, mode="invariant")


def is_exact(tensor: Any) -> bool:
    """Sums and powers of integers are the same in any order, so they stay with the framework."""
    return "float" not in (name := str(tensor.dtype)) and "complex" not in name


def matmul(a: Any, b: Any) -> Any:
    try:
        return invariant(a).matmul(a, b)
    except DTypeError as error:
        # It is a TypeError too, which torch's `@` would replace with "unsupported operand type(s)".
        raise ValueError(str(error)) from None


def add_product(base: Any, product: Any, beta: Any, alpha: Any) -> Any:
    """beta·base + alpha·product, as BLAS has it: a beta of 0 ignores even NaN."""
    b = invariant(product)
    product = product if alpha == 1 else b.multiply(product, alpha)
    return product if beta == 0 else b.add(product, base if beta == 1 else b.multiply(base, beta))


def reduce(op: str, x: Any, axis: Axes, keepdims: bool, **options: Any) -> Any:
    """No axis, or an empty list of them, is every axis, as in torch and Paddle."""
    axes = (axis,) if isinstance(axis, int) else tuple(int(each) for each in axis or ())
    return getattr(invariant(x), op)(x, axis=axes if axes and x.ndim else None, keepdims=keepdims, **options)


def in_float32(function: Callable[[Any], Any], x: Any) -> Any:
    """A formula of several steps, rounded once for a 16-bit `x`."""
    b = invariant(x)
    dtype = b.dtype(x)
    if dtype in ("float16", "bfloat16"):
        return b.astype(function(b.astype(x, "float32")), dtype)
    return function(x)


def cumulative_sum(x: Any, axis: int) -> Any:
    b = invariant(x)
    return b.astype(b.cumulative_sum(x, axis=axis), b.dtype(x)) if x.ndim else NotImplemented


def power(b: "Backend", base: Any, exponent: Any) -> Any:
    """Squares and cubes by multiplying, as the frameworks do: it is exact where `pow` may not be."""
    if isinstance(exponent, int | float) and exponent in (2, 3) and not is_exact(base):
        return in_float32(lambda x: b.multiply(x, x if exponent == 2 else b.multiply(x, x)), base)
    return b.pow(base, exponent)


def rsqrt(x: Any) -> Any:
    b = invariant(x)
    return in_float32(lambda wide: b.divide(1.0, b.sqrt(wide)), x)


def norm(op: str, x: Any, axes: int, *scales: Any, eps: float) -> Any:
    """`layer_norm` or `rms_norm` over the last `axes` axes, keeping the dtype of `x`."""
    b, shape = invariant(x), tuple(x.shape)
    lead = shape[: len(shape) - axes]
    rows = b.reshape(x, (*lead, math.prod(shape[len(lead) :])))
    flat = (scale if scale is None else b.reshape(scale, (-1,)) for scale in scales)
    return b.astype(b.reshape(getattr(b, op)(rows, *flat, eps=eps), shape), b.dtype(x))


def attention_top_left(q: Any, k: Any, v: Any, mask: Any, causal: bool, scale: float | None) -> Any:
    """Attention on (B,H,T,D) whose causal mask starts at the first key, as torch's and Paddle's do."""
    b, queries, keys = invariant(q), q.shape[-2], k.shape[-2]
    if causal and queries != keys:
        seen, causal = b.tril(b.ones((queries, keys), dtype="bool")), False
        if mask is None:
            mask = seen
        elif b.dtype(mask) == "bool":
            mask = b.logical_and(mask, seen)
        else:
            mask = b.where(seen, mask, -math.inf)
    return b.astype(b.attention(q, k, v, mask=mask, causal=causal, scale=scale), b.dtype(q))
