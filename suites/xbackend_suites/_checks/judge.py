"""Judging one backend on one call."""

from functools import lru_cache

import numpy as np

import xbackend as xb

from .._model.call import Call
from .._model.case import Case
from .._model.concrete import ConcreteCall
from .._model.dtypes import INEXACT
from .compare import Outcome
from .correctness import Correctness, PlainValue
from .gradient import Gradient
from .invariance import INVARIANT_MODES, Invariance
from .program_gradient import ProgramGradient
from .refusal import Refusal

__all__ = ["Outcome", "check", "evaluate", "pose"]

Problem = Correctness | PlainValue | Refusal | Gradient | Invariance

_MESSAGE_LIMIT = 240


def pose(concrete: ConcreteCall) -> Problem:
    """Works out what is expected. The result's `judge(backend)` gives an `Outcome`."""
    call = concrete.call
    if call.raises is not None:
        return Refusal(concrete)
    if call.spec.plain:
        return PlainValue(concrete)
    with np.errstate(all="ignore"):
        if call.check == "correctness":
            return Correctness(concrete)
        if call.check == "invariance":
            return Invariance(concrete)
        return ProgramGradient(concrete) if call.steps else Gradient(concrete)


@lru_cache(maxsize=1)
def _last_problem(call: Call, seed: int) -> Problem:
    """Keeps the last one: a run judges the framework and then the adapter on it."""
    return pose(ConcreteCall.draw(call, seed))


def _brief(error: BaseException) -> str:
    text = " ".join(f"{type(error).__name__}: {error}".split())
    return text if len(text) <= _MESSAGE_LIMIT else text[: _MESSAGE_LIMIT - 1] + "…"


def _judge(backend: xb.Backend, problem: Problem) -> Outcome:
    call = problem.concrete.call
    steps = [step.rounded_result.dtype.name for step in problem.concrete.steps]
    for dtype in (call.dtype, *[operand.dtype for operand in problem.concrete.operands], *steps):
        if dtype not in backend.dtypes:
            return Outcome("unsupported", message=f"the device has no {dtype}")
    try:
        with np.errstate(all="ignore"):
            return problem.judge(backend)
    except xb.Unsupported as error:
        return Outcome("unsupported", message=_brief(error).removeprefix("Unsupported: "))
    except ValueError as error:
        # How the modes decline a matrix product of integers.
        if (
            backend.mode in INVARIANT_MODES
            and call.dtype not in INEXACT
            and "Unsupported dtype" in str(error)
        ):
            return Outcome("unsupported", message=str(error))
        raise


def _allowing_convention(outcome: Outcome, backend: xb.Backend, call: Call) -> Outcome:
    if call.convention and backend.mode == "raw" and outcome.status in ("fail", "error"):
        return outcome._replace(status="differs", message=f"{call.convention}: {outcome.message}")
    return outcome


def evaluate(backend: xb.Backend, call: Call, seed: int = 0, posed: Problem | None = None) -> Outcome:
    """Never raises: an exception is the status `error`. `posed` is the call's problem, if it is at hand."""
    try:
        outcome = _judge(backend, posed or _last_problem(call, seed))
    except Exception as error:
        outcome = Outcome("error", message=_brief(error))
    return _allowing_convention(outcome, backend, call)


def check(backend: xb.Backend, case: Case, *, seed: int = 0, skip: bool = False) -> None:
    """Raises AssertionError where `backend` gets `case` wrong; its own exceptions pass through.

    As for `xbackend run`, the statuses `differs` and `unsupported` are no failure. With `skip=True`,
    an unsupported case has pytest skip the test.
    """
    __tracebackhide__ = True
    if not isinstance(case, Case):
        raise TypeError(f"check(backend, case) takes a Case, not {type(case).__name__}")
    if case.convention and backend.mode == "raw":
        outcome = evaluate(backend, case, seed)
    else:
        outcome = _judge(backend, _last_problem(case, seed))
    if skip and outcome.status == "unsupported":
        import pytest  # only its users ask for this

        pytest.skip(f"{case.id} on {backend.name}: {outcome.message}")
    if outcome.status == "fail":
        size = f" (error {outcome.error:g}, bound {outcome.bound:g})" if outcome.error is not None else ""
        raise AssertionError(f"{case.id} on {backend.name}: {outcome.message}{size}")
