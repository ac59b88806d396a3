"""The blocks in which a thread's calls are intercepted.

Each adapter's `intercept` package does the work for its framework, in `intercepting(handler)` and
`observing(observer)`. This module decides when: at once for a framework that is loaded, and at the end of its
import for one that is loaded inside a block.
"""

import importlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeAlias

from .calls import Handler
from .handlers import BatchInvariance
from .observed import Observer
from .patching import SharedChange

_ADAPTERS = {"torch": "_torch", "mlx.core": "_mlx", "paddle": "_paddle"}


# Opens a block in an adapter's `intercept` package.
_Opener: TypeAlias = Callable[[Any], AbstractContextManager[None]]


class _Thread(threading.local):
    def __init__(self) -> None:
        self.blocks: list[tuple[_Opener, ExitStack]] = []  # outermost first


_thread = _Thread()


@contextmanager
def set_batch_invariant_mode(enabled: bool = True) -> Iterator[None]:
    """Give the frameworks' own calls, on this thread, the promise of the `+invariant` backends.

    Inside `with set_batch_invariant_mode(True):`, a sample's result from `torch.bmm`, `mx.matmul`, `@`,
    a linear layer, attention or a norm has the same bits whatever else is in the batch. `False` turns
    that off again for an inner block. Leaving a block restores what was there, also after an exception.
    """
    if not isinstance(enabled, bool):
        raise TypeError(f"set_batch_invariant_mode takes True or False, got {enabled!r}")
    with intercepting(BatchInvariance() if enabled else None):
        yield


def observe(observer: Observer) -> AbstractContextManager[None]:
    """A block in which `observer(call)` sees each call that this thread makes of torch, MLX or Paddle.

    It gets an `ObservedCall` that has yet to run, and can't change what the program gets. Its own calls are
    not observed. An inner block's observer has the calls in place of an outer one's.
    """
    if not callable(observer):
        raise TypeError(f"observe takes a function of one call, not {type(observer).__name__}")
    return _block(lambda package: package.observing(observer))


@contextmanager
def suspended() -> Iterator[None]:
    """A block in which nothing on this thread is intercepted, so that a probe sees the kernels themselves."""
    with intercepting(None), _block(lambda package: package.observing(None), turns_off=True):
        yield


def intercepting(handler: Handler | None) -> AbstractContextManager[None]:
    """Send this thread's calls of every framework to `handler`, in place of an outer block's."""
    return _block(lambda package: package.intercepting(handler), turns_off=handler is None)


@contextmanager
def _block(opener: _Opener, turns_off: bool = False) -> Iterator[None]:
    if turns_off and not _thread.blocks:
        yield
        return
    with ExitStack() as undo:
        undo.enter_context(_import_watch.hold())
        for framework in _ADAPTERS:
            if sys.modules.get(framework) is not None:
                _open(framework, opener, undo)
        _thread.blocks.append((opener, undo))
        undo.callback(_thread.blocks.pop)
        yield


def _open(framework: str, opener: _Opener, undo: ExitStack) -> None:
    undo.enter_context(opener(importlib.import_module(f"xbackend.adapters.{_ADAPTERS[framework]}.intercept")))


class _InterceptingLoader:
    """A framework's loader, followed by the blocks that the importing thread has open."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        for opener, undo in _thread.blocks:
            _open(self._spec.name, opener, undo)


class _FrameworkFinder:
    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _ADAPTERS or not _thread.blocks:
            return None
        for finder in sys.meta_path:
            spec = None if finder is self else finder.find_spec(name, path, target)
            if spec is not None:
                spec.loader = spec.loader and _InterceptingLoader(spec)  # type: ignore[assignment]
                return spec
        return None


def _watch_imports(undo: ExitStack) -> None:
    finder = _FrameworkFinder()
    sys.meta_path.insert(0, finder)
    undo.callback(sys.meta_path.remove, finder)


_import_watch = SharedChange(_watch_imports)
