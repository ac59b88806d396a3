"""The steps of `xbackend repro`: shrink a failure, record its framework calls, and try the script."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from .._runner.pipeline import DEFAULT_TIMEOUT, raw_time_limit
from .._runner.worker import STARTUP_SECONDS, NoAnswer, Worker
from .._search.shrink import Variant, shrink
from . import in_worker
from .dialects import DIALECTS
from .in_worker import Subject
from .recorder import NoScript
from .script import DEATHS, Finding


def smallest_failure(
    subject: Subject, seconds: float, note: Callable[[str], None]
) -> tuple[Variant, Finding]:
    with Worker(in_worker.prepare, subject) as adapter, Worker(in_worker.prepare, subject) as raw:
        raw.spawn()
        framework, version, device = adapter.call(in_worker.prepare, subject)
        if framework not in DIALECTS:
            raise NoScript(f"scripts are written for {', '.join(DIALECTS)}, not for {framework}")

        def judge(worker: Worker, variant: Variant, limit: float) -> tuple[str, str]:
            worker.start()
            try:
                return worker.call(in_worker.judge, subject, variant, worker is raw, limit=limit)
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
            note("Looking for the smallest input that still fails...")
            variant = shrink(subject.case(), subject.seed, still_fails, seconds)
    return variant, Finding(framework, version, device, *outcomes[-1])


def _kind(status: str, message: str) -> tuple[str, str]:
    """What must stay the same for a smaller input to show the same fault."""
    if status in ("error", "unsupported"):
        return status, re.sub(r"[^A-Za-z]+", " ", message)[:60]
    return status, " ".join(re.findall(r"has shape|has dtype|changed in the call", message))


def record_body(subject: Subject, variant: Variant, finding: Finding) -> str:
    with tempfile.TemporaryDirectory() as folder:
        # A process that is about to die leaves its statements in a file as it goes.
        draft = Path(folder, "draft.py") if finding.status in DEATHS else None
        limit = raw_time_limit(0.1) if finding.status == "timeout" else DEFAULT_TIMEOUT
        with Worker(in_worker.start_recording, subject, finding.framework, finding.device, draft) as worker:
            try:
                return worker.call(in_worker.record, subject, variant, finding.message, limit=limit)
            except NoAnswer as lost:
                if draft is None or not draft.exists():
                    raise NoScript(f"while recording it, {lost}") from None
                return draft.read_text("utf-8")


def exits_1(script: str) -> bool:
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
