"""The correctness check: shape, dtype and values against the float64 reference of the rounded inputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .._model.concrete import Trial
from .._model.dtypes import COMPLEX, INEXACT, INTEGERS, Array, eps, limits, rounded, widened
from .._model.nests import leaves
from . import bounds, scales, state
from .compare import Comparison, Expected, Outcome, bits, compare, digest, malformed, verdict, wrong_dtype


def expect(trial: Trial) -> list[Expected]:
    spec = trial.case.spec
    results = trial.reference()
    dtypes = trial.result_dtypes(results)
    judged_by_scale = spec.scale != "exact" and spec.properties is None and set(dtypes) & set(INEXACT)
    sizes = scales.scales(trial, results) if judged_by_scale else None
    expected = []
    for index, (result, dtype) in enumerate(zip(results, dtypes, strict=True)):
        unit: Any = 0.0
        if sizes is None or dtype not in INEXACT:
            result = rounded(result, dtype)
        else:
            precision = bounds.precision(dtype, scales.terms(trial, results))
            unit = precision * sizes[index] + scales.underflow_gain(trial) * bounds.underflow(dtype)
            result = result * 1.0 if result.dtype.kind in "biu" else result
            if dtype in COMPLEX:
                # Which part of an overflowed complex number is inf, and which NaN, is left open.
                unit = np.where(abs(result) < float(limits(dtype).max) / 2, unit, np.inf)
        if spec.unspecified is not None:
            unit = np.where(trial.apply(spec.unspecified), np.inf, unit)
        label = f"result {index}" if len(results) > 1 else "result"
        expected.append(Expected(label, widened(result), unit, dtype, trial.case.signed_zeros))
    return expected


def has_own_promotion(trial: Trial, expected: Sequence[Expected]) -> bool:
    """Where frameworks document different dtypes: for mixed, integer or scalar operands; for indices."""
    dtypes = {operand.dtype for operand in trial.operands if not operand.source.auxiliary}
    if trial.case.spec.result is not None and all(want.dtype in INEXACT for want in expected):
        return not dtypes <= set(INEXACT)  # the op itself says what dtype it keeps
    if trial.scalars:
        return True
    return dtypes != {trial.promoted} or not {*dtypes, *[want.dtype for want in expected]} <= set(INEXACT)


def in_precision_of(expected: Expected, got: Array) -> Expected:
    """For a framework that promotes to another dtype than the contract's."""
    dtype = got.dtype.name
    if got.dtype.kind in "iu" and expected.dtype in INTEGERS:
        # Integers wrap, so two dtypes can agree only in the narrower one's bits.
        narrower = min(dtype, expected.dtype, key=lambda name: np.dtype(name).itemsize)
        same = rounded(got, narrower) == rounded(expected.value, narrower)
        return replace(expected, value=np.where(same, widened(got), expected.value), dtype=dtype)
    if expected.dtype not in INEXACT or eps(dtype) <= eps(expected.dtype):
        return expected
    unit = expected.unit * (eps(dtype) / eps(expected.dtype)) + eps(dtype) * scales.finite(
        abs(expected.value)
    )
    return replace(expected, unit=unit + bounds.underflow(dtype), dtype=dtype)


def with_dtype_verdict(outcome: Outcome, complaint: str | None, excused: bool) -> Outcome:
    if complaint is None or outcome.status != "pass":
        return outcome
    return outcome._replace(status="differs" if excused else "fail", message=complaint)


class Correctness:
    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.bound = bounds.STATISTIC if trial.case.spec.statistical else bounds.VALUE
        self.expected = expect(trial)

    def judge(self, backend: Any) -> Outcome:
        trial = self.trial
        got, after = state.run(trial, backend, lambda tensors: leaves(trial.call(backend, tensors)))
        outcome = self.judge_arrays(got, raw=backend.mode == "raw")
        for index, (operand, array) in enumerate(zip(trial.operands, after, strict=True)):
            if outcome.status != "fail" and _changed(operand.array, array):
                return outcome._replace(status="fail", message=f"tensor argument {index} changed in the call")
        return outcome

    def judge_arrays(self, got: Sequence[Array], *, raw: bool) -> Outcome:
        trial, expected = self.trial, self.expected
        if failure := malformed(expected, got):
            return failure
        complaint = wrong_dtype(expected, got)
        excused = raw and complaint is not None and has_own_promotion(trial, expected)
        if excused:
            expected = list(map(in_precision_of, expected, got))
        spec = trial.case.spec
        comparisons = self._properties(got) if spec.properties else list(map(compare, expected, got))
        outcome = verdict(comparisons, self.bound, got, trial.wide if spec.elementwise else ())
        return with_dtype_verdict(outcome, complaint, excused)

    def _properties(self, got: Sequence[Array]) -> list[Comparison]:
        trial, spec, dtype = self.trial, self.trial.case.spec, self.expected[0].dtype
        assert spec.properties is not None
        args, kwargs = trial.arguments(trial.wide)
        precision, floor = 1.0, 0.0
        if not spec.statistical and dtype in INEXACT:
            precision, floor = bounds.precision(dtype, scales.terms(trial, got)), bounds.underflow(dtype)
        comparisons = []
        for label, (value, target, scale) in spec.properties(
            list(map(widened, got)), *args, **kwargs
        ).items():
            value = np.asarray(value)
            target = np.broadcast_to(target, value.shape)
            target = target if value.dtype.kind in "biu" else target * 1.0
            comparisons.append(compare(Expected(label, target, precision * scale + floor, dtype), value))
        return comparisons


def _changed(before: Array, after: Array) -> bool:
    # Values too, since making a conjugated view may flip the sign of a zero.
    return bits(before) != bits(after) and not np.array_equal(widened(before), widened(after), equal_nan=True)


class PlainValue:
    """For ops that answer with Python values, such as `finfo` and `result_type`."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.expected = trial.apply(trial.case.spec.reference)

    def judge(self, backend: Any) -> Outcome:
        got = self.trial.call(backend, self.trial.tensors(backend))
        right = got == self.expected
        output = digest([np.frombuffer(repr(got).encode(), np.uint8)], [0 if right else "other"])
        if right:
            return Outcome("pass", output=output)
        expected = self.expected
        if isinstance(got, dict) and got.keys() == expected.keys():
            wrong = [key for key in got if got[key] != expected[key]]
            got, expected = ({key: values[key] for key in wrong} for values in (got, expected))
        return Outcome("fail", message=f"result is {got!r}, expected {expected!r}", output=output)
