"""+raw is what a framework's user would call: no cell is red for our spelling, or for another convention."""

import pytest

import xbackend as xb
from xbackend_suites._cases.catalog import calls
from xbackend_suites._checks.judge import evaluate


@pytest.mark.parametrize(
    ("backend", "case_id", "status"),
    [
        ("paddle-cpu", "take/correctness/float32/negative-out", "pass"),
        ("paddle-cpu", "take_along_axis/correctness/float32/negative-out", "pass"),
        ("paddle-cpu", "from_dlpack/correctness/complex64/from-torch-conjugated", "unsupported"),
        ("mlx-cpu", "optimizer_step/correctness/bfloat16/0-d-hyperparameters-4-steps", "pass"),
        ("mlx-cpu", "index_add/correctness/float32/negative-out", "differs"),
        ("torch-cpu", "cross_entropy/correctness/float32/mean-b=0", "differs"),
        ("torch-cpu", "asarray/correctness/float32/numpy-negative-strides", "unsupported"),
        ("torch-cpu", "cholesky/gradient/complex64/plain", "differs"),
    ],
)
def test_the_frameworks_own_status(backend, case_id, status):
    (call,) = [call for call in calls(op=case_id.partition("/")[0], profile="full") if call.id == case_id]
    b = xb.get_backend(backend)
    assert evaluate(b.raw, call).status == status
    assert evaluate(b, call).status == "pass"
