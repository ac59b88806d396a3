"""`xbackend matrix` and `xbackend diff`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from .._model.errors import UsageError
from .._report.as_html import render_html
from .._report.as_json import render_json
from .._report.as_markdown import render_markdown, render_short
from .._report.changes import diff_columns
from .._report.matrix import build_matrix
from .._report.tally import SIDES
from .._report.terminal import print_diff, print_summary, say
from .._results import Column, ResultsError, find_files, load, load_all, merge, plain
from .._results.bench_table import is_table, load_table
from .._results.reader import SUFFIXES
from .._results.writing import write_report

_NO_RESULTS = "no result files (*.jsonl, *.jsonl.gz) here: `xbackend run -b NAME` writes one"


class Side(StrEnum):
    raw = "own"
    adapter = "adapter"


def matrix(
    paths: Annotated[list[Path], typer.Argument(help="Result files, benchmark JSON, or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the three files go.")] = Path("results"),
    short: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write a short Markdown summary here.")
    ] = None,
) -> None:
    """Merge results into matrix.md, matrix.json and index.html."""
    tables = [file for file in find_files(paths, (".json",)) if is_table(file)]
    table_paths = {file.resolve() for file in tables}
    runs = [load(file) for file in find_files(paths, SUFFIXES) if file.resolve() not in table_paths]
    if not runs and not tables:
        raise ResultsError(", ".join(map(str, paths)), _NO_RESULTS)
    merged = build_matrix(runs, map(load_table, tables))
    reports = {
        out / "matrix.md": render_markdown(merged),
        out / "matrix.json": render_json(merged),
        out / "index.html": render_html(merged),
    }
    if short is not None:
        reports[short] = render_short(merged)
    for path, text in reports.items():
        write_report(path, text)
    console = Console(highlight=False)
    print_summary(console, merged)
    say(console, "Wrote " + ", ".join(map(str, reports)))


def diff(
    old: Annotated[Path, typer.Argument(help="The earlier result file, or a folder of them.")],
    new: Annotated[Path, typer.Argument(help="The later result file, or a folder of them.")],
    only: Annotated[
        Side | None, typer.Option(help="Judge only the framework's own results, or only the adapter's.")
    ] = None,
    every_case: Annotated[bool, typer.Option("--all", help="List every case, however many.")] = False,
) -> None:
    """Show what broke and what was fixed. Exits 1 if something broke, or if NEW is incomplete."""
    sides = [only.value] if only else list(SIDES)
    console = Console(highlight=False)
    olds, news = _columns(old), _columns(new)
    diffs = [diff_columns(*pair) for pair in _pair_up(olds, news)]
    if not any(found.shared or not found.new.complete for found in diffs):
        names = [", ".join(column.name for column in columns) for columns in (olds, news)]
        raise UsageError(plain(f"{old} ({names[0]}) and {new} ({names[1]}) share no backend and case"))
    for found in diffs:
        print_diff(console, found, sides, every_case=every_case)
    for columns, others, path in ((olds, news, old), (news, olds, new)):
        backends = {column.header["backend"] for column in others}
        for column in columns if len(olds) + len(news) > 2 else ():
            if column.header["backend"] not in backends:
                say(console, f"{column.name} is only in {path}, and was not compared.", "yellow")
    if any(found.of(side, "broke") for found in diffs for side in sides):
        say(console, "Something broke.", "bold red")
        raise typer.Exit(1)
    if not all(found.new.complete for found in diffs):
        say(console, "No verdict: the new results are incomplete.", "bold yellow")
        raise typer.Exit(1)
    say(console, "Nothing broke.", "bold green")


def _columns(path: Path) -> list[Column]:
    columns = merge(load_all([path]))
    if not columns:
        raise ResultsError(path, _NO_RESULTS)
    return columns


def _pair_up(olds: list[Column], news: list[Column]) -> list[tuple[Column, Column]]:
    """Give each new column the most similar old one of its backend. One against one needs no likeness."""
    if len(olds) == len(news) == 1:
        return [(olds[0], news[0])]
    pairs = []
    for new in news:
        candidates = [old for old in olds if old.header["backend"] == new.header["backend"]]
        for field in ("platform", "version", "chip", "suite_version", "seed"):
            candidates = [old for old in candidates if old.header[field] == new.header[field]] or candidates
        if candidates:
            pairs.append((candidates[-1], new))
    return pairs
