"""Each repair's fault must still show under +raw. When one of these fails, upstream has fixed it: give the
repair a `before=` release, or delete it."""

import json
import subprocess
import sys

import xbackend as xb
import xbackend_suites
from xbackend._core.layer import Repair


def repairs(b):
    return [layer for layer in b.repairs() if isinstance(layer, Repair)]


def test_every_repair_names_its_fault_and_a_case_of_the_suite(b):
    ids = {case.id for case in xbackend_suites.cases(profile="full")}
    assert [repair.case for repair in repairs(b) if repair.case not in ids] == []
    assert all(repair.fault for repair in repairs(b))


def test_raw_shows_each_fault_and_the_adapter_mends_it(b, tmp_path):
    active = [repair for repair in repairs(b) if repair.applies_to(b)]
    wanted = sorted({repair.case for repair in active})
    command = [sys.executable, "-m", "xbackend", "run", "-b", b.name, "--profile", "full", "--out", tmp_path]
    subprocess.run([*command, *[word for case in wanted for word in ("--case", case)]], capture_output=True)
    (path,) = tmp_path.glob("*.jsonl")
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    cases = {line["id"]: line for line in lines if line["type"] == "case"}

    assert sorted(cases) == wanted
    on_any_machine = [repair.case for repair in active if not repair.varies_by_machine]
    assert [case for case in on_any_machine if cases[case]["status"] == "pass"] == []
    assert [case for case, line in cases.items() if line["adapter_status"] != "pass"] == []


def test_a_repair_is_held_to_its_releases_and_devices():
    b = xb.get_backend("mlx-cpu")

    def holds(**limits):
        return Repair("add", print, fault="none", **limits).applies_to(b)

    assert holds(since=b.version) and holds(before="100.0") and holds(devices=("cpu",))
    assert not (holds(before=b.version) or holds(since="100.0") or holds(devices=("gpu",)))
