"""Reroute torch's own calls to `+invariant`, with two of torch's modes. Nothing is patched.

A dispatch mode sees the ATen kernels, however they were reached: through a name bound earlier, from
inside another function, or from a backward pass. Layers that torch hands to a different fused kernel
on each device are taken a level higher, by a function mode, where each has one spelling.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode, _get_current_function_mode, _pop_mode_temporarily
from torch.utils import _python_dispatch

from ...._intercept import handlers as shared
from ...._intercept.patching import Handler, SharedChange
from .kernels import FORMULAS, KERNELS, is_composite, is_ordinary


def _outside_autocast(handler: Handler, args: Any, kwargs: dict[str, Any]) -> Any:
    """A function mode runs before `torch.autocast`: cast as that would, and keep it out of our ops."""
    tensors = [x for x in (*args, *kwargs.values()) if isinstance(x, torch.Tensor)]
    if not tensors:
        return NotImplemented
    device = tensors[0].device.type
    if not torch.is_autocast_enabled(device):
        return handler(*args, **kwargs)
    dtype = torch.get_autocast_dtype(device)
    if handler in (_layer_norm, _rms_norm):
        dtype = torch.float32 if handler is _layer_norm and device != "cpu" else None

    def cast(x: Any) -> Any:
        lowered = isinstance(x, torch.Tensor) and x.is_floating_point() and x.dtype != torch.float64
        return x.to(dtype=dtype) if lowered else x

    with torch.autocast(device, enabled=False):
        return handler(*map(cast, args), **{name: cast(x) for name, x in kwargs.items()})


def _attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if dropout_p:  # random, so there is nothing to keep the same
        return NotImplemented
    operands, mask = (query, key, value), attn_mask
    rank = max(x.ndim for x in operands)
    q, k, v = (x[(None,) * (max(rank, 4) - x.ndim)] for x in operands)
    batch = torch.broadcast_shapes(*(x.shape[:-3] for x in (q, k, v)))
    if not enable_gqa:
        (heads,) = torch.broadcast_shapes(*(x.shape[-3:-2] for x in (q, k, v)))
        q = q.expand(*q.shape[:-3], heads, -1, -1)
    if mask is not None and len(batch) > 1:
        mask = mask[(None,) * (rank - mask.ndim)].expand(*batch, -1, -1, -1).flatten(0, -4)
    q, k, v = (x.expand(*batch, -1, -1, -1).flatten(0, -4) for x in (q, k, v))
    out = shared.attention_top_left(q, k, v, mask, is_causal, scale)
    return out.reshape((*batch, *out.shape[1:])[-rank:])


def _normed_axes(x: torch.Tensor, shape: Any) -> int:
    shape = (shape,) if isinstance(shape, int) else tuple(shape)
    if not shape or x.shape[-len(shape) :] != shape:
        raise ValueError(f"normalized_shape {shape} isn't the end of the input's shape {tuple(x.shape)}")
    return len(shape)


def _layer_norm(
    input: torch.Tensor,
    normalized_shape: Any,
    weight: torch.Tensor | None = None,
    bias: torch.Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Any:
    return shared.norm("layer_norm", input, _normed_axes(input, normalized_shape), weight, bias, eps=eps)


def _rms_norm(
    input: torch.Tensor, normalized_shape: Any, weight: torch.Tensor | None = None, eps: float | None = None
) -> Any:
    eps = torch.finfo(torch.promote_types(input.dtype, torch.float32)).eps if eps is None else eps
    return shared.norm("rms_norm", input, _normed_axes(input, normalized_shape), weight, eps=eps)


def _convolution(axes: int) -> Handler:
    def lengths(value: Any, first: int) -> tuple[int, ...]:
        values = (value,) if isinstance(value, int) else tuple(value)
        return (first,) * (2 - axes) + values * (axes // len(values))

    def convolve(
        input: Any,
        weight: Any,
        bias: Any = None,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int = 1,
    ) -> Any:
        batched, dilation = input.ndim == axes + 2, lengths(dilation, 1)
        x = input if batched else input[None]
        if axes == 1:
            x, weight = x.unsqueeze(2), weight.unsqueeze(2)
        if padding == "same":
            totals = [step * (size - 1) for step, size in zip(dilation, weight.shape[2:], strict=True)]
            x = F.pad(x, [side for total in totals[::-1] for side in (total // 2, math.ceil(total / 2))])
        padding = lengths(0 if isinstance(padding, str) else padding, 0)
        out = shared.invariant(x).conv2d(x, weight, bias, lengths(stride, 1), padding, dilation, groups)
        out = out.squeeze(2) if axes == 1 else out
        return out if batched else out[0]

    return convolve


_LAYERS: dict[Any, Handler] = {
    F.scaled_dot_product_attention: _attention,
    F.layer_norm: _layer_norm,
    torch.layer_norm: _layer_norm,
    F.rms_norm: _rms_norm,
    torch.rms_norm: _rms_norm,
    torch.conv1d: _convolution(1),
    torch.conv2d: _convolution(2),
}

_Key, _excluding = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
_BACKWARD = (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)
_redispatch = getattr(torch.overrides, "redispatch_function", None)  # older releases lack it
_unfused_attention = SharedChange(lambda undo: undo.enter_context(sdpa_kernel(SDPBackend.MATH)))


class _LayerMode(TorchFunctionMode):
    def __init__(self, kernels: "_KernelMode") -> None:
        super().__init__()
        self.kernels = kernels

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        handler = _LAYERS.get(func)
        if handler and self.kernels.on and is_ordinary(*args, *kwargs.values()):
            with self.kernels.paused():
                result = _outside_autocast(handler, args, kwargs)
            if result is not NotImplemented:
                return result.contiguous()
        if func in _BACKWARD and _redispatch:
            # A checkpoint runs its layers again in there, and must find them as they were.
            with self:
                return _redispatch(func, types, args, kwargs)
        if func is F.multi_head_attention_forward and self.kernels.on:
            # torch lifts this mode inside the function, so its attention must come as plain kernels.
            with _unfused_attention.held():
                return func(*args, **kwargs)
        return func(*args, **kwargs)


class _KernelMode(_python_dispatch.TorchDispatchMode):
    on = True

    @contextmanager
    def paused(self) -> Iterator[None]:
        # Off the stack is exactly native: some of torch's functions take other paths under any mode.
        on_top = _python_dispatch._get_current_dispatch_mode() is self
        with ExitStack() as undo:
            if on_top:
                undo.enter_context(_python_dispatch._pop_mode_temporarily())
            undo.callback(setattr, self, "on", self.on)
            self.on = False
            yield

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        rerouted = self.on and (func in KERNELS or func in FORMULAS or is_composite(func))
        # Under a mode torch stops resolving lazily conjugated and negated views, even inside its own
        # `pinv`, which then answers wrongly.
        with _excluding(_Key.Conjugate, False), _excluding(_Key.Negative, False):
            result = self._reroute(func, args, kwargs) if rerouted and is_ordinary(*args) else NotImplemented
            return func(*args, **kwargs) if result is NotImplemented else result

    def _reroute(self, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if func in KERNELS:
            # Autograd has recorded the native op already, and its gradient comes back through here.
            with torch.no_grad():
                return KERNELS[func](*args, **kwargs)
        with self:
            if func in FORMULAS:
                return FORMULAS[func](*args, **kwargs)
            # Inference mode skips the step at which `linear` and its like fall apart into kernels.
            return func._op_dk(_Key.CompositeImplicitAutograd, *args, **kwargs)


class _Thread(threading.local):
    mode: _LayerMode | None = None  # while this thread's calls are rerouted


_thread = _Thread()


@contextmanager
def switched(enabled: bool) -> Iterator[None]:
    before = _thread.mode
    with ExitStack() as undo:
        undo.callback(setattr, _thread, "mode", before)
        if enabled and before is None:
            _thread.mode = undo.enter_context(_LayerMode(undo.enter_context(_KernelMode())))
        elif not enabled and before is not None:
            if _get_current_function_mode() is before:
                undo.enter_context(_pop_mode_temporarily())
            undo.enter_context(before.kernels.paused())
            _thread.mode = None
        yield
