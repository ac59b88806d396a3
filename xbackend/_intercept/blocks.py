"""The blocks in which a thread's calls are intercepted.

Each adapter's `intercept.intercepting(handler)` does the work for its framework. This module decides when:
at once for a framework that is loaded, and at the end of its import for one that is loaded inside a block.
"""

import importlib
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .calls import Handler
from .handlers import BatchInvariance
from .patching import SharedChange

_ADAPTERS = {"torch": "_torch", "mlx.core": "_mlx", "paddle": "_paddle"}


class _Thread(threading.local):
    def __init__(self) -> None:
        self.blocks: list[tuple[Handler | None, ExitStack]] = []  # outermost first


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


def suspended() -> AbstractContextManager[None]:
    """A block in which nothing on this thread is intercepted, so that a probe sees the kernels themselves."""
    return intercepting(None)


@contextmanager
def intercepting(handler: Handler | None) -> Iterator[None]:
    """Send this thread's calls of every framework to `handler`, in place of an outer block's."""
    if handler is None and not _thread.blocks:
        yield
        return
    with ExitStack() as undo:
        undo.enter_context(_import_watch.hold())
        for framework in _ADAPTERS:
            if sys.modules.get(framework) is not None:
                _intercept_framework(framework, handler, undo)
        _thread.blocks.append((handler, undo))
        undo.callback(_thread.blocks.pop)
        yield


def _intercept_framework(framework: str, handler: Handler | None, undo: ExitStack) -> None:
    package = importlib.import_module(f"xbackend.adapters.{_ADAPTERS[framework]}.intercept")
    undo.enter_context(package.intercepting(handler))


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
        for handler, undo in _thread.blocks:
            _intercept_framework(self._spec.name, handler, undo)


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
