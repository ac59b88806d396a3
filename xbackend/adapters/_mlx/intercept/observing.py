"""The patches that show an observer each of MLX's functions that computes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache, partial
from typing import Any, NamedTuple

import mlx.core as mx
import numpy as np

from ...._backend import Backend
from ...._core.op import Kernel
from ...._intercept import observed
from ...._intercept.calls import Translator
from ...._intercept.observed import ObservedCall, Observer
from ...._intercept.patching import Patches, Target
from ...._registry import shared_instance
from ..backend import ADAPTER
from ..tracing import is_tracing, keeping_graphs, traced_among
from .observed_ops import FAST, FOURIER, FUNCTIONS, LINALG, OPERATORS
from .patches import compiler_off

_COMPUTE_NOTHING = {
    *(
        "reshape",
        "flatten",
        "unflatten",
        "squeeze",
        "expand_dims",
        "moveaxis",
        "swapaxes",
        "transpose",
        "view",
    ),
    *(
        "matrix_transpose",
        "permute_dims",
        "broadcast_to",
        "broadcast_arrays",
        "as_strided",
        "split",
        "unstack",
    ),
    *("atleast_1d", "atleast_2d", "atleast_3d", "stop_gradient", "empty", "empty_like", "load", "__dlpack__"),
}
_NOT_UNIQUE = {
    *("partition", "topk", "eig", "eigvals", "eigh", "svd", "qr", "lu", "lu_factor"),
    *("quantize", "to_fp8", "qqmm", "gather_qqmm"),  # in float64, a value near a step takes another
}
_IN_PLACE = {name for name in OPERATORS if name.startswith("__i")} - {"__invert__"} | {"__setitem__"}


class _Function(NamedTuple):
    name: str
    translator: Translator | None


@cache
def _backend(device: str) -> Backend:
    return shared_instance(ADAPTER, device, None)


class _Call(ObservedCall):
    _traced: Sequence[mx.array] = ()

    def offer(self, observer: Observer) -> Any:
        if not is_tracing():
            return super().offer(observer)
        self._traced = traced_among(self._given)
        self.run()
        return keeping_graphs(partial(super().offer, observer))

    def _apart(self, x: mx.array, is_written: bool) -> mx.array:
        return mx.stop_gradient(x)

    def _cpu(self) -> Backend:
        return _backend("cpu")

    def _copy(self, x: mx.array) -> mx.array:
        return x.__copy__()

    def _is_tracked(self, x: mx.array) -> bool:
        return any(x is other for other in self._traced)

    def _in_float64(self, option: Any) -> Any:
        return mx.float64 if isinstance(option, mx.Dtype) and mx.issubdtype(option, mx.floating) else option

    def _vjp(
        self, function: Kernel, primals: list[mx.array], cotangents: Sequence[mx.array]
    ) -> Sequence[Any]:
        return mx.vjp(function, primals, list(cotangents))[1]

    def gradients(
        self, places: Sequence[int], cotangents: Sequence[mx.array], choose: Kernel
    ) -> list[mx.array]:
        # A vjp takes the mark of being traced from all that its other inputs came from.
        b = self.backend
        apart = [
            x if at in places or not traced else b.asarray(b.to_numpy(x))
            for at, (x, traced) in enumerate(zip(self.inputs, self.tracked, strict=True))
        ]
        return ObservedCall.gradients(self.with_inputs(apart), places, cotangents, choose)

    def layout(self, x: mx.array) -> tuple[tuple[int, ...], int, bool]:
        mx.eval(x)
        return tuple(stride // x.itemsize for stride in memoryview(x).strides or ()), 0, False

    def in_float64(self, arrays: Sequence[np.ndarray], rounding: Callable[[float], float] = float) -> "_Call":
        # MLX has no complex128.
        other = super().in_float64(
            [x.astype(np.complex64) if x.dtype.kind == "c" else x for x in arrays], rounding
        )
        other._function = _on(mx.cpu, self._function)
        return other


def _on(stream: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        with mx.stream(stream):
            return function(*args, **kwargs)

    return call


def _is_a_view(key: Any) -> bool:
    return not any(isinstance(part, mx.array | list) for part in (key if isinstance(key, tuple) else (key,)))


def _observe(
    observer: Observer, known: _Function, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    if known.name == "__getitem__" and _is_a_view(args[1]):
        return NotImplemented
    options = dict(kwargs)
    stream = options.pop("stream", None)
    with nullcontext() if stream is None else mx.stream(stream):
        backend = _backend(ADAPTER.device_of(None))
        written = args[:1] if known.name in _IN_PLACE else ()
        call = _Call(backend, known.name, function, (args, options), known.translator, written)
        call.obstacle = observed.NOT_UNIQUE if known.name in _NOT_UNIQUE else None
        return call.offer(observer)


def _targets(holder: Any, translators: dict[str, Translator]) -> Iterator[Target]:
    """What computes takes a stream. An alias, such as `acos`, has its function's name."""
    for alias, function in list(vars(holder).items()):
        name, signature = getattr(function, "__name__", ""), (function.__doc__ or "").partition("\n")[0]
        computes = "stream: " in signature and "array" in signature and not isinstance(function, type)
        if alias in OPERATORS or alias in _IN_PLACE or (computes and name not in _COMPUTE_NOTHING):
            yield holder, alias, _Function(name, translators.get(name))


_patches = Patches(
    [
        *_targets(mx, FUNCTIONS),
        *_targets(mx.array, FUNCTIONS | OPERATORS),
        *_targets(mx.fast, FAST),
        *_targets(mx.linalg, LINALG),
        *_targets(mx.fft, FOURIER),
    ],
    _observe,
)


@contextmanager
def observing(observer: Observer | None) -> Iterator[None]:
    with ExitStack() as undo:
        if observer is not None:
            _backend(ADAPTER.device_of(None))  # it binds MLX's functions, which must still be MLX's own
            undo.enter_context(compiler_off.hold())
        undo.enter_context(_patches.sending_to(observer))
        yield
