"""A call: one op with its arguments, and the check that judges it, as plain data."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from .dtypes import ALL, INEXACT
from .inputs import DEFAULT_SIZES, Input, Ref, Sizes, given
from .names import import_object
from .nests import leaves, map_nest
from .op import DECLARATIONS, Op
from .vocabulary import CHECKS, DERIVATIVES, SCALES, Check, Derivative, Profile, Scale, known

# The op of a call that has `steps`. Each step has its own declaration, so this one says nothing.
PROGRAM = "program"
_OF_STEPS = Op(PROGRAM, lambda *inputs: inputs)


@dataclass(frozen=True, eq=False, repr=False)
class Call:
    """`backend.<op>(*args, **kwargs)` in `dtype`, judged by `check` against a float64 reference.

    It holds no function, so that `call_format` can write it down. A tensor among the arguments is an array,
    or an `Input`: an array or a recipe for one, with a layout.
    """

    op: str
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    name: str = "own"
    check: Check = "correctness"
    dtype: str = "float32"
    scale: Scale | None = None
    # The name of the exception that is the right result.
    raises: str | None = None
    workload: str | None = None
    # Other frameworks that must be installed.
    requires: tuple[str, ...] = ()
    # Lengths of the inputs' named axes, where not the default.
    sizes: Sizes = field(default_factory=dict)
    # The contract picks one of several documented behaviours here: under +raw, another one `differs`.
    convention: str | None = None
    # Zeros must have the reference's sign.
    signed_zeros: bool = False
    # How the call is made: "repeated", "other-thread", "compiled", or on this many of the pool's threads.
    state: str | int | None = None

    # A program: calls on `args` and on one another's results, by `Ref`. It gives those that no step reads.
    steps: tuple["Call", ...] = ()

    derivative: Derivative = "vjp"
    # Values and layout of the cotangents; in forward mode, of the tangents. Its shape is not used.
    cotangent: Input = field(default=Input(()))
    # The results that are differentiated, where not all.
    used: tuple[int, ...] | None = None
    # The inputs sit on a tie or a kink, where any subgradient is right.
    at_kink: bool = False
    # How many of each input's elements are differenced singly, where not as many as is cheap.
    coordinates: int | None = None
    # The gradient has many rows, whose roundings cancel, so that its size as a whole is judged too.
    averaged: bool = False

    # The named axis along which invariance is checked. Default: the first axis of the first input, and of
    # the others where it is as long.
    along: str | None = None
    # Only what comes after a position is taken away, as in decoding.
    prefixes: bool = False

    profile: Profile = "quick"

    # The name of the declaration that judges it. Default: the op's.
    declared_as: str | None = None
    # The module:attribute of the user's `Case`, list of cases or `Op` that has its functions.
    custom: str | None = None
    # The id that it had before it was shrunk and renamed, which goes on seeding its draws.
    origin: str | None = None
    # Added to the run's seed, so that a saved call repeats the draws on which it failed.
    seed: int = 0

    def __post_init__(self) -> None:
        for value, valid in (
            (self.check, CHECKS),
            (self.dtype, ALL),
            (self.derivative, DERIVATIVES),
            (self.scale or "exact", SCALES),
        ):
            if value not in valid:
                raise ValueError(f"case of {self.op}: {value!r} is not one of {', '.join(valid)}")
        if not isinstance(self.args, list | tuple):
            raise TypeError(f"case of {self.op}: args must be a list of the op's arguments")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.id})"

    def __getstate__(self) -> dict[str, Any]:
        """Without the declaration that it has looked up, which holds functions."""
        return {name: value for name, value in vars(self).items() if name != "spec"}

    @property
    def id(self) -> str:
        return f"{self.op}/{self.check}/{self.dtype}/{self.name}"

    @cached_property
    def spec(self) -> Op:
        """The declaration that judges it."""
        return self._find_spec()

    def _find_spec(self) -> Op:
        if self.steps:
            return _OF_STEPS
        custom = import_object(self.custom) if self.custom else None
        declarations = custom.by_name if isinstance(custom, Op) else DECLARATIONS
        if self.declared_as is not None:
            known("declaration", [self.declared_as], declarations)
        spec = declarations.get(self.declared_as or self.op)
        if spec is None:
            raise ValueError(f"the suite declares no op {self.op!r}: give the case a reference")
        return replace(spec, scale=self.scale) if self.scale else spec

    @property
    def all_sizes(self) -> Sizes:
        return {**DEFAULT_SIZES, **self.sizes}

    @property
    def arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """`args` and `kwargs`, with every tensor as an `Input`."""
        return map_nest(self._as_input, (tuple(self.args), dict(self.kwargs)))

    @property
    def inputs(self) -> list[Input]:
        return [leaf for leaf in leaves(self.arguments) if isinstance(leaf, Input)]

    @cached_property
    def refs(self) -> list[Ref]:
        """What a step reads."""
        return [leaf for leaf in leaves(self.arguments) if isinstance(leaf, Ref)]

    @cached_property
    def outputs(self) -> list[int]:
        """The indices of a program's results among its tensors."""
        read, first = {ref.index for step in self.steps for ref in step.refs}, len(self.args)
        return [index for index in range(first, first + len(self.steps)) if index not in read]

    def _as_input(self, leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray):
            return leaf
        if leaf.dtype.kind in "biu" and (self.dtype in INEXACT or leaf.dtype.kind == "b"):
            return given(leaf, leaf.dtype.name, auxiliary=True)
        return given(leaf)
