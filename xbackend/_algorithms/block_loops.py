"""What a loop over blocks needs, so that it holds one block's temporaries at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from .._core.op import Tensor

if TYPE_CHECKING:
    from .._backend import Backend


def after(b: Backend, earlier: Sequence[Tensor], tensors: Sequence[Any]) -> Sequence[Any]:
    """`tensors`, which a lazy transform can compute only once it has `earlier`.

    Left to itself, MLX begins every block before it ends the first. `mx.depends` has no `vmap` and is not in
    every release, so each tensor gets a tail of `earlier`, and loses it again.
    """
    if not (earlier and b._holds_what_it_reads()):
        return tensors
    b = b._in_mode(None)
    tail = b.concat([b._slice(b.reshape(b.stop_gradient(x), (-1,)), 0, 0, 1) for x in earlier])

    def delayed(x: Tensor) -> Tensor:
        flat = b.reshape(x, (-1,))
        with_tail = b.concat([flat, b._cast(tail, b.dtype(x))])
        return b.reshape(b._slice(with_tail, 0, 0, flat.shape[0]), tuple(x.shape))

    return [x if x is None else delayed(x) for x in tensors]


def append_joining(b: Backend, parts: list[Tensor], part: Tensor, axis: int) -> None:
    """Add a block's result to `parts`, and join those of one length, so that few are left.

    glibc puts a small result where a freed block was, and the next block then no longer fits there.
    """
    while parts and parts[-1].shape[axis] <= part.shape[axis]:
        part = b.concat([parts.pop(), part], axis=axis)
    parts.append(part)


def joined(b: Backend, parts: list[Tensor], axis: int) -> Tensor:
    return parts[0] if len(parts) == 1 else b.concat(parts, axis=axis)
