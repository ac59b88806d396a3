"""A case: one call of one op, and the check that judges it."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, get_args

import numpy as np

from .dtypes import ALL, INEXACT
from .inputs import DEFAULT_SIZES, Input, Sizes, given
from .nests import leaves, map_nest
from .op import Function, Op, Scale

CHECKS = ("correctness", "gradient", "invariance")
Derivative = Literal["vjp", "jvp", "vjp-of-vjp", "jvp-of-jvp", "backward"]


@dataclass(frozen=True, eq=False, repr=False)
class Case:
    """`backend.<op>(*args, **kwargs)` in `dtype`, judged by `check` against a float64 reference.

        Case("softmax", [Case.input((3, 1000))], {"axis": 0}, name="wide", dtype="bfloat16")

    Tensors among the arguments are NumPy arrays or `Case.input(shape)`, which draws normal values.
    Floating arrays are rounded to `dtype`; integer and boolean ones beside them stay as they are.
    For an op that the suite declares, that is all. Otherwise give `reference(*args, **kwargs)`, in NumPy,
    and `call(backend, *args, **kwargs)` unless the backend has a method named `op`.
    """

    input: ClassVar[type[Input]] = Input

    op: str
    args: Sequence[Any] = ()
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    _: KW_ONLY
    name: str = "own"
    check: str = "correctness"
    dtype: str = "float32"
    reference: Function | None = None
    call: Function | None = None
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
    # How the call is made: "repeated", "other-thread", or on this many threads of the framework's pool.
    state: str | int | None = None

    derivative: Derivative = "vjp"
    # Values and layout of the cotangents; in forward mode, of the tangents. Its shape is not used.
    cotangent: Input = field(default=Input(()))
    # The results that are differentiated, where not all.
    used: tuple[int, ...] | None = None
    # The inputs sit on a tie or a kink, where any subgradient is right.
    at_kink: bool = False
    # How many of each input's elements are differenced singly, where not as many as is cheap.
    coordinates: int | None = None

    # The named axis along which invariance is checked. Default: the first axis of the first input, and of
    # the others where it is as long.
    along: str | None = None
    # Only what comes after a position is taken away, as in decoding.
    prefixes: bool = False

    profile: Literal["quick", "full", "huge"] = "quick"
    declaration: Op | None = None

    def __post_init__(self) -> None:
        for value, valid in (
            (self.check, CHECKS),
            (self.dtype, ALL),
            (self.derivative, get_args(Derivative)),
            (self.scale or "exact", get_args(Scale)),
        ):
            if value not in valid:
                raise ValueError(f"case of {self.op}: {value!r} is not one of {', '.join(valid)}")
        if not isinstance(self.args, list | tuple):
            raise TypeError(f"case of {self.op}: args must be a list of the op's arguments")

    def __repr__(self) -> str:
        return f"Case({self.id})"

    @property
    def id(self) -> str:
        return f"{self.op}/{self.check}/{self.dtype}/{self.name}"

    @property
    def __name__(self) -> str:
        """pytest names a parameter by this."""
        return self.id

    @cached_property
    def spec(self) -> Op:
        """The op's declaration, with this case's own reference, call and scale."""
        from .._ops import declarations

        spec = self.declaration
        if spec is None and self.reference is not None:
            spec = Op(self.op, self.reference)
        spec = spec or declarations().get(self.op)
        if spec is None:
            raise ValueError(f"the suite declares no op {self.op!r}: give the case a reference")
        overrides: dict[str, Any] = {"reference": self.reference, "call": self.call, "scale": self.scale}
        overrides = {key: value for key, value in overrides.items() if value is not None}
        return replace(spec, **overrides) if overrides else spec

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

    def _as_input(self, leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray):
            return leaf
        if leaf.dtype.kind in "biu" and (self.dtype in INEXACT or leaf.dtype.kind == "b"):
            return given(leaf, leaf.dtype.name, auxiliary=True)
        return given(leaf)
