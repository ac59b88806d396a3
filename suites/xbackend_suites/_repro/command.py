"""`xbackend repro`."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated

import typer

from xbackend_suites._errors import UsageError
from xbackend_suites._repro import inside
from xbackend_suites._repro.dialects import DIALECTS
from xbackend_suites._repro.inside import Subject
from xbackend_suites._repro.recorder import NoScript
from xbackend_suites._repro.script import DEATHS, Finding, assemble
from xbackend_suites._repro.shrink import Variant, shrink
from xbackend_suites._runner.pipeline import DEFAULT_TIMEOUT, raw_time_limit
from xbackend_suites._runner.selection import Selection
from xbackend_suites._runner.worker import STARTUP_SECONDS, NoAnswer, Worker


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
        variant, finding = _smallest_failure(subject, shrink_seconds)
        script = assemble(_record(subject, variant, finding), subject.case(), finding)
    except NoScript as reason:
        raise UsageError(f"there is no script for {case_id}: {reason}") from None
    except NoAnswer as lost:
        raise UsageError(f"{backend} could not be loaded: {lost}") from None
    print(script, end="", flush=True)
    # Refusing bad input with an exception class of its own is no fault of a framework.
    if finding.status == "pass" or (finding.status == "differs" and finding.message.startswith("raises")):
        _note(f"{finding.framework} {finding.version} alone gets this case right: the script exits 0 here.")
    elif not _exits_1(script):
        _note("The script was tried and did not exit 1: the fault may depend on chance or on earlier calls.")
        raise typer.Exit(1)


def _note(text: str) -> None:
    print(text, file=sys.stderr)


def _smallest_failure(subject: Subject, seconds: float) -> tuple[Variant, Finding]:
    with Worker(inside.prepare, subject) as adapter, Worker(inside.prepare, subject) as raw:
        raw.spawn()
        framework, version, device = adapter.call(inside.prepare, subject)
        if framework not in DIALECTS:
            raise NoScript(f"scripts are written for {', '.join(DIALECTS)}, not for {framework}")

        def judge(worker: Worker, variant: Variant, limit: float) -> tuple[str, str]:
            worker.start()
            try:
                return worker.call(inside.judge, subject, variant, worker is raw, limit=limit)
            except NoAnswer as lost:
                return lost.status, str(lost)

        right, _ = judge(adapter, Variant(), DEFAULT_TIMEOUT)
        limit = raw_time_limit(adapter.last_call_seconds)
        original = judge(raw, Variant(), limit)
        outcomes = [original]

        def still_fails(variant: Variant) -> bool:
            # The adapter's verdict shows that the smaller input is still a valid one.
            if judge(adapter, variant, limit)[0] not in (right, "pass"):
                return False
            outcome = judge(raw, variant, limit)
            if same := _kind(*outcome) == _kind(*original):
                outcomes.append(outcome)
            return same

        variant = Variant()
        if original[0] != "pass":
            _note("Looking for the smallest input that still fails...")
            variant = shrink(subject.case(), subject.seed, still_fails, seconds)
    return variant, Finding(framework, version, device, *outcomes[-1])


def _kind(status: str, message: str) -> tuple[str, str]:
    """What must stay the same for a smaller input to show the same fault."""
    if status in ("error", "unsupported"):
        return status, re.sub(r"[^A-Za-z]+", " ", message)[:60]
    return status, " ".join(re.findall(r"has shape|has dtype|changed in the call", message))


def _record(subject: Subject, variant: Variant, finding: Finding) -> str:
    with tempfile.TemporaryDirectory() as folder:
        # A process that is about to die leaves its statements in a file as it goes.
        draft = Path(folder, "draft.py") if finding.status in DEATHS else None
        limit = raw_time_limit(0.1) if finding.status == "timeout" else DEFAULT_TIMEOUT
        with Worker(inside.start_recording, subject, finding.framework, finding.device, draft) as worker:
            try:
                return worker.call(inside.record, subject, variant, finding.message, limit=limit)
            except NoAnswer as lost:
                if draft is None or not draft.exists():
                    raise NoScript(f"while recording it, {lost}") from None
                return draft.read_text("utf-8")


def _exits_1(script: str) -> bool:
    """Whether the script, as printed, shows a fault, and not a slip of its own."""
    try:
        done = subprocess.run(
            [sys.executable, "-"],
            input=script,
            capture_output=True,
            encoding="utf-8",
            timeout=STARTUP_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return False
    return done.returncode == 1 and not re.search(r"^(NameError|SyntaxError)", done.stderr, re.MULTILINE)
