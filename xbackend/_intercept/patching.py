"""Replacing a framework's functions while any thread needs that, and putting them back."""

import functools
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any, TypeAlias

# A module or class, the name of a function in it, and what is known of that function, such as its translator.
Target: TypeAlias = tuple[Any, str, Any]
# `interceptor(receiver, what is known, function, args, kwargs)` takes a call to a handler or an observer. It
# gives the call's result, or NotImplemented to have the framework run it.
Interceptor: TypeAlias = Callable[[Any, Any, Callable[..., Any], Any, dict[str, Any]], Any]


class SharedChange:
    """A process-wide change, made when its first holder enters and undone when its last one leaves."""

    def __init__(self, make: Callable[[ExitStack], None]) -> None:
        self._make = make
        self._lock = threading.Lock()
        self._holders = 0
        self._undo = ExitStack()

    @contextmanager
    def hold(self) -> Iterator[None]:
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


def targets_in(holder: Any, table: Mapping[str, Any], *, also: Iterable[Any] = ()) -> list[Target]:
    """The functions that `holder` has in this release, and their other names in the modules `also`."""
    present = {name: entry for name, entry in table.items() if hasattr(holder, name)}
    by_identity = {id(getattr(holder, name)): entry for name, entry in present.items()}
    return [(holder, name, entry) for name, entry in present.items()] + [
        (module, name, by_identity[id(value)])
        for module in also
        for name, value in list(vars(module).items())
        if id(value) in by_identity and not (module is holder and name in present)
    ]


def _restore(attributes: list[tuple[Any, str, Any]]) -> None:
    for holder, name, value in attributes:
        if value is not None:
            setattr(holder, name, value)
        elif name in vars(holder):  # it was inherited
            delattr(holder, name)


class _Thread(threading.local):
    receiver: Any = None


class Patches:
    """Wrappers put in place of functions. Every thread sees them; only one with a receiver is intercepted."""

    def __init__(self, targets: list[Target], interceptor: Interceptor) -> None:
        self._targets = targets
        self._interceptor = interceptor
        self._thread = _Thread()
        self._wrapper_for = functools.lru_cache(len(targets))(self._wrap)
        self._installation = SharedChange(self._install)

    @contextmanager
    def sending_to(self, receiver: Any) -> Iterator[None]:
        with nullcontext() if receiver is None else self._installation.hold():
            before, self._thread.receiver = self._thread.receiver, receiver
            try:
                yield
            finally:
                self._thread.receiver = before

    def _install(self, undo: ExitStack) -> None:
        undo.callback(_restore, [(holder, name, vars(holder).get(name)) for holder, name, _ in self._targets])
        for holder, name, entry in self._targets:
            setattr(holder, name, self._wrapper_for(getattr(holder, name), entry))

    def _wrap(self, function: Callable[..., Any], entry: Any) -> Callable[..., Any]:
        thread, interceptor = self._thread, self._interceptor

        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            receiver = thread.receiver
            if receiver is None:
                return function(*args, **kwargs)
            thread.receiver = None  # the calls of the translator and the receiver go to the framework
            try:
                result = interceptor(receiver, entry, function, args, kwargs)
            finally:
                thread.receiver = receiver
            return function(*args, **kwargs) if result is NotImplemented else result

        return wrapper
