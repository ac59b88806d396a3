"""What a run asks of its workers. These functions run in the worker process, beside the framework."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

import xbackend as xb

from .._checks.judge import evaluate
from .._model.case import Case
from .._results.format import json_number
from . import machine
from .backends import load_backend, recorded_name
from .selection import Selection


@dataclass(frozen=True)
class Verdict:
    """One side's result for one case, in the types that a result line holds."""

    status: str
    message: str | None = None
    error: float | str | None = None
    bound: float | str | None = None
    output: Any = None
    device_lost: bool = False


@dataclass
class _Session:
    name: str
    backend: xb.Backend
    judged: xb.Backend
    find_case: Callable[[str], Case]


_session: _Session


def open_session(spec: str, cpu_fallback: bool, selection: Selection, raw: bool) -> None:
    global _session
    backend = load_backend(spec, cpu_fallback=cpu_fallback)
    judged = backend.raw if raw else backend
    _session = _Session(recorded_name(spec, backend), backend, judged, selection.finder())


def describe_backend() -> dict[str, Any]:
    backend = _session.backend
    return {
        "backend": _session.name,
        "framework": backend.framework,
        "version": backend.version,
        "device": backend.device,
        "mode": backend.mode,
        "chip": backend.hardware or machine.processor(),
        "simulated": backend.simulated,
    }


def route(op: str, dtype: str) -> str | None:
    try:
        return _session.backend.route(op, dtype)
    except (ValueError, TypeError):  # a case about a whole model, or a user's own function
        return None


def judge(case_id: str, seed: int) -> Verdict:
    outcome = evaluate(_session.judged, _session.find_case(case_id), seed)
    # Asked after every case, since a GPU reports a failed assertion late, to whichever call comes next.
    if _device_lost():
        return Verdict(
            "crash", f"the device refused every later call. {outcome.message or ''}".strip(), device_lost=True
        )
    return Verdict(
        outcome.status,
        outcome.message,
        json_number(outcome.error),
        json_number(outcome.bound),
        outcome.output,
    )


def try_computing(backend: xb.Backend) -> None:
    """Raise unless the device can add."""
    one = backend.asarray(np.ones(2, np.float32), dtype="float32")
    two = backend.to_numpy(backend.add(one, one))
    if two.tolist() != [2, 2]:
        raise ArithmeticError(f"[1, 1] + [1, 1] gave {two}")


def _device_lost() -> bool:
    """After one failed assertion in a kernel, CUDA refuses every later call of the process."""
    if _session.backend.device == "cpu":
        return False
    try:
        try_computing(_session.backend.raw)
    except Exception:
        return True
    return False
