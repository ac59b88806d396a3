"""Statuses, views and digests."""

import json

import numpy as np
import pytest
import torch

import xbackend as xb
from xbackend_suites import Case, cases
from xbackend_suites._checks.judge import evaluate
from xbackend_suites._model.digest import compare
from xbackend_suites._model.dtypes import ALL, WIDE_UNSIGNED, promote
from xbackend_suites._model.views import VIEWS, to_backend

good = xb.get_backend("torch-cpu")
EXP = Case("exp", [Case.input((4, 5))])


def case_named(name):
    return next(case for case in cases(name.split("/")[0], profile="full") if case.id == name)


def planted(backend=good, **ops):
    return backend.with_ops(name="planted", **ops)


def raising(error):
    def op(*args, **kwargs):
        raise error

    return op


def test_an_exception_is_an_error_and_a_missing_kernel_is_unsupported():
    assert evaluate(planted(exp=raising(RuntimeError("a\nb"))), EXP)[::3] == ("error", "RuntimeError: a b")
    assert evaluate(planted(exp=raising(xb.Unsupported("no kernel"))), EXP).status == "unsupported"


def test_a_failure_names_the_element_and_its_input():
    case = Case("exp", [np.array([0.0, 1.0, 2.0])])
    outcome = evaluate(planted(exp=lambda x: torch.where(x == 1, 3, x.exp())), case)
    assert outcome.message == "result[1] is 3, expected 2.7182818 for 1; 1 of 3 wrong"
    assert outcome.error > outcome.bound


def test_a_wrong_shape_fails_even_where_it_would_broadcast():
    assert "shape" in evaluate(planted(exp=lambda x: x.exp()[None]), EXP).message


def test_another_promotion_differs_only_under_raw_and_only_with_right_values():
    case = case_named("multiply/correctness/bfloat16/with-0-d-float32")
    assert evaluate(planted(good.raw, multiply=lambda x, y: x.float() * y), case).status == "differs"
    assert evaluate(planted(good.raw, multiply=lambda x, y: x.float() * y * 1.1), case).status == "fail"
    assert evaluate(planted(multiply=lambda x, y: x.float() * y), case).status == "fail"


def test_batch_dependence_differs_but_fails_in_a_mode_or_when_wrong():
    case = case_named("exp/invariance/float32/batch")

    def last_bit(x):
        return torch.nextafter(x.exp(), x.exp() * 2) if len(x) == 1 else x.exp()

    assert evaluate(planted(exp=last_bit), case).status == "differs"
    assert evaluate(planted(xb.get_backend("torch-cpu+invariant"), exp=last_bit), case).status == "fail"
    assert evaluate(planted(exp=lambda x: x.exp() + (len(x) == 1)), case).status == "fail"


def test_a_refusal_needs_the_contracts_class():
    case = case_named("cholesky/correctness/float32/indefinite")
    assert evaluate(good, case).status == "pass"
    assert evaluate(planted(cholesky=raising(KeyError())), case).status == "fail"
    assert evaluate(planted(good.raw, cholesky=lambda x: x), case).status == "fail"


@pytest.mark.parametrize("view", VIEWS)
def test_a_view_holds_the_drawn_values(b, view):
    operand = Case.input((2, 3, 4), view=view).draw(np.random.default_rng(0), "complex64", {})
    np.testing.assert_array_equal(b.to_numpy(operand.to(b)), operand.array)


@pytest.mark.parametrize("view", [view for view, steps in VIEWS.items() if steps[-1] != "reversed"])
def test_a_view_is_no_plain_tensor_in_torch(view):
    x = to_backend(good, np.ones((2, 3, 4), np.complex64), view)
    assert x.storage_offset() or x.is_conj() or not x.is_contiguous()


def test_the_suites_promotion_is_torchs():
    promoted_by_torch = [dtype for dtype in ALL if dtype not in WIDE_UNSIGNED]
    for first in promoted_by_torch:
        x = torch.ones(1, dtype=getattr(torch, first))
        for second in promoted_by_torch:
            y = torch.ones((), dtype=getattr(torch, second))
            for ours, other in ((promote([first, second]), y[None]), (promote([first], [second]), y)):
                theirs = (
                    str(torch.result_type(x, other)).removeprefix("torch.").replace("complex32", "complex64")
                )
                # A 0-d complex operand may promote higher.
                assert ours == theirs or (not other.ndim and "complex" in second)


def test_digests_tell_same_bits_from_agreement_and_disagreement():
    def digest(op):
        return json.loads(json.dumps(evaluate(planted(exp=op), EXP).output, allow_nan=False))

    right = digest(torch.exp)
    assert compare(right, digest(torch.exp)) == "same bits"
    assert compare(right, digest(lambda x: x.exp() * (1 + 2e-7))) == "agree"
    for wrong in (lambda x: x.exp() * 1.001, lambda x: x.exp() * torch.nan, lambda x: x.exp()[1:]):
        assert compare(right, digest(wrong)) == "disagree"
    assert len(json.dumps(right)) < 80


@pytest.mark.parametrize(
    "digest", [None, {}, {"bits": 1, "off": []}, {"bits": "a", "off": [[1]]}, {"bits": "a", "off": [10**400]}]
)
def test_a_malformed_digest_is_a_value_error(digest):
    with pytest.raises(ValueError, match="digest"):
        compare(digest, {"bits": "b", "off": [0]})
