"""What a run writes, and how it exits."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from runner_helpers import (
    BACKEND,
    cases_by_name,
    finish,
    read_lines,
    result_file,
    run_user_cases,
    start,
    wait_until,
    xbackend,
)

from xbackend_suites import _results
from xbackend_suites._cli.display import how_to_send_in
from xbackend_suites._model.errors import UsageError
from xbackend_suites._runner.machine import scrub
from xbackend_suites._runner.pipeline import Settings
from xbackend_suites._runner.result_file import ResultFile, file_name
from xbackend_suites._runner.selection import Selection
from xbackend_suites._runner.tally import Tally, is_plain_built_in

RUN = ("run", "-b", BACKEND, "--op", "abs", "--op", "sum", "--seed", 3)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    code, output = xbackend(folder, *RUN)
    assert code == 0, output
    return result_file(folder)


def test_the_file_says_what_ran(whole):
    header, *cases, end = read_lines(whole)
    assert (header["backend"], header["framework"], header["device"]) == (BACKEND, "mlx", "cpu")
    assert (header["seed"], header["selection"], header["simulated"]) == (3, {"op": ["abs", "sum"]}, False)
    assert header["planned"] == len(cases) == end["cases"]
    assert {case["op"] for case in cases} == {"abs", "sum"}
    assert all(case["route"] for case in cases)
    assert _results.load(whole).complete


def test_merged_shards_equal_one_run(whole, tmp_path):
    for shard in ("1/2", "2/2"):
        assert xbackend(tmp_path, *RUN, "--shard", shard)[0] == 0
    shards = _results.load_all([tmp_path])
    (merged,) = _results.merge(shards)
    assert merged.complete
    assert merged.cases == _results.load(whole).cases
    assert sum(len(shard.cases) for shard in shards) == len(merged.cases)


def test_a_file_cut_inside_a_line_is_resumed(whole, tmp_path):
    lines = whole.read_text().splitlines(keepends=True)
    # A rerun of this case would not give this message.
    lines[1] = lines[1].replace('"message": "', '"message": "kept')
    cut = tmp_path / whole.name
    cut.write_text("".join(lines[:4]) + lines[4][:50])
    assert xbackend(tmp_path, *RUN, "--out", ".", "--resume")[0] == 0
    assert cut.read_text().splitlines(keepends=True)[:-1] == lines[:-1]
    assert _results.load(cut).complete


def test_another_suite_version_is_not_resumed(whole, tmp_path):
    copy = Path(shutil.copy(whole, tmp_path))
    file = ResultFile(copy)
    with pytest.raises(UsageError, match="suite_version"):
        list(file.resume(read_lines(whole)[0] | {"suite_version": "other"}))
    with pytest.raises(UsageError, match="another run is writing"):
        ResultFile(copy)
    file.close()
    assert copy.read_bytes() == whole.read_bytes()


def test_a_baseline_excuses_only_what_was_as_bad(tmp_path):
    assert xbackend(tmp_path, *run_user_cases("flaky"))[0] == 1
    against_itself = (*run_user_cases("flaky"), "--baseline", result_file(tmp_path))
    assert xbackend(tmp_path, *against_itself)[0] == 0
    code, output = xbackend(tmp_path, *against_itself, env={"BREAK": "1"})
    assert code == 1
    assert "float32/new" in output
    assert "float32/old" not in output


def test_a_replaced_op_is_what_is_judged(tmp_path):
    code, _ = xbackend(tmp_path, "run", "-b", "misbehaving:wrong_abs", "--op", "abs", "--dtype", "float32")
    verdicts = {
        (line["status"], line["adapter_status"], line["route"]) for line in cases_by_name(tmp_path).values()
    }
    assert code == 1
    assert ("pass", "fail", "custom") in verdicts
    assert result_file(tmp_path).name.startswith("mine_")


def test_a_simulated_device_is_recorded_as_such(tmp_path):
    assert xbackend(tmp_path, *run_user_cases("stuck", "misbehaving:simulated"))[0] == 0
    header = read_lines(result_file(tmp_path))[0]
    assert (header["backend"], header["simulated"]) == ("mlx-gpu+simulated", True)


def test_each_kind_of_run_has_a_separate_file():
    header = {"backend": "torch-cuda:1", "version": "2.13.0", "platform": "linux-x86_64", "chip": "A/B (R)"}
    base = Selection()
    selections = [
        base,
        *[replace(base, **change) for change in ({"profile": "full"}, {"huge": True}, {"shard": (1, 2)})],
        *[replace(base, op=ops) for ops in (("qr",), ("qr", "svd"), ("a" * 300,), ("a" * 301,))],
        replace(base, workload=("qr",)),
    ]
    names = [file_name(header, Settings(selection)) for selection in selections]
    names.append(file_name(header, Settings(base, seed=1)))
    names += [file_name(header | {key: "x"}, Settings(base)) for key in header]
    assert len(set(names)) == len(names)
    assert names[0] == "torch-cuda-1_2.13.0_linux-a-b_quick.jsonl"
    assert all(len(name) < 150 for name in names)
    assert replace(base, op=("svd", "qr", "qr")).label() == replace(base, op=("qr", "svd")).label()


@pytest.mark.parametrize(
    ("text", "scrubbed"),
    [
        ("in '/Users/ann/venv/lib/core.so'", "in '.../core.so'"),
        ("(at /paddle/phi/kernel.cc:12)", "(at .../kernel.cc:12)"),
        ("qr/gradient/float32/tall: |a|/|b| is 1/2/3, a square root", None),
    ],
)
def test_scrubbing_removes_folders_and_nothing_else(text, scrubbed):
    assert scrub(text) == (scrubbed or text)


def test_only_a_real_mac_is_asked_for_its_file():
    path, mac = Path("results/a.jsonl"), {"platform": "darwin-arm64", "simulated": False}
    assert "gzip -c results/a.jsonl > community-results/a.jsonl.gz" in how_to_send_in(mac, path)
    assert how_to_send_in(mac | {"simulated": True}, path) is None
    assert how_to_send_in(mac | {"platform": "linux-x86_64"}, path) is None


def test_a_line_has_its_call_and_a_fault_its_cause_and_severity(tmp_path):
    names = ("4096-zeros", "last-axis")
    cases = [word for name in names for word in ("--case", f"softmax/correctness/bfloat16/{name}")]
    assert xbackend(tmp_path, "run", "-b", BACKEND, *cases)[0] == 0
    lines = cases_by_name(tmp_path)
    assert [[lines[name][field] for field in ("call", "cause", "severity")] for name in names] == [
        ["softmax(bfloat16[4096])", "mlx-softmax-16-bit-sum", "documented"],
        ["softmax(bfloat16[2,3,5], axis=-1)", None, None],
    ]


def test_a_failed_rerun_loses_nothing_and_can_be_resumed(tmp_path):
    assert xbackend(tmp_path, *run_user_cases("stuck"))[0] == 0
    path = result_file(tmp_path)
    finished, partial = path.read_bytes(), path.with_name(f"{path.name}.partial")
    rerun = start(tmp_path, *run_user_cases("stuck"), "--timeout", 300, env={"STUCK": "1"})
    wait_until(lambda: (tmp_path / "hanging").exists() and partial.read_text().count("\n") == 2)
    rerun.terminate()
    code, output = finish(rerun)
    assert (code, path.read_bytes()) == (1, finished)
    assert "finished results are still in" in output
    code, output = xbackend(tmp_path, *run_user_cases("stuck"), "--resume")
    assert (code, list(path.parent.iterdir())) == (0, [path])
    assert "Resuming after 1 of them" in output
    assert _results.load(path).complete


def test_an_adapter_that_declines_turns_the_run_red(tmp_path):
    assert xbackend(tmp_path, *run_user_cases("declining"))[0] == 0
    code, output = xbackend(tmp_path, *run_user_cases("declining"), env={"BREAK": "1"})
    assert code == 1
    assert "unsupported negative/correctness/float32/declined: no more" in output


@pytest.mark.parametrize(
    ("backend", "fields", "before", "succeeds"),
    [
        ("mlx-cpu", {}, None, False),
        ("mlx-cpu", {}, "unsupported", True),
        ("mlx-cpu", {"route": "missing"}, None, True),
        (
            "mlx-cpu",
            {"adapter_message": "add(complex64, float64): mlx-cpu has no complex128; use"},
            None,
            True,
        ),
        ("mlx-cpu", {"adapter_message": "the device has no compiler: g++ is not installed"}, None, True),
        ("mlx-cpu", {"route": "missing"}, "pass", False),
        ("mlx-cpu+reproducible", {}, None, True),
        ("mlx-cpu+reproducible", {}, "pass", False),
        ("mine", {}, None, True),
    ],
)
def test_when_unsupported_is_a_problem(backend, fields, before, succeeds):
    header = {"backend": backend, "framework": "mlx", "device": "cpu"}
    tally = Tally(1, {"a": before} if before else {}, must_serve=is_plain_built_in(header))
    line = {"id": "a", "op": "add", "status": "pass", "adapter_status": "unsupported", "route": "native"}
    tally.add(line | fields)
    assert tally.succeeded == succeeds
