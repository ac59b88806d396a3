"""The calls that the function mode serves itself, with the dispatch mode lifted.

That mode costs each kernel more than a GPU's launch does, and most of a model's calls need nothing of it. A
lane gives the bits that the kernels would get there, or NotImplemented to send the call that way.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import torch
import torch.nn.functional as F
from torch import Tensor

from ...._intercept.calls import Handler
from ..eager import PLAIN, is_eager
from .dispatch import backend_on, is_ordinary

Lane: TypeAlias = Callable[[Handler, Any, Any, dict[str, Any]], Any]

_MOVES = (
    *("view", "view_as", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze", "expand", "expand_as"),
    *("transpose", "permute", "t", "contiguous", "clone", "detach", "to", "float", "type_as", "neg", "roll"),
    *("__getitem__", "__setitem__", "cat", "stack", "chunk", "split", "unbind", "where", "masked_fill"),
)
_FUNCTIONS = ("pow", "__pow__", "rsqrt", "sqrt", "exp", "sin", "cos", "tanh", "sigmoid", "silu", "gelu")
_any_autocast, _any_requires_grad = torch._C._is_any_autocast_enabled, torch._C._any_requires_grad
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


def _is_plain_inference(x: Any, *others: Any) -> bool:
    """Whether these are floats of one dtype that torch would hand to its kernels with no record or cast."""
    if not (type(x) in PLAIN and is_eager() and is_ordinary(x, *others)) or _any_autocast():
        return False
    dtype = x.dtype
    for other in others:
        if other.dtype is not dtype:
            return False
    return dtype.is_floating_point and not (torch.is_grad_enabled() and _any_requires_grad(x, *others))


def _linear(handler: Handler, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    if kwargs:
        return NotImplemented
    x, weight, bias = args[0], args[1], args[2] if len(args) == 3 else None
    if not (_is_plain_inference(x, weight) if bias is None else _is_plain_inference(*args)):
        return NotImplemented
    if x.ndim < 2 or weight.ndim != 2 or (bias is not None and bias.shape != weight.shape[:1]):
        return NotImplemented
    b = backend_on(x.device, handler.mode)
    with _below_autograd():  # or the result might count as a view
        return handler.handle(b, "linear", (x, weight, bias))


def _mean(handler: Handler, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """As a norm spells it."""
    if len(args) != 2 or type(args[1]) is not int or args[1] != -1 or kwargs != {"keepdim": True}:
        return NotImplemented
    x = args[0]
    if not _is_plain_inference(x) or x.ndim == 0 or x.shape[-1] < 2:
        return NotImplemented
    with _below_autograd():
        return handler.handle(backend_on(x.device, handler.mode), "mean", (x, (-1,), True))


def _under_each_name(lane: Lane, *names: str) -> dict[Any, Lane]:
    return {getattr(home, name): lane for name in names for home in (Tensor, torch, F) if hasattr(home, name)}


LANES: dict[Any, Lane] = {
    **_under_each_name(_move, *_MOVES),
    **_under_each_name(_sum, "add", "sub"),
    **_under_each_name(_product, "mul", "div"),
    **_under_each_name(_function, *_FUNCTIONS),
    **_under_each_name(_linear, "linear"),
    **_under_each_name(_mean, "mean"),
}
