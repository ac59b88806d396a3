"""The counts of a run, and whether it succeeded."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._model.vocabulary import Status
from .._results import ACCEPTABLE, is_beyond_device, is_worse

_BUILT_IN = ("torch", "mlx", "paddle")


def is_plain_built_in(header: Mapping[str, Any]) -> bool:
    """Whether a run is of one of the library's own adapters, with no mode and no replaced op."""
    return (
        header["framework"] in _BUILT_IN and header["backend"] == f"{header['framework']}-{header['device']}"
    )


@dataclass(frozen=True)
class Problem:
    case_id: str
    status: Status
    message: str


@dataclass
class Tally:
    planned: int
    baseline: Mapping[str, Status] = field(default_factory=dict)
    """Each case's adapter status in an earlier run."""
    must_serve: bool = False
    """The adapter promises every op in each dtype that the device has."""
    done: set[str] = field(default_factory=set)
    raw: Counter[Status] = field(default_factory=Counter)
    adapter: Counter[Status] = field(default_factory=Counter)
    raw_faults: defaultdict[str, Counter[Status]] = field(default_factory=lambda: defaultdict(Counter))
    """For each op, the framework's own faults by status."""
    serious_causes: set[str] = field(default_factory=set)
    """An op stands for its faults that have no known cause."""
    problems: list[Problem] = field(default_factory=list)
    known_problems: int = 0

    def add(self, line: Mapping[str, Any]) -> None:
        case_id, status = line["id"], line["adapter_status"]
        self.done.add(case_id)
        self.raw[line["status"]] += 1
        self.adapter[status] += 1
        if line["status"] not in ACCEPTABLE:
            self.raw_faults[line["op"]][line["status"]] += 1
        if line.get("severity") == "serious":
            self.serious_causes.add(line["cause"] or line["op"])
        if status in ACCEPTABLE and not (status == "unsupported" and self._should_have_run(line)):
            return
        if case_id in self.baseline and not is_worse(status, self.baseline[case_id]):
            self.known_problems += 1
        else:
            self.problems.append(Problem(case_id, status, line.get("adapter_message") or ""))

    def _should_have_run(self, line: Mapping[str, Any]) -> bool:
        if is_worse("unsupported", self.baseline.get(line["id"], "unsupported")):
            return True
        # A user's own function has no route.
        return self.must_serve and line.get("route") not in ("missing", None) and not is_beyond_device(line)

    @property
    def complete(self) -> bool:
        return len(self.done) >= self.planned

    @property
    def succeeded(self) -> bool:
        return self.complete and not self.problems
