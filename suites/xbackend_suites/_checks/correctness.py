"""The correctness check: shape, dtype and values against the float64 reference of the rounded inputs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import xbackend as xb

from .._model.concrete import ConcreteCall
from .._model.dtypes import COMPLEX, INEXACT, INTEGERS, Array, eps, limits, round_to, widen
from .._model.nests import leaves
from . import bounds, scales, state
from .compare import Comparison, Expected, Outcome, bits, compare, digest, shape_failure, verdict, wrong_dtype
from .program_values import expect_program


def expect(concrete: ConcreteCall) -> list[Expected]:
    spec = concrete.call.spec
    results = concrete.reference()
    dtypes = concrete.result_dtypes(results)
    judged_by_scale = spec.scale != "exact" and spec.properties is None and set(dtypes) & set(INEXACT)
    sizes = scales.scales(concrete, results) if judged_by_scale else None
    expected = []
    for index, (result, dtype) in enumerate(zip(results, dtypes, strict=True)):
        unit: Any = 0.0
        if sizes is None or dtype not in INEXACT:
            result = round_to(result, dtype)
        else:
            precision = bounds.precision(dtype, scales.terms(concrete, results))
            unit = precision * sizes[index] + scales.underflow_gain(concrete) * bounds.underflow(dtype)
            result = result * 1.0 if result.dtype.kind in "biu" else result
            if dtype in COMPLEX:
                # Which part of an overflowed complex number is inf, and which NaN, is left open.
                unit = np.where(abs(result) < float(limits(dtype).max) / 2, unit, np.inf)
        if spec.unspecified is not None:
            unit = np.where(concrete.apply(spec.unspecified), np.inf, unit)
        label = f"result {index}" if len(results) > 1 else "result"
        expected.append(Expected(label, widen(result), unit, dtype, concrete.call.signed_zeros))
    return expected


def may_promote_otherwise(concrete: ConcreteCall, expected: Sequence[Expected]) -> bool:
    """Where frameworks document different dtypes: for mixed, integer or scalar operands; for indices."""
    dtypes = {operand.dtype for operand in concrete.operands if not operand.source.auxiliary}
    if concrete.call.spec.result is not None and all(want.dtype in INEXACT for want in expected):
        return not dtypes <= set(INEXACT)  # the op itself says what dtype it keeps
    if concrete.scalars:
        return True
    return dtypes != {concrete.promoted_dtype} or not {*dtypes, *[want.dtype for want in expected]} <= set(
        INEXACT
    )


def in_precision_of(expected: Expected, got: Array) -> Expected:
    """For a framework that promotes to another dtype than the contract's."""
    dtype = got.dtype.name
    if got.dtype.kind in "iu" and expected.dtype in INTEGERS:
        # Integers wrap, so two dtypes can agree only in the narrower one's bits.
        narrower = min(dtype, expected.dtype, key=lambda name: np.dtype(name).itemsize)
        same = round_to(got, narrower) == round_to(expected.value, narrower)
        return replace(expected, value=np.where(same, widen(got), expected.value), dtype=dtype)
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
    def __init__(self, concrete: ConcreteCall) -> None:
        self.concrete = concrete
        self.bound = bounds.STATISTIC if concrete.call.spec.statistical else bounds.VALUE
        self.expected = expect_program(concrete, expect) if concrete.call.steps else expect(concrete)

    def judge(self, backend: xb.Backend) -> Outcome:
        concrete = self.concrete
        got, after = state.run(concrete, backend, lambda tensors: leaves(concrete.run(backend, tensors)))
        outcome = self.judge_arrays(got, raw=backend.mode == "raw")
        for index, (operand, array) in enumerate(zip(concrete.operands, after, strict=True)):
            if outcome.status != "fail" and _was_changed(operand.array, array):
                return outcome._replace(status="fail", message=f"tensor argument {index} changed in the call")
        rule = concrete.call.spec.convention if backend.mode == "raw" and outcome.status == "fail" else None
        if rule and (convention := concrete.apply(rule)):
            return outcome._replace(status="differs", message=f"{convention}: {outcome.message}")
        return outcome

    def judge_arrays(self, got: Sequence[Array], *, raw: bool) -> Outcome:
        concrete, expected = self.concrete, self.expected
        if failure := shape_failure(expected, got):
            return failure
        complaint = wrong_dtype(expected, got)
        excused = raw and complaint is not None and may_promote_otherwise(concrete, expected)
        if excused:
            expected = list(map(in_precision_of, expected, got))
        spec = concrete.call.spec
        comparisons = self._properties(got) if spec.properties else list(map(compare, expected, got))
        outcome = verdict(comparisons, self.bound, got, concrete.wide if spec.elementwise else ())
        return with_dtype_verdict(outcome, complaint, excused)

    def _properties(self, got: Sequence[Array]) -> list[Comparison]:
        concrete, spec, dtype = self.concrete, self.concrete.call.spec, self.expected[0].dtype
        assert spec.properties is not None
        args, kwargs = concrete.arguments(concrete.wide)
        precision, floor = 1.0, 0.0
        if not spec.statistical and dtype in INEXACT:
            precision, floor = bounds.precision(dtype, scales.terms(concrete, got)), bounds.underflow(dtype)
        comparisons = []
        for label, (value, target, scale) in spec.properties(list(map(widen, got)), *args, **kwargs).items():
            value = np.asarray(value)
            target = np.broadcast_to(target, value.shape)
            target = target if value.dtype.kind in "biu" else target * 1.0
            comparisons.append(compare(Expected(label, target, precision * scale + floor, dtype), value))
        return comparisons


def _was_changed(before: Array, after: Array) -> bool:
    # Values too, since making a conjugated view may flip the sign of a zero.
    return bits(before) != bits(after) and not np.array_equal(widen(before), widen(after), equal_nan=True)


class PlainValue:
    """For ops that answer with Python values, such as `finfo` and `result_type`."""

    def __init__(self, concrete: ConcreteCall) -> None:
        self.concrete = concrete
        self.expected = concrete.apply(concrete.call.spec.reference)

    def judge(self, backend: xb.Backend) -> Outcome:
        got = self.concrete.run(backend, self.concrete.tensors(backend))
        right = got == self.expected
        output = digest([np.frombuffer(repr(got).encode(), np.uint8)], [0 if right else "other"])
        if right:
            return Outcome("pass", output=output)
        expected = self.expected
        if isinstance(got, dict) and got.keys() == expected.keys():
            wrong = [key for key in got if got[key] != expected[key]]
            got, expected = ({key: values[key] for key in wrong} for values in (got, expected))
        return Outcome("fail", message=f"result is {got!r}, expected {expected!r}", output=output)
