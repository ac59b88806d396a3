"""A user's mistake gets its cause and exit 2; `xbackend` fails the test on any traceback."""

import subprocess
import sys

import pytest
from runner_helpers import BACKEND, read_lines, result_file, run_user_cases, xbackend

from xbackend_suites._model.errors import UsageError
from xbackend_suites._runner.backends import load_backend
from xbackend_suites._runner.selection import Selection, parse_shard

without_apple_gpu = pytest.mark.skipif(sys.platform == "darwin", reason="needs a machine without one")


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["-b", "mxl-cpu"], "mlx-cpu"),
        (["-b", BACKEND, "--op", "matmull"], "Nearest: matmul"),
        (["-b", BACKEND, "--baseline", "absent.jsonl"], "absent.jsonl"),
        (["-b", BACKEND, "--timeout", "0"], "positive"),
        (["-b", BACKEND, "--out", "/dev/null/results"], "can't write"),
    ],
)
def test_a_wrong_call_exits_2(tmp_path, arguments, hint):
    code, output = xbackend(tmp_path, "run", *arguments)
    assert code == 2
    assert hint in output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("filters", "hint"),
    [
        ({"dtype": ("bf16",)}, "bfloat16"),
        ({"check": ("gradients",)}, "Nearest: gradient"),
        ({"workload": ("none",)}, "Valid: "),
        ({"case": ("qr/gradient/float32",)}, "Nearest: qr/gradient/float32/"),
        ({"cases": ("absent:cases",)}, "No module named 'absent'"),
        ({"cases": ("os:absent",)}, "no attribute 'absent'"),
        ({"cases": ("os:getcwd",)}, "must be an xbackend_suites.Case"),
        ({"cases": ("mine.py",)}, "expected module:attribute"),
        ({"cases": ("misbehaving:twice",)}, "more than one case"),
    ],
)
def test_a_wrong_selection_says_what_would_work(filters, hint):
    with pytest.raises(UsageError, match=hint):
        Selection(**filters).resolve()


@pytest.mark.parametrize("text", ["0/2", "3/2", "1", "a/b", "1/0", "-1/2", ""])
def test_a_wrong_shard_is_refused(text):
    with pytest.raises(UsageError, match="K/N"):
        parse_shard(text)


def test_what_is_no_backend_is_refused():
    with pytest.raises(UsageError, match="not a backend"):
        load_backend("os:getcwd")


def test_selecting_no_case_exits_1(tmp_path):
    code, output = xbackend(tmp_path, "run", "-b", BACKEND, "--check", "gradient", "--op", "logical_and")
    assert code == 1
    assert "No case matches" in output
    assert not list(tmp_path.iterdir())


def test_a_backend_that_dies_on_import_exits_2(tmp_path):
    (tmp_path / "broken.py").write_text("import os; os.abort()")
    code, output = xbackend(tmp_path, *run_user_cases("stuck", "broken:backend"))
    assert code == 2
    assert "could not be loaded" in output


@without_apple_gpu
def test_the_cpu_fallback_says_so_and_is_recorded_as_the_cpu(tmp_path):
    code, output = xbackend(tmp_path, *run_user_cases("stuck", "mlx-gpu"), "--cpu-fallback")
    assert code == 0
    assert "Running on the CPU instead" in output
    assert read_lines(result_file(tmp_path))[0]["backend"] == "mlx-cpu"


@without_apple_gpu
def test_an_absent_gpu_is_an_error_unless_the_cpu_is_allowed(monkeypatch):
    with pytest.raises(UsageError):
        load_backend("mlx-gpu")
    monkeypatch.setenv("XBACKEND_REQUIRE_GPU", "1")
    for spec in ("mlx-gpu", "mlx"):
        with pytest.raises(UsageError, match="XBACKEND_REQUIRE_GPU"):
            load_backend(spec, cpu_fallback=True)
    assert load_backend("mlx-cpu").device == "cpu"


def test_without_the_suite_extra_the_command_names_what_to_install():
    program = "import sys; sys.modules['typer'] = None; from xbackend.__main__ import main; main()"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 2
    assert "pip install typer" in done.stderr
