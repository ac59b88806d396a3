"""A script's last lines: the suite's verdict on this one input, in NumPy."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._checks.compare import Comparison, Expected, compare
from .._checks.correctness import Correctness, in_precision_of, may_promote_otherwise
from .._checks.gradient import Gradient
from .._checks.subgradients import nearest_subgradient
from .._model.dtypes import Array, widen
from .._search import literals
from .formula import formula_for
from .recorder import NoScript, Recorder, Traced, unwrap


class Result(NamedTuple):
    """A result, with the script's names for it as a tensor and as a NumPy array."""

    array: Array
    tensor: str
    name: str


def assert_right(recorder: Recorder, problem: Correctness | Gradient, results: Sequence[Result]) -> None:
    """Asserts the first of these that is wrong: count, shapes, values, dtypes. If none is, the values."""
    expected, got = problem.expected, [result.array for result in results]
    if len(got) != len(expected):
        raise NoScript(f"the call gives {len(got)} results, not {len(expected)}")
    for want, result in zip(expected, results, strict=True):
        if result.array.shape != want.value.shape:
            recorder.write(
                f"assert tuple({result.tensor}.shape) == {want.value.shape}, {result.tensor}.shape"
            )
            return
    mistyped = [(e, r) for e, r in zip(expected, results, strict=True) if r.array.dtype.name != e.dtype]
    if mistyped and may_promote_otherwise(problem.concrete, expected):
        expected = list(map(in_precision_of, expected, got))

    candidates = _candidates(recorder, problem, expected, results)
    code, comparison = max(candidates, key=lambda pair: _worst(pair[1]), default=(None, None))
    if comparison is not None and (_worst(comparison) > problem.bound or not mistyped):
        slot = next((at for at, want in enumerate(expected) if want is comparison.expected), None)
        _assert_close(recorder, problem, str(code), comparison, slot)
    elif mistyped:
        want, result = mistyped[0]
        recorder.write(f'assert str({result.tensor}.dtype).endswith(".{want.dtype}"), {result.tensor}.dtype')


def _worst(comparison: Comparison) -> float:
    return float(abs(comparison.distance).max(initial=0))


def _candidates(
    recorder: Recorder, problem: Correctness | Gradient, expected: list[Expected], results: Sequence[Result]
) -> list[tuple[str, Comparison]]:
    """Each thing that the suite compares, with the source that computes it."""
    if isinstance(problem, Correctness) and problem.concrete.call.spec.properties:
        return _properties(recorder, problem, results)
    if isinstance(problem, Gradient) and problem.corners is not None:
        return [_subgradient(recorder, problem, results)]
    found = [(r.name, compare(want, r.array)) for want, r in zip(expected, results, strict=True)]
    if isinstance(problem, Gradient) and all(_worst(comparison) <= problem.bound for _, comparison in found):
        for slot, (direction, want) in problem.projections.items():
            along = compare(want, np.asarray(np.vdot(direction, widen(results[slot].array)).real))
            if _worst(along) > problem.bound:
                found.append((f"np.vdot({recorder.source(direction)}, {results[slot].name}).real", along))
    return found


def _properties(
    recorder: Recorder, problem: Correctness, results: Sequence[Result]
) -> list[tuple[str, Comparison]]:
    """For results that aren't unique. The suite's own NumPy code runs on stand-ins, and so gets recorded."""
    concrete = problem.concrete
    assert concrete.call.spec.properties is not None
    wide = [widen(result.array) for result in results]
    stand_ins = [
        Traced(
            recorder,
            array,
            str(recorder.write(f"{r.name}.astype(np.{array.dtype.type.__name__})", "t", needed=False).target),
        )
        for array, r in zip(wide, results, strict=True)
    ]
    args, kwargs = concrete.arguments(concrete.wide)
    values = [value for value, _, _ in concrete.call.spec.properties(stand_ins, *args, **kwargs).values()]
    pairs = zip(values, problem._properties([result.array for result in results]), strict=True)
    found = [(value, comparison) for value, comparison in pairs if type(value) is Traced]
    if not found:
        raise NoScript("its check can't be written in a few lines of NumPy")
    return [
        (recorder.source(value), comparison._replace(got=np.asarray(unwrap(value))))
        for value, comparison in found
    ]


def _subgradient(recorder: Recorder, problem: Gradient, results: Sequence[Result]) -> tuple[str, Comparison]:
    """At a kink many derivatives are right, so this takes a direction along which the given one is not."""
    assert problem.corners is not None
    got = [widen(result.array) for result in results]
    nearest = nearest_subgradient(problem.corners, got, problem.expected)
    gaps = [np.nan_to_num(x - near, nan=1, posinf=1, neginf=-1) for x, near in zip(got, nearest, strict=True)]
    largest = max(abs(gap).max(initial=0) for gap in gaps) or 1
    directions = [(gap / largest).round(3) for gap in gaps]
    weights = np.concatenate([direction.ravel().view(np.float64) for direction in directions])
    reach = problem.corners @ weights
    slack = max(float(np.max(want.unit)) for want in problem.expected)
    unit = np.ptp(reach) / 2 / problem.bound + slack * min(abs(weights).sum(), weights @ weights)
    want = Expected(
        "any subgradient, along this direction", np.asarray((reach.max() + reach.min()) / 2), unit, "float64"
    )
    terms = [
        f"np.vdot({recorder.source(d)}, {r.name}).real" for d, r in zip(directions, results, strict=True)
    ]
    value = sum(np.vdot(d, x).real for d, x in zip(directions, got, strict=True))
    return f"({' + '.join(terms)})", compare(want, np.asarray(value))


def _assert_close(
    recorder: Recorder, problem: Correctness | Gradient, code: str, comparison: Comparison, slot: int | None
) -> None:
    """`slot` says which result is compared, where it is one of them as it stands."""
    want, got, distance = comparison
    tolerance = np.broadcast_to(want.unit * problem.bound, distance.shape)
    worst = np.unravel_index(np.argmax(abs(distance)), distance.shape) if distance.size else ()
    value, place = want.value, ""
    # One tolerance must serve all that is shown, and still tell the wrong element.
    if distance.size and (
        distance.size > literals.SMALL or not _one_tolerance_serves(comparison, tolerance, problem.bound)
    ):
        place = f"[{', '.join(map(str, worst))}]" if worst else ""
        value, got, tolerance = value[worst], got[worst], tolerance[worst]
    allowed = float(np.max(tolerance, initial=0))
    recorder.write(f"got = {code}{place}  # {want.label}")
    if slot is not None and (formula := formula_for(recorder, problem, slot, want)):
        recorder.write(f"expected = {formula}{place}")
    else:
        recorder.write(literals.wrap_lines(f"expected = {literals.list_source(_rounded(value, allowed))}"))
    recorder.write('print("got", got, "\\nexpected", expected)')
    _assert_equal(recorder, replace(want, value=value), got, allowed)


def _rounded(value: Array, tolerance: float) -> Array:
    """Without the digits that are far below the tolerance. In a derivative they are noise."""
    if not 0 < tolerance < math.inf or value.dtype.kind != "f":
        return value
    digits = 3 - math.floor(math.log10(tolerance))
    return np.reshape([round(number, digits) for number in np.ravel(value).tolist()], np.shape(value))


def _one_tolerance_serves(comparison: Comparison, tolerance: Array, bound: float) -> bool:
    want, got, distance = comparison
    if not np.isfinite(tolerance).all():
        return False
    looser = compare(replace(want, unit=tolerance.max() / bound), got)
    overflows = (np.isinf(got) & np.isfinite(want.value)).any()
    return not overflows and bool(((abs(looser.distance) > bound) == (abs(distance) > bound)).all())


def _assert_equal(recorder: Recorder, want: Expected, got: Any, tolerance: float) -> None:
    if want.signed_zeros and np.any(
        (got == 0) & (want.value == 0) & (np.signbit(got) != np.signbit(want.value))
    ):
        recorder.write("assert np.all((np.signbit(got) == np.signbit(expected)) | np.isnan(got))")
    elif tolerance == 0:
        recorder.write("assert np.array_equal(got, expected, equal_nan=True)")
    else:
        rounded_tolerance = literals.number(float(f"{tolerance:.3g}"))
        recorder.write(f"assert np.allclose(got, expected, rtol=0, atol={rounded_tolerance}, equal_nan=True)")
