"""What `xbackend run` shows: progress while it goes, and a summary at the end."""

import contextlib
import shlex
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Table

from .._results import STATUSES, plain, with_count
from .._runner.tally import Tally

_LOG_EVERY_SECONDS = 10
_PROBLEMS_SHOWN = 15
_OPS_SHOWN = 12


def make_console(*, stderr: bool = False) -> Console:
    # Messages come from frameworks and users: their brackets aren't markup, and commands must not wrap.
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_error(error: Exception) -> None:
    lines = map(plain, str(error).splitlines())
    make_console(stderr=True).print("error: " + "\n".join(lines), style="red")


@contextlib.contextmanager
def progress_of(name: str, unit: str, total: int | None) -> Iterator[Callable[[int, str], None]]:
    """Gives a function of how many are done and how it stands: a bar on a terminal, else a line at times."""
    console = make_console(stderr=True)
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    bar = Progress(*columns, TextColumn("{task.description}", markup=False), console=console, transient=True)
    task = bar.add_task("", total=total)
    logged = time.monotonic()

    def show(done: int, state: str) -> None:
        nonlocal logged
        bar.update(task, completed=done, description=state)
        if not console.is_interactive and time.monotonic() - logged >= _LOG_EVERY_SECONDS:
            logged = time.monotonic()
            console.print(f"  {name}: {done}{f'/{total}' if total else ''} {unit}, {state}")

    with bar if console.is_interactive else contextlib.nullcontext():
        yield show


@contextlib.contextmanager
def progress(name: str, tally: Tally) -> Iterator[Callable[[str], None]]:
    """Gives a function to call after each case, with its op."""
    with progress_of(name, "cases", tally.planned) as show:
        yield lambda op: show(len(tally.done), f"{len(tally.problems)} wrong through the adapter; at {op}")


def print_start(header: dict[str, Any]) -> None:
    make_console().print(
        f"{header['backend']}: {header['framework']} {header['version']} on {header['chip']}, "
        f"{_cases(header['planned'])}",
        style="bold",
    )


def print_summary(header: dict[str, Any], tally: Tally, path: Path, seconds: float) -> None:
    console = make_console()
    console.print(_counts(header["framework"], tally), soft_wrap=False)
    if tally.raw_faults:
        console.print(f"{header['framework']}'s own faults: {_faults_by_op(tally)}", soft_wrap=False)
        serious = with_count(len(tally.serious_causes), "serious cause")
        console.print(f"These have {serious}; `xbackend matrix` sorts them by cause.")
    if tally.known_problems:
        console.print(f"Wrong through the adapter, but no worse than the baseline: {tally.known_problems}")
    if tally.problems:
        console.print(f"Wrong through the adapter: {_cases(len(tally.problems))}", style="bold red")
        for problem in tally.problems[:_PROBLEMS_SHOWN]:
            console.print(f"  {problem.status:7} {problem.case_id}: {plain(problem.message, 200)}")
        if (more := len(tally.problems) - _PROBLEMS_SHOWN) > 0:
            console.print(f"  and {more} more, in the result file")
    if not tally.complete:
        console.print(
            f"Incomplete: stopped after {len(tally.done)} of {_cases(tally.planned)}. Go on with --resume.",
            style="bold yellow",
        )
        if path.suffix == ".partial":
            console.print(f"The earlier, finished results are still in {path.with_suffix('')}.")
    elif tally.succeeded:
        nothing = "nothing new" if tally.known_problems else "nothing"
        console.print(f"OK: {nothing} is wrong through the adapter.", style="bold green")
    console.print(f"Results ({seconds:.0f} s): {path}")
    if tally.complete and (invitation := how_to_send_in(header, path)):
        console.print(invitation)


def how_to_send_in(header: dict[str, Any], path: Path) -> str | None:
    if not header["platform"].startswith("darwin") or header["simulated"]:
        return None
    return (
        "The project has no Mac, so this file is valuable. It holds no user name, host name or home path.\n"
        "To send it in, run this in your fork and open a pull request, or attach the gzipped file to an "
        f"issue:\n  gzip -c {shlex.quote(str(path))} > {shlex.quote(f'community-results/{path.name}.gz')}"
    )


def _counts(framework: str, tally: Tally) -> Table:
    table = Table("", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for status in STATUSES:
        table.add_column(status, justify="right")
    for title, counts in ((f"{framework} alone", tally.raw), ("through the adapter", tally.adapter)):
        table.add_row(title, *(str(counts[status]) for status in STATUSES))
    return table


def _faults_by_op(tally: Tally) -> str:
    worst_first = sorted(tally.raw_faults.items(), key=lambda item: -item[1].total())
    shown = [
        f"{op} ({', '.join(f'{count} {status}' for status, count in counts.items())})"
        for op, counts in worst_first[:_OPS_SHOWN]
    ]
    if len(worst_first) > _OPS_SHOWN:
        shown.append(f"and {len(worst_first) - _OPS_SHOWN} more ops")
    return ", ".join(shown)


def _cases(count: int) -> str:
    return f"{count} case{'' if count == 1 else 's'}"
