"""The worker's half of the harness: warm a cell up, check it, and time it. Runs beside the framework."""

import gc
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import xbackend as xb

from .._runner import machine
from .._runner.backends import load_backend, recorded_name
from .memory import peak_bytes


class WrongResult(Exception):
    """Raised by a measurement's check: the cell gets no time."""


@dataclass(frozen=True)
class Measurement:
    """One cell's work. `check` is given the first result of `call`; `host` marks work done off the device.

    Set `synchronize_each` to False to wait only after a sample's last call. `call` must then force a lazy
    framework's result itself.
    """

    call: Callable[[], Any]
    check: Callable[[Any], None]
    host: bool = False
    synchronize_each: bool = True


Prepare = Callable[[xb.Backend], Measurement]


@dataclass(frozen=True)
class Failure:
    outcome: str
    message: str


_backend: xb.Backend
_measurements: dict[int, Measurement] = {}
_first_results: dict[int, Any] = {}


def open_backend(spec: str) -> None:
    global _backend
    _backend = load_backend(spec)
    gc.freeze()  # else each collection between cells would walk the whole framework


def describe(spec: str) -> dict[str, Any]:
    fields = ("framework", "version", "device", "hardware", "simulated")
    return {"name": recorded_name(spec, _backend), **{field: getattr(_backend, field) for field in fields}}


def catching_failure(step: Callable[..., Any], *arguments: Any) -> Any:
    """The step's answer, or a Failure: a kernel that raises costs its own cell and no other."""
    try:
        return step(*arguments)
    except WrongResult as error:
        outcome, message = "wrong", str(error)
    except xb.Unsupported as error:
        outcome, message = "unsupported", str(error)
    except Exception as error:
        outcome, message = "error", f"{type(error).__name__}: {error}"
    return Failure(outcome, machine.scrub(message)[:500])


def prepare(cell: int, make: Prepare) -> bool:
    _measurements[cell] = make(_backend)
    return _measurements[cell].host


def first_call(cell: int) -> float:
    start = time.perf_counter()
    _first_results[cell] = _measurements[cell].call()
    _backend.synchronize(_first_results[cell])
    return time.perf_counter() - start


def check(cell: int) -> None:
    _measurements[cell].check(_first_results.pop(cell))


def weigh(cell: int) -> int | None:
    return peak_bytes(_backend, _measurements[cell].call)


def sample(cell: int, calls: int) -> float:
    """Seconds a call, over `calls` calls in a row."""
    call, synchronize = _measurements[cell].call, _backend.synchronize
    start = time.perf_counter()
    if _measurements[cell].synchronize_each:
        for _ in repeat(None, calls):
            synchronize(call())
    else:
        for _ in repeat(None, calls - 1):
            call()
        synchronize(call())
    return (time.perf_counter() - start) / calls


def release() -> None:
    _measurements.clear()
    _first_results.clear()
    gc.collect()
