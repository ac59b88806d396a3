"""Each op's declaration is whole, and a mistake in one, or in a table of ops, is refused by name."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
import pytest
from library_helpers import assert_near

import xbackend as xb
from xbackend._core import declare
from xbackend._core.declare import ALGEBRAIC, ANALYTIC, ELEMENTARY, EXACT, PRIMITIVE, SUMMING
from xbackend._core.dtypes import FLOATING, HALVES, NUMERIC
from xbackend._core.example import MATRIX, Example
from xbackend._core.layer import Layer
from xbackend._core.op import DECLARED, Tensor, by_op, kernel_table
from xbackend._core.replacements import argument, by_parts, composed, upcast
from xbackend._transforms.gradient_rule import gradient_rule

Count: TypeAlias = int | None


@pytest.fixture
def scratch_ops():
    before = dict(DECLARED)
    yield
    DECLARED.clear()
    DECLARED.update(before)


def soft_relu(self, x: Tensor) -> Tensor:
    """log(1 + exp(x))."""
    return self.logaddexp(x, 0)


def scaled_by(self, x: Tensor, weight: Tensor, times: Count = None) -> Tensor:
    """x × weight."""
    return self.multiply(x, weight)


def gram(self, x: Tensor) -> Tensor:
    """x xᵀ."""
    return self.matmul(x, self.matrix_transpose(x))


def shifted(self, x: Tensor, by: int) -> Tensor:
    """x + by."""


def test_only_the_ops_on_files_have_no_example():
    assert [name for name, op in DECLARED.items() if op.example is None] == ["save", "load"]


@pytest.mark.parametrize("dtype", ["bool", "int32", "bfloat16", "float32", "complex64"])
def test_each_example_is_a_valid_call_in_each_dtype(b, dtype):
    called = 0
    for name, op in DECLARED.items():
        is_utility = op.kind == "utility"
        if (
            op.is_public
            and op.example
            and dtype in op.domain.dtypes
            and (dtype == "float32" or not is_utility)
        ):
            args, keywords = op.example.arguments(b, dtype)
            b.synchronize(getattr(b, name)(*args, **keywords))
            called += 1
    assert called > 70


def test_what_is_said_to_have_no_gradient_has_none():
    b = xb.get_backend("torch-cpu")
    for name, op in DECLARED.items():
        if op.operands and not op.differentiable and "float32" in op.domain.dtypes and op.is_public:
            args, keywords = op.example.arguments(b, "float32")
            args[0].requires_grad_()
            assert not any(x.requires_grad for x in xb.tree_leaves(getattr(b, name)(*args, **keywords))), name


@pytest.mark.parametrize(
    ("decorator", "method", "message"),
    [
        (declare.elementwise(ANALYTIC, operands=("y",)), soft_relu, "soft_relu has no tensor 'y'"),
        (declare.elementwise(ALGEBRAIC), scaled_by, "scaled_by must say which of its tensors"),
        (declare.product(EXACT), gram, "gram adds many terms"),
        (declare.elementwise(ANALYTIC, body=PRIMITIVE), soft_relu, "soft_relu needs a body"),
        (declare.elementwise(ELEMENTARY), soft_relu, "soft_relu must have a formula"),
        (declare.elementwise(ANALYTIC, gradient=lambda b, g, x: g), soft_relu, "gradient rule for soft_relu"),
        (declare.elementwise(ANALYTIC, check=lambda b: None), soft_relu, "check for soft_relu"),
        (declare.elementwise(EXACT), shifted, "shifted needs an example"),
        (declare.elementwise(EXACT, example=Example(MATRIX, bye=1)), shifted, "shifted needs an example"),
        (declare.elementwise(EXACT), xb.Backend.negative, "negative is declared twice"),
    ],
)
def test_a_mistaken_declaration_is_refused(scratch_ops, decorator, method, message):
    with pytest.raises(TypeError, match=message):
        decorator(method)


def test_an_alias_keeps_a_parameters_check(scratch_ops):
    declare.elementwise(ALGEBRAIC, operands=("x", "weight"))(scaled_by)
    assert DECLARED["scaled_by"].settings == ((2, (int, type(None))),)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Layer("sofmax", composed), "unknown op 'sofmax'; the nearest are softmax"),
        (lambda: Layer("sum mean", composed), "unknown op 'sum mean'"),
        (lambda: Layer((), composed), "needs an op"),
        (lambda: Layer("mean", composed, ("float23",)), "unknown dtype 'float23'"),
        (lambda: Layer("mean", composed, before="v2"), "names the release 'v2'"),
        (lambda: Layer("mean", composed, route="hots"), "unknown route 'hots'"),
        (
            lambda: Layer("softmax", lambda site, x: x, devices=("mps",)),
            r"softmax must take \(site, x, axis\)",
        ),
        (lambda: Layer("softmax", composed, when=lambda site: True), "the condition for softmax"),
        (lambda: Layer("mean", gradient_rule, before="0.1"), "needs a gradient rule, which mean"),
        (lambda: Layer("exp", composed), "needs a body, which exp in float16 lacks"),
        (lambda: Layer("mean", upcast), "needs a wider dtype, which mean in float32"),
        (lambda: Layer("sum", by_parts, HALVES), "needs complex operands"),
        (lambda: Layer("mean", composed, when=argument("dim", "is set", bool)), "a parameter 'dim'"),
        (lambda: kernel_table({"sofmax": abs}), "unknown op 'sofmax'"),
        (lambda: kernel_table({"softmax": lambda x: x}), r"softmax must take \(x, axis\)"),
        (lambda: by_op({"mutliply": 1}), "unknown op 'mutliply'"),
    ],
)
def test_a_mistake_in_a_table_is_refused_when_it_is_made(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_a_repair_for_a_device_that_the_framework_lacks_is_refused(b):
    class Misspelt(type(b)):
        def repairs(self):
            return [Layer("mean", composed, devices=("msp",))]

    with pytest.raises(ValueError, match=r"test_declarations.py:\d+ names 'msp'"):
        Misspelt()


def test_the_modes_table_for_a_device_with_a_kernel_of_ours():
    class WithKernel(type(xb.get_backend("mlx-cpu"))):
        def _invariant_matmul(self):
            return self.raw.matmul

    assert WithKernel("cpu", "invariant").route("linear", "bfloat16") == "custom"


@pytest.mark.parametrize("mode", ["invariant", "reproducible"])
def test_a_new_op_needs_no_line_in_a_mode(b, scratch_ops, monkeypatch, mode):
    def extend(decorator, method):
        monkeypatch.setattr(xb.Backend, method.__name__, decorator(method), raising=False)

    extend(declare.elementwise(ANALYTIC, FLOATING), soft_relu)
    extend(declare.product(ALGEBRAIC, NUMERIC, widens=False), gram)
    extend(declare.reduction(SUMMING, operands=("x", "weight")), scaled_by)

    class WithKernels(type(b)):
        def _natives(self):
            return {**super()._natives(), **dict.fromkeys(("soft_relu", "gram", "scaled_by"), pytest.fail)}

    new = WithKernels("cpu", mode)
    assert [new.route(op, "float32") for op in ("soft_relu", "gram", "scaled_by")] == [
        "composed",
        "composed",
        "missing",
    ]
    assert_near(new.soft_relu(new.zeros(1)), np.log([2]))
    assert_near(new.gram(new.ones((1, 3))), np.array([[3]]))
