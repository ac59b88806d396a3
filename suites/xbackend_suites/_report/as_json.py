"""matrix.json. docs/results.md describes the format."""

import json
from typing import Any

from .._results import Column
from .._results.format import json_number
from .changes import Diff
from .cross import VERDICTS, Pair
from .faults import FaultGroup
from .matrix import Matrix
from .tally import SHOWN, SIDES, CaseLine, Tally, results_of

MATRIX_FORMAT = 1
_HEADER_FIELDS = (
    *("backend", "framework", "version", "device", "mode"),
    *("platform", "chip", "os_release", "date", "seed", "suite_version"),
)


def render_json(matrix: Matrix) -> str:
    document = {
        "type": "matrix",
        "format": MATRIX_FORMAT,
        "columns": [
            describe_column(column) | _tally(total)
            for column, total in zip(matrix.columns, matrix.totals, strict=True)
        ],
        "cells": [
            {"op": op, "check": check, "dtype": dtype, **_group(matrix, case_ids)}
            for (op, check, dtype), case_ids in matrix.group(matrix.cases, "op", "check", "dtype").items()
        ],
        "workloads": [
            {"name": workload.name, "title": workload.title, **_group(matrix, workload.case_ids)}
            for workload in matrix.workloads
        ],
        "causes": [_cause(index, group) for index, groups in enumerate(matrix.faults) for group in groups],
        "findings": [
            _finding(index, case)
            for index, column in enumerate(matrix.columns)
            for case in results_of(column, matrix.cases)
            if case["status"] != "pass" or case["adapter_status"] != "pass"
        ],
        "case_ids": list(matrix.cases),
        "comparisons": [_comparison(matrix, pair) for pair in matrix.pairs],
        "changes": [_step(old, new, diff) for (old, new), diff in matrix.steps.items()],
        "benchmarks": matrix.benchmarks,
    }
    return json.dumps(document, separators=(",", ":"), allow_nan=False) + "\n"


def describe_column(column: Column) -> dict[str, Any]:
    return {
        "name": column.name,
        **{field: column.header[field] for field in _HEADER_FIELDS},
        "scope": column.scope,
        "complete": column.complete,
        "gaps": column.gaps,
        "files": [run.path.name for run in column.runs],
    }


def _tally(tally: Tally) -> dict[str, Any]:
    sides = {side: {s: counts[s] for s in SHOWN if counts[s]} for side, counts in tally.sides.items()}
    return {**sides, "not_run": tally.not_run, "repaired": tally.repaired}


def _group(matrix: Matrix, case_ids: list[str]) -> dict[str, Any]:
    results = [_tally(tally) if tally.ran else None for tally in matrix.tallies(case_ids)]
    return {"cases": len(case_ids), "results": results}


def describe_cause(group: FaultGroup) -> dict[str, Any]:
    notes = {field: getattr(group.cause, field, None) for field in ("repair", "documented", "upstream")}
    return {"name": group.name, "title": group.title, **notes}


def _cause(column: int, group: FaultGroup) -> dict[str, Any]:
    cases = [case["id"] for case in group.cases]
    return {"column": column, **describe_cause(group), "severity": group.severity, "cases": cases}


def _finding(column: int, case: CaseLine) -> dict[str, Any]:
    fields = ("id", "op", "check", "dtype", "route", "call", "cause", "severity")
    finding = {"column": column, **{field: case[field] for field in fields}}
    finding["bound"] = json_number(case["bound"])
    for side, prefix in SIDES.items():
        finding[side] = {
            "status": case[prefix + "status"],
            "error": json_number(case[prefix + "error"]),
            "message": case[prefix + "message"] or None,
        }
    return finding


def _comparison(matrix: Matrix, pair: Pair) -> dict[str, Any]:
    comparison: dict[str, Any] = {"left": pair.left, "right": pair.right, "not_compared": pair.refusal}
    for side, verdicts in pair.sides.items():
        counts = verdicts.counts()
        found = {
            "counts": {verdict: counts[verdict] for verdict in VERDICTS},
            "supports": verdicts.supports,
            "both_wrong": sorted(verdicts.both_wrong),
            "verdicts": verdicts.letters(matrix.cases),
        }
        comparison[side] = None if pair.refusal else found
    return comparison


def _step(old: int, new: int, diff: Diff) -> dict[str, Any]:
    cases = [
        {"id": change.case_id, "side": change.side, "kind": change.kind, "old": change.old, "new": change.new}
        for change in diff.changes
    ]
    return {"old": old, "new": new, "caveat": diff.caveat, "shared": diff.shared, "cases": cases}
