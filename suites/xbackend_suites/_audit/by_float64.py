"""Judging a call that the suite doesn't declare, against the same function on the CPU in float64.

Nothing is known of its formula, so it is allowed more than a declared op: a rounding of the result's typical
element beside each one's own, and whatever a rounding of the inputs changes.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

import xbackend as xb

from .._checks import bounds
from .._checks.compare import Expected, Outcome, compare, shape_failure, verdict
from .._checks.differences import rms
from .._checks.scales import finite, nudge
from .._model.dtypes import INEXACT, Array, eps, real_dtype, round_to, widen
from . import sampling
from .by_reference import LARGEST, SAMPLED, SCREENED, TOO_LARGE, require_finite
from .sampling import Sample
from .verdict import RIGHT, Unjudged, Verdict, in_the_whole, with_product_dtype

_NUDGES = 3

# The float64 results for some inputs, with Python floats rounded by the second argument.
Repeat = Callable[[Sequence[Array], Callable[[float], float]], list[Array]]


def _sample(call: xb.ObservedCall) -> Sample:
    shapes, results = [tuple(x.shape) for x in call.inputs], [tuple(x.shape) for x in call.run()]
    size = sum(map(math.prod, shapes + results))
    if call.is_elementwise and len(results) == 1 and size > SCREENED:
        return Sample(shapes, sampling.broadcasting(shapes, len(results[0])), results[0], SAMPLED)
    if size > LARGEST:
        raise Unjudged(TOO_LARGE)
    return Sample([], [], results[0], LARGEST)


def _read(call: xb.ObservedCall, sample: Sample) -> list[Array]:
    if call.obstacle:
        raise Unjudged(call.obstacle)
    if not call.inputs:
        raise Unjudged("it reads no tensor")
    arrays = [sample.of(call.backend.to_numpy(x), slot) for slot, x in enumerate(call.inputs)]
    can_widen = any(x.dtype.name in INEXACT and eps(x.dtype.name) > eps("float64") for x in arrays)
    # MLX has no complex128.
    can_widen &= "complex128" in call.backend.dtypes or all(x.dtype.kind != "c" for x in arrays)
    if call.backend.device == "cpu" and not can_widen:
        raise Unjudged("the CPU has no wider dtype to compare it with")
    require_finite(arrays)
    return arrays


def _widen(array: Array) -> Array:
    return widen(array) if array.dtype.name in INEXACT else array


def _expected(label: str, value: Array, own: str, moved: Array, dtype: str, terms: float) -> Expected:
    if own not in INEXACT:
        return Expected(label, widen(value), 0.0, own)
    scale = finite(abs(value)) + rms(value) + moved / eps(dtype)
    return Expected(
        label, widen(value), bounds.precision(dtype, terms) * scale + bounds.underflow(dtype), own
    )


def _precision(got: Iterable[Array], arrays: Iterable[Array]) -> str:
    """The coarsest dtype. A 0-d input counts as a number."""
    names = [x.dtype.name for x in (*got, *[x for x in arrays if x.ndim])]
    return max((name for name in names if name in INEXACT), key=eps, default="float64")


def _nearby(repeat: Repeat, wide: Sequence[Array], dtype: str) -> Iterator[list[Array]]:
    """The results for inputs a rounding away. A kernel may hold Python numbers in either of two dtypes."""
    rng = np.random.default_rng(0)
    for numbers in ("float32", real_dtype(dtype)) * _NUDGES:
        yield repeat([nudge(x, eps(dtype), rng) for x in wide], lambda x, to=numbers: float(round_to(x, to)))  # type: ignore[misc]


def _judge(
    call: xb.ObservedCall,
    repeat: Repeat,
    arrays: Sequence[Array],
    got: dict[str, Array],
    cotangent: Array | None,
) -> Outcome:
    bound = bounds.VALUE if cotangent is None else bounds.GRADIENT
    wide, dtype = list(map(_widen, arrays)), _precision(got.values(), arrays)
    try:
        references = dict(zip(got, repeat(wide, float), strict=True))
    except Exception as error:
        raise Unjudged("the CPU can't run it in float64") from error
    if any(x.dtype.name in INEXACT for x in arrays):
        judged = {label: x for label, x in got.items() if x.dtype.name in INEXACT}
    else:
        judged = got
    if not judged:
        raise Unjudged("it gives only positions or truths, which a rounding may change")
    judged = {
        at: x for at, x in judged.items() if not np.array_equal(x, round_to(references[at], x.dtype.name))
    }
    if not judged:
        return RIGHT
    # At a guess, how many terms are summed for one element.
    largest, smallest = max(x.size for x in arrays), min(x.size for x in judged.values())
    terms = 1 if call.is_elementwise else max(largest / max(smallest, 1), math.sqrt(largest))
    # A slope's formula may cancel, as gelu's does in its tail, and the cotangent multiplies what that loses.
    lost = (
        eps(dtype) * abs(widen(cotangent)) if cotangent is not None and call.is_elementwise else np.zeros(())
    )
    moved = {at: lost if lost.shape == x.shape else np.zeros(()) for at, x in judged.items()}
    nearby = _nearby(repeat, wide, dtype)
    while True:
        expected = [
            _expected(at, references[at], x.dtype.name, moved[at], dtype, terms) for at, x in judged.items()
        ]
        outputs = list(judged.values())
        outcome = shape_failure(expected, outputs) or verdict(
            list(map(compare, expected, outputs)), bound, ()
        )
        outcome = with_product_dtype(outcome, call, terms)
        if outcome.status == "pass" or not outcome.error or (results := next(nearby, None)) is None:
            return outcome
        others = dict(zip(got, results, strict=True))
        moved = {at: np.maximum(moved[at], finite(abs(others[at] * 1.0 - references[at]))) for at in judged}


def judge_values(call: xb.ObservedCall) -> Verdict:
    def repeat(arrays: Sequence[Array], rounding: Callable[[float], float]) -> list[Array]:
        other = call.in_float64(arrays, rounding)
        return list(map(other.backend.to_numpy, other.run()))

    sample, results = _sample(call), call.run()
    arrays = _read(call, sample)
    labels = [f"result {at}" for at in range(len(results))] if len(results) > 1 else ["result"]
    got = {label: sample.of(call.backend.to_numpy(x)) for label, x in zip(labels, results, strict=True)}
    outcome = _judge(call, repeat, arrays, got, arrays[0] if call.name.endswith("_backward") else None)
    return Verdict(in_the_whole(outcome, sample, [tuple(results[0].shape)]), sample.is_whole)


def judge_gradient(call: xb.ObservedCall, places: Sequence[int]) -> Verdict:
    """Of the first floating result. The others, often statistics, get zeros: Paddle may crash on less."""
    b, sample = call.backend, _sample(call)
    arrays = _read(call, sample)
    slots = [at for at, x in enumerate(call.run()) if b.dtype(x) in INEXACT]
    result = call.run()[slots[0]]
    seed = round_to(np.random.default_rng(0).standard_normal(result.shape, np.float32), b.dtype(result))

    def gradients(of: xb.ObservedCall, cotangent: Array) -> list[Array]:
        cotangents = [
            of.backend.asarray(cotangent),
            *[of.backend.zeros_like(of.run()[at]) for at in slots[1:]],
        ]
        found = of.gradients(places, cotangents, lambda results: [results[at] for at in slots])
        return list(map(of.backend.to_numpy, found))

    whole = gradients(call, sample.among_zeros(sample.of(seed)))
    got = {f"gradient {at}": sample.of(x, at) for at, x in zip(places, whole, strict=True)}
    outcome = _judge(
        call,
        lambda given, rounding: gradients(call.in_float64(given[:-1], rounding), given[-1]),
        [*arrays, sample.of(seed)],
        got,
        sample.of(seed),
    )
    not_finite = next((x for x in whole if not np.isfinite(x).all()), None)
    return Verdict(
        in_the_whole(outcome, sample, [tuple(x.shape) for x in call.inputs]), sample.is_whole, not_finite
    )
