"""MLX's automatic differentiation behind the interface's hooks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import mlx.core as mx

from ..._nest import Nest, flatten, flatten_like, unflatten
from ..._op import Kernel, Tensor


def pullback(fn: Kernel, inputs: list[Tensor], cotangents: list[Tensor]) -> tuple[list[Tensor], list[Any]]:
    kept: list[Tensor] = []

    def outputs_of(*traced: Tensor) -> list[Tensor]:
        outputs, results = fn(*traced)
        kept.extend(results)
        # MLX drops a stopped output but not its cotangent, and keeps one cotangent of an output given twice.
        return [mx.contiguous(out, allow_col_major=True) for out in outputs]

    return kept, mx.vjp(outputs_of, inputs, cotangents)[1]


def with_gradient(forward: Kernel, backward: Kernel, inputs: list[Tensor]) -> Sequence[Tensor]:
    function = mx.custom_function(lambda given: list(forward(*given)))

    @function.vjp
    def _(given: list[Tensor], cotangents: list[Tensor], outputs: list[Tensor]) -> list[Tensor]:
        pairs = zip(given, backward(given, outputs, cotangents), strict=True)
        return [mx.zeros_like(x) if grad is None else grad for x, grad in pairs]

    return function(inputs)


def forward_mode(fn: Kernel, primals: Sequence[Nest], tangents: Sequence[Nest]) -> tuple[Nest, Nest]:
    """MLX's own jvp."""
    leaves, directions = flatten(tuple(primals)), flatten_like(tuple(primals), tuple(tangents))
    moving = [at for at, direction in enumerate(directions) if direction is not None]
    results: list[Nest] = []

    def of_moving(*inputs: Tensor) -> list[Tensor]:
        given = dict(zip(moving, inputs, strict=True))
        results.append(
            fn(*unflatten(tuple(primals), [given.get(at, leaf) for at, leaf in enumerate(leaves)]))
        )
        return flatten(results[0])

    outputs, pushed = mx.jvp(of_moving, [leaves[at] for at in moving], [directions[at] for at in moving])
    return unflatten(results[0], outputs), unflatten(results[0], pushed)
