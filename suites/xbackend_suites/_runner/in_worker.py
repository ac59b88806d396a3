"""What a run asks of its workers. These functions run in the worker process, beside the framework."""

from dataclasses import dataclass
from typing import Any

import numpy as np

import xbackend as xb

from .._checks.judge import evaluate
from .._model.call_format import PackedCall, unpack
from .._model.names import import_object
from .._model.vocabulary import Route, Status
from .._results.format import json_number
from . import machine
from .backends import is_simulated, load_backend, recorded_name


@dataclass(frozen=True)
class Verdict:
    """One side's result for one case, in the types that a result line holds."""

    status: Status
    message: str | None = None
    error: float | str | None = None
    bound: float | str | None = None
    output: Any = None
    device_lost: bool = False


@dataclass
class _Session:
    name: str
    backend: xb.Backend
    under_test: xb.Backend


_session: _Session


def open_session(spec: str, cpu_fallback: bool, customs: list[str], raw: bool) -> None:
    """`customs` name the user's objects that calls will need. Importing them is no part of a case's time."""
    global _session
    backend = load_backend(spec, cpu_fallback=cpu_fallback)
    under_test = backend.raw if raw else backend
    _session = _Session(recorded_name(spec, backend), backend, under_test)
    for name in customs:
        import_object(name)


def backend_under_test() -> xb.Backend:
    return _session.under_test


def describe_backend() -> dict[str, Any]:
    backend = _session.backend
    return {
        "backend": _session.name,
        "framework": backend.framework,
        "version": backend.version,
        "device": backend.device,
        "mode": backend.mode,
        "chip": backend.hardware or machine.processor(),
        "simulated": is_simulated(backend),
    }


def route(op: str, dtype: str) -> Route | None:
    """None for a whole model or a user's function, and where a probe raises: the case then shows that."""
    try:
        return _session.backend.route(op, dtype)
    except Exception:
        return None


def judge(packed: PackedCall, seed: int) -> Verdict:
    outcome = evaluate(_session.under_test, unpack(packed), seed)
    # Asked after every case, since a GPU reports a failed assertion late, to whichever call comes next.
    if device_lost():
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


def device_lost() -> bool:
    """After one failed assertion in a kernel, CUDA refuses every later call of the process."""
    if _session.backend.device == "cpu":
        return False
    try:
        try_computing(_session.backend.raw)
    except Exception:
        return True
    return False
