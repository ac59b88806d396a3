"""Made-up result files, for the tests of the reader and the reports."""

import json
from pathlib import Path

import typer
from typer.testing import CliRunner

from xbackend_suites._cli import reports

# Real runs of a few ops, two releases of MLX among them, and a benchmark beside broken kernels.
REAL = Path(__file__).parent / "data" / "real"
FORMAT_1 = Path(__file__).parent / "data" / "format1.jsonl"
HOSTILE = (
    "</script><!--<img src=x onerror=alert(1)>[red]"
    "|[a](http://x.invalid) `b` {{7*7}} \x1b[2J\u202e\ud800\n# c"
)


def digest(bits, off=0.0):
    return {"bits": bits, "off": [off]}


def case(case_id, status="pass", adapter_status="pass", **fields):
    op, check, dtype, *_ = case_id.split("/")
    line = {"type": "case", "id": case_id, "op": op, "check": check, "dtype": dtype, "route": "native"}
    return line | {"status": status, "adapter_status": adapter_status} | fields


def write_run(path, cases, backend="one-cpu", end=True, **fields):
    header = {
        "type": "run",
        "format": 1,
        "backend": backend,
        "framework": backend.partition("-")[0],
        "version": "1.0",
        "device": "cpu",
        "platform": "linux-x86_64",
        "chip": "Chip A",
        "date": "2026-01-02T03:04:05Z",
        "profile": "quick",
        "seed": 0,
        "suite_version": "1",
    }
    lines = [header | fields, *cases, *([{"type": "end", "cases": len(cases)}] if end else [])]
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def write_bench(path, **fields):
    def cell(seconds, outcome="ok", **more):
        return {"outcome": outcome, "seconds": seconds, "repeats": 5 if seconds else 0} | more

    table = {
        "type": "bench",
        "format": 1,
        "name": "linalg",
        "title": "Linear algebra",
        "date": "2026-01-02T03:04:05Z",
        "platform": "linux-x86_64",
        "chip": "Chip A",
        "cores": 2,
        "repeats": 5,
        "time_limit": 60,
        "backends": [{"name": "one-cpu", "framework": "one", "version": "1.0", "device": "cpu"}],
        "columns": [{"name": "slow"}, {"name": "fast", "baseline": 0}],
        "rows": [
            {"label": "qr", "cells": [cell(0.4, host=True), cell(0.1)]},
            {"label": "svd", "cells": [cell(None, "timeout"), cell(None, "wrong", message="bad residual")]},
        ],
    }
    path.write_text(json.dumps(table | fields))
    return path


def write_results(folder):
    """Two releases of one backend, and a cut run of another."""
    wrong = {"error": 812.5, "bound": 4, "message": "got 256, expected 2048", "adapter_error": 0.5}
    same = {"output": digest("a"), "adapter_output": digest("a")}
    close = {"output": digest("b", 0.5), "adapter_output": digest("a")}
    far = {"output": digest("c", 200.0), "adapter_output": digest("b", 0.1)}
    bmm, bmm_16 = "bmm/correctness/float32/small", "bmm/gradient/bfloat16/small"
    exp, qr = "exp/correctness/float32/small", "qr/gradient/float32/tall"
    new = [
        case(bmm, workload="mine", **same),
        case(bmm_16, "fail", route="upcast", workload="mine", **wrong, **far),
        case(exp, **same),
        case(qr, "unsupported", route="composed", adapter_output=digest("a")),
    ]
    old = [
        case(bmm, workload="mine", **same),
        case(bmm_16, workload="mine"),
        case(exp, "crash"),
        case(qr, "unsupported"),
    ]
    other = [case(bmm, workload="mine", **close), case(bmm_16, workload="mine", **same), case(exp, **same)]
    write_run(folder / "new.jsonl", new, version="0.10")
    write_run(folder / "old.jsonl", old, version="0.9")
    write_run(folder / "two.jsonl", other, backend="two-cpu", end=False, planned=4)
    return folder


def write_hostile(folder):
    """Every text field holds markup, terminal escapes and a lone surrogate."""
    texts = ("id", "op", "check", "dtype", "workload", "route", "call", "cause", "message", "adapter_message")
    fields = (
        "backend",
        "framework",
        "device",
        "platform",
        "chip",
        "os_release",
        "date",
        "profile",
        "suite_version",
    )
    for version, status in (("1", "pass"), ("2", "fail")):
        outputs = {"output": digest(version, 9.0 * int(version))}
        line = case("a/b/c", status, status, **dict.fromkeys(texts, HOSTILE), **outputs)
        write_run(
            folder / f"<b>{version}.jsonl",
            [line],
            version=version + HOSTILE,
            end=False,
            **dict.fromkeys(fields, HOSTILE),
        )
    row = {"label": HOSTILE, "cells": [{"outcome": "error", "repeats": 0, "message": HOSTILE}]}
    bench_texts = dict.fromkeys(("title", "note", "chip", "platform", "date"), HOSTILE)
    write_bench(folder / "bench-x.json", columns=[{"name": HOSTILE}], rows=[row], **bench_texts)
    return folder


def invoke(*arguments):
    app = typer.Typer()
    app.command()(reports.matrix)
    app.command()(reports.diff)
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
