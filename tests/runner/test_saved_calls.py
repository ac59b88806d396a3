"""`run --calls` and `repro --calls`, on calls that `repro --save` and a person wrote."""

import json
import subprocess
import sys

import pytest
from runner_helpers import BACKEND, cases_by_name, finish, read_lines, result_file, start, xbackend

BY_HAND = {"type": "call", "format": 1, "op": "abs", "args": [{"input": {"shape": [3, 9]}}]}


def write_calls(folder, *names):
    (folder / "calls").mkdir(exist_ok=True)
    for index, name in enumerate(names):
        (folder / "calls" / f"{index}.call.json").write_text(json.dumps(BY_HAND | {"name": name}))


def test_a_shrunk_fault_replays_on_any_backend_and_gives_a_script(tmp_path):
    case_id = "softmax/correctness/bfloat16/4096-zeros"
    assert xbackend(tmp_path, "repro", "-b", "mlx-cpu", case_id, "--save", "calls")[0] == 0
    assert (
        xbackend(tmp_path, "run", "-b", "mlx-cpu", "-b", "torch-cpu", "--calls", tmp_path / "calls")[0] == 0
    )
    found = {}
    for path in (tmp_path / "results").iterdir():
        header, line, _ = read_lines(path)
        found[header["framework"]] = line["id"], line["status"], line["adapter_status"]
        assert tmp_path.name not in path.read_text()
    assert found == {
        "mlx": (f"{case_id}-shrunk", "fail", "pass"),
        "torch": (f"{case_id}-shrunk", "pass", "pass"),
    }

    code, script = finish(
        start(tmp_path, "repro", "-b", "mlx-cpu", "--calls", "calls", stderr=subprocess.DEVNULL)
    )
    assert code == 0 and "mx.softmax(" in script
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 1


def test_a_users_case_is_saved_with_its_module(tmp_path):
    case = ("rescaled/invariance/float32/own", "--cases", "misbehaving:batch_dependent")
    assert xbackend(tmp_path, "repro", "-b", BACKEND, *case, "--save", "calls")[0] == 0
    assert xbackend(tmp_path, "run", "-b", BACKEND, "--calls", "calls")[0] == 0
    assert cases_by_name(tmp_path)["own-shrunk"]["status"] == "differs"


def test_saved_calls_are_filtered_and_catch_a_wrong_kernel(tmp_path):
    write_calls(tmp_path, "first", "second")
    arguments = ("--calls", "calls", "--case", "abs/correctness/float32/second")
    assert xbackend(tmp_path, "run", "-b", "misbehaving:wrong_abs", *arguments)[0] == 1
    assert {name: line["adapter_status"] for name, line in cases_by_name(tmp_path).items()} == {
        "second": "fail"
    }
    assert list(read_lines(result_file(tmp_path))[0]["selection"]) == ["case", "calls"]


@pytest.mark.parametrize(
    ("names", "arguments", "hint"),
    [
        (["a", "a"], ["run", "--calls", "calls"], "more than one case"),
        ([None], ["run", "--calls", "calls"], "0.call.json is not a usable call"),
        (["a", "b"], ["repro", "--calls", "calls"], "give the id of one"),
        ([], ["repro"], "give a CASE_ID"),
    ],
)
def test_a_mistake_exits_2(tmp_path, names, arguments, hint):
    write_calls(tmp_path, *names)
    code, output = xbackend(tmp_path, *arguments, "-b", BACKEND)
    assert code == 2
    assert hint in output
