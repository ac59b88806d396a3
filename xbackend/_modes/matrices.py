"""Batched linear algebra, one matrix at a time: a kernel that is given one matrix can't see the batch."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

from .._core.arguments import broadcast_shapes
from .._core.errors import LinAlgError
from .._core.layer import Site, takes_route
from .._core.op import Tensor

if TYPE_CHECKING:
    from .._backend import Backend


@takes_route("composed")
def one_at_a_time(site: Site, *args: Any) -> Any:
    b, operands = site.b, site.op.operands
    batch = broadcast_shapes(*[args[at].shape[:-2] for at in operands])
    # Matrices have two axes of their own, and a tolerance for each matrix none.
    stacks = {at: _entries(b, x, batch, 2 * (at in operands)) for at, x in enumerate(args) if b.is_tensor(x)}
    kernel, results = b._in_mode(None)._kernels[site.op.name][site.dtype], []
    for index, place in enumerate(itertools.product(*map(range, batch))):
        try:
            out = kernel(
                *[_alone(b, stacks[at][index]) if at in stacks else arg for at, arg in enumerate(args)]
            )
        except Exception as error:
            if place and LinAlgError in (type(error), b.error_class(error)):
                raise LinAlgError(f"the matrix at {place}: {error}") from error
            raise
        results.append([_alone(b, part) for part in (out if isinstance(out, (tuple, list)) else (out,))])
    joined = [b.reshape(b.stack(parts), (*batch, *parts[0].shape)) for parts in zip(*results, strict=True)]
    return tuple(joined) if isinstance(out, (tuple, list)) else joined[0]


def _entries(b: Backend, x: Tensor, batch: tuple[int, ...], ndim: int) -> tuple[Tensor, ...]:
    core = tuple(x.shape)[x.ndim - ndim :]
    return b.unstack(b.reshape(b.broadcast_to(x, (*batch, *core)), (-1, *core)))


def _alone(b: Backend, x: Tensor) -> Tensor:
    """`x` in memory of its own, and so its cotangent. LAPACK's bits depend on layout and alignment."""

    def fresh(tensor: Tensor) -> Tensor:
        return b._adopt(b._contiguous(tensor), True)

    return b._custom_vjp(fresh, lambda primals, out, cotangent: fresh(cotangent))(x)
