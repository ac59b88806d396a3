"""The steps of `xbackend repro`: shrink a failure, record its framework calls, and try the script."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from .._model.call import Call
from .._model.call_format import pack
from .._model.vocabulary import Status
from .._runner.pipeline import DEFAULT_TIMEOUT, raw_time_limit
from .._runner.worker import STARTUP_SECONDS, NoAnswer, Worker
from .._search.literals import SMALL
from .._search.shrink import shrink
from . import in_worker
from .dialects import DIALECTS
from .recorder import NoScript
from .script import DEATHS, Finding


def smallest_failure(
    spec: str, call: Call, seed: int, seconds: float, note: Callable[[str], None]
) -> tuple[Call, Finding]:
    if call.requires:
        raise NoScript("this case passes tensors between frameworks, and a script has only one")
    # Differences for every element, where that is cheap, let the script name the wrong one.
    call = replace(call, coordinates=call.coordinates or SMALL)
    setup = (in_worker.prepare, spec, pack(call))
    with Worker(*setup) as adapter, Worker(*setup) as raw:
        raw.spawn()
        framework, version, device = adapter.call(*setup)
        if framework not in DIALECTS:
            raise NoScript(f"scripts are written for {', '.join(DIALECTS)}, not for {framework}")

        def judge(worker: Worker, candidate: Call, limit: float) -> tuple[Status, str]:
            worker.start()
            try:
                return worker.call(in_worker.judge, spec, pack(candidate), seed, worker is raw, limit=limit)
            except NoAnswer as lost:
                return lost.status, str(lost)

        right, _ = judge(adapter, call, DEFAULT_TIMEOUT)
        limit = raw_time_limit(adapter.last_call_seconds)
        original = judge(raw, call, limit)
        outcomes = [original]

        def still_fails(candidate: Call) -> bool:
            # The adapter's verdict shows that the smaller input is still a valid one.
            if judge(adapter, candidate, limit)[0] not in (right, "pass"):
                return False
            outcome = judge(raw, candidate, limit)
            if same := _kind(*outcome) == _kind(*original):
                outcomes.append(outcome)
            return same

        if original[0] != "pass":
            note("Looking for the smallest input that still fails...")
            call = shrink(call, seed, still_fails, seconds)
    return call, Finding(framework, version, device, *outcomes[-1])


def _kind(status: Status, message: str) -> tuple[Status, str]:
    """What must stay the same for a smaller input to show the same fault."""
    if status in ("error", "unsupported"):
        return status, re.sub(r"[^A-Za-z]+", " ", message)[:60]
    return status, " ".join(re.findall(r"has shape|has dtype|changed in the call", message))


def record_body(call: Call, seed: int, finding: Finding) -> str:
    packed = pack(call)
    with tempfile.TemporaryDirectory() as folder:
        # A process that is about to die leaves its statements in a file as it goes.
        draft = Path(folder, "draft.py") if finding.status in DEATHS else None
        limit = raw_time_limit(0.1) if finding.status == "timeout" else DEFAULT_TIMEOUT
        with Worker(in_worker.start_recording, packed, finding.framework, finding.device, draft) as worker:
            try:
                return worker.call(in_worker.record, packed, seed, finding.message, limit=limit)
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
