"""Telling a wrong answer from a draw that has no sharp right one. Only a call that failed is asked.

The judge's bounds are of first order, which serves the catalog's chosen inputs. A random draw may sit on a
tie, beside a pole, or where a derivative's terms cancel to nothing.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..._checks import bounds
from ..._checks.compare import Expected, Outcome
from ..._checks.correctness import Correctness
from ..._checks.differences import NESTED_STEP, STEP, flat, norm, spread
from ..._checks.gradient import Gradient
from ..._checks.judge import Problem, pose
from ..._checks.program_values import gap
from ..._checks.scales import finite, terms
from ..._model.call import Call
from ..._model.concrete import ConcreteCall, seeded_rng
from ..._model.dtypes import HALVES, INEXACT, Array, accumulator_eps, eps, limits
from ..._model.inputs import Operand
from ..._model.nests import leaves

_TRIES = 6
# The inputs move by up to this many roundings.
_ROUNDINGS = 2
# A derivative that such a move changes by this share of its largest element says nothing.
_UNSETTLED = 0.25
# A derivative vanishes where it is below this share of the size of its terms.
_VANISHING = 2.0**-10
# A function may turn within a step of the nested differences, as a norm does within √eps of 0.
_SHORTER_STEP = 2.0**-3


def is_ill_conditioned(problem: Problem, judge: Callable[[Correctness | Gradient], Outcome]) -> bool:
    """Whether the answer that failed is as near to the reference as that of inputs a rounding away is.

    `judge` holds that answer to a problem.
    """
    concrete, spec = problem.concrete, problem.concrete.call.spec
    if concrete.call.steps or not isinstance(problem, Correctness | Gradient):
        return False
    if isinstance(problem, Correctness) and (
        spec.properties or spec.scale not in ("conditioned", "normwise")
    ):
        return False
    if isinstance(problem, Gradient) and spec.slopes and not problem.nested:  # closed forms are sharp
        return False
    rng = seeded_rng(concrete.call, concrete.seed, "conditioning")
    with np.errstate(all="ignore"):
        try:
            nearby = [_posed(_nearby(concrete, rng)) for _ in range(_TRIES)]
            if isinstance(problem, Gradient) and problem.nested:
                nearby.append(Gradient(concrete, _SHORTER_STEP))
        except np.linalg.LinAlgError:
            return True
        widened = _posed(concrete)
        for slot, want in enumerate(widened.expected):
            moved = np.max([gap(want.value, other.expected[slot].value) for other in nearby], 0)
            if isinstance(widened, Gradient):
                unit = _unit_of_derivative(widened, want, moved, rng)
            else:
                unit = _unit_of_value(concrete, want, moved)
            unit = unit + _magnified_underflow(concrete, want)
            widened.expected[slot] = replace(want, unit=np.maximum(want.unit, unit))
        if isinstance(widened, Gradient):
            _widen_projections(widened, nearby)
    return judge(widened).status == "pass"


def _magnified_underflow(concrete: ConcreteCall, want: Expected) -> float:
    """A user's op may multiply a factor that has underflowed by each of its inputs. Ours say if they do."""
    if not concrete.call.custom or concrete.call.spec.underflow_gain or want.dtype not in INEXACT:
        return 0
    sizes = [float(finite(abs(x * 1.0)).max(initial=1)) for x in concrete.wide]
    return bounds.underflow(want.dtype) * math.prod(sizes)


def _unit_of_value(concrete: ConcreteCall, want: Expected, moved: Array) -> Array:
    # Where the first order vanishes, as for the variance of equal numbers, a sum's error comes in squared.
    count = max(terms(concrete, [want.value]), 1)
    second_order = moved > 16 * bounds.VALUE * want.unit / math.sqrt(count)
    return moved * np.where(second_order, count, 2 / bounds.VALUE)


def _unit_of_derivative(problem: Gradient, want: Expected, moved: Array, rng: np.random.Generator) -> Any:
    size = _terms_size(problem, rng)
    largest = max(finite(abs(want.value)).max(initial=0), _VANISHING * size)
    jumps = _is_kinked(problem.concrete.call) and (moved > 4 * problem.bound * want.unit).any()
    # Elements that weren't differenced singly show their size in the sum along a direction.
    sums = [float(finite(abs(along.value))) for _, along in problem.projections.values()]
    overflows = max([finite(abs(want.value)).max(initial=0), *sums]) > float(limits(want.dtype).max) / 8
    if jumps or overflows or moved.max(initial=0) > _UNSETTLED * largest:
        return np.inf
    # In 16 bits, a rounding of the terms would hide a real error in all but the smallest elements.
    cancels = (abs(want.value) < _VANISHING * size) | (problem.coarsest not in HALVES)
    precision = max(eps(problem.coarsest), (NESTED_STEP if problem.nested else STEP) ** 2)
    absorbed = _absorbed(problem.concrete) * largest
    return absorbed + np.maximum(2 * moved / problem.bound, np.where(cancels, size * precision, 0))


def _is_kinked(call: Call) -> bool:
    return call.spec.kinked or call.kwargs.get("ord") in (1, math.inf, -math.inf)


def _posed(concrete: ConcreteCall) -> Correctness | Gradient:
    problem = pose(concrete)
    assert isinstance(problem, Correctness | Gradient)
    return problem


def _widen_projections(problem: Gradient, nearby: Sequence[Any]) -> None:
    """The elements that weren't differenced singly show only in the sum along a direction."""
    if any(np.isinf(want.unit).all() for want in problem.expected):
        problem.projections.clear()
    for slot, (direction, want) in problem.projections.items():
        moved = max(float(gap(want.value, other.projections[slot][1].value)) for other in nearby)
        jumps = _is_kinked(problem.concrete.call) and moved > 4 * problem.bound * want.unit
        absorbed = _absorbed(problem.concrete) * float(finite(abs(want.value)) + norm(direction))
        unit = absorbed + max(float(want.unit), 2 * moved / problem.bound)
        problem.projections[slot] = direction, replace(want, unit=np.inf if jumps else unit)


def _absorbed(concrete: ConcreteCall) -> float:
    """By how much attention's scores are rounded, where a float mask moves a whole row far from 0."""
    masks = concrete.wide[3:] if concrete.call.op == "attention" else ()
    if not masks or masks[0].dtype.kind != "f":
        return 0
    queries, keys = (x.shape[-2] for x in concrete.wide[:2])
    seen = np.tri(queries, keys, keys - queries if concrete.call.kwargs.get("causal") else keys, bool)
    peaks = np.where(seen, masks[0], -np.inf).max(-1, initial=-np.inf)
    return accumulator_eps(concrete.promoted_dtype) * float(finite(abs(peaks)).max(initial=0))


def _nearby(concrete: ConcreteCall, rng: np.random.Generator) -> ConcreteCall:
    """The same call, whose reference sees moved inputs. They aren't rounded again."""
    moved = replace(concrete)
    pairs = zip(concrete.operands, concrete.wide, strict=True)
    vars(moved)["wide"] = [_moved(concrete, operand, x, rng) for operand, x in pairs]
    return moved


def _moved(concrete: ConcreteCall, operand: Operand, x: Array, rng: np.random.Generator) -> Array:
    call = concrete.call
    if operand.dtype not in INEXACT or operand.source.auxiliary:
        return x
    size = finite(abs(x))
    if call.spec.scale == "normwise" and x.ndim > 1:
        size = size.max((-2, -1), keepdims=True, initial=0)
        size = np.where(size > 0, size, 1)
    # A fast transform mixes every element into every result, even with a weight of 0.
    if "fft" in call.op or call.op == "stft":
        axes = call.kwargs.get("axes") if call.op.endswith("n") else call.kwargs.get("axis", -1)
        size = size.max(tuple(axes) if isinstance(axes, list) else axes, keepdims=True, initial=0)
    reach = _ROUNDINGS * eps(operand.dtype) * size
    if call.check == "gradient" and (_is_kinked(call) or call.spec.scale == "normwise"):
        # Differences that straddle a tie give the mean of its sides, so the move must outreach their step.
        reach = reach + 8 * (NESTED_STEP if "-of-" in call.derivative else STEP) * spread(x)
    return np.asarray(x + operand.source.project(reach * rng.uniform(-1, 1, x.shape)))


def _terms_size(problem: Gradient, rng: np.random.Generator) -> float:
    """The result over the length in which it changes, or that length squared for a second derivative."""
    results = list(problem.results)
    for _ in range(_TRIES):
        with contextlib.suppress(np.linalg.LinAlgError):
            results += problem.function([x + spread(x) * rng.uniform(-1, 1, x.shape) for x in problem.point])
    size = float(finite(abs(flat(results))).max(initial=0))
    if not problem.concrete.call.spec.elementwise:  # a mean that is taken out was rounded at its own size
        size *= 1 + max(abs(finite(x).sum()) / max(x.size, 1) / spread(x) for x in problem.point)
    length = _shortest_length(problem.point)
    length = min(length, 1) if problem.concrete.call.spec.elementwise else length
    rule = problem.concrete.call.spec.slope_cancellation
    declared = (
        [finite(np.asarray(one)).max(initial=0) for one in leaves(problem.concrete.apply(rule))]
        if rule
        else []
    )
    return float(max([size / length ** (1 + problem.nested), *declared]))


def _shortest_length(point: Sequence[Array]) -> float:
    """The smallest spread of any line of any input."""
    lengths = [spread(x) for x in point]
    for x in point:
        for axis in range(x.ndim if x.size else 0):
            lines = finite(x).std(axis)
            lengths.append(float(lines[lines > 0].min(initial=math.inf)))
    return min(lengths)
