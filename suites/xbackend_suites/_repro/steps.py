"""The steps of `xbackend repro`: shrink a failure, record its framework calls, and try the script."""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from .._causes import diagnose
from .._checks.compare import Outcome
from .._model.call import Call
from .._model.call_format import pack
from .._model.vocabulary import Status
from .._runner.pipeline import DEFAULT_TIMEOUT, raw_time_limit
from .._runner.worker import STARTUP_SECONDS, NoAnswer, Worker
from .._search.literals import SMALL
from .._search.shrink import shrink, stays_gross
from . import in_worker
from .dialects import DIALECTS
from .recorder import NoScript
from .script import DEATHS, Finding

# A hundred times the usual bound.
_AMPLE_ERROR = 400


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

        def judge(worker: Worker, candidate: Call, limit: float) -> Outcome:
            worker.start()
            try:
                return worker.call(in_worker.judge, spec, pack(candidate), seed, worker is raw, limit=limit)
            except NoAnswer as lost:
                return Outcome(lost.status, message=str(lost))

        def finding(call: Call, outcome: Outcome) -> Finding:
            where = {"framework": framework, "version": version, "device": device}
            cause = diagnose(call, outcome.status, outcome.message, seed=seed, **where).cause
            return Finding(framework, version, device, outcome.status, outcome.message, cause)

        right = judge(adapter, call, DEFAULT_TIMEOUT).status
        limit = raw_time_limit(adapter.last_call_seconds)
        original = judge(raw, call, limit)
        findings = [finding(call, original)]

        def still_fails(candidate: Call) -> bool:
            # The adapter's verdict shows that the smaller input is still a valid one.
            if judge(adapter, candidate, limit).status not in (right, "pass"):
                return False
            outcome = judge(raw, candidate, limit)
            if not _is_as_bad(original, outcome):
                return False
            found = finding(candidate, outcome)
            if same := found.cause == findings[0].cause:
                findings.append(found)
            return same

        if original.status != "pass":
            note("Looking for the smallest input that still fails...")
            call = shrink(call, seed, still_fails, seconds)
    return call, findings[-1]


def _is_as_bad(original: Outcome, outcome: Outcome) -> bool:
    keeps_margin = (outcome.error or 0) >= min(original.error or 0, _AMPLE_ERROR) / 2
    return (
        _kind(outcome) == _kind(original) and keeps_margin and stays_gross(original.message, outcome.message)
    )


def _kind(outcome: Outcome) -> tuple[Status, str]:
    """What must stay the same for a smaller input to show the same fault."""
    if outcome.status in ("error", "unsupported"):
        return outcome.status, re.sub(r"[^A-Za-z]+", " ", outcome.message)[:60]
    return outcome.status, " ".join(re.findall(r"has shape|has dtype|changed in the call", outcome.message))


def record_bodies(call: Call, seed: int, finding: Finding) -> list[str]:
    packed = pack(call)
    with tempfile.TemporaryDirectory() as folder:
        # A process that is about to die leaves its statements in a file as it goes.
        draft = Path(folder, "draft.json") if finding.status in DEATHS else None
        limit = raw_time_limit(0.1) if finding.status == "timeout" else DEFAULT_TIMEOUT
        with Worker(in_worker.start_recording, packed, finding.framework, finding.device, draft) as worker:
            try:
                return worker.call(in_worker.record, packed, seed, finding.message, limit=limit)
            except NoAnswer as lost:
                if draft is None or not draft.exists():
                    raise NoScript(f"while recording it, {lost}") from None
                return list(json.loads(draft.read_text("utf-8")))


def plainest_that_fails(scripts: list[str]) -> str | None:
    """The first that fails just as the last does, which has the calls as they were made; or None."""
    *plainer, exact = scripts
    failure = _failure(exact)
    return failure and next((script for script in plainer if _failure(script) == failure), exact)


def _failure(script: str) -> str | None:
    """What a script prints and its last words, if it shows a fault, and not a slip of its own."""
    try:
        done = subprocess.run(
            [sys.executable, "-"],
            input=script,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=STARTUP_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return None
    if done.returncode != 1 or re.search(r"^(NameError|SyntaxError)", done.stderr, re.MULTILINE):
        return None
    last_words = done.stderr.strip().rpartition("\n")[2]
    # A dying process prints its id and the time.
    return last_words if "crashed or hung" in last_words else f"{done.stdout}\n{last_words}"
