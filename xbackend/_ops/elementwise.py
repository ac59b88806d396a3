"""How the elementwise families declare their ops."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from .._core.arguments import broadcastable
from .._core.dtypes import COMPLEXES, Domain
from .._core.op import Kernel, Method, Scalar, Tensor, op

if TYPE_CHECKING:
    from .._backend import Backend

Operand: TypeAlias = Tensor | Scalar


def binary(domain: Domain, **options: Any) -> Callable[[Method], Method]:
    """Declare an op of two operands that broadcast, either of which may be a Python number."""
    return op(domain, scalars=True, check=broadcastable, **options)


def only_for(
    dtypes: tuple[str, ...], otherwise: Callable[[Backend, Tensor], Tensor]
) -> Callable[..., Tensor]:
    """An `contract` for a unary op that is trivial outside `dtypes`."""
    return lambda b, run, x: run(x) if b.dtype(x) in dtypes else otherwise(b, x)


def copy_of(b: Backend, x: Tensor) -> Tensor:
    # A copy, so that donating the result can't overwrite the argument.
    return b._adopt(x, True)


def is_complex(b: Backend, x: Tensor) -> bool:
    return b.dtype(x) in COMPLEXES


def each_part(b: Backend, fn: Kernel, z: Tensor) -> Tensor:
    """`fn` of the real and of the imaginary part, as a complex tensor."""
    return b._complex(fn(b.real(z)), fn(b.imag(z)))
