"""`xbackend run`."""

import contextlib
import time
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from .. import _results
from .._model.call import Call
from .._model.errors import UsageError
from .._model.vocabulary import Status
from .._runner.backends import REQUIRE_GPU, fell_back
from .._runner.pipeline import Pipeline, Settings
from .._runner.result_file import ResultFile, file_name, make_header
from .._runner.selection import Selection, parse_shard
from .._runner.tally import Tally, is_plain_built_in
from . import display


class Profile(StrEnum):
    quick = "quick"
    full = "full"


def _selecting(help_text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=help_text, metavar=metavar, rich_help_panel="Which cases")


def run(
    backends: Annotated[
        list[str],
        typer.Option(
            "--backend",
            "-b",
            metavar="NAME",
            help="Such as torch, mlx-gpu or paddle-cpu+invariant, or module:attribute for your own. Repeats.",
        ),
    ],
    profile: Annotated[Profile, _selecting("A sample of every op, or all cases.")] = Profile.quick,
    op: Annotated[
        list[str] | None, _selecting("Only this op, or module:attribute for an Op of yours. Repeats.")
    ] = None,
    dtype: Annotated[list[str] | None, _selecting("Only this dtype. Repeats.")] = None,
    check: Annotated[list[str] | None, _selecting("correctness, gradient or invariance. Repeats.")] = None,
    workload: Annotated[list[str] | None, _selecting("Only this workload. Repeats.")] = None,
    case: Annotated[
        list[str] | None, _selecting("Only this case, from any profile. Repeats.", metavar="ID")
    ] = None,
    cases: Annotated[
        list[str] | None,
        _selecting("Your own cases, in place of the suite's. Repeats.", metavar="MODULE:ATTRIBUTE"),
    ] = None,
    calls: Annotated[
        list[Path] | None, _selecting("Saved calls, in place of the suite's cases. Repeats.", metavar="DIR")
    ] = None,
    huge: Annotated[bool, _selecting("Add the cases that need gigabytes.", "--huge")] = False,
    shard: Annotated[str | None, _selecting("Only the Kth of N equal parts.", metavar="K/N")] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for result files.")] = Path("results"),
    baseline: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Accept what is no worse than in this result file.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Keep the cases already in the file.")] = False,
    seed: Annotated[int, typer.Option(min=0, help="Draws other inputs for the same cases.")] = 0,
    timeout: Annotated[
        float | None,
        typer.Option(metavar="S", help="Seconds for a case. Default: 60 for the adapter, fewer for +raw."),
    ] = None,
    cpu_fallback: Annotated[
        bool,
        typer.Option(
            "--cpu-fallback", help=f"Use the CPU where the device is absent, unless {REQUIRE_GPU}=1."
        ),
    ] = False,
) -> None:
    """Run the suite, on the framework alone and through its adapter.

    Exits 0 if the adapter gets nothing wrong, 1 if it does or the run is incomplete, 2 for a wrong call.
    """
    if timeout is not None and not timeout > 0:
        raise UsageError(f"--timeout takes a positive number of seconds, not {timeout:g}")
    selection = Selection(
        profile.value,
        op=tuple(op or ()),
        dtype=tuple(dtype or ()),
        check=tuple(check or ()),
        workload=tuple(workload or ()),
        case=tuple(case or ()),
        cases=tuple(cases or ()),
        calls=tuple(calls or ()),
        huge=huge,
        shard=parse_shard(shard) if shard is not None else None,
    )
    settings = Settings(selection, seed, timeout, cpu_fallback)
    chosen = selection.resolve()
    earlier = _adapter_statuses(baseline) if baseline else {}

    exit_code = 0
    for spec in dict.fromkeys(backends):
        try:
            succeeded = _run_backend(spec, settings, chosen, earlier, out, resume)
            exit_code = max(exit_code, 0 if succeeded else 1)
        except UsageError as error:  # one absent backend doesn't cost the others' results
            display.print_error(error)
            exit_code = 2
        except KeyboardInterrupt:
            raise typer.Exit(1) from None
    raise typer.Exit(exit_code)


def _adapter_statuses(path: Path) -> dict[str, Status]:
    return {case_id: line["adapter_status"] for case_id, line in _results.load(path).cases.items()}


def _run_backend(
    spec: str, settings: Settings, cases: list[Call], baseline: dict[str, Status], out: Path, resume: bool
) -> bool:
    began = time.monotonic()
    console = display.make_console()
    with Pipeline(spec, settings, cases) as pipeline:
        header = make_header(pipeline.describe_backend(), settings, len(cases))
        if not cases:
            wider = " --profile full has more." if settings.selection.profile == "quick" else ""
            console.print(f"No case matches this selection, so nothing ran.{wider}", style="yellow")
            return False
        if fell_back(spec, header["device"]):
            console.print(
                f"{spec} is not available here (`xbackend doctor` says why). "
                f"Running on the CPU instead, recorded as {header['backend']}.",
                style="yellow",
            )
        tally = Tally(len(cases), baseline, must_serve=is_plain_built_in(header))
        with contextlib.closing(ResultFile(out / file_name(header, settings))) as file:
            display.print_start(header)
            if resume:
                for line in file.resume(header):
                    tally.add(line)
                console.print(f"Resuming after {len(tally.done)} of them.")
            else:
                file.begin(header)
            try:
                with display.progress(header["backend"], tally) as advance:
                    for line in pipeline.lines([case for case in cases if case.id not in tally.done]):
                        file.write(line)
                        tally.add(line)
                        advance(line["op"])
                seconds = round(time.monotonic() - began, 1)
                file.finish({"type": "end", "cases": len(tally.done), "seconds": seconds})
            finally:
                display.print_summary(header, tally, file.path, time.monotonic() - began)
    return tally.succeeded
