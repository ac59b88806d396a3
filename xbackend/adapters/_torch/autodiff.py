"""torch's automatic differentiation behind the interface's hooks."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

from ..._backend import Backend
from ..._core.nests import Nest
from ..._core.op import Kernel, Tensor
from .._shared.native_jvp import on_moving_leaves
from .._shared.nesting import differentiating


def levels(x: Tensor) -> list[Tensor]:
    """`x`, and then each tensor that torch.func has wrapped in it."""
    is_wrapped = torch._C._functorch.is_functorch_wrapped_tensor(x)
    return [x, *levels(torch._C._functorch.get_unwrapped(x))] if is_wrapped else [x]


def is_tracked(x: Tensor) -> bool:
    """Under `vmap` a tensor says that it needs no gradient, whatever its batch does."""
    if (
        not x.requires_grad
        and torch._C._are_functorch_transforms_active()
        and not torch.compiler.is_compiling()
    ):
        return torch.is_grad_enabled() and any(level.requires_grad for level in levels(x))
    return x.requires_grad and torch.is_grad_enabled()


def _functional_pullback(
    fn: Kernel, inputs: list[Tensor], cotangents: list[Tensor]
) -> tuple[list[Tensor], list[Any]]:
    _, pull, kept = torch.func.vjp(fn, *inputs, has_aux=True)
    return kept, list(pull(cotangents))


def _on_this_thread(is_nested: bool) -> AbstractContextManager[Any]:
    """A GPU's gradient rules would run on another, and not see that they are differentiated again."""
    return torch.autograd.set_multithreading_enabled(False) if is_nested else nullcontext()


def pullback(
    b: Backend, fn: Kernel, inputs: list[Tensor], cotangents: list[Tensor]
) -> tuple[list[Tensor], list[Any]]:
    if torch.compiler.is_compiling():
        return _functional_pullback(fn, inputs, cotangents)
    if torch._C._functorch.peek_interpreter_stack() is not None:
        tracked = any(map(is_tracked, (*inputs, *cotangents)))
        with differentiating(tracked, recording=torch.is_grad_enabled()) as again, _on_this_thread(again):
            return _functional_pullback(fn, inputs, cotangents)
    if torch.is_inference_mode_enabled() or any(x.is_inference() for x in inputs):
        # Nothing is recorded in that mode, nor for the tensors made in it, so every gradient would be 0.
        recording = torch.is_grad_enabled()
        with torch.inference_mode(False), torch.set_grad_enabled(recording):
            return pullback(b, fn, [x.clone() for x in inputs], [x.clone() for x in cotangents])
    tracked = torch.is_grad_enabled() and any(x.requires_grad for x in (*inputs, *cotangents))
    with differentiating(tracked, recording=torch.is_grad_enabled()) as again, torch.enable_grad():
        # A view gives each input a node of its own, so that one passed twice gets two partial derivatives.
        leaves = [x.view_as(x) if again and x.requires_grad else x.detach().requires_grad_() for x in inputs]
        outputs, kept = fn(*leaves)
        live = [(out, seed) for out, seed in zip(outputs, cotangents, strict=True) if out.requires_grad]
        grads: Sequence[Any] = [None] * len(leaves)
        if live:
            roots, seeds = zip(*live, strict=True)
            # A gradient runs in the dtype of its op, which autocast has already chosen.
            with b._full_precision(), _on_this_thread(again):
                grads = torch.autograd.grad(roots, leaves, seeds, create_graph=again, allow_unused=True)
    # A formula may give zeros that have no memory, which can't be written to, and which torch 2.9 misreads.
    grads = [None if x is None or x._is_zerotensor() else x for x in grads]
    return (kept if again else [x.detach() for x in kept]), list(grads)


class _WithGradient(torch.autograd.Function):
    # No jvp rule: with one, a jvp of a jvp gives 0 and torch.compile can't trace the function.
    generate_vmap_rule = True

    @staticmethod
    def forward(forward: Kernel, backward: Kernel, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(out.clone() if any(out is x for x in inputs) else out for out in forward(*inputs))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.rule, ctx.count = inputs[1], len(inputs) - 2
        ctx.save_for_backward(*inputs[2:], *output)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> tuple[Any, ...]:
        saved = ctx.saved_tensors
        return None, None, *ctx.rule(saved[: ctx.count], saved[ctx.count :], cotangents)


def with_gradient(forward: Kernel, backward: Kernel, inputs: list[Tensor]) -> Sequence[Tensor]:
    if not any(map(is_tracked, inputs)):
        return forward(*inputs)
    if not torch.compiler.is_compiling():
        return _WithGradient.apply(forward, backward, *inputs)
    # The compiler allows no side effect inside a Function, nor one tensor passed twice.
    outputs, count = forward(*[x.detach() for x in inputs]), len(inputs)
    return _WithGradient.apply(
        lambda *given: tuple(out.clone() for out in given[count:]),
        lambda given, outs, cotangents: (*backward(given[:count], outs, cotangents), *[None] * len(outs)),
        *[x.view_as(x) for x in inputs],
        *outputs,
    )


def forward_mode(fn: Kernel, primals: Sequence[Nest], tangents: Sequence[Nest]) -> tuple[Nest, Nest]:
    """torch's own jvp."""
    return torch.func.jvp(*on_moving_leaves(fn, primals, tangents))
