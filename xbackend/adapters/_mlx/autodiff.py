"""MLX's automatic differentiation behind the interface's hooks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import mlx.core as mx

from ..._core.errors import Unsupported
from ..._core.nests import Nest, flatten, unflatten
from ..._core.op import Kernel, Tensor
from .._shared.native_jvp import on_moving_leaves
from .._shared.nesting import NESTING, differentiating


def pullback(fn: Kernel, inputs: list[Tensor], cotangents: list[Tensor]) -> tuple[list[Tensor], list[Any]]:
    kept: list[Tensor] = []

    def outputs_of(*traced: Tensor) -> list[Tensor]:
        outputs, results = fn(*traced)
        kept.extend(results)
        # MLX drops a stopped output but not its cotangent, and keeps one cotangent of an output given twice.
        return [mx.contiguous(out, allow_col_major=True) for out in outputs]

    with differentiating(False, recording=True):
        return kept, mx.vjp(outputs_of, inputs, cotangents)[1]


def with_gradient(forward: Kernel, backward: Kernel, inputs: list[Tensor]) -> Sequence[Tensor]:
    if NESTING.mapping:
        raise Unsupported("mx.vmap drops a gradient rule")
    function = mx.custom_function(lambda given: list(forward(*given)))

    @function.vjp
    def _(given: list[Tensor], cotangents: list[Tensor], outputs: list[Tensor]) -> list[Tensor]:
        pairs = zip(given, backward(given, outputs, cotangents), strict=True)
        return [mx.zeros_like(x) if grad is None else grad for x, grad in pairs]

    return function(inputs)


def forward_mode(fn: Kernel, primals: Sequence[Nest], tangents: Sequence[Nest]) -> tuple[Nest, Nest]:
    """MLX's own jvp."""
    of_moving, leaves, directions = on_moving_leaves(fn, primals, tangents)
    results: list[Nest] = []

    def flat(*inputs: Tensor) -> list[Tensor]:
        results.append(of_moving(*inputs))
        return flatten(results[0])

    outputs, pushed = mx.jvp(flat, list(leaves), list(directions))
    return unflatten(results[0], outputs), unflatten(results[0], pushed)
