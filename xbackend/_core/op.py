"""How an op is declared.

Behind the public method, every layer passes an op's arguments in one *canonical* form: all of them,
positionally, in the signature's order, with `*args` packed as one tuple. A function that takes them so is
a *kernel*.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from .dtypes import ANY, Domain

Tensor: TypeAlias = Any
Scalar: TypeAlias = bool | int | float | complex
Shape: TypeAlias = int | tuple[int, ...]
Axes: TypeAlias = int | tuple[int, ...] | None
Kernel: TypeAlias = Callable[..., Any]
Method = TypeVar("Method", bound=Callable[..., Any])

_REQUIRED = inspect.Parameter.empty
# The types that a parameter takes as they are, by the words of its annotation.
_PLAIN_TYPES = {
    "bool": (bool,),
    "int": (int,),
    "float": (float, int),
    "complex": (complex, float, int),
    "str": (str,),
    "None": (type(None),),
}


@dataclass(frozen=True, eq=False)
class Op:
    """One op's signature and contract. `op` documents the fields that a declaration sets."""

    name: str
    family: str
    method: Callable[..., Any]
    parameters: tuple[str, ...]
    defaults: tuple[Any, ...]
    positional: int
    variadic: bool
    domain: Domain = ANY
    operands: tuple[int, ...] = ()
    settings: tuple[tuple[int, tuple[type, ...]], ...] = ()
    composable: bool = True
    utility: bool = False
    scalars: bool = False
    exact: bool = False
    check: Callable[..., Any] | None = None
    contract: Callable[..., Any] | None = None
    returns: Callable[..., Any] | None = None

    def canonical(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """A public call's arguments in canonical form."""
        if self.variadic:
            bound = [*args[: self.positional - 1], args[self.positional - 1 :]]
        elif len(args) > self.positional:
            raise TypeError(f"{self.name}() takes {self.positional} positional arguments, not {len(args)}")
        else:
            bound = list(args)
        given, used = len(bound), 0
        for position in range(given, len(self.parameters)):
            name = self.parameters[position]
            if name in kwargs:
                bound.append(kwargs[name])
                used += 1
            elif self.defaults[position] is _REQUIRED:
                raise TypeError(f"{self.name}() is missing the argument {name!r}")
            else:
                bound.append(self.defaults[position])
        if used != len(kwargs):
            stray = [name for name in kwargs if name not in self.parameters[given:]]
            raise TypeError(f"{self.name}() got an unexpected or repeated argument {stray[0]!r}")
        return bound

    def kernel(self, method: Callable[..., Any], backend: Any) -> Kernel:
        """`method`, which has this op's public signature, as a kernel on `backend`."""
        split, keywords, variadic = self.positional, self.parameters[self.positional :], self.variadic

        def call(*args: Any) -> Any:
            head = (*args[: split - 1], *args[split - 1]) if variadic else args[:split]
            return method(backend, *head, **dict(zip(keywords, args[split:], strict=True)))

        return call


DECLARED: dict[str, Op] = {}


def _settings(parameters: list[inspect.Parameter]) -> tuple[tuple[int, tuple[type, ...]], ...]:
    """The place and the types of each parameter that is a plain flag, number or word."""
    found = []
    for at, parameter in enumerate(parameters):
        words = re.sub(r"Literal\[.*\]", "str", parameter.annotation).split(" | ")
        if all(word in _PLAIN_TYPES for word in words):
            found.append((at, tuple(kind for word in words for kind in _PLAIN_TYPES[word])))
    return tuple(found)


def op(
    domain: Domain = ANY,
    operands: str = "x x1 x2 arrays",
    *,
    composable: bool = True,
    utility: bool = False,
    scalars: bool = False,
    exact: bool = False,
    check: Callable[..., Any] | None = None,
    contract: Callable[..., Any] | None = None,
    returns: Callable[..., Any] | None = None,
) -> Callable[[Method], Method]:
    """Declare a method of `Backend` as an op, whose body is its composed default.

    domain: the dtypes for which it is defined.
    operands: the parameters that are tensors (or None, or lists of tensors) promoted to one dtype.
    composable: False for a primitive, which has no body and needs a native spelling.
    plumbing: the body is itself the op, in every mode, and checks its own arguments.
    scalars: an operand may be a Python number.
    exact: nothing is rounded, so 16-bit operands gain nothing from float32.
    check: `check(b, *args)` raises for bad arguments.
    around: `around(b, run, *args)` checks and normalizes arguments, and calls the kernel `run`.
    returns: the named tuple that wraps the results.
    """

    def declare(method: Method) -> Method:
        parameters = list(inspect.signature(method).parameters.values())[1:]
        names = tuple(parameter.name for parameter in parameters)
        DECLARED[method.__name__] = Op(
            name=method.__name__,
            family=method.__module__.removeprefix("xbackend._ops.").partition(".")[0],
            method=method,
            parameters=names,
            defaults=tuple(parameter.default for parameter in parameters),
            positional=sum(parameter.kind != parameter.KEYWORD_ONLY for parameter in parameters),
            variadic=any(parameter.kind == parameter.VAR_POSITIONAL for parameter in parameters),
            domain=domain,
            operands=tuple(at for at, name in enumerate(names) if name in operands.split() and not utility),
            settings=_settings(parameters),
            composable=composable,
            utility=utility,
            scalars=scalars,
            exact=exact,
            check=check,
            contract=contract,
            returns=returns,
        )
        return method

    return declare
