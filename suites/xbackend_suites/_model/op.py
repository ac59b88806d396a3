"""How an op is declared: its reference, its inputs and its error scale. Every case derives from these."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, get_args

import xbackend as xb

from .dtypes import ALL, known_dtypes
from .inputs import DEFAULT_SIZES, Input
from .vocabulary import SCALES, GeneratorName, Scale, known

Function = Callable[..., Any]

# As a sample's `dtype` argument: the dtype of the case.
CASE_DTYPE = "the case's"


class Sample:
    """One call's arguments."""

    overrides: Mapping[str, Any] = {}
    is_crossed = False
    is_alone = False
    is_resizable = True

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args = args
        self.kwargs = kwargs
        self.dtypes: tuple[str, ...] | None = None
        self.differentiable = True
        self.settings: dict[str, Any] = {}

    def only(self, *dtypes: str) -> "Sample":
        self.dtypes = known_dtypes(*dtypes)
        return self

    def value_only(self) -> "Sample":
        self.differentiable = False
        return self

    def having(self, **settings: Any) -> "Sample":
        """Sets fields of the calls made from this sample."""
        self.settings.update(settings)
        return self

    def overriding(self, **fields: Any) -> "Sample":
        """Replaces fields of the op's declaration, such as `call` or `reference`, for this sample alone."""
        self.overrides = fields
        return self

    def crossed(self) -> "Sample":
        """For a sample that sets all the options: it meets every pair of dtype, view and size."""
        self.is_crossed = True
        return self

    def alone(self) -> "Sample":
        """For a sample that has one point to make, where a crossed one has its options meet the rest."""
        self.is_alone, self.is_resizable = True, False
        return self

    def at_this_size(self) -> "Sample":
        """For a sample whose other arguments, or values, fit only the default lengths of its axes."""
        self.is_resizable = False
        return self

    def at_kink(self) -> "Sample":
        return self.having(at_kink=True).only("float32", "bfloat16", "float64")

    def raising(self, error: str) -> "Sample":
        return self.having(raises=error).value_only()


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    # Takes the op's arguments, with tensors as float64, complex128, int64 or bool arrays.
    reference: Function
    # Generators vary the first sample, and those named in `varied`; the rest run as they stand.
    samples: Mapping[str, Sample] = field(default_factory=dict)
    varied: tuple[str, ...] = ()
    dtypes: tuple[str, ...] = ALL
    # `call(backend, *args, **kwargs)`, where that is more than the method of this name.
    call: Function | None = None
    # The results' dtypes from the promoted one, where the kinds of the reference's results don't tell.
    result: Callable[[str], str | tuple[str, ...]] | None = None

    scale: Scale = "conditioned"
    # From the op's arguments: the size of terms that cancel inside any usual formula for it. A tuple has one
    # for each result.
    cancellation: Function | None = None
    # From the op's arguments: by how much the result magnifies a factor that has underflowed.
    underflow_gain: Function | None = None
    # From the op's arguments: how many terms are summed for one result. Default: inputs per output.
    terms: Function | None = None
    # The contract allows those terms this precision even in a wider dtype.
    terms_dtype: str | None = None
    # From the op's arguments: where the contract leaves the result open.
    unspecified: Function | None = None
    # From the op's arguments: the name of a convention, as a call's, that decides this result; else None.
    convention: Function | None = None
    # `properties(results, *args, **kwargs)` gives {label: (value, target, scale)}, for results that are
    # not unique. The reference then only says what shapes and dtypes to expect.
    properties: Function | None = None
    # The properties are statistics, and their scales standard errors.
    statistical: bool = False
    # The results are Python values.
    plain: bool = False
    # The reference needs the operands in their own dtypes.
    narrow: bool = False

    elementwise: bool = False
    # Its tensor operands may differ in dtype.
    promotes: bool = False
    differentiable: bool = True
    # An elementwise op's partial derivatives, in closed form; NaN where there is none.
    slopes: Function | None = None
    # `pullback(cotangent, *args, **kwargs)`: the gradients in closed form, for large inputs.
    pullback: Function | None = None
    # From the op's arguments: the size of terms that cancel in the usual formula for its derivative, such
    # as the 1 of tanh's 1 − y². A tuple has one for each of the first inputs.
    slope_cancellation: Function | None = None
    # Piecewise: differences need inputs that keep apart.
    kinked: bool = False
    # `observable(xp, results)`: smooth functions of the results that their free signs don't change.
    observable: Function | None = None
    # How many results have a gradient.
    outputs: int = 1

    # For each named axis along which samples are independent, the results' axis.
    independent: Mapping[str, int] = field(default_factory=dict)
    # Named axes that can't be empty.
    nonempty: str = ""
    # The longest that generators may make an axis.
    longest: int = 2**17
    # The batch axis `b` stands for any number of axes.
    any_rank: bool = True
    # Named axes along which an operand of length 1 is broadcast.
    broadcasts: str = ""
    # Generators that don't fit it, each with the reason, which the docs give.
    without: Mapping[GeneratorName, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        try:
            known_dtypes(*self.dtypes, self.terms_dtype or "float32")
            known("scale", [self.scale], SCALES)
            known("sample", self.varied, self.samples)
            known("generator", self.without, get_args(GeneratorName))
            known("axis", [*self.independent, *self.nonempty, *self.broadcasts], DEFAULT_SIZES)
        except ValueError as error:
            raise ValueError(f"declaration of {self.name}: {error}") from None

    def name_for(self, sample_name: str) -> str:
        """The name of the declaration that judges a sample's calls."""
        return f"{self.name}/{sample_name}" if self.samples[sample_name].overrides else self.name

    @cached_property
    def by_name(self) -> dict[str, "Op"]:
        """This declaration, and one for each sample that overrides some of it."""
        overriding = {name: sample.overrides for name, sample in self.samples.items() if sample.overrides}
        return {self.name: self} | {self.name_for(n): replace(self, **f) for n, f in overriding.items()}


# Functions aren't data, so a call only names its declaration. `_ops` and `_cases` fill this on import.
DECLARATIONS: dict[str, Op] = {}


def register(name: str, declaration: Op) -> str:
    """Gives `name` back, for a call's `declared_as`. Saved calls hold it, so it stays as it is."""
    if DECLARATIONS.setdefault(name, declaration) is not declaration:
        raise ValueError(f"{name} is declared twice")
    return name


def fields(op: str, *names: str) -> Function:
    """A `call` that reads a named tuple by its names."""

    def call(backend: xb.Backend, *args: Any, **kwargs: Any) -> tuple[Any, ...]:
        result = getattr(backend, op)(*args, **kwargs)
        return tuple(getattr(result, name) for name in names)

    return call


def sample(*shapes: Any, **kwargs: Any) -> Sample:
    """A sample whose positional strings are the shapes of standard normal tensors."""
    return Sample(*[Input(shape) if isinstance(shape, str) else shape for shape in shapes], **kwargs)
