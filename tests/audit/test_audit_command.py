import json
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from xbackend_suites._audit.report import read_report

SCRIPT = """
import sys
import mlx.core as mx
import helper

print("arguments:", sys.argv[1:], __name__)
mx.cumsum(mx.ones((2, helper.LENGTH), mx.bfloat16), axis=1)
if "--more" in sys.argv:
    mx.exp(mx.array([100.0]))
"""


def xbackend(folder, *words):
    command = [sys.executable, "-m", "xbackend", *words]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, encoding="utf-8")


def audit(folder, script, *words):
    (folder / "code").mkdir(exist_ok=True)
    (folder / "code/train.py").write_text(script)
    (folder / "code/helper.py").write_text("LENGTH = 1000")
    options, arguments = (
        (words[: words.index("--")], words[words.index("--") + 1 :]) if "--" in words else (words, ())
    )
    return xbackend(folder, "audit", *options, "code/train.py", *arguments)


def test_a_finding_from_the_report_to_a_script_and_a_baseline(tmp_path):
    run = audit(tmp_path, SCRIPT, "--save", "calls", "--json", "known.json", "--", "--help", "x")
    assert run.returncode == 1 and "arguments: ['--help', 'x'] __main__" in run.stdout
    assert "code/train.py:7" in run.stdout and "mlx-scan-16-bit" in run.stdout
    (finding,) = json.loads((tmp_path / "known.json").read_text(encoding="utf-8"))["findings"]
    assert finding["repro"] in run.stdout
    script = xbackend(tmp_path, *shlex.split(finding["repro"])[1:], "--shrink", "0")
    assert script.returncode == 0 and "mx.cumsum" in script.stdout

    known = tmp_path / "known.json"
    known.write_bytes(
        known.read_text(encoding="utf-8").replace('"kind"', '"why": "old", "kind"').encode("utf-16")
    )
    moved = audit(tmp_path, "\n\n" + SCRIPT, "--baseline", "known.json")
    assert moved.returncode == 0 and "accepts 1 finding" in moved.stdout
    more = audit(tmp_path, SCRIPT, "--baseline", "known.json", "--", "--more")
    assert more.returncode == 1 and "1 new finding" in more.stdout and "not-finite: exp(" in more.stdout


def test_a_crash_is_named_with_its_call_and_the_findings_before_it(tmp_path):
    dies = """
import os, torch

@torch.library.custom_op("mine::deadly", mutates_args=())
def deadly(x: torch.Tensor) -> torch.Tensor:
    os.abort()

deadly(torch.ones(3))
"""
    run = audit(tmp_path, SCRIPT + dies)
    assert run.returncode == 1 and "wrong: cumulative_sum" in run.stdout
    assert (
        "ended with SIGABRT" in run.stdout
        and "It died in mine.deadly(float32[3]): code/train.py:17" in run.stdout
    )


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        ("import mlx.core as mx\nmx.exp(mx.ones(3))\nraise SystemExit(0)", 0, "no finding in 1 judged call"),
        ("import mlx.core as mx\nmx.exp(mx.ones(3))\n1 / 0", 1, "ended with status 1"),
        ("print('no framework')", 2, "no call was judged"),
    ],
)
def test_exit_codes(tmp_path, script, status, words):
    run = audit(tmp_path, script)
    assert run.returncode == status and words in run.stdout
    assert sorted(path.name for path in tmp_path.iterdir()) == ["code"]


def test_mistakes_are_named_before_the_script_runs(tmp_path):
    (tmp_path / "other.json").write_text('{"type": "bench", "format": 1}')
    run = audit(tmp_path, "print('it ran')", "--baseline", "other.json")
    assert (run.returncode, run.stdout) == (2, "") and "other.json is not a report" in run.stderr
    assert "there is no script" in xbackend(tmp_path, "audit", "absent.py").stderr


def test_a_report_in_format_1_opens():
    report = read_report(Path(__file__).parent / "data/format1.json")
    assert [finding.cause for finding in report.findings] == [
        "mlx-scan-16-bit"
    ] and report.coverage.judged == 1
