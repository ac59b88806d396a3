import numpy as np
import pytest
from scipy.special import expit

import xbackend as xb
from xbackend_suites import Case, Op, cases, check


def swiglu(call=lambda b, x, gate: b.multiply(x, b.silu(gate)), **options):
    return Op("swiglu", lambda x, gate: x * gate * expit(gate), [("bmn", "bmn")], call=call, **options)


def failures(b, found):
    failed = []
    for case in found:
        try:
            check(b, case)
        except AssertionError:
            failed.append(case)
    return failed


def test_a_right_kernel_passes_every_generators_cases(b):
    found = cases(op=swiglu(), profile="full")
    assert {case.check for case in found} == {"correctness", "gradient", "invariance"}
    assert {"plain", "nan", "large-mean", "vjp-of-vjp", "other-thread"} <= {case.name for case in found}
    assert failures(b, found) == []


def test_a_wrong_gradient_fails_only_gradient_cases(b):
    op = swiglu(lambda b, x, gate: b.multiply(b.multiply(x, gate), b.stop_gradient(b.sigmoid(gate))))
    assert {case.check for case in failures(b, cases(op=op, dtype="float32"))} == {"gradient"}


def test_keywords_arrays_and_catalog_ops_mix(b):
    samples = {
        "rows": ("mn", np.array([2, 0]), {"axis": 0}),
        "fixed": (Case.input((2, 4)), np.array([3]), {"axis": 1}),
    }
    op = Op("take", np.take, samples, scale="exact", dtypes="float32")
    found = cases(op=[op, "relu"])
    assert {case.op for case in found} == {"take", "relu"}
    assert failures(b, found) == []


def test_a_loss_over_the_batch_gets_no_invariance_case():
    assert cases(op=Op("total", np.sum, ["bn"]), check="invariance", profile="full") == []


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (("x", np.sin, "bmn"), TypeError, "samples must be a list"),
        (("x", np.sin, []), ValueError, "needs a sample"),
        (("x", np.sin, [("bn", "mean")]), ValueError, "Text is a shape"),
        (("x", None, ["n"]), TypeError, "must be functions"),
        (("a/b", np.sin, ["n"]), ValueError, "no slash"),
    ],
)
def test_a_wrong_declaration_names_its_mistake(arguments, error, message):
    with pytest.raises(error, match=message):
        Op(*arguments)


def test_an_unsupported_case_is_skipped_only_on_request(b):
    def refuse(b, x, gate):
        raise xb.Unsupported("no such kernel")

    case = cases(op=swiglu(refuse), dtype="float32")[0]
    check(b, case)
    with pytest.raises(pytest.skip.Exception, match="no such kernel"):
        check(b, case, skip=True)
