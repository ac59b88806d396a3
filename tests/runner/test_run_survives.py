"""A run outlives its workers, and its workers never outlive it."""

import importlib
import os
import signal

import psutil
import pytest
from runner_helpers import (
    cases_by_name,
    finish,
    read_lines,
    result_file,
    run_user_cases,
    start,
    wait_until,
    xbackend,
)

from xbackend_suites._runner.worker import NoAnswer, Worker

DEATHS = {"segfault": "crash", "hang": "timeout", "exit": "crash", "after": "pass"}


@pytest.mark.parametrize(
    ("cases", "side", "other_side", "exit_code"),
    [("raw_deaths", "", "adapter_", 0), ("adapter_deaths", "adapter_", "", 1)],
)
def test_a_death_is_recorded_against_its_case_and_side(tmp_path, cases, side, other_side, exit_code):
    code, output = xbackend(tmp_path, *run_user_cases(cases), "--timeout", 2)
    lines = cases_by_name(tmp_path)
    assert code == exit_code, output
    assert {name: line[f"{side}status"] for name, line in lines.items()} == DEATHS
    assert {line[f"{other_side}status"] for line in lines.values()} == {"pass"}
    assert "Segmentation fault" in lines["segfault"][f"{side}message"]
    assert "status 0" in lines["exit"][f"{side}message"]
    assert "DLASCL" in lines["exit"][f"{side}message"]
    assert read_lines(result_file(tmp_path))[-1]["type"] == "end"


def test_a_long_chain_of_imports_is_no_hang_and_one_stuck_import_is(tmp_path, monkeypatch):
    for link in range(8):
        (tmp_path / f"link{link}.py").write_text(f"import time; time.sleep(0.3); import link{link + 1}")
    (tmp_path / "link8.py").write_text("")
    (tmp_path / "stuck.py").write_text("import time; time.sleep(600)")
    monkeypatch.syspath_prepend(tmp_path)
    with Worker() as worker:
        assert worker.call(eval, "__import__('link0').__name__", limit=1.5) == "link0"
        with pytest.raises(NoAnswer, match="no answer"):
            worker.call(importlib.import_module, "stuck", limit=0.5)


@pytest.fixture(scope="module")
def corrupted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corrupted")
    code, output = xbackend(
        folder, *run_user_cases("corruption"), env={"HOME": "/home/some one", "LOGNAME": "someone"}
    )
    assert code == 0, output
    return folder


def test_damage_by_a_raw_call_is_blamed_on_no_later_case(corrupted):
    victim = cases_by_name(corrupted)["victim"]
    assert (victim["status"], victim["adapter_status"]) == ("pass", "pass")
    assert "Segmentation fault" in victim["message"]


def test_no_case_follows_a_write_out_of_range_in_its_process(tmp_path):
    xbackend(tmp_path, *run_user_cases("stray_write"))
    assert {name: line["status"] for name, line in cases_by_name(tmp_path).items()} == {
        "stray": "fail",
        "victim": "pass",
    }


def test_an_exit_from_python_is_a_crash(corrupted):
    assert cases_by_name(corrupted)["sys-exit"]["message"] == "the process exited with status 0"


def test_printing_disturbs_nothing(corrupted):
    noisy = cases_by_name(corrupted)["noisy"]
    assert (noisy["status"], noisy["adapter_status"]) == ("pass", "pass")


def test_the_default_timeout_tells_a_slow_case_from_a_hang(corrupted):
    lines = cases_by_name(corrupted)
    assert (lines["slow"]["status"], lines["hang"]["status"]) == ("pass", "timeout")


def test_a_message_loses_user_host_and_home(corrupted):
    message = cases_by_name(corrupted)["secrets"]["message"]
    assert "[private]@[private] can't open .../kernel.so" in message
    assert "some" not in result_file(corrupted).read_text()


def _alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda stop: stop.name)
def test_a_stopped_run_leaves_its_results_and_no_process(tmp_path, stop):
    run = start(
        tmp_path,
        *run_user_cases("stuck"),
        "--timeout=600",
        env={"STUCK": "1"},
        process_group=0,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    )
    try:
        wait_until(lambda: (tmp_path / "hanging").exists() or run.poll() is not None)
        children = psutil.Process(run.pid).children(recursive=True)
        os.killpg(run.pid, stop)  # as a terminal does
    finally:
        code, output = finish(run)
    assert children
    wait_until(lambda: not any(map(_alive, children)))
    assert [line["type"] for line in read_lines(result_file(tmp_path))] == ["run", "case"]
    if stop != signal.SIGKILL:
        assert code == 1
        assert "stopped after 1 of 3 cases" in output


def test_a_probe_that_dies_or_raises_is_recorded_against_its_case(tmp_path):
    wanted = [
        word for op in ("sin", "cos", "tan", "exp") for word in ("--case", f"{op}/correctness/float32/plain")
    ]
    code, output = xbackend(tmp_path, "run", "-b", "misbehaving:bad_probes", *wanted, "--timeout", 2)
    *lines, end = read_lines(result_file(tmp_path))[1:]
    assert (code, end["type"], "Traceback" in output) == (1, "end", False), output
    assert {line["op"]: (line["status"], line["adapter_status"], line["route"]) for line in lines} == {
        "sin": ("pass", "crash", None),
        "cos": ("pass", "timeout", None),
        "tan": ("pass", "error", None),
        "exp": ("pass", "pass", "native"),
    }
