"""Paddle's automatic differentiation behind the interface's hooks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import paddle

from ..._op import Kernel, Tensor
from .._nesting import differentiating


def _leaf(x: Tensor) -> Tensor:
    leaf = x.detach()
    leaf.stop_gradient = False
    return leaf


def pullback(fn: Kernel, inputs: list[Tensor], cotangents: list[Tensor]) -> tuple[list[Tensor], list[Any]]:
    tracked = paddle.is_grad_enabled() and not all(x.stop_gradient for x in (*inputs, *cotangents))
    with differentiating(tracked) as again, paddle.enable_grad():
        # A copy gives each tensor a node of its own: Paddle refuses one that is listed twice.
        leaves = [paddle.assign(x) if again and not x.stop_gradient else _leaf(x) for x in inputs]
        outputs, kept = fn(*leaves)
        live = [
            (paddle.assign(out), seed)
            for out, seed in zip(outputs, cotangents, strict=True)
            if not out.stop_gradient
        ]
        grads: Sequence[Any] = [None] * len(leaves)
        if live:
            roots, seeds = map(list, zip(*live, strict=True))
            grads = paddle.grad(roots, leaves, seeds, create_graph=again, allow_unused=True)
    return (kept if again else [x.detach() for x in kept]), list(grads)


class _WithGradient(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, forward: Kernel, backward: Kernel, *inputs: Tensor) -> tuple[Tensor, ...]:
        # Returning an input would count as changing it in place.
        outputs = tuple(
            paddle.assign(out) if any(out is x for x in inputs) else out for out in forward(*inputs)
        )
        ctx.rule, ctx.wanted = backward, [not x.stop_gradient for x in inputs]
        ctx.save_for_backward(*inputs, *outputs)
        ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Any, ...]:
        saved, count = ctx.saved_tensor(), len(ctx.wanted)
        inputs, outputs = saved[:count], saved[count:]
        seeds = [
            paddle.zeros_like(out) if seed is None else seed
            for out, seed in zip(outputs, cotangents, strict=True)
        ]
        rows = zip(inputs, ctx.rule(inputs, outputs, seeds), ctx.wanted, strict=True)
        return tuple(
            (paddle.zeros_like(x) if grad is None else grad) if wanted else None for x, grad, wanted in rows
        )


def with_gradient(forward: Kernel, backward: Kernel, inputs: list[Tensor]) -> Sequence[Tensor]:
    if not paddle.is_grad_enabled() or all(x.stop_gradient for x in inputs):
        return forward(*inputs)
    outputs = _WithGradient.apply(forward, backward, *inputs)
    return outputs if isinstance(outputs, (tuple, list)) else (outputs,)
