"""What the three frameworks' modules have in common."""

import copy
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any
from unittest import mock

from .._model.nests import leaves

_BASES = {"torch": ("torch.nn", "Module"), "mlx": ("mlx.nn", "Module"), "paddle": ("paddle.nn", "Layer")}


def framework_of(module: Any) -> str | None:
    """None for what is no module. It imports nothing."""
    for framework, (package, name) in _BASES.items():
        base = getattr(sys.modules.get(package), name, None)
        if base is not None and isinstance(module, base):
            return framework
    return None


def named_modules(root: Any) -> Iterator[tuple[str, Any]]:
    """With `root` itself, whose name is empty."""
    is_paddle = framework_of(root) == "paddle"
    return iter(root.named_sublayers(include_self=True) if is_paddle else root.named_modules())


def parameters(module: Any) -> list[Any]:
    is_mlx = framework_of(module) == "mlx"
    return leaves(module.parameters()) if is_mlx else list(module.parameters())


@contextmanager
def calls_through(modules: Iterable[Any], around: Callable[..., Any]) -> Iterator[None]:
    """Has a call of any of `modules` go to `around(module, call, args, kwargs)`. MLX has no hooks."""
    chosen = {id(module): type(module) for module in modules}
    originals = {
        kind: kind.__call__
        for kind in chosen.values()
        if any("__call__" in vars(base) for base in kind.__mro__)
    }

    def wrapper_for(kind: type) -> Callable[..., Any]:
        def wrapper(module: Any, *args: Any, **kwargs: Any) -> Any:
            call = partial(originals[kind], module)
            # A subclass reaches this through `super()`, after its own.
            return (
                around(module, call, args, kwargs)
                if chosen.get(id(module)) is kind
                else call(*args, **kwargs)
            )

        return wrapper

    with ExitStack() as undo:
        for kind in originals:
            undo.enter_context(mock.patch.object(kind, "__call__", wrapper_for(kind)))
        yield


@contextmanager
def without_gradients(module: Any) -> Iterator[None]:
    framework = framework_of(module)
    with nullcontext() if framework == "mlx" else sys.modules[str(framework)].no_grad():
        yield


@contextmanager
def in_float64(module: Any) -> Iterator[Any]:
    """A copy on the CPU, to be called inside the block."""
    framework, wide = framework_of(module), copy.deepcopy(module)
    if framework == "paddle":
        yield wide.to(device="cpu").astype("float64")
    elif framework == "mlx":
        mx = sys.modules["mlx.core"]
        with mx.stream(mx.cpu):
            wide.set_dtype(mx.float64)
            yield wide
    else:
        wide = wide.cpu().double()
        with _without_narrowing(sys.modules["torch"]):
            yield wide


def _without_narrowing(torch: Any) -> Any:
    """Models cast to float32 for a norm or a softmax. In a float64 copy, that would hide what they lose."""

    class Mode(torch.utils._python_dispatch.TorchDispatchMode):
        def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            def wide(x: Any) -> Any:
                return torch.float64 if isinstance(x, torch.dtype) and x.is_floating_point else x

            return func(*map(wide, args), **{name: wide(x) for name, x in (kwargs or {}).items()})

    return Mode()
