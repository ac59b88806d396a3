"""The dispatch mode that shows an observer each ATen kernel, in the backward pass too.

There is no function mode here, since under one torch leaves its fused paths, and results change.
"""

import re
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from ...._backend import Backend
from ...._core.op import Kernel
from ...._intercept import observed
from ...._intercept.calls import Translator
from ...._intercept.observed import ObservedCall, Observer
from ..dtypes import NAMES
from .aten import is_composite
from .dispatch import Key, backend_on, excluding, is_ordinary, leading_tensor
from .observed_ops import CUDNN_ATTENTION, ON_THE_CPU, TRANSLATORS, attention

_COMPUTES_NOTHING = re.compile(
    r"(new_)?empty.*|_unsafe_view|_local_scalar_dense|lift_fresh.*|record_stream|_assert.*"
)
_NOT_UNIQUE = re.compile(r"linalg_(eig|lu|lu_factor_ex|ldl_factor_ex|lstsq|qr)|_linalg_(svd|eigh)|geqrf")
_FILLS = re.compile(r"copy_|fill_|zero_|(zeros|ones|full)_like")
_HAS_SCRATCH = re.compile(
    r"_scaled_dot_product(?!.*backward).*|native_layer_norm|_fused_rms_norm|cudnn_batch_norm"
)
# They write to running statistics, and their schemas don't say so.
_KEEPS_STATISTICS = re.compile(r"(native|cudnn|miopen)_batch_norm")
_NARROWER = {"tf32": "float16", "bf16": "bfloat16"}  # TF32 has float16's digits
_FOREACH = "_foreach_"

with ThreadPoolExecutor(1) as _new_thread:
    _USUALLY_EXCLUDED = _new_thread.submit(torch._C._dispatch_tls_local_exclude_set).result()


class _Kernel(NamedTuple):
    """What an ATen overload's name and schema tell."""

    name: str
    translator: Translator | None
    written: tuple[int, ...]
    outs: tuple[str, ...]
    obstacle: str | None
    is_elementwise: bool


def _by_names(schema: Any, translator: Translator, b: Any, *args: Any, **kwargs: Any) -> Any:
    return translator(b, **dict(zip((each.name for each in schema.arguments), args, strict=False)), **kwargs)


def _without(outs: Sequence[str], translator: Translator, *args: Any, **kwargs: Any) -> Any:
    return translator(*args, **{name: x for name, x in kwargs.items() if name not in outs})


@cache
def _describe(func: Any) -> _Kernel | None:
    """None for what computes nothing, such as a view."""
    if not isinstance(func, torch._ops.OpOverload) or func.is_view or torch.Tag.inplace_view in func.tags:
        return None
    name, arguments = func._opname, func._schema.arguments
    if _COMPUTES_NOTHING.fullmatch(name) or func.namespace == "profiler":
        return None
    outs = tuple(each.name for each in arguments if each.is_out)
    written = [at for at, each in enumerate(arguments) if each.is_write and not each.kwarg_only]
    if func.namespace != "aten":
        return _Kernel(f"{func.namespace}.{name}", None, (), (), observed.HAS_EFFECTS, False)
    translator = TRANSLATORS.get(name.removesuffix("_"))
    if name.startswith("_scaled_dot_product") and "backward" not in name:
        translator = partial(_by_names, func._schema, attention)
    is_random = torch.Tag.nondeterministic_seeded in func.tags
    return _Kernel(
        name,
        translator and partial(_without, outs, translator),
        (3, 4) if _KEEPS_STATISTICS.fullmatch(name) else tuple(written),
        outs,
        observed.RANDOM if is_random else observed.NOT_UNIQUE if _NOT_UNIQUE.fullmatch(name) else None,
        torch.Tag.pointwise in func.tags or bool(_FILLS.fullmatch(name)),
    )


def _product_dtype(name: str, device: str) -> str | None:
    if device == "mps" or not re.search("mm|conv", name):
        return None
    backends, convolves = torch.backends, "conv" in name
    if device == "cuda":
        return _NARROWER.get((backends.cudnn.conv if convolves else backends.cuda.matmul).fp32_precision)
    return _NARROWER.get((backends.mkldnn.conv if convolves else backends.mkldnn.matmul).fp32_precision)


class _Call(ObservedCall):
    def __init__(self, mode: "_ObservingMode", func: Any, args: Any, kwargs: dict[str, Any]) -> None:
        kernel = _describe(func)
        assert kernel is not None
        tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, Tensor)]
        self._mode, self._is_plain = mode, all(map(self._has_values, tensors))
        lead = leading_tensor(*tensors) if self._is_plain else None
        # What these hold before the call is of no account, and may be leftover memory.
        self._overwritten = tree_leaves([kwargs.get(name) for name in kernel.outs])
        self._overwritten += args[:1] if _FILLS.fullmatch(kernel.name) else ()
        written = [*tree_leaves([args[at] for at in kernel.written if at < len(args)]), *self._overwritten]
        backend = backend_on(torch.device("cpu") if lead is None else lead.device, None)
        translator = kernel.translator if self._is_plain else None
        super().__init__(backend, kernel.name, func, (args, kwargs), translator, written)
        self.obstacle = kernel.obstacle if self._is_plain else observed.NOT_DENSE
        if kernel.name == f"{CUDNN_ATTENTION}_backward" and self._is_plain and not args[-2]:  # no dropout
            self.obstacle = None
        # cuDNN reads every cotangent of a shape in the layout of the first.
        self.can_repeat_gradient = kernel.name != CUDNN_ATTENTION
        self.is_elementwise = kernel.is_elementwise
        self._meaningful = 1 if _HAS_SCRATCH.fullmatch(kernel.name) else None
        if lead is not None and lead.dtype == torch.float32:
            self.product_dtype = _product_dtype(kernel.name, lead.device.type)
        self._node = torch._C._current_autograd_node()
        self.in_backward = self._node is not None
        # Autograd has made this call's node already.
        self.node = self._node._sequence_nr() if self.in_backward else torch.autograd._get_sequence_nr() - 1

    def _apart(self, x: Tensor, is_written: bool) -> Tensor:
        if not self._is_plain:
            return x
        if any(x is other for other in self._overwritten):
            return torch.zeros_like(x)
        return x.detach().clone() if is_written else x.detach()

    def _cpu(self) -> Backend:
        return backend_on(torch.device("cpu"), None)

    def _copy(self, x: Tensor) -> Tensor:
        return x.clone()

    def _is_tracked(self, x: Tensor) -> bool:
        return x.requires_grad and torch.is_grad_enabled()

    def _has_values(self, x: Tensor) -> bool:
        # Some formulas give zeros that have no memory.
        return is_ordinary(x) and x.dtype in NAMES and not x._is_zerotensor()

    def _in_float64(self, option: Any) -> Any:
        if isinstance(option, torch.dtype) and (option.is_floating_point or option.is_complex):
            return torch.complex128 if option.is_complex else torch.float64
        return torch.device("cpu") if isinstance(option, torch.device) else option

    def _vjp(self, function: Kernel, primals: list[Tensor], cotangents: Sequence[Tensor]) -> Sequence[Any]:
        # A mode runs below autograd. And a checkpoint's hooks would count what the repeat saves.
        included = torch._C._dispatch_tls_local_include_set().add(Key.ADInplaceOrView)
        with (
            torch._C._ForceDispatchKeyGuard(included, _USUALLY_EXCLUDED),
            torch.autograd.graph.saved_tensors_hooks(Tensor.detach, Tensor.detach),
            torch.enable_grad(),
        ):
            leaves = [x.detach().requires_grad_() for x in primals]
            return torch.autograd.grad(function(*leaves), leaves, cotangents, allow_unused=True)

    def in_float64(self, arrays: Sequence[Any], rounding: Callable[[float], float] = float) -> "_Call":
        other = super().in_float64(arrays, rounding)
        other._function = ON_THE_CPU.get(self.name, self._function)
        return other

    def layout(self, x: Tensor) -> tuple[tuple[int, ...], int, bool]:
        return x.stride(), x.storage_offset(), x.is_conj()

    def after_node(self, receive: Callable[[list[Tensor]], None]) -> None:
        mode, has_values = self._mode, self._has_values

        def hook(gradients: Sequence[Tensor | None], _: Any) -> None:
            handle.remove()
            with mode.sending_to(None):
                receive([x for x in gradients if x is not None and has_values(x)])

        handle = self._node.register_hook(hook)

    def parts(self) -> Sequence[ObservedCall]:
        if not self.name.startswith(_FOREACH) or self.obstacle:
            return [self]
        results, (args, kwargs) = self.run(), self._among(self.inputs)
        parts = []
        for at, result in enumerate(results):
            own = [arg[at : at + 1] if isinstance(arg, list) else arg for arg in args]
            part = _Call(self._mode, self._function, own, kwargs)
            part._results = [result]
            part.is_elementwise = all(x.shape in ((), result.shape) for x in part.inputs)
            parts.append(part)
        return parts


class _ObservingMode(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, observer: Observer) -> None:
        super().__init__()
        self.observer: Observer | None = observer

    @contextmanager
    def sending_to(self, observer: Observer | None) -> Iterator[None]:
        before, self.observer = self.observer, observer
        try:
            yield
        finally:
            self.observer = before

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        with excluding(Key.Conjugate, False), excluding(Key.Negative, False):
            if self.observer is None or _describe(func) is None:
                return func(*args, **kwargs)
            if is_composite(func) and is_ordinary(*args):
                with self:  # inference mode skips the step at which such a call falls apart into kernels
                    return func._op_dk(Key.CompositeImplicitAutograd, *args, **kwargs)
            return _Call(self, func, args, kwargs).offer(self.observer)


class _Thread(threading.local):
    mode: _ObservingMode | None = None


_thread = _Thread()


@contextmanager
def observing(observer: Observer | None) -> Iterator[None]:
    with ExitStack() as undo:
        if _thread.mode is not None:
            undo.enter_context(_thread.mode.sending_to(observer))
        elif observer is not None:
            undo.callback(setattr, _thread, "mode", None)
            _thread.mode = undo.enter_context(_ObservingMode(observer))
        yield
