"""Where Paddle is patched, and what holds for all of its calls: argument names, `out=` and `auto_cast`."""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import paddle

from ...._backend import Backend
from ...._intercept.calls import (
    Handler,
    Inexpressible,
    OpCall,
    Steps,
    Translation,
    Translator,
    offer,
    unchanged,
)
from ...._intercept.patching import Patches, targets_in
from ...._registry import shared_instance

# Its tables must bind the functions before any is patched.
from ..backend import ADAPTER
from .functions import FUNCTIONS, OPERATORS
from .layers import FUNCTIONAL, LAYERS

# The newer functions pass their arguments on as the user wrote them, which may be in torch's words.
_ALIASES = {"input": "x", "other": "y", "mat2": "y", "tensor": "y", "dim": "axis"}
_backend = cache(partial(shared_instance, ADAPTER))


def _intercept(
    handler: Handler, translator: Translator, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]
) -> Any:
    if not paddle.in_dynamic_mode() or (tensor := first_tensor(*args, *kwargs.values())) is None:
        return NotImplemented
    b, out = _backend(ADAPTER.device_of(tensor), handler.mode), kwargs.get("out")
    translation: Translation
    if paddle.base.core._get_amp_attrs()._amp_level != paddle.base.core.AmpLevel.O0:
        # It casts operands inside each kernel: the call's, and those of every op that a handler runs.
        translation = Inexpressible("under auto_cast; cast the model instead")
    else:
        translation = translator(b, *args, **in_paddles_words(kwargs))
    deliver = unchanged if out is None else partial(_assign, out)
    return offer(handler, b, translation, deliver)


def in_paddles_words(kwargs: dict[str, Any]) -> dict[str, Any]:
    return {_ALIASES.get(key, key): x for key, x in kwargs.items() if key not in ("name", "out")}


def first_tensor(*values: Any) -> Any:
    for value in values:
        tensor = value[0] if isinstance(value, (list, tuple)) and value else value  # einsum takes a list
        if isinstance(tensor, paddle.Tensor):
            return tensor
    return None


def _assign(target: Any, result: Any) -> Any:
    paddle.assign(result, target)
    return target


def _in_place(translator: Translator) -> Translator:
    def translate(b: Backend, target: Any, *args: Any, **kwargs: Any) -> Translation:
        def store(result: Any) -> Any:
            if result.dtype != target.dtype or result.shape != target.shape:
                return NotImplemented  # Paddle has rules, and errors, for these
            target[...] = result
            return target

        # The op's gradient may need the value that is about to be overwritten.
        copy = translator(b, target.clone(), *args, **kwargs)
        if isinstance(copy, OpCall):
            return copy._replace(to_framework=lambda result: store(copy.to_framework(result)))
        return Steps(lambda step: store(copy.formula(step))) if isinstance(copy, Steps) else copy

    return translate


def python_modules() -> list[Any]:
    """Many bind a kernel when they are imported, and `paddle.linalg.matmul` is that kernel itself."""
    return [
        module
        for name, module in list(sys.modules.items())
        if name.partition(".")[0] == "paddle" and str(getattr(module, "__file__", "")).endswith(".py")
    ]


_KERNELS = FUNCTIONS | LAYERS
_IN_PLACE_KERNELS = {f"{name}_": _in_place(translator) for name, translator in FUNCTIONS.items()}

intercepting = Patches(
    [
        *targets_in(paddle._C_ops, _KERNELS | _IN_PLACE_KERNELS, also=python_modules()),
        *targets_in(paddle.Tensor, OPERATORS),
        *targets_in(paddle.nn.functional, FUNCTIONAL),
    ],
    _intercept,
).sending_to
