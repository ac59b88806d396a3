"""Time the cells of a table fairly: each backend in a process of its own, and the columns in turn."""

import contextlib
import math
import os
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

import xbackend as xb

from .._model.errors import UsageError
from .._model.vocabulary import known
from .._results import plain
from .._results.bench_table import BENCH_FORMAT, cell_text
from .._runner import machine
from .._runner.worker import NoAnswer, Worker
from . import in_worker
from .bare import FRAMEWORKS

# Short calls are timed in runs that last this long, far above the clock's resolution.
SAMPLE_SECONDS = 0.02
# A slow cell stops repeating at this share of its time limit.
REPEAT_SHARE = 1 / 3
# Making inputs and checking results aren't charged to a cell.
UNTIMED_SECONDS = 300.0
# A BLAS's threads spin for a moment after their work, and would slow the next process down.
SETTLE_SECONDS = 0.1


class Column(NamedTuple):
    """`baseline` is the index of the column that this one's times are divided by."""

    name: str
    baseline: int | None = None


class Job(NamedTuple):
    """A cell. `prepare` is pickled: a module's function, or a `functools.partial` of one."""

    spec: str
    prepare: in_worker.Prepare


class Row(NamedTuple):
    label: str
    jobs: list[Job]


@dataclass
class _Cell:
    index: int
    job: Job
    host: bool = False
    ready: bool = False
    calls: int = 1
    first: float = 0.0
    spent: float = 0.0
    samples: list[float] = field(default_factory=list)
    bytes: int | None = None
    failure: in_worker.Failure | None = None

    def record(self) -> dict[str, Any]:
        return {
            "outcome": self.failure.outcome if self.failure else "ok",
            "seconds": None if self.failure else min(self.samples, default=self.first),
            "repeats": 0 if self.failure else len(self.samples),
            "bytes": None if self.failure else self.bytes,
            "host": self.host,
            "message": self.failure.message if self.failure and self.failure.outcome != "timeout" else None,
        }


class _CellFailed(Exception):
    pass


class Bench:
    """A context manager over the workers of `specs`; with none, of every available backend.

    With `weigh`, each cell makes one more call, for its peak memory.
    """

    def __init__(
        self, specs: list[str] | None, *, repeats: int, time_limit: float, weigh: bool = False
    ) -> None:
        if repeats < 1:
            raise UsageError(f"--repeats must be 1 or more, not {repeats}")
        if not 0 < time_limit < 1e9:
            raise UsageError(f"--time-limit must be a number of seconds above 0, not {time_limit}")
        self.repeats, self.time_limit, self.weigh = repeats, time_limit, weigh
        self.specs = list(dict.fromkeys(specs or _available()))
        self.backends: dict[str, dict[str, Any]] = {}
        self._workers = {spec: Worker(in_worker.open_backend, spec, defaults=False) for spec in self.specs}
        self._last_spec: str | None = None

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as on_error:
            on_error.push(self)
            for spec, worker in self._workers.items():
                try:
                    self.backends[spec] = worker.call(in_worker.describe, spec)
                except NoAnswer as error:
                    raise UsageError(f"{spec} could not be loaded: {error}") from None
            on_error.pop_all()
        names = [backend["name"] for backend in self.backends.values()]
        for spec, backend in self.backends.items():
            if names.count(backend["name"]) > 1 and backend["name"] != spec:
                backend["name"] += f" ({spec})"
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self._workers.values():
            worker.close()

    def name(self, spec: str) -> str:
        return str(self.backends[spec]["name"])

    def require_plain_names(self, command: str) -> None:
        """For a command that picks the modes itself, and has bare code for our own frameworks alone."""
        for spec, backend in self.backends.items():
            # torch-cuda:1 has a colon too, and is no module:attribute.
            is_name = ":" not in spec or spec.rpartition(":")[2].isdigit()
            if backend["framework"] not in FRAMEWORKS or "+" in spec or not is_name:
                raise UsageError(
                    f"bench {command} adds the modes itself: give a name like torch-cpu, not {spec}"
                )

    def measure(
        self, name: str, title: str, columns: list[Column], rows: list[Row], note: str = ""
    ) -> dict[str, Any]:
        """The table, as its JSON holds it."""
        table: dict[str, Any] = {
            "type": "bench",
            "format": BENCH_FORMAT,
            "name": name,
            "title": title,
            "date": datetime.now(UTC).isoformat(timespec="seconds"),
            "platform": machine.platform_name(),
            "chip": machine.processor(),
            "cores": len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count(),
            "repeats": self.repeats,
            "time_limit": self.time_limit,
            "simulated": any(backend["simulated"] for backend in self.backends.values()),
            "note": note,
            "backends": list(self.backends.values()),
            "columns": [column._asdict() for column in columns],
            "rows": [],
        }
        with _progress() as progress:
            task = progress.add_task("", total=len(rows))
            for row in rows:
                cells = [_Cell(index, job) for index, job in enumerate(row.jobs)]
                for cell in self._measure_row(cells):
                    progress.update(task, description=plain(f"{row.label}: {columns[cell.index].name}"))
                done = {"label": row.label, "cells": [cell.record() for cell in cells]}
                table["rows"].append(done)
                times = " | ".join(cell_text(table, done, index) for index in range(len(cells)))
                progress.console.print(plain(f"[{len(table['rows'])}/{len(rows)}] {row.label}: {times}"))
                progress.advance(task)
        return table

    def _measure_row(self, cells: list[_Cell]) -> Iterator[_Cell]:
        """Yields each cell before it works on it. Turn 0 warms up and checks; the others take samples."""
        for turn in range(self.repeats + 1):
            # Going back and forth gives no column the advantage of its place.
            for cell in cells if turn % 2 == 0 else reversed(cells):
                if turn and not self._can_repeat(cell):
                    continue
                yield cell
                try:
                    if not cell.ready:
                        self._warm_up(cell)
                    if turn:
                        cell.samples.append(self._sample(cell))
                except _CellFailed:
                    continue
                except NoAnswer as error:
                    cell.failure = in_worker.Failure(error.status, machine.scrub(str(error)))
                    for other in cells:  # Their inputs were lost with the process.
                        other.ready &= other.job.spec != cell.job.spec
        for spec in {cell.job.spec for cell in cells if cell.ready}:
            with contextlib.suppress(NoAnswer):  # The next row starts a new process.
                self._workers[spec].call(in_worker.release)

    def _can_repeat(self, cell: _Cell) -> bool:
        if cell.failure:
            return False
        if not cell.samples:
            return cell.spent + cell.first <= self.time_limit * 2 * REPEAT_SHARE
        return cell.spent + cell.samples[-1] * cell.calls <= self.time_limit * REPEAT_SHARE

    def _warm_up(self, cell: _Cell) -> None:
        cell.host = self._ask(cell, UNTIMED_SECONDS, in_worker.prepare, cell.job.prepare)
        cell.first = self._ask(cell, self.time_limit, in_worker.first_call)
        self._ask(cell, UNTIMED_SECONDS, in_worker.check)
        if self.weigh and cell.bytes is None:
            start = time.perf_counter()
            cell.bytes = self._ask(cell, self.time_limit, in_worker.weigh)
            cell.first = min(cell.first, time.perf_counter() - start)  # the first may have compiled kernels
        cell.spent += cell.first
        # A first call may compile or allocate, so a second shows how many calls make a sample.
        seconds = self._sample(cell) if cell.first < min(1.0, self.time_limit / 10) else math.inf
        while seconds * cell.calls < SAMPLE_SECONDS:
            cell.calls = math.ceil(1.2 * SAMPLE_SECONDS / max(seconds, 1e-7))
            seconds = self._sample(cell)
        cell.ready = True

    def _sample(self, cell: _Cell) -> float:
        seconds: float = self._ask(cell, self.time_limit, in_worker.sample, cell.calls)
        cell.spent += seconds * cell.calls
        return seconds

    def _ask(self, cell: _Cell, limit: float, step: Callable[..., Any], *arguments: Any) -> Any:
        if self._last_spec not in (None, cell.job.spec):
            time.sleep(SETTLE_SECONDS)
        self._last_spec = cell.job.spec
        answer = self._workers[cell.job.spec].call(
            in_worker.catching_failure, step, cell.index, *arguments, limit=limit
        )
        if isinstance(answer, in_worker.Failure):
            cell.failure = answer
            raise _CellFailed
        return answer


def chosen_dtypes(dtypes: list[str] | None) -> list[str]:
    return chosen("--dtype", dtypes or ["float32", "bfloat16"], ("float32", "bfloat16", "float16"))


def chosen(option: str, given: list[str], valid: Collection[str]) -> list[str]:
    """An option's values, each once."""
    try:
        known(f"value of {option}", given, valid)
    except ValueError as error:
        raise UsageError(str(error)) from None
    return list(dict.fromkeys(given))


def _available() -> list[str]:
    with Worker(defaults=False) as worker:
        names = worker.call(xb.available_backends)
    if not names:
        raise UsageError("no framework is installed: `xbackend doctor` says how to get one")
    return list(names)


def _progress() -> Progress:
    console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = (
        SpinnerColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
    )
    return Progress(
        *columns, console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal
    )
