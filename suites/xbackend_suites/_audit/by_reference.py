"""Judging a recorded call as the suite judges a case: by the op's reference, and to its bound."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._checks import scales
from .._checks.compare import Outcome
from .._checks.correctness import Correctness
from .._checks.gradient import Gradient
from .._model.dtypes import INEXACT, Array, round_to, widen
from .._search.fuzz.conditioning import is_ill_conditioned
from .recorded import Recorded, tensors_of
from .sampling import Sample
from .verdict import RIGHT, Unjudged, Verdict, in_the_whole, with_product_dtype

# In elements of operands and results together. Up to SCREENED, the reference sees the whole call once, and
# the bound, which costs ten times that, is worked out around the worst element.
SCREENED = 2**22
_AROUND_THE_WORST = 2**14
SAMPLED = 2**19
_DIFFERENCED = 2**16
LARGEST = 2**24
TOO_LARGE = "it is too large, and can't be sampled"
NOT_FINITE = "its inputs hold NaN or inf"


def require_finite(arrays: Sequence[Array]) -> None:
    """−inf may be a mask."""
    if any(x.dtype.name in INEXACT and not (np.isfinite(x) | (x == -np.inf)).all() for x in arrays):
        raise Unjudged(NOT_FINITE)


def _worst(got: Array, reference: Array) -> tuple[int, ...]:
    """The element that is furthest off, for its own size and its row's."""
    gap = abs(widen(got) * 1.0 - reference)
    sizes = scales.finite(abs(reference * 1.0))
    typical = sizes.mean(-1, keepdims=True) if sizes.ndim else 0
    relative = np.where(got == reference, 0, gap / (sizes + typical + 1e-300))
    return tuple(map(int, np.unravel_index(np.argmax(relative), relative.shape)))  # a NaN counts as largest


def _conclude(
    recorded: Recorded, problem: Correctness | Gradient, got: list[Array], sample: Sample
) -> Outcome:
    def judge(posed: Correctness | Gradient) -> Outcome:
        # The frameworks give other dtypes than the contract in places, and no program is wrong for that.
        pairs = zip(got, posed.expected, strict=True)
        alike = [round_to(x, want.dtype) if x.dtype.name in INEXACT else x for x, want in pairs]
        return posed.judge_arrays(alike, raw=True)

    outcome = judge(problem)
    if outcome.status != "fail" or is_ill_conditioned(problem, judge):
        return RIGHT
    terms = scales.terms(problem.concrete, problem.concrete.reference())
    outcome = with_product_dtype(outcome, recorded.observed, terms)
    return in_the_whole(outcome, sample, [*recorded.shapes, recorded.result_shape])


def _sample(recorded: Recorded, budget: int, including: Sequence[int] = ()) -> Sample:
    sample = recorded.sample(budget, including)
    if sample.size > LARGEST:
        raise Unjudged(TOO_LARGE)
    return sample


def judge_values(recorded: Recorded) -> Verdict:
    is_screened = len(recorded.got) == 1 and recorded.sample(SCREENED).is_whole and recorded.size <= SCREENED
    if is_screened:
        (got,), (reference,) = recorded.got, recorded.to_be_judged().reference()
        if got.shape == reference.shape and np.array_equal(got, round_to(reference, got.dtype.name)):
            return Verdict(RIGHT, True)
        sample = _sample(recorded, _AROUND_THE_WORST, _worst(got, reference))
    else:
        sample = _sample(recorded, SAMPLED)
    concrete = recorded.to_be_judged(sample)
    require_finite(concrete.wide)
    outcome = _conclude(recorded, Correctness(concrete), list(map(sample.of, recorded.got)), sample)
    return Verdict(outcome, is_screened or sample.is_whole)


def _operands_from(recorded: Recorded, replaced: dict[int, Any]) -> list[Array]:
    """A translation only moves elements about, so it takes the inputs' gradients to the operands' too."""
    observed = recorded.observed
    op = observed.with_inputs([replaced.get(*each) for each in enumerate(observed.inputs)]).as_op()
    return list(map(observed.backend.to_numpy, tensors_of(observed.backend, op)))


def frozen_operands(recorded: Recorded, places: Sequence[int]) -> list[bool] | None:
    """Which operands come from no input at `places`. None unless the rest are those, rearranged."""
    b, inputs = recorded.observed.backend, recorded.observed.inputs
    marked = _operands_from(recorded, {at: b.full_like(inputs[at], np.nan) for at in places})
    frozen = [not (x != x).any() for x in marked]
    sizes = sorted(np.count_nonzero(x != x) for x in marked if (x != x).all() and x.size)
    is_rearranged = sizes == sorted(int(np.prod(inputs[at].shape)) for at in places)
    return frozen if is_rearranged and len(sizes) == frozen.count(False) else None


def judge_gradient(recorded: Recorded, places: Sequence[int], frozen: Sequence[bool]) -> Verdict:
    """The framework differentiates the whole call. With cotangents of 0 elsewhere, a sample stands apart."""
    observed, b, sample = recorded.observed, recorded.observed.backend, _sample(recorded, _DIFFERENCED)
    concrete = recorded.to_be_judged(sample, frozen)
    require_finite(concrete.wide)
    problem = Gradient(concrete)
    choose = partial(problem.differentiated, b)
    pairs = zip(problem.cotangents, choose(recorded.results), strict=True)
    cotangents = [
        b.asarray(recorded.without_open_rows(sample.among_zeros(seed.array)), b.dtype(result))
        for seed, result in pairs
    ]
    gradients = observed.gradients(places, cotangents, lambda results: choose(recorded.op.results(results)))
    arrays = _operands_from(recorded, dict(zip(places, gradients, strict=True)))
    outcome = _conclude(recorded, problem, [sample.of(arrays[slot], slot) for slot in problem.active], sample)
    not_finite = next((arrays[slot] for slot in problem.active if not np.isfinite(arrays[slot]).all()), None)
    return Verdict(outcome, sample.is_whole, not_finite)
