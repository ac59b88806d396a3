"""What the fuzzer draws, and how its draws and programs are judged."""

from dataclasses import replace

import numpy as np
import pytest

import xbackend as xb
from xbackend_suites._cases.validity import require_valid_names
from xbackend_suites._checks.invariance import are_independent
from xbackend_suites._checks.judge import evaluate, pose
from xbackend_suites._model.call import Call
from xbackend_suites._model.call_format import pack, unpack
from xbackend_suites._model.concrete import ConcreteCall
from xbackend_suites._model.fills import constant
from xbackend_suites._model.inputs import Input, Ref, given
from xbackend_suites._ops import OPS
from xbackend_suites._search.fuzz import calls
from xbackend_suites._search.fuzz.conditioning import is_ill_conditioned
from xbackend_suites._search.fuzz.plan import Plan

X0, X1, X2 = map(Ref, range(3))
ONES = Input((), constant(1))


def program(values, *steps, **fields):
    return Call("program", [given(values)], steps=steps, **fields)


def expected(call):
    return pose(ConcreteCall.draw(call)).expected[0]


def test_a_seed_draws_the_same_calls_in_any_order_and_another_seed_others():
    forwards = [pack(Plan(5).draw(number)) for number in range(200)]
    assert [pack(Plan(5).draw(number)) for number in reversed(range(200))] == forwards[::-1]
    assert [Plan(6).draw(number).op for number in range(200)] != [unpack(one).op for one in forwards]


def test_no_draw_asks_for_more_memory_than_a_small_machine_has(monkeypatch):
    asked, tried = [], calls._with_reference_tried
    monkeypatch.setattr(
        calls, "_with_reference_tried", lambda call: asked.append(call.args[0]) or tried(call)
    )
    for number in range(1000):
        Plan(0, ("ones",)).draw(8 * number)
    assert 2**16 < max(map(np.prod, asked)) <= 2**23


@pytest.mark.parametrize("op", [*OPS, "program"])
def test_every_op_is_drawn_as_calls_that_can_be_saved(op):
    for number in range(8):
        call = Plan(ops=(op,)).draw(number)
        assert op in (call.op, *[step.op for step in call.steps])
        require_valid_names(call)
        assert pack(unpack(pack(call))) == pack(call)


def test_options_views_dtypes_sizes_and_derivatives_meet():
    calls = [Plan(ops=("attention",)).draw(number) for number in range(300)]
    assert any(
        call.dtype in ("float16", "bfloat16")
        and call.check == "gradient"
        and {"mask", "causal"} <= call.kwargs.keys()
        and any(source.view for source in call.inputs)
        for call in calls
    )
    assert any("mask" in call.kwargs and call.sizes.get("s", 0) >= 100 for call in calls)
    assert {call.derivative for call in calls} == {"vjp", "jvp", "vjp-of-vjp", "jvp-of-jvp"}


def test_programs_fan_out():
    programs = [Plan(ops=("program",)).draw(number) for number in range(60)]
    reads = [[ref.index for step in one.steps for ref in step.refs] for one in programs]
    assert sum(len(set(indices)) < len(indices) for indices in reads) > 20


def test_a_programs_gradient_adds_its_paths():
    steps = Call("sin", [X0]), Call("multiply", [X0, X1])
    x = np.array([0.5, 2.0])
    want = expected(program(x, *steps, check="gradient", cotangent=ONES))
    np.testing.assert_allclose(want.value, np.sin(x) + x * np.cos(x), rtol=1e-6)
    assert (want.unit < 2e-6).all()


@pytest.mark.parametrize("step", [Call("maximum", [X0, 0]), Call("relu", [X0]), Call("triu", [X0])])
def test_a_dropped_gradient_must_be_0_before_an_infinite_one(step):
    want = expected(program([[4.0], [-1.0]], step, Call("sqrt", [X1]), check="gradient", cotangent=ONES))
    assert want.value.tolist() == [[0.25], [0]]
    assert (want.unit < 1e-6).all()


def test_any_other_product_of_0_and_inf_is_left_open():
    want = expected(program([0.0, 4.0], Call("square", [X0]), Call("sqrt", [X1]), check="gradient"))
    assert np.isinf(want.unit).tolist() == [True, False]


def test_a_jump_within_the_error_of_an_earlier_step_is_allowed():
    want = expected(program([2.0, 2.5], Call("log", [X0]), Call("exp", [X1]), Call("floor", [X2])))
    assert want.unit[0] > 0.2
    assert want.unit[1] == 0


@pytest.mark.parametrize("check", ["correctness", "gradient"])
def test_a_step_that_is_slightly_off_fails_its_program(b, check):
    steps = Call("tanh", [X0]), Call("softmax", [X1]), Call("multiply", [X2, X0])
    call = program([0.3, -1.2, 0.8], *steps, check=check)
    assert evaluate(b, call).status == "pass"
    off = b.with_ops(name="off", tanh=lambda x: b.multiply(b.tanh(x), 1.001))
    assert evaluate(off, call).status == "fail"


def test_a_tie_is_ill_conditioned_and_a_wrong_gradient_is_not(b):
    tied = Call("sort", [given([1.0, 1.0, 3.0])], check="gradient")
    assert evaluate(b, tied).status == "fail"
    assert is_ill_conditioned(pose(ConcreteCall.draw(tied)), lambda wider: wider.judge(b))
    off = b.with_ops(name="off", sort=lambda x, **_: b.multiply(b.sort(x), 1.001))
    apart = replace(tied, args=[given([1.0, 0.0, 3.0])])
    assert evaluate(off, apart).status == "fail"
    assert not is_ill_conditioned(pose(ConcreteCall.draw(apart)), lambda wider: wider.judge(off))


def test_a_second_derivative_that_turns_within_a_step_is_told_from_a_wrong_one():
    b = xb.get_backend("torch-cpu")
    fields = {"check": "gradient", "derivative": "vjp-of-vjp", "cotangent": ONES}
    at_zero = Call("rms_norm", [given([0.0]), given([-3.0])], {"eps": 1e-8}, **fields)
    assert evaluate(b, at_zero).status == "fail"
    assert is_ill_conditioned(pose(ConcreteCall.draw(at_zero)), lambda wider: wider.judge(b))
    off = b.with_ops(name="off", rms_norm=lambda *args, **kw: b.multiply(b.rms_norm(*args, **kw), 1.001))
    smooth = replace(at_zero, args=[given([0.5, 2.0]), given([-3.0, 1.0])])
    assert not is_ill_conditioned(pose(ConcreteCall.draw(smooth)), lambda wider: wider.judge(off))


def test_a_product_of_two_uncertain_zeros_is_uncertain():
    steps = Call("divide", [X0, X0]), Call("acos", [X1]), Call("multiply", [X2, X2])
    assert 1e-17 < expected(program([1.2 - 2.2j], *steps, dtype="complex128")).unit.item() < 1e-13


def test_a_step_that_reads_ahead_is_refused():
    with pytest.raises(ValueError, match="reads tensor 1, and there are 1 before it"):
        require_valid_names(program([1.0], Call("sin", [X1])))


@pytest.mark.parametrize(("axis", "is_a_batch"), [(0, False), (1, True)])
def test_the_axis_of_a_scan_is_no_batch(axis, is_a_batch):
    sizes = {"b": 2, "m": 3, "n": 4}
    call = Call("cumulative_sum", [Input("bmn")], {"axis": axis}, check="invariance", along="b", sizes=sizes)
    assert are_independent(ConcreteCall.draw(call)) == is_a_batch


def test_quantized_words_compare_by_their_bits_whether_or_not_their_dtype_has_a_sign():
    call = Call("quantize", [Input((2, 64))])
    found = [evaluate(xb.get_backend(f"{name}-cpu+reproducible"), call) for name in ("torch", "paddle")]
    assert found[0].output["bits"] == found[1].output["bits"]
