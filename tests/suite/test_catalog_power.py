"""The catalog catches faults that show only where conditions meet, and gradients that are a little off."""

import inspect
import itertools
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import xbackend as xb
from xbackend_suites import cases
from xbackend_suites._checks.compare import fetch
from xbackend_suites._checks.judge import evaluate, pose
from xbackend_suites._model.concrete import ConcreteCall
from xbackend_suites._model.dtypes import FLOATS, limits, numpy_dtype
from xbackend_suites._ops import OPS

good = xb.get_backend("torch-cpu")
# Their gradients are 0 wherever they have one.
FLAT = {"sign", "floor", "ceil", "trunc", "round"}
DIFFERENTIABLE = sorted({case.op for case in cases(check="gradient") if OPS[case.op].differentiable} - FLAT)


def mask_ignored_past_8_keys(q, k, v, mask=None, **options):
    return good.attention(q, k, v, mask if k.shape[2] <= 8 else None, **options)


def weight_dropped_at_128(x, weight=None, **options):
    return good.rms_norm(x, weight if x.shape[-1] % 128 else None, **options)


def gradient_a_fifth_too_large(x, *rest, **options):
    out = good.rms_norm(x, *rest, **options)
    return good.custom_vjp(lambda y: y, lambda _, y, g: g * 1.2)(out) if x.dtype is torch.bfloat16 else out


@pytest.mark.parametrize(
    ("op", "kernel"),
    [
        ("attention", mask_ignored_past_8_keys),
        ("rms_norm", weight_dropped_at_128),
        ("rms_norm", gradient_a_fifth_too_large),
    ],
)
def test_a_fault_under_one_condition_is_caught(op, kernel):
    backend = good.with_ops(**{op: kernel})
    chosen = [case for case in cases(op, "bfloat16", profile="full") if case.state is None]
    assert any(evaluate(backend, case).status == "fail" for case in chosen)


def fails(problem, gradients):
    with np.errstate(all="ignore"):
        return problem.judge_arrays(gradients, raw=False).status == "fail"


@pytest.mark.parametrize("op", DIFFERENTIABLE)
def test_a_gradient_that_is_5_percent_off_fails_in_each_floating_dtype(op):
    for dtype in set(FLOATS) & set(OPS[op].dtypes):
        chosen = cases(op, dtype, "gradient", profile="full")
        case = next((case for case in chosen if case.averaged), chosen[0])
        problem = pose(ConcreteCall.draw(case))
        right = fetch(good, problem.differentiate(good, problem.concrete.tensors(good)))
        assert not fails(problem, right), case.id
        for factor in (0.95, 1.05):
            assert fails(problem, [(x.astype(float) * factor).astype(x.dtype) for x in right]), case.id


def test_a_gradient_of_zeros_fails_wherever_the_true_one_is_not_zero():
    """In the cases that come nearest to passing: 16-bit ones of ops whose terms cancel, and the tails."""
    ops = ("tanh", "sin", "tan", "silu", "prod", "mean", "logsumexp", "softmax", "cross_entropy", "det")
    passing = []
    for case in cases(ops, ("float16", "bfloat16"), "gradient", profile="full"):
        if not (case.at_kink or case.raises):
            problem = pose(ConcreteCall.draw(case))
            largest = max(abs(want.value[np.isfinite(want.unit)]).max(initial=0) for want in problem.expected)
            zeros = [np.zeros(want.value.shape, numpy_dtype(want.dtype)) for want in problem.expected]
            if largest > float(limits(case.dtype).smallest_normal) / 2 and not fails(problem, zeros):
                passing.append(case.id)
    assert passing == []


def options_set(case, signature):
    given = signature.bind(None, *case.args, **case.kwargs).arguments
    return {
        name
        for name, value in given.items()
        if (default := signature.parameters[name].default) is not inspect.Parameter.empty
        and (type(value) is not type(default) or value != default)
    }


def options_of(op):
    parameters = inspect.signature(getattr(xb.Backend, op)).parameters
    return [name for name, one in parameters.items() if one.default is not one.empty]


REFUSED_PAIRS = {
    "interpolate": [
        ("size", "scale_factor"),
        ("size", "recompute_scale_factor"),
        ("align_corners", "antialias"),
    ]
}


# The suite calls `optimizer_step` with arguments of its own.
@pytest.mark.parametrize("op", [op for op in xb.OPS if len(options_of(op)) > 1 and op != "optimizer_step"])
def test_each_option_meets_each_other(op):
    signature, options = inspect.signature(getattr(xb.Backend, op)), options_of(op)
    met = [options_set(case, signature) for case in cases(op, profile="full") if not case.raises]
    unmet = [pair for pair in itertools.combinations(options, 2) if not any(set(pair) <= one for one in met)]
    assert unmet == REFUSED_PAIRS.get(op, [])


def test_the_mutation_score_sees_what_a_catalog_misses():
    tool = runpy.run_path(str(Path(__file__).parents[2] / "tools/mutation_score.py"))
    wide = ("ignores its option: k", "size: width a multiple of 128")
    assert wide in tool["caught"]("tril")
    tool["_catalog"]("tril")[:] = cases("tril")
    assert wide not in tool["caught"]("tril")
