"""What a framework's call is translated into, and how that is offered to a handler."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from .._core.op import DECLARED, Kernel

if TYPE_CHECKING:
    from .._backend import Backend


def unchanged(result: Any) -> Any:
    return result


class OpCall(NamedTuple):
    """A framework's call that is one of the library's ops, with `args` in canonical form.

    In a table that only observers use, the last arguments may be left to their defaults.
    The two functions convert a result's layout or dtype, from the op's to the framework's and back.
    """

    op: str
    args: tuple[Any, ...]
    to_framework: Callable[[Any], Any] = unchanged
    from_framework: Callable[[Any], Any] = unchanged


class Steps(NamedTuple):
    """A framework's call that takes several ops. `formula(step)` gets each result as `step(op, *args)`."""

    formula: Callable[[Kernel], Any]


class Inexpressible(NamedTuple):
    """A call of an op that the library has, with an option that it lacks."""

    what: str


# None leaves the call to the framework: it has no op, or it is a mistake that the framework will name.
Translation: TypeAlias = OpCall | Steps | Inexpressible | None
# Takes a backend, for reshaping and casting, and then the arguments of the framework's call.
Translator: TypeAlias = Callable[..., Translation]


class Handler:
    """What answers intercepted calls in the framework's place. Its own calls are not intercepted."""

    # The mode of the backend that it is handed.
    mode: str | None = None

    def handle(self, b: Backend, op: str, args: tuple[Any, ...]) -> Any:
        """The op's result, or NotImplemented to decline: the program then gets the framework's."""
        raise NotImplementedError

    def handle_inexpressible(self, what: str) -> None:
        """Raise, or return to let the framework run the call."""


def offer(
    handler: Handler, b: Backend, translation: Translation, deliver: Callable[[Any], Any] = unchanged
) -> Any:
    """What the program gets, or NotImplemented to have the framework run the call.

    `deliver` returns a handler's result as the framework's call would, such as in its `out`.
    """
    if isinstance(translation, OpCall):
        result = handler.handle(b, translation.op, translation.args)
        return result if result is NotImplemented else deliver(translation.to_framework(result))
    if isinstance(translation, Steps):
        return deliver(translation.formula(partial(_step, handler, b)))
    if isinstance(translation, Inexpressible):
        handler.handle_inexpressible(translation.what)
    return NotImplemented


def _step(handler: Handler, b: Backend, op: str, *args: Any) -> Any:
    """The framework has no call for one step, so the backend computes a step that the handler declines."""
    result = handler.handle(b, op, args)
    return checked_kernel(b, op)(*args) if result is NotImplemented else result


@cache
def checked_kernel(b: Backend, op: str) -> Kernel:
    """The public method, with its checks, for arguments in canonical form."""
    declaration, method = DECLARED[op], getattr(b, op)
    if declaration.positional == len(declaration.parameters) and not declaration.variadic:
        return method
    return declaration.kernel(lambda _, *args, **keywords: method(*args, **keywords), b)


def declared(op: str) -> str:
    if op not in DECLARED:
        raise ValueError(f"interception names the op {op!r}, which is not declared")
    return op


def for_ops(translator: Translator, *ops: str) -> dict[str, Translator]:
    """A table of calls named as their ops are, from a translator that takes the op first."""
    return {declared(op): partial(translator, op) for op in ops}
