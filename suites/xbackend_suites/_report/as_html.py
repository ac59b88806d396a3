"""index.html: one file that needs no server and no network.

To open quickly with hundreds of thousands of results, the page first reads only a letter for each status.
Errors, messages and the cross-comparison sit in blocks of their own, parsed when they are first shown.
"""

import base64
import hashlib
import json
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from .._cases.regressions import REGRESSIONS
from .._model.vocabulary import SEVERITIES
from .._results import STATUSES, Column, is_beyond_device, plain
from .._results import bench_table as bench
from .._results.format import json_number
from .as_json import describe_cause, describe_column
from .changes import classify
from .cross import Verdicts
from .faults import FaultGroup
from .matrix import Matrix
from .tally import FAULTS, RIGHT, SIDES, WORST_FIRST, CaseLine

_SCRIPTS = (
    "dom",
    "data",
    "state",
    "search",
    "cards",
    "matrix",
    "faults",
    "cases",
    "compare",
    "bench",
    "main",
)
# The page tells a dtype that the device lacks from a missing kernel.
_PAGE_STATUSES = (*WORST_FIRST, "not on device", "not run")
_CODES = {status: str(code) for code, status in enumerate(_PAGE_STATUSES)}


def render_html(matrix: Matrix) -> str:
    by_op = matrix.group(matrix.cases, "op")
    blocks: dict[str, Any] = {"index": _printable(_index(matrix))}
    blocks |= {f"op-{number}": _details(matrix, case_ids) for number, case_ids in enumerate(by_op.values())}
    for side in SIDES:
        blocks[f"cross-{side}"] = [
            None if pair.refusal else _letters(pair.sides[side], matrix) for pair in matrix.pairs
        ]
    script = '"use strict";\n' + "\n".join(_asset(f"{name}.js") for name in _SCRIPTS)
    style = _asset("page.css")
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(_asset("index.html")).render(
        blocks={name: _script_json(data) for name, data in blocks.items()},
        script=Markup(script),
        style=Markup(style),
        script_hash=_hash(script),
        style_hash=_hash(style),
    )


def _asset(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text(encoding="utf-8")


def _hash(source: str) -> Markup:
    return Markup("sha256-" + base64.b64encode(hashlib.sha256(source.encode()).digest()).decode())


def _script_json(data: Any) -> Markup:
    """JSON that can neither close its script element nor open a comment in it."""
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return Markup(text.replace("<", "\\u003c").replace(">", "\\u003e").replace("&", "\\u0026"))


def _printable(data: Any) -> Any:
    """Without direction overrides, which would disguise a name, or lone surrogates, which no URL can hold."""
    if isinstance(data, dict):
        return {key: _printable(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_printable(item) for item in data]
    return plain(data) if isinstance(data, str) else data


def _letters(verdicts: Verdicts, matrix: Matrix) -> str:
    """As in matrix.json, with W where both are wrong alike."""
    pairs = zip(matrix.cases, verdicts.letters(matrix.cases), strict=True)
    return "".join("W" if case_id in verdicts.both_wrong else letter for case_id, letter in pairs)


def _status_code(case: CaseLine | None, prefix: str) -> str:
    if case is None:
        return _CODES["not run"]
    status = case[prefix + "status"]
    return _CODES["not on device" if status == "unsupported" and is_beyond_device(case) else status]


def _column(column: Column, groups: list[FaultGroup], places: dict[str, int]) -> dict[str, Any]:
    results, seed = [column.cases.get(case_id) for case_id in places], column.header["seed"]
    return describe_column(column) | {
        "key": column.key,
        "wholeOps": column.has_whole_ops,
        "seed": None if seed is None else str(seed),  # It may pass 2^53.
        **{side: "".join(_status_code(case, prefix) for case in results) for side, prefix in SIDES.items()},
        "causes": [
            describe_cause(group)
            | {
                "anyDevice": group.cause is not None and group.cause.devices is None,
                "cases": [places[case["id"]] for case in group.cases],
                "severities": [SEVERITIES.index(case["severity"]) for case in group.cases],
            }
            for group in groups
        ],
    }


def _index(matrix: Matrix) -> dict[str, Any]:
    labels = {field: matrix.values(field) for field in ("op", "check", "dtype")}
    labels["workload"] = [workload.name for workload in matrix.workloads]
    numbers = {field: {value: n for n, value in enumerate(values)} for field, values in labels.items()}
    places = {case_id: place for place, case_id in enumerate(matrix.cases)}
    return {
        "statuses": _PAGE_STATUSES,
        "severities": SEVERITIES,
        "absentAppleGpus": matrix.absent_apple_gpus,
        "faults": FAULTS,
        "right": RIGHT,
        "changes": {old: {new: classify(old, new) for new in STATUSES} for old in STATUSES},
        "columns": [
            _column(column, groups, places)
            for column, groups in zip(matrix.columns, matrix.faults, strict=True)
        ],
        "labels": labels,
        "ids": list(matrix.cases),
        "requires": {
            places[call.id]: call.requires for call in REGRESSIONS if call.requires and call.id in places
        },
        "cases": {
            field: [numbers[field].get(case[field], -1) for case in matrix.cases.values()] for field in labels
        },
        "workloads": [{"title": load.title, "description": load.description} for load in matrix.workloads],
        "pairs": [{"left": pair.left, "right": pair.right, "refusal": pair.refusal} for pair in matrix.pairs],
        "steps": list(matrix.steps),
        "benchmarks": [_chart(table) for table in matrix.benchmarks],
    }


def _details(matrix: Matrix, case_ids: list[str]) -> dict[str, Any]:
    """For each column and case of one op: bound, route, call, then each side's error and message."""
    texts: dict[str, int] = {"": 0}

    def text(value: str | None) -> int:
        return texts.setdefault(value or "", len(texts))

    def row(case: CaseLine) -> list[Any]:
        fields = [_short(case["bound"]), text(case["route"]), text(case["call"])]
        for prefix in SIDES.values():
            fields += [_short(case[prefix + "error"]), text(case[prefix + "message"])]
        return fields

    rows = [
        [row(column.cases[case_id]) if case_id in column.cases else None for case_id in case_ids]
        for column in matrix.columns
    ]
    return {"rows": rows, "texts": [plain(value) for value in texts]}


def _short(value: float | str | None) -> float | str | None:
    return None if value is None else json_number(f"{float(value):.4g}")


def _chart(table: dict[str, Any]) -> dict[str, Any]:
    return {
        "title": table["title"],
        "heading": bench.heading(table),
        "note": table["note"],
        "limit": table["time_limit"],
        "failures": bench.failures(table),
        "columns": [column["name"] for column in table["columns"]],
        "rows": [
            {
                "label": row["label"],
                "seconds": [cell["seconds"] for cell in row["cells"]],
                "outcomes": [cell["outcome"] for cell in row["cells"]],
                "texts": [bench.cell_text(table, row, index) for index in range(len(row["cells"]))],
            }
            for row in table["rows"]
        ],
    }
