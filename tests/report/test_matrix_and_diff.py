import json
import subprocess
import sys

import pytest
from markdown_it import MarkdownIt
from result_samples import (
    FORMAT_1,
    case,
    digest,
    invoke,
    write_bench,
    write_hostile,
    write_results,
    write_run,
)

from xbackend_suites._model.errors import UsageError

A, B = "add/correctness/int8/a", "add/correctness/int8/b"


def render(folder):
    result = invoke("matrix", folder, "--out", folder, "--short", folder / "short.md")
    assert result.exit_code == 0
    return result.output, (folder / "matrix.md").read_text(), json.loads((folder / "matrix.json").read_text())


def test_the_markdown_has_each_result_beside_the_adapters(tmp_path):
    _, text, _ = render(write_results(tmp_path))
    assert text.index("## Summary") < text.index("### mine") < text.index("## Gradient")
    assert "| op | dtype | one-cpu 0.9 | one-cpu 0.10 | two-cpu 1.0 (incomplete) |" in text
    assert "| bmm | bfloat16 | ✓ → ✓ | **fail** → ✓ | ✓ → ✓ |" in text
    assert "| qr | float32 | unsupported → ✓ | unsupported → ✓ | *not run* |" in text
    assert "| fail → pass | 812 / 4 | got 256, expected 2048 |" in text
    assert "| one-cpu 0.10 vs two-cpu 1.0 (incomplete) | own | 1 | 1 | 1 | 0 | two-cpu 1.0: 1 |" in text
    assert "| Framework's own | fixed | 1 | exp (1) |" in text
    short = (tmp_path / "short.md").read_text()
    assert "| one-cpu 0.10 | gradient | bmm (1) |" in short
    assert "## Gradient" not in short


def test_dtypes_that_fare_alike_share_a_row(tmp_path):
    lines = [case(f"add/correctness/{dtype}/a") for dtype in ("float32", "int8", "float16")]
    write_run(tmp_path / "a.jsonl", [*lines, case("add/correctness/float16/b", "fail", "error")])
    _, text, _ = render(tmp_path)
    assert "| add | int8, float32 | ✓ → ✓ |\n| add | float16 | **fail** 1/2 → **error** 1/2 |" in text
    assert "| add/correctness/float16/b | fail → error |" in text


def test_a_cell_has_its_worst_severity_and_no_dtype_that_the_device_lacks(tmp_path):
    lacking = {"adapter_message": "the device has no complex128"}
    lines = [
        case("mine/correctness/int8/a", "crash", severity="edge"),
        case("mine/correctness/int8/b", "error", severity="serious"),
        case("mine/gradient/float32/a", "fail", severity="documented", cause="from-a-newer-suite"),
        case("mine/gradient/float32/b", "unsupported", "unsupported", **lacking),
        case("other/gradient/float32/a"),
        case("other/gradient/float32/b", "unsupported", "unsupported", **lacking),
    ]
    write_run(tmp_path / "a.jsonl", lines)
    _, text, document = render(tmp_path)
    assert "| mine | int8 | **error** 1/2 → ✓ |" in text
    assert "| mine | float32 | fail (documented) → ✓ |\n| other | float32 | ✓ → ✓ |" in text
    assert [(cause["name"], cause["severity"]) for cause in document["causes"]] == [
        ("unknown-mine", "serious"),
        ("from-a-newer-suite", "documented"),
    ]


def test_outputs_agree_only_where_both_are_right(tmp_path):
    write_run(
        tmp_path / "a.jsonl", [case(A, "fail", output=digest("a")), case(B, "fail", output=digest("a"))]
    )
    lines = [case(A, "fail", output=digest("a")), case(B, output=digest("b"))]
    write_run(tmp_path / "b.jsonl", lines, "two-cpu")
    _, text, document = render(tmp_path)
    raw = document["comparisons"][0]["own"]
    assert (raw["both_wrong"], raw["supports"]) == ([A], {B: "right"})
    assert "| own | 1 (1 both wrong) | 0 | 1 | 0 |" in text


def test_the_json(tmp_path):
    *_, document = render(write_results(tmp_path))
    new = document["columns"][1]
    assert (new["own"], new["adapter"], new["repaired"]) == (
        {"pass": 2, "unsupported": 1, "fail": 1},
        {"pass": 4},
        2,
    )
    assert [column["complete"] for column in document["columns"]] == [True, True, False]
    assert document["cells"][-1]["op"] == "qr"
    assert document["cells"][-1]["results"][2] is None
    pair = document["comparisons"][2]
    assert (pair["own"]["verdicts"], document["case_ids"][1]) == ("aRs.", "bmm/gradient/bfloat16/small")
    assert pair["own"]["supports"] == {"bmm/gradient/bfloat16/small": "right"}
    assert pair["adapter"]["counts"] == {
        "same bits": 2,
        "agree": 1,
        "disagree": 0,
        "no output": 0,
        "unreadable": 0,
    }
    assert {change["kind"] for change in document["changes"][0]["cases"]} == {"broke", "fixed"}


@pytest.mark.parametrize(
    ("left", "right", "supported"),
    [
        ("pass", "fail", "left"),
        ("differs", "pass", "right"),
        ("pass", "pass", "both"),
        ("fail", "fail", "neither"),
        ("differs", "fail", "left"),
        ("fail", "differs", "neither"),
    ],
)
def test_which_side_the_reference_supports(tmp_path, left, right, supported):
    write_run(tmp_path / "a.jsonl", [case(A, left, output=digest("a")), case(B, output=["junk"])])
    write_run(
        tmp_path / "b.jsonl", [case(A, right, output=digest("b", 99)), case(B, output=["junk"])], "two-cpu"
    )
    raw = render(tmp_path)[2]["comparisons"][0]["own"]
    assert raw["supports"] == {A: supported}
    assert raw["counts"]["unreadable"] == 1


@pytest.mark.parametrize(
    ("fields", "reason"), [({"seed": 1}, "seeds"), ({"suite_version": "2"}, "suite versions")]
)
def test_other_inputs_are_never_cross_compared(tmp_path, fields, reason):
    write_run(tmp_path / "a.jsonl", [case(A, output=digest("a"))])
    write_run(tmp_path / "b.jsonl", [case(A, output=digest("a"))], "two-cpu", **fields)
    printed, text, document = render(tmp_path)
    assert document["comparisons"][0]["own"] is None
    assert f"different {reason}" in printed
    assert f"different {reason}" in text


def test_a_strangers_text_stays_text(tmp_path):
    printed, text, _ = render(write_hostile(tmp_path))
    printed += invoke("diff", tmp_path / "<b>1.jsonl", tmp_path / "<b>2.jsonl").output
    assert "[red]" in printed
    for shown in (printed, text, (tmp_path / "short.md").read_text()):
        assert "\x1b" not in shown and "\u202e" not in shown and "\n# c" not in shown
    assert "<" not in text and "{{" not in text
    html = MarkdownIt().enable("table").render(text)
    assert "<img" not in html and "<a " not in html and "<code>b" not in html
    assert "&lt;img src=x onerror=alert(1)&gt;[red]|[a](http://x.invalid) `b` {{7*7}}" in html
    assert "<img" not in (tmp_path / "index.html").read_text()


def test_benchmarks_join_the_matrix(tmp_path):
    write_bench(tmp_path / "renamed.json")
    render(tmp_path)
    _, text, document = render(tmp_path)  # The first matrix.json is now among the inputs.
    assert "| qr | 400 ms (host) | 100 ms = 0.25× |\n| svd | over 60 s | wrong result |" in text
    assert len(document["benchmarks"]) == 1


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"format": 2}, "newer"),
        ({"simulated": True}, "simulated"),
        ({"rows": [{"label": "qr", "cells": []}]}, "0 cells for 2 columns"),
        ({"columns": [{"name": "a", "baseline": 5}]}, '"baseline" must be'),
    ],
)
def test_bad_benchmark_files(tmp_path, fields, message):
    with pytest.raises(UsageError, match=f"bench-x.json.*{message}"):
        invoke("matrix", write_bench(tmp_path / "bench-x.json", **fields), "--out", tmp_path)


def test_what_matrix_refuses(tmp_path):
    with pytest.raises(UsageError, match="no result files"):
        render(tmp_path)
    simulated = write_run(tmp_path / "mps.jsonl", [case(A)], simulated=True)
    with pytest.raises(UsageError, match=r"mps\.jsonl.*simulated"):
        render(tmp_path)
    assert not (tmp_path / "matrix.md").exists()
    with pytest.raises(UsageError, match="output folder"):
        invoke("matrix", FORMAT_1, "--out", simulated)


def test_a_run_cut_before_its_first_case_has_a_column(tmp_path):
    write_run(tmp_path / "a.jsonl", [], end=False)
    assert "one-cpu 1.0 is incomplete" in render(tmp_path)[0]


def test_matrix_needs_no_framework(tmp_path):
    hide = "import sys, runpy; sys.modules.update(torch=None, mlx=None, paddle=None); "
    command = [sys.executable, "-c", hide + "runpy.run_module('xbackend', run_name='__main__')"]
    subprocess.run([*command, "matrix", FORMAT_1, "--out", tmp_path], check=True)
    assert {path.name for path in tmp_path.iterdir()} == {"matrix.md", "matrix.json", "index.html"}


@pytest.mark.parametrize(
    ("old", "new", "kind", "exit_code"),
    [
        ("pass", "fail", "broke", 1),
        ("pass", "unsupported", "broke", 1),
        ("fail", "crash", "broke", 1),
        ("crash", "pass", "fixed", 0),
        ("unsupported", "pass", "fixed", 0),
        ("crash", "fail", "changed", 0),
    ],
)
def test_diff(tmp_path, old, new, kind, exit_code):
    before = write_run(tmp_path / "old.jsonl", [case(A, old), case(B)])
    after = write_run(tmp_path / "new.jsonl", [case(A, new)], version="2.0")
    result = invoke("diff", before, after)
    assert result.exit_code == exit_code
    assert f"{kind:8}{A}  {old} → {new}" in result.output
    assert "1 case ran only in the old" in result.output
    assert invoke("diff", before, after, "--only", "adapter").exit_code == 0


def test_diff_pairs_folders_by_backend(tmp_path):
    for folder, status in (("old", "pass"), ("new", "error")):
        write_run(tmp_path / folder / "1.jsonl", [case(A, "fail")])
        write_run(tmp_path / folder / "2.jsonl", [case(A, "pass", status)], "two-cpu")
    write_run(tmp_path / "old" / "3.jsonl", [case(A)], "three-cpu")
    result = invoke("diff", tmp_path / "old", tmp_path / "new")
    assert result.exit_code == 1
    assert result.output.count("pass → error") == 1
    assert "fail →" not in result.output
    assert "three-cpu 1.0 is only in" in result.output


def test_diff_calls_nothing_safe_without_evidence(tmp_path):
    before = write_run(tmp_path / "old.jsonl", [case(A), case(B)])
    result = invoke("diff", before, write_run(tmp_path / "cut.jsonl", [case(A)], end=False, seed=3))
    assert result.exit_code == 1
    assert "incomplete" in result.output and "different seeds" in result.output
    with pytest.raises(UsageError, match="share no"):
        invoke("diff", before, FORMAT_1)
