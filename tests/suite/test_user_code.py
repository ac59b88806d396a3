"""What an outsider uses: Case, check, check_gradient and check_invariance."""

import numpy as np
import pytest
import torch

import xbackend as xb
from xbackend_suites import Case, check, check_gradient, check_invariance

good = xb.get_backend("torch-cpu")


@pytest.mark.parametrize("kind", ["correctness", "gradient", "invariance"])
def test_a_case_of_a_declared_op_needs_only_arguments(b, kind):
    check(b, Case("softmax", [Case.input((6, 40))], {"axis": -1}, check=kind))


@pytest.mark.parametrize("kind", ["correctness", "gradient"])
def test_a_case_of_a_users_function_can_pass_and_fail(b, kind):
    def case(scale):
        return Case(
            "softplus",
            [np.linspace(-3, 3, 7)],
            check=kind,
            reference=lambda x: np.log1p(np.exp(x)),
            call=lambda b, x: b.multiply(b.log1p(b.exp(x)), scale),
        )

    check(b, case(1.0))
    with pytest.raises(AssertionError, match=f"softplus/{kind}/float32/own on {b.name}"):
        check(b, case(1.0001))


def test_a_bad_case_says_what_is_wrong():
    with pytest.raises(ValueError, match="'float' is not one of"):
        Case("exp", [np.ones(2)], dtype="float")
    with pytest.raises(TypeError, match="list"):
        Case("exp", np.ones(2))
    with pytest.raises(ValueError, match="give the case a reference"):
        check(good, Case("swiglu", [np.ones(2)]))


def model(b, dtype="float32", activation=None):
    x = b.normal((6, 8), seed=0, dtype=dtype)
    params = {"layers": [b.normal((8, 8), seed=i, dtype=dtype) for i in (1, 2)], "unused": x, "count": 3}

    def forward(p):
        hidden = (activation or b.tanh)(b.linear(b.rms_norm(x), b.multiply(p["layers"][0], 0.25)))
        return b.log_softmax(b.linear(hidden, p["layers"][1]))

    return forward, params


def wrong_tanh(b, factor):
    return b.custom_vjp(
        b.tanh, lambda _, y, c: (b.multiply(b.multiply(c, b.subtract(1, b.square(y))), factor),)
    )


@pytest.mark.parametrize(("dtype", "factor"), [("float32", 1.001), ("bfloat16", 1.3)])
def test_check_gradient_passes_a_model_and_names_a_wrong_parameter(b, dtype, factor):
    check_gradient(b, *model(b, dtype))
    with pytest.raises(AssertionError, match=r"params\['layers'\]\[0\]"):
        check_gradient(b, *model(b, dtype, wrong_tanh(b, factor)))


@pytest.mark.parametrize("seed", range(10))
def test_check_gradient_of_a_function_that_stays_in_float32(seed):
    weight = good.normal((5, 4), seed=seed)
    x = good.normal((3, 4), seed=(seed, 1))
    for narrow in (lambda x: x, lambda x: x.float(), lambda x: x.float().relu()):
        check_gradient(good, lambda x, f=narrow: torch.tanh(f(x) @ weight.T).sum(), x, seed=seed)
    check_gradient(good, lambda x: torch.tanh(x.float()).to(x.dtype), x, seed=seed)
    with pytest.raises(AssertionError, match="differences give"):
        check_gradient(good, lambda x: wrong_tanh(good, 1.02)(x @ weight.T), x, seed=seed)


def test_check_gradient_of_complex_parameters():
    z = good.normal((4,), seed=0, dtype="complex64")
    check_gradient(good, lambda z: good.abs(good.exp(z)), z)
    with pytest.raises(AssertionError):
        check_gradient(good, good.custom_vjp(good.exp, lambda _, y, c: (c * y,)), z)


def test_check_gradient_refuses_what_it_cannot_judge():
    with pytest.raises(ValueError, match="no floating tensor"):
        check_gradient(good, good.abs, good.arange(3))
    noise = torch.Generator().manual_seed(0)
    with pytest.raises(AssertionError):
        check_gradient(good, lambda x: x + 100 * torch.randn(3, generator=noise), good.ones((3,)))


def test_check_invariance(b):
    x = b.normal((5, 3), seed=0)
    check_invariance(b, lambda batch: {"y": b.multiply(*batch)}, [x, x])
    check_invariance(b, lambda x: b.subtract(x, b.max(x, axis=0, keepdims=True)), x, axis=1)
    with pytest.raises(AssertionError, match="alone"):
        check_invariance(b, lambda x: b.subtract(x, b.max(x)), x)
    with pytest.raises(ValueError, match="samples along axis 0"):
        check_invariance(b, b.sum, x)
