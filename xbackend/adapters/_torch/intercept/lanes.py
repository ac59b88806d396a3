"""The calls that the function mode serves itself, with the dispatch mode lifted.

That mode costs each kernel more than a GPU's launch does, and most of a model's calls need nothing of it. A
lane gives the bits that the kernels would get there, or NotImplemented to send the call that way.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
import torch.nn.functional as F
from torch import Tensor

from ...._backend import Backend
from ...._intercept.calls import Handler, OpCall, Translation, Translator, offer
from ..eager import is_eager
from .dispatch import backend_on, is_ordinary

Lane: TypeAlias = Callable[[Handler, Any, Any, dict[str, Any]], Any]

_MOVES = (
    *("view", "view_as", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "expand", "expand_as"),
    *("transpose", "permute", "t", "contiguous", "clone", "detach", "to", "float", "type_as", "neg", "roll"),
    *("__getitem__", "__setitem__", "cat", "stack", "chunk", "split", "unbind", "where", "masked_fill"),
)
_FUNCTIONS = ("pow", "__pow__", "rsqrt", "sqrt", "exp", "sin", "cos", "tanh", "sigmoid", "silu", "gelu")
_below_autograd = torch._C._AutoDispatchBelowADInplaceOrView


def is_left_to_the_gpu(handler: Handler, *operands: Any) -> bool:
    """For an elementwise function. A GPU has no vector loop with a tail: it computes all elements alike."""
    on_gpu = False
    for x in operands:
        if isinstance(x, Tensor):
            if x.is_complex():
                return False
            on_gpu = on_gpu or x.is_cuda
        elif isinstance(x, complex):
            return False
    return on_gpu and handler.mode == "invariant"


def _move(handler: Handler, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    return func(*args, **kwargs)


def _sum(handler: Handler, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """A third argument may be `alpha`."""
    return NotImplemented if kwargs or len(args) != 2 else func(*args)


def _product(handler: Handler, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """A complex product takes several steps."""
    out = NotImplemented if kwargs else func(*args)
    return out if isinstance(out, Tensor) and not out.is_complex() else NotImplemented


def _function(handler: Handler, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    is_left = is_left_to_the_gpu(handler, *args, *kwargs.values())
    return func(*args, **kwargs) if is_left else NotImplemented


def _without_gradient(translator: Translator) -> Lane:
    """For a call on floats that torch would hand to its kernels as it is: nothing records it, or casts it."""

    def lane(handler: Handler, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if not (args and is_eager() and is_ordinary(*args)) or torch._C._is_any_autocast_enabled():
            return NotImplemented
        x, records = args[0], torch.is_grad_enabled()
        for operand in args:
            if isinstance(operand, Tensor) and (
                operand.dtype is not x.dtype or (records and operand.requires_grad)
            ):
                return NotImplemented
        if not x.is_floating_point():
            return NotImplemented
        b = backend_on(x.device, handler.mode)
        with _below_autograd():  # or the result might count as a view
            return offer(handler, b, translator(b, *args, **kwargs), Tensor.contiguous)

    return lane


def _linear(b: Backend, x: Tensor, weight: Any = None, bias: Any = None, /, **named: Any) -> Translation:
    if named or x.ndim < 2 or weight.ndim != 2 or (bias is not None and bias.shape != weight.shape[:1]):
        return None
    return OpCall("matmul", (x, weight.t())) if bias is None else OpCall("linear", (x, weight, bias))


def _mean(b: Backend, x: Tensor, dim: Any = None, keepdim: bool = False, **others: Any) -> Translation:
    """Of the last axis, as in a norm."""
    is_of_rows = type(dim) is int and dim == -1 and x.ndim > 0 and x.shape[-1] > 1 and not others
    return OpCall("mean", (x, -1, keepdim)) if is_of_rows else None


def _under_each_name(lane: Lane, *names: str) -> dict[Any, Lane]:
    return {getattr(home, name): lane for name in names for home in (Tensor, torch, F) if hasattr(home, name)}


LANES: dict[Any, Lane] = {
    **_under_each_name(_move, *_MOVES),
    **_under_each_name(_sum, "add", "sub"),
    **_under_each_name(_product, "mul", "div"),
    **_under_each_name(_function, *_FUNCTIONS),
    **_under_each_name(_without_gradient(_linear), "linear"),
    **_under_each_name(_without_gradient(_mean), "mean"),
}
