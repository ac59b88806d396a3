"""Flattening a call for a framework's own forward mode, which takes only the tensors that move."""

from __future__ import annotations

from collections.abc import Sequence

from ..._core.nests import Nest, flatten, flatten_like, unflatten
from ..._core.op import Kernel, Tensor


def on_moving_leaves(
    fn: Kernel, primals: Sequence[Nest], tangents: Sequence[Nest]
) -> tuple[Kernel, tuple[Tensor, ...], tuple[Tensor, ...]]:
    """`fn` as a function of the leaves that have a tangent; those leaves; and their tangents."""
    leaves, directions = flatten(tuple(primals)), flatten_like(tuple(primals), tuple(tangents))
    moving = [at for at, direction in enumerate(directions) if direction is not None]

    def of_moving(*inputs: Tensor) -> Nest:
        given = dict(zip(moving, inputs, strict=True))
        return fn(*unflatten(tuple(primals), [given.get(at, leaf) for at, leaf in enumerate(leaves)]))

    return of_moving, tuple(leaves[at] for at in moving), tuple(directions[at] for at in moving)
