"""Paddle's automatic differentiation behind the interface's hooks."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import paddle

from ..._backend import Backend
from ..._core.dtypes import HALVES
from ..._core.errors import Unsupported
from ..._core.op import Kernel, Tensor
from .._shared.nesting import NESTING, differentiating


class _Scratch(threading.local):
    """What a nested `pullback` holds until the outermost one ends."""

    def __init__(self) -> None:
        # Gradients that nobody collected: each holds its own node, in a cycle through C++.
        self.uncollected: list[dict[int, Any]] = []
        # Each 16-bit tensor with its one float32 copy, by id.
        self.widened: dict[int, tuple[Tensor, Tensor]] = {}
        # What a rule raised: Paddle passes on only its text.
        self.failure: Exception | None = None
        # Whether a gradient rule is running, and whether under a `paddle.grad` of ours.
        self.in_rule = self.in_grad = False

    def clear(self) -> None:
        for grads in self.uncollected:
            grads.clear()
        self.uncollected, self.widened = [], {}


SCRATCH = _Scratch()
# paddle.grad in two threads at once ends the process.
_ONE_AT_A_TIME = threading.RLock()


def _leaf(x: Tensor) -> Tensor:
    leaf = x.detach()
    leaf.stop_gradient = False
    return leaf


def _with_new_node(b: Backend, x: Tensor) -> Tensor:
    """A copy of `x`: Paddle refuses a tensor that is listed twice."""
    if NESTING.again and b.dtype(x) in HALVES:
        return b._cast(b._cast(x, "float32"), b.dtype(x))
    return paddle.assign(x)


@contextmanager
def _noting(flag: str) -> Iterator[None]:
    before = getattr(SCRATCH, flag)
    setattr(SCRATCH, flag, True)
    try:
        yield
    finally:
        setattr(SCRATCH, flag, before)


def _reaches_only(roots: list[Tensor], leaves: list[Tensor]) -> bool:
    """Whether the graph of `roots` holds no tensor that needs a gradient, but `leaves`."""
    seen, waiting = {x.grad_fn.node_ptr() for x in leaves}, [root.grad_fn for root in roots]
    while waiting:
        node = waiting.pop()
        if node is not None and node.node_ptr() not in seen:
            if node.name() == "GradNodeAccumulation":
                return False
            seen.add(node.node_ptr())
            waiting += node.next_functions
    return True


def _gradients(roots: list[Tensor], leaves: list[Tensor], seeds: list[Tensor], again: bool) -> Sequence[Any]:
    """One `paddle.grad` inside another ends the process. `backward` may nest, but writes every `.grad`."""
    if SCRATCH.in_rule and not again and _reaches_only(roots, leaves):
        paddle.autograd.backward(roots, seeds)
        return [None if x.grad is None else x.grad.detach() for x in leaves]
    if SCRATCH.in_grad:
        raise Unsupported(
            "Paddle takes only first derivatives inside a gradient rule, and only of a function whose "
            "closure holds no tensor that needs a gradient; pass such a tensor as a primal"
        )
    with _ONE_AT_A_TIME, _noting("in_grad"):
        return paddle.grad(roots, leaves, seeds, create_graph=again, allow_unused=True)


def pullback(
    b: Backend, fn: Kernel, inputs: list[Tensor], cotangents: list[Tensor]
) -> tuple[list[Tensor], list[Any]]:
    tracked = paddle.is_grad_enabled() and not all(x.stop_gradient for x in (*inputs, *cotangents))
    try:
        with differentiating(tracked, recording=paddle.is_grad_enabled()) as again, paddle.enable_grad():
            leaves = [_with_new_node(b, x) if again and not x.stop_gradient else _leaf(x) for x in inputs]
            outputs, kept = fn(*leaves)
            pairs = zip(outputs, cotangents, strict=True)
            live = [(_with_new_node(b, out), seed) for out, seed in pairs if not out.stop_gradient]
            grads: Sequence[Any] = [None] * len(leaves)
            if live:
                roots, seeds = map(list, zip(*live, strict=True))
                grads = _gradients(roots, leaves, seeds, again)
    except OSError as error:
        raise SCRATCH.failure or error from None
    finally:
        SCRATCH.failure = None
        if not NESTING.inside:
            SCRATCH.clear()
    return (kept if again else [x.detach() for x in kept]), list(grads)


class _WithGradient(paddle.autograd.PyLayer):
    """A node with one input, `handle`. `backward(the outputs' values, cotangents)` gives its gradient."""

    @staticmethod
    def forward(ctx: Any, forward: Kernel, backward: Kernel, handle: Tensor) -> tuple[Tensor, ...]:
        outputs = forward()
        ctx.rule = backward
        # A saved output would hold this node, in a cycle through C++ that is never freed.
        ctx.values = [out.detach() for out in outputs]
        ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> Tensor:
        try:
            with _noting("in_rule"):
                pairs = zip(cotangents, ctx.values, strict=True)
                return ctx.rule(ctx.values, [_or_zeros(*pair) for pair in pairs])
        except Exception as error:
            SCRATCH.failure = error if NESTING.inside else None
            raise


def _or_zeros(gradient: Tensor | None, x: Tensor) -> Tensor:
    # A copy: Paddle adds in place to what a PyLayer returns, and a rule may return one tensor twice.
    return paddle.zeros_like(x) if gradient is None else paddle.assign(gradient)


def _node(forward: Kernel, backward: Kernel, handle: Tensor) -> Sequence[Tensor]:
    outputs = _WithGradient.apply(forward, backward, handle)
    return outputs if isinstance(outputs, (tuple, list)) else (outputs,)


def with_gradient(forward: Kernel, backward: Kernel, inputs: list[Tensor]) -> Sequence[Tensor]:
    tracked = [at for at, x in enumerate(inputs) if not x.stop_gradient]
    if not (tracked and paddle.is_grad_enabled()):
        return forward(*inputs)

    def run() -> tuple[Tensor, ...]:
        # Returning an input, even detached, would count as changing it in place.
        return tuple(
            paddle.assign(out) if any(map(out._is_shared_underline_tensor_with, inputs)) else out
            for out in forward(*inputs)
        )

    def gradients(values: list[Tensor], cotangents: list[Tensor]) -> Sequence[Tensor | None]:
        # Where the gradient is being recorded, the values get a node again, for the rule's own derivative.
        outputs = with_gradient(lambda *_: tuple(value.detach() for value in values), backward, inputs)
        return backward(
            inputs if paddle.is_grad_enabled() else [x.detach() for x in inputs], outputs, cotangents
        )

    if len(tracked) == 1:
        (at,) = tracked
        return _node(run, lambda *given: _or_zeros(gradients(*given)[at], inputs[at]), inputs[at])

    # paddle.grad raises where a PyLayer gives a gradient that it has no use for, and doesn't say which
    # those are. So each input gets a node of its own, which Paddle may skip, and collects its gradient here.
    waiting: dict[int, Tensor | None] = {}

    def share_out(*given: Any) -> Tensor:
        waiting.update(enumerate(gradients(*given)))
        if NESTING.again:
            SCRATCH.uncollected.append(waiting)
        return paddle.zeros([], "float32")

    def token(at: int) -> Tensor:
        return _node(
            lambda: (paddle.zeros([], "float32"),),
            lambda *_: _or_zeros(waiting.pop(at), inputs[at]),
            inputs[at],
        )[0]

    return _node(run, share_out, paddle.add_n([token(at) for at in tracked]))
