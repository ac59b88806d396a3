"""A benchmark's result: its JSON, read as carefully as a result file, and its Markdown."""

import json
import re
from pathlib import Path
from typing import Any

from . import ResultsError, markdown, markdown_table
from .format import COUNT, FLAG, LABEL, NAME, TEXT, Kind, check_fields, check_format
from .reader import read_start

BENCH_FORMAT = 1
# Parsed JSON can take thirty times the memory of its text.
MAX_CHARACTERS = 5_000_000
OUTCOMES = ("ok", "wrong", "unsupported", "timeout", "error", "crash")

_LIST = Kind("a list of objects", lambda v: isinstance(v, list) and all(isinstance(x, dict) for x in v))
_SECONDS = Kind("a time above 0", lambda v: type(v) in (int, float) and 1e-12 < v < 1e12)
_OUTCOME = Kind("one of " + ", ".join(OUTCOMES), lambda v: v in OUTCOMES)


def is_table(path: Path) -> bool:
    if path.suffix.lower() != ".json":
        return False
    return path.name.startswith("bench-") or bool(
        re.match(r'\s*\{\s*"type":\s*"bench"', read_start(path, 10_000))
    )


def load_table(path: Path) -> dict[str, Any]:
    text = read_start(path, MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise ResultsError(path, f"not a benchmark file: past the limit of {MAX_CHARACTERS:,} characters")
    try:
        return _check_table(json.loads(text))
    except json.JSONDecodeError as error:
        raise ResultsError(path, f"not a benchmark file: {error.msg}", error.lineno) from None
    except (ValueError, RecursionError) as error:
        raise ResultsError(path, f"not a usable benchmark file: {error}") from None


def _known_fields(record: dict[str, Any], required: dict[str, Kind], **optional: Kind) -> dict[str, Any]:
    check_fields(record, required, optional)
    return {field: record[field] for field in (*required, *optional)}


def _check_table(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict) or document.get("type") != "bench":
        raise ValueError('expected an object whose "type" is "bench"')
    check_format(document, BENCH_FORMAT)
    if document.get("simulated"):
        raise ValueError("these timings are from a simulated device and can't enter a matrix")
    texts = dict.fromkeys(("type", "name", "title", "date", "platform", "chip"), NAME)
    numbers = {"format": COUNT, "cores": COUNT, "repeats": COUNT, "time_limit": _SECONDS}
    table = _known_fields(
        document, texts | numbers | dict.fromkeys(("backends", "columns", "rows"), _LIST), note=TEXT
    )
    table["backends"] = [
        _known_fields(
            backend, dict.fromkeys(("name", "framework", "version", "device"), NAME), hardware=LABEL
        )
        for backend in table["backends"]
    ]
    width = len(table["columns"])
    index = Kind("the index of a column", lambda v: type(v) is int and 0 <= v < width)
    table["columns"] = [_known_fields(column, {"name": NAME}, baseline=index) for column in table["columns"]]
    table["rows"] = [_known_fields(row, {"label": NAME, "cells": _LIST}) for row in table["rows"]]
    for row in table["rows"]:
        if len(row["cells"]) != width:
            raise ValueError(f"the row {row['label']!r} has {len(row['cells'])} cells for {width} columns")
        row["cells"] = [_check_cell(cell) for cell in row["cells"]]
    return table


def _check_cell(cell: dict[str, Any]) -> dict[str, Any]:
    cell = _known_fields(
        cell, {"outcome": _OUTCOME, "repeats": COUNT}, seconds=_SECONDS, bytes=COUNT, host=FLAG, message=TEXT
    )
    if (cell["outcome"] == "ok") != (cell["seconds"] is not None):
        raise ValueError('a cell has "seconds" if, and only if, its outcome is "ok"')
    return cell


def duration(seconds: float) -> str:
    round_to = float(f"{seconds:.3g}")
    unit, scale = ("s", 1) if round_to >= 1 else ("ms", 1e3) if round_to >= 1e-3 else ("µs", 1e6)
    value = round_to * scale
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2}f} {unit}"


def ratio(table: dict[str, Any], row: dict[str, Any], index: int) -> float | None:
    """A cell's time over its baseline column's, where both were timed."""
    baseline = table["columns"][index]["baseline"]
    if baseline is None:
        return None
    seconds, against = row["cells"][index]["seconds"], row["cells"][baseline]["seconds"]
    return seconds / against if seconds and against else None


def cell_text(table: dict[str, Any], row: dict[str, Any], index: int) -> str:
    cell = row["cells"][index]
    if cell["outcome"] == "timeout":
        text = f"over {table['time_limit']:g} s"
    elif cell["outcome"] == "ok":
        text = duration(cell["seconds"])
    else:
        text = "wrong result" if cell["outcome"] == "wrong" else cell["outcome"]
    if times := ratio(table, row, index):
        text += f" = {times:.2f}×"
    if cell["bytes"] is not None:
        text += f", {cell['bytes'] / 1e6:,.0f} MB"
    marks = ["host"] if cell["host"] else []
    if cell["outcome"] == "ok" and cell["repeats"] < table["repeats"]:
        marks.append(f"best of {cell['repeats']}" if cell["repeats"] else "first call")
    return f"{text} ({', '.join(marks)})" if marks else text


def heading(table: dict[str, Any]) -> str:
    """The hardware and the releases."""
    releases = "; ".join(
        f"{backend['name']}: {backend['framework']} {backend['version']}"
        + (f" on {backend['hardware']}" if backend["hardware"] else "")
        for backend in table["backends"]
    )
    machine = f"{table['chip']}, {table['cores']} cores, {table['platform']}, {table['date'][:10]}"
    return f"{machine}. {releases}. Best of {table['repeats']}; time limit {table['time_limit']:g} s."


def failures(table: dict[str, Any]) -> list[str]:
    return [
        f"{row['label']}, {column['name']}: {cell['message']}"
        for row in table["rows"]
        for column, cell in zip(table["columns"], row["cells"], strict=True)
        if cell["message"]
    ]


def render_table(table: dict[str, Any], level: int = 1) -> str:
    names = [markdown(column["name"]) for column in table["columns"]]
    rows = (
        [markdown(row["label"]), *(cell_text(table, row, index) for index in range(len(names)))]
        for row in table["rows"]
    )
    blocks = [
        f"{'#' * level} {markdown(table['title'])}",
        f"On {markdown(heading(table))}",
        markdown_table(["workload", *names], rows, numeric_from=1),
        markdown(table["note"] or ""),
        "\n".join(f"- In {markdown(failure, 300)}" for failure in failures(table)),
    ]
    return "\n\n".join(filter(None, blocks))
