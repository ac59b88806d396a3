"""Replacing a framework's functions while any thread needs that, and putting them back."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

# Takes a native call's arguments, and gives its result, or NotImplemented to leave it to the framework.
Handler = Callable[..., Any]


class SharedChange:
    """A process-wide change, made when its first holder enters and undone when its last one leaves."""

    def __init__(self, make: Callable[[ExitStack], None]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._holders = 0
        self._undo = ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if self._holders == 0:
                with ExitStack() as undo:
                    self._make(undo)
                    self._undo = undo.pop_all()
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if self._holders == 0:
                    self._undo.close()


class _Switch(threading.local):
    on = False


class Patches:
    """Handlers put in place of attributes. Every thread sees the wrappers; only one that asked is routed."""

    def __init__(self, targets: Callable[[], Iterable[tuple[Any, str, Handler]]]) -> None:
        self._targets = targets
        self._switch = _Switch()
        self._installed = SharedChange(self._install)

    @contextmanager
    def switched(self, enabled: bool) -> Iterator[None]:
        with self._installed.held():
            before, self._switch.on = self._switch.on, enabled
            try:
                yield
            finally:
                self._switch.on = before

    def _install(self, undo: ExitStack) -> None:
        for owner, name, handler in self._targets():
            native = getattr(owner, name, None)
            if native is None:  # not in this release
                continue
            if name in vars(owner):
                undo.callback(setattr, owner, name, vars(owner)[name])
            else:
                undo.callback(delattr, owner, name)
            setattr(owner, name, self._wrap(native, handler))

    def _wrap(self, native: Callable[..., Any], handler: Handler) -> Callable[..., Any]:
        switch = self._switch

        @functools.wraps(native)
        def routed(*args: Any, **kwargs: Any) -> Any:
            if not switch.on:
                return native(*args, **kwargs)
            switch.on = False  # the handler's own calls go to the framework
            try:
                result = handler(*args, **kwargs)
            finally:
                switch.on = True
            return native(*args, **kwargs) if result is NotImplemented else result

        return routed
