"""`xbackend repro`."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from .._cases.saved import save_call
from .._model.call import Call
from .._model.errors import UsageError
from .._repro.recorder import NoScript
from .._repro.script import assemble
from .._repro.steps import plainest_that_fails, record_bodies, smallest_failure
from .._runner.selection import Selection
from .._runner.worker import NoAnswer


def repro(
    backend: Annotated[str, typer.Option("--backend", "-b", metavar="NAME", help="Such as mlx-cpu.")],
    case_id: Annotated[
        str | None,
        typer.Argument(
            metavar="CASE_ID", help="Such as qr/gradient/float32/tall. Optional if --calls has one."
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the run that showed the fault.")] = 0,
    cases: Annotated[
        str | None, typer.Option(metavar="MODULE:ATTRIBUTE", help="Where the case is, if it is your own.")
    ] = None,
    calls: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where the case is, if it is saved.")
    ] = None,
    save: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save the smallest failing call, for --calls.")
    ] = None,
    shrink_seconds: Annotated[
        float, typer.Option("--shrink", min=0, metavar="S", help="Seconds to look for a smaller input.")
    ] = 30,
) -> None:
    """Print a script, with only the framework and NumPy, that exits 1 while the case's fault is there."""
    call = _only_call(
        Selection(
            case=(case_id,) if case_id else (),
            cases=(cases,) if cases else (),
            calls=(calls,) if calls else (),
        )
    )
    try:
        smallest, finding = smallest_failure(backend, call, seed, shrink_seconds, _note)
        if save is not None:
            _note(f"Saved {save_call(_with_new_name(smallest, seed), save)}")
        scripts = [assemble(body, call, finding) for body in record_bodies(smallest, seed, finding)]
    except NoScript as reason:
        raise UsageError(f"there is no script for {call.id}: {reason}") from None
    except NoAnswer as lost:
        raise UsageError(f"{backend} could not be loaded: {lost}") from None
    # Refusing bad input with an exception class of its own is no fault of a framework.
    passes = finding.status == "pass" or (
        finding.status == "differs" and finding.message.startswith("raises")
    )
    failing = None if passes else plainest_that_fails(scripts)
    print(failing or scripts[-1], end="", flush=True)
    if passes:
        _note(f"{finding.framework} {finding.version} alone gets this case right: the script exits 0 here.")
    elif failing is None:
        _note("The script was tried and did not exit 1: the fault may depend on chance or on earlier calls.")
        raise typer.Exit(1)


def _only_call(selection: Selection) -> Call:
    if not (selection.case or selection.calls):
        raise UsageError("give a CASE_ID, such as qr/gradient/float32/tall, or --calls DIR")
    found = selection.resolve()
    if not found:
        raise UsageError("this case needs a framework that is not installed")
    if len(found) > 1:
        raise UsageError(f"there are {len(found)} calls: give the id of one, such as {found[0].id}")
    return found[0]


def _with_new_name(call: Call, seed: int) -> Call:
    """Its inputs have changed, so in a result file it must not pass for the case that it came from."""
    name = call.name if call.origin else f"{call.name}-shrunk"
    return replace(call, name=name, workload=None, origin=call.origin or call.id, seed=call.seed + seed)


def _note(text: str) -> None:
    print(text, file=sys.stderr)
