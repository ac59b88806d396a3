import re
import signal
import subprocess
import sys

import pytest
from runner_helpers import BACKEND, finish, start, xbackend

import xbackend_suites
from xbackend_suites._cases.saved import load_calls

pytest.importorskip("mlx.core")


def fuzz(folder, backend, *arguments):
    return xbackend(folder, "fuzz", "-b", backend, "--out", "faults", *arguments)


def assert_the_catalog_misses(backend, op, dtype):
    import planted

    for case in xbackend_suites.cases(op=op, dtype=dtype, profile="full"):
        xbackend_suites.check(getattr(planted, backend), case)


def test_a_right_backend_exits_0_and_saves_nothing(tmp_path):
    code, output = fuzz(tmp_path, BACKEND, "--count", 240)
    assert code == 0, output
    assert "210 calls and 30 programs" in output
    assert not (tmp_path / "faults").exists()


def test_a_fault_that_the_catalog_misses_is_found_shrunk_and_saved(tmp_path):
    assert_the_catalog_misses("forgets_eps", "rms_norm", "float16")
    arguments = "--op", "rms_norm", "--dtype", "float16", "--count", 500
    code, output = fuzz(tmp_path, "planted:forgets_eps", *arguments)
    assert code == 1, output
    assert re.search(r"rms_norm\(float16\[(1,)*(8|9)\], (None, )?eps=", output), output
    assert len(load_calls(tmp_path / "faults")) == 1
    assert xbackend(tmp_path, "run", "-b", "planted:forgets_eps", "--calls", "faults")[0] == 1
    assert xbackend(tmp_path, "run", "-b", BACKEND, "--calls", "faults")[0] == 0


def test_a_program_finds_a_dropped_gradient_that_is_multiplied_by_0(tmp_path):
    code, output = fuzz(tmp_path, "planted:multiplies_by_zero", "--op", "program", "--count", 300)
    assert code == 1, output
    (program,) = load_calls(tmp_path / "faults")
    assert [step.op for step in program.steps] == ["relu"]
    assert "is nan, expected 0" in output
    assert xbackend(tmp_path, "run", "-b", "planted:multiplies_by_zero", "--calls", "faults")[0] == 1
    assert xbackend(tmp_path, "run", "-b", BACKEND, "--calls", "faults")[0] == 0


def test_repro_writes_a_saved_program_as_a_script(tmp_path):
    assert fuzz(tmp_path, f"{BACKEND}+raw", "--op", "program", "--count", 100, "--shrink", 3)[0] == 1
    program = next(call for call in load_calls(tmp_path / "faults") if call.check == "gradient")
    process = start(
        tmp_path, "repro", "-b", BACKEND, "--calls", "faults", program.id, stderr=subprocess.DEVNULL
    )
    code, script = finish(process)
    assert code == 0
    assert "xbackend" not in script
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 1


def test_a_crash_is_a_fault_and_the_run_goes_on(tmp_path):
    code, output = fuzz(tmp_path, "planted:crashes", "--op", "negative", "--count", 6, "--shrink", 0)
    assert code == 1
    assert "crash: the process was killed by signal 11" in output
    assert re.search(r"6 calls and 0 programs.*\d pass, .*\d crash", output), output
    assert all(len(call.inputs[0].lengths(call.all_sizes)) == 3 for call in load_calls(tmp_path / "faults"))


def test_a_hang_is_a_fault_and_the_run_goes_on(tmp_path):
    arguments = "--op", "negative", "--dtype", "int16", "--dtype", "int32", "--count", 5
    code, output = fuzz(tmp_path, "planted:hangs", *arguments, "--timeout", 2, "--shrink", 0)
    assert code == 1
    assert re.search(r"5 calls and 0 programs.*\d pass, \d timeout", output), output
    assert {call.dtype for call in load_calls(tmp_path / "faults")} == {"int16"}


@pytest.mark.parametrize(
    ("backend", "op", "symptom"),
    [("varies_by_batch", "sum", "elements change"), ("has_its_own_bits", "exp", "has other bits on")],
)
def test_a_mode_is_held_to_its_promise(tmp_path, backend, op, symptom):
    code, output = fuzz(tmp_path, f"planted:{backend}", "--op", op, "--dtype", "float32", "--count", 60)
    assert code == 1
    assert symptom in output


def test_an_interrupted_run_gives_a_summary_and_exits_1(tmp_path):
    process = start(tmp_path, "fuzz", "-b", BACKEND, "--op", "negative", "--seconds", 90)
    assert any(" draws, " in line for line in process.stdout)
    process.send_signal(signal.SIGTERM)
    code, output = finish(process)
    assert code == 1
    assert "Stopped early" in output


def test_a_users_op_is_run_fuzzed_and_replayed(tmp_path):
    assert xbackend(tmp_path, "run", "-b", BACKEND, "--op", "planted:SWIGLU", "--dtype", "float16")[0] == 0
    assert fuzz(tmp_path, BACKEND, "--op", "planted:SWIGLU", "--count", 60)[0] == 0
    code, output = fuzz(tmp_path, BACKEND, "--op", "planted:BAD_SWIGLU", "--count", 60, "--shrink", 1)
    assert code == 1
    assert "swiglu(float32[" in output
    assert xbackend(tmp_path, "run", "-b", BACKEND, "--calls", "faults")[0] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--op", "sofmax"], "Nearest: softmax"),
        (["--dtype", "float8"], "unknown dtype"),
        (["--op", "softmax", "--dtype", "int8"], "softmax can't be drawn in int8"),
        (["--seconds", "0"], "positive number"),
        (["--op", "planted:right"], "must be an xbackend_suites.Op"),
        (["--op", "planted:MISTYPED"], "the reference of mistyped fails on its sample 'plain'"),
    ],
)
def test_a_mistake_exits_2_and_names_its_cause(tmp_path, arguments, message):
    code, output = fuzz(tmp_path, BACKEND, *arguments)
    assert code == 2
    assert message in output
