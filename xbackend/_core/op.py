"""What is known of an op, and the table of all ops.

Behind the public method, every layer passes an op's arguments in one *canonical* form: all of them,
positionally, in the signature's order, with `*args` packed as one tuple. A function that takes them so is
a *kernel*.
"""

from __future__ import annotations

import difflib
import enum
import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from types import FunctionType
from typing import Any, Literal, TypeAlias, TypeVar

from .dtypes import Domain
from .example import Example

Tensor: TypeAlias = Any
Scalar: TypeAlias = bool | int | float | complex
Shape: TypeAlias = int | tuple[int, ...]
Axes: TypeAlias = int | tuple[int, ...] | None
Kernel: TypeAlias = Callable[..., Any]
# A utility, such as `backward` or `save`, has no kernel: its body is the op itself, in every mode.
Kind: TypeAlias = Literal["elementwise", "reduction", "movement", "product", "matrix", "creation", "utility"]
Entry = TypeVar("Entry")

_REQUIRED = inspect.Parameter.empty
_WITH_OPTIONS = "_with_options"


class Rounding(enum.Enum):
    """How an op rounds, which settles what `+invariant` and `+reproducible` do with it."""

    EXACT = "nothing is rounded"
    SPREADING = "nothing is rounded, but the gradient adds in an order that the body fixes"
    ONCE = "IEEE 754 fixes the result, or the host computes it"
    SUMMING = "it adds many terms, and each mode has a method of its own for that"
    ALGEBRAIC = "the body calls nothing but arithmetic, sums, products and exact ops"
    ELEMENTARY = "an elementary function, with a `formula` of correctly rounded steps"
    ANALYTIC = "the body calls elementary functions too"
    ELIMINATION = "LAPACK computes it, and the body does in a fixed number of steps"
    ITERATION = "LAPACK iterates until it converges"


@dataclass(frozen=True, eq=False)
class Op:
    """All that the library knows of one op. `declare.py` documents the fields that a declaration sets."""

    name: str
    family: str
    kind: Kind
    method: Callable[..., Any]
    signature: inspect.Signature
    parameters: tuple[str, ...]
    defaults: tuple[Any, ...]
    positional: int
    variadic: bool
    settings: tuple[tuple[int, tuple[type, ...]], ...]
    domain: Domain
    rounding: Rounding
    widens: bool
    operands: tuple[int, ...]
    scalars: bool
    body_dtypes: tuple[str, ...]
    differentiable: bool
    gradient: Kernel | None
    formula: Kernel | None
    check: Kernel | None
    contract: Kernel | None
    returns: Kernel | None
    example: Example | None
    in_linalg: bool
    later: tuple[str, ...]

    @property
    def extension(self) -> Op:
        """The op that serves a call with any of the `later` options."""
        return DECLARED[f"_{self.name}{_WITH_OPTIONS}"]

    @property
    def title(self) -> str:
        """The name by which a caller knows the op."""
        return self.name[1:].removesuffix(_WITH_OPTIONS) if self.name.endswith(_WITH_OPTIONS) else self.name

    @property
    def is_public(self) -> bool:
        return not self.name.startswith("_")

    @property
    def required(self) -> int:
        """How many parameters there are up to the last one that has no default."""
        return max((at + 1 for at, default in enumerate(self.defaults) if default is _REQUIRED), default=0)

    def canonical(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """A public call's arguments in canonical form."""
        if self.variadic:
            bound = [*args[: self.positional - 1], args[self.positional - 1 :]]
        elif len(args) > self.positional:
            raise TypeError(f"{self.title}() takes {self.positional} positional arguments, not {len(args)}")
        else:
            bound = list(args)
        given, used = len(bound), 0
        for position in range(given, len(self.parameters)):
            name = self.parameters[position]
            if name in kwargs:
                bound.append(kwargs[name])
                used += 1
            elif self.defaults[position] is _REQUIRED:
                raise TypeError(f"{self.title}() is missing the argument {name!r}")
            else:
                bound.append(self.defaults[position])
        if used != len(kwargs):
            stray = [name for name in kwargs if name not in self.parameters[given:]]
            raise TypeError(f"{self.title}() got an unexpected or repeated argument {stray[0]!r}")
        return bound

    def spelled(self, canonical: tuple[Any, ...]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Leading arguments in canonical form, as a user writes them: options by name, and no default."""
        required = self.defaults.count(_REQUIRED)
        if self.variadic:
            return (*canonical[: self.positional - 1], *canonical[self.positional - 1]), {}
        options = zip(
            self.parameters[required:], canonical[required:], self.defaults[required:], strict=False
        )
        return canonical[:required], {
            name: value
            for name, value, default in options
            if type(value) is not type(default) or value != default
        }

    def kernel(self, method: Callable[..., Any], backend: Any) -> Kernel:
        """`method`, which has this op's public signature, as a kernel on `backend`."""
        split, keywords, variadic = self.positional, self.parameters[self.positional :], self.variadic
        if not (keywords or variadic):
            return partial(method, backend)

        def call(*args: Any) -> Any:
            head = (*args[: split - 1], *args[split - 1]) if variadic else args[:split]
            return method(backend, *head, **dict(zip(keywords, args[split:], strict=True)))

        return call


DECLARED: dict[str, Op] = {}


def known_op(name: str, *, public: bool = False) -> Op:
    """The op called `name`, or a ValueError with the nearest names."""
    op = DECLARED.get(name)
    if op is None or (public and not op.is_public):
        names = [other.name for other in DECLARED.values() if other.is_public or not public]
        nearest = ", ".join(difflib.get_close_matches(str(name), names, cutoff=0.4))
        raise ValueError(f"unknown op {name!r}" + (f"; the nearest are {nearest}" if nearest else ""))
    return op


def op_names(*names: str) -> tuple[str, ...]:
    """`names`, once each is seen to be an op's."""
    return tuple(known_op(name).name for name in names)


def ops_where(holds: Callable[[Op], Any], among: Iterable[str] | None = None) -> tuple[str, ...]:
    """The names of the ops that have some property."""
    return tuple(name for name in (DECLARED if among is None else among) if holds(known_op(name)))


def ops_that_round(*ways: Rounding) -> tuple[str, ...]:
    return ops_where(lambda op: op.rounding in ways)


def by_op(table: Mapping[str, Entry]) -> dict[str, Entry]:
    """`table`, once each key is seen to be an op's name."""
    return dict(zip(op_names(*table), table.values(), strict=True))


def kernel_table(table: Mapping[str, Kernel]) -> dict[str, Kernel]:
    """`table`, once each entry is seen to be an op's name and a function of its canonical arguments."""
    for name, kernel in table.items():
        require_arity(kernel, known_op(name), (), "the kernel")
    return dict(table)


def require_arity(fn: Kernel, op: Op, leading: tuple[str, ...], role: str) -> None:
    """Raise TypeError unless `fn` can take `leading` and then the canonical arguments of `op`."""
    wanted = (*leading, *op.parameters)
    # A compiled function has no signature to read.
    if type(fn.func if type(fn) is partial else fn) is FunctionType:
        try:
            inspect.signature(fn, follow_wrapped=False).bind(*wanted)
        except TypeError as error:
            raise TypeError(f"{role} for {op.name} must take ({', '.join(wanted)}): {error}") from None
