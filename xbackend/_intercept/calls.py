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
    """Where intercepted calls go. Calls that it makes itself are not intercepted."""

    # The mode of the backend that it is handed.
    mode: str | None = None
    # Whether it gives results in the framework's place. Only then is a fused call taken apart for it,
    # since that alone changes the bits.
    replaces_results = False

    def handle(self, b: Backend, op: str, args: tuple[Any, ...], compute: Callable[[], Any]) -> Any:
        """The op's result, or NotImplemented to decline: the program then gets the framework's.

        `compute()` has the framework run the call now, and only once, and gives that result as the op's.
        A call that works in place has then overwritten its operand.
        """
        raise NotImplementedError

    def handle_inexpressible(self, what: str) -> None:
        """Raise, or return to let the framework run the call."""


def offer(
    handler: Handler,
    b: Backend,
    translation: Translation,
    original: Callable[[], Any],
    deliver: Callable[[Any], Any] = unchanged,
) -> Any:
    """What the program gets, or NotImplemented if the framework has yet to run the call.

    `original` runs the framework's call. `deliver` returns a handler's result as that call would, such as
    in its `out`.
    """
    if isinstance(translation, OpCall):
        op, args, to_framework, from_framework = translation
        native = NotImplemented

        def compute() -> Any:
            nonlocal native
            if native is NotImplemented:
                native = original()
            return from_framework(native)

        result = handler.handle(b, op, args, compute)
        return native if result is NotImplemented else deliver(to_framework(result))
    if isinstance(translation, Steps) and handler.replaces_results:
        return deliver(translation.formula(partial(_step, handler, b)))
    if isinstance(translation, Inexpressible):
        handler.handle_inexpressible(translation.what)
    return NotImplemented


def _step(handler: Handler, b: Backend, op: str, *args: Any) -> Any:
    """The framework has no call for one step, so the backend computes a step that the handler declines."""
    compute = partial(checked_kernel(b, op), *args)
    result = offer(handler, b, OpCall(op, args), compute)
    return compute() if result is NotImplemented else result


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
