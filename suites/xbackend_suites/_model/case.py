"""A case: the public form of a call, which may also hold a user's functions."""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any, ClassVar

from .call import Call
from .errors import UsageError
from .inputs import Input
from .names import import_object
from .op import Function, Op

_CALL_FIELDS = tuple(field.name for field in fields(Call))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Case(Call):
    """`backend.<op>(*args, **kwargs)` in `dtype`, judged by `check` against a float64 reference.

        Case("softmax", [Case.input((3, 1000))], {"axis": 0}, name="wide", dtype="bfloat16")

    Tensors among the arguments are NumPy arrays or `Case.input(shape)`, which draws normal values.
    Floating arrays are rounded to `dtype`; integer and boolean ones beside them stay as they are.
    For an op that the suite declares, that is all. Otherwise give `reference(*args, **kwargs)`, in NumPy,
    and `call(backend, *args, **kwargs)` unless the backend has a method named `op`.
    """

    input: ClassVar[type[Input]] = Input

    check: str = "correctness"  # type: ignore[assignment]  # users pass any str, which __post_init__ checks
    reference: Function | None = None
    call: Function | None = None
    declaration: Op | None = None

    @property
    def __name__(self) -> str:
        """pytest names a parameter by this."""
        return self.id

    def _find_spec(self) -> Op:
        spec = self.declaration
        if spec is None and self.reference is not None and self.declared_as is None:
            spec = Op(self.op, self.reference)
        spec = spec or super()._find_spec()
        overrides: dict[str, Any] = {"reference": self.reference, "call": self.call, "scale": self.scale}
        overrides = {key: value for key, value in overrides.items() if value is not None}
        return replace(spec, **overrides) if overrides else spec


def as_case(call: Call) -> Case:
    return Case(**{name: getattr(call, name) for name in _CALL_FIELDS})


@cache
def custom_cases(name: str) -> dict[str, Case]:
    """The user's cases at module:attribute, by id. Each remembers `name`, and so can be sent to a worker."""
    found, cases = import_object(name), {}
    for case in found if isinstance(found, Iterable) else [found]:
        if not isinstance(case, Case):
            raise UsageError(
                f"{name} must be an xbackend_suites.Case or a list of them; found a {type(case).__name__}"
            )
        if case.id in cases:
            raise UsageError(f"{name} has more than one case with the id {case.id!r}")
        cases[case.id] = replace(case, custom=name)
    return cases
