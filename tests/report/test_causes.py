"""A fault's cause and severity, and a call's text."""

import runpy
import shutil
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

import xbackend as xb
from xbackend_suites import Case
from xbackend_suites._cases.catalog import calls
from xbackend_suites._causes import CAUSES, diagnose, mlx, paddle, torch
from xbackend_suites._causes.traits import Trait
from xbackend_suites._checks.judge import evaluate
from xbackend_suites._model.call_text import call_text
from xbackend_suites._report.matrix import build_matrix
from xbackend_suites._results import load_all

ROOT = Path(__file__).parents[2]
FAULTS = Path(__file__).parent / "data" / "faults"


def named(case_id):
    return next(call for call in calls(case_id.partition("/")[0], profile="full") if call.id == case_id)


def judged(backend, call):
    b = xb.get_backend(backend)
    outcome = evaluate(b.raw, call)
    return diagnose(
        call, outcome.status, outcome.message, framework=b.framework, version=b.version, device="cpu"
    )


@pytest.mark.parametrize(
    ("case_id", "text"),
    [
        (
            "cross_entropy/correctness/float32/mean-over-kept-rows",
            "cross_entropy(float32[2,3], int64[2], ignore_index=-1)",
        ),
        ("take/correctness/float32/from-transposed", "take(float32[2,3,4] rotated, int64[3], axis=2)"),
        ("add/gradient/float32/only-input-0", "add(float32[2,3,5], float32[2,3,5] frozen)"),
    ],
)
def test_a_call_as_text(case_id, text):
    assert call_text(named(case_id)) == text


def test_a_users_objects_leave_no_address_in_the_text():
    case = Case("mine", [[np.ones(2)] * 9, print], {"with": object()}, reference=print)
    assert call_text(case) == f"mine([{'float32[2], ' * 7}…], print, with=object)"


@pytest.mark.parametrize(
    ("case_id", "severity"),
    [
        ("add/correctness/float16/off-tile", "serious"),
        ("sum/gradient/bfloat16/long-n", "serious"),
        ("prod/gradient/float32/zeros", "serious"),
        ("max/correctness/float32/ties", "serious"),
        ("softmax/correctness/float32/masked", "serious"),
        ("layer_norm/gradient/float32/only-input-0", "serious"),
        ("vector_norm/correctness/float32/ord=inf", "serious"),
        ("log/correctness/float32/round-numbers", "serious"),
        ("add/correctness/float32/huge", "edge"),
        ("add/correctness/float16/tiny", "edge"),
        ("sinh/correctness/float32/large", "edge"),
        ("add/correctness/float32/signed-zeros", "edge"),
        ("sum/correctness/float32/nan", "edge"),
        ("relu/gradient/float32/infinite-cotangent", "edge"),
        ("tril/correctness/float32/k=1099511627776", "edge"),
        ("sum/correctness/float32/minus-inf", "edge"),
        ("sum/correctness/float32/b=0", "edge"),
        ("repeat/correctness/float32/none", "edge"),
        ("floor_divide/correctness/int32/minus-one", "edge"),
        ("take/correctness/float32/past-the-end", "edge"),
    ],
)
def test_a_fault_never_seen_before_has_the_severity_of_its_input(case_id, severity):
    where = {"framework": "new", "version": "1", "device": "gpu"}
    assert diagnose(named(case_id), "fail", "", **where) == (None, severity)
    assert diagnose(named(case_id), "unsupported", "", **where) == (None, None)


@pytest.mark.parametrize(
    ("backend", "case", "cause", "severity"),
    [
        (
            "torch-cpu",
            Case("det", [Case.input((4, 4))], check="gradient", derivative="jvp-of-jvp"),
            "torch-linalg-forward-over-forward",
            "serious",
        ),
        ("torch-cpu", Case("vector_norm", [np.array([3e20, 1.0])]), "torch-norm-squares", "documented"),
        ("torch-cpu", Case("vector_norm", [np.array([3e-30, 4e-30])]), "torch-norm-squares", "edge"),
        ("mlx-cpu", Case("cumulative_sum", [np.ones(700)], dtype="bfloat16"), "mlx-scan-16-bit", "serious"),
        ("mlx-cpu", Case("sign", [np.array([np.nan])]), "mlx-sign-of-nan", "edge"),
        (
            "paddle-cpu",
            Case("log_softmax", [np.array([3.0, -90.0])]),
            "paddle-softmax-clips-at-64",
            "serious",
        ),
        ("paddle-cpu", Case("mean", [np.array([1, 2])], dtype="int64"), "paddle-integer-mean", "documented"),
    ],
    ids=lambda value: getattr(value, "op", None),
)
def test_a_call_that_is_in_no_catalog_gets_its_cause(backend, case, cause, severity):
    assert judged(backend, case) == (cause, severity)


def test_a_cause_is_held_to_its_devices_and_releases():
    call, message = (
        named("sum/correctness/bfloat16/long-n"),
        "result[1, 1] is 512, expected 4099.8; 4 of 4 wrong",
    )

    def cause(version, device):
        return diagnose(call, "fail", message, framework="mlx", version=version, device=device).cause

    assert cause("0.31.1", "cpu") == "mlx-sum-16-bit"
    assert cause("0.32.5", "cpu") is cause("0.31.1", "gpu") is None


@pytest.mark.parametrize(
    "case_id",
    [
        "remainder/correctness/bfloat16/round-numbers",
        "sort/correctness/bfloat16/negative-nan-of-many",
        "interpolate/correctness/bfloat16/long-b",
    ],
)
def test_a_long_operand_does_not_make_a_fault_a_sums(case_id):
    found = diagnose(
        named(case_id), "fail", "result[1] is 1", framework="mlx", version="0.31.1", device="cpu"
    )
    assert found.cause != "mlx-sum-16-bit"


@pytest.mark.parametrize("source", [Case.input((2,), lambda draw: 1 / 0), Case.input("z")])
def test_a_users_mistake_does_not_stop_the_run(source):
    case = Case("take", [source], check="gradient")
    assert call_text(case).startswith("take(float32[")
    assert diagnose(case, "crash", "", framework="paddle", version="3", device="cpu") == (None, "serious")


def test_every_fault_of_the_newest_releases_has_a_cause():
    """The files have the faults of full runs, without the labels that they had."""
    assert not any(line["cause"] for run in load_all([FAULTS]) for line in run.cases.values())
    matrix = build_matrix(load_all([FAULTS]))
    assert [column.header["framework"] for column in matrix.columns] == ["mlx", "paddle", "torch"]
    assert [group.name for groups in matrix.faults for group in groups if not group.cause] == []
    severities = {group.name: group.severity for groups in matrix.faults for group in groups}
    assert severities["paddle-eigh-batch-gradient"] == severities["torch-det-gradient-singular"] == "serious"
    assert severities["mlx-no-bounds-checks"] == severities["torch-repeated-eigenvalues"] == "documented"
    assert severities["mlx-zero-sign"] == severities["paddle-logsumexp-inf"] == "edge"


def test_the_tables_name_only_known_traits_and_no_cause_twice():
    causes = [*torch.CAUSES, *mlx.CAUSES, *paddle.CAUSES]
    named = {trait for cause in causes for kind in cause.kinds for trait in (*kind.on, *kind.unless)}
    assert len(CAUSES) == len(causes)
    assert named <= set(get_args(Trait))


def test_the_docs_come_from_the_same_table(tmp_path):
    (tmp_path / "docs").mkdir()
    shutil.copy(ROOT / "README.md", tmp_path)
    runpy.run_path(str(ROOT / "tools/known_faults.py"))["main"]([FAULTS], tmp_path)
    title = CAUSES["torch-linalg-forward-over-forward"].title
    assert f"| {title} ([upstream]" in (tmp_path / "docs/known-faults.md").read_text()
    assert f"| PyTorch 2.13.0 | {title} |" in (tmp_path / "README.md").read_text()
    unseen = (tmp_path / "docs/known-faults.md").read_text().partition("PyTorch: seen only on other")[2]
    assert "With Intel's AMX" in unseen and title not in unseen
