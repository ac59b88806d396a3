"""`xbackend audit`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from .._audit.report import new_findings, read_report
from .._audit.script import Ending, audit_script
from .._audit.text import report_lines
from .._model.errors import UsageError
from . import display

# What follows the script's name is the script's, even `--help`.
SETTINGS = {"allow_interspersed_args": False}


def audit(
    script: Annotated[Path, typer.Argument(help="A Python script that uses torch, MLX or Paddle.")],
    arguments: Annotated[list[str] | None, typer.Argument(metavar="[ARG]...", help="For the script.")] = None,
    batch: Annotated[
        bool, typer.Option("--batch", help="Also find the first op whose bits depend on the batch.")
    ] = False,
    save: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save calls for `run --calls` and `repro`. They hold your data."),
    ] = None,
    json: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the report as JSON too.")] = None,
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Accept the findings of this earlier --json report.")
    ] = None,
) -> None:
    """Run a script as it is, and judge each call that it makes of its framework.

    Exits 0 with no finding, 1 for a finding or a script that failed, and 2 if nothing could be judged.
    """
    if not script.is_file():
        raise UsageError(f"there is no script {script}; give a Python file, as in: xbackend audit train.py")
    if save and any(path.is_file() for path in (save, *save.parents)):
        raise UsageError(f"--save takes a folder, and {save} can't be one")
    if json and (json.is_dir() or not json.parent.is_dir()):
        raise UsageError(f"--json takes a file in a folder that exists, not {json}")
    known = read_report(baseline) if baseline else None

    ending = audit_script(script, arguments or [], batch, save)
    report, console = ending.report, display.make_console()
    findings = list(new_findings(report, known)) if known else None
    console.print()
    console.print("\n".join(report_lines(report, findings)))
    if ending.status or ending.death:
        console.print(f"\n{_failure(ending)}", style="bold red")
    if save and save.is_dir():
        console.print(f"\nThe calls in {save} hold the program's weights and data.")
    if json:
        try:
            json.write_text(report.as_json(), encoding="utf-8")
        except OSError as error:
            raise UsageError(f"can't write {json}: {error.strerror}") from None
    if ending.status or ending.death or (report.findings if findings is None else findings):
        raise typer.Exit(1)
    raise typer.Exit(0 if report.coverage.judged else 2)


def _failure(ending: Ending) -> str:
    how = signal.Signals(-ending.status).name if ending.status < 0 else f"status {ending.status}"
    return f"The script ended with {how}, so this covers only what ran before. {ending.death or ''}".strip()
