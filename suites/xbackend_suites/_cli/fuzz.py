"""`xbackend fuzz`."""

import math
import shlex
import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

from .._cases.saved import save_call
from .._model.errors import UsageError
from .._results import STATUSES, plain
from .._runner.fuzzing import ILL_CONDITIONED, Fuzzing
from .._search.fuzz.faults import Fault
from .._search.fuzz.plan import Plan
from .._search.fuzz.text import lines_of
from . import display

_DEFAULT_SECONDS = 60


def fuzz(
    backends: Annotated[
        list[str],
        typer.Option(
            "--backend",
            "-b",
            metavar="NAME",
            help="Such as torch, mlx-gpu+raw or paddle+invariant, or module:attribute for your own. Repeats.",
        ),
    ],
    op: Annotated[
        list[str] | None,
        typer.Option(help='Only this op, or "program", or module:attribute for an Op of your own. Repeats.'),
    ] = None,
    dtype: Annotated[list[str] | None, typer.Option(help="Only this dtype. Repeats.")] = None,
    seconds: Annotated[
        float | None,
        typer.Option(
            metavar="S", help=f"Stop after this long. Default: {_DEFAULT_SECONDS}, without --count."
        ),
    ] = None,
    count: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Stop after this many draws. Every eighth is a program."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The same seed draws the same calls.")] = 0,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the faults' calls.")] = Path(
        "results/fuzz"
    ),
    timeout: Annotated[float, typer.Option(metavar="S", help="Seconds after which a call has hung.")] = 30,
    shrink_seconds: Annotated[
        float, typer.Option("--shrink", min=0, metavar="S", help="Seconds to shrink each fault.")
    ] = 15,
) -> None:
    """Draw new calls and short programs, and judge them as `run` does. Prints and saves each fault, shrunk.

    Exits 0 if the backend gets nothing wrong, 1 if it does or the run is interrupted, 2 for a wrong call.
    """
    for name, value in (("--seconds", seconds), ("--timeout", timeout)):
        if value is not None and not value > 0:
            raise UsageError(f"{name} takes a positive number of seconds, not {value:g}")
    if any(path.is_file() for path in (out, *out.parents)):
        raise UsageError(f"--out takes a folder, and {out} can't be one")
    plan = Plan(seed, tuple(sorted(set(op or ()))), tuple(sorted(set(dtype or ()))))
    plan.require_valid()
    seconds = seconds or (math.inf if count else _DEFAULT_SECONDS)

    exit_code = 0
    for spec in dict.fromkeys(backends):
        try:
            with Fuzzing(spec, plan, timeout, shrink_seconds) as fuzzing:
                _search(fuzzing, _Report(spec, seed, out, fuzzing.begin()), count, seconds)
            exit_code = max(exit_code, 1 if fuzzing.faults else 0)
        except UsageError as error:  # one absent backend doesn't cost the others' results
            display.print_error(error)
            exit_code = 2
        except KeyboardInterrupt:
            raise typer.Exit(1) from None
    raise typer.Exit(exit_code)


def _search(fuzzing: Fuzzing, report: "_Report", count: int | None, seconds: float) -> None:
    began, finished = time.monotonic(), False
    try:
        with display.progress_of(report.name, "draws", count) as show:
            while fuzzing.done != count and time.monotonic() - began < seconds:
                if fault := fuzzing.try_next():
                    report.add(fault)
                show(fuzzing.done, _counted(len(fuzzing.faults), "fault"))
        finished = True
    finally:
        if fuzzing.unshrunk:  # Ctrl-C must not lose it
            fuzzing.faults.append(fuzzing.unshrunk)
            report.add(fuzzing.unshrunk)
        report.close(fuzzing, time.monotonic() - began, finished)


class _Report:
    def __init__(self, spec: str, seed: int, out: Path, backend: dict[str, Any]) -> None:
        self._spec, self._out, self._console = spec, out, display.make_console()
        self.name: str = backend["backend"]
        self.saved: list[str] = []
        heading = (
            f"{self.name}: {backend['framework']} {backend['version']} on {backend['chip']}, seed {seed}"
        )
        self._console.print(heading, style="bold")
        if backend["peer"]:
            self._console.print(f"Its bits are compared with those of {backend['peer']}.")

    def add(self, fault: Fault) -> None:
        # Each backend shrinks a draw in its own way, and the shrunk call must not pass for the draw.
        name = f"{fault.call.name}-{self.name}".replace("/", "_")
        call = replace(fault.call, name=name, origin=fault.call.origin or fault.call.id)
        self.saved.append(call.id)
        self._console.print(f"\nFault {len(self.saved)}: {call.id}", style="bold red")
        for line in (*lines_of(call), f"{fault.finding.status}: {fault.finding.message}"):
            self._console.print(f"  {plain(line, 400)}")
        self._console.print(f"  saved as {save_call(call, self._out)}")

    def close(self, fuzzing: Fuzzing, seconds: float, finished: bool) -> None:
        console, statuses = self._console, fuzzing.statuses
        counts = ", ".join(f"{statuses[one]} {one}" for one in (*STATUSES, ILL_CONDITIONED) if statuses[one])
        drawn = f"{_counted(fuzzing.calls, 'call')} and {_counted(fuzzing.programs, 'program')}"
        console.print(f"\n{drawn} in {seconds:.0f} s: {counts or 'none judged'}.")
        if not finished:
            console.print("Stopped early.", style="bold yellow")
        if not fuzzing.faults:
            if statuses["unsupported"] == fuzzing.done:
                console.print(f"{self.name} ran none of them, so nothing was checked.", style="yellow")
            elif finished:
                console.print(f"OK: nothing is wrong on {self.name}.", style="bold green")
            return
        console.print(f"{_counted(len(fuzzing.faults), 'distinct fault')} on {self.name}:", style="bold red")
        for fault, call_id in zip(fuzzing.faults, self.saved, strict=False):
            draws = _counted(fault.count, "draw")
            draws += f", also of {', '.join(sorted(fault.other_ops))}" if fault.other_ops else ""
            console.print(f"  {fault.finding.status:7} {call_id}, in {draws}")
        again = shlex.join(["xbackend", "run", "-b", self._spec, "--calls", str(self._out)])
        console.print(f"To run them again: {again}")


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
