"""How the elementwise families declare their ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from .._core.arguments import broadcastable
from .._core.declare import Method, elementwise
from .._core.dtypes import INTEGER_RANGE, UNSIGNED, Domain
from .._core.op import Kernel, Rounding, Scalar, Tensor

if TYPE_CHECKING:
    from .._backend import Backend

Operand: TypeAlias = Tensor | Scalar


def binary(rounding: Rounding, domain: Domain, **options: Any) -> Callable[[Method], Method]:
    """Declare an op of two operands that broadcast, either of which may be a Python number."""
    return elementwise(rounding, domain, scalars=True, check=broadcastable, **options)


def only_for(
    dtypes: tuple[str, ...], otherwise: Callable[[Backend, Tensor], Tensor]
) -> Callable[..., Tensor]:
    """A `contract` for a unary op that is trivial outside `dtypes`."""
    return lambda b, run, x: run(x) if b.dtype(x) in dtypes else otherwise(b, x)


def all_ones(dtype: str) -> int:
    """−1, as `dtype` holds it."""
    return INTEGER_RANGE[dtype][1] if dtype in UNSIGNED else -1


def copy_of(b: Backend, x: Tensor) -> Tensor:
    # A copy, so that donating the result can't overwrite the argument.
    return b._adopt(x, True)


def slope(derivative: Kernel) -> Kernel:
    """The gradient rule of y = f(x), from `derivative(b, x, y)`."""
    return lambda b, g, y, x: b.multiply(g, b.conj(derivative(b, x, y)))


def inverse_slope(reciprocal: Kernel) -> Kernel:
    """The same from the derivative's reciprocal, which then rounds once less."""
    return lambda b, g, y, x: b.divide(g, b.conj(reciprocal(b, x, y)))


def sigmoid_slope(b: Backend, x: Tensor) -> Tensor:
    return b.multiply(b.sigmoid(x), b.sigmoid(b.negative(x)))
