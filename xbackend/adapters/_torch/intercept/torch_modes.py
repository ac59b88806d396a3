"""The function mode and the dispatch mode, and which handler they serve on each thread."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode, _get_current_function_mode, _pop_mode_temporarily
from torch.utils import _python_dispatch

from ...._core.errors import DTypeError
from ...._intercept.calls import Handler, offer
from ...._intercept.patching import SharedChange
from .aten import DECOMPOSITIONS, KERNELS, is_composite
from .dispatch import Key, backend_on, excluding, is_ordinary, leading_tensor
from .lanes import LANES, is_left_to_the_gpu
from .layers import LAYERS, autocast_dtype

_BACKWARD = (Tensor.backward, torch.autograd.backward, torch.autograd.grad)
_ENCLOSING = {*_BACKWARD, F.multi_head_attention_forward}
_set_compiler = torch._C._dynamo.eval_frame.set_eval_frame
_depth, _mode_at = torch._C._len_torch_dispatch_stack, torch._C._get_dispatch_stack_at
_pop, _push = torch._C._pop_torch_dispatch_stack, torch._C._push_on_torch_dispatch_stack
_redispatch = getattr(torch.overrides, "redispatch_function", None)  # older releases lack it
_unfused_attention = SharedChange(lambda undo: undo.enter_context(sdpa_kernel(SDPBackend.MATH)))


def _intercept_layer(handler: Handler, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    values = *args, *kwargs.values()
    if not is_ordinary(*values) or (tensor := leading_tensor(*values)) is None:
        return NotImplemented
    b, device, translator = backend_on(tensor.device, handler.mode), tensor.device.type, LAYERS[func]
    if not torch.is_autocast_enabled(device):
        return offer(handler, b, translator(b, *args, **kwargs), Tensor.contiguous)

    # A function mode runs before `torch.autocast`: cast as that would, and keep it out of the handler's ops.
    dtype = autocast_dtype(translator, device)

    def cast(x: Any) -> Any:
        lowered = isinstance(x, Tensor) and x.is_floating_point() and x.dtype != torch.float64
        return x.to(dtype=dtype) if lowered else x

    with torch.autocast(device, enabled=False):
        translation = translator(b, *map(cast, args), **{name: cast(x) for name, x in kwargs.items()})
        return offer(handler, b, translation, Tensor.contiguous)


def _intercept_kernel(handler: Handler, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    kernel = KERNELS[func]
    if kernel.condition is None:
        applies = not (kernel.is_elementwise and is_left_to_the_gpu(handler, *args))
    else:
        applies = kernel.condition(*args, **kwargs)
    if not applies or (tensor := leading_tensor(*args)) is None:
        return NotImplemented
    b = backend_on(tensor.device, handler.mode)
    options = {name: x for name, x in kwargs.items() if name != "out"}
    deliver = partial(kernel.deliver, args, kwargs.get("out"))
    # Autograd has recorded the native op already, and its gradient comes back through here.
    with torch.set_grad_enabled(False):
        try:
            return offer(handler, b, kernel.translator(b, *args, **options), deliver)
        except DTypeError as error:
            if not kernel.is_product:
                raise
            # It is a TypeError too, which torch's `@` would replace with "unsupported operand type(s)".
            raise ValueError(str(error)) from None


_LANES = LANES | dict.fromkeys(LAYERS, _intercept_layer)


class _LayerMode(TorchFunctionMode):
    def __init__(self, kernels: "_KernelMode") -> None:
        super().__init__()
        self.kernels = kernels

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, kernels = kwargs or {}, self.kernels
        if (lane := _LANES.get(func)) is None or not (handler := kernels.handler):
            return self._enclose(func, types, args, kwargs) if func in _ENCLOSING else func(*args, **kwargs)
        # Inside a compiled function, only a dispatch mode on the stack keeps the compiler from our frames.
        compiler, result = _set_compiler(None), NotImplemented
        try:
            if (depth := _depth()) and _mode_at(depth - 1) is kernels:
                _pop(None)  # as `serving(None)` does, in a tenth of the time
                try:
                    result = lane(handler, func, args, kwargs)
                finally:
                    _push(kernels)
            elif func in LAYERS:
                with kernels.serving(None):
                    result = lane(handler, func, args, kwargs)
        finally:
            _set_compiler(compiler)
        return func(*args, **kwargs) if result is NotImplemented else result

    def _enclose(self, func: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        """Run a function that calls layers itself."""
        if func in _BACKWARD and _redispatch:
            # A checkpoint runs its layers again in there, and must find them as they were.
            with self:
                return _redispatch(func, types, args, kwargs)
        if func is F.multi_head_attention_forward and self.kernels.handler:
            # torch lifts this mode inside the function, so its attention must come as plain kernels.
            with _unfused_attention.hold():
                return func(*args, **kwargs)
        return func(*args, **kwargs)


class _KernelMode(_python_dispatch.TorchDispatchMode):
    def __init__(self, handler: Handler) -> None:
        super().__init__()
        self.handler: Handler | None = handler

    @contextmanager
    def serving(self, handler: Handler | None) -> Iterator[None]:
        with ExitStack() as undo:
            # Off the stack is exactly native: some of torch's functions take other paths under any mode.
            if handler is None and _python_dispatch._get_current_dispatch_mode() is self:
                undo.enter_context(_python_dispatch._pop_mode_temporarily())
            undo.callback(setattr, self, "handler", self.handler)
            self.handler = handler
            yield

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, handler = kwargs or {}, self.handler
        known = func in KERNELS or func in DECOMPOSITIONS or is_composite(func)
        with excluding(Key.Conjugate, False), excluding(Key.Negative, False):
            result = NotImplemented
            if handler and known and is_ordinary(*args):
                result = self._intercept(handler, func, args, kwargs)
            return func(*args, **kwargs) if result is NotImplemented else result

    def _intercept(self, handler: Handler, func: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        if func in KERNELS:
            return _intercept_kernel(handler, func, args, kwargs)
        with self:
            if func in DECOMPOSITIONS:
                return DECOMPOSITIONS[func](*args, **kwargs)
            # Inference mode skips the step at which `linear` and its like fall apart into kernels.
            return func._op_dk(Key.CompositeImplicitAutograd, *args, **kwargs)


class _Thread(threading.local):
    mode: _LayerMode | None = None  # while this thread's calls are intercepted


_thread = _Thread()


@contextmanager
def intercepting(handler: Handler | None) -> Iterator[None]:
    before = _thread.mode
    with ExitStack() as undo:
        undo.callback(setattr, _thread, "mode", before)
        if before is not None:
            if handler is None:
                _thread.mode = None
                if _get_current_function_mode() is before:
                    undo.enter_context(_pop_mode_temporarily())
            undo.enter_context(before.kernels.serving(handler))
        elif handler is not None:
            _thread.mode = undo.enter_context(_LayerMode(undo.enter_context(_KernelMode(handler))))
        yield
