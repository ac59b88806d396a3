"""The expected value as NumPy code, where that is short: the reference itself, run on stand-ins."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._checks.compare import Expected, compare
from .._checks.correctness import Correctness
from .._checks.gradient import Gradient
from .._model.dtypes import Array, widen
from .._model.nests import leaves
from .._search import literals
from .recorder import NoScript, Recorder, Traced

_MOST_STEPS = 10


def formula_for(recorder: Recorder, problem: Correctness | Gradient, slot: int, want: Expected) -> str | None:
    """Source for the whole of result `slot`. What is recorded for it stays only if that source is used."""
    try:
        stand_ins = [_stand_in(recorder, operand.array) for operand in problem.concrete.operands]
        seeds = [_stand_in(recorder, x.array) for x in getattr(problem, "cotangents", ())]
        with recorder.following_numpy(_MOST_STEPS):
            result = _compute(problem, stand_ins, seeds, slot)
    except Exception:  # most references do something that a stand-in can't
        return None
    if type(result) is not Traced or np.shape(result._value) != want.value.shape:
        return None
    # The script's NumPy arrays may have more digits than its bfloat16 tensors.
    distance = compare(replace(want, signed_zeros=False), np.asarray(result._value)).distance
    return result._code if (abs(distance) <= 1).all() else None


def _compute(problem: Correctness | Gradient, arguments: list[Any], cotangents: list[Any], slot: int) -> Any:
    concrete, spec = problem.concrete, problem.concrete.call.spec
    if isinstance(problem, Correctness):
        return leaves(concrete.apply(spec.reference, arguments))[slot]
    if spec.slopes is None or concrete.call.derivative != "vjp":
        raise NoScript("this derivative has no closed form")
    slope = leaves(concrete.apply(spec.slopes, arguments))[problem.active[slot]]
    return cotangents[0] * (np.conj(slope) if slope.dtype.kind == "c" else slope)


def _stand_in(recorder: Recorder, array: Array) -> Traced:
    name, value = recorder.name_of(array), widen(literals.as_written(array))
    if value.dtype != array.dtype:
        name = str(recorder.write(f"{name}.astype(np.{value.dtype.name})", "t", needed=False).target)
    return Traced(recorder, value, name)
