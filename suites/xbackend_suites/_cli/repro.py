"""`xbackend repro`."""

import sys
from typing import Annotated

import typer

from .._model.errors import UsageError
from .._repro.in_worker import Subject
from .._repro.recorder import NoScript
from .._repro.script import assemble
from .._repro.steps import exits_1, record_body, smallest_failure
from .._runner.selection import Selection
from .._runner.worker import NoAnswer


def repro(
    case_id: Annotated[str, typer.Argument(metavar="CASE_ID", help="Such as qr/gradient/float32/tall.")],
    backend: Annotated[str, typer.Option("--backend", "-b", metavar="NAME", help="Such as mlx-cpu.")],
    seed: Annotated[int, typer.Option(min=0, help="The seed of the run that showed the fault.")] = 0,
    cases: Annotated[
        str | None, typer.Option(metavar="MODULE:ATTRIBUTE", help="Where the case is, if it is your own.")
    ] = None,
    shrink_seconds: Annotated[
        float, typer.Option("--shrink", min=0, metavar="S", help="Seconds to look for a smaller input.")
    ] = 30,
) -> None:
    """Print a script, with only the framework and NumPy, that exits 1 while the case's fault is there."""
    subject = Subject(backend, Selection(case=(case_id,), cases=(cases,) if cases else ()), seed)
    try:
        subject.case()
        variant, finding = smallest_failure(subject, shrink_seconds, _note)
        script = assemble(record_body(subject, variant, finding), subject.case(), finding)
    except NoScript as reason:
        raise UsageError(f"there is no script for {case_id}: {reason}") from None
    except NoAnswer as lost:
        raise UsageError(f"{backend} could not be loaded: {lost}") from None
    print(script, end="", flush=True)
    # Refusing bad input with an exception class of its own is no fault of a framework.
    if finding.status == "pass" or (finding.status == "differs" and finding.message.startswith("raises")):
        _note(f"{finding.framework} {finding.version} alone gets this case right: the script exits 0 here.")
    elif not exits_1(script):
        _note("The script was tried and did not exit 1: the fault may depend on chance or on earlier calls.")
        raise typer.Exit(1)


def _note(text: str) -> None:
    print(text, file=sys.stderr)
