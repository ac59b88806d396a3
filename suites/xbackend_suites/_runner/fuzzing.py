"""A fuzzer's run on one backend: each draw is judged in a worker, and each new fault is shrunk."""

from collections import Counter
from dataclasses import replace
from typing import Any, Self

from .._checks.invariance import INVARIANT_MODES
from .._model.call import PROGRAM, Call
from .._model.call_format import pack
from .._model.errors import UsageError
from .._model.names import is_object_name
from .._ops import OPS
from .._results import ACCEPTABLE, is_beyond_device
from .._search.fuzz.faults import Fault, Finding, traits_of
from .._search.fuzz.plan import Plan
from .._search.fuzz.simplify import smallest
from .._search.shrink import stays_gross
from . import fuzz_worker, in_worker
from .fuzz_worker import Answer
from .tally import is_plain_built_in
from .worker import NoAnswer, Worker

ILL_CONDITIONED = "ill-conditioned"
_SHRUNK_OF_EACH = 3


class Fuzzing:
    def __init__(self, spec: str, plan: Plan, timeout: float, shrink_seconds: float) -> None:
        self._spec, self._plan, self._timeout, self._shrink_seconds = spec, plan, timeout, shrink_seconds
        self._worker = Worker(fuzz_worker.open_session, spec, list(filter(is_object_name, plan.ops)))
        self._must_serve = False
        self.calls = self.programs = 0
        self.statuses: Counter[str] = Counter()
        self.faults: list[Fault] = []
        self.unshrunk: Fault | None = None
        """A new fault, while it is being shrunk."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._worker.close()

    @property
    def done(self) -> int:
        return self.calls + self.programs

    def begin(self) -> dict[str, Any]:
        """Describes the backend."""
        self._start()
        description = self._worker.call(in_worker.describe_backend)
        self._plan = replace(self._plan, mode=description["mode"] in INVARIANT_MODES)
        self._must_serve = is_plain_built_in(description)
        return description | {"peer": self._worker.call(fuzz_worker.peer_name)}

    def try_next(self) -> Fault | None:
        """Judges one draw. Gives its fault, if that is a new one."""
        number = self.done
        op, finding, _ = self._ask(fuzz_worker.judge_draw, self._plan, number)
        call = self._plan.draw(number) if finding and self._is_wrong(op, finding) else None
        if (call.op if call else op) == PROGRAM:
            self.programs += 1
        else:
            self.calls += 1
        self.statuses[finding.status if finding else ILL_CONDITIONED] += 1
        return self._sort(call, finding) if call and finding else None

    def _is_wrong(self, op: str, finding: Finding) -> bool:
        """As for `run`, the library's own adapters promise every op in each dtype that the device has."""
        if finding.status == "unsupported" and self._must_serve and (op in OPS or op == PROGRAM):
            return not is_beyond_device(
                {"adapter_status": finding.status, "adapter_message": finding.message}
            )
        return finding.status not in ACCEPTABLE

    def _sort(self, call: Call, finding: Finding) -> Fault | None:
        fault = Fault(call, finding, traits_of(call))
        known = self._like(fault)
        # A draw may have a known fault's traits by chance, so the first few are shrunk all the same.
        if known is None or (known.count < _SHRUNK_OF_EACH and finding.status == "fail"):
            self.unshrunk = None if known else fault
            call, finding = self._shrunk(call, finding)
            self.unshrunk, fault = None, Fault(call, finding, traits_of(call))
            known = self._like(fault) or self._needing_more_than(fault)
        if known:
            known.count += 1
            known.other_ops |= {call.op} - {known.call.op}
            return None
        self.faults.append(fault)
        return fault

    def _like(self, fault: Fault) -> Fault | None:
        return next((known for known in self.faults if known.explains(fault.finding, fault.traits)), None)

    def _needing_more_than(self, fault: Fault) -> Fault | None:
        """One that was shrunk less far."""
        return next((known for known in self.faults if fault.explains(known.finding, known.traits)), None)

    def _shrunk(self, call: Call, finding: Finding) -> tuple[Call, Finding]:
        findings = [finding]

        def still_fails(candidate: Call) -> bool:
            again = self._ask(fuzz_worker.judge_call, pack(candidate)).finding
            if again is None or again.symptom != finding.symptom:
                return False
            if not stays_gross(finding.message, again.message):
                return False
            findings.append(again)
            return True

        # A hang costs the whole time limit each time, so it isn't tried twice only to be sure.
        if self._shrink_seconds and finding.status != "timeout" and not still_fails(call):
            note = "It didn't recur, so it may depend on chance or on earlier calls."
            return call, finding._replace(message=f"{finding.message}. {note}")
        return smallest(call, still_fails, self._shrink_seconds), findings[-1]

    def _ask(self, *request: Any) -> Answer:
        self._start()
        try:
            answer: Answer = self._worker.call(*request, limit=self._timeout)
        except NoAnswer as lost:
            return Answer("", Finding(lost.status, str(lost)))
        if answer.device_lost:
            self._worker.stop()
        return answer

    def _start(self) -> None:
        try:
            self._worker.start()
        except NoAnswer as lost:
            raise UsageError(f"{self._spec} could not be loaded: {lost}") from None
