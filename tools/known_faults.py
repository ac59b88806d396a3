"""Print docs/known-faults.md from one run of each release: python tools/known_faults.py results

Each row is one repair, shown by its case. It needs all three frameworks installed.
"""

import sys
from pathlib import Path

import xbackend as xb
from xbackend._core.layer import Repair, release
from xbackend_suites import _results

_HEAD = """\
# Known faults of the frameworks

What each framework's own ops get wrong or lack on a Linux x86-64 CPU. The adapters repair every row. Faults
reported on Apple GPUs, which could not be run, are in [Apple GPUs](apple.md).

`tools/known_faults.py` generates this page from result files. A row names the case that shows the fault,
and so its input: `xbackend repro -b NAME CASE` prints a stand-alone script on the smallest failing input.
In a result, the numbers after "for" are the inputs at that place. The matrix has every other case.
A release is listed only if its run had the case: the table of counts says how many each had.
"""
_SHOWN = ("fail", "error", "crash", "timeout", "unsupported", "differs")


def _cell(text: str, limit: int) -> str:
    return _results.plain(text, limit).replace("|", "\\|").replace("<", "&lt;")


def _counts(runs: list[_results.Run]) -> list[str]:
    lines = [f"| release | cases | {' | '.join(_SHOWN)} | ops with a wrong answer |", "|---" * 9 + "|"]
    for run in runs:
        statuses = [case["status"] for case in run.cases.values()]
        wrong = {case["op"] for case in run.cases.values() if case["status"] == "fail"}
        counts = " | ".join(f"{statuses.count(status):,}" for status in _SHOWN)
        name = f"{run.header['framework']} {run.header['version']}"
        lines.append(f"| {name} | {len(statuses):,} | {counts} | {len(wrong)} |")
    return lines


def _row(repair: Repair, runs: list[_results.Run]) -> str | None:
    showing = [run for run in runs if run.cases.get(repair.case, {}).get("status") in _SHOWN]
    if not showing:
        return None
    case, ops = showing[-1].cases[repair.case], [op for op in repair.ops if op in xb.OPS]
    named = "most ops" if len(ops) > 16 else ", ".join(f"`{op}`" for op in ops)
    result = case["message"] if case["status"] in ("fail", "differs") else case["status"]
    releases = ", ".join(run.header["version"] for run in showing)
    return f"| {named} | {_cell(repair.fault, 200)} | `{repair.case}` | {_cell(result, 130)} | {releases} |"


def page(paths: list[Path]) -> str:
    runs = [
        run for run in _results.load_all(paths) if run.header["device"] == "cpu" and not run.header["mode"]
    ]
    runs.sort(key=lambda run: (run.header["framework"], release(run.header["version"])))
    lines = [_HEAD, "## Cases by the framework's own status\n", *_counts(runs)]
    for framework, title in (("torch", "PyTorch"), ("mlx", "MLX"), ("paddle", "Paddle")):
        own = [run for run in runs if run.header["framework"] == framework]
        repairs = [
            layer for layer in xb.get_backend(f"{framework}-cpu").repairs() if isinstance(layer, Repair)
        ]
        rows = [_row(repair, own) for repair in repairs if "cpu" in (repair.devices or ("cpu",))]
        lines += [f"\n## {title}\n", "| ops | fault | case | result, and the right value | releases |"]
        lines += ["|---" * 5 + "|", *sorted(filter(None, rows))]
    return "\n".join(lines)


if __name__ == "__main__":
    print(page([Path(path) for path in sys.argv[1:]]))
