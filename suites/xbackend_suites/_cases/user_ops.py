"""The cases of an op that a user declares."""

from dataclasses import replace
from functools import cache

import numpy as np

from .._checks.invariance import are_independent
from .._generators import generate
from .._model.call import Call
from .._model.case import Case, as_case
from .._model.concrete import ConcreteCall
from .._model.errors import UsageError
from .._model.op import Op


@cache
def cases_of(op: Op) -> list[Case]:
    """Every generator's. Those that the reference refuses, as an empty axis for a maximum, are left out."""
    require_working_reference(op)
    cases = [replace(_as_case(op, call), raises=call.raises and "Exception") for call in generate(op)]
    return [case for case in cases if _fits(case)]


def require_working_reference(op: Op) -> None:
    """On each sample as it stands. Else a slip in it would leave no case, and nothing would fail."""
    for name, one in op.samples.items():
        call = Call(op.name, one.args, one.kwargs, dtype=op.dtypes[0], declared_as=op.name_for(name))
        try:
            with np.errstate(all="ignore"):
                concrete = ConcreteCall.draw(_as_case(op, call))
                concrete.result_dtypes(concrete.reference())
        except Exception as error:
            raise UsageError(
                f"the reference of {op.name} fails on its sample {name!r}: {type(error).__name__}: {error}"
            ) from None


def _as_case(op: Op, call: Call) -> Case:
    return replace(as_case(call), declaration=op.by_name[call.declared_as or op.name])


def _fits(case: Case) -> bool:
    try:
        with np.errstate(all="ignore"):
            concrete = ConcreteCall.draw(case)
            results = concrete.reference()
            if case.check == "invariance":
                return are_independent(concrete)
    except Exception:
        return case.raises is not None
    differentiable = any(result.dtype.kind in "fc" for result in results)
    return case.raises is None and (case.check != "gradient" or differentiable)
