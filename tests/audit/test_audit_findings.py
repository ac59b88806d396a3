"""What the audit says of the frameworks' real faults, of NaN and inf, and of batches."""

import math
import sys
from pathlib import Path

import mlx.core as mx
import numpy as np
import paddle
import pytest
import torch

import xbackend as xb
from xbackend_suites import audit, check_invariance
from xbackend_suites._cases.saved import load_calls
from xbackend_suites._checks.judge import evaluate

sys.path.append(str(Path(__file__).parents[1] / "apple"))
from simulated_mps import DEVICE, MpsRules


def summary(report):
    return [(finding.kind, finding.op, finding.in_gradient) for finding in report.findings]


def test_the_complex_bmm_gradient_of_mps_under_the_simulation():
    with MpsRules():
        a, b = (torch.randn(2, 3, 3, dtype=torch.complex64).to(DEVICE).requires_grad_() for _ in range(2))
        with audit() as report:
            torch.bmm(a, b).abs().sum().backward()
    assert summary(report) == [("wrong", "bmm", True)]


def test_paddles_layer_norm_gradient_with_a_frozen_weight(tmp_path):
    model = paddle.nn.Sequential(paddle.nn.Linear(8, 8), paddle.nn.LayerNorm(8), paddle.nn.Linear(8, 1))
    model[1].weight.set_value(paddle.linspace(0.5, 2, 8))
    model[1].weight.stop_gradient = model[1].bias.stop_gradient = True
    with audit() as report:
        model(paddle.randn([5, 8])).sum().backward()
    (finding,) = report.findings
    assert (finding.op, finding.module, finding.in_gradient) == ("layer_norm", "1", True)
    assert finding.cause.startswith("paddle-layer-norm") and "b.layer_norm" in str(report)

    report.save(tmp_path)
    (call,) = [call for call in load_calls(tmp_path) if finding.repro.endswith(call.id)]
    statuses = [
        evaluate(xb.get_backend(name), call).status for name in ("paddle+raw", "paddle", "torch-cpu+raw")
    ]
    assert statuses == ["fail", "pass", "pass"]


def test_mlxs_bfloat16_cumsum():
    with audit() as report:
        weights = mx.exp(mx.zeros((3, 2000), mx.bfloat16))
        line, total = sys._getframe().f_lineno, mx.cumsum(weights, axis=1)
        mx.log(total)
    (finding,) = report.findings
    assert (finding.op, finding.module, finding.cause) == ("cumulative_sum", None, "mlx-scan-16-bit")
    assert finding.location.endswith(f"test_audit_findings.py:{line}") and finding.judged_by == "reference"
    assert "cumulative_sum(bfloat16[3,2000], axis=-1)" in str(report) and " is 256, expected " in str(report)


def test_a_wrong_formula_of_torchs_whose_kernels_are_each_right():
    x = torch.tensor([[1.0, 2.0], [2.0, 4.0]], requires_grad=True)
    with audit() as report:
        torch.linalg.det(x)
    assert [finding.cause for finding in report.findings] == ["torch-det-gradient-singular"]


def test_the_first_overflow_in_float16_and_not_what_follows(b):
    x = b.full((2, 4), 200.0, dtype="float16")
    with audit() as report:
        y = (x.astype("float32") * 400).astype("float16") if b.framework == "paddle" else (x + x) * x
        b.astype(y, "float32") * 0
    assert summary(report) == [("not-finite", "astype" if b.framework == "paddle" else "multiply", False)]
    assert "is inf" in report.findings[0].message and "float16 ends at 65504" in report.findings[0].message


@pytest.mark.parametrize(
    "masked",
    [
        lambda x, keep: x.masked_fill(~keep, -math.inf),
        lambda x, keep: torch.where(keep, x, -math.inf),
        lambda x, keep: x + keep.half().log(),
        lambda x, keep: x + torch.full((3, 3), -math.inf).triu(1).half(),
        lambda x, keep: x + (~keep * -1e9).half(),
        lambda x, keep: x + ~keep * torch.finfo(torch.half).min * torch.ones(()).half() - 100,
    ],
)
def test_a_mask_is_no_finding_but_the_nan_of_a_fully_masked_row_is(masked):
    x, keep = torch.randn(3, 3).half(), torch.ones(3, 3).tril().bool()
    with audit() as report:
        scores = masked(x, keep)
        scores.softmax(-1)
        assert report.findings == []
        scores[:, 2:].half().softmax(-1)
    assert summary(report) == [("not-finite", "softmax", False)]


def test_a_gradient_that_is_not_finite(b):
    with audit() as report:
        b.backward(lambda x: (x * x).sqrt().sum(), b.asarray([0.0, 2.0]))
    assert summary(report) == [("not-finite", "sqrt", True)]


def test_attention_with_left_padding_is_judged_on_the_other_rows():
    x, seen = (
        mx.random.normal((2, 2, 5, 8), key=mx.random.key(0)),
        mx.tri(5).astype(mx.bool_) & (mx.arange(5) > 1),
    )
    with audit() as report:
        mx.grad(
            lambda x: mx.fast.scaled_dot_product_attention(x, x, x, scale=0.3, mask=seen)[:, :, 2:].sum()
        )(x)
    judged = report.coverage.by_reference
    assert report.findings == [] and judged["attention"] == judged["gradient of attention"] == 1


def test_the_minus_inf_in_a_ctc_losss_table_is_no_finding():
    with audit() as report:
        torch.nn.functional.ctc_loss(torch.randn(9, 1, 5).log_softmax(-1), torch.tensor([[1, 2]]), [9], [2])
    assert report.findings == [] and report.coverage.by_float64["_ctc_loss"] == 1


def test_a_nan_that_one_of_torchs_formulas_masks_is_no_finding():
    x = torch.zeros(2, 3, requires_grad=True)
    with audit() as report:
        (x.norm(dim=1).sum() + x.std(1).sum()).backward()
    assert report.findings == [] and x.grad.isfinite().all()


def test_batch_is_asked_for_and_names_the_first_op(monkeypatch):
    import xbackend.adapters._mlx.intercept  # noqa: F401  (its tables are of MLX's own functions)

    right, x = mx.matmul, mx.random.normal((6, 6), key=mx.random.key(0))
    halves = lambda a, b: right(a[:, :3], b[:3]) + right(a[:, 3:], b[3:])  # noqa: E731
    monkeypatch.setattr(mx, "matmul", lambda a, b: halves(a, b) if len(a) == 1 else right(a, b))
    for batch in (False, True):
        with audit(batch=batch) as report:
            mx.matmul(mx.matmul(mx.abs(x) + 1, x), x)
        assert summary(report) == [("batch", "matmul", False)] * batch
    assert report.coverage.for_batch == {"abs": 1, "add": 1, "matmul": 1}


def test_coverage_says_which_way_and_what_not_at_all():
    x = torch.rand(4, 5)
    with audit() as report:
        x.exp(), x.digamma(), x.double().digamma(), torch.nn.functional.dropout(x), x.to_sparse() * 2
    coverage = report.coverage
    assert coverage.by_reference["exp"] == 1 and coverage.by_float64["digamma"] == 1
    assert coverage.unjudged["the CPU has no wider dtype to compare it with"] == {"digamma": 1}
    assert coverage.unjudged["it draws random numbers"] == {"bernoulli_": 1}
    assert coverage.unjudged["its tensors are not plain, dense ones"] == {"_to_sparse": 1, "mul": 1}
    assert str(report).count("NOT JUDGED") == len(coverage.unjudged)


def test_a_block_with_no_call_does_not_read_as_clean():
    with audit() as report:
        np.ones(3).sum()
    assert "no call was judged" in str(report)


def test_calls_in_place_run_once_and_are_judged_on_what_they_read(b):
    x = b.full((3,), 16.0)
    with audit() as report:
        x *= 4
        x = x.sqrt() if b.framework == "mlx" else x.sqrt_()
        x[1] = 1.0
    assert b.to_numpy(x).tolist() == [8, 1, 8]
    assert report.findings == [] and report.coverage.by_reference["sqrt"] == 1


def test_the_programs_own_error_passes_through_and_ends_the_block(b):
    x = b.ones((2, 3))
    with pytest.raises((RuntimeError, ValueError)), audit() as report:
        x @ x
    x.exp()
    assert report.coverage.judged == 0


def test_saved_calls_keep_their_layouts_and_replay_on_every_framework(b, tmp_path):
    x, w = torch.randn(6, 20), torch.randn(7, 5, requires_grad=True)
    with audit() as report:
        (x[1:, 2:12:2] @ w.T).softmax(-1)
    assert list(tmp_path.iterdir()) == []
    report.save(tmp_path)
    calls = {(call.op, call.check): call for call in load_calls(tmp_path)}
    assert set(calls) == {
        (op, check) for op in ("matmul", "softmax") for check in ("correctness", "gradient")
    }
    left, right = calls["matmul", "gradient"].inputs
    assert (left.view.strides, left.frozen, right.view, right.frozen) == ((20, 2), True, "transposed", False)
    np.testing.assert_array_equal(left.values, x[1:, 2:12:2])
    assert {evaluate(b, call).status for call in calls.values()} == {"pass"}


def test_invariance_is_not_shown_by_nan(b):
    with pytest.raises(AssertionError, match="has 12 NaN of 12"):
        check_invariance(b, lambda x: b.multiply(x, math.nan), b.ones((4, 3)))
