"""Puts each case through the adapter in one worker, then through the bare framework in another.

The two never share a process, so memory that a raw call corrupts can't be blamed on the adapter. They
work side by side, and the adapter goes on while the other worker hangs or restarts.
"""

import contextlib
import functools
import queue
import threading
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from .._causes import Diagnosis, diagnose
from .._model.call import Call
from .._model.call_format import PackedCall, pack
from .._model.call_text import call_text
from .._model.errors import UsageError
from .._model.vocabulary import Route
from . import in_worker
from .in_worker import Verdict
from .machine import scrub
from .selection import Selection
from .worker import NoAnswer, Worker

DEFAULT_TIMEOUT = 60.0
# How many cases the adapter may be ahead; it bounds the results held in memory.
_MOST_AHEAD = 5000
_LONGEST_MESSAGE = 600
_WRITES = ("setitem", "put_along_axis", "index_add")


def raw_time_limit(adapter_seconds: float) -> float:
    """Raw calls are expected to hang, so they get little more than the adapter needed for the same case."""
    return 3 + 20 * adapter_seconds


def _wrote_out_of_range(call: Call, verdict: Verdict) -> bool:
    """The write went to memory that is not the tensor's, and a later case would be blamed for the damage."""
    return call.op in _WRITES and call.raises == "IndexError" and verdict.status == "fail"


@dataclass(frozen=True)
class Settings:
    selection: Selection
    seed: int = 0
    timeout: float | None = None
    cpu_fallback: bool = False


@dataclass(frozen=True)
class _AdapterResult:
    verdict: Verdict
    route: Route | None
    seconds: float
    packed: PackedCall


class Pipeline:
    def __init__(self, spec: str, settings: Settings, calls: list[Call]) -> None:
        self._spec = spec
        self._settings = settings
        self._limit = settings.timeout or DEFAULT_TIMEOUT * (10 if settings.selection.huge else 1)
        customs = sorted({call.custom for call in calls if call.custom})
        setup = (in_worker.open_session, spec, settings.cpu_fallback, customs)
        self._adapter = Worker(*setup, False)
        self._raw = Worker(*setup, True)
        # Restarts take seconds, so once the framework has been lost, the next process starts ahead of need.
        self._spare = Worker(*setup, True)
        self._spare_starting: threading.Thread | None = None
        self._backend: dict[str, str] = {}
        self._ops_seen_to_crash: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._adapter.close()
        self._raw.close()
        self._spare.close()

    def describe_backend(self) -> dict[str, Any]:
        self._raw.spawn()
        self._start(self._adapter)
        description = self._adapter.call(in_worker.describe_backend)
        self._backend = {field: description[field] for field in ("framework", "version", "device")}
        return description

    def lines(self, calls: list[Call]) -> Iterator[dict[str, Any]]:
        """The result line of each case, in order."""
        ahead: queue.Queue[_AdapterResult | Exception] = queue.Queue(_MOST_AHEAD)
        threading.Thread(target=self._run_adapter, args=(calls, ahead), daemon=True).start()
        for call in calls:
            adapter_result = ahead.get()
            if isinstance(adapter_result, Exception):
                raise adapter_result
            raw = self._run_raw(call, adapter_result)
            diagnosis = diagnose(
                call, raw.status, raw.message or "", seed=self._settings.seed, **self._backend
            )
            yield _line(call, raw, adapter_result, diagnosis)

    def _run_adapter(self, calls: list[Call], ahead: "queue.Queue[_AdapterResult | Exception]") -> None:
        route = functools.cache(self._route)
        try:
            for call in calls:
                how = route(call.op, call.dtype)
                self._start(self._adapter)
                packed = pack(call)
                verdict = self._judge(self._adapter, packed, self._limit_for(call))
                ahead.put(_AdapterResult(verdict, how, self._adapter.last_call_seconds, packed))
        except Exception as error:
            ahead.put(error)

    def _route(self, op: str, dtype: str) -> Route | None:
        """Asking runs the op's probes. One that ends the worker will again, in the case that needs it."""
        self._start(self._adapter)
        try:
            return self._adapter.call(in_worker.route, op, dtype, limit=self._limit)
        except NoAnswer:
            return None

    def _limit_for(self, call: Call) -> float:
        """A compiler's first run builds its headers."""
        return self._limit * (5 if call.state == "compiled" and not self._settings.timeout else 1)

    def _run_raw(self, call: Call, adapter: _AdapterResult) -> Verdict:
        # A GPU may first have to compile a kernel that the adapter didn't use.
        full_limit = self._settings.timeout or self._backend["device"] != "cpu" or call.state == "compiled"
        limit = self._limit_for(call) if full_limit else min(self._limit, raw_time_limit(adapter.seconds))
        self._start(self._raw)
        was_fresh = self._raw.calls == 0
        first = self._judge(self._raw, adapter.packed, limit)
        if first.status in ("crash", "timeout") or _wrote_out_of_range(call, first):
            self._swap_in_spare()
        if first.status != "crash":
            return first
        if was_fresh or call.op in self._ops_seen_to_crash:
            self._ops_seen_to_crash.add(call.op)
            return first
        # An earlier case may have corrupted the process. A restart is dear, so ask once for each op.
        second = self._run_raw(call, adapter)
        if second.status == "crash":
            return second
        note = f"Judged in a fresh process; after earlier cases, {first.message}"
        return replace(second, message=f"{second.message or ''} {note}".strip())

    def _swap_in_spare(self) -> None:
        if self._spare_starting is not None:
            self._spare_starting.join()
        self._raw, self._spare = self._spare, self._raw
        self._spare_starting = threading.Thread(target=_start_if_possible, args=(self._spare,), daemon=True)
        self._spare_starting.start()

    def _start(self, worker: Worker) -> None:
        try:
            worker.start()
        except NoAnswer as lost:
            raise UsageError(f"{self._spec} could not be loaded: {lost}") from None

    def _judge(self, worker: Worker, packed: PackedCall, limit: float) -> Verdict:
        try:
            verdict = worker.call(in_worker.judge, packed, self._settings.seed, limit=limit)
        except NoAnswer as lost:
            return Verdict(lost.status, str(lost))
        if verdict.device_lost:
            worker.stop()
        return verdict


def _start_if_possible(worker: Worker) -> None:
    # A failure recurs, and is reported, when the worker is needed.
    with contextlib.suppress(Exception):
        worker.start()


def _line(call: Call, raw: Verdict, adapter_result: _AdapterResult, diagnosis: Diagnosis) -> dict[str, Any]:
    adapter = adapter_result.verdict
    return {
        "type": "case",
        "id": call.id,
        "op": call.op,
        "check": call.check,
        "dtype": call.dtype,
        "workload": call.workload,
        "call": scrub(call_text(call)) if call.custom else call_text(call),
        "status": raw.status,
        "cause": diagnosis.cause,
        "severity": diagnosis.severity,
        "error": raw.error,
        "bound": adapter.bound if raw.bound is None else raw.bound,
        "message": _publishable(raw.message),
        "output": raw.output,
        "adapter_status": adapter.status,
        "adapter_error": adapter.error,
        "adapter_message": _publishable(adapter.message),
        "adapter_output": adapter.output,
        "route": adapter_result.route,
    }


def _publishable(message: str | None) -> str:
    text = scrub(message or "")
    return text if len(text) <= _LONGEST_MESSAGE else text[: _LONGEST_MESSAGE - 1] + "…"
