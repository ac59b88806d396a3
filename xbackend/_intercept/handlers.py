"""The handler behind `set_batch_invariant_mode`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from .._core.errors import Unsupported
from .._core.op import Axes, Kernel, Tensor
from .calls import Handler, checked_kernel
from .translators import in_float32, is_integral

if TYPE_CHECKING:
    from .._backend import Backend


class BatchInvariance(Handler):
    """Computes under `+invariant` each call whose bits could depend on the batch."""

    mode = "invariant"

    def handle(self, b: Backend, op: str, args: tuple[Any, ...]) -> Any:
        if op in EXACT_FOR_INTEGERS and all(map(is_integral, args[: EXACT_FOR_INTEGERS[op]])):
            return NotImplemented
        return FORMULAS[op](b, *args) if op in FORMULAS else checked_kernel(b, op)(*args)

    def handle_inexpressible(self, what: str) -> None:
        raise Unsupported(f"batch-invariant mode can't run {what}")


def _linear(b: Backend, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    # For some layouts torch's `linear` falls apart into a plain product and a sum, and whether a view is
    # contiguous can depend on the batch. So the product has `matmul`'s bits, and is rounded before the bias.
    has_bits_of_its_own = b._has_bfloat16_products() and b.dtype(x) == "bfloat16"
    product = b.matmul(x, b.matrix_transpose(weight)) if has_bits_of_its_own else b.linear(x, weight)
    return product if bias is None else b.add(product, bias)


def _pow(b: Backend, base: Any, exponent: Any) -> Tensor:
    """Squares and cubes by multiplying, as the frameworks do: it is exact where `pow` may not be."""
    if isinstance(exponent, int | float) and exponent in (2, 3) and not is_integral(base):
        return in_float32(b, lambda x: b.multiply(x, x if exponent == 2 else b.multiply(x, x)), base)
    return b.pow(base, exponent)


def _vecdot(b: Backend, x1: Tensor, x2: Tensor, axis: int) -> Tensor:
    left = b.conj(x1) if b.dtype(x1).startswith("complex") else x1
    return b.sum(b.multiply(left, x2), axis=axis if x1.ndim else None)


def _vector_norm(b: Backend, x: Tensor, axis: Axes, keepdims: bool, order: float) -> Any:
    if order == 0 or math.isinf(order):  # a count, or a largest value
        return NotImplemented

    def norm(sizes: Tensor) -> Tensor:
        if order == 2:
            return b.sqrt(b.sum(b.multiply(sizes, sizes), axis=axis, keepdims=keepdims))
        return b.pow(b.sum(b.pow(sizes, order), axis=axis, keepdims=keepdims), 1 / order)

    return in_float32(b, norm, b.abs(x))


# On integers these are the same in any order, so they stay with the framework. With each, how many of its
# first arguments are operands.
EXACT_FOR_INTEGERS = {"sum": 1, "prod": 1, "cumulative_sum": 1, "vecdot": 2, "pow": 2}
# Ops computed in the frameworks' plain way, where the library's op takes more care and more time.
FORMULAS: dict[str, Kernel] = {"linear": _linear, "pow": _pow, "vecdot": _vecdot, "vector_norm": _vector_norm}
