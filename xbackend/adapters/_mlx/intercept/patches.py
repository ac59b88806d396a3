"""Where MLX is patched, and what holds for all of its calls: streams and the compiler."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache, partial
from typing import Any

import mlx.core as mx

from ...._intercept.calls import Handler, Translator, offer
from ...._intercept.patching import Patches, SharedChange, targets_in
from ...._registry import shared_instance

# Its tables must bind the functions before any is patched.
from ..backend import ADAPTER
from .functions import FUNCTIONS, OPERATORS
from .layers import CONVOLUTIONS, FAST

_backend = cache(partial(shared_instance, ADAPTER))


def _intercept(
    handler: Handler, translator: Translator, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    if "stream" in kwargs:  # every MLX function takes one
        options = dict(kwargs)
        stream = options.pop("stream")
        with nullcontext() if stream is None else mx.stream(stream):
            return _intercept(handler, translator, function, args, options)
    for x in (*args, *kwargs.values()):
        if isinstance(x, mx.array):
            b = _backend(ADAPTER.device_of(x), handler.mode)
            return offer(handler, b, translator(b, *args, **kwargs))
    return NotImplemented  # it has numbers in place of arrays


def _stop_compiling(undo: ExitStack) -> None:
    """A compiled function keeps its first trace: the native one in a block, or the handler's after it."""
    traces: list[None] = []

    @mx.compile
    def probe(x: mx.array) -> mx.array:
        traces.append(None)
        return x

    for _ in range(2):
        probe(mx.array(0))
    if len(traces) == 1:  # MLX has no other way to say that compiling is on
        mx.disable_compile()
        undo.callback(mx.enable_compile)


compiler_off = SharedChange(_stop_compiling)
_patches = Patches(
    [
        # The array API's names, such as `pow` and `acos`, are the same functions.
        *targets_in(mx, FUNCTIONS | CONVOLUTIONS, also=[mx]),
        # A method has the arguments of the function of its name.
        *targets_in(mx.array, FUNCTIONS | OPERATORS),
        *targets_in(mx.fast, FAST),
    ],
    _intercept,
)


@contextmanager
def intercepting(handler: Handler | None) -> Iterator[None]:
    with compiler_off.hold(), _patches.sending_to(handler):
        yield
