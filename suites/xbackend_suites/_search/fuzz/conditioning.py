"""Telling a wrong answer from a draw that has no sharp right one. Only a call that failed is asked.

The judge's bounds are of first order, which serves the catalog's chosen inputs. A random draw may sit on a
tie, beside a pole, or on a matrix whose rank its rounding decides.
"""

from dataclasses import replace

import numpy as np

import xbackend as xb

from ..._checks.correctness import Correctness
from ..._checks.differences import NESTED_STEP, STEP, spread
from ..._checks.gradient import Gradient
from ..._checks.judge import Problem, evaluate, pose
from ..._checks.program_values import gap
from ..._model.concrete import ConcreteCall, seeded_rng
from ..._model.dtypes import INEXACT, Array, eps

_TRIES = 6
# The inputs move by up to this many roundings.
_ROUNDINGS = 2


def is_ill_conditioned(backend: xb.Backend, problem: Problem) -> bool:
    """Whether the answer that failed is as near to the reference as that of inputs a rounding away is."""
    concrete, spec = problem.concrete, problem.concrete.call.spec
    if concrete.call.steps or not isinstance(problem, Correctness | Gradient):
        return False
    if isinstance(problem, Correctness) and (
        spec.scale not in ("conditioned", "normwise") or spec.properties
    ):
        return False
    rng = seeded_rng(concrete.call, concrete.seed, "conditioning")
    with np.errstate(all="ignore"):
        try:
            others = [pose(_nearby(concrete, rng)) for _ in range(_TRIES)]
        except np.linalg.LinAlgError:
            return True
        widened = pose(concrete)
        assert isinstance(widened, Correctness | Gradient)
        for other in others:
            _allow(widened, other)
    return evaluate(backend, concrete.call, posed=widened).status == "pass"


def _nearby(concrete: ConcreteCall, rng: np.random.Generator) -> ConcreteCall:
    """The same call, whose reference sees moved inputs."""
    moved, call = replace(concrete), concrete.call
    # Differences that straddle a tie give the mean of its sides, so the move must be longer than their step.
    past_ties = 8 * (NESTED_STEP if "-of-" in call.derivative else STEP) * (call.check == "gradient")
    past_ties *= call.spec.kinked and not call.spec.slopes
    vars(moved)["wide"] = [
        _moved(x, operand.dtype, past_ties, rng)
        if operand.dtype in INEXACT and not operand.source.auxiliary
        else x
        for x, operand in zip(concrete.wide, concrete.operands, strict=True)
    ]
    return moved


def _moved(x: Array, dtype: str, absolute: float, rng: np.random.Generator) -> Array:
    moved = x * (1 + _ROUNDINGS * eps(dtype) * rng.uniform(-1, 1, x.shape))
    return np.asarray(moved + absolute * spread(x) * rng.uniform(-1, 1, x.shape) if absolute else moved)


def _allow(problem: Correctness | Gradient, other: Problem) -> None:
    assert isinstance(other, Correctness | Gradient)
    problem.expected = [
        replace(want, unit=np.maximum(want.unit, 2 * gap(want.value, near.value) / problem.bound))
        for want, near in zip(problem.expected, other.expected, strict=True)
    ]
